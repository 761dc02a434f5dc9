package rules

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Unsubstituted finds variables that other Kustomizations set, in a Kustomization that substitutes none.
func (Catalog) Unsubstituted() Rule {
	return Rule{IDs: []finding.ID{finding.BuildVariables}, For: Check, Needs: Tree, Run: unsubstituted}
}

var variableUse = regexp.MustCompile(`(?:^|[^$])\$\{(\w+)\}`)

func unsubstituted(p *Pass) (findings finding.List) {
	setBy := variableSetters(p)
	for _, b := range p.Tree.Builds() {
		if b.Kustomization.Spec.PostBuild != nil || len(setBy) == 0 {
			continue
		}
		for _, o := range b.Objects {
			used := variablesIn(o)
			i := slices.IndexFunc(used, func(name string) bool { return setBy[name].Name != "" })
			if i < 0 {
				continue
			}
			findings = append(findings, finding.BuildVariables.
				Warnf("%s has no spec.postBuild, so ${%s} in %s stays as it is", b.Ref(), used[i], o.Ref()).
				With(setBy[used[i]].String()+" substitutes that variable").
				At(o.File, p.Places.OfText(o.File, "${"+used[i])).
				Fixf("add spec.postBuild in %s", p.Field(b, "spec")))
			break
		}
	}
	return findings
}

// variableSetters returns, for each variable, a Kustomization that substitutes it.
func variableSetters(p *Pass) map[string]scan.Ref {
	e, setBy := whatExists(p), map[string]scan.Ref{}
	for _, b := range slices.Backward(p.Tree.Builds()) {
		postBuild := b.Kustomization.Spec.PostBuild
		if postBuild == nil {
			continue
		}
		names := slices.Collect(maps.Keys(postBuild.Substitute))
		for _, from := range postBuild.SubstituteFrom {
			if o := e.objects[target{from.Kind, b.Ref().Namespace, from.Name}]; o.Unstructured != nil {
				names = slices.AppendSeq(names, maps.Keys(scan.Data(o.Unstructured)))
			}
		}
		for _, o := range b.Objects {
			names = append(names, hiddenVariables(p, o)...)
		}
		for _, name := range names {
			setBy[name] = b.Ref()
		}
	}
	return setBy
}

// hiddenVariables returns the variables that are still in an object because their values are not known.
// One that the file escapes, or that came with the value of another, looks the same in the object.
func hiddenVariables(p *Pass, o scan.Object) (names []string) {
	if !o.Encrypted {
		return nil
	}
	content, _ := p.Tree.Files.Read(o.File) // an object's origin may be a folder
	left := variablesIn(o)
	for _, match := range variableUse.FindAllStringSubmatch(string(content), -1) {
		if slices.Contains(left, match[1]) {
			names = append(names, match[1])
		}
	}
	return names
}

// variablesIn leaves out what a shell or an application may expand: scripts, files of several lines,
// and the names that the object itself defines.
func variablesIn(o scan.Object) (names []string) {
	const substitute = "kustomize.toolkit.fluxcd.io/substitute"
	if o.GetAnnotations()[substitute]+o.GetLabels()[substitute] != "" || scan.IsKustomization(o) ||
		o.GetKind() == "CustomResourceDefinition" {
		return nil
	}
	var defined []string
	eachText("", o.Object, func(key, text string) {
		switch {
		case key == "name" && !strings.Contains(text, "$"):
			defined = append(defined, text)
		case key != "command" && key != "args" && strings.Contains(text, "${") && !strings.Contains(text, "\n"):
			for _, match := range variableUse.FindAllStringSubmatch(text, -1) {
				names = append(names, match[1])
			}
		}
	})
	return slices.DeleteFunc(unique(names), func(name string) bool { return slices.Contains(defined, name) })
}
