package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestFleets(t *testing.T) {
	const file = `repo: acme/fleet
profile: full
storage: {size: 1Gi}
clusters:
  - {name: eu, wave: 2, context: prod, path: prod/eu, components: [source-controller, kustomize-controller]}
  - {name: staging, storage: null, size: small}
`
	for words, want := range map[string]string{
		"":                     "staging 1 staging clusters/staging full small false; eu 2 prod prod/eu   true",
		"FLUXSTRAP_SIZE=large": "staging 1 staging clusters/staging full large false; eu 2 prod prod/eu  large true",
		"--cluster-name=eu --context=other --profile=minimal": "eu 2 other prod/eu minimal  true",
	} {
		var got []string
		for _, c := range mustLoad(t, file, strings.Fields(words)...).Fleet {
			got = append(got, fmt.Sprintln(c.Name, c.Wave, c.Context, c.Path, c.Profile, c.Size, c.Storage != nil))
		}
		if text := strings.ReplaceAll(strings.Join(got, "; "), "\n", ""); text != want {
			t.Errorf("%q: got %q, want %q", words, text, want)
		}
	}
}

func TestQuotedNumbersAndTruthsReadLikeBareOnes(t *testing.T) {
	c := mustLoad(t, `{"lockdown": "true", "sync": {"prune": 'false'}, "clusters": [{"name": "a", "wave": "2"}]}`).Fleet[0]
	if c.Wave != 2 || !c.Lockdown || *c.Root.Prune {
		t.Errorf("wave %d, lockdown %t, prune %t; want 2, true and false", c.Wave, c.Lockdown, *c.Root.Prune)
	}
}

func TestOneProblemIsNamedOnce(t *testing.T) {
	const two = "clusters: [{name: a}, {name: b}]"
	for _, tt := range []struct{ file, words, want string }{
		{"profile: minmal\n" + two, "", `f.yaml:1: profile: "minmal"`},
		{"clusters:\n- name: a\n  brnach: x", "", `f.yaml:3: unknown key "brnach"`},
		{"clusters: [{context: a}]", "", "clusters[0]: name is missing"},
		{"clusters: [{name: a/b}]", "", "use the key context"},
		{"clusters: [{name: a}, {name: a}]", "", "a is listed twice"},
		{"clusters: [{name: a, wave: soon}]", "", "wave: expected a whole number"},
		{"clusters: [{name: a, clusters: []}]", "", "cannot have a clusters key"},
		{"clusters: [a]", "", "expected keys and values"},
		{"clusters: []", "", "expected a list"},
		{"clusters:", "", "expected a list"},
		{"context: one\n" + two, "", "a and b have the same context"},
		{two, "--path=p", "choose one with --cluster-name"},
		{two, "--cluster-name=c", `no cluster "c"; it has: a, b`},
		{"wave: 1", "", "belongs in an entry of clusters"},
		{"", "--cluster-name=a", "needs a config file with a clusters list"},

		{"repo: a/b\nurl: https://h/a", "", "conflicts with"},
		{"provider: forgejo\nrepo: a/b", "", "no default host"},
		{"url: https://h/a\ncreateRepo: true", "", "needs an API"},
		{"url: git@h:a\nauth: token", "", "needs the repository's https:// address"},
		{"", "FLUXSTRAP_APP_PRIVATE_KEY=k", "--app-id: is missing"},
		{"pullRequest: true", "--probe=commit", "use the branch probe"},
		{"secrets: [{name: a, fromVariables: {k: GIT_PASSWORD}}]", "", "reserved for fluxstrap"},
	} {
		t.Run(tt.want, func(t *testing.T) {
			if _, err := load(t, tt.file, strings.Fields(tt.words)...); err == nil || strings.Contains(err.Error(), "\n") || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("%q %s: got %v", tt.file, tt.words, err)
			}
		})
	}
}
