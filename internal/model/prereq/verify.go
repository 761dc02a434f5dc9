package prereq

import (
	"context"
	"fmt"
	"maps"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/signature"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

const trustedRootKey = "trusted_root.json"

// policy reads the Secrets of a spec.verify. It returns nil if there is no spec.verify.
func (r *Resolver) policy(
	ctx context.Context, namespace string, verify *sourcev1.OCIRepositoryVerification,
) (*signature.Policy, error) {
	if verify == nil {
		return nil, nil
	}
	policy := &signature.Policy{Provider: verify.Provider, Identities: verify.MatchOIDCIdentity}
	if ref := verify.SecretRef; ref != nil {
		data, err := r.secret(ctx, namespace, ref.Name)
		if err != nil {
			return nil, fmt.Errorf("spec.verify: %w", err)
		}
		policy.Secret = map[string]string{} // an empty Secret must not mean keyless signing
		maps.Copy(policy.Secret, data)
	}
	if ref := verify.TrustedRootSecretRef; ref != nil {
		data, err := r.secret(ctx, namespace, ref.Name)
		if err != nil {
			return nil, fmt.Errorf("spec.verify: %w", err)
		}
		if data[trustedRootKey] == "" {
			return nil, fmt.Errorf("spec.verify: Secret %s/%s has no key %s", namespace, ref.Name, trustedRootKey)
		}
		policy.TrustedRoot = []byte(data[trustedRootKey])
	}
	return policy, nil
}

// SourceOf returns a Kustomization's source, which may be the root's. It returns nil if the tree does not have it.
func (t Tree) SourceOf(k *kustomizev1.Kustomization, root *kube.Source) *kube.Source {
	key := kube.SourceKey(k)
	ref := scan.RefTo(k.Spec.SourceRef.Kind, key.Namespace, key.Name)
	if ref == scan.RefTo(root.Kind, root.Namespace, root.Name) {
		return root
	}
	o := t.Get(ref)
	if o == nil {
		return nil
	}
	source, _ := kube.As[kube.Source](o.Unstructured) // scan builds nothing from a source that does not convert
	return source
}

// SourceOfObject returns the source of the Kustomization that builds an object, or nil.
func (t Tree) SourceOfObject(builds []scan.Build, o scan.Object, root *kube.Source) *kube.Source {
	for _, b := range builds {
		if TreeOf([]scan.Build{b}).Get(o.Ref()) != nil {
			return t.SourceOf(b.Kustomization, root)
		}
	}
	return nil
}
