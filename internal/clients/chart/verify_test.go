package chart

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/signature"
)

// The lab compares each kind of signature with the real source-controller. These tests have what it cannot show.

type cosignKey struct {
	private *ecdsa.PrivateKey
	public  string
}

func newCosignKey(t *testing.T) cosignKey {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	public, err := x509.MarshalPKIXPublicKey(private.Public())
	check(t, err)
	return cosignKey{private, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}))}
}

// sign makes a signature for the chart under one tag, in cosign 2's format, and stores it for the chart under another.
func (k cosignKey) sign(t *testing.T, r testRegistry, signedTag, storedForTag string) {
	t.Helper()
	signed, err := r.Resolve(t.Context(), signedTag)
	check(t, err)
	storedFor, err := r.Resolve(t.Context(), storedForTag)
	check(t, err)
	payload := fmt.Appendf(nil, `{"critical": {"image": {"docker-manifest-digest": %q}}}`, signed.Digest)
	sum := sha256.Sum256(payload)
	raw, err := ecdsa.SignASN1(rand.Reader, k.private, sum[:])
	check(t, err)
	r.push(t, "sha256-"+storedFor.Digest.Encoded()+".sig", "application/vnd.dev.cosign.simplesigning.v1+json", payload,
		map[string]string{"dev.cosignproject.cosign/signature": base64.StdEncoding.EncodeToString(raw)})
}

func TestAChartThatMustBeSigned(t *testing.T) {
	charts, key, other := newRegistry(t, "1.0.0", "2.0.0", "3.0.0"), newCosignKey(t), newCosignKey(t)
	key.sign(t, charts, "1.0.0", "1.0.0")
	key.sign(t, charts, "1.0.0", "3.0.0")
	server := serve(t, charts)
	type data = map[string]string
	trusting := signature.Policy{Secret: data{"a.pub": other.public, "b.pub": key.public}}
	for name, c := range map[string]struct {
		version string
		policy  signature.Policy
		want    string
	}{
		"one of the keys":      {"1.0.0", trusting, "app 1.0.0"},
		"no signature":         {"2.0.0", trusting, "app:2.0.0 is not verified: it has no signature"},
		"a copied signature":   {"3.0.0", trusting, "the signature is for another artifact"},
		"no older version":     {"<3.0.0", trusting, "app:2.0.0 is not verified"},
		"another key":          {"1.0.0", signature.Policy{Secret: data{"a.pub": other.public}}, "none of its signatures"},
		"an empty Secret":      {"1.0.0", signature.Policy{Secret: data{}}, "no key whose name ends in .pub"},
		"a key's wrong name":   {"1.0.0", signature.Policy{Secret: data{"key": key.public}}, "ends in .pub"},
		"a damaged key":        {"1.0.0", signature.Policy{Secret: data{"a.pub": "text"}}, "a.pub in its Secret is not"},
		"a damaged root":       {"1.0.0", signature.Policy{TrustedRoot: []byte("{")}, "trusted root is not valid"},
		"an unknown provider":  {"1.0.0", signature.Policy{Provider: "gpg"}, `provider "gpg" is neither`},
		"notation, no Secret":  {"1.0.0", signature.Policy{Provider: "notation"}, "a Secret with trustpolicy.json"},
		"keyless and unsigned": {"2.0.0", signature.Policy{}, "it has no signature"},
	} {
		t.Run(name, func(t *testing.T) {
			o := Origin{URL: ociURL(server, "/charts"), Chart: "app", Version: c.version, Verify: &c.policy}
			o.Access.PlainHTTP = true
			wantText(t, outcome(t, o), c.want)
		})
	}
}

func TestATagThatMovesDoesNotReplaceTheVerifiedChart(t *testing.T) {
	charts, key := newRegistry(t, "1.0.0", "6.6.6"), newCosignKey(t)
	key.sign(t, charts, "1.0.0", "1.0.0")
	tags := make(chan string, 1)
	tags <- "1.0.0"
	server := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before, isTag := strings.CutSuffix(r.URL.Path, "/stable"); isTag {
			r.URL.Path = before + "/" + <-tags
			tags <- "6.6.6"
		}
		charts.ServeHTTP(w, r)
	}))
	o := Origin{
		URL: ociURL(server, "/charts/app"), Artifact: &sourcev1.OCIRepositoryRef{Tag: "stable"}, Access: Access{PlainHTTP: true},
		Verify: &signature.Policy{Secret: map[string]string{"cosign.pub": key.public}},
	}
	wantText(t, outcome(t, o), "app 1.0.0")
	wantText(t, outcome(t, o), "it has no signature")
}

func TestOnlyAChartInARegistryCanBeVerified(t *testing.T) {
	for _, o := range []Origin{{URL: serve(t, index(t, "", "1.0.0")).URL}, {Files: app("1.0.0", nil)}} {
		o.Chart = "app"
		wantText(t, outcome(t, o), "app 1.0.0")
		o.Verify = &signature.Policy{}
		wantText(t, outcome(t, o), "only in an OCI registry")
	}
}
