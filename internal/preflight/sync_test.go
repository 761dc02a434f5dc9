package preflight

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

const suspension = "{metadata: {annotations: {fluxstrap/paused: 'true'}}, spec: {suspend: true}}"

func moveTo(dir string) func(*world) { return func(w *world) { w.State.Target.Path = dir } }

func moveToOtherHost(w *world) {
	w.State.Target.Repo.Host, w.HostKeys.Value.Address = "git.example.com", "git.example.com:22"
	w.State.Repo.Keys.Value, w.CredentialTest = nil, gitrepo.ErrHostKey
}

func TestSyncChecks(t *testing.T) {
	const hideApp = "sync: {ignore: [app.yaml]}\n"
	tenant := func(more ...string) func(*world) {
		return synced(
			files{
				path + "/a.yaml": fixture.Child("team/a", "apps", more...),
				"apps/web.yaml":  fixture.ConfigMap("web"),
			},
		)
	}
	onDev := both(commit(fixture.Patched("GitRepository", "/spec/ref/branch", `"dev"`)), remove(root), remove(source),
		func(w *world) { w.State.Target.FirstBranch, w.State.Target.Branch = "main", "dev" })
	table(t, install, map[string]row{
		"a deletion": {installed: minimal, config: hideApp, want: "fail plan.deletes ConfigMap/default/app"},
		"a deletion, allowed": {
			installed: minimal,
			config:    hideApp + "allow: plan.deletes",
			want:      "warn plan.deletes ConfigMap/default/app",
		},
		"allowing a move permits no other deletion": {
			installed: minimal,
			config:    hideApp + "allow: sync.target",
			want:      "fail plan.deletes app",
		},
		"a deletion in Git": {
			installed: minimal,
			change:    commit(files{path + "/app.yaml": ""}),
			want:      "warn plan.deletes in Git now",
		},
		"a move": {
			installed: minimal,
			change:    moveTo("next"),
			want:      "fail sync.target ConfigMap/default/app",
		},
		"a move's deletions": {
			installed: minimal,
			change:    moveTo("next"),
			want:      "fail plan.deletes ConfigMap/default/app",
		},
		"a move, allowed": {
			installed: minimal,
			change:    moveTo("next"),
			config:    "allow: sync.target",
			want:      "warn plan.deletes app",
		},
		"a patched branch": {
			installed: minimal,
			change:    onDev,
			config:    "branch: main",
			want:      "warn sync.target this run uses dev",
		},
		"a commit for it": {
			installed: minimal,
			change:    onDev,
			config:    "branch: main\nlogLevel: debug",
			want:      "fail sync.target --branch dev",
		},
		"a patched path": {
			change: commit(fixture.Patched("Kustomization", "/spec/path", `"./clusters"`)),
			want:   "fail sync.target path ./clusters",
		},
		"a patched repository": {
			change: commit(fixture.Patched("GitRepository", "/spec/url", `"ssh://git@b/c/d"`)),
			want:   "fail sync.target git@b",
		},

		"one watched namespace": {
			installed: minimal,
			change:    tenant(),
			config:    "watchAllNamespaces: false",
			want:      "warn plan.stalls team/a",
		},
		"lockdown across namespaces": {
			installed: minimal,
			change:    tenant(),
			config:    "lockdown: true",
			want:      "warn plan.stalls across namespaces",
		},
		"lockdown with no service account": {
			installed: minimal,
			config:    "lockdown: true",
			want:      "warn plan.stalls serviceAccountName",
			change: synced(
				files{path + "/a.yaml": fixture.Child("a", "apps"), "apps/web.yaml": fixture.ConfigMap("web")},
			),
		},
		"lockdown with one": {
			installed: minimal,
			config:    "lockdown: true",
			change: synced(
				files{
					path + "/a.yaml": fixture.Child("a", "apps", "serviceAccountName: a"),
					"apps/web.yaml":  fixture.ConfigMap("web"),
				},
			),
		},
		"a stall that the root waits for": {
			installed: minimal, change: tenant(), config: "sparseCheckout: [clusters]\nsync: {wait: true}",
			want: "fail plan.stalls waits for them",
		},
		"a path that is no longer fetched": {
			installed: minimal,
			change:    tenant(),
			config:    "sparseCheckout: [clusters]",
			want:      "warn plan.stalls team/a",
		},

		"a suspended root": {
			installed: minimal,
			change:    patch(root, "flux", suspension),
			want:      "fail sync.suspended flux resume",
		},
		"a root that we suspended": {installed: minimal, change: patch(root, kube.Manager, suspension)},
		"a suspended source": {
			installed: minimal,
			change:    patch(source, "flux", "spec: {suspend: true}"),
			want:      "fail sync.suspended GitRepository",
		},
		"a tag from another manager is removed": {
			installed: minimal,
			change:    patch(source, "bot", "spec: {ref: {tag: v1}}"),
		},
		"a field of the root from one": {
			installed: minimal,
			change:    patch(root, "bot", "spec: {namePrefix: x}"),
			want:      "warn flux.drift spec.namePrefix",
		},
		"a tag in Git": {
			installed: minimal,
			change:    synced(fixture.Patched("GitRepository", "/spec/ref/tag", `"v1"`)),
		},
		"a tag in Git that another manager has set first": {
			installed: minimal,
			change: both(synced(fixture.Patched("GitRepository", "/spec/ref/tag", `"v1"`)), func(w *world) {
				w.Patch(source, "", "metadata: {managedFields: null}")
				w.Patch(source, "bot", "spec: {ref: {tag: v1}}")
			}),
		},
		"a commit behind that tag": {
			installed: minimal, config: "logLevel: debug", want: "fail sync.follows tag v1",
			change: synced(fixture.Patched("GitRepository", "/spec/ref/tag", `"v1"`)),
		},
		"an unsigned commit": {
			installed: minimal, config: "logLevel: debug", want: "fail sync.follows --gpg-key-ring",
			change: synced(fixture.Patched("GitRepository", "/spec/verify", `{"secretRef": {"name": "signers"}}`)),
		},
		"a move with a Secret that another source needs": {
			installed: minimal, config: "allow: sync.target",
			want: "fail credential.shared GitRepository/flux-system/apps",
			change: both(moveToOtherHost, apply(fixture.Manifest("source.toolkit.fluxcd.io/v1", "GitRepository",
				"flux-system/apps", "spec: {url: '"+fixture.SSHURL+"', secretRef: {name: flux-system}}"))),
		},
		"a move says what happens to the old key": {
			installed: minimal, config: "allow: sync.target", change: moveToOtherHost,
			want: "warn plan.leftover stays valid for " + fixture.SSHURL,
		},
		"and to the old token": {
			installed: minimal + "auth: token", config: "allow: sync.target\nauth: token",
			change: both(moveToOtherHost, func(w *world) { w.CredentialTest = state.ErrOtherHost }),
			want:   "warn plan.leftover its old token, which stays valid for https://github.com/acme/fleet",
		},
		"a Secret that the merge needs": {
			installed: minimal,
			config:    "pullRequest: true\nauth: token",
			want:      "fail sync.ahead-of-merge create secret git",
		},
		"SSH through a proxy": {config: "proxy: {url: 'http://proxy'}", want: "warn sync.fetch proxy"},
		"a deletion that waits for a controller": {
			installed: minimal, want: "fail sync.deleting ConfigMap/default/web",
			change: both(tenant(), remove("Deployment/flux-system/kustomize-controller"),
				patch("Kustomization/team/a", "", "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}")),
		},
	})
}

func TestDoctorChecks(t *testing.T) {
	table(t, planWith(plan.ForDoctor, Doctor), map[string]row{
		"a healthy install": {installed: minimal},
		"no install":        {want: "fail flux.installed no Kustomization"},
		"no source":         {installed: minimal, change: remove(source), want: "fail flux.installed does not exist"},
		"another path":      {installed: minimal, change: moveTo("next"), want: "fail sync.target"},
		"an unfinished run": {
			installed: minimal,
			change:    patch(root, kube.Manager, suspension),
			want:      "fail sync.suspended did not finish",
		},
		"a waiting deletion": {
			installed: minimal,
			change:    commit(files{path + "/app.yaml": ""}),
			want:      "warn plan.deletes ConfigMap/default/app",
		},
		"a missing CRD": {
			installed: minimal,
			change:    remove("CustomResourceDefinition/buckets.source.toolkit.fluxcd.io"),
			want:      "fail crd.present buckets",
		},
		"drift": {
			installed: minimal,
			change:    patch("Deployment/flux-system/source-controller", "", "spec: {replicas: 2}"),
			want:      "warn flux.drift differs",
		},
		"no repository": {installed: minimal, change: unreadable(errOffline), want: "unknown flux.drift"},
		"no Secret": {
			installed: minimal,
			change:    remove("Secret/flux-system/flux-system"),
			want:      "fail credential.usable missing",
		},
		"a revoked key": {
			installed: minimal,
			change:    func(w *world) { w.CredentialTest = gitrepo.ErrKeyRejected },
			want:      "fail credential.usable rejects",
		},
		"another key": {installed: minimal, change: otherClustersKey, want: "warn credential.stale never used"},
	})
}

func otherClustersKey(w *world) {
	key := forge.Key{ID: 9, Title: creds.Owner{ClusterID: "other"}.Title(path), Public: string(w.NewKey().Public())}
	w.State.Repo.Keys.Value = append(w.State.Repo.Keys.Value, key)
}

func TestRotateChecks(t *testing.T) {
	table(t, planWith(plan.ForRotate, Rotate), map[string]row{
		"a key":          {installed: minimal},
		"another kind":   {installed: minimal, config: "auth: token", want: "fail credential.usable does not change"},
		"the same token": {installed: minimal + "auth: token", want: "fail credential.usable already has this token"},
		"no credential":  {installed: minimal + "auth: none", want: "fail credential.usable none to rotate"},
		"a Secret in Git": {
			installed: minimal,
			want:      "fail credential.usable comes from Git",
			change: patch(
				"Secret/flux-system/flux-system",
				"",
				"metadata: {labels: {kustomize.toolkit.fluxcd.io/name: a}}",
			),
		},
	})
}

func TestUninstallChecks(t *testing.T) {
	check := func(t *testing.T, w *world) finding.List {
		also := plan.Removal{Files: strings.Contains(t.Name(), "files")}
		p, err := plan.ForUninstall(t.Context(), w.Config, w.State, w.Server(), also)
		if err != nil {
			t.Fatal(err)
		}
		return Uninstall(w.Config, w.State, p)
	}
	second := fixture.Manifest(
		"apps/v1",
		"Deployment",
		"other/source-controller, labels: {app.kubernetes.io/part-of: flux}",
		"",
	)
	table(t, check, map[string]row{
		"an install":               {installed: minimal},
		"another cluster's config": {installed: minimal, change: moveTo("clusters/prod"), want: "fail sync.target"},
		"another branch":           {installed: minimal, config: "branch: prod", want: "fail sync.target"},
		"a second Flux": {
			installed: minimal,
			change:    apply(second),
			want:      "fail uninstall.shared namespace other",
		},
		"parts that cannot be read": {
			installed: minimal,
			change:    func(w *world) { w.State.Cluster.Parts.Err = errOffline },
			want:      "fail cluster.reachable",
		},
		"keys that cannot be listed": {
			installed: minimal, want: "warn credential.stale Secret flux-system",
			change: func(w *world) { w.State.Repo.Keys = state.Observed[[]forge.Key]{Err: errOffline} },
		},
		"a key that is no deploy key": {
			installed: minimal,
			change:    func(w *world) { w.State.Repo.Keys.Value = nil },
			want:      "warn plan.leftover delete secret",
		},
		"the files": {installed: minimal, want: "warn uninstall.shared cannot detect"},
		"files that another follows": {
			installed: minimal,
			change:    otherClustersKey,
			want:      "fail uninstall.shared cluster other",
		},
		"files behind a request": {
			installed: minimal,
			config:    "pullRequest: true",
			want:      "fail repo.pull-request",
		},
		"files that cannot be read": {installed: minimal, change: unreadable(errOffline), want: "fail repo.access"},
	})
}

func TestInitChecks(t *testing.T) {
	table(t, func(_ *testing.T, w *world) finding.List { return Describable(w.Config, w.State) }, map[string]row{
		"a readable install": {installed: minimal},
		"an unreadable one": {
			installed: minimal,
			change:    unreadable(errOffline),
			want:      "fail repo.access writes no file",
		},
		"no install and no network": {change: unreadable(errOffline)},
		"an expired token":          {change: unreadable(forge.ErrBadToken), want: "fail token.valid"},
	})
}

func TestTwoClustersOfAFleet(t *testing.T) {
	for want, change := range map[string]func(*world){
		"same cluster": func(w *world) { w.State.Cluster.ID.Value = "uid" },
		"same path":    func(w *world) { w.Configure("size: small") },
		"":             func(*world) {},
	} {
		a, b := fixture.New(t), fixture.New(t)
		b.State.Cluster.ID.Value = "other"
		change(b)
		findings := Beside(a.State, a.Plan(), "b", b.State, b.Plan())
		if (want == "") != (findings == nil) || !strings.Contains(fmt.Sprint(findings), want) {
			t.Errorf("want %q, got %v", want, findings)
		}
	}
}
