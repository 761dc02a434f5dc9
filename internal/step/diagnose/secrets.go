package diagnose

import (
	"cmp"
	"context"
	"slices"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/model"
)

// A SecretReader reads the Secrets whose values Flux's messages or a log may quote, and has those values masked.
// It skips a Secret that the user may not read.
type SecretReader struct {
	Kube     *cluster.Client
	Progress finding.Progress

	done sync.Map
}

// A secretUse is a reason to read a Secret. Flux may create or change the Secret during a run,
// so each new message of an object that uses it is a new reason.
type secretUse struct {
	namespace, name string
	// key is empty if all entries are used.
	key     string
	message string
}

func useOf(o metav1.Object, conditions []metav1.Condition, name, key string) secretUse {
	use := secretUse{namespace: o.GetNamespace(), name: name, key: key, message: Ready(conditions).Message}
	if kube.IsReady(conditions) {
		use.message = "ready" // all that are ready share one read
	}
	return use
}

// Kustomizations covers the Secrets in substituteFrom, and what the repository makes of them. Built may be nil.
func (r *SecretReader) Kustomizations(ctx context.Context, all []*kustomizev1.Kustomization, built *model.Tree) {
	var uses []secretUse
	for _, k := range all {
		for _, from := range cmp.Or(k.Spec.PostBuild, &kustomizev1.PostBuild{}).SubstituteFrom {
			if from.Kind == "Secret" {
				uses = append(uses, useOf(k, k.Status.Conditions, from.Name, ""))
			}
		}
	}
	r.read(ctx, uses, func(data map[string]string) []secret.Value {
		values := built.Derive(data)
		for _, value := range data {
			values = append(values, secret.Value(value))
		}
		return values
	})
}

// Releases covers the Secrets in valuesFrom.
func (r *SecretReader) Releases(ctx context.Context, all []*helmv2.HelmRelease) {
	var uses []secretUse
	for _, release := range all {
		for _, from := range release.Spec.ValuesFrom {
			if from.Kind == "Secret" {
				uses = append(uses, useOf(release, release.Status.Conditions, from.Name, from.GetValuesKey()))
			}
		}
	}
	r.read(ctx, uses, secret.ValuesOf)
}

// Pod covers the Secrets in a pod's environment and volumes, which its log may quote.
func (r *SecretReader) Pod(ctx context.Context, pod *corev1.Pod) {
	var uses []secretUse
	use := func(name, key string) {
		uses = append(uses, secretUse{namespace: pod.Namespace, name: name, key: key, message: "pod " + pod.Name})
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, variable := range c.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				use(from.SecretKeyRef.Name, from.SecretKeyRef.Key)
			}
		}
		for _, from := range c.EnvFrom {
			if from.SecretRef != nil {
				use(from.SecretRef.Name, "")
			}
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Secret != nil {
			use(volume.Secret.SecretName, "")
		}
		for _, from := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			if from.Secret != nil {
				use(from.Secret.Name, "")
			}
		}
	}
	r.read(ctx, uses, secret.ValuesOf)
}

func (r *SecretReader) read(ctx context.Context, uses []secretUse, valuesOf func(map[string]string) []secret.Value) {
	uses = slices.DeleteFunc(uses, func(use secretUse) bool {
		_, done := r.done.LoadOrStore(use, true)
		return done
	})
	_ = kube.ForEach(uses, func(_ int, use secretUse) error {
		found, err := cluster.Get[corev1.Secret](ctx, r.Kube, use.namespace, use.name)
		if found == nil {
			return err
		}
		data := map[string]string{}
		for key, value := range found.Data {
			if use.key == "" || use.key == key {
				data[key] = string(value)
			}
		}
		r.Progress.Hide(valuesOf(data))
		return nil
	})
}

// withErrors returns the releases whose status has an error, which may quote their values.
func withErrors(releases []*helmv2.HelmRelease) []*helmv2.HelmRelease {
	return slices.DeleteFunc(slices.Clone(releases), func(r *helmv2.HelmRelease) bool {
		return !meta.IsStatusConditionFalse(r.Status.Conditions, fluxmeta.ReadyCondition)
	})
}
