package startup_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// treesPerSource keeps each artifact small, since kustomize-controller downloads it for every try.
const treesPerSource = 5

// A tree is a root Kustomization and its descendants. All its names start with its own, so that many trees fit
// into one cluster.
type tree struct {
	*rand.Rand
	name, source, url string
	units             []*unit
	// releases counts the HelmReleases.
	releases int
	files    files
}

// A unit is a Kustomization, with the objects in its folder.
type unit struct {
	name, source                  string
	parent                        *unit
	wait                          bool
	dependsOn, variables, healthy []string
	objects                       []string
}

func newTree(seed int, url string) *tree {
	t := &tree{
		Rand: rand.New(rand.NewPCG(uint64(seed), 1)), url: url, files: files{},
		name: fmt.Sprintf("t%03d", seed), source: fmt.Sprintf("s%03d", seed/treesPerSource),
	}
	for i := range 3 + t.IntN(4) {
		u := &unit{name: fmt.Sprintf("%s-k%d", t.name, i), source: t.source, wait: t.IntN(4) == 0}
		u.add("v1", "ConfigMap", "default", u.name, "")
		if i > 0 {
			u.parent = t.units[t.IntN(i)*t.IntN(2)]
		}
		t.units = append(t.units, u)
	}
	needs := []func(name string, provider, user *unit){
		t.dependency, t.dependency, t.namespace, t.definition, t.chart, t.chart, t.variables, t.ownSource,
		t.healthCheck, t.releaseInputs,
	}
	for i := range 2 + t.IntN(3) {
		first, second := t.IntN(len(t.units)), t.IntN(len(t.units))
		if first > second && t.IntN(3) > 0 { // most needs point the way that works
			first, second = second, first
		}
		needs[t.IntN(len(needs))](fmt.Sprintf("%s-n%d", t.name, i), t.units[first], t.units[second])
	}
	for _, u := range t.units[1:] {
		u.parent.objects = append(u.parent.objects, t.manifest(u))
	}
	for _, u := range t.units {
		t.files[t.path(u.name)+"/all.yaml"] = strings.Join(u.objects, "")
	}
	return t
}

func (t *tree) path(folder string) string { return t.source + "/" + t.name + "/" + folder }

func manifest(apiVersion, kind, namespace, name, body string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: %q}\n%s\n",
		apiVersion, kind, name, namespace, body)
}

func (u *unit) add(apiVersion, kind, namespace, name, body string) {
	u.objects = append(u.objects, manifest(apiVersion, kind, namespace, name, body))
}

func (t *tree) manifest(u *unit) string {
	const spec = `spec: {interval: 1h, timeout: 30s, prune: true, path: %s, sourceRef: {kind: GitRepository, name: %s},
  wait: %t, dependsOn: [%s], postBuild: {substituteFrom: [%s]}, healthChecks: [%s]}`
	list := func(items []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(items))), ", ")
	}
	return manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system", u.name,
		fmt.Sprintf(spec, t.path(u.name), u.source, u.wait, list(u.dependsOn), list(u.variables), list(u.healthy)))
}

func (t *tree) sourceManifest(name string) string {
	return manifest("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system", name, fmt.Sprintf(
		"spec: {interval: 1h, url: %q, ref: {branch: main}, secretRef: {name: git}, sparseCheckout: [%s]}", t.url, t.source))
}

func (t *tree) dependency(_ string, provider, user *unit) {
	if provider != user && user.parent != nil {
		user.dependsOn = append(user.dependsOn, "{name: "+provider.name+"}")
	}
}

func (t *tree) namespace(name string, provider, user *unit) {
	provider.add("v1", "Namespace", "", name, "")
	user.add("v1", "ConfigMap", name, name, "")
}

func crd(name string) string {
	return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "widgets."+name+".test", `spec:
  group: `+name+`.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`)
}

func (t *tree) definition(name string, provider, user *unit) {
	provider.objects = append(provider.objects, crd(name))
	user.add(name+".test/v1", "Widget", "default", name, "")
}

func (t *tree) release(u *unit, name, fields string) {
	const spec = "spec: {interval: 1h, chart: {spec: {chart: ./%s, sourceRef: {kind: GitRepository, name: %s}}}, %s}"
	t.releases++
	t.files[t.path(name)+"/Chart.yaml"] = "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n"
	t.files[t.path(name)+"/templates/a.yaml"] = manifest("v1", "ConfigMap", "default", name+"-chart", "")
	u.add("helm.toolkit.fluxcd.io/v2", "HelmRelease", "flux-system", name, fmt.Sprintf(spec, t.path(name), t.source, fields))
}

// chart brings a CRD, or creates a namespace.
func (t *tree) chart(name string, provider, user *unit) {
	if t.IntN(3) == 0 {
		t.release(provider, name, "targetNamespace: "+name+", install: {createNamespace: true}")
		user.add("v1", "ConfigMap", name, name, "")
		return
	}
	t.release(provider, name, "")
	t.files[t.path(name)+"/crds/a.yaml"] = crd(name)
	user.add(name+".test/v1", "Widget", "default", name, "")
}

// releaseInputs adds a HelmRelease that needs values, or another release.
func (t *tree) releaseInputs(name string, provider, user *unit) {
	if t.IntN(2) == 0 {
		provider.add("v1", "ConfigMap", "flux-system", name, "data: {values.yaml: 'a: b'}")
		t.release(user, name, "valuesFrom: [{kind: ConfigMap, name: "+name+"}]")
		return
	}
	t.release(provider, name+"-first", "")
	t.release(user, name, "dependsOn: [{name: "+name+"-first}]")
}

func (t *tree) variables(name string, provider, user *unit) {
	provider.add("v1", "ConfigMap", "flux-system", name, "data: {a: b}")
	optional := t.IntN(4) == 0
	user.variables = append(user.variables, fmt.Sprintf("{kind: ConfigMap, name: %s, optional: %t}", name, optional))
}

func (t *tree) ownSource(name string, provider, user *unit) {
	if user.parent != nil {
		provider.objects = append(provider.objects, t.sourceManifest(name))
		user.source = name
	}
}

func (t *tree) healthCheck(_ string, provider, user *unit) {
	kind := "apiVersion: v1, kind: ConfigMap, namespace: default"
	if t.IntN(2) == 0 && provider != user {
		kind = "apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, namespace: flux-system"
	}
	user.healthy = append(user.healthy, "{"+kind+", name: "+provider.name+"}")
}
