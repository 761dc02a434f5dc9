package rules

import (
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Variables reports each variable that nothing sets once, however many objects use it.
func (Catalog) Variables() Rule {
	return Rule{
		IDs:   []finding.ID{finding.BuildInputs, finding.BuildVariables, finding.BuildRoot},
		Needs: Tree,
		Run:   variables,
	}
}

func variables(p *Pass) (findings finding.List) {
	if broken := strictUpgrade(p); broken != nil {
		return broken
	}
	type use struct {
		scan.Build
		file string
	}
	var names []string
	uses := map[string][]use{}
	for _, b := range p.Tree.Builds() {
		for _, unset := range b.Unset {
			if uses[unset.Name] == nil {
				names = append(names, unset.Name)
			}
			uses[unset.Name] = append(uses[unset.Name], use{b, unset.File})
		}
	}
	for _, name := range names {
		id, status := finding.BuildVariables, finding.Warn
		effect := "Flux replaces it with an empty string; from Flux 2.9, the build fails"
		var places []string
		for _, u := range uses[name] {
			places = append(places,
				Place{u.file, p.Places.OfText(u.file, "${"+name)}.String()+" (Kustomization "+u.Ref().Name+")")
			if u.Err != nil && status != finding.Fail {
				status, effect = p.Severity(u.Build, Certain), "the build fails"
			}
			if u.Err != nil && p.HasCluster() && isRoot(p, u.Build) {
				id = finding.BuildRoot // the check that --allow has to name for a root that does not build
			}
		}
		file := uses[name][0].file
		findings = append(findings, id.Isf(status, "nothing sets ${%s}, so %s", name, effect).
			With(first(p, 5, slices.Compact(places))...).At(file, p.Places.OfText(file, "${"+name)).
			Fixf("set it in spec.postBuild, give it a default as in ${%[1]s:=value}, or escape it as $${%[1]s}", name))
	}
	return findings
}

// strictUpgrade finds the Kustomizations that work today, and that Flux 2.9 would stop.
func strictUpgrade(p *Pass) (findings finding.List) {
	turnsStrict := !flux.Has(p.Versions.From, flux.StrictSubstitution) && flux.Has(p.Versions.To, flux.StrictSubstitution)
	if p.Command != Install || !turnsStrict || !p.HasCluster() || p.Tree.Root.Err != nil {
		return nil
	}
	for _, b := range p.Tree.Children {
		if b.Err != nil && len(b.Unset) > 0 && !b.Kustomization.Spec.Suspend && existsInCluster(p, b.Ref()) {
			findings = append(findings, finding.BuildInputs.Failf("the upgrade would break %s: "+
				"from Flux 2.9, a variable that nothing sets is an error", b.Ref()).
				With("unset: "+strings.Join(b.UnsetNames(), ", ")).At(b.Unset[0].File, 0).
				Fixf("set each, give it a default as in ${VAR:=}, or escape it as $${VAR}"))
		}
	}
	return findings
}
