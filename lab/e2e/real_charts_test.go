package e2e

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/clients/worktree"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/lab/charts"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

func realRelease(name, more string) string {
	return manifest(chartRelease(name), "spec:\n  interval: 1h\n  chart: {spec: {chart: ./charts/"+name+
		", sourceRef: {kind: GitRepository, name: flux-system}}}\n  releaseName: "+name+"\n"+more)
}

// realReleases do not wait for hooks, because the lab's pods run no programs.
func realReleases() string {
	return realRelease("cilium", "  targetNamespace: kube-system\n  values: {operator: {replicas: 1}}") +
		realRelease("cert-manager", "  install: {disableHooks: true}\n  values: {crds: {enabled: true}}") +
		realRelease("podinfo", `  targetNamespace: default
  commonMetadata: {labels: {team: web}}
  values: {redis: {enabled: true}, hpa: {enabled: true, cpu: 80}}
  postRenderers: [{kustomize: {patches: [{target: {kind: Service}, patch: '[{"op": "add", "path": "/spec/sessionAffinity", "value": "ClientIP"}]'}]}}]`)
}

// inOrder writes objects without the values of Secrets, which a chart may generate, and without a default namespace.
func inOrder(objects []*unstructured.Unstructured, namespace string) (text string) {
	var documents []string
	for _, o := range objects {
		o = o.DeepCopy()
		if ssautils.IsSecret(o) {
			o.Object["data"] = len(o.Object["data"].(map[string]any))
		}
		o.SetNamespace(cmp.Or(o.GetNamespace(), namespace))
		documents = append(documents, ssautils.FmtUnstructured(o)+"\n"+ssautils.ObjectToYAML(o))
	}
	slices.Sort(documents)
	for _, document := range documents {
		text += document
	}
	return text
}

func TestRealCharts(t *testing.T) {
	t.Parallel()
	w := startWorld(t, cluster.Options{HelmController: true, Nodes: []cluster.Node{{NoNetwork: true}}})
	content := files{path + "/releases.yaml": realReleases()}
	for _, published := range charts.Reals() {
		maps.Copy(content, must(published.In(w.Context(), "charts/"+published.Name))(w))
	}
	w.commit(content)
	config := w.write("cold.yaml", "components: [source-controller, kustomize-controller, helm-controller]\n"+
		"prerequisites: [{helmRelease: flux-system/cilium}]\n")

	w.step("Cilium starts a node that has no network", func(w *world) {
		w.install("-f", config, "--all", "--verify=false").ok().plans("install", "kube-system/cilium", "cilium 1.20.5")
	})
	r := readerIn(w)
	r.shell("git clone -q https://github.com/acme/fleet.git clone && cd clone").ok()
	w.try("the objects equal those that helm-controller stores", func(w *world) {
		clone := must(worktree.Open(filepath.Join(w.home, "clone")))(w)
		tree := must(model.Load(w.Context(), clone, must(model.Roots(clone))(w)[0], model.Inputs{}))(w)
		tree = must(tree.WithCharts(w.Context(), chart.NewPreviewer(&chart.Cache{})))(w)
		w.expect(len(tree.Releases) == len(charts.Reals()), "a release for each chart, not %d", len(tree.Releases))
		for _, release := range tree.Releases {
			name := release.GetName()
			w.awaitReady(chartRelease(name), "True")
			revision := map[bool]string{true: ".v2", false: ".v1"}[name == "cilium"] // Flux has taken that one over
			stored := must(chart.ObjectsInRecord(w.get(secret("sh.helm.release.v1." + name + revision))))(w)
			want, got := inOrder(stored, release.TargetNamespace()), inOrder(scan.Plain(release.Objects), release.TargetNamespace())
			w.expect(want != "" && got == want, "equal objects for %s (%v, %v):\n%s", name, release.Err, release.Unknown,
				udiff.Unified("helm-controller", "check", want, got))
		}
	})
	w.try("check passes them, and finds typical mistakes", func(w *world) {
		r := &reader{world: w.with(r.env...)}
		r.shell("fluxstrap check --strict").ok().says("rendered 3 HelmReleases")
		w.write("clone/"+path+"/certificate.yaml", manifest(ref{"cert-manager.io/v1", "Certificate", "default", "web"},
			"spec: {secretName: web, issuerRef: {name: ca}, dnsName: [web.test]}"))
		out := r.shell("sed -i 's/enabled: true}}/enable: true}}/; s/cpu: 80}/cpu: 70}, replicaCont: 2/' " + path + "/releases.yaml && " +
			"fluxstrap check --base HEAD --diff").exits(3)
		out.says("chart cert-manager v0.0.0 rejects the values", "did you mean replicaCount?", "+        averageUtilization: 70")
		t.Log(out.stdout)
		r.shell("git checkout -q . && fluxstrap check").exits(3).says("dnsName", "wait forever for the CRD of Certificate")
	})
}
