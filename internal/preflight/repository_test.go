package preflight

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func TestRepositoryChecks(t *testing.T) {
	repo := func(change func(*state.Repository)) func(*world) { return func(w *world) { change(&w.State.Repo) } }
	asApp := repo(func(r *state.Repository) {
		r.AuthMethod, r.App, r.Installation = state.WithApp, &forge.App{ID: 7, Key: "key"}, &state.Installation{}
	})
	noToken := repo(func(r *state.Repository) { r.AuthMethod, r.Token = "", forge.Token{} })
	renamed := func(w *world) { w.State.Target.RenamedFrom = config.Repo{Owner: "acme", Name: "old"} }
	rule := func(binding bool) func(*world) {
		return repo(
			func(r *state.Repository) { r.Rules.Value = []forge.Rule{{Type: "pull_request", Binding: binding}} },
		)
	}
	cannotPush := repo(func(r *state.Repository) { r.PushErr = transport.ErrAuthorizationFailed })
	table(t, install, map[string]row{
		"none named": {
			change: unreadable(state.ErrNoRepository),
			want:   "unknown repo.access only the cluster",
		},
		"an untrusted host": {
			change: unreadable(state.ErrUntrustedHost),
			want:   "fail token.valid --hostname",
		},
		"no such branch": {
			change: unreadable(gitrepo.ErrNoBranch),
			want:   "fail repo.access no branch main",
		},
		"a rate limit": {
			change: unreadable(forge.ErrRateLimited),
			want:   "fail repo.access rate",
		},
		"not found": {
			change: unreadable(forge.ErrNotFound),
			want:   "fail repo.access --create-repo",
		},
		"a server error": {change: unreadable(hostretry.ErrHostFailed), want: "fail repo.access try again"},
		"not reached":    {change: unreadable(errOffline), want: "fail repo.access HTTPS_PROXY"},
		"a bad token": {
			change: unreadable(forge.ErrBadToken),
			want:   "fail token.valid GITHUB_TOKEN",
		},
		"no single sign-on": {
			change: unreadable(forge.ErrSSO),
			want:   "fail token.valid single sign-on",
		},
		"no token": {
			change: both(noToken, unreadable(forge.ErrNotFound)),
			want:   "fail token.valid no token",
		},
		"a bad App key": {
			change: both(asApp, unreadable(forge.ErrBadToken)),
			want:   "fail token.valid App 7",
		},
		"no fetch": {
			change: unreadable(transport.ErrAuthorizationFailed),
			want:   "fail token.valid not fetch",
		},
		"an unknown host key": {
			change: unreadable(gitrepo.ErrHostKey),
			want:   "fail credential.host-key known_hosts",
		},
		"a rename": {
			change: renamed,
			want:   "warn repo.access acme/old was renamed to acme/fleet",
		},
		"its old name, to create": {
			change: renamed,
			config: "createRepo: true",
			want:   "fail repo.access another name",
		},
		"the same on a cluster that follows it": {
			installed: minimal,
			change:    renamed,
			config:    "createRepo: true",
			want:      "warn repo.access renamed",
		},
		"a token that expires": {
			change: repo(
				func(r *state.Repository) { r.Info.Value.Expires = time.Now().AddDate(1, 0, 0) },
			),
			want: "warn token.expiry stops working then",
		},
		"no push":                      {change: cannotPush, want: "fail repo.push Contents: read and write"},
		"no push, and nothing to push": {installed: minimal, change: cannotPush, want: "unknown repo.push"},
		"archived": {
			change: repo(func(r *state.Repository) { r.Info.Value.Archived = true }),
			want:   "fail repo.push archived",
		},
		"a rule":                   {change: rule(true), want: "fail repo.protected --pull-request"},
		"a rule that may not bind": {change: rule(false), want: "warn repo.protected may reject"},
		"a request into no branch": {config: "pullRequest: true", want: "fail repo.pull-request is empty"},
		"a large checkout": {
			config: "controllers: {source-controller: {limits: {memory: 64Mi}}}",
			change: commit(files{"blob": strings.Repeat("x", 17<<20)}), want: "warn repo.size 64Mi",
		},
		"no permission for webhooks": {
			config: "profile: standard\nwebhook: {url: 'https://flux.example.com'}",
			change: func(w *world) { w.Webhooks.Err = forge.ErrForbidden }, want: "fail repo.webhook Webhooks",
		},
		"an unset variable": {config: "secrets: [{name: db, fromVariables: {a: DB}}]", want: "fail input.variable DB"},

		"keys turned off": {
			change: repo(func(r *state.Repository) { r.KeysDisabled = true }),
			want:   "fail credential.keys turned off",
		},
		"not an admin": {
			change: repo(func(r *state.Repository) { r.Keys.Err = forge.ErrNotFound }),
			want:   "fail credential.keys not an admin",
		},
		"an App without keys":   {change: asApp, want: "fail credential.keys the App"},
		"an App in the cluster": {change: asApp, config: "auth: github-app", want: "pass credential.usable App 7"},
		"no App's key":          {config: "auth: github-app", want: "fail credential.usable --app-id"},
		"private, and no login": {config: "auth: none", want: "fail credential.usable private"},
		"the user's token":      {config: "auth: token"},
		"a job's token": {
			config: "auth: token",
			change: repo(func(r *state.Repository) { r.Token.Value = "ghs_x" }),
			want:   "fail credential.usable ends with the job",
		},
		"a token without consent": {
			installed: minimal + "auth: token", want: "fail credential.usable only if you ask for that",
			change: func(w *world) { w.CredentialTest = forge.ErrBadToken },
		},
		"a cluster token that can push": {
			change: repo(
				func(r *state.Repository) { r.ClusterToken.Value, r.ClusterToken.Pushes = "t", true },
			),
			want: "warn credential.usable can push",
		},
		"a shared Secret": {
			installed: minimal,
			config:    "auth: token",
			want:      "fail credential.shared GitRepository/flux-system/other",
			change: apply(
				fixture.Manifest(
					"source.toolkit.fluxcd.io/v1",
					"GitRepository",
					"flux-system/other",
					"spec: {secretRef: {name: flux-system}}",
				),
			),
		},
		"another Secret": {
			installed: minimal,
			config:    "secretName: other",
			want:      "warn plan.leftover delete secret flux-system",
		},
		"a scanned host key": {
			change: func(w *world) { w.HostKeys.Value.Scanned = true },
			want:   "warn credential.host-key SHA256:",
		},
		"a host that the cluster knows, and that cannot be reached from here": {
			installed: minimal, change: func(w *world) { w.HostKeys.Value.Keys, w.HostKeys.Err = nil, errOffline },
		},
		"a new host that cannot be reached": {
			installed: minimal, want: "fail credential.host-key --ssh-hostname",
			change: func(w *world) { w.HostKeys = state.Of(state.HostKeys{Address: "git.internal:22"}, errOffline) },
		},
		"no host key at all": {
			change: func(w *world) { w.HostKeys.Err = errOffline },
			want:   "fail credential.host-key --ssh-hostname",
		},
	})
}

func TestBuildChecks(t *testing.T) {
	pathFile := func(text string) func(*world) {
		return commit(files{path + "/kustomization.yaml": "resources: [app.yaml]\n" + text})
	}
	widget := files{path + "/widget.yaml": fixture.Manifest("example.com/v1", "Widget", "default/w", "")}
	sealed := fixture.Manifest("v1", "Secret", "default/s", "sops: {mac: x, age: [{recipient: age1x}]}")
	oldChild := strings.Replace(fixture.Child("old", "apps"), "/v1\n", "/v1beta2\n", 1)
	table(t, install, map[string]row{
		"YAML that is no manifest": {
			change: commit(files{path + "/values.yaml": "a: b"}),
			want:   "fail build.root values.yaml",
		},
		"a missing file": {change: pathFile("components: [gone]"), want: "fail build.root gone"},
		"a remote base": {
			change: pathFile("components: ['https://example.com/a']"),
			want:   "unknown build.root example.com",
		},
		"a hidden Flux": {config: "sparseCheckout: [apps]", want: "fail build.root hides"},
		"a path that is a file": {
			change: both(
				commit(files{"README": "x"}),
				func(w *world) { w.State.Target.Path = "README" },
			),
			want: "fail build.root README",
		},
		"another namespace": {
			change: pathFile("namespace: prod"),
			want:   "fail build.root kustomization.yaml:2 (namespace: prod)",
		},
		"a name prefix": {
			change: pathFile("namePrefix: a-"),
			want:   "fail build.root kustomization.yaml:2 (namePrefix: a-)",
		},
		"Flux's own namespace":             {change: pathFile("namespace: flux-system")},
		"shards, which are renamed copies": {config: "shards: [a]"},
		"a root with a targetNamespace": {
			change: commit(
				fixture.Patched("Kustomization", "/spec/targetNamespace", `"prod"`),
			),
			want: "fail build.root targetNamespace",
		},
		"a broken child": {
			change: commit(files{path + "/a.yaml": fixture.Child("a", "gone")}),
			want:   "warn build.child flux-system/a",
		},
		"one object twice": {
			change: commit(
				files{path + "/a.yaml": fixture.Child("a", "apps"), "apps/app.yaml": fixture.ConfigMap("app")},
			),
			want: "warn build.duplicate Kustomization flux-system/a (apps/app.yaml)",
		},
		"a kind with no CRD": {
			change: both(
				commit(widget),
				func(w *world) { w.Rejections["Widget/default/w"] = &meta.NoKindMatchError{} },
			),
			want: "fail build.kinds widget.yaml",
		},
		"a kind that is served": {change: commit(widget)},
		"a wrong field": {
			change: func(w *world) {
				w.Rejections["ConfigMap/default/app"] = errors.New("failed to create typed patch object: .date")
			},
			want: "fail build.schema .date",
		},
		"a missing controller": {
			change: commit(files{path + "/web.yaml": fixture.HelmRelease("web")}),
			want:   "fail build.controllers helm-controller",
		},
		"a missing ConfigMap": {
			change: commit(
				fixture.Patched(
					"Kustomization",
					"/spec/postBuild",
					`{"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}`,
				),
			),
			want: "fail build.inputs vars",
		},
		"a variable that 2.9 needs": {
			installed: minimal + "version: 2.8.8", config: "version: 2.9.5", want: "fail build.inputs zone", change: unsetZone(""),
		},
		"the same when Git has 2.9 already": {
			installed: minimal, want: "fail build.inputs zone", change: both(unsetZone(""), runs("v2.8.8")),
		},
		"the same in a suspended Kustomization": {
			installed: minimal + "version: 2.8.8", config: "version: 2.9.5", want: "warn build.variables zone",
			change: unsetZone("suspend: true"),
		},
		"an old API version": {
			change: commit(files{path + "/old.yaml": oldChild}),
			want:   "fail build.api-versions old.yaml",
		},
		"a patch with no target": {
			config: "patches: [{target: {name: none}, patch: '[]'}]",
			want:   "fail build.patches matches none",
		},
		"an absent controller": {
			config: "controllers: {helm-controller: {concurrency: 2}}",
			want:   "fail build.patches helm-controller",
		},
		"no decryption": {
			change: commit(files{path + "/s.yaml": sealed}),
			want:   "fail build.decryption no spec.decryption",
		},
		"the wrong age key": {
			change: both(
				commit(files{path + "/s.yaml": sealed}),
				apply(fixture.Secret("sops-age", "a.agekey", "none")),
			),
			config: "sops: {}",
			want:   "fail build.decryption age1x",
		},
	})
}

func unsetZone(field string) func(*world) {
	return synced(files{
		path + "/a.yaml": fixture.Child("a", "apps", "postBuild: {substitute: {a: b}}", field),
		"apps/web.yaml":  fixture.Manifest("v1", "ConfigMap", "default/web", "data: {a: 'x${zone}'}"),
	})
}

// runs gives the cluster another version than Git has.
func runs(version string) func(*world) {
	label := "metadata: {labels: {app.kubernetes.io/version: " + version + "}}"
	return both(
		patch("Deployment/flux-system/source-controller", "", label),
		patch("Deployment/flux-system/kustomize-controller", "", label),
	)
}
