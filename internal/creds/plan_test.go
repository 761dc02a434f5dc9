package creds

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func newPair(t *testing.T) state.KeyPair {
	t.Helper()
	pair, err := NewKeyPair(config.Key{KeyAlgorithm: "ed25519"})
	if err != nil {
		t.Fatal(err)
	}
	return pair
}

// summary is a plan in a line: the new key, the Secret's last entries, and the IDs of the keys that go.
func summary(p Plan) string {
	var parts []string
	if p.Register != nil {
		parts = append(parts, fmt.Sprint("register readOnly=", p.Register.ReadOnly))
	}
	for _, s := range []*corev1.Secret{p.During, p.After} {
		if s != nil {
			parts = append(parts, strings.Join(slices.Sorted(maps.Keys(s.Data)), "+"))
		}
	}
	for _, key := range p.Retire {
		parts = append(parts, fmt.Sprint("retire ", key.ID))
	}
	for range p.Discard {
		parts = append(parts, "discard")
	}
	return strings.Join(parts, ", ")
}

func TestDecide(t *testing.T) {
	const key, app = "identity+identity.pub+known_hosts", "githubAppID+githubAppInstallationID+githubAppPrivateKey"
	owner := Owner{"flux-system", "flux-system", "uid"}
	ours, twin, orphan := newPair(t), newPair(t), newPair(t)
	hosts := state.HostKeys{Address: "git:22", Keys: []ssh.PublicKey{newPair(t).PublicKey()}}
	// The flux CLI gives two clusters on one path the same title.
	const upstream = "flux-system-main-flux-system-./c"

	for name, c := range map[string]struct {
		change func(*Request)
		want   string
	}{
		"a key that works stays":                            {func(*Request) {}, ""},
		"so does one that cannot be tried, if it is listed": {func(r *Request) { r.Current.Test = errors.New("no route") }, ""},
		"or if the list cannot be read": {func(r *Request) {
			r.Current.Test, r.Keys = errors.New("no route"), state.Observed[[]forge.Key]{Err: forge.ErrNotFound}
		}, ""},
		"a fetch from the repository vouches for a key that is not listed": {func(r *Request) {
			r.Current.Test, r.Keys.Value, r.Fetching = errors.New("no route"), nil, true
		}, ""},
		"a fetch from another repository does not": {func(r *Request) {
			r.Current.Test, r.Keys.Value, r.Fetching, r.Moves = errors.New("no route"), nil, true, true
		}, "register readOnly=true, " + key},
		"nor where no keys can be listed": {func(r *Request) {
			r.Current.Test, r.Keys = errors.New("no route"), state.Observed[[]forge.Key]{Err: state.ErrNoAPI}
			r.Fetching, r.Moves, r.ManualRegistration = true, true, true
		}, key},
		"a key that opens the other repository too stays": {func(r *Request) { r.Keys.Value, r.Moves = nil, true }, ""},
		"a rejected key is replaced": {func(r *Request) {
			r.Current.Test, r.Keys.Value = gitrepo.ErrKeyRejected, r.Keys.Value[1:]
		}, "register readOnly=true, " + key},
		"rotation spares the twin's key": {func(r *Request) { r.Rotate = true }, "register readOnly=true, " + key + ", " + key + ", retire 1"},
		"a killed run's key goes": {func(r *Request) {
			r.Keys.Value = append(r.Keys.Value, forge.Key{ID: 3, Title: owner.Title("c"), Public: string(orphan.Public())})
		}, "retire 3"},
		"so does one that the Secret notes": {func(r *Request) {
			r.Current.Secret.Value.Annotations = map[string]string{retiringAnnotation: fingerprint(twin)}
		}, key + ", retire 2"},
		"automation needs a write key": {func(r *Request) { r.MustWrite = true }, "register readOnly=false, " + key + ", " + key + ", retire 1"},
		"unless the user says no":      {func(r *Request) { r.MustWrite, r.Key.ReadWriteKey = true, new(false) }, ""},
		"a token joins the key, and then stands alone": {
			func(r *Request) { r.Auth, r.Token, r.Username = config.Token, "t", "git" },
			key + "+password+username, password+username, retire 1",
		},
		"a key for a person to register is not registered": {func(r *Request) { r.ManualRegistration, r.Rotate = true, true }, key + ", " + key + ", retire 1"},
		"a pending key that is in use by now goes":         {func(r *Request) { r.ManualRegistration, r.Pending = true, r.Current }, "discard"},
		"an App gets a Secret of its own, and the former goes with its key": {func(r *Request) {
			r.Auth, r.Was, r.Former, r.Current = config.GitHubApp, "", r.Current, state.Credential{}
		}, app + ", " + app + ", retire 1, discard"},
		"a supplied key is noted as such": {func(r *Request) { r.Supplied = &ours }, key},
		"and is never deleted": {func(r *Request) {
			r.Rotate, r.Current.Secret.Value.Annotations = true, map[string]string{suppliedAnnotation: fingerprint(ours)}
		}, "register readOnly=true, " + key},
		"a Secret that cannot be read is not written": {func(r *Request) {
			r.Current = state.Credential{Secret: state.Observed[*corev1.Secret]{Err: errors.New("no")}}
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			secret := &corev1.Secret{Data: map[string][]byte{"identity": []byte(ours.Private), "identity.pub": ours.Public(), "known_hosts": hosts.KnownHosts()}}
			r := Request{Auth: config.DeployKey, Was: config.DeployKey, Owner: owner, Path: "c"}
			r.Current.Key, r.Current.Secret.Value, r.Current.HostKeys.Value = ours, secret, hosts
			r.Keys.Value = []forge.Key{{ID: 1, Title: upstream, Public: string(ours.Public()), ReadOnly: true}, {ID: 2, Title: upstream, Public: string(twin.Public())}}
			c.change(&r)
			r.KeyTest = r.Current.Test
			if p, err := Decide(r); err != nil || summary(p) != c.want {
				t.Errorf("got %q, %v; want %q", summary(p), err, c.want)
			}
		})
	}
}

func TestServes(t *testing.T) {
	long := strings.Repeat("deep/", 30)
	for _, c := range []struct {
		title, path string
		want        bool
	}{
		{Owner{}.Title("a/b"), "a/b", true},
		{Owner{}.Title("a/b"), "a", false},
		{Owner{}.Title(long), long, true},
		{Owner{}.Title(".a"), "a", false},
		{"flux-system-main-flux-system-./a", "a", true},
		{"flux-system-main-flux-system", ".", true},
		{"flux-system-main-flux-system-./a", ".", false},
		{"backup", ".", false},
	} {
		if Serves(c.title, c.path) != c.want {
			t.Errorf("%q serves %q: want %t", c.title, c.path, c.want)
		}
	}
}

func TestAMoveLeavesNoKeyTypeThatTheNewHostLacks(t *testing.T) {
	ecdsa, err := NewKeyPair(config.Key{})
	if err != nil {
		t.Fatal(err)
	}
	old := state.HostKeys{Address: "old:22", Keys: []ssh.PublicKey{newPair(t).PublicKey(), ecdsa.PublicKey()}}
	for shared, wantLines := range map[bool]int{false: 2, true: 3} {
		r := Request{Auth: config.DeployKey, Moves: true, Shared: shared}
		r.Current.Secret.Value = &corev1.Secret{Data: map[string][]byte{"known_hosts": old.KnownHosts()}}
		r.Current.Test = gitrepo.ErrHostKey
		r.Current.HostKeys.Value = state.HostKeys{Address: "new:22", Keys: []ssh.PublicKey{newPair(t).PublicKey()}}
		p, err := Decide(r)
		if err != nil {
			t.Fatal(err)
		}
		if file := string(p.KnownHosts()); strings.Count(file, "\n") != wantLines {
			t.Errorf("shared %t: want %d lines, got:\n%s", shared, wantLines, file)
		}
	}
}
