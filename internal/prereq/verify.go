package prereq

import (
	"context"
	"fmt"
	"maps"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/signature"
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
