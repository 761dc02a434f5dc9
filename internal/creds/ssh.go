package creds

import (
	"bytes"
	"cmp"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	fluxknownhosts "github.com/fluxcd/pkg/ssh/knownhosts"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func (p *Plan) decideKey(r Request, entries map[string][]byte) error {
	p.decideHostKeys(r.Current, entries)
	if file := entries[sourcesecret.KnownHostsSecretKey]; file != nil && !r.Shared && !p.HostKeyChanged {
		entries[sourcesecret.KnownHostsSecretKey] = withKeyTypesOf(r.Current.HostKeys.Value, file)
	}

	writes := r.MustWrite
	if r.Key.ReadWriteKey != nil {
		writes = *r.Key.ReadWriteKey
	}
	listed := find(r.Keys.Value, r.Current.Key)
	switch {
	case r.Current.Key == nil:
		p.Why = "the cluster has none"
	case r.keyIsUnknown(listed != nil):
		p.Why = "the cluster's key is not registered for this repository"
	case listed != nil && listed.ReadOnly && writes:
		p.Why = "the cluster's key is read-only, and needs write access"
	case listed != nil && !listed.ReadOnly && !writes && r.Key.ReadWriteKey != nil:
		p.Why = "the cluster's key has write access, and you asked for a read-only key"
	case r.Rotate:
		p.Why = Rotation
	case r.Supplied == nil:
		return nil
	}
	if listed != nil && r.Key.ReadWriteKey == nil {
		writes = writes || !listed.ReadOnly // a new key may do what the old one could
	}

	pair, made, err := r.nextKey()
	if err != nil {
		return err
	}
	title := r.Owner.Title(r.Path)
	if r.Supplied != nil {
		// The access of the user's own key is not changed, because that would mean deleting the key.
		if fingerprint(pair) == fingerprint(r.Current.Key) && (listed != nil || r.KeyTest == nil) {
			p.Why = ""
			return nil
		}
		p.Why, title = "from "+r.Key.PrivateKeyFile, "Flux, supplied by its owner"
	}
	p.Pair = &pair
	if r.ManualRegistration {
		pending := cmp.Or(r.Pending.Secret.Value, &corev1.Secret{})
		p.Awaited = &Awaited{Made: made, Writes: writes, replaces: pending.ResourceVersion}
	} else if find(r.Keys.Value, pair) == nil {
		p.Register = &forge.Key{Title: title, Public: string(bytes.TrimSpace(pair.Public())), ReadOnly: !writes}
	}
	entries[sourcesecret.PrivateKeySecretKey] = []byte(pair.Private.Reveal())
	entries[sourcesecret.PublicKeySecretKey] = pair.Public()
	return nil
}

// keyIsUnknown reports whether the repository does not know the Secret's key. If the key cannot be tried from here,
// the repository's list of keys decides, and the cluster's own fetches count only if they are from that repository.
func (r Request) keyIsUnknown(listed bool) bool {
	switch {
	case errors.Is(r.KeyTest, gitrepo.ErrKeyRejected):
		return true
	case r.KeyTest == nil, listed:
		return false
	}
	return r.Moves || r.Keys.Err == nil && !r.Fetching
}

// nextKey returns the user's own key, or the one that waits to be registered, or else makes one.
func (r Request) nextKey() (pair state.KeyPair, made bool, err error) {
	switch {
	case r.Supplied != nil:
		return *r.Supplied, false, nil
	case r.takesPending():
		private := r.Pending.Secret.Value.Data[sourcesecret.PrivateKeySecretKey]
		return state.KeyPair{Signer: r.Pending.Key, Private: secret.Value(private)}, false, nil
	}
	pair, err = NewKeyPair(r.Key)
	return pair, true, err
}

// takesPending reports whether the key that an earlier run has shown is still the one to show.
func (r Request) takesPending() bool {
	pending := r.Pending.Key
	return pending != nil && strings.Contains(pending.PublicKey().Type(), r.Key.KeyAlgorithm) &&
		(!r.Rotate || fingerprint(pending) != fingerprint(r.Current.Key))
}

func find(keys []forge.Key, signer ssh.Signer) *forge.Key {
	if i := slices.IndexFunc(keys, func(k forge.Key) bool { return k.Fingerprint() == fingerprint(signer) }); i >= 0 {
		return &keys[i]
	}
	return nil
}

// decideHostKeys writes known_hosts if it lacks the host's present keys.
func (p *Plan) decideHostKeys(c state.Credential, entries map[string][]byte) {
	var present []byte
	if p.Before != nil {
		present = p.Before.Data[sourcesecret.KnownHostsSecretKey]
	}
	hosts := c.HostKeys.Value
	known, _, err := fluxknownhosts.New(present)
	if c.HostKeys.Err != nil && c.Key != nil { // any key shows whether the host is listed
		p.LacksHostKey = err != nil || knownhosts.IsHostUnknown(known(hosts.Address, &net.TCPAddr{}, c.Key.PublicKey()))
	}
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
	p.NewHostKeys = true
	if err != nil {
		present = nil
	} else if p.HostKeyChanged || mismatch {
		present = withoutHost(present, hosts)
	}
	combined := slices.Concat(bytes.TrimSpace(present), []byte("\n"), hosts.KnownHosts())
	entries[sourcesecret.KnownHostsSecretKey] = bytes.TrimLeft(combined, "\n")
}

// withoutHost removes the lines for one host from a known_hosts file.
func withoutHost(file []byte, host state.HostKeys) (others []byte) {
	for line := range bytes.Lines(file) {
		known, _, err := fluxknownhosts.New(line)
		if err != nil || knownhosts.IsHostUnknown(known(host.Address, &net.TCPAddr{}, host.Keys[0])) {
			others = append(others, line...)
		}
	}
	return others
}

// withKeyTypesOf removes the lines of a known_hosts file whose type of key is not known for the host.
// source-controller 1.9 asks a host for any type in the file, and fails if it shows a key that has no line.
func withKeyTypesOf(host state.HostKeys, file []byte) (kept []byte) {
	for line := range bytes.Lines(file) {
		marker, _, key, _, _, err := ssh.ParseKnownHosts(line)
		sameType := func(known ssh.PublicKey) bool { return known.Type() == key.Type() }
		if err != nil || marker != "" || slices.ContainsFunc(host.Keys, sameType) {
			kept = append(kept, line...)
		}
	}
	return kept
}
