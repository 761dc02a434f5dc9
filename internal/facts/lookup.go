package facts

import (
	"context"
	"maps"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// Assume has Lookup answer as it will once the plan has written the object.
func (f *Facts) Assume(ref scan.Ref, data map[string]string) { f.assumed[ref] = data }

// Lookup reads a Secret or ConfigMap that a build or a source refers to.
func (f *Facts) Lookup(ctx context.Context, ref scan.Ref) (data map[string]string, found bool, err error) {
	if data, planned := f.assumed[ref]; planned {
		return data, true, nil
	}
	if f.Kube == nil {
		return nil, false, f.Cluster.Err
	}
	if ref.Kind == "ConfigMap" {
		configMap, err := cluster.Get[corev1.ConfigMap](ctx, f.Kube, ref.Namespace, ref.Name)
		if configMap == nil {
			return nil, false, err
		}
		return configMap.Data, true, nil
	}
	s, err := cluster.Get[corev1.Secret](ctx, f.Kube, ref.Namespace, ref.Name)
	if s == nil {
		return nil, false, err
	}
	data = map[string]string{}
	for key, value := range s.Data {
		data[key] = string(value)
	}
	return data, true, nil
}

// Accepts reports whether a source would accept our commits: it checks no signatures, or it trusts ours.
func (f *Facts) Accepts(ctx context.Context, source *sourcev1.GitRepository) bool {
	if source.Spec.Verification == nil {
		return true
	}
	keys, _, _ := f.Lookup(ctx, scan.Ref{Kind: "Secret", Namespace: source.Namespace, Name: source.Spec.Verification.SecretRef.Name})
	return f.Author.TrustedBy(slices.Collect(maps.Values(keys))...)
}
