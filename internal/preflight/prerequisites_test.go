package preflight

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
)

const (
	withHelm     = "profile: minimal\ncomponentsExtra: [helm-controller]\n"
	networkFirst = withHelm + "prerequisites: [{helmRelease: kube-system/cilium}]\n"
	inGit        = "{chart: ./charts/cilium, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}"
	agent        = "charts/cilium/templates/agent.yaml"
	instanceSync = "kind: GitRepository, url: '" + fixture.SSHURL + "', ref: refs/heads/main, path: " + path + ", pullSecret: key"
)

func networkRelease(chart, more string) string {
	return "---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: cilium, namespace: kube-system}, " +
		"spec: {interval: 1h, chart: {spec: " + chart + "}, " + more + "}}\n"
}

func daemonSet(pod string) string {
	return "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {template: {spec: " +
		"{tolerations: [{operator: Exists}], " + pod + "}}}}"
}

// cold is a node with no network, and a repository with the chart of a network plugin.
func cold(changes files) func(*world) {
	all := files{
		path + "/network.yaml":     networkRelease(inGit, ""),
		"charts/cilium/Chart.yaml": "{apiVersion: v2, name: cilium, version: 1.0.0}",
		agent:                      daemonSet("hostNetwork: true, containers: [{name: a}]"),
	}
	maps.Copy(all, changes)
	return func(w *world) {
		w.NodeWithoutNetwork("1")
		w.Commit(all)
	}
}

func remoteChart() files {
	return files{path + "/network.yaml": networkRelease("{chart: cilium, sourceRef: {kind: HelmRepository, name: charts}}", "") +
		"---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts, namespace: kube-system}, " +
		"spec: {url: 'https://charts.example.com'}}"}
}

func TestPrerequisites(t *testing.T) {
	record := "{apiVersion: v1, kind: Secret, metadata: {name: sh.helm.release.v1.cilium.v1, namespace: kube-system, " +
		"labels: {status: deployed}}}"
	denied := apierrors.NewForbidden(schema.GroupResource{}, "agent", errors.New("admission webhook denied the request"))
	fromSecret := files{path + "/network.yaml": networkRelease(inGit, "valuesFrom: [{kind: Secret, name: values}]")}
	fromSource := func(kind, spec string) func(*world) {
		reader := fixture.Manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/infra",
			"spec: {interval: 1h, prune: true, path: ./infra, sourceRef: {kind: "+kind+", name: other}}")
		return commit(files{
			path + "/infra.yaml": reader + fixture.Manifest("source.toolkit.fluxcd.io/v1", kind, "flux-system/other", "spec: {"+spec+"}"),
			"infra/cni/a.yaml":   fixture.ConfigMap("a"),
		})
	}
	supplied := maps.Clone(fromSecret)
	supplied["bootstrap/values.yaml"] = "{apiVersion: v1, kind: Secret, metadata: {name: values, namespace: kube-system}, " +
		"stringData: {values.yaml: 'a: b'}}"
	table(t, install, map[string]row{
		"a network plugin":     {change: cold(nil), config: networkFirst, want: "pass prerequisite.chart cilium 1.0.0"},
		"none is listed":       {change: cold(nil), config: withHelm, want: "fail capacity.fit - helmRelease: kube-system/cilium"},
		"the node's reason":    {change: cold(nil), config: withHelm, want: "fail capacity.fit cni plugin not initialized"},
		"none is in the files": {change: cold(files{path + "/network.yaml": ""}), want: "fail capacity.fit install a network plugin"},
		"one that is no network plugin": {
			change: cold(files{agent: daemonSet("containers: [{name: a}]")}), config: networkFirst,
			want: "fail capacity.fit none of the prerequisites is one",
		},
		"its pods leave no room": {
			change: cold(files{agent: daemonSet("hostNetwork: true, priorityClassName: system-cluster-critical, " +
				"containers: [{name: a, resources: {requests: {cpu: 990m}}}]")}),
			config: networkFirst, want: "fail capacity.fit with the prerequisites' pods",
		},
		"the wrong namespace": {
			change: cold(nil), config: strings.Replace(networkFirst, "kube-system", "flux-system", 1),
			want: "fail prerequisite.source which is kube-system/cilium",
		},
		"a template that fails": {
			change: cold(files{agent: `{{ required "set the range" .Values.range }}`}), config: networkFirst,
			want: "fail prerequisite.chart set the range",
		},
		"a template that Flux never gets": {
			change: cold(files{"charts/cilium/templates/draft.yaml": "{{ fail }}", ".sourceignore": "draft.yaml"}),
			config: networkFirst, want: "pass prerequisite.chart",
		},
		"a signature that a chart in Git cannot have": {
			change: cold(files{path + "/network.yaml": networkRelease("{verify: {provider: cosign}, "+inGit[1:], "")}),
			config: networkFirst, want: "fail prerequisite.chart only in an OCI registry",
		},
		"a values schema that needs a URL": {
			change: cold(files{"charts/cilium/values.schema.json": `{"$ref": "https://schemas.example.com/a.json"}`}),
			config: networkFirst, want: "unknown prerequisite.chart refers to https://schemas.example.com/a.json",
		},
		"a chart from a source that verifies a tag": {
			change: cold(files{path + "/network.yaml": networkRelease(strings.Replace(inGit, "name: flux-system", "name: signed", 1), "") +
				fixture.Manifest("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system/signed", "spec: {url: '"+
					fixture.SSHURL+"', ref: {branch: main}, verify: {mode: Tag, secretRef: {name: keys}}}")}),
			config: networkFirst, want: "fail prerequisite.source flux-system/signed verifies a tag",
		},
		"an object that a policy denies": {
			change: both(cold(nil), func(w *world) { w.Rejections["DaemonSet/kube-system/agent"] = denied }),
			config: networkFirst, want: "fail prerequisite.objects DaemonSet agent",
		},
		"values from a Secret that nothing supplies": {
			change: cold(fromSecret), config: networkFirst, want: "fail prerequisite.source Secret kube-system/values is not in Git",
		},
		"values from an earlier folder": {
			change: cold(supplied), config: withHelm + "prerequisites: [{path: bootstrap}, {helmRelease: kube-system/cilium}]",
			want: "pass prerequisite.chart",
		},
		"a part of a folder from a signed artifact": {
			change: fromSource("OCIRepository", "url: 'oci://registry.test/fleet', verify: {provider: cosign}"),
			config: "prerequisites: [{path: infra/cni}]", want: "fail prerequisite.source verifies an artifact",
		},
		"a part of a folder from a source that verifies a tag": {
			change: fromSource("GitRepository", "url: '"+fixture.SSHURL+"', ref: {branch: main}, verify: {mode: Tag, secretRef: {name: keys}}"),
			config: "prerequisites: [{path: infra/cni}]", want: "fail prerequisite.source verifies a tag",
		},
		"a folder with the same name in another repository": {
			change: fromSource("GitRepository", "url: 'https://git.test/other/team', verify: {mode: Tag, secretRef: {name: keys}}"),
			config: "prerequisites: [{path: infra/cni}]",
		},
		"an artifact that is not signed": {
			change: fromSource("OCIRepository", "url: 'oci://registry.test/fleet'"), config: "prerequisites: [{path: infra/cni}]",
		},
		"a FluxInstance whose source verifies a tag": {
			change: both(hasOperator, commit(files{path + "/instance.yaml": describingInstance(`, kustomize: {patches: [{
  target: {kind: GitRepository}, patch: '[{"op": "add", "path": "/spec/verify", "value": {"mode": "Tag", "secretRef": {"name": "a"}}}]'}]}`)})),
			config: "profile: auto", want: "fail prerequisite.source verifies a tag",
		},
		"a folder that does not exist": {config: "prerequisites: [{path: nowhere}]", want: "fail prerequisite.source nowhere"},
		"the CRDs of a chart that has none": {
			change: cold(nil), config: withHelm + "prerequisites: [{crdsOf: kube-system/cilium}]",
			want: "fail prerequisite.source has no CRDs",
		},
		"a chart that cannot be reached": {change: cold(remoteChart()), config: networkFirst, want: "fail prerequisite.chart HTTPS_PROXY"},
		"a release that is installed needs no chart": {
			change: both(cold(remoteChart()), apply(record)), config: networkFirst, want: "pass prerequisite.source installed already",
		},
	})
}

func TestADryRunNeedsNoChart(t *testing.T) {
	dryRun := func(_ *testing.T, w *world) finding.List { return Install(w.Config, w.State, w.Plan(), true) }
	table(t, dryRun, map[string]row{
		"unreachable": {change: cold(remoteChart()), config: networkFirst, want: "unknown prerequisite.chart could not be fetched"},
	})
}

func fluxInstance(sync string) string {
	return "{apiVersion: fluxcd.controlplane.io/v1, kind: FluxInstance, " +
		"metadata: {name: flux, namespace: flux-system}, spec: {sync: {" + sync + "}}}"
}

func TestADryRunWithoutTheOperatorsChart(t *testing.T) {
	w := fixture.New(t)
	w.Configure("profile: auto")
	w.Commit(files{path + "/instance.yaml": fluxInstance(instanceSync) + "\n---\n" +
		"{apiVersion: v1, kind: Namespace, metadata: {name: flux-system, labels: {team: platform}}}"})
	p := w.Plan()
	var open []finding.ID
	for _, f := range Install(w.Config, w.State, p, true) {
		if f.Status != finding.Pass {
			open = append(open, f.ID)
		}
	}
	if !slices.Equal(open, []finding.ID{finding.PrerequisiteChart}) {
		t.Errorf("want one finding for the one cause, got %v", open)
	}
	created := 0
	for _, s := range p.Steps {
		for _, c := range s.Changes {
			if c.Subject == "Namespace/flux-system" {
				created++
			}
		}
	}
	if labels := p.Inputs[0].GetLabels(); created != 1 || labels["team"] != "platform" {
		t.Errorf("want the namespace once, with its label; got it %d times, with %v", created, labels)
	}
}

func TestARepositoryForTheOperator(t *testing.T) {
	const auto = "profile: auto\n"
	described := func(old, replacement string) func(*world) {
		return commit(files{
			path + "/instance.yaml": fluxInstance(strings.Replace(instanceSync, old, replacement, 1)),
			path + "/operator.yaml": "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, " +
				"metadata: {name: flux-operator, namespace: flux-system}, spec: {interval: 1h, chart: {spec: " +
				strings.Replace(inGit, "cilium", "flux-operator", 1) + "}}}",
			"charts/flux-operator/Chart.yaml": "{apiVersion: v2, name: flux-operator, version: 1.0.0}",
		})
	}
	table(t, install, map[string]row{
		"as it should be":    {change: described("", ""), config: auto, want: "pass operator.instance no file is written"},
		"another repository": {change: described("acme/fleet", "acme/other"), config: auto, want: "fail sync.target sync.url"},
		"another path":       {change: described(path, "clusters/other"), config: auto, want: "fail sync.target sync.path"},
		"its own branch":     {change: described("", ""), config: auto + "branch: main", want: "pass operator.instance"},
		"no Secret for SSH":  {change: described(", pullSecret: key", ""), config: auto, want: "fail operator.instance sync.pullSecret"},
		"no Secret for a private repository": {
			change: described(instanceSync,
				"kind: GitRepository, url: 'https://github.com/acme/fleet', ref: refs/heads/main, path: "+path),
			config: auto, want: "fail credential.usable set sync.pullSecret",
		},
		"no sync":   {change: described(instanceSync, ""), config: auto, want: "fail operator.instance has no sync"},
		"a profile": {change: described("", ""), want: "fail operator.option set components"},
		"a feature": {change: described("", ""), config: auto + "lockdown: true", want: "fail operator.option cluster.multitenant"},
		"a chart beside its own": {
			change: described("", ""), config: auto + "operatorChart: oci://mirror.example.com/flux-operator",
			want: "fail operator.option installs the operator",
		},
		"an instance for another cluster": {
			change: commit(files{
				path + "/spoke.yaml": fixture.Child("spoke", "spoke", "kubeConfig: {secretRef: {name: spoke}}") +
					networkRelease("{chart: flux-instance, sourceRef: {kind: GitRepository, name: flux-system}}",
						"kubeConfig: {secretRef: {name: spoke}}"),
				"spoke/instance.yaml": "{apiVersion: fluxcd.controlplane.io/v1, kind: FluxInstance, metadata: {name: flux}}",
			}),
			config: withHelm, want: "pass crd.present will be installed",
		},
		"a repository that only mentions it": {change: commit(files{"docs/notes.yaml": "kind: FluxInstance"}), want: "pass build.root"},
	})
}
