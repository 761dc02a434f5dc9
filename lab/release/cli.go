package release

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/lab/process"
)

// fromCLI recovers a release's files from the manifests that its flux CLI embeds.
func fromCLI(ctx context.Context, flux string) (files, error) {
	content, err := export(ctx, flux, "image-reflector-controller,image-automation-controller")
	if err != nil {
		return nil, err
	}
	// Choosing source-watcher adds a feature gate to other controllers, so it gets an export of its own.
	withWatcher, err := export(ctx, flux, "source-watcher")
	if err != nil {
		return nil, err
	}
	content["source-watcher.yaml"] = withWatcher["source-watcher.yaml"]
	return content, nil
}

func export(ctx context.Context, flux, extra string) (files, error) {
	cmd := exec.CommandContext(ctx, flux, "install", "--export", "--registry=", "--components-extra="+extra)
	cmd.Env = []string{"KUBECONFIG=" + os.DevNull}
	out, err := process.Output(cmd)
	if err != nil {
		return nil, err
	}
	objects, err := utils.ReadObjects(bytes.NewReader(out))
	if err != nil {
		return nil, fmt.Errorf("parse the export: %w", err)
	}
	content := files{}
	for _, object := range objects {
		if object.GetKind() == "Namespace" {
			continue
		}
		name := fileOf(object)
		if err := undoInstall(object, name); err != nil {
			return nil, fmt.Errorf("restore %s: %w", object.GetName(), err)
		}
		document, err := yaml.Marshal(object.Object)
		if err != nil {
			return nil, fmt.Errorf("encode %s: %w", object.GetName(), err)
		}
		if len(content[name]) > 0 {
			content[name] = append(content[name], "---\n"...)
		}
		content[name] = append(content[name], document...)
	}
	return content, nil
}

const (
	rbacFile     = "rbac.yaml"
	policiesFile = "policies.yaml"
)

func fileOf(object *unstructured.Unstructured) string {
	if component := object.GetLabels()["app.kubernetes.io/component"]; component != "" {
		return component + ".yaml"
	}
	if object.GetKind() == "NetworkPolicy" {
		return policiesFile
	}
	return rbacFile
}

// undoInstall takes off what install.Generate adds to a release's object.
func undoInstall(object *unstructured.Unstructured, file string) error {
	const suffix = "-flux-system"
	object.SetNamespace("")
	for _, label := range []string{"app.kubernetes.io/instance", "app.kubernetes.io/version"} {
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", label)
		unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "labels", label)
	}
	unstructured.RemoveNestedField(object.Object, "spec", "template", "spec", "nodeSelector")
	if file != rbacFile {
		return nil
	}
	object.SetName(strings.TrimSuffix(object.GetName(), suffix))
	role, found, err := unstructured.NestedString(object.Object, "roleRef", "name")
	if err != nil || !found {
		return err
	}
	return unstructured.SetNestedField(object.Object, strings.TrimSuffix(role, suffix), "roleRef", "name")
}
