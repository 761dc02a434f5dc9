package report

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// Bundle saves what the run has shown, Flux's namespace and the controllers' logs, for a bug report.
// It contains no Secret, and none of the places where people put secrets: variables,
// substitutions, patches and annotations.
func (p *Printer) Bundle(file string, state diagnose.State, logs map[string][]string) error {
	state = redacted(state)
	var problems []error
	files := map[string]string{}
	add := func(name string, value any) {
		text, err := yaml.Marshal(masked(p.secrets, value))
		files[name], problems = string(text), append(problems, err)
	}
	add("doctor.yaml", p.result)
	add("deployments.yaml", state.Deployments)
	add("pods.yaml", state.Pods)
	add("events.yaml", state.Events)
	add("sources.yaml", state.Sources)
	add("kustomizations.yaml", state.Kustomizations)
	for pod, lines := range logs {
		files["logs/"+pod+".log"] = masked(p.secrets, writtenBy(pod, strings.Join(lines, "\n"))) + "\n"
	}

	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	packed := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text := files[name]
		err := packed.WriteHeader(&tar.Header{
			Name: "fluxstrap-bundle/" + name, Mode: 0o600, Size: int64(len(text)), ModTime: time.Now(),
		})
		if err == nil {
			_, err = packed.Write([]byte(text))
		}
		problems = append(problems, err)
	}
	if err := errors.Join(append(problems, packed.Close(), zipped.Close())...); err != nil {
		return err
	}
	return os.WriteFile(file, archive.Bytes(), 0o600)
}

func redacted(state diagnose.State) diagnose.State {
	state.Deployments, state.Pods = bare(state.Deployments), bare(state.Pods)
	state.Events, state.Sources, state.Kustomizations = bare(state.Events), bare(state.Sources), bare(state.Kustomizations)
	for _, d := range state.Deployments {
		d.Spec.Template.Annotations = nil
		maskEnvironment(&d.Spec.Template.Spec)
	}
	for _, event := range state.Events {
		// Nothing says which Secrets a deleted Kustomization used, so their values cannot be masked.
		about := event.InvolvedObject
		if about.Kind == kustomizev1.KustomizationKind && kube.Named(state.Kustomizations, about.Name) == nil {
			event.Message = secret.Mask
		}
		event.Message = writtenBy(cmp.Or(event.ReportingController, event.Source.Component), event.Message)
	}
	for _, pod := range state.Pods {
		maskEnvironment(&pod.Spec)
	}
	for _, k := range state.Kustomizations {
		for i := range k.Spec.Patches {
			k.Spec.Patches[i].Patch = secret.Mask
		}
		if k.Spec.PostBuild != nil {
			for name := range k.Spec.PostBuild.Substitute {
				k.Spec.PostBuild.Substitute[name] = secret.Mask
			}
		}
	}
	return state
}

// writtenBy masks the addresses in what notification-controller writes: when a post fails, it names the chat's webhook.
func writtenBy(controller, text string) string {
	if flux.ControllerOf(controller) == flux.Notification {
		return secret.RedactPaths(text)
	}
	return text
}

// bare copies objects without their annotations, of which kubectl's repeats the whole object.
func bare[T interface {
	metav1.Object
	DeepCopy() T
}](objects []T) []T {
	copies := make([]T, len(objects))
	for i, object := range objects {
		copies[i] = object.DeepCopy()
		copies[i].SetAnnotations(nil)
		copies[i].SetManagedFields(nil)
	}
	return copies
}

func maskEnvironment(pod *corev1.PodSpec) {
	pod.EphemeralContainers = nil // someone's debugging
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for i := range container.Env {
			if container.Env[i].Value != "" {
				container.Env[i].Value = secret.Mask
			}
		}
	}
}
