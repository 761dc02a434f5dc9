package signature

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/notaryproject/notation-go"
	notationregistry "github.com/notaryproject/notation-go/registry"
	"github.com/notaryproject/notation-go/verifier"
	"github.com/notaryproject/notation-go/verifier/trustpolicy"
	"github.com/notaryproject/notation-go/verifier/truststore"
)

const (
	trustPolicyKey = "trustpolicy.json"
	// notationAttempts is how many signatures source-controller tries.
	notationAttempts = 3
)

func (p Policy) verifyNotation(ctx context.Context, a Artifact) error {
	trusted, err := p.notationVerifier()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrPolicy, err)
	}
	reference := a.Repository.Reference
	reference.Reference = a.Manifest.Digest.String()
	_, _, err = notation.Verify(ctx, trusted, notationregistry.NewRepository(a.Repository),
		notation.VerifyOptions{ArtifactReference: reference.String(), MaxSignatureAttempts: notationAttempts})
	if failed, ok := errors.AsType[notation.SignatureRetrievalFailedError](err); ok {
		if strings.HasPrefix(failed.Msg, "no signature is associated") { // the library has no type for this
			return ErrUnsigned
		}
		return err
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUntrusted, err)
	}
	return nil
}

// notationVerifier has no plugins, so a signature cannot make it run a program.
func (p Policy) notationVerifier() (notation.Verifier, error) {
	text, found := p.Secret[trustPolicyKey]
	if !found {
		return nil, errors.New("notation needs a secretRef to a Secret with " + trustPolicyKey)
	}
	var document trustpolicy.Document
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		return nil, fmt.Errorf("%s: %w", trustPolicyKey, err)
	}
	for i := range document.TrustPolicies {
		// The library rejects these fields beside skip, and source-controller ignores them.
		if rule := &document.TrustPolicies[i]; rule.SignatureVerification.VerificationLevel == trustpolicy.LevelSkip.Name {
			rule.TrustStores, rule.TrustedIdentities = nil, nil
		}
	}
	var store certificates
	for _, name := range p.keysEndingIn(".crt", ".pem") {
		der := []byte(p.Secret[name])
		if block, _ := pem.Decode(der); block != nil {
			der = block.Bytes
		}
		parsed, err := x509.ParseCertificates(der)
		if err != nil {
			return nil, fmt.Errorf("%s in its Secret is not a certificate: %w", name, err)
		}
		store = append(store, parsed...)
	}
	if store == nil {
		return nil, errors.New("its Secret has no certificate whose name ends in .crt or .pem")
	}
	return verifier.New(&document, store, nil)
}

// certificates stand for every trust store that a policy names.
type certificates []*x509.Certificate

// GetCertificates implements truststore.X509TrustStore.
func (c certificates) GetCertificates(context.Context, truststore.Type, string) ([]*x509.Certificate, error) {
	return c, nil
}
