package rules

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Links checks the references of linkTable. People, operators and charts create many objects that are not in Git,
// so a missing one is a warning only if something shows that it is a mistake.
func (Catalog) Links() Rule {
	return Rule{IDs: []finding.ID{finding.BuildReference}, For: Check, Needs: Tree, Run: links}
}

func links(p *Pass) (findings finding.List) {
	e, table := whatExists(p), linkTable()
	var missing []target
	uses := map[target][]link{}
	for _, o := range p.Tree.Objects() {
		for _, l := range linksOf(o, table) {
			if e.has(l.to) {
				findings = append(findings, missingPart(p, l, e.objects[l.to])...)
				continue
			}
			if uses[l.to] == nil {
				missing = append(missing, l.to)
			}
			uses[l.to] = append(uses[l.to], l)
		}
	}
	if missing == nil {
		return findings
	}
	files := unlistedFiles(p)
	for _, t := range missing {
		if uses[t][0].isInput() && meantBy(p, t.ref()) != "" {
			continue // the rule Start reports it
		}
		fix := files.fixFor(t)
		if fix == "" || isFromGit(t.kind) && e.mayBeMade(t) { // a chart may have replaced the file
			fix = e.fixFor(uses[t][0])
		}
		if fix != "" {
			findings = append(findings, missingTarget(p, uses[t]).Fixf("%s", fix))
		}
	}
	return findings
}

func missingTarget(p *Pass, uses []link) finding.Finding {
	var lines []string
	for _, l := range uses {
		lines = append(lines, fmt.Sprintf("%s of %s, in %s", l.field, l.from.Ref(), p.Field(l.from, l.field)))
	}
	use := uses[0]
	at := p.Field(use.from, use.field)
	return finding.BuildReference.
		Warnf("%s refers to %s, which nothing in the repository creates", use.from.Ref(), use.to).
		With(first(p, 3, lines)...).At(at.File, at.Line)
}

// fixFor says what a link to a missing object probably means. It is empty if nothing shows a mistake.
func (e *existing) fixFor(l link) string {
	t := l.to
	if e.isOrdered(t) {
		return ""
	}
	if similar := e.similarName(l); similar != "" {
		return "correct the name; did you mean " + similar + "?"
	}
	if namespace := e.otherNamespace(l); namespace != "" {
		return fmt.Sprintf("it exists in namespace %s; correct the namespace, or create it in %s too", namespace, t.namespace)
	}
	if other, found := e.similarElsewhere(l); found {
		return "correct the name and the namespace; did you mean " + other.String() + "?"
	}
	if siblings := e.siblings(l); siblings != nil {
		return "correct the name, or add that object; its folder has " + strings.Join(siblings, ", ")
	}
	if flux.GroupOf(t.kind) != "" && isFromGit(t.kind) && !e.incomplete && !e.isOpen(t.namespace) {
		return "correct the name, or add that object to a Kustomization"
	}
	return ""
}

// similarName returns the name of an object in the same namespace that a link probably means, or nothing.
func (e *existing) similarName(l link) string {
	t, made := l.to, e.mayBeMade(l.to)
	var beside []string
	for _, other := range e.byKind[t.kind] {
		switch {
		case other.namespace != t.namespace:
		case isTypo(t.name, other.name) && (e.isUnused(other) || !made && isShared(t.kind)):
			return other.name
		case isShortened(t.name, other.name) && isFromGit(t.kind) && !made:
			return other.name
		case e.isNear(l, other) && e.isUnused(other):
			beside = append(beside, other.name)
		}
	}
	// A chart creates its own objects, but not those that its values call existing.
	mayExist := (made || e.isOpen(t.namespace)) && l.from.GetKind() != "HelmRelease"
	if slices.Contains(beside, l.from.GetName()) {
		beside = []string{l.from.GetName()}
	}
	if len(beside) != 1 || mayExist {
		return ""
	}
	return beside[0] + ", which nothing uses"
}

// isShortened reports whether one name is the start or the end of the other.
func isShortened(a, b string) bool {
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) || strings.HasSuffix(a, b) || strings.HasSuffix(b, a)
}

// similarElsewhere finds an object in another namespace, if the link's namespace has none of a kind that comes from
// Git.
func (e *existing) similarElsewhere(l link) (target, bool) {
	t, all := l.to, e.byKind[l.to.kind]
	isBeside := func(other target) bool { return other.namespace == t.namespace }
	i := slices.IndexFunc(all, func(other target) bool { return isShortened(t.name, other.name) })
	if i < 0 || !isFromGit(t.kind) || e.mayBeMade(t) || e.incomplete || slices.ContainsFunc(all, isBeside) {
		return target{}, false
	}
	return all[i], true
}

// siblings returns the claims or Services with a related name that lie beside a manifest, where no chart or operator
// is likely to create the one that it names.
func (e *existing) siblings(l link) (names []string) {
	t := l.to
	if t.kind != kindClaim && t.kind != kindService || l.from.IsFluxKind() || e.mayBeMade(t) || e.isOpen(t.namespace) ||
		ofStatefulSet.MatchString(t.name) {
		return nil
	}
	for _, other := range e.byKind[t.kind] {
		if other.namespace == t.namespace && sameFolder(e.objects[other], l.from) && haveCommonWord(t.name, other.name) {
			names = append(names, other.name)
		}
	}
	return names
}

// ofStatefulSet matches the name of a claim that Kubernetes makes for a pod.
var ofStatefulSet = regexp.MustCompile(`-\d+$`)

// isNear reports whether an object in the same namespace seems to belong to the object that has a link.
// Where the repository shows all that a namespace contains, one sign of that is enough.
func (e *existing) isNear(l link, other target) bool {
	inFolder, sharesWord := sameFolder(e.objects[other], l.from), haveCommonWord(l.to.name, other.name)
	// People create Secrets by hand.
	if l.to.kind == kindSecret || other.namespace == "" || e.isOpen(other.namespace) {
		return inFolder && sharesWord
	}
	return inFolder || sharesWord && !e.incomplete
}

// otherNamespace returns the namespace of an object with the same name that a link probably means, or nothing.
func (e *existing) otherNamespace(l link) string {
	t := l.to
	elsewhere := kube.Where(e.byKind[t.kind], func(other target) bool { return other.name == t.name })
	if slices.ContainsFunc(elsewhere, e.isCopied) || e.mayBeMade(t) && !isFromGit(t.kind) {
		return ""
	}
	for _, other := range elsewhere {
		isMisplaced := sameFolder(e.objects[other], l.from) && e.isUnused(other)
		isOnlyOne := len(elsewhere) == 1 && !e.isOpen(t.namespace)
		if isMisplaced || !e.incomplete && (isOnlyOne || isFromGit(t.kind)) {
			return other.namespace
		}
	}
	return ""
}

// isFromGit reports whether objects of a kind are seldom created in another way than from a manifest in Git.
func isFromGit(kind string) bool {
	return flux.GroupOf(kind) != "" && kind != "HelmChart" ||
		slices.Contains([]string{"ClusterIssuer", "ClusterSecretStore", "Gateway", "Middleware"}, kind)
}

// isShared reports whether many objects name the same one of a kind, so that the right name is in use too.
func isShared(kind string) bool {
	return kind != kindSecret && kind != kindConfigMap && kind != kindClaim && kind != kindService
}

func sameFolder(a, b scan.Object) bool { return a.File != "" && path.Dir(a.File) == path.Dir(b.File) }

func haveCommonWord(a, b string) bool {
	return slices.ContainsFunc(strings.Split(a, "-"), func(word string) bool {
		return slices.Contains(strings.Split(b, "-"), word)
	})
}

// missingPart reports a port or a key that the target does not have.
func missingPart(p *Pass, l link, to scan.Object) finding.List {
	if l.part == "" || to.Unstructured == nil || to.GetKind() != l.to.kind {
		return nil
	}
	noun, parts := "key", keysOf(to)
	if l.to.kind == kindService {
		noun, parts = "port", portsOf(to)
	}
	if len(parts) == 0 || slices.Contains(parts, l.part) || slices.ContainsFunc(parts, isHidden) {
		return nil
	}
	at := p.Field(l.from, l.field)
	return one(finding.BuildReference.
		Warnf("%s refers to %s %s of %s, which has no such %[2]s", l.from.Ref(), noun, l.part, l.to).
		With(fmt.Sprintf("the %ss of %s are: %s", noun, l.to, strings.Join(first(p, 8, parts), ", "))).
		At(at.File, at.Line).Fixf("use one of these, or add the %s to the %s", noun, l.to.kind))
}

// keysOf returns nothing for a Secret or ConfigMap to which something else may add keys.
func keysOf(o scan.Object) []string {
	for key := range o.GetAnnotations() {
		if !strings.HasPrefix(key, "reloader.") && !strings.HasSuffix(key, "/prune") {
			return nil
		}
	}
	var keys []string
	for _, entries := range slices.Concat(mapsAt(o, "data"), mapsAt(o, "stringData"), mapsAt(o, "binaryData")) {
		keys = slices.AppendSeq(keys, maps.Keys(entries))
	}
	return unique(keys)
}

// portsOf returns the numbers and names of a Service's ports, or nothing if they are not all known.
func portsOf(service scan.Object) (ports []string) {
	if service.Field("spec.type") == "ExternalName" {
		return nil
	}
	for _, port := range mapsAt(service, "spec.ports[]") {
		if partAt(port, "port") == "" {
			return nil
		}
		ports = append(ports, partAt(port, "port"), textAt(port, "name"))
	}
	return kube.Where(ports, func(port string) bool { return port != "" })
}
