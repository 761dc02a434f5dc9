package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/google/go-github/v60/github"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// ErrBadAppKey is for a key that cannot sign for an App.
var ErrBadAppKey = errors.New("the App's private key is not an RSA key in PEM form without a passphrase, as GitHub hands it out")

// App is a GitHub App. Its InstallationID is looked up if zero.
type App struct {
	ID, InstallationID int64
	// Key is the private key, in PEM form.
	Key secret.Value
}

// Permissions are those that an installation was granted: each is "read", "write" or empty.
type Permissions struct{ Contents, PullRequests, Administration, Webhooks string }

// Installation is an App's access to an owner's repositories.
type Installation struct {
	ID          int64
	Permissions Permissions
	// APIURL is what Flux takes as githubAppBaseURL; empty on github.com.
	APIURL string

	tokens *ghinstallation.Transport
}

// Install finds the App's installation on the repository, or else on its owner, and mints a first token. It changes nothing.
func (a App) Install(ctx context.Context, base *http.Client, repo config.Repo) (*Installation, error) {
	signer, err := ghinstallation.NewAppsTransport(transportOf(base), a.ID, []byte(a.Key.Reveal()))
	if err != nil {
		return nil, ErrBadAppKey // a parser's own error may quote its input
	}
	api := apiURL(repo.Host)
	signer.BaseURL = strings.TrimSuffix(api.String(), "/")

	i := &Installation{ID: a.InstallationID}
	if repo.Host != config.GitHubHost {
		i.APIURL = signer.BaseURL
	}
	if i.ID == 0 {
		asApp := &GitHub{http: &http.Client{Transport: onlyTo(base, api.Host, signer)}, repo: repo}
		if i.ID, err = asApp.installation(ctx); err != nil {
			return nil, err
		}
	}
	i.tokens = ghinstallation.NewFromAppsTransport(signer, i.ID)
	if _, err := i.Token(ctx); err != nil {
		return nil, err
	}
	granted, err := i.tokens.Permissions()
	i.Permissions = Permissions{granted.GetContents(), granted.GetPullRequests(), granted.GetAdministration(), granted.GetRepositoryHooks()}
	return i, err
}

// installation asks the owner too, as the repository may be yet to be made.
func (g *GitHub) installation(ctx context.Context) (int64, error) {
	for _, path := range []string{"repos/" + g.repo.String(), "orgs/" + g.repo.Owner, "users/" + g.repo.Owner} {
		if found, _, err := get[struct{ ID int64 }](ctx, g, path+"/installation"); !errors.Is(err, ErrNotFound) {
			return found.ID, err
		}
	}
	return 0, &Error{Message: fmt.Sprintf("the App is not installed on %s", g.repo), Status: http.StatusNotFound, kind: ErrNotInstalled}
}

// Token returns a token that has a minute or more to live, and mints one if need be. It serves as Credentials.
func (i *Installation) Token(ctx context.Context) (secret.Value, error) {
	token, err := i.tokens.Token(ctx)
	failed, ok := errors.AsType[*ghinstallation.HTTPError](err)
	if !ok || failed.Response == nil {
		return secret.Value(token), err
	}
	defer func() { _ = failed.Response.Body.Close() }()
	if err = classify(github.CheckResponse(failed.Response)); errors.Is(err, ErrNotFound) {
		err = &Error{Message: fmt.Sprintf("the App has no installation %d", i.ID), Status: http.StatusNotFound, kind: ErrNotInstalled}
	}
	return "", err
}
