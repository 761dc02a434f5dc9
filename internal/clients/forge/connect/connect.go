// Package connect gives each row of config.Providers its API client. The rows cannot refer to the clients
// themselves, because config is below them.
package connect

import (
	"context"
	"net/http"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/gitea"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/github"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/gitlab"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// driver is what a provider's package exports.
type driver struct {
	connect   func(base *http.Client, repo config.Repo, credentials forge.Credentials) forge.API
	recognize func(ctx context.Context, base *http.Client, host string) (bool, error)
}

func drivers() map[config.Provider]driver {
	return map[config.Provider]driver{
		config.GitHub:  {github.Connect, github.Recognize},
		config.GitLab:  {gitlab.Connect, gitlab.Recognize},
		config.Gitea:   {gitea.Connect, gitea.Recognize},
		config.Forgejo: {gitea.Connect, gitea.Recognize},
	}
}

// To returns the API of a repository. For a provider with no client, all its parts are nil.
func To(provider config.Provider, base *http.Client, repo config.Repo, credentials forge.Credentials) forge.API {
	d, ok := drivers()[provider.Spec().Name]
	if !ok {
		return forge.API{}
	}
	return d.connect(base, repo, credentials)
}

// Identify returns the first of the candidates whose API the host has, or config.AnyGit. It sends no token.
func Identify(
	ctx context.Context, base *http.Client, host string, candidates []config.Provider,
) (config.Provider, error) {
	for _, provider := range candidates {
		d, ok := drivers()[provider]
		if !ok {
			continue
		}
		recognized, err := d.recognize(ctx, base, host)
		if recognized {
			return provider, nil
		}
		if err != nil {
			return "", err
		}
	}
	return config.AnyGit, nil
}
