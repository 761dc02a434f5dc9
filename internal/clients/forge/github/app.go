package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/google/go-github/v60/github"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// Installation is an App's access to an owner's repositories.
type Installation struct {
	ID          int64
	Permissions forge.Permissions
	// APIURL is what Flux takes as githubAppBaseURL; empty on github.com.
	APIURL string

	tokens *ghinstallation.Transport
}

// FindInstallation finds the App's installation on the repository or on its owner, and gets a first token.
func FindInstallation(ctx context.Context, base *http.Client, a forge.App, repo config.Repo) (*Installation, error) {
	signer, err := ghinstallation.NewAppsTransport(forge.TransportOf(base), a.ID, []byte(a.Key.Reveal()))
	if err != nil {
		return nil, forge.ErrBadAppKey // a parser's own error may quote its input
	}
	api := apiURL(repo.Host)
	signer.BaseURL = strings.TrimSuffix(api.String(), "/")

	i := &Installation{ID: a.InstallationID}
	if repo.Host != config.GitHubHost {
		i.APIURL = signer.BaseURL
	}
	if i.ID == 0 {
		asApp := &client{http: &http.Client{Transport: forge.OnlyTo(base, "https://"+api.Host, signer)}, repo: repo}
		i.ID, err = asApp.installation(ctx)
		if err != nil {
			return nil, err
		}
	}
	i.tokens = ghinstallation.NewFromAppsTransport(signer, i.ID)
	if _, err := i.Token(ctx); err != nil {
		return nil, err
	}
	granted, err := i.tokens.Permissions()
	i.Permissions = forge.Permissions{
		Contents: granted.GetContents(), PullRequests: granted.GetPullRequests(),
		Administration: granted.GetAdministration(), Webhooks: granted.GetRepositoryHooks(),
	}
	return i, err
}

// installation also asks for the owner, because the repository may not exist yet.
func (c *client) installation(ctx context.Context) (int64, error) {
	for _, path := range []string{"repos/" + c.repo.String(), "orgs/" + c.repo.Owner, "users/" + c.repo.Owner} {
		found, _, err := get[struct{ ID int64 }](ctx, c, path+"/installation")
		if !errors.Is(err, forge.ErrNotFound) {
			return found.ID, err
		}
	}
	return 0, notInstalled(fmt.Sprintf("the App is not installed on %s", c.repo))
}

func notInstalled(message string) error {
	return &forge.Error{Message: message, Status: http.StatusNotFound, Kind: forge.ErrNotInstalled}
}

// Token returns a token that is valid for at least a minute. It can be used as forge.Credentials.
func (i *Installation) Token(ctx context.Context) (secret.Value, error) {
	token, err := i.tokens.Token(ctx)
	failed, ok := errors.AsType[*ghinstallation.HTTPError](err)
	if !ok || failed.Response == nil {
		return secret.Value(token), err
	}
	defer func() { _ = failed.Response.Body.Close() }()
	err = classify(github.CheckResponse(failed.Response))
	if errors.Is(err, forge.ErrNotFound) {
		err = notInstalled(fmt.Sprintf("the App has no installation %d", i.ID))
	}
	return "", err
}
