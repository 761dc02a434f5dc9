package step

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// The steps that install what Flux needs first. None of them is undone: the cluster may depend on it already.

// ApplyPrerequisite applies objects of any kind, and waits until the workloads among them are ready.
// The file is where the user changes them.
func ApplyPrerequisite(what, file string, objects, workloads []*unstructured.Unstructured, changes []Change) Step {
	s := ApplyObjects(what, objects, changes)
	if s.Do == nil {
		return s
	}
	s.Do = func(ctx context.Context, r *Run) error {
		return diagnose.Startup{Subject: what, Objects: workloads, Change: file, Do: func(ctx context.Context) error {
			if err := r.Kube.ApplyStaged(ctx, objects); err != nil {
				return err
			}
			return r.Kube.AwaitHealthy(ctx, workloads)
		}}.Await(ctx, r.Set)
	}
	return s
}

// InstallRelease installs a Helm release, and waits as its HelmRelease says. The details go into the plan.
func InstallRelease(release *chart.Rendered, file string, details []string) Step {
	namespace := release.GetReleaseNamespace()
	subject := "Helm release " + namespace + "/" + chart.ReleaseName(release.HelmRelease)
	objects := slices.Concat(release.Objects, release.Hooks)
	permissions := kube.Permissions("", "secrets", release.GetStorageNamespace(), "list", "create", "update")
	for _, needed := range permissionsOn(objects, "create", "patch") {
		if needed.Namespace == "" { // for a kind with no namespaces, this is asked more leniently than it is needed
			needed.Namespace = namespace
		}
		permissions = append(permissions, needed)
	}
	summary := fmt.Sprintf("%s (chart %s, %s)", subject, release.Chart, finding.Count(len(release.Objects), "object"))
	return Step{
		Changes:     []Change{{Action: "install", Subject: summary, Details: details}},
		Permissions: permissions,
		Starting:    "installing " + subject,
		Done:        "installed " + subject,
		Do: func(ctx context.Context, r *Run) error {
			charts := &chart.Client{Cluster: r.Kube.SharedConfig()}
			return diagnose.Startup{
				Subject: subject, Objects: objects, Namespace: namespace, Change: file,
				Do: func(ctx context.Context) error { return charts.Install(ctx, release, r.Head.Commit()) },
			}.Await(ctx, r.Set)
		},
	}
}
