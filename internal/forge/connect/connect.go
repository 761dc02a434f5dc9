// Package connect gives each row of config.Providers its API client.
package connect

import (
	"net/http"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/forge/gitea"
	"github.com/fluxstrap/fluxstrap/internal/forge/github"
)

// To returns the API of a repository. For a provider with no client, all its parts are nil.
func To(provider config.Provider, base *http.Client, repo config.Repo, credentials forge.Credentials) forge.API {
	connect, ok := map[config.Provider]func(*http.Client, config.Repo, forge.Credentials) forge.API{
		config.GitHub:  github.Connect,
		config.Gitea:   gitea.Connect,
		config.Forgejo: gitea.Connect,
	}[provider.Spec().Name]
	if !ok {
		return forge.API{}
	}
	return connect(base, repo, credentials)
}
