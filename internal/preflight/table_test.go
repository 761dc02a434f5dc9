package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

type (
	world = fixture.World
	files = fixture.Files
)

const (
	minimal = "profile: minimal\n"
	root    = "Kustomization/flux-system/flux-system"
	source  = "GitRepository/flux-system/flux-system"
	path    = fixture.Path
)

// A row changes one thing in a world that passes every check, and says which finding that must cause.
type row struct {
	// installed is the config of the running install; empty for an empty cluster.
	installed string
	change    func(*world)
	config    string
	// want is a status, a check's ID and a part of its text. If it is empty, no check may warn or fail.
	want string
}

type checker func(*testing.T, *world) finding.List

func install(_ *testing.T, w *world) finding.List { return Install(w.Config, w.State, w.Plan(), false) }

func planWith(
	makePlan func(context.Context, *config.Config, *state.State, plan.Server) (*plan.Plan, error),
	judge func(*config.Config, *state.State, *plan.Plan) finding.List,
) checker {
	return func(t *testing.T, w *world) finding.List {
		p, err := makePlan(t.Context(), w.Config, w.State, w.Server())
		if err != nil {
			t.Fatal(err)
		}
		return judge(w.Config, w.State, p)
	}
}

func table(t *testing.T, check checker, rows map[string]row) {
	t.Parallel()
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			w := fixture.New(t)
			if r.installed != "" {
				w.Install(r.installed)
			}
			if r.installed == "" && !strings.Contains(r.config, "profile:") {
				r.config = minimal + r.config
			}
			w.Configure(r.config)
			if r.change != nil {
				r.change(w)
			}
			findings := check(t, w)
			want := strings.SplitN(r.want+"  ", " ", 3)
			found := slices.ContainsFunc(findings, func(f finding.Finding) bool {
				text := fmt.Sprint(f.Summary, f.Details, f.Fix)
				return string(f.Status) == want[0] && string(f.ID) == want[1] &&
					strings.Contains(text, strings.TrimSpace(want[2]))
			})
			quiet := !slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Status == finding.Warn })
			if r.want != "" && !found || r.want == "" && !quiet || want[0] != "fail" && findings.Err() != nil {
				t.Errorf("want %q, got:\n%s", r.want, strings.ReplaceAll(fmt.Sprint(findings), "} {", "\n"))
			}
		})
	}
}

func commit(f files) func(*world)         { return func(w *world) { w.Commit(f) } }
func apply(manifests string) func(*world) { return func(w *world) { w.Apply(manifests) } }
func remove(name string) func(*world)     { return func(w *world) { w.Delete(name) } }

func patch(name, manager, yaml string) func(*world) {
	return func(w *world) { w.Patch(name, manager, yaml) }
}

func both(changes ...func(*world)) func(*world) {
	return func(w *world) {
		for _, change := range changes {
			change(w)
		}
	}
}

func synced(f files) func(*world) { return both(commit(f), (*world).Sync) }

func unreadable(err error) func(*world) {
	return func(w *world) { w.State.Repo.Head = state.Of(&gitrepo.Snapshot{}, err) }
}

var errOffline = errors.New("connection refused")
