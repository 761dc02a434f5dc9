package creds

import (
	"bytes"
	"cmp"
	"errors"
	"strconv"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	"github.com/fluxcd/pkg/runtime/secrets"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// replaces decides whether a token or an App's key is written, and keeps the CA beside it current.
func (p *Plan) replaces(r Request, entries map[string][]byte) bool {
	if r.CA != nil && (p.Before == nil || !bytes.Equal(r.CA, p.Before.Data[sourcesecret.CACrtSecretKey])) {
		entries[sourcesecret.CACrtSecretKey] = r.CA
	}
	switch {
	case !Holds(p.Before, r.Auth):
		p.Why = "the cluster has none"
	case r.Rotate:
		p.Why = Rotation
	case errors.Is(r.Current.Test, state.ErrOtherHost):
		p.Why = state.ErrOtherHost.Error()
	case r.Current.Rejected():
		p.Why = "the Git host rejects the stored one"
	case r.Auth == config.Token && r.ForCluster && StoredToken(p.Before) != r.Token:
		p.Why = "another is given for the cluster"
	case r.Auth == config.Token && !r.ForCluster:
		p.Why = r.otherKindOfToken()
	}
	return p.Why != ""
}

// StoredToken returns the bearer token or the password in a Secret.
func StoredToken(s *corev1.Secret) secret.Value {
	bearer, password := s.Data[sourcesecret.BearerTokenKey], s.Data[sourcesecret.PasswordSecretKey]
	return secret.Value(cmp.Or(string(bearer), string(password)))
}

func (p *Plan) decideToken(r Request, entries map[string][]byte) {
	if !p.replaces(r, entries) {
		return
	}
	var user, password, bearer []byte // a nil entry is removed from the Secret
	switch {
	case r.wantsDeployToken():
		p.NewDeployToken = r.Owner.Title(r.Path)
		user, password = []byte(notYetCreated), []byte(notYetCreated)
	case r.Username == "":
		bearer = []byte(r.Token.Reveal())
	default:
		user, password = []byte(r.Username), []byte(r.Token.Reveal())
	}
	entries[sourcesecret.UsernameSecretKey] = user
	entries[sourcesecret.PasswordSecretKey] = password
	entries[sourcesecret.BearerTokenKey] = bearer
}

func (p *Plan) decideApp(r Request, entries map[string][]byte) {
	if !p.replaces(r, entries) {
		return
	}
	entries[secrets.KeyGitHubAppID] = strconv.AppendInt(nil, r.App.ID, 10)
	entries[secrets.KeyGitHubAppInstallationID] = strconv.AppendInt(nil, r.App.InstallationID, 10)
	entries[secrets.KeyGitHubAppPrivateKey] = []byte(r.App.Key.Reveal())
	entries[secrets.KeyGitHubAppInstallationOwner] = nil // Flux accepts only one of the two
	entries[secrets.KeyGitHubAppBaseURL] = nil
	if r.APIURL != "" {
		entries[secrets.KeyGitHubAppBaseURL] = []byte(r.APIURL)
	}
}
