package forge

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

const fromGH = "gh auth token"

// Token is a token or password for the Git host. The zero Token is none.
type Token struct {
	Value secret.Value
	// From says where it was found.
	From string
}

// FromGH reports whether the token is the GitHub CLI's login, which is too broad to store.
func (t Token) FromGH() bool { return t.From == fromGH }

// OfInstallation reports whether it is an App's installation token, such as a workflow job's. It lasts an hour.
func (t Token) OfInstallation() bool { return strings.HasPrefix(t.Value.Reveal(), "ghs_") }

// ShortLived reports whether it is an installation token, or an App's user token, which lasts eight hours.
// A deploy key that such a token makes stays when the token expires.
func (t Token) ShortLived() bool {
	return t.OfInstallation() || strings.HasPrefix(t.Value.Reveal(), "ghu_")
}

// OAuth reports whether it is an OAuth app's token, such as the one from `gh auth login`.
func (t Token) OAuth() bool { return strings.HasPrefix(t.Value.Reveal(), "gho_") }

// TokenHost returns the host that the user has specified for the token; empty for none.
// A config file or a cluster cannot specify it, because both may come from someone else.
func TokenHost(cfg *config.Config) string {
	spec := cfg.Provider.Spec()
	switch {
	case cfg.Hostname != "" && !cfg.InFile("hostname"):
		return cfg.Hostname
	case spec.Name == config.GitHub: // a repository's URL is not enough, because GITHUB_TOKEN is often always set
		return cmp.Or(spec.Name.HostFromEnvironment(), spec.DefaultHost)
	case cfg.SourceNamed && cfg.Source.Host != "":
		return cfg.Source.Host
	case cfg.FromUser("provider"):
		return cmp.Or(spec.Name.HostFromEnvironment(), spec.DefaultHost)
	}
	return spec.Name.HostFromEnvironment()
}

// Trusted reports whether the user's credentials may be sent to a host.
func Trusted(cfg *config.Config, host string) bool {
	gitHubsOwn := host == config.GitHubHost && cfg.Provider.Spec().Name == config.GitHub
	return gitHubsOwn || host != "" && host == TokenHost(cfg)
}

// FindToken looks in --token-file, in --password and in the provider's environment variables.
// Then it runs the provider's own CLI, if it has one.
func FindToken(ctx context.Context, cfg *config.Config, host string) (Token, error) {
	if cfg.TokenFile != "" {
		return readToken(cfg.TokenFile)
	}
	if cfg.Password != "" { // unlike a token, it may contain spaces
		return Token{Value: cfg.Password, From: cfg.Origin("password")}, nil
	}
	for _, name := range cfg.Provider.TokenVariables() {
		if value := os.Getenv(name); value != "" {
			return newToken(value, name)
		}
	}
	command := cfg.Provider.Spec().TokenCommand
	if command == nil {
		return Token{}, nil
	}
	out, err := exec.CommandContext(ctx, command[0], append(command[1:], host)...).Output()
	if err != nil { // the program is not installed, or the user has not logged in
		return Token{}, nil
	}
	return newToken(string(out), fromGH)
}

// ClusterToken returns the token that was given for the cluster alone, if any.
func ClusterToken(cfg *config.Config) (Token, error) {
	switch {
	case cfg.ClusterTokenFile != "":
		return readToken(cfg.ClusterTokenFile)
	case cfg.ClusterToken != "":
		return newToken(cfg.ClusterToken.Reveal(), cfg.Origin("cluster-token"))
	}
	return Token{}, nil
}

// FindApp returns the App whose key was given, or nil.
func FindApp(cfg *config.Config) (app *App, err error) {
	key := cfg.AppKey.Reveal()
	if cfg.AppKeyFile != "" {
		key, err = readText(cfg.AppKeyFile)
		if err != nil {
			return nil, fmt.Errorf("reading the App's key: %w", err)
		}
	} else if key == "" || !cfg.Provider.Has(config.GitHubApps) {
		return nil, nil
	}
	// In a CI system whose variables have only one line, people write the line breaks as \n.
	key = strings.NewReplacer(`\n`, "\n", "\r", "").Replace(key)
	pem := secret.Value(strings.TrimSpace(key) + "\n")
	return &App{ID: int64(cfg.AppID), InstallationID: int64(cfg.AppInstallationID), Key: pem}, nil
}

func readText(file string) (string, error) {
	content, err := os.ReadFile(file)
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	return string(content), err
}

func readToken(file string) (Token, error) {
	text, err := readText(file)
	if err != nil {
		return Token{}, fmt.Errorf("reading the token: %w", err)
	}
	return newToken(text, file)
}

func newToken(text, from string) (Token, error) {
	words := strings.Fields(text)
	if len(words) != 1 {
		return Token{}, fmt.Errorf("%s must contain the token and nothing else", from)
	}
	return Token{secret.Value(words[0]), from}, nil
}
