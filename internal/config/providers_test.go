package config

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestParseNestedRepo(t *testing.T) {
	for text, want := range map[string]Repo{
		"acme/fleet":                                         {Owner: "acme", Name: "fleet"},
		"j.doe/fleet":                                        {Owner: "j.doe", Name: "fleet"},
		"/acme.com/eu/fleet":                                 {Owner: "acme.com/eu", Name: "fleet"},
		"a/b/c/d/fleet.git":                                  {Owner: "a/b/c/d", Name: "fleet"},
		"gitlab.com/a/b/fleet":                               {Host: "gitlab.com", Owner: "a/b", Name: "fleet"},
		"git clone git@git.example:a/b/fleet.git":            {Host: "git.example", Owner: "a/b", Name: "fleet"},
		"ssh://git@git.example:2222/a/b/fleet":               {Host: "git.example", Owner: "a/b", Name: "fleet"},
		"https://git.example:8443/a/b/issues":                {Host: "git.example:8443", Owner: "a/b", Name: "issues"},
		"https://git.example/a/b/fleet/-/tree/main?type=x#a": {Host: "git.example", Owner: "a/b", Name: "fleet"},
	} {
		got, err := ParseNestedRepo(text)
		if err != nil || got != want {
			t.Errorf("%q: got %#v, %v", text, got, err)
		}
		want.Host = ""
		if again, err := ParseNestedRepo(want.BareName()); err != nil || again != want {
			t.Errorf("%q parses as %#v, %v", want.BareName(), again, err)
		}
	}
	for _, bad := range []string{
		"", "fleet", "a//b", "a/../b", "a/b c/d", "https://git.example/a", "https://git.example/a/-/b",
		"https://me:hunter2@git.example/a", "https://me:1/hunter2@git.example/a/b", "me:hunter2@git.example/a",
	} {
		if got, err := ParseNestedRepo(bad); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %#v, %v", bad, got, err)
		}
	}
}

func TestTheFlagsOfFluxBootstrapGitLabAndGit(t *testing.T) {
	const gitLab, overSSH = "--provider=gitlab --repo=a/b ", "--url=ssh://h/a --private-key-file=key "
	for words, holds := range map[string]func(*Config) bool{
		gitLab + "--deploy-token-auth":                     func(c *Config) bool { return c.Auth == DeployToken },
		gitLab + "--deploy-token-auth --token-auth=false":  func(c *Config) bool { return c.Auth == DeployToken },
		gitLab + "--deploy-token-auth FLUXSTRAP_AUTH=none": func(c *Config) bool { return c.Auth == DeployToken },
		gitLab + "--visibility=internal":                   func(c *Config) bool { return c.WantedVisibility() == Internal },
		gitLab + "--private=false":                         func(c *Config) bool { return c.WantedVisibility() == Public },

		"--url=https://h/a --with-bearer-token":  func(c *Config) bool { return c.Auth == Token },
		"--url=http://h/a --allow-insecure-http": func(c *Config) bool { return c.Source.Origin() == "http://h" },
		overSSH + "--silent":                     func(c *Config) bool { return c.Wait && c.Patience == 5*time.Minute },
		overSSH + "--username=me":                func(c *Config) bool { return c.Source.URL == "ssh://me@h/a" },
		overSSH + "--password=p --ssh-signing-reuse-private-key": func(c *Config) bool {
			return c.PrivateKeyPassphrase == "p" && c.SSHSigningKeyFile == "key" && c.SSHSigningPassword == "p"
		},
	} {
		t.Run(words, func(t *testing.T) {
			if c, err := load(t, "", strings.Fields(words)...); err != nil || !holds(c) {
				t.Errorf("got %+v, %v", c, err)
			}
		})
	}
	for words, want := range map[string]string{
		gitLab + "--deploy-token-auth --token-auth":      "conflicts with --token-auth",
		gitLab + "--deploy-token-auth --cluster-token=t": "use --auth token",
		gitLab + "--visibility=public --private":         "conflicts with --visibility",
		gitLab + "--password=p":                          "set GITLAB_TOKEN",
		gitLab + "--with-bearer-token":                   "use it with --url",
		"--repo=a/b --deploy-token-auth":                 "--deploy-token-auth: needs an API for deploy tokens",
		"--repo=a/b --visibility=internal":               "internal repositories",
		"--repo=a/b/c":                                   "add --provider gitlab",
		"--url=http://h/a":                               "--allow-insecure-http",
		"--ssh-signing-reuse-private-key":                "needs --private-key-file",
	} {
		t.Run(words, func(t *testing.T) {
			t.Setenv("GITLAB_HOST", "")
			t.Setenv("CI_SERVER_URL", "")
			if _, err := load(t, "", strings.Fields(words)...); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestAConfigCannotStoreTheTokenOfAnyProvider(t *testing.T) {
	for _, spec := range Providers() {
		for _, name := range spec.TokenVariables {
			if _, err := load(t, "secrets: [{name: a, fromVariables: {k: "+name+"}}]"); err == nil {
				t.Errorf("%s was accepted", name)
			}
		}
	}
}
