package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
)

func names(deletions []impact.Deletion) string {
	var all []string
	for _, d := range deletions {
		if d.Certain {
			all = append(all, d.ID.Name)
		} else {
			all = append(all, d.ID.Name+"?")
		}
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestWhoCausesADeletion(t *testing.T) {
	const path = fixture.Path
	const hideApp = "sync: {ignore: [app.yaml]}"
	tree := files{
		path + "/infra.yaml": fixture.Child("infra", "infra"),
		"infra/db.yaml":      fixture.Child("db", "db"),
		"infra/cache.yaml":   fixture.ConfigMap("cache"),
		"db/all.yaml": fixture.Manifest("v1", "Namespace", "data", "") + fixture.Manifest("v1", "PersistentVolumeClaim",
			"data/volume, annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}", ""),
	}
	for name, c := range map[string]struct {
		change                  func(*world)
		config, caused, waiting string
	}{
		"an option that hides nothing":    {config: "sparseCheckout: [clusters, infra, db]"},
		"an ignore rule":                  {config: hideApp, caused: "app"},
		"a file of a child Kustomization": {config: "sync: {ignore: [cache.yaml]}", caused: "cache"},
		"a sparse checkout, at every depth": {
			config: "sparseCheckout: [" + path + "/flux-system]", caused: "app cache data db infra volume",
		},
		"a patch that deletes an object": {
			change: func(w *world) {
				w.Commit(files{fixture.Folder + "mine.yaml": fixture.ConfigMap("mine")})
				w.Commit(files{fixture.Folder + "kustomization.yaml": "resources: [gotk-components.yaml, gotk-sync.yaml, mine.yaml]"})
				w.Sync()
			},
			config: "patches: [{target: {name: mine}, patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, $patch: delete}'}]",
			caused: "mine",
		},
		"an object that is marked to stay": {
			change: func(w *world) {
				w.Patch("ConfigMap/default/app", "", "metadata: {annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}}")
			}, config: hideApp,
		},
		"a Kustomization that is suspended for now": {
			change: func(w *world) { w.Patch("Kustomization/flux-system/infra", "flux", "spec: {suspend: true}") },
			config: "sync: {ignore: [cache.yaml]}", caused: "cache?",
		},
		"a commit that Flux has not applied yet": {
			change: func(w *world) { w.Commit(files{"infra/cache.yaml": ""}) }, waiting: "cache",
		},
		"that commit, and an option": {
			change: func(w *world) { w.Commit(files{"infra/cache.yaml": ""}) }, config: hideApp, caused: "app", waiting: "cache",
		},
		"a move to a path that lacks a Kustomization": {
			change: func(w *world) {
				w.Commit(files{"clusters/next/app.yaml": fixture.ConfigMap("app")})
				w.State.Target.Path = "clusters/next"
			}, caused: "cache data db infra volume",
		},
		"a move that keeps everything": {
			change: func(w *world) {
				w.Commit(files{"clusters/next/all.yaml": fixture.ConfigMap("app") + fixture.Child("infra", "infra")})
				w.State.Target.Path = "clusters/next"
			},
		},
		"Flux's own objects": {config: "networkPolicy: false"},
		"a remote base, whose objects are only unseen": {
			change: func(w *world) {
				w.Commit(files{"infra/kustomization.yaml": "resources: [db.yaml, 'https://example.com/cache.yaml']"})
			}, config: "logLevel: debug",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := fixture.New(t)
			w.Commit(tree)
			w.Install(minimal)
			if c.change != nil {
				c.change(w)
			}
			w.Configure(c.config)
			d := w.Plan().Deletions
			if names(d.Caused) != c.caused || names(d.Waiting) != c.waiting {
				t.Errorf(
					"caused %q and waiting %q; want %q and %q",
					names(d.Caused),
					names(d.Waiting),
					c.caused,
					c.waiting,
				)
			}
		})
	}
}
