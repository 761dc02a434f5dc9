package rules

import (
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/model/behaviour"
)

// Behaviour lists what Flux does differently after an upgrade, as far as it touches this cluster.
func (Catalog) Behaviour() Rule {
	return Rule{IDs: []finding.ID{finding.FluxBehaviour}, For: Check | Install, Needs: Tree, Run: changedBehaviour}
}

func changedBehaviour(p *Pass) (findings finding.List) {
	for _, e := range p.Effects {
		when := "from"
		if e.Lost {
			when = "before"
		}
		var lines []string
		for _, t := range e.Touched {
			lines = append(lines, describeTouched(p, t))
		}
		f := finding.FluxBehaviour.Isf(e.Status, "%s Flux %s, %s", when, strings.TrimSuffix(e.Since[1:], ".0"), e.Summary).
			With(first(p, 10, lines)...).Fixf("%s", e.Fix)
		if at := e.Touched[0]; at.File != "" {
			f = f.At(at.File, p.Field(at.Object, at.Cause).Line)
		}
		findings = append(findings, f)
	}
	u := p.Versions
	switch {
	case !flux.Older(u.From, u.To):
		return findings
	case flux.OlderMinor(flux.NewestKnown(), u.To):
		findings = append(findings, finding.FluxBehaviour.
			Unknownf("fluxstrap does not know the flags, the feature gates or the changes of behaviour after Flux 2.%d",
				flux.Minor(flux.NewestKnown())).Fixf("read the release notes of Flux %s, or update fluxstrap", u.To))
	case findings == nil:
		findings = one(finding.FluxBehaviour.
			Passf("no known change of behaviour from Flux %s to %s touches this cluster", u.From, u.To))
	}
	if floor := flux.ReleaseOf(u.To).Kubernetes.Oldest; !p.HasCluster() &&
		floor > flux.ReleaseOf(u.From).Kubernetes.Oldest {
		findings = append(findings, finding.FluxBehaviour.Passf("Flux %s needs Kubernetes 1.%d or later", u.To, floor))
	}
	return findings
}

func describeTouched(p *Pass, t behaviour.Touched) string {
	line := t.Ref().String() + " (not in this repository)"
	if t.File != "" {
		line = p.Field(t.Object, t.Cause).String() + ": " + t.Ref().String()
	}
	if t.Note != "" {
		line += ": " + t.Note
	}
	return line
}
