package creds

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Rotation is the reason for a new credential that replaces a working one.
const Rotation = "rotation"

// Request is everything that Decide needs.
type Request struct {
	// Auth is the kind that the cluster is to use, and Was the one that it uses now; empty for none.
	Auth, Was config.Auth
	Owner     Owner
	Path      string
	Current   state.Credential
	Keys      state.Observed[[]forge.Key]
	// Fetching says that the cluster's last fetch with this Secret succeeded.
	Fetching bool
	// Moves says that the cluster fetches from another repository now, so that its fetches prove nothing.
	Moves bool
	// Shared says that other sources or submodules use the Secret, and may need its keys of other hosts.
	Shared bool
	// KeyTest is the host's answer to the Secret's key. Unlike Current.Test, it does not need the Secret's known_hosts.
	KeyTest error
	// Former is the Secret that is left after a switch to or from a GitHub App, if nothing else needs it.
	Former state.Credential
	// Rotate replaces a credential even if it works.
	Rotate bool

	Key config.Key
	// Supplied is the key from --private-key-file, if any.
	Supplied *state.KeyPair
	// MustWrite says that image automation pushes through this credential.
	MustWrite bool
	// ManualRegistration says that a person registers a new key. Pending is the one that an earlier run has shown.
	ManualRegistration bool
	Pending            state.Credential

	// Asked is the value of --auth.
	Asked config.Auth
	// HasDeployTokens says that the provider can create deploy tokens. Tokens are the repository's.
	HasDeployTokens bool
	Tokens          state.Observed[[]forge.DeployToken]

	// Username is empty for a bearer token.
	Username string
	Token    secret.Value
	// ForCluster says that Token was given for the cluster, and so replaces even one that works.
	ForCluster bool
	App        forge.App
	APIURL     string
	CA         []byte
}

// Plan says how to get from the present credential to the wanted one.
type Plan struct {
	Auth    config.Auth
	Current state.Credential
	// Why is the reason for a new credential; empty if the present one stays.
	Why string
	// Switches says that the kind of credential changes.
	Switches bool
	// Moves says that the credential is for another repository than the cluster fetches from now.
	Moves bool
	// ForCluster says that a new token is not the caller's own.
	ForCluster bool

	// Pair is the new key. Unless the host knows it already, fluxstrap will Register it, or it is Awaited.
	Pair     *state.KeyPair
	Register *forge.Key
	Awaited  *Awaited
	// NewDeployToken is the name of the deploy token to create, if any.
	NewDeployToken string
	// NewHostKeys says that known_hosts is written. HostKeyChanged says that it had other keys for this host.
	NewHostKeys, HostKeyChanged bool
	// LacksHostKey says that known_hosts has no key for the host, and that none could be found.
	LacksHostKey bool

	// Before is the Secret now. During has both credentials, and After only the new one. Nil means no write.
	Before, During, After *corev1.Secret
	// Retire are the keys, and Discard the other Secrets, to delete once the cluster has fetched without them.
	Retire  []forge.Key
	Discard []*corev1.Secret
	// Abandoned is the fingerprint of a key that the cluster stops using, and that fluxstrap must not delete.
	Abandoned string
	// RetireTokens and AbandonedToken, which is a user name, are the same for deploy tokens.
	RetireTokens   []forge.DeployToken
	AbandonedToken string
	// FormerKeys and FormerTokens are revoked in the repository that the cluster leaves, once it syncs from the new one.
	FormerKeys   []forge.Key
	FormerTokens []forge.DeployToken
}

// Awaited is a key that a person must still register.
type Awaited struct {
	// Made says that it is new, and must be kept for the next run to show the same one.
	Made   bool
	Writes bool
	// replaces is the version of a pending Secret that a killed run left, and whose key is not needed.
	replaces string
}

// Stores reports whether a new credential of this kind, a token or an App's key, is written to the cluster.
func (p *Plan) Stores(kind config.Auth) bool { return p.Auth == kind && p.Why != "" }

// HasKey reports whether a deploy key is the one in the cluster's Secret.
func (p *Plan) HasKey(key forge.Key) bool {
	return p.Current.Key != nil && key.Fingerprint() == fingerprint(p.Current.Key)
}

// Decide keeps a credential that works, and else plans a new one.
func Decide(r Request) (Plan, error) {
	p := Plan{
		Auth: r.Auth, Current: r.Current, Before: r.Current.Secret.Value,
		Switches: r.Was != "" && r.Was != r.Auth, Moves: r.Moves, ForCluster: r.ForCluster,
	}
	if r.Current.Secret.Err != nil {
		return p, nil
	}
	entries, inUse, supplied := map[string][]byte{}, "", ""
	switch r.Auth {
	case config.Token:
		p.decideToken(r, entries)
	case config.GitHubApp:
		p.decideApp(r, entries)
	case config.DeployKey:
		if err := p.decideKey(r, entries); err != nil {
			return Plan{}, err
		}
		inUse = fingerprint(r.Current.Key)
		if p.Pair != nil {
			inUse = fingerprint(p.Pair)
		}
		if r.Supplied != nil || p.Awaited != nil {
			supplied = inUse
		}
	}
	p.retire(r, inUse)
	p.retireTokens(r)
	p.stage(r, entries, supplied)
	return p, nil
}

// retire lists what to delete once the cluster has fetched with the key whose fingerprint is inUse, or with none.
func (p *Plan) retire(r Request, inUse string) {
	// A key beside a token that works is left alone, unless a switch put it there.
	old := r.Current
	if r.Auth != config.DeployKey && !p.Switches && p.Why == "" {
		old.Key = nil
	}
	owner := r.Owner
	if former := r.Former.Secret.Value; former != nil {
		old, owner.Secret = r.Former, former.Name
		p.Switches, p.Discard = true, append(p.Discard, former)
	}
	p.Retire = slices.DeleteFunc(Owned(r.Keys.Value, owner, old), func(key forge.Key) bool {
		return key.Fingerprint() == inUse
	})
	registered := !r.Moves && !old.Rejected() && (r.Keys.Err != nil || find(r.Keys.Value, old.Key) != nil)
	if was := fingerprint(old.Key); was != inUse && registered && find(p.Retire, old.Key) == nil {
		p.Abandoned = was
	}
	if r.Pending.Key != nil && fingerprint(r.Pending.Key) == inUse {
		p.Discard = append(p.Discard, r.Pending.Secret.Value)
	}
}
