package creds

import (
	"bytes"
	"errors"
	"net"
	"slices"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	fluxknownhosts "github.com/fluxcd/pkg/ssh/knownhosts"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// Rotation is the reason for a new credential that replaces a working one.
const Rotation = "rotation"

// Request is all that the decision rests on.
type Request struct {
	Auth config.Auth
	// Was is the kind that the cluster uses now; empty for none.
	Was     config.Auth
	Owner   Owner
	Path    string
	Current facts.Credential
	Keys    facts.Fact[[]forge.Key]
	// Fetching says that the cluster's last fetch with this Secret succeeded.
	Fetching bool

	Key config.Key
	// MustWrite says that image automation pushes through this credential.
	MustWrite bool
	Token     secret.Value
	CA        []byte
	// Rotate replaces a credential even if it works.
	Rotate bool
}

// Plan is the way from the present credential to the right one.
type Plan struct {
	Auth    config.Auth
	Current facts.Credential
	// Why is the reason for a new credential; empty if the present one stays.
	Why string
	// Switches says that the kind of credential changes.
	Switches bool

	// Pair is the new key, and Register its entry on the forge, unless it is there already.
	Pair     *KeyPair
	Register *forge.Key
	// NewHostKeys says that known_hosts is written. HostKeyChanged says that it had other keys for this host.
	NewHostKeys, HostKeyChanged bool

	// The Secret as it is, while old and new both work, and once the old is gone. A nil step is no write.
	Before, During, After *corev1.Secret
	// Retire are the keys to delete once the cluster has fetched without them.
	Retire []forge.Key
}

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool { return p.During == nil && p.After == nil && len(p.Retire) == 0 }

// StoresToken reports whether the caller's token goes into the cluster.
func (p *Plan) StoresToken() bool { return p.Auth == config.Token && p.Why != "" }

// Decide keeps a credential that works, and else plans a new one.
func Decide(r Request) (Plan, error) {
	p := Plan{Auth: r.Auth, Current: r.Current, Before: r.Current.Secret.Value, Switches: r.Was != "" && r.Was != r.Auth}
	if r.Current.Secret.Err != nil || r.Auth == config.GitHubApp {
		return p, nil
	}
	entries, inUse, supplied := map[string][]byte{}, "", ""
	switch r.Auth {
	case config.Token:
		p.decideToken(r, entries)
	case config.DeployKey:
		if err := p.decideKey(r, entries); err != nil {
			return Plan{}, err
		}
		if inUse = fingerprint(r.Current.Key); p.Pair != nil {
			inUse = fingerprint(p.Pair)
		}
		if r.Key.PrivateKeyFile != "" {
			supplied = inUse
		}
	}

	// A key beside a token that works is left alone, unless a switch put it there.
	current := r.Current
	if r.Auth != config.DeployKey && !p.Switches && p.Why == "" {
		current.Key = nil
	}
	p.Retire = slices.DeleteFunc(Owned(r.Keys.Value, r.Owner, current), func(key forge.Key) bool { return key.Fingerprint() == inUse })
	p.stage(r.Owner, entries, supplied)
	return p, nil
}

func (p *Plan) decideToken(r Request, entries map[string][]byte) {
	if r.CA != nil && (p.Before == nil || !bytes.Equal(r.CA, p.Before.Data[sourcesecret.CACrtSecretKey])) {
		entries[sourcesecret.CACrtSecretKey] = r.CA
	}
	switch {
	case !Holds(p.Before, config.Token):
		p.Why = "the cluster has none"
	case r.Rotate:
		p.Why = Rotation
	case gitrepo.Denied(r.Current.Test):
		p.Why = "the Git host rejects the stored one"
	default:
		return
	}
	entries[sourcesecret.UsernameSecretKey] = []byte("git") // as the flux CLI has it; GitHub ignores the name
	entries[sourcesecret.PasswordSecretKey] = []byte(r.Token.Reveal())
	entries[sourcesecret.BearerTokenKey] = nil
}

func (p *Plan) decideKey(r Request, entries map[string][]byte) error {
	p.decideHostKeys(r.Current, entries)

	writes := r.MustWrite
	if r.Key.ReadWriteKey != nil {
		writes = *r.Key.ReadWriteKey
	}
	listed := find(r.Keys.Value, r.Current.Key)
	switch {
	case r.Current.Key == nil:
		p.Why = "the cluster has none"
	case errors.Is(r.Current.Test, gitrepo.ErrKeyRejected),
		r.Current.Test != nil && r.Keys.Err == nil && listed == nil && !r.Fetching:
		p.Why = "the repository does not know the Secret's key"
	case listed != nil && listed.ReadOnly && writes:
		p.Why = "the present one cannot push"
	case listed != nil && !listed.ReadOnly && !writes && r.Key.ReadWriteKey != nil:
		p.Why = "the present one can push"
	case r.Rotate:
		p.Why = Rotation
	case r.Key.PrivateKeyFile == "":
		return nil
	}
	if listed != nil && r.Key.ReadWriteKey == nil {
		writes = writes || !listed.ReadOnly // a new key may do what the old one could
	}

	pair, err := NewKeyPair(r.Key)
	if err != nil {
		return err
	}
	title := r.Owner.Title(r.Path)
	if r.Key.PrivateKeyFile != "" {
		// What the user's own key may do is for them to change: we could only by deleting it.
		if fingerprint(pair) == fingerprint(r.Current.Key) && (listed != nil || r.Current.Test == nil) {
			p.Why = ""
			return nil
		}
		p.Why, title = "from "+r.Key.PrivateKeyFile, "Flux, supplied by its owner"
	}
	if p.Pair = &pair; find(r.Keys.Value, pair) == nil {
		p.Register = &forge.Key{Title: title, Public: string(bytes.TrimSpace(pair.Public())), ReadOnly: !writes}
	}
	entries[sourcesecret.PrivateKeySecretKey] = []byte(pair.Private.Reveal())
	entries[sourcesecret.PublicKeySecretKey] = pair.Public()
	return nil
}

func find(keys []forge.Key, signer ssh.Signer) *forge.Key {
	if i := slices.IndexFunc(keys, func(k forge.Key) bool { return k.Fingerprint() == fingerprint(signer) }); i >= 0 {
		return &keys[i]
	}
	return nil
}

// decideHostKeys writes known_hosts if it does not know the host by its present keys.
func (p *Plan) decideHostKeys(c facts.Credential, entries map[string][]byte) {
	var present []byte
	if p.Before != nil {
		present = p.Before.Data[sourcesecret.KnownHostsSecretKey]
	}
	hosts := c.HostKeys.Value
	known, _, err := fluxknownhosts.New(present)
	if c.Test == nil || len(hosts.Keys) == 0 {
		return
	}
	mismatch := errors.Is(c.Test, gitrepo.ErrHostKey)
	for _, key := range hosts.Keys {
		if err != nil {
			break
		}
		verdict := known(hosts.Address, &net.TCPAddr{}, key)
		if verdict == nil && (!mismatch || bytes.Equal(present, hosts.KnownHosts())) {
			p.HostKeyChanged = false
			return
		}
		p.HostKeyChanged = p.HostKeyChanged || knownhosts.IsHostKeyChanged(verdict)
	}

	// During a move to another SSH host, the cluster still fetches from the first.
	if p.NewHostKeys = true; p.HostKeyChanged || err != nil {
		present = nil
	}
	entries[sourcesecret.KnownHostsSecretKey] = bytes.TrimLeft(slices.Concat(bytes.TrimSpace(present), []byte("\n"), hosts.KnownHosts()), "\n")
}
