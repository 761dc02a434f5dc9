package startup

import (
	"cmp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// An actor is a Kustomization or a HelmRelease, with its steps. For a HelmRelease all four are one.
type actor struct {
	ref  scan.Ref
	file string
	// parent is the Kustomization that applies a HelmRelease.
	parent *actor

	// start is the build. defined applies the CRDs and Namespaces, which stay even if the next step fails.
	// applied applies all other objects, or none if the dry run of one fails. ready follows the health checks.
	start, defined, applied, ready *node
}

func (a *actor) isKustomization() bool { return a.parent == nil }

type needKey struct {
	kind Kind
	ref  scan.Ref
}

type model struct {
	tree        *scan.Result
	files       scan.Files
	given       Given
	definitions scan.Definitions

	nodes          []*node
	needs          map[needKey]*node
	outside        map[*node]bool
	kustomizations []*actor
	actors         map[scan.Ref]*actor
	// creators has the steps that create an object.
	creators map[scan.Ref][]*node
	sources  map[scan.Ref]scan.Object
	// unread are the charts and builds that may contain any CRD.
	unread []unreadPart
	early  []earlyRelease
}

func newModel(tree *scan.Result, files scan.Files, given Given) *model {
	m := &model{
		tree: tree, files: files, given: given, definitions: tree.Definitions(),
		needs: map[needKey]*node{}, outside: map[*node]bool{}, actors: map[scan.Ref]*actor{},
		creators: map[scan.Ref][]*node{}, sources: map[scan.Ref]scan.Object{}, early: earlyReleases(files),
	}
	m.given.Objects = append(slices.Clone(given.Objects), tree.SourceRef(), tree.Root.Ref())
	for _, name := range []string{"default", "kube-system", "kube-public", "kube-node-lease", tree.Root.Ref().Namespace} {
		m.given.Objects = append(m.given.Objects, namespaceRef(name))
	}
	if secret := tree.Source.Spec.SecretRef; secret != nil {
		m.given.Objects = append(m.given.Objects, secretRef(tree.Source.Namespace, secret.Name))
	}

	// Every provider must be known before the first need is looked up.
	builds := tree.Builds()
	var releases []scan.Release
	for _, b := range builds {
		releases = append(releases, m.addKustomization(b)...)
	}
	for _, r := range releases {
		m.addChart(r)
	}
	for _, b := range builds {
		m.addStartNeeds(b)
		m.addApplyNeeds(b)
		m.addHealthNeeds(b)
	}
	for _, r := range releases {
		m.addReleaseNeeds(r)
	}
	return m
}

func namespaceRef(name string) scan.Ref { return scan.Ref{Kind: "Namespace", Name: name} }

func secretRef(namespace, name string) scan.Ref {
	return scan.Ref{Kind: "Secret", Namespace: namespace, Name: name}
}

func (m *model) step(a *actor, after *node) *node {
	n := &node{actor: a}
	if after != nil {
		n.add(after, "")
	}
	m.nodes = append(m.nodes, n)
	return n
}

func (m *model) creates(step *node, refs ...scan.Ref) {
	for _, ref := range refs {
		if !slices.Contains(m.creators[ref], step) {
			m.creators[ref] = append(m.creators[ref], step)
		}
	}
}

// addKustomization adds the steps of a build and what they create. It returns the HelmReleases that are new.
func (m *model) addKustomization(b scan.Build) (releases []scan.Release) {
	a := &actor{ref: b.Ref(), file: b.File}
	a.start = m.step(a, nil)
	a.defined = m.step(a, a.start)
	a.applied = m.step(a, a.defined)
	a.ready = m.step(a, a.applied)
	m.actors[a.ref] = a
	m.kustomizations = append(m.kustomizations, a)
	if b.Partial || b.Err != nil {
		m.unread = append(m.unread, unreadPart{a.defined, a.ref.Name + " " + b.Unknown})
	}
	for _, o := range b.Objects {
		if kind, isCRD := o.DefinedKind(); isCRD {
			m.creates(a.defined, CRDRef(kind.Group, kind.Kind))
			continue
		}
		if o.GetKind() == "Namespace" {
			m.creates(a.defined, namespaceRef(o.GetName()))
			continue
		}
		m.creates(a.applied, o.Ref())
		for _, ref := range scan.Provides(o.Unstructured) {
			m.creates(a.applied, ref)
			m.sources[ref] = o
		}
		if r, isRelease := scan.AsRelease(o); isRelease && m.actors[o.Ref()] == nil {
			release := &actor{ref: o.Ref(), file: o.File, parent: a}
			install := m.step(release, nil)
			release.start, release.defined, release.applied, release.ready = install, install, install, install
			m.actors[release.ref] = release
			releases = append(releases, r)
		}
	}
	return releases
}

// require gives a step a need. One that nothing provides counts as met: it comes from outside, or another
// check reports it.
func (m *model) require(step *node, kind Kind, ref scan.Ref, file string) {
	if !ref.IsKnown() {
		return
	}
	n := m.needs[needKey{kind, ref}]
	if n == nil {
		n = m.newNeed(kind, ref)
		m.needs[needKey{kind, ref}] = n
		m.nodes = append(m.nodes, n)
	}
	step.add(n, file)
}

func (m *model) newNeed(kind Kind, ref scan.Ref) *node {
	n := &node{need: &Need{Kind: kind, Ref: ref}}
	providers := m.creators[ref]
	switch a := m.actors[ref]; {
	case a != nil && (kind == Dependency || kind == Health):
		providers = []*node{a.ready}
	case slices.Contains(m.given.Objects, ref), kind == CRD && slices.Contains(m.given.Groups, ref.Namespace):
		return n
	case kind == CRD:
		providers = m.crdProviders(n.need)
		n.need.Helmfile = m.helmfileFor(n.need, providers)
		if n.need.Helmfile != "" {
			providers = nil
		}
	}
	for _, step := range providers {
		n.assumed = n.assumed || kind == CRD && slices.Contains(m.given.Charts, step.actor.ref)
		n.add(step, "")
	}
	m.outside[n] = providers == nil && kind <= Namespace
	return n
}

func (m *model) requireSource(step *node, ref scan.Ref) {
	m.require(step, Source, ref, "")
	if source, inGit := m.sources[ref]; inGit && source.Field("spec.secretRef.name") != "" {
		m.require(step, Credential, secretRef(ref.Namespace, source.Field("spec.secretRef.name")), source.File)
	}
}

func (m *model) addStartNeeds(b scan.Build) {
	ks, start := b.Kustomization, m.actors[b.Ref()].start
	m.require(start, Existence, b.Ref(), "")
	m.requireSource(start, scan.SourceOf(ks))
	for _, d := range ks.Spec.DependsOn {
		if d.ReadyExpr == "" { // an expression replaces the check that the dependency is ready
			ref := scan.RefTo(kustomizev1.KustomizationKind, cmp.Or(d.Namespace, ks.Namespace), d.Name)
			m.require(start, Dependency, ref, "")
		}
	}
	switch d := ks.Spec.Decryption; {
	case d != nil && d.SecretRef != nil:
		m.require(start, Key, secretRef(ks.Namespace, d.SecretRef.Name), "")
	case d != nil && m.given.AgeSecret != "":
		m.require(start, Key, secretRef(m.tree.Root.Ref().Namespace, m.given.AgeSecret), "")
	}
	// The controller reads the variables once for each object, so an empty build needs none.
	if ks.Spec.PostBuild != nil && (len(b.Objects) > 0 || b.Partial) {
		for _, from := range ks.Spec.PostBuild.SubstituteFrom {
			if !from.Optional {
				m.require(start, Input, scan.RefTo(from.Kind, ks.Namespace, from.Name), "")
			}
		}
	}
}

func (m *model) addApplyNeeds(b scan.Build) {
	a := m.actors[b.Ref()]
	// A Kustomization applies its own CRDs and Namespaces first, so it never waits for one of those.
	require := func(kind Kind, ref scan.Ref, file string) {
		if !slices.Contains(m.creators[ref], a.defined) {
			m.require(a.applied, kind, ref, file)
		}
	}
	for _, o := range b.Objects {
		if kube.IsIgnoredByFlux(o.Unstructured) {
			continue
		}
		kind := o.GroupVersionKind().GroupKind()
		if _, ofFlux := flux.KindOf(kind); !ofFlux && !scan.IsBuiltIn(kind.Group) {
			require(CRD, CRDRef(kind.Group, kind.Kind), o.File)
		}
		if o.GetNamespace() != "" && m.definitions.IsNamespaced(o) {
			require(Namespace, namespaceRef(o.GetNamespace()), o.File)
		}
	}
}

func (m *model) addHealthNeeds(b scan.Build) {
	ks, ready := b.Kustomization, m.actors[b.Ref()].ready
	var awaited []scan.Ref
	for _, check := range ks.Spec.HealthChecks {
		ref := scan.RefTo(check.Kind, check.Namespace, check.Name)
		if check.APIVersion != "" {
			ref.Group = schema.FromAPIVersionAndKind(check.APIVersion, check.Kind).Group
		}
		awaited = append(awaited, ref)
	}
	if ks.Spec.Wait { // it replaces the health checks
		awaited = nil
		for _, o := range b.Objects {
			if m.actors[o.Ref()] != nil && !kube.IsIgnoredByFlux(o.Unstructured) {
				awaited = append(awaited, o.Ref())
			}
		}
	}
	for _, ref := range awaited {
		// An expression of the user's decides when an object of its kind is healthy.
		hasExpression := false
		for _, custom := range ks.Spec.HealthCheckExprs {
			hasExpression = hasExpression || custom.Kind == ref.Kind
		}
		if ref != b.Ref() && !hasExpression {
			m.require(ready, Health, ref, "")
		}
	}
}

func (m *model) addReleaseNeeds(r scan.Release) {
	install := m.actors[r.Ref()].start
	m.require(install, Existence, r.Ref(), "")
	if r.URL == "" {
		m.requireSource(install, r.Source)
	}
	for _, ref := range r.DependsOn {
		m.require(install, Dependency, ref, "")
	}
	for _, ref := range r.Values {
		m.require(install, Input, ref, "")
	}
}

func createsNamespace(r scan.Release) bool {
	creates, _, _ := unstructured.NestedBool(r.Object.Object, "spec", "install", "createNamespace")
	return creates
}

func skipsCRDs(r scan.Release) bool { return r.Field("spec.install.crds") == string(helmv2.Skip) }
