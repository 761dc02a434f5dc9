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

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

const fromGH = "gh auth token"

// Token is the caller's GitHub token. The zero Token is none.
type Token struct {
	Value secret.Value
	// From names where it was found.
	From string
}

// FromGH reports whether the token is the GitHub CLI's login, which is too broad to store.
func (t Token) FromGH() bool { return t.From == fromGH }

// ShortLived reports whether it is an installation token, such as a workflow job's, which lasts an hour at most.
func (t Token) ShortLived() bool { return strings.HasPrefix(t.Value.Reveal(), "ghs_") }

// TokenHost returns the one host, besides github.com, that the caller's token may go to.
// A config file, a cluster or a repository's URL cannot name it: all may come from someone else.
func TokenHost(cfg *config.Config) string {
	if cfg.Hostname != "" && !cfg.InFile("hostname") {
		return cfg.Hostname
	}
	return cmp.Or(config.BareHost(os.Getenv("GITHUB_SERVER_URL")), config.GitHubHost)
}

// FindToken looks in the file, if one is named, then in the variables, and then asks the GitHub CLI.
func FindToken(ctx context.Context, file, host string) (Token, error) {
	if file != "" {
		content, err := os.ReadFile(file)
		if err == nil {
			content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
		}
		if err != nil {
			return Token{}, fmt.Errorf("reading the token: %w", err)
		}
		return newToken(string(content), file)
	}
	for _, name := range []string{"GITHUB_TOKEN", "GH_TOKEN"} {
		if value := os.Getenv(name); value != "" {
			return newToken(value, name)
		}
	}
	if out, err := exec.CommandContext(ctx, "gh", "auth", "token", "--hostname", host).Output(); err == nil {
		return newToken(string(out), fromGH)
	}
	return Token{}, nil
}

func newToken(text, from string) (Token, error) {
	words := strings.Fields(text)
	if len(words) != 1 {
		return Token{}, fmt.Errorf("%s must hold the token and nothing else", from)
	}
	return Token{secret.Value(words[0]), from}, nil
}
