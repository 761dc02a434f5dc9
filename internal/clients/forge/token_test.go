package forge_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

func TestATokenIsTrustedOnlyToAHostThatTheCallerNamed(t *testing.T) {
	const host = "git.test"
	for name, c := range map[string]struct {
		serverURL string
		configure func(*config.Config)
		want      bool
	}{
		"nothing names it":        {"", func(*config.Config) {}, false},
		"--hostname":              {"", func(c *config.Config) { c.Hostname = host }, true},
		"GITHUB_SERVER_URL":       {"https://Git.Test/", func(*config.Config) {}, true},
		"a URL, with GitHub":      {"", func(c *config.Config) { c.SourceNamed = true }, false},
		"a URL in a file, on Git": {"", func(c *config.Config) { c.Provider = config.AnyGit }, false},
		"a URL in a flag, on Git": {"", func(c *config.Config) {
			c.Provider = config.AnyGit
			c.SourceNamed = true
		}, true},
	} {
		t.Setenv("GITHUB_SERVER_URL", c.serverURL)
		cfg := &config.Config{}
		cfg.Source.Host = host
		c.configure(cfg)
		if got := forge.Trusted(cfg, host); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
		if forge.Trusted(cfg, "") || forge.Trusted(cfg, "other.test") {
			t.Errorf("%s: another host is trusted too", name)
		}
	}
}

func TestAnAppKeyIsReadWithAnyKindOfLineBreak(t *testing.T) {
	file := filepath.Join(t.TempDir(), "key.pem")
	if err := os.WriteFile(file, []byte("\ufeffBEGIN\r\nEND\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, configure := range map[string]func(*config.Config){
		"an environment variable on one line": func(c *config.Config) { c.AppKey = `BEGIN\nEND` },
		"a file from Windows":                 func(c *config.Config) { c.AppKeyFile = file },
	} {
		cfg := &config.Config{}
		configure(cfg)
		app, err := forge.FindApp(cfg)
		if err != nil || app == nil || app.Key.Reveal() != "BEGIN\nEND\n" {
			t.Errorf("%s: got %+v, %v", name, app, err)
		}
	}
}
