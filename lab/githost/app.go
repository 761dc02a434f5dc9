package githost

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"
)

// AppOptions describe a GitHub App. The zero value is installed on all of Org, with no permission but Metadata.
type AppOptions struct {
	Contents, PullRequests, Administration, Webhooks Access
	// Only installs it on this one repository.
	Only *Repo
	// Personal installs it on User instead of Org.
	Personal bool
	// TokenLifetime is an hour unless set.
	TokenLifetime time.Duration
}

// App is a GitHub App with one installation.
type App struct {
	ID, InstallationID int64
	// Key is the private key, in PEM form.
	Key string

	host     *Host
	public   *rsa.PublicKey
	grant    Grant
	lifetime time.Duration

	// The host's mu guards these.
	uninstalled bool
	tokens      []string
}

// NewApp registers an App and installs it.
func (h *Host) NewApp(options AppOptions) (*App, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, fmt.Errorf("generate an App's key: %w", err)
	}
	app := &App{
		Key:  string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
		host: h, public: &key.PublicKey, lifetime: cmp.Or(options.TokenLifetime, time.Hour),
		grant: Grant{
			Kind: Installation, Contents: options.Contents, PullRequests: options.PullRequests,
			Administration: options.Administration, Webhooks: options.Webhooks, owner: h.Org,
		},
	}
	switch {
	case options.Only != nil:
		app.grant.owner, app.grant.only = options.Only.Owner(), options.Only.id
	case options.Personal:
		app.grant.owner = h.User
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	app.ID, app.InstallationID = int64(1001+len(h.apps)), int64(50001+len(h.apps))
	h.apps = append(h.apps, app)
	return app, nil
}

// Tokens returns the tokens that the App has minted, oldest first.
func (a *App) Tokens() []string {
	a.host.mu.Lock()
	defer a.host.mu.Unlock()
	return slices.Clone(a.tokens)
}

// Uninstall ends the installation and its tokens. Deploy keys made with them stay, as on GitHub.
func (a *App) Uninstall() {
	a.host.mu.Lock()
	defer a.host.mu.Unlock()
	a.uninstalled = true
	for _, token := range a.tokens {
		delete(a.host.tokens, token)
	}
}

func (a *App) installed() bool {
	a.host.mu.Lock()
	defer a.host.mu.Unlock()
	return !a.uninstalled
}

func (a *App) mint() (token string, expires time.Time) {
	grant := a.grant
	grant.Expires = time.Now().Add(a.lifetime).Truncate(time.Second)
	token = a.host.NewToken(grant)
	a.host.mu.Lock()
	defer a.host.mu.Unlock()
	a.tokens = append(a.tokens, token)
	return token, grant.Expires
}
