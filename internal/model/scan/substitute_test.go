package scan

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func from(refs string) string { return "postBuild: {substituteFrom: [" + refs + "]}" }

func TestSubstitution(t *testing.T) {
	const inline = "postBuild: {substitute: {env: prod}}"
	usesUnset := configMap("a", "k: '${nope}', l: '${other:=x}', m: '$${escaped}'")
	gate := document("apps/v1", "Deployment", "kustomize-controller",
		"spec: {template: {spec: {containers: [{name: manager, args: ['--feature-gates=A=true,StrictPostBuildSubstitutions=false']}]}}}")
	runScenarios(t, []scenario{{
		name:  "an unset variable is an error when strict",
		files: repo{"cluster/a.yaml": usesUnset, "cluster/sync.yaml": rootWith(inline)},
		want:  []want{{err: "cluster/a.yaml: substitute variables in ConfigMap a: nothing sets ${nope}", unset: "nope"}},
	}, {
		name:  "and empty when not",
		files: repo{"cluster/a.yaml": usesUnset, "cluster/sync.yaml": rootWith(inline)},
		tune:  func(o *Options) { o.Strict = false },
		want:  []want{{objects: "a flux-system", unset: "nope"}},
	}, {
		name:  "the feature gate overrules the version",
		files: repo{"cluster/a.yaml": usesUnset + gate + rootWith(inline)},
		want:  []want{{objects: "a flux-system kustomize-controller", unset: "nope"}},
	}, {
		name:  "with no variables at all, nothing is substituted",
		files: repo{"cluster/a.yaml": usesUnset + rootWith(from("{kind: ConfigMap, name: vars, optional: true}"))},
		want:  []want{{objects: "a flux-system"}},
	}, {
		name:  "unless the strategy is Always",
		files: repo{"cluster/a.yaml": usesUnset + rootWith("postBuild: {substituteStrategy: Always}")},
		want:  []want{{err: "${nope}", unset: "nope"}},
	}, {
		name:  "an object may opt out",
		files: repo{"cluster/a.yaml": document("v1", "ConfigMap", "a", "  labels: {"+substituteKey+": disabled}\ndata: {k: '${nope}'}") + rootWith(inline)},
		want:  []want{{objects: "a flux-system"}},
	}, {
		name:  "a key that is no variable's name",
		files: repo{"cluster/a.yaml": configMap("vars", "a.b: c") + rootWith(from("{kind: ConfigMap, name: vars}"))},
		want:  []want{{err: "'a.b' var name is invalid"}},
	}, {
		name: "variables from the cluster, from Git and inline, each over the last",
		files: repo{"cluster/a.yaml": configMap("vars", "b: git, c: git") + configMap("${a}-${b}-${c}", "") +
			rootWith("postBuild: {substitute: {c: inline}, substituteFrom: [{kind: ConfigMap, name: vars}]}")},
		cluster: map[string]map[string]string{"ConfigMap flux-system/vars": {"a": "live", "b": "live"}},
		want:    []want{{objects: "flux-system live-git-inline vars"}},
	}, {
		name: "variables that a later build yields",
		files: repo{
			"cluster/x.yaml": fluxObject("apps", "./apps", from("{kind: ConfigMap, name: vars}")) + fluxObject("base", "./base"),
			"base/x.yaml":    fluxObject("settings", "./settings"), "settings/x.yaml": configMap("vars", "env: prod"), "apps/a.yaml": configMap("${env}", ""),
		},
		want: []want{{objects: "apps base"}, {name: "apps", objects: "prod"}, {name: "base", objects: "settings"}, {name: "settings", objects: "vars"}},
	}, {
		name:  "variables that are nowhere",
		files: repo{"cluster/a.yaml": usesUnset + rootWith(from("{kind: Secret, name: vars}"))},
		want:  []want{{objects: "a* flux-system", missing: "Secret flux-system/vars"}},
	}, {
		name:    "variables in another namespace",
		files:   repo{"cluster/x.yaml": fluxObject("apps", "./apps", from("{kind: ConfigMap, name: vars}")), "apps/a.yaml": configMap("a", "")},
		cluster: map[string]map[string]string{"ConfigMap default/vars": {}},
		want:    []want{{objects: "apps"}, {name: "apps", objects: "a", missing: "ConfigMap flux-system/vars"}},
	}, {
		name:  "variables that cannot be read",
		files: repo{"cluster/a.yaml": usesUnset + rootWith(from("{kind: Secret, name: forbidden, optional: true}"))},
		want:  []want{{objects: "a* flux-system", unknown: "Secret flux-system/forbidden could not be read"}},
	}, {
		name: "variables that an operator will fetch",
		files: repo{"apps/a.yaml": usesUnset, "cluster/x.yaml": fluxObject("apps", "./apps", from("{kind: Secret, name: vars}")) +
			document("external-secrets.io/v1", "ExternalSecret", "vault", "spec: {target: {name: vars}}")},
		want: []want{{objects: "apps vault"}, {name: "apps", objects: "a*", unknown: "ExternalSecret"}},
	}, {
		name: "optional variables that an unknown part may yield",
		files: repo{"apps/a.yaml": usesUnset, "cluster/x.yaml": fluxObject("apps", "./apps", "postBuild: {substitute: {a: b}, substituteFrom: [{kind: Secret, name: vars, optional: true}]}") +
			fluxObject("oci", "./", "sourceRef: {kind: OCIRepository, name: oci}")},
		want: []want{{objects: "apps oci"}, {name: "apps", objects: "a*", unknown: "Secret flux-system/vars may come from"}, {name: "oci", unknown: "OCIRepository"}},
	}})
}

func TestVariablesAsNamespaceAndNumber(t *testing.T) {
	root := mustRun(t, repo{
		"cluster/a.yaml":    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, namespace: '${ns}'}, spec: {replicas: '${count}'}}",
		"cluster/sync.yaml": rootWith("postBuild: {substitute: {ns: shop, count: '3'}}", "commonMetadata: {labels: {team: a}}"),
	}, options(nil)).Root
	if root.Err != nil {
		t.Fatal(root.Err)
	}
	obj := root.Objects[0]
	replicas, _, err := unstructured.NestedInt64(obj.Object, "spec", "replicas")
	if err != nil || replicas != 3 || obj.GetNamespace() != "shop" || obj.GetLabels()["team"] != "a" {
		t.Errorf("got %v, %v", obj.Object, err)
	}
}

func TestEncryption(t *testing.T) {
	const decryption = "decryption: {provider: sops, secretRef: {name: key}}"
	withKey := map[string]map[string]string{"Secret flux-system/key": {}}
	runScenarios(t, []scenario{{
		name: "an encrypted object of any kind is not judged",
		files: repo{"cluster/a.yaml": rootWith(decryption, "postBuild: {substitute: {a: b}}") +
			document("example.test/v1", "Widget", "w", "spec: {size: '"+sealed+"', k: '${nope}'}\nsops: {mac: m, "+ageKey+"}")},
		cluster: withKey,
		want:    []want{{objects: "flux-system w*"}},
	}, {
		name:  "the key is nowhere",
		files: repo{"cluster/a.yaml": rootWith(decryption) + sopsSecret("s", "k", ageKey)},
		want:  []want{{objects: "flux-system s*", missing: "Secret flux-system/key"}},
	}, {
		name:  "a key service",
		files: repo{"cluster/s.yaml": sopsSecret("s", "k", "kms: [{arn: test}]"), "cluster/sync.yaml": rootWith("decryption: {provider: sops}")},
		want:  []want{{objects: "flux-system s*", unknown: "cluster/s.yaml is encrypted with a KMS or PGP key"}},
	}, {
		name: "encrypted variables are set, but to what is not known",
		files: repo{
			"cluster/x.yaml": sopsSecret("vars", "site", ageKey) + fluxObject("apps", "./apps", from("{kind: Secret, name: vars}")),
			"apps/a.yaml":    configMap("uses", "k: '${site}'") + configMap("plain", "") + fluxObject("site", "./sites/${site}"),
		},
		want: []want{{objects: "apps vars*"}, {name: "apps", objects: "plain site* uses*"}, {name: "site", unknown: "values that cannot be read"}},
	}, {
		name: "a Secret generated from an encrypted file",
		files: repo{
			"cluster/kustomization.yaml": "secretGenerator: [{name: s, envs: [s.env], options: {disableNameSuffixHash: true}}]",
			"cluster/s.env":              "k=" + sealed + "\nsops_mac=" + sealed,
		},
		want: []want{{objects: "s*"}},
	}, {
		name: "a patch that is encrypted whole",
		files: repo{
			"cluster/kustomization.yaml": "resources: [a.yaml]\npatches: [{path: p.yaml}]", "cluster/a.yaml": configMap("a", ""),
			"cluster/p.yaml": document(sealed, sealed, sealed, "sops: {mac: m}"),
		},
		want: []want{{objects: "a", unknown: "cluster/p.yaml is encrypted"}},
	}})
}
