package creds

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/transport"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

func TestDeployTokens(t *testing.T) {
	owner := Owner{Namespace: "flux-system", Secret: "flux-system", ClusterID: "uid"}
	twin := owner
	twin.ClusterID = "other"
	user := func(id int64) string { return fmt.Sprint("gitlab+deploy-token-", id) }
	const ours, byFluxCLI, byAPerson = 1, 2, 3
	names := map[int64]string{
		ours: owner.Title("c"), byFluxCLI: "flux-system-main-flux-system-./c", byAPerson: "shared",
		4: twin.Title("c"), 5: "flux-system-main-flux-system-./c",
	}
	rotate := func(r *Request) { r.Rotate = true }
	ask := func(auth config.Auth) func(*Request) {
		return func(r *Request) { r.Asked, r.Auth = auth, auth.Kind() }
	}
	for name, tt := range map[string]struct {
		// stored is the token in the Secret; zero for a personal access token.
		stored  int64
		change  func(*Request)
		creates bool
		deletes []int64
		// abandons is the token that the user is told to revoke.
		abandons string
	}{
		"ours works":                  {stored: ours, change: ask(config.DeployToken)},
		"the flux CLI's is adopted":   {stored: byFluxCLI, change: ask(config.DeployToken)},
		"a person's is kept":          {stored: byAPerson, change: ask(config.Token)},
		"ours is rotated":             {stored: ours, change: rotate, creates: true, deletes: []int64{ours}},
		"the flux CLI's is rotated":   {stored: byFluxCLI, change: rotate, creates: true, deletes: []int64{byFluxCLI}},
		"a person's is never deleted": {stored: byAPerson, change: rotate, creates: true, abandons: user(byAPerson)},
		"an access token is rotated":  {change: rotate},
		"from an access token":        {change: ask(config.DeployToken), creates: true},
		"to an access token":          {stored: ours, change: ask(config.Token), deletes: []int64{ours}},
		"to a key":                    {stored: ours, change: ask(config.DeployKey), deletes: []int64{ours}},
		"a revoked one is replaced": {stored: ours, creates: true, change: func(r *Request) {
			r.Tokens.Value, r.Current.Test = nil, transport.ErrAuthenticationRequired
		}},
		"a killed run has left a new one": {stored: byFluxCLI, deletes: []int64{ours}, change: func(r *Request) {
			r.Tokens.Value = append(r.Tokens.Value, forge.DeployToken{ID: ours, Name: names[ours], Username: user(ours)})
		}},
		"a killed run has left the old one": {stored: ours, deletes: []int64{byFluxCLI}, change: func(r *Request) {
			r.Current.Secret.Value.Annotations = map[string]string{retiringAnnotation: user(byFluxCLI)}
		}},
	} {
		r := Request{
			Auth: config.Token, Was: config.Token, Owner: owner, Path: "c", HasDeployTokens: true,
			Username: "git", Token: "the user's",
		}
		for id, name := range names {
			if id != ours || tt.stored == ours {
				r.Tokens.Value = append(r.Tokens.Value, forge.DeployToken{ID: id, Name: name, Username: user(id)})
			}
		}
		stored := cmp.Or(map[int64]string{0: "git"}[tt.stored], user(tt.stored))
		r.Current.Secret.Value = &corev1.Secret{Data: map[string][]byte{"username": []byte(stored), "password": {'p'}}}
		tt.change(&r)

		p, err := Decide(r)
		var deletes []int64
		for _, token := range p.RetireTokens {
			deletes = append(deletes, token.ID)
		}
		if err != nil || (p.NewDeployToken != "") != tt.creates || fmt.Sprint(deletes) != fmt.Sprint(tt.deletes) ||
			p.AbandonedToken != tt.abandons {
			t.Errorf("%s: creates %q, deletes %v, abandons %q, %v", name, p.NewDeployToken, deletes, p.AbandonedToken, err)
		}
		if tt.creates && StoredToken(p.During) == r.Token {
			t.Errorf("%s: the user's token is stored", name)
		}
	}
}
