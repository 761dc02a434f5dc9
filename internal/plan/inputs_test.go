package plan_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// planned returns the data that the plan applies to a Secret; nil if it leaves the Secret alone.
func planned(p *plan.Plan, name string) map[string]string {
	for _, o := range p.Changed() {
		if o.GetKind() == "Secret" && o.GetName() == name {
			return scan.Data(o.Unstructured)
		}
	}
	return nil
}

func TestNoStoredValueIsLost(t *testing.T) {
	first, second := must(age.GenerateX25519Identity())(t), must(age.GenerateX25519Identity())(t)
	const name = "Secret/flux-system/sops-age"
	const listed = "secrets: [{name: sops-age, fromVariables: {age.agekey: KEY}}]\n"
	secondName := second.Recipient().String() + ".agekey"
	for title, c := range map[string]struct {
		change       func(*world)
		config       string
		want         map[string]string
		note, failed string
	}{
		"the same config changes nothing":  {config: listed},
		"nor does it without the variable": {change: func(w *world) { clear(w.Env) }, config: listed},
		"a key that someone added is no change": {
			change: func(w *world) { w.Patch(name, "person", "data: {extra: eA==}") }, config: listed,
		},
		"a Secret that leaves the config stays": {config: "sops: {}", note: "kubectl -n flux-system delete secret sops-age"},
		"so does a key": {
			config: "secrets: [{name: sops-age, fromVariables: {other: KEY}}]",
			want:   map[string]string{"age.agekey": first.String(), "other": first.String()}, note: "key age.agekey stays",
		},
		"a new age key does not overwrite the old one": {
			change: func(w *world) { w.Env["KEY"] = second.String() }, config: listed,
			want: map[string]string{"age.agekey": second.String() + "\n" + first.String() + "\n"},
		},
		"two features that fill one Secret are applied as one": {
			change: func(w *world) { w.Env["SOPS_AGE_KEY"] = second.String() }, config: listed + "sops: {}",
			want: map[string]string{"age.agekey": first.String(), secondName: second.String() + "\n"},
		},
		"a failed read is recorded": {
			change: func(w *world) {
				w.Env["SOPS_AGE_KEY"], w.ReadErrors[name] = second.String(), errors.New("etcd is slow")
			},
			config: "sops: {}", want: map[string]string{secondName: second.String() + "\n"}, failed: "etcd is slow",
		},
	} {
		t.Run(title, func(t *testing.T) {
			w := fixture.New(t)
			w.Env["KEY"] = first.String()
			w.Install(minimal + listed)
			if c.change != nil {
				c.change(w)
			}
			w.Configure(c.config)
			p := w.Plan()
			if got := planned(p, "sops-age"); !maps.Equal(got, c.want) || strings.Contains(changes(p), "delete "+name) {
				t.Errorf("got the keys %v, and the plan:\n%s", slices.Collect(maps.Keys(got)), changes(p))
			}
			if !strings.Contains(fmt.Sprint(p.Findings), c.note) {
				t.Errorf("no finding says %q: %v", c.note, p.Findings)
			}
			if failed := p.FailedReads; (len(failed) > 0) != (c.failed != "") {
				t.Errorf("failed reads: %v", failed)
			}
		})
	}
}

func TestASignerWhoLeavesTheConfigIsRemoved(t *testing.T) {
	w := fixture.New(t)
	w.LocalFiles["a.pub"], w.LocalFiles["b.pub"] = string(w.NewKey().Public()), string(w.NewKey().Public())
	w.Install(minimal + "signedCommits: {publicKeys: [a.pub, b.pub]}")
	w.Configure("signedCommits: {publicKeys: [a.pub]}")
	if got := planned(
		w.Plan(),
		render.SignersSecret,
	); !maps.Equal(
		got,
		map[string]string{"1.sshpub": w.LocalFiles["a.pub"]},
	) {
		t.Errorf("got %v", got)
	}
}

func TestTurnsOff(t *testing.T) {
	const had = "lockdown: true\nsync: {prune: false, wait: true}\nshards: [a, b]\n"
	w := fixture.New(t)
	w.Install(minimal + had)
	for text, want := range map[string]string{
		"":                      "",
		had + "logLevel: debug": "",
		"logLevel: debug":       "shards lockdown sync",
		strings.Replace(had, "prune: false, ", "", 1): "sync.prune",
		strings.Replace(had, "a, b", "a", 1):          "shards",
	} {
		w.Configure(text)
		if got := strings.Join(w.Plan().TurnsOff(), " "); got != want {
			t.Errorf("%q turns off %q, want %q", text, got, want)
		}
	}
}
