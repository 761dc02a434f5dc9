package rules

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/agext/levenshtein"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// This file says which objects a cluster gets from the repository, for the rules that look for a missing one.

// A target is an object as other objects name it, which is mostly without its API group.
type target struct{ kind, namespace, name string }

// targetOf leaves out the namespace that kustomize also gives to custom resources which have none.
func targetOf(kind, namespace, name string) target {
	switch kind {
	case kindNamespace, kindClass, "PersistentVolume", "ClusterRole", "ClusterIssuer", "ClusterSecretStore",
		"CustomResourceDefinition":
		namespace = ""
	}
	return target{kind, namespace, name}
}

func (t target) ref() scan.Ref { return scan.Ref{Kind: t.kind, Namespace: t.namespace, Name: t.name} }

func (t target) String() string { return t.ref().String() }

// targetsOf returns an object, and those that are known to exist because of it.
func targetsOf(o scan.Object) []target {
	targets := []target{targetOf(o.GetKind(), o.GetNamespace(), o.GetName())}
	for _, ref := range scan.Provides(o.Unstructured) {
		targets = append(targets, targetOf(ref.Kind, ref.Namespace, ref.Name))
	}
	switch o.GetKind() {
	case "Certificate":
		targets = append(targets, target{kindSecret, o.GetNamespace(), o.Field("spec.secretName")})
	case "HelmRelease":
		for _, install := range mapsAt(o, "spec.install") {
			if install["createNamespace"] == true {
				targets = append(targets, target{kindNamespace, "", releaseNamespace(o)})
			}
		}
	}
	return slices.Compact(targets)
}

func releaseNamespace(o scan.Object) string {
	return cmp.Or(o.Field("spec.targetNamespace"), o.GetNamespace())
}

// existing is what the repository and its charts create.
type existing struct {
	// objects has the object that is, or that creates, each target. It is empty for one that the config supplies.
	objects map[target]scan.Object
	byKind  map[string][]target
	// all are the objects whose content is known.
	all []scan.Object
	// makers has, for each namespace, the custom resources and the HelmReleases whose charts are not rendered.
	makers map[string][]scan.Object
	// incomplete is true if a Kustomization may apply objects that are not known.
	incomplete bool
	// mentions has the objects that contain a name outside their metadata.
	mentions map[string][]scan.Object
}

func whatExists(p *Pass) *existing {
	e := &existing{objects: map[target]scan.Object{}, byKind: map[string][]target{}, makers: map[string][]scan.Object{}}
	for _, ref := range append(slices.Clone(p.Given.Objects), p.Tree.Root.Ref(), p.Tree.SourceRef()) {
		e.add(targetOf(ref.Kind, ref.Namespace, ref.Name), scan.Object{})
	}
	for _, b := range p.Tree.Builds() {
		e.incomplete = e.incomplete || b.Partial || b.Err != nil
	}
	e.all = p.Tree.Objects()
	rendered := e.addCharts(p.Tree.Releases)
	for _, o := range e.all {
		for _, t := range targetsOf(o) {
			e.add(t, o)
		}
		switch {
		case o.GetKind() == "HelmRelease" && !rendered[o.Ref()]:
			e.makers[releaseNamespace(o)] = append(e.makers[releaseNamespace(o)], o)
		case o.GetKind() == "ResourceSet":
			e.incomplete = true
		case isOperated(o):
			e.makers[o.GetNamespace()] = append(e.makers[o.GetNamespace()], o)
		}
	}
	return e
}

// addCharts adds the objects of the charts, and returns the HelmReleases for which they are certain.
func (e *existing) addCharts(releases []scan.Rendering) map[scan.Ref]bool {
	certain := map[scan.Ref]bool{}
	for _, r := range releases {
		certain[r.Ref()] = r.Err == nil && r.Unknown == nil && r.Doubt == ""
		for _, o := range slices.Concat(r.Objects, r.Hooks) {
			o.File = "" // no manifest in Git has it
			if certain[r.Ref()] {
				e.all = append(e.all, o)
			} else {
				e.add(targetsOf(o)[0], scan.Object{})
			}
		}
	}
	return certain
}

// isOperated reports whether an operator may create objects for a custom resource, beyond those of targetsOf.
func isOperated(o scan.Object) bool {
	switch group := o.GroupVersionKind().Group; group {
	case "cert-manager.io", "bitnami.com", "traefik.io":
		return false
	default:
		isPlain := o.GetKind() == "ExternalSecret" || strings.HasSuffix(o.GetKind(), "Route")
		return !scan.IsBuiltIn(group) && !o.IsFluxKind() && !isPlain
	}
}

func (e *existing) add(t target, o scan.Object) {
	old, known := e.objects[t]
	if !known {
		e.byKind[t.kind] = append(e.byKind[t.kind], t)
	}
	// Where an operator adds to an object that is in Git too, the content is not known.
	if !known || old.Unstructured != nil && o.GetKind() != t.kind {
		e.objects[t] = o
	}
}

// has also accepts an object whose name or namespace is hidden, and those that every cluster has.
func (e *existing) has(t target) bool {
	_, found := e.objects[t]
	return found || t.name == "default" || strings.HasPrefix(t.name, "kube-") && t.kind != kindService ||
		slices.ContainsFunc(e.byKind[t.kind], func(other target) bool {
			return mayBe(other.namespace, t.namespace) && mayBe(other.name, t.name)
		})
}

func mayBe(pattern, name string) bool {
	start, _, hasVariable := strings.Cut(pattern, "${")
	return pattern == name || hasVariable && strings.HasPrefix(name, start)
}

// mentioning returns the objects that contain a name.
func (e *existing) mentioning(name string) []scan.Object {
	if e.mentions != nil {
		return e.mentions[name]
	}
	e.mentions = map[string][]scan.Object{}
	for _, o := range e.all {
		for key, value := range o.Object {
			if key == "metadata" || o.GetKind() == "CustomResourceDefinition" {
				continue
			}
			eachText(key, value, func(_, text string) { e.mentions[text] = append(e.mentions[text], o) })
		}
	}
	return e.mentions[name]
}

// isUnused reports whether a manifest in Git creates a target, and no other object in its namespace names it.
func (e *existing) isUnused(t target) bool {
	own := e.objects[t]
	return own.File != "" && !slices.ContainsFunc(e.mentioning(t.name), func(o scan.Object) bool {
		return o.Unstructured != own.Unstructured && (t.namespace == "" || releaseNamespace(o) == t.namespace)
	})
}

// mayBeMade reports whether a chart or an operator is likely to create a target. They name what they create after
// their own resource, or as that resource says.
func (e *existing) mayBeMade(t target) bool {
	namedAfter := func(o scan.Object) bool {
		return strings.Contains(t.name, cmp.Or(o.Field("spec.releaseName"), o.GetName()))
	}
	return slices.ContainsFunc(e.makers[t.namespace], namedAfter) || e.isOrdered(t)
}

// isOrdered reports whether a custom resource may ask its operator for a target.
func (e *existing) isOrdered(t target) bool {
	hasName := func(o scan.Object) bool { return isOperated(o) && o.GetName() == t.name }
	return slices.ContainsFunc(e.mentioning(t.name), isOperated) && !isFromGit(t.kind) ||
		slices.ContainsFunc(e.makers[t.namespace], hasName) || slices.ContainsFunc(e.makers[""], hasName)
}

// isOpen reports whether a namespace has a chart that is not rendered, so that any object may exist in it.
func (e *existing) isOpen(namespace string) bool {
	return slices.ContainsFunc(e.makers[namespace], scan.Object.IsFluxKind)
}

// isCopied reports whether a replicator may copy a target to other namespaces.
func (e *existing) isCopied(t target) (copied bool) {
	if o := e.objects[t]; o.Unstructured != nil {
		for _, annotations := range mapsAt(o, "**.annotations") {
			for key := range annotations {
				copied = copied || strings.Contains(key, "reflect") || strings.Contains(key, "replicat") ||
					strings.HasSuffix(key, "/sync")
			}
		}
	}
	return copied
}

var number = regexp.MustCompile(`-?\d+`)

// isTypo reports whether two names differ by one or two letters. Names that differ only in a number do not.
func isTypo(a, b string) bool {
	if strings.HasSuffix(a, "-system") && strings.HasSuffix(b, "-system") { // so many have it that it says nothing
		a, b = strings.TrimSuffix(a, "-system"), strings.TrimSuffix(b, "-system")
	}
	sorted := func(name string) []rune { return slices.Sorted(slices.Values([]rune(name))) }
	distance := levenshtein.Distance(a, b, nil)
	isSwap := distance == 2 && len(a) > 4 && slices.Equal(sorted(a), sorted(b))
	return number.ReplaceAllString(a, "") != number.ReplaceAllString(b, "") && (distance <= min(2, len(a)/4) || isSwap)
}
