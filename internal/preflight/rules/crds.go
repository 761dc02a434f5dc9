package rules

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/manifests/upgrade"
)

// CRDs checks that the cluster has, or will get, the CRDs that the controllers need.
func (Catalog) CRDs() Rule {
	return Rule{IDs: []finding.ID{finding.CRDPresent}, For: Install | Doctor, Needs: Cluster, Run: crds}
}

func crds(p *Pass) finding.List {
	switch {
	case p.Command == Doctor:
		return crdsInstalled(p)
	case p.Plan.Operator != nil: // the operator brings them
		return nil
	}
	return crdsPresent(p)
}

// absentCRDs returns the kinds that the controllers own or watch and that the cluster does not serve as they need.
func absentCRDs(p *Pass) []flux.Kind {
	planned := upgrade.APIsOf(p.Plan.CRDs())
	return slices.DeleteFunc(flux.KindsFor(p.Plan.Choice.Components), func(kind flux.Kind) bool {
		crd := p.Cluster.CRD(kind.CRD())
		needed := planned.Stored(kind.GroupKind).Version
		return !kind.In(p.Plan.Components.Version) ||
			crd != nil && (needed == "" || apihelpers.HasServedCRDVersion(crd, needed))
	})
}

func neededBy(p *Pass, kinds []flux.Kind) (lines []string) {
	for _, kind := range kinds {
		users := slices.DeleteFunc(append([]string{kind.Owner}, kind.Watchers...),
			func(c string) bool { return !slices.Contains(p.Plan.Choice.Components, c) })
		lines = append(lines, fmt.Sprintf("%s, needed by %s", kind.CRD(), strings.Join(users, ", ")))
	}
	return lines
}

func crdsPresent(p *Pass) finding.List {
	absent := absentCRDs(p)
	unplanned := slices.DeleteFunc(slices.Clone(absent),
		func(kind flux.Kind) bool { return kube.Named(p.Plan.CRDs(), kind.CRD()) != nil })
	switch {
	case len(p.Plan.Objects) == 0:
		return nil
	case p.Cluster.CRDs.Err != nil:
		return one(finding.CRDPresent.Unknownf("could not read the CRDs: %v", p.Cluster.CRDs.Err))
	case len(unplanned) > 0:
		return one(finding.CRDPresent.Failf("a controller would crash, "+
			"because it needs a CRD that is neither in the cluster nor in the manifests").
			With(neededBy(p, unplanned)...).
			Fixf("restore it in %s, or remove the patch that deletes it", p.Plan.Layout.Dir()))
	case len(p.Cluster.CRDs.Value) == 0:
		return one(finding.CRDPresent.Passf("all %d CRDs that the controllers need will be installed", len(absent)))
	case len(absent) > 0:
		return one(finding.CRDPresent.Passf("%s will be installed", finding.Count(len(absent), "missing or outdated CRD")).
			With(neededBy(p, absent)...))
	}
	return one(finding.CRDPresent.Passf("all CRDs that the controllers need are installed"))
}

func crdsInstalled(p *Pass) finding.List {
	if absent := absentCRDs(p); p.Cluster.CRDs.Err == nil && len(absent) > 0 {
		return one(finding.CRDPresent.Failf("a controller cannot start without a CRD that is missing or outdated").
			With(neededBy(p, absent)...).
			Fixf("run fluxstrap install to restore it and restart the pod"))
	}
	return crdsPresent(p)
}
