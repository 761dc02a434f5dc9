package config

import (
	"strings"
	"testing"
)

func TestParseRepo(t *testing.T) {
	for host, forms := range map[string][]string{
		"": {"acme/fleet", " acme/fleet.git\n", "acme/fleet/", "gh repo clone acme/fleet"},
		"github.com": {
			"github.com/acme/fleet", "https://github.com/acme/fleet.git", "HTTP://www.GitHub.com/acme/fleet/",
			"https://github.com/acme/fleet/tree/main/clusters", "https://github.com/acme/fleet?tab=readme#top",
			"https://github.com:443/acme/fleet", "https://me:hunter2@github.com/acme/fleet", "git@github.com:acme/fleet.git",
			"ssh://git@ssh.github.com:443/acme/fleet", "git://github.com/acme/fleet", "git clone git@github.com:acme/fleet.git",
		},
		"git.example":      {"ssh://git@git.example:2222/acme/fleet", "git.example:acme/fleet"},
		"git.example:8443": {"git.example:8443/acme/fleet", "https://git.example:8443/acme/fleet"},
	} {
		for _, form := range forms {
			if got, err := ParseRepo(form); err != nil || got != (Repo{Host: host, Owner: "acme", Name: "fleet"}) {
				t.Errorf("%q: got %#v, %v", form, got, err)
			}
		}
	}
	for _, bad := range []string{
		"", "fleet", "a/b/c", "a/..", "a b/c", "./a/b", "../a/b", "file:///srv/fleet", "https://github.com/acme",
		"https://git.example/group/sub/fleet.git", "https://me:hunter2@git.example/acme", "https://me:hunter2@git example/a/b",
	} {
		if got, err := ParseRepo(bad); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %#v, %v", bad, got, err)
		}
	}
}

func TestOnlyWhatABrowserAddsIsCutFromTheURL(t *testing.T) {
	const base = "https://git.example/acme/fleet"
	for _, text := range []string{
		base + "/blob/main/a.yaml#L3", base + "/src/branch/main/clusters", base + "/pulls?q=is%3Aopen",
		base + "/pull/7",
		base + "/settings/keys", base + "/commits/main/", "git.example/acme/fleet/actions",
		"git+ssh://git@git.example/acme/fleet", "SSH://git.example/acme/fleet.git/",
	} {
		got, err := ParseRepo(text)
		if err != nil || got != (Repo{Host: "git.example", Owner: "acme", Name: "fleet"}) {
			t.Errorf("%q: got %#v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		base + "/sub/other", base + "/sub", base + "/treehouse", base + "/sub/tree/main", base + "/src/app.git/",
		"git.example/acme/fleet/sub", "ssh://git@git.example/acme/fleet/tree/main", "git@git.example:acme/fleet/src",
		"ssh://git@git.example/acme/fleet?ref=dev", "acme/fleet#dev", "acme/fleet/tree/main",
		"oci://git.example/acme/fleet", "s3://git.example/acme/fleet", "ftp://me:hunter2@git.example/acme/fleet",
	} {
		got, err := ParseRepo(text)
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %#v, %v", text, got, err)
		}
	}
}

func TestOnlyASchemeOfGitIsCutFromAHostname(t *testing.T) {
	for text, want := range map[string]string{
		"HTTPS://Git.Example/": "git.example", "ssh://git.example:22": "git.example:22",
		"oci://git.example": "oci://git.example",
	} {
		if got := BareHost(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestTheSSHUser(t *testing.T) {
	for host, want := range map[string]string{"github.com": "ssh://git@github.com/acme/fleet", "octo.ghe.com": "ssh://octo@octo.ghe.com/acme/fleet"} {
		if got := (Repo{Host: host, Owner: "acme", Name: "fleet"}).SSH("", host); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestCleanPath(t *testing.T) {
	for want, forms := range map[string][]string{
		"a/b": {"a/b", "./a/b/", "/a//b", `.\a\b`, " a/x/../b "},
		".":   {".", "./", "/"},
		"":    {"..", "a/../../b", ".GIT/hooks", "a\nb", `C:\Git\a`, "https://git.example/a/b"},
	} {
		for _, form := range forms {
			if got, err := CleanPath(form); got != want || (err != nil) != (want == "") {
				t.Errorf("%q: got %q, %v", form, got, err)
			}
		}
	}
}
