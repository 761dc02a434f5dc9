package creds

import (
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// notYetCreated stands for the user name and the password of a new deploy token in the planned Secret.
const notYetCreated = "(from the new deploy token)"

// Username returns the user name in a Secret, which may be nil.
func Username(s *corev1.Secret) string {
	if s == nil {
		return ""
	}
	return string(s.Data[sourcesecret.UsernameSecretKey])
}

// holdsDeployToken reports whether the Secret has a deploy token, whoever created it.
func (r Request) holdsDeployToken() bool {
	user := Username(r.Current.Secret.Value)
	listed := slices.ContainsFunc(r.Tokens.Value, func(t forge.DeployToken) bool { return t.Username == user })
	return listed || forge.IsDeployTokenUser(user)
}

// wantsDeployToken reports whether a new token, if one is needed, is a deploy token.
func (r Request) wantsDeployToken() bool {
	return r.Asked == config.DeployToken || r.Asked == "" && r.HasDeployTokens && !r.ForCluster && r.holdsDeployToken()
}

// otherKindOfToken returns the reason to replace a token that works, but is not the kind that the user asked for.
func (r Request) otherKindOfToken() string {
	stored := r.Current.Secret.Value
	isStored := func(t forge.DeployToken) bool { return t.Username == Username(stored) }
	switch {
	case r.Asked == config.DeployToken && !r.holdsDeployToken():
		return "the stored token is not a deploy token"
	case r.Asked == config.Token && slices.ContainsFunc(OwnedTokens(r.Tokens.Value, r.Owner, stored), isStored):
		return "the stored token is a deploy token"
	}
	return ""
}

// WithDeployToken returns the planned Secret with the deploy token that the host has created.
func (p *Plan) WithDeployToken(token forge.DeployToken) *corev1.Secret {
	s := p.During.DeepCopy()
	s.Data[sourcesecret.UsernameSecretKey] = []byte(token.Username)
	s.Data[sourcesecret.PasswordSecretKey] = []byte(token.Value.Reveal())
	return s
}

// OwnedTokens returns the deploy tokens that this cluster may delete. Those are the ones with the cluster's identity
// in their name, and the flux CLI's if the Secret contains it or notes it as replaced.
// A token that a person created may have other users, and is never deleted.
func OwnedTokens(tokens []forge.DeployToken, owner Owner, stored *corev1.Secret) (owned []forge.DeployToken) {
	var users []string
	if stored != nil {
		users = append(strings.Fields(stored.Annotations[retiringAnnotation]), Username(stored))
	}
	for _, token := range tokens {
		if owner.Owns(token.Name) || owner.namedByFluxCLI(token.Name) && slices.Contains(users, token.Username) {
			owned = append(owned, token)
		}
	}
	return owned
}

// retireTokens lists the deploy tokens to delete once the cluster has fetched with the planned credential.
func (p *Plan) retireTokens(r Request) {
	user := Username(p.Before)
	keepsToken := r.Auth == config.Token && p.Why == "" || p.NewDeployToken == "" && r.Auth == config.Token &&
		r.Username == user // the user has given the stored deploy token again
	isStored := func(t forge.DeployToken) bool { return t.Username == user }
	p.RetireTokens = OwnedTokens(r.Tokens.Value, r.Owner, p.Before)
	if keepsToken {
		p.RetireTokens = slices.DeleteFunc(p.RetireTokens, isStored)
		return
	}
	if !r.Moves && r.holdsDeployToken() && !r.Current.Rejected() && !slices.ContainsFunc(p.RetireTokens, isStored) {
		p.AbandonedToken = user
	}
}
