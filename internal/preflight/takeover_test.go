package preflight

import (
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
)

func force(w *world) { w.Config.Force = true }

func TestATakeoverKeepsTheSettings(t *testing.T) {
	const (
		controller = "Deployment/flux-system/kustomize-controller"
		allowed    = "allow: [flux.foreign]\n"
		lockdown   = "--no-cross-namespace-refs, --no-remote-bases=true, --default-service-account=default"
		addsEnv    = `[{target: {kind: Deployment}, patch: '- {op: add, path: /spec/template/spec/containers/0/env, ` +
			`value: [{name: A, value: b}]}'}]`
	)
	by := func(tool string) func(*world) {
		return patch(controller, "", "metadata: {labels: {app.kubernetes.io/managed-by: "+tool+
			", kustomize.toolkit.fluxcd.io/name: null}}")
	}
	pod := func(fields string) func(*world) {
		return patch(controller, "", "spec: {template: {spec: {"+fields+"}}}")
	}
	container := func(fields string) func(*world) { return pod("containers: [{name: manager, " + fields + "}]") }
	instance := func(patches string) func(*world) {
		return both(force, by("flux-operator"), apply(fixture.Manifest("fluxcd.controlplane.io/v1", "FluxInstance",
			"flux-system/flux", "spec: {kustomize: {patches: "+patches+"}}")))
	}
	binding := func(role string) string {
		return fixture.Manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding",
			role+", labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/instance: flux-system}",
			"roleRef: {kind: ClusterRole, name: "+role+"}")
	}
	rows := map[string]row{
		"allow is not --force": {change: by("Helm"), want: "fail flux.foreign install --force"},
		"nor for the operator": {change: by("flux-operator"), want: "fail flux.foreign install --force"},
		"the defaults of another tool": {
			want: "warn flux.foreign",
			change: both(instance("[]"), container("args: [--log-level, info, --watch-all-namespaces, "+
				"--events-addr=x, --feature-gates=ObjectLevelWorkloadIdentity=false]")),
		},
		"a lockdown": {
			change: both(force, by("Helm"), container("args: ["+lockdown+"]")),
			want:   "fail flux.takeover --no-cross-namespace-refs=true",
		},
		"a lockdown in the config too": {
			change: both(force, by("Helm"), container("args: ["+lockdown+"]")),
			config: "lockdown: true", want: "warn flux.foreign",
		},
		"another account for tenants": {
			change: both(instance("[]"), container("args: [--default-service-account, tenant]")),
			config: "lockdown: true", want: "fail flux.takeover --default-service-account=tenant",
		},
		"controllers that are no administrators": {
			change: both(force, by("Helm"), container("args: ["+lockdown+"]"), apply(binding("impersonator")),
				commit(files{path + "/admin.yaml": binding("cluster-admin")})),
			config: "lockdown: true", want: "fail flux.takeover cluster-admin",
		},
		"a feature gate": {
			change: both(force, by("Helm"), container("args: ['--feature-gates=A=true,B=true']")),
			config: "controllers: {kustomize-controller: {args: [--feature-gates=A=true]}}",
			want:   "fail flux.takeover --feature-gates=B=true",
		},
		"a higher limit": {
			change: both(force, by("Helm"), container("resources: {limits: {memory: 4Gi}}")),
			want:   "fail flux.takeover memory limit of 4Gi, and get 1Gi",
		},
		"a node selector": {
			change: both(force, by("Helm"), pod("nodeSelector: {pool: system}")),
			config: "nodes: {selector: {zone: a}}", want: "fail flux.takeover pool=system",
		},
		"a patch": {change: instance(addsEnv), want: "fail flux.takeover spec.kustomize.patches[0]"},
		"a patch in the config too": {
			change: instance(addsEnv), config: "patches: " + addsEnv, want: "warn flux.foreign",
		},
		"a patch that an option replaces": {
			change: instance(`[{target: {name: kustomize-controller, kind: Deployment}, patch: '- {op: add, ` +
				`path: /spec/template/spec/containers/0/args/-, value: --concurrent=9}'}]`),
			config: "controllers: {kustomize-controller: {concurrency: 9}}", want: "warn flux.foreign",
		},
	}
	for name, r := range rows {
		r.installed, r.config = minimal, allowed+r.config
		rows[name] = r
	}
	rows["a move to a path without the lockdown"] = row{
		installed: minimal + "lockdown: true", config: "allow: sync.target", change: moveTo("next"),
		want: "fail flux.takeover lockdown: true",
	}
	table(t, install, rows)
}

func TestAHandoverToTheOperator(t *testing.T) {
	describes := func(cluster string) func(*world) {
		instance := strings.Replace(fluxInstance(instanceSync), "spec: {", "spec: {cluster: {"+cluster+"}, ", 1)
		return func(w *world) {
			for _, file := range w.State.Repo.Head.Value.Under(path + "/flux-system") {
				w.Commit(files{file: ""})
			}
			w.Commit(files{path + "/instance.yaml": instance})
		}
	}
	for name, c := range map[string]struct {
		installed string
		change    func(*world)
		fails     finding.ID
	}{
		"allow is not --force": {minimal, describes(""), finding.FluxForeign},
		"no lockdown":          {minimal, both(force, describes("")), ""},
		"a lockdown is lost":   {minimal + "lockdown: true", both(force, describes("")), finding.FluxTakeover},
		"a lockdown is kept":   {minimal + "lockdown: true", both(force, describes("multitenant: true")), ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := fixture.New(t)
			w.Install(c.installed)
			w.Configure("allow: flux.foreign")
			c.change(w)
			var findings finding.List = kube.Where(install(t, w), func(f finding.Finding) bool {
				return f.ID == finding.FluxForeign || f.ID == finding.FluxTakeover
			})
			var fails finding.ID
			for _, f := range findings.Failures() {
				fails += f.ID
			}
			if fails != c.fails || findings == nil {
				t.Errorf("want a failure of %q, got %v", c.fails, findings)
			}
		})
	}
}
