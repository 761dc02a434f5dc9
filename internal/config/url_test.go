package config

import (
	"cmp"
	"strings"
	"testing"
)

func TestParseURL(t *testing.T) {
	for _, tt := range []struct{ text, url, name, ssh string }{
		{"https://GitLab.example:443/group/sub/fleet.git/", "https://gitlab.example/group/sub/fleet.git", "group/sub/fleet", "ssh://git@s/group/sub/fleet.git"},
		{"git clone https://me@bitbucket.example/acme/fleet.git", "https://bitbucket.example/acme/fleet.git", "acme/fleet", "ssh://git@s/acme/fleet.git"},
		{"https://acme@azure.example/acme/Our%20Team/_git/fleet", "https://azure.example/acme/Our%20Team/_git/fleet", "acme/Our Team/_git/fleet", "ssh://git@s/acme/Our%20Team/_git/fleet"},
		{"http://me@git.example:8080/a", "http://git.example:8080/a", "a", "ssh://git@s/a"},
		{"git@ssh.azure.example:v3/acme/team/fleet", "ssh://git@ssh.azure.example/v3/acme/team/fleet", "v3/acme/team/fleet", ""},
		{"ssh://git@git.example:7999/fleet.git", "ssh://git@git.example:7999/fleet.git", "fleet", ""},
	} {
		repo, err := ParseURL(tt.text)
		if err != nil || repo.URL != tt.url || repo.String() != tt.name || repo.SSH("", "s") != cmp.Or(tt.ssh, tt.url) {
			t.Errorf("%q: got %#v, %s, %v", tt.text, repo, repo.SSH("", "s"), err)
		}
	}
	for _, bad := range []string{
		"", "acme/fleet", "ftp://git.example/a", "file:///srv/a", "https://git.example", "https://git.example/a/../b", "https://git.example/a?x",
		"https://me:hunter2@git.example/a", "https://me:hunter2@git example/a", "ssh://git.example/a%0Ab",
	} {
		if got, err := ParseURL(bad); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %#v, %v", bad, got, err)
		}
	}
}
