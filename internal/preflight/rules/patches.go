package rules

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
)

// Patches finds a patch or a setting in the config that matches nothing, which kustomize passes over in silence.
func (Catalog) Patches() Rule {
	return Rule{IDs: []finding.ID{finding.BuildPatches}, For: Install, Needs: Files, Run: patchesMatch}
}

func patchesMatch(p *Pass) (findings finding.List) {
	for _, name := range slices.Sorted(maps.Keys(p.Config.Tuning)) {
		if !slices.Contains(p.Plan.Choice.Components, name) {
			findings = append(findings, finding.BuildPatches.
				Failf("%s is not among the controllers that are installed", p.Config.Origin("controllers."+name)).
				Fixf("add it with componentsExtra or a larger profile, or remove its settings"))
		}
	}
	if len(p.Config.Patches) == 0 {
		return findings
	}
	// A patch that deletes its target leaves no match in the build, so the generated objects count too.
	objects, _ := render.Objects(p.Plan.Commit.Files(), p.Plan.Layout.File(render.ComponentsFile))
	for _, o := range p.Tree.Objects() {
		if p.Tree.Flux.InFolder(o) {
			objects = append(objects, o.Unstructured)
		}
	}
	for i, patch := range p.Config.Patches {
		if !slices.ContainsFunc(append(objects, p.Plan.Wanted()...),
			func(o *unstructured.Unstructured) bool { return selects(patch.Target, o) }) {
			findings = append(findings, finding.BuildPatches.
				Failf("%s matches none of Flux's objects", p.Config.Origin(fmt.Sprintf("patches[%d].target", i))).
				Fixf("correct its kind, name or labelSelector; fluxstrap install --dry-run lists the objects"))
		}
	}
	return findings
}

// selects takes a selector that the config has validated.
func selects(target config.Selector, o *unstructured.Unstructured) bool {
	matches := func(pattern, text string) bool {
		return pattern == "" || regexp.MustCompile("^(?:"+pattern+")$").MatchString(text)
	}
	selector, _ := labels.Parse(target.LabelSelector)
	return matches(target.Kind, o.GetKind()) && matches(target.Name, o.GetName()) &&
		selector.Matches(labels.Set(o.GetLabels()))
}
