package creds

import (
	"slices"
	"testing"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func TestAStaleHostKeyIsRemovedAndOtherHostsStay(t *testing.T) {
	ecdsa, err := NewKeyPair(config.Key{})
	if err != nil {
		t.Fatal(err)
	}
	good := state.HostKeys{Address: "git:22", Keys: []ssh.PublicKey{newPair(t).PublicKey()}}
	stale := state.HostKeys{Address: "git:22", Keys: []ssh.PublicKey{ecdsa.PublicKey()}}
	other := state.HostKeys{Address: "submodules:22", Keys: stale.Keys}
	present := slices.Concat(stale.KnownHosts(), other.KnownHosts(), good.KnownHosts())

	p, entries := Plan{Before: &corev1.Secret{Data: map[string][]byte{"known_hosts": present}}}, map[string][]byte{}
	p.decideHostKeys(state.Credential{Test: gitrepo.ErrHostKey, HostKeys: state.Of(good, nil)}, entries)
	if got := entries["known_hosts"]; !slices.Equal(got, slices.Concat(other.KnownHosts(), good.KnownHosts())) {
		t.Errorf("got:\n%s", got)
	}
}
