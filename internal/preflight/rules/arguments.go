package rules

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Arguments finds the flags and feature gates that a controller lacks. It exits on those when it starts.
func (Catalog) Arguments() Rule {
	return Rule{IDs: []finding.ID{finding.FluxArguments}, Needs: Tree, Run: unknownArguments}
}

// plainOption leaves out a negative number, and a name that contains a variable.
var plainOption = regexp.MustCompile(`^-+[a-zA-Z][\w-]*(=\w+)?$`)

func unknownArguments(p *Pass) (findings finding.List) {
	for _, o := range p.Tree.Flux.Objects {
		controller := flux.ControllerOf(o.GetName())
		ofFlux := o.GetLabels()[manifestgen.PartOfLabelKey] == manifestgen.PartOfLabelValue
		if o.GetKind() != "Deployment" || !ofFlux {
			continue
		}
		d := p.Tree.Flux.Controller(o.GetName())
		releases := possibleReleases(p, controller, d)
		var known []string
		for _, minor := range releases {
			options := flux.Options(controller, minor)
			if known = append(known, options...); options == nil {
				known = nil
				break
			}
		}
		for _, name := range slices.Sorted(maps.Keys(flux.ArgumentsOf(d))) {
			if known != nil && plainOption.MatchString(name) && !slices.Contains(known, name) {
				findings = append(findings, unknownArgument(p, o, name, releases[0], known))
			}
		}
	}
	return findings
}

// possibleReleases returns the minor releases whose program a Deployment may run; none if that is not known.
func possibleReleases(p *Pass, controller string, d *appsv1.Deployment) []uint {
	container := flux.ManagerOf(d)
	minor, isKnown := flux.ReleaseOfImage(controller, container.Image)
	switch {
	case d == nil, container.Command != nil, d.Spec.Replicas != nil && *d.Spec.Replicas == 0:
		return nil
	case p.Versions.Unconverted:
		return []uint{flux.Minor(p.Versions.To)}
	case isKnown:
		return []uint{minor}
	case container.Image != "" || p.Tree.Flux.Version == "":
		return nil
	}
	return []uint{flux.Minor(p.Tree.Flux.Version), flux.Minor(p.Tree.Flux.NewestVersion())}
}

func unknownArgument(p *Pass, o scan.Object, name string, minor uint, known []string) finding.Finding {
	gatePrefix := flux.GateFlag("")
	word, isGate := strings.CutPrefix(name, gatePrefix)
	what := "flag"
	if isGate {
		what = "feature gate"
	}
	var alike []string
	for _, option := range known {
		if other, isOtherGate := strings.CutPrefix(option, gatePrefix); isOtherGate == isGate {
			alike = append(alike, other)
		}
	}
	fix := "remove it"
	added, removed := flux.OptionHistory(flux.ControllerOf(o.GetName()), name)
	switch nearest := config.Nearest(word, alike); {
	case removed != "":
		fix = "remove it, because Flux " + removed + " has removed it"
	case added != "":
		fix = "remove it, or upgrade to Flux " + added + ", which adds it"
	case nearest != "":
		fix = "write " + nearest + ", or remove it"
	}
	f := finding.FluxArguments.Failf("%s of Flux 2.%d has no %s %s, so it would not start", o.GetName(), minor, what, word)
	at := placeOfArgument(p, o, word)
	return f.With("it is set in "+at.String()).At(at.File, at.Line).Fixf("%s", fix)
}

// placeOfArgument looks for the patch that sets an argument.
func placeOfArgument(p *Pass, o scan.Object, word string) Place {
	files := slices.Concat([]string{p.Tree.Flux.InstanceFile}, kube.Where(p.Tree.Files.Paths(), func(file string) bool {
		return p.Tree.Flux.Folder != "" && model.Within(file, p.Tree.Flux.Folder)
	}), p.Tree.Root.Inputs)
	for _, file := range files {
		if line := p.Places.OfText(file, word); line > 0 && path.Base(file) != render.ComponentsFile {
			return Place{file, line}
		}
	}
	return Place{o.File, p.Places.OfText(o.File, word)}
}
