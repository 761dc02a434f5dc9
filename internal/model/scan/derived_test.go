package scan

import (
	"slices"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

func revealed(values []secret.Value) (texts []string) {
	for _, value := range values {
		texts = append(texts, value.Reveal())
	}
	return slices.Compact(slices.Sorted(slices.Values(texts)))
}

func TestWhatSubstitutionMakesOfASecretIsKnown(t *testing.T) {
	data := map[string]string{"domain": "acme.test"}
	uses := configMap("a", `a: '${domain%%.*}', b: 'db${domain:1:2}x', c: '${domain/./${dot}}',`+
		` d: '${dot}', e: '${dot:-${domain}}'`)
	root := rootWith("postBuild: {substitute: {dot: _}, substituteFrom: [{kind: Secret, name: vars}]}")
	plain := document("v1", "Secret", "vars", "stringData: {domain: acme.test}")
	live := map[string]map[string]string{"Secret flux-system/vars": data}
	want := []string{"acme", "acme_test", "cm", "dbcmx"}
	expect := func(name string, values []secret.Value) {
		t.Helper()
		got := slices.DeleteFunc(revealed(values), func(text string) bool { return text == "acme.test" || text == sealed })
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	scanned := func(more string, cluster map[string]map[string]string) *Result {
		return mustRun(t, repo{"cluster/a.yaml": uses + root + more}, options(cluster))
	}
	expect("in Git", scanned(plain, nil).Secrets())
	expect("in the cluster", scanned("", live).Secrets())
	expect("in a build that fails", scanned(configMap("z", "a: '${unset}'"), live).Secrets())
	expect("encrypted in Git", scanned(sopsSecret("vars", "domain", ageKey), live).Secrets())
	expect("decrypted after the scan", scanned(sopsSecret("vars", "domain", ageKey), nil).Derive(data))
}
