package config

import (
	"strings"
	"testing"
)

func TestPastingMistakesAreNamed(t *testing.T) {
	const noBreak = ": this line contains a no-break space (U+00A0)"
	for content, want := range map[string]string{
		"```yaml\nrepo: a/b\n```\n":                      "f.yaml:1: this line is a Markdown code fence",
		"\ufeff```\r\nrepo: a/b\r\n```\r\n":              "f.yaml:1: this line is a Markdown code fence",
		"repo: a/b\n```\n":                               "f.yaml:2: this line is a Markdown code fence",
		"repo: a/b\nstorage:\n\tsize: 1Gi\n":             "f.yaml:3: this line is indented with a tab",
		"storage:\n  size: 1Gi\n  \tclass: a\n":          "f.yaml:3: this line is indented with a tab",
		"repo:\u00a0a/b\n":                               "f.yaml:1" + noBreak,
		"repo: a/b\npath:\u00a0c\nsize: small\n":         "f.yaml:2" + noBreak,
		"storage:\n\u00a0\u00a0size: 1Gi\n":              "f.yaml:2" + noBreak,
		"repo: a/b\nbranch: main\u00a0\n":                "f.yaml:2" + noBreak,
		"shards:\n  -\u00a0one\n":                        "f.yaml:2" + noBreak,
		"branch: \u200bmain\n":                           "f.yaml:1: this line contains a special space character (U+200B)",
		"# a\u00a0comment\nrepo: [a\n":                   "f.yaml: yaml: line",
		"{\n\t\"repo\": \"a/b\"\n\t\"path\": \"c\"\n}\n": "f.yaml: yaml: line",
	} {
		t.Run("", func(t *testing.T) {
			if _, err := load(t, content); err == nil || !strings.HasPrefix(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", content, err, want)
			}
		})
	}
}

func TestTheSameCharactersAreValidInText(t *testing.T) {
	c := mustLoad(t, "# a\u00a0comment\nauthorName: A\u00a0B\ncommitMessage: \"\u00a0x\"\n"+
		"commitMessageAppendix: |\n  ```\n  \ta\u00a0\n  ```\n")
	if c.AuthorName != "A\u00a0B" || c.Message != "\u00a0x" || c.Appendix != "```\n\ta\u00a0\n```\n" {
		t.Errorf("got %+v", c.Commit)
	}
}

func TestOnlyANearMissGetsASuggestion(t *testing.T) {
	names := []string{"github", "branch", "size", "sshHostname", "capacity.fit", "kustomize-controller"}
	for word, want := range map[string]string{
		"brnach": "branch", "siez": "size", "sizes": "size", "SSH_HOSTNAME": "sshHostname", "capacity": "capacity.fit",
		"kustomise-controler": "kustomize-controller",
		"gitlab":              "", "tiny": "", "apiVersion": "", "s": "", "": "", "image-controller": "",
	} {
		if got := Nearest(word, names); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}
