// Package signature verifies an OCI artifact as source-controller 1.9 does for spec.verify.
//
// It uses the libraries of Sigstore and of the Notary Project. It does not use cosign's own packages, which bring the
// SDKs of every cloud.
package signature

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote"
)

// The reasons for which an artifact is not accepted. Any other error is that of a server.
var (
	ErrUnsigned  = errors.New("it has no signature")
	ErrUntrusted = errors.New("none of its signatures is trusted")
	ErrPolicy    = errors.New("spec.verify cannot be used")
)

// Policy is a spec.verify, with the content of the Secrets that it refers to.
type Policy struct {
	// Provider is cosign or notation. Empty means cosign.
	Provider string
	// Secret is the data of secretRef. It is nil if there is no secretRef, which for cosign means keyless signing.
	Secret map[string]string
	// Identities are the signers that are accepted with keyless signing.
	Identities []sourcev1.OIDCIdentityMatch
	// TrustedRoot replaces Sigstore's public trusted root.
	TrustedRoot []byte
}

// Artifact is a manifest in a registry.
type Artifact struct {
	Repository *remote.Repository
	Manifest   ocispec.Descriptor
}

// Verify returns nil if the policy accepts the artifact. The client fetches Sigstore's public trusted root, and is
// used only for a keyless signature.
func (p Policy) Verify(ctx context.Context, a Artifact, client *http.Client) error {
	switch p.Provider {
	case "", "cosign":
		return p.verifyCosign(ctx, a, client)
	case "notation":
		return p.verifyNotation(ctx, a)
	}
	return fmt.Errorf("%w: provider %q is neither cosign nor notation", ErrPolicy, p.Provider)
}

// keysEndingIn returns the sorted keys of the Secret that have one of the suffixes.
func (p Policy) keysEndingIn(suffixes ...string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.Secret)), func(key string) bool {
		return !slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(key, suffix) })
	})
}
