package rules

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// This file is the part of the rule Start that is about namespaces which are missing by mistake.

// A namespaceUse is a field that puts objects into a namespace.
type namespaceUse struct {
	name string
	by   scan.Ref
	in   Located
	// field is one of in.
	field string
}

// namespaceUses leaves out the namespaces that exist.
func namespaceUses(p *Pass, e *existing) (uses []namespaceUse) {
	add := func(use namespaceUse) {
		if use.name != "" && !isHidden(use.name) && !e.has(target{kindNamespace, "", use.name}) &&
			use.name != p.Tree.Root.Ref().Namespace {
			uses = append(uses, use)
		}
	}
	for _, b := range p.Tree.Builds() {
		for _, o := range b.Objects {
			if o.GetNamespace() == b.Kustomization.Spec.TargetNamespace {
				add(namespaceUse{o.GetNamespace(), b.Ref(), b, "spec.targetNamespace"})
			} else {
				add(namespaceUse{o.GetNamespace(), b.Ref(), o, "metadata.namespace"})
			}
			if o.GetKind() == "HelmRelease" && mapsAt(o, "spec.kubeConfig") == nil {
				add(namespaceUse{o.Field("spec.targetNamespace"), o.Ref(), o, "spec.targetNamespace"})
			}
		}
	}
	return uses
}

// mistakenNamespaces warns of each missing namespace that seems to mean another, or has a file that nothing lists.
// It also returns their names.
func mistakenNamespaces(p *Pass) (findings finding.List, reported []string) {
	e := whatExists(p)
	uses := namespaceUses(p, e)
	if uses == nil {
		return nil, nil
	}
	files := unlistedFiles(p)
	users := map[string][]scan.Ref{}
	for _, use := range uses {
		users[use.name] = append(users[use.name], use.by)
	}
	for _, use := range uses {
		if users[use.name] == nil {
			continue
		}
		needing, t := uniqueRefs(users[use.name]), target{kindNamespace, "", use.name}
		delete(users, use.name)
		fix := files.fixFor(t)
		if meant := namespaceMeantBy(p, e, use); meant != "" && fix == "" {
			fix = "correct the name; did you mean " + meant + "?"
		}
		if fix == "" {
			continue
		}
		at := p.Field(use.in, use.field)
		reported = append(reported, use.name)
		findings = append(findings, finding.StartInputs.Warnf("nothing in the repository creates %s", t).
			With("it is needed by "+names(p, 3, needing)).At(at.File, at.Line).Fixf("%s", fix))
	}
	return findings, reported
}

// namespaceMeantBy returns a namespace with a similar name, or nothing.
func namespaceMeantBy(p *Pass, e *existing, use namespaceUse) string {
	known := []string{metav1.NamespaceDefault, metav1.NamespaceSystem, p.Tree.Root.Ref().Namespace}
	for _, other := range e.byKind[kindNamespace] {
		known = append(known, other.name)
	}
	if i := slices.IndexFunc(known, func(name string) bool { return isTypo(use.name, name) }); i >= 0 {
		return known[i]
	}
	return ""
}
