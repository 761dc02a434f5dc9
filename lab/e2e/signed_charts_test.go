package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/lab/charts"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/tools"
)

// signedChart is a chart, how it is signed, and how its source verifies it.
type signedChart struct {
	name string
	// sign is nil for a chart with no signature.
	sign func(charts.Chart) error
	// kind is the object with spec.verify: an OCIRepository, a HelmChart or a HelmRelease.
	kind, verify string
	// refusal is a part of fluxstrap's reason. It is empty for a chart that is accepted.
	refusal string
}

// manifests has the HelmRelease with its source. The name of the HelmChart is the one that helm-controller would choose.
func (c signedChart) manifests(server *charts.Server) (text string, verifier ref) {
	release := func(chart string) string { return manifest(chartRelease(c.name), "spec: {interval: 1h, "+chart+"}") }
	chart := fmt.Sprintf("chart: %s, sourceRef: {kind: HelmRepository, name: charts}, verify: {%s}", c.name, c.verify)
	helmChart := fluxSource("HelmChart", fluxNS+"-"+c.name)
	switch c.kind {
	case "HelmRelease":
		return release("chart: {spec: {" + chart + "}}"), helmChart
	case "HelmChart":
		return manifest(helmChart, "spec: {interval: 1h, "+chart+"}") +
			release("chartRef: {kind: HelmChart, name: "+helmChart.name+"}"), helmChart
	}
	repository := strings.Replace(ociChart(server, c.name), "spec: {", "spec: {verify: {"+c.verify+"}, ", 1)
	return repository + release("chartRef: {kind: OCIRepository, name: "+c.name+"}"), fluxSource(c.kind, c.name)
}

// signedCharts returns the cases, and the Secrets that their spec.verify refers to.
func (w *world) signedCharts(server *charts.Server) (cases []signedChart, secrets string) {
	cosign := filepath.Join(must(shared.Tools.Cache.Conda(w.Context(), "cosign", tools.CosignVersion))(w), "cosign")
	trusted := must(charts.NewCosignKey(w.Context(), cosign, w.TempDir()))(w)
	stranger := must(charts.NewCosignKey(w.Context(), cosign, w.TempDir()))(w)
	sigstore, otherSigstore := must(charts.NewSigstore(server))(w), must(charts.NewSigstore(server))(w)
	with := func(key charts.CosignKey, format charts.Format) func(charts.Chart) error {
		return func(c charts.Chart) error { return key.Sign(w.Context(), server, c, format) }
	}
	keyless := func(s *charts.Sigstore, format charts.Format) func(charts.Chart) error {
		return func(c charts.Chart) error { return s.Sign(w.Context(), c, format) }
	}
	bothFormats := func(c charts.Chart) error {
		w.check(with(trusted, charts.Tag)(c))
		return with(stranger, charts.Bundle)(c)
	}
	withNotation := func(c charts.Chart) error { return charts.SignWithNotation(w.Context(), server, c) }
	const (
		oci, untrusted, unsigned = "OCIRepository", "none of its signatures is trusted", "it has no signature"

		byKey       = "provider: cosign, secretRef: {name: keys}"
		byAnyone    = "provider: cosign, trustedRootSecretRef: {name: sigstore}"
		byIdentity  = byAnyone + ", matchOIDCIdentity: [{issuer: '^" + charts.Issuer + "$', subject: '/acme/'}]"
		byOtherTeam = byAnyone + ", matchOIDCIdentity: [{issuer: '^" + charts.Issuer + "$', subject: '/other/'}]"
		byNotation  = "provider: notation, secretRef: {name: notation}"
	)
	cases = []signedChart{
		{"tag", with(trusted, charts.Tag), oci, byKey, ""},
		{"bundle", with(trusted, charts.Bundle), oci, byKey, ""},
		{charts.WithoutReferrers, with(trusted, charts.Bundle), oci, byKey, ""},
		{"unsigned", nil, oci, byKey, unsigned},
		{"wrong-tag", with(stranger, charts.Tag), oci, byKey, untrusted},
		{"wrong-bundle", with(stranger, charts.Bundle), oci, byKey, untrusted},
		{"bundle-wins", bothFormats, oci, byKey, untrusted},
		{"of-chart", with(trusted, charts.Tag), "HelmChart", byKey, ""},
		{"wrong-of-chart", with(stranger, charts.Bundle), "HelmChart", byKey, untrusted},
		{"of-release", with(trusted, charts.Bundle), "HelmRelease", byKey, ""},
		{"unsigned-of-release", nil, "HelmRelease", byKey, unsigned},
		{"keyless-tag", keyless(sigstore, charts.Tag), oci, byIdentity, ""},
		{"keyless-bundle", keyless(sigstore, charts.Bundle), oci, byIdentity, ""},
		{"anyone-tag", keyless(sigstore, charts.Tag), oci, byAnyone, ""},
		{"anyone-bundle", keyless(sigstore, charts.Bundle), oci, byAnyone, "only with matchOIDCIdentity"},
		{"other-team-tag", keyless(sigstore, charts.Tag), oci, byOtherTeam, untrusted},
		{"other-team-bundle", keyless(sigstore, charts.Bundle), oci, byOtherTeam, untrusted},
		{"other-root-tag", keyless(otherSigstore, charts.Tag), oci, byIdentity, untrusted},
		{"other-root-bundle", keyless(otherSigstore, charts.Bundle), oci, byIdentity, untrusted},
		{"notation", withNotation, oci, byNotation, ""},
		{"unsigned-notation", nil, oci, byNotation, unsigned},
		{"wrong-notation", withNotation, oci, "provider: notation, secretRef: {name: other-notation}", untrusted},
	}

	const policy = `{"version": "1.0", "trustPolicies": [{"name": "all", "registryScopes": ["*"], ` +
		`"signatureVerification": {"level": "strict"}, "trustStores": ["ca:lab"], "trustedIdentities": ["*"]}]}`
	notationSecret := func(name, authority string) string {
		return manifest(secret(name), fmt.Sprintf("stringData: {trustpolicy.json: %q, ca.crt: %q}", policy, authority))
	}
	return cases, manifest(secret("keys"), fmt.Sprintf("stringData: {cosign.pub: %q}", trusted.Public)) +
		manifest(secret("sigstore"), fmt.Sprintf("stringData: {trusted_root.json: %q}", sigstore.TrustedRoot)) +
		notationSecret("notation", charts.NotationAuthority()) + notationSecret("other-notation", string(server.CA))
}

func TestSignedChartsAreJudgedAsBySourceController(t *testing.T) {
	t.Parallel()
	w := startWorld(t, cluster.Options{HelmController: true}).withPublishedReleases()
	server := w.chartServer()
	cases, secrets := w.signedCharts(server)
	// For a HelmChart, source-controller 1.9 fetches signatures without the certSecretRef, so this source has no TLS.
	all := chartSecrets(server) + secrets + manifest(fluxSource("HelmRepository", "charts"),
		"spec: {type: oci, url: 'oci://"+server.PlainHost+"/charts', insecure: true, secretRef: {name: login}}")
	const components = "components: [source-controller, kustomize-controller, helm-controller]\nprerequisites:\n"
	listed := components
	for _, c := range cases {
		chart := charts.Chart{Name: c.name, Version: "1.0.0", Files: files{"templates/map.yaml": configMap(c.name)}}
		w.check(server.Publish(w.Context(), chart))
		if c.sign != nil {
			w.check(c.sign(chart))
		}
		text, _ := c.manifests(server)
		all += text
		listed += "  - helmRelease: flux-system/" + c.name + "\n"
	}
	w.commit(files{path + "/charts.yaml": all})

	w.step("a chart that is not verified stops the run before any write", func(w *world) {
		r := w.install("-f", w.write("all.yaml", listed), "--all").refused("prerequisite.chart")
		for _, c := range cases {
			if c.refusal == "" {
				r.finds("pass", "prerequisite.chart", "flux-system/"+c.name+" ", "passes spec.verify")
			} else {
				r.finds("fail", "prerequisite.chart", "flux-system/"+c.name+" ", c.refusal, "a signer whom spec.verify trusts")
			}
		}
	})
	w.step("a verified chart is installed, at the digest that source-controller verifies", func(w *world) {
		r := w.install("-f", w.write("one.yaml", components+"  - helmRelease: flux-system/bundle\n"), "--verify=false").ok()
		repository := fluxSource("OCIRepository", "bundle")
		w.awaitReady(repository, "True")
		var digest string
		w.await("the artifact's revision", func() (found bool) { // the controller writes its conditions first
			_, digest, found = strings.Cut(w.field(repository, "status.artifact.revision"), "sha256:")
			return found
		})
		r.plans("install", "flux-system/bundle", "1.0.0+"+digest[:12])
	})
	w.step("source-controller agrees on each", func(w *world) {
		for _, c := range cases {
			_, verifier := c.manifests(server)
			var status, message string
			w.await(c.name+" to be judged", func() bool {
				status, message = w.readyCondition(verifier)
				return status == "True" || status == "False" && strings.Contains(message, "verif")
			})
			w.expect((status == "True") == (c.refusal == ""), "the same verdict on %s, but Ready is %s: %s", c.name, status, message)
		}
	})
}
