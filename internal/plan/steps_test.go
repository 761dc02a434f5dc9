package plan_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/state"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

type (
	world = fixture.World
	files = fixture.Files
)

const (
	minimal = "profile: minimal\n"
	root    = "Kustomization/flux-system/flux-system"
	source  = "GitRepository/flux-system/flux-system"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func installed(w *world) { w.Install(minimal) }

var fingerprint = regexp.MustCompile(` SHA256:\S+| \(\d+ objects?\)`)

// sequence is the writes in order, with the fetch and the apply that they are ordered around.
func sequence(steps step.List) []string {
	var lines []string
	for _, s := range steps {
		switch {
		case s.Done != "":
			lines = append(lines, fingerprint.ReplaceAllString(s.Done, ""))
		case strings.HasSuffix(s.Starting, "to fetch"):
			lines = append(lines, "FETCH")
		case strings.HasSuffix(s.Starting, "to apply"):
			lines = append(lines, "APPLY")
		}
	}
	return lines
}

func changes(p *plan.Plan) string {
	var text strings.Builder
	for _, c := range p.Steps.Changes() {
		fmt.Fprintln(&text, c.Action, c.Subject, c.Details)
	}
	return text.String()
}

func TestTheOrderOfWrites(t *testing.T) {
	const (
		addKey, deleteKey = "added deploy key", "deleted deploy key"
		push, secret      = "pushed a commit to main", "wrote Secret/flux-system/flux-system"
		controllers, sync = "applied the CRDs and controllers", "applied the GitRepository and the root Kustomization"
		fetch, apply      = "FETCH", "APPLY"
	)
	for name, c := range map[string]struct {
		before func(*world)
		config string
		kind   plan.Kind
		want   []string
	}{
		"a first install pushes before it applies": {
			nil, minimal, plan.Install, []string{addKey, push, controllers, secret, sync, fetch, apply},
		},
		"a new repository comes first, and its teams after the key": {
			func(w *world) { w.State.Repo.Missing = true }, minimal + "teams: [ops]", plan.Install,
			[]string{"created acme/fleet", addKey, "gave team ops maintain access", push, controllers, secret, sync, fetch, apply},
		},
		"a key for a person is saved before anything else": {
			nil, minimal + "auth: ssh-key", plan.Install,
			[]string{"created a key, and stored it in Secret/flux-system/flux-system-pending", push, controllers, secret, sync, fetch, apply},
		},
		"a second run writes nothing":         {installed, "", plan.Update, []string{fetch, apply}},
		"a running Flux applies a new option": {installed, "logLevel: debug", plan.Update, []string{push, fetch, apply}},
		"a changed source is applied after the push": {
			installed, "interval: 5m", plan.Update, []string{push, "applied the source", fetch, apply},
		},
		"the old key is deleted after a switch has been applied": {
			installed, "auth: token", plan.Update,
			[]string{secret, push, "applied the source", fetch, apply, deleteKey, secret},
		},
		"a dropped controller stops first, and its ServiceAccount is deleted last": {
			func(w *world) { w.Install("profile: standard") }, minimal, plan.Update,
			[]string{
				push, "deleted helm-controller, notification-controller", fetch, apply,
				"deleted the objects that Flux no longer needs", "deleted the ServiceAccounts of the removed controllers",
			},
		},
		"a repair with no commit applies only what is missing": {
			func(w *world) { w.Install(minimal); w.Delete("Deployment/flux-system/source-controller") }, "", plan.Repair,
			[]string{controllers, fetch, apply},
		},
		"a repair that commits suspends the root until the fetch": {
			func(w *world) { w.Install(minimal); w.Delete("Deployment/flux-system/source-controller") }, "logLevel: debug", plan.Repair,
			[]string{push, "suspended " + root, controllers, fetch, "resumed " + root, apply},
		},
		"an unfinished run's suspension is lifted": {
			func(w *world) { w.Install(minimal); w.Patch(root, kube.Manager, suspension) }, "", plan.Repair,
			[]string{"suspended " + root, fetch, "resumed " + root, apply},
		},
		"a person's suspension is not, whatever annotation is left": {
			func(w *world) {
				w.Install(minimal)
				w.Patch(root, "flux", suspension)
				w.Delete("Deployment/flux-system/source-controller")
			}, "logLevel: debug", plan.Repair, []string{push, controllers, fetch, apply},
		},
		"a restore changes no file": {
			func(w *world) {
				w.Install(minimal)
				for _, name := range []string{root, source, "Secret/flux-system/flux-system"} {
					w.Delete(name)
				}
				w.State.Repo.Keys.Value = nil
			}, "", plan.Restore, []string{addKey, secret, sync, fetch, apply},
		},
		"stored versions are migrated before the push": {
			func(w *world) {
				w.Install(minimal)
				w.Patch("CustomResourceDefinition/buckets.source.toolkit.fluxcd.io", "",
					"spec: {versions: [{name: v1, served: true, storage: true}, {name: v1beta2}]}")
			}, "logLevel: debug", plan.Update,
			[]string{"migrated the stored objects of 1 CRD", push, fetch, apply},
		},
		"a webhook is added last": {
			func(w *world) { w.Install("profile: standard") }, "webhook: {url: 'https://flux.example.com'}", plan.Update,
			[]string{push, "applied the Secrets and ConfigMaps", fetch, apply, "added the webhook"},
		},
		"a team whose access cannot be read is not granted less": {
			func(w *world) {
				w.Install(minimal)
				w.State.Repo.Teams = map[string]state.Observed[string]{"ops": {Err: errors.New("bad gateway")}}
			}, "teams: [ops]", plan.Update, []string{fetch, apply},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := fixture.New(t)
			if c.before != nil {
				c.before(w)
			}
			w.Configure(c.config)
			p := w.Plan()
			if got := sequence(p.Steps); p.Kind != c.kind || !slices.Equal(got, c.want) {
				t.Errorf("got %s %q\nwant %s %q", p.Kind, got, c.kind, c.want)
			}
			if p.Empty() != (len(c.want) == 2) {
				t.Errorf("Empty is %t", p.Empty())
			}
		})
	}
}

const suspension = "{metadata: {annotations: {fluxstrap/paused: 'true'}}, spec: {suspend: true}}"

func TestRotateDeletesTheOldKeyAfterAFetch(t *testing.T) {
	w := fixture.New(t)
	w.Install(minimal)
	p := must(plan.ForRotate(t.Context(), w.Config, w.State, w.Server()))(t)
	const secret = "wrote Secret/flux-system/flux-system"
	want := []string{"added deploy key", secret, "FETCH", "deleted deploy key", secret, "APPLY"}
	if got := sequence(p.Steps); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestUninstallStopsTheControllersBeforeItDeletesAnything(t *testing.T) {
	w := fixture.New(t)
	w.Install(minimal)
	w.Apply(
		fixture.Manifest(
			"v1",
			"ConfigMap",
			"flux-system/mine",
			"",
		) + fixture.Manifest(
			"v1",
			"ServiceAccount",
			"flux-system/default",
			"",
		),
	)
	p := must(plan.ForUninstall(t.Context(), w.Config, w.State, w.Server(), plan.Removal{Files: true, Namespace: true}))(t)
	want := []string{
		"suspended " + root,
		"deleted kustomize-controller",
		"deleted source-controller",
		"deleted Flux's objects and CRDs",
		"deleted the rest of Flux's objects",
		"deleted deploy key",
		"deleted Secret/flux-system/flux-system",
		"deleted namespace flux-system",
		"pushed a commit to main",
	}
	if got := sequence(p.Steps); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	const contents = "delete Namespace/flux-system [with everything in it ConfigMap/flux-system/mine]"
	if !strings.Contains(changes(p), contents) || strings.Contains(changes(p), "app.yaml") {
		t.Errorf("the plan must list the user's object in the namespace, and none of the user's files:\n%s", changes(p))
	}
}

func TestThePlanAndItsPermissionsComeFromTheSteps(t *testing.T) {
	w := fixture.New(t)
	w.Install(minimal)
	w.Delete("Deployment/flux-system/source-controller")
	w.Configure("logLevel: debug")
	p := w.Plan()
	for _, line := range []string{"suspend " + root, "create Deployment/flux-system/source-controller", "update " + fixture.Folder} {
		if !strings.Contains(changes(p), line) {
			t.Errorf("the plan lacks %q:\n%s", line, changes(p))
		}
	}
	want := []string{
		"create, patch deployments.apps in flux-system",
		"list, watch, patch gitrepositories.source.toolkit.fluxcd.io in flux-system",
		"patch, list, watch kustomizations.kustomize.toolkit.fluxcd.io in flux-system",
		"get, create, update leases.coordination.k8s.io in kube-system",
	}
	if got := kube.DescribePermissions(p.Steps.Permissions()); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
