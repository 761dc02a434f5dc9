package preflight

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
)

func TestWhatAMoveDoesToOtherKustomizations(t *testing.T) {
	move := func(want string, changes ...func(*world)) row {
		next := commit(files{"next/app.yaml": fixture.ConfigMap("app")})
		return row{installed: minimal, config: "allow: sync.target", want: want, change: both(both(changes...), next, moveTo("next"))}
	}
	tenant := func(tag string) string {
		return fixture.Manifest("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system/team",
			"spec: {interval: 1h, url: 'https://git.test/team', ref: {tag: "+tag+"}}") +
			fixture.Manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/team",
				"spec: {interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: team}}")
	}
	local := synced(files{path + "/a.yaml": fixture.Child("a", "apps"), "apps/web.yaml": fixture.ConfigMap("web")})
	table(t, install, map[string]row{
		"one for another cluster is dropped": move("fail plan.deletes its objects in another cluster",
			synced(files{path + "/edge.yaml": fixture.Child("edge", "edge", "kubeConfig: {secretRef: {name: edge}}")})),
		"a tenant's source gets another tag": move("unknown plan.deletes the files of GitRepository flux-system/team",
			synced(files{path + "/team.yaml": tenant("v1")}), commit(files{"next/team.yaml": tenant("v2")})),
		"one is dropped": move("warn plan.deletes web", local),
		"and the user may not list all": move("fail plan.deletes web", local,
			func(w *world) {
				w.State.Cluster.Objects.Err = apierrors.NewForbidden(schema.GroupResource{}, "", errOffline)
			}),
	})
}

func TestWhatIsNoStall(t *testing.T) {
	apps := func(dir string, more ...string) files {
		return files{path + "/a.yaml": fixture.Child("a", dir, more...)}
	}
	web := files{"apps/web.yaml": fixture.ConfigMap("web")}
	for name, change := range map[string]func(*world){
		"its folder is renamed": both(commit(web), synced(apps("apps")), commit(apps("renamed")),
			commit(files{"apps/web.yaml": "", "renamed/web.yaml": fixture.ConfigMap("web")})),
		"it is suspended": both(commit(web), synced(apps("apps", "suspend: true")), commit(files{"apps/web.yaml": "a: ["})),
	} {
		w := fixture.New(t)
		w.Install(minimal)
		change(w)
		w.Configure("logLevel: debug")
		for _, f := range install(t, w) {
			if f.ID == finding.PlanStalls {
				t.Errorf("%s: %v", name, f)
			}
		}
	}
}
