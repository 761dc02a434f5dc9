package preflight

import (
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

func droppedInGit(manifest string) func(*world) {
	return both(synced(files{path + "/x.yaml": manifest}), commit(files{path + "/x.yaml": ""}))
}

func revokedKey(w *world) {
	w.CredentialTest, w.State.Repo.Keys.Value = gitrepo.ErrKeyRejected, nil
}

func TestARepairReleasesNoDeletionOfData(t *testing.T) {
	claim := fixture.Manifest("v1", "PersistentVolumeClaim", "default/old", "")
	const refused = "fail plan.deletes once this run repairs it"
	after := func(want string, changes ...func(*world)) row {
		return row{installed: minimal, change: both(append([]func(*world){droppedInGit(claim)}, changes...)...), want: want}
	}
	allowed, updated := after("warn plan.deletes", revokedKey), after("warn plan.deletes when it applies")
	allowed.config, updated.config = "allow: [plan.deletes]", "logLevel: debug"
	table(t, install, map[string]row{
		"a revoked key":        after(refused, revokedKey),
		"a deleted controller": after(refused, remove("Deployment/flux-system/kustomize-controller")),
		"a deleted source":     after(refused, remove(source)),
		"allowed":              allowed,
		"Flux works":           updated,
		"no data": {
			installed: minimal, change: both(droppedInGit(fixture.ConfigMap("x")), revokedKey), want: "warn plan.deletes",
		},
	})
}

func TestARotationReleasesNoDeletionOfData(t *testing.T) {
	dropped := droppedInGit(fixture.Manifest("v1", "PersistentVolumeClaim", "default/old", ""))
	table(t, planWith(plan.ForRotate, Rotate), map[string]row{
		"a revoked key":    {installed: minimal, change: both(dropped, revokedKey), want: "fail plan.deletes old"},
		"a key that works": {installed: minimal, change: dropped},
	})
}

func TestARootThatWaitsForItself(t *testing.T) {
	substitutes := func(optional string) func(*world) {
		return commit(fixture.Patched("Kustomization", "/spec/postBuild",
			`{"substituteFrom": [{"kind": "ConfigMap", "name": "settings", "optional": `+optional+`}], "substitute": {"a": "b"}}`))
	}
	settings := func(data string) string {
		return fixture.Manifest("v1", "ConfigMap", "flux-system/settings", "data: {"+data+"}")
	}
	inGit := commit(files{path + "/settings.yaml": settings("STAGE: lab")})
	used := commit(files{path + "/uses.yaml": fixture.Manifest("v1", "ConfigMap", "default/uses", "data: {a: '${STAGE}'}")})
	cycle := commit(files{
		path + "/apps.yaml": fixture.Child("a", "a", "dependsOn: [{name: b}]") + fixture.Child("b", "b", "dependsOn: [{name: a}]"),
		"a/a.yaml":          fixture.ConfigMap("a"), "b/b.yaml": fixture.ConfigMap("b"),
	})
	const deadlock = "fail start.deadlock "
	table(t, install, map[string]row{
		"a ConfigMap that only it creates": {change: both(substitutes("false"), inGit), want: deadlock + "kubectl"},
		"the cluster has it": {
			change: both(substitutes("false"), inGit, used, apply(settings("STAGE: lab"))), want: "warn start.deadlock",
		},
		"the cluster lacks a variable": {
			change: both(substitutes("false"), inGit, used, apply(settings("OLD: a"))), want: deadlock + "STAGE",
		},
		"an optional one":              {change: both(substitutes("true"), inGit)},
		"an optional one that it uses": {change: both(substitutes("true"), inGit, used), want: deadlock + "STAGE"},
		"two children that it waits for depend on each other": {
			change: both(commit(fixture.Patched("Kustomization", "/spec/wait", "true")), cycle), want: "fail build.cycle",
		},
		"it does not wait for them": {change: cycle, want: "warn build.cycle"},
		"a child that it waits for depends on it": {
			change: both(commit(fixture.Patched("Kustomization", "/spec/wait", "true")), commit(files{
				path + "/apps.yaml": fixture.Child("apps", "apps", "dependsOn: [{name: flux-system}]"),
				"apps/a.yaml":       fixture.ConfigMap("a"),
			})),
			want: deadlock,
		},
	})
}

func TestAnUpgradeStallsNoTenant(t *testing.T) {
	tenant := func(version string) func(*world) {
		return both(apply(oldBucket("endpoint: x")), apply(fixture.Child("tenants/shop", "shop")),
			patch("Kustomization/tenants/shop", "", "spec: {sourceRef: {name: shop}}\n"+
				"status: {inventory: {entries: [{id: flux-system_data_source.toolkit.fluxcd.io_Bucket, v: "+version+"}]}}"),
			patch("Bucket/flux-system/data", "", "metadata: {labels: {kustomize.toolkit.fluxcd.io/name: shop, "+
				"kustomize.toolkit.fluxcd.io/namespace: tenants}}"))
	}
	elsewhere := func(w *world) {
		const file = "clusters/prod/flux-system/" + render.SyncFile
		w.Commit(files{file: strings.ReplaceAll(w.File(file), "github.com", "git-proxy.internal:2222")})
	}
	upgrade := func(config, want string, changes ...func(*world)) row {
		return row{installed: oldFlux, config: toNewest + config, change: both(changes...), want: want}
	}
	table(t, install, map[string]row{
		"its repository has a removed version": upgrade("", "fail flux.upgrade from Kustomization tenants/shop", tenant("v1beta2")),
		"allowed":                              upgrade("allow: [flux.upgrade]", "warn flux.upgrade", tenant("v1beta2")),
		"its repository has the new version":   upgrade("", "", tenant("v1")),
		"another cluster uses another host name": upgrade("", "fail build.api-versions clusters/prod",
			synced(overlay("lab", byVersion)), neighbour("v2.2.3", byVersion), elsewhere),
	})
}
