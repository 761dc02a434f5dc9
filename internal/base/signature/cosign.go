package signature

import (
	"cmp"
	"context"
	"crypto"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/tuf"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	sigstore "github.com/sigstore/sigstore/pkg/signature"
	"github.com/theupdateframework/go-tuf/v2/metadata/fetcher"
)

// cosignSignature is a signature in one of cosign's two formats.
type cosignSignature interface {
	// verify returns nil if the signer made it, and made it for that manifest.
	verify(manifest digest.Digest, by signer) error
}

// signer is a public key, or the identities that a certificate authority vouches for.
type signer struct {
	verifier *verify.Verifier
	// identity is empty if any identity will do.
	identity []verify.PolicyOption
	keyless  bool
}

func (p Policy) verifyCosign(ctx context.Context, a Artifact, client *http.Client) error {
	signatures, err := cosignSignatures(ctx, a)
	if err != nil {
		return err
	}
	if len(signatures) == 0 {
		return ErrUnsigned
	}
	signers, err := p.signers(client)
	if err != nil {
		return err
	}
	var first error
	for _, signature := range signatures {
		for _, by := range signers {
			err := signature.verify(a.Manifest.Digest, by)
			if err == nil {
				return nil
			}
			first = cmp.Or(first, err)
		}
	}
	return fmt.Errorf("%w: %w", ErrUntrusted, first)
}

func (p Policy) signers(client *http.Client) ([]signer, error) {
	if p.Secret == nil {
		by, err := p.keylessSigner(client)
		return []signer{by}, err
	}
	var signers []signer
	for _, name := range p.keysEndingIn(".pub") {
		by, err := keySigner([]byte(p.Secret[name]))
		if err != nil {
			return nil, fmt.Errorf("%w: %s in its Secret is not a public key: %w", ErrPolicy, name, err)
		}
		signers = append(signers, by)
	}
	if signers == nil {
		return nil, fmt.Errorf("%w: its Secret has no key whose name ends in .pub", ErrPolicy)
	}
	return signers, nil
}

// keySigner needs no transparency log and no timestamp, as in source-controller.
func keySigner(pem []byte) (signer, error) {
	public, err := cryptoutils.UnmarshalPEMToPublicKey(pem)
	if err != nil {
		return signer{}, err
	}
	key, err := sigstore.LoadVerifier(public, crypto.SHA256)
	if err != nil {
		return signer{}, err
	}
	material := root.NewTrustedPublicKeyMaterial(func(string) (root.TimeConstrainedVerifier, error) {
		return root.NewExpiringKey(key, time.Time{}, time.Time{}), nil
	})
	verifier, err := verify.NewVerifier(material, verify.WithNoObserverTimestamps())
	return signer{verifier: verifier, identity: []verify.PolicyOption{verify.WithKey()}}, err
}

func (p Policy) keylessSigner(client *http.Client) (signer, error) {
	by := signer{keyless: true}
	for _, match := range p.Identities {
		identity, err := verify.NewShortCertificateIdentity("", cmp.Or(match.Issuer, ".*"), "", cmp.Or(match.Subject, ".*"))
		if err != nil {
			return signer{}, fmt.Errorf("%w: matchOIDCIdentity: %w", ErrPolicy, err)
		}
		by.identity = append(by.identity, verify.WithCertificateIdentity(identity))
	}
	trusted, err := p.trustedRoot(client)
	if err != nil {
		return signer{}, err
	}
	by.verifier, err = verify.NewVerifier(trusted,
		verify.WithSignedCertificateTimestamps(1), verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1))
	return by, err
}

func (p Policy) trustedRoot(client *http.Client) (*root.TrustedRoot, error) {
	if p.TrustedRoot != nil {
		trusted, err := root.NewTrustedRootFromJSON(p.TrustedRoot)
		if err != nil {
			return nil, fmt.Errorf("%w: the trusted root is not valid: %w", ErrPolicy, err)
		}
		return trusted, nil
	}
	download := fetcher.NewDefaultFetcher()
	download.SetHTTPClient(client)
	trusted, err := root.FetchTrustedRootWithOptions(tuf.DefaultOptions().WithDisableLocalCache().WithFetcher(download))
	if err != nil {
		return nil, fmt.Errorf("fetching Sigstore's trusted root: %w", err)
	}
	return trusted, nil
}

// bundleSignature is the format of cosign 3: a signed statement about the manifest.
type bundleSignature struct{ *bundle.Bundle }

func (s bundleSignature) verify(manifest digest.Digest, by signer) error {
	switch {
	case s.GetDsseEnvelope() == nil:
		return errors.New("the bundle contains no statement")
	case len(by.identity) == 0:
		return errors.New("a keyless signature of cosign 3 is accepted only with matchOIDCIdentity")
	}
	sum, err := hex.DecodeString(manifest.Encoded())
	if err != nil {
		return err
	}
	subject := verify.WithArtifactDigest(manifest.Algorithm().String(), sum)
	_, err = by.verifier.Verify(s.Bundle, verify.NewPolicy(subject, by.identity...))
	return err
}
