package preflight

import (
	"fmt"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/upgrade"
)

// absentCRDs returns the kinds that the controllers own or watch and that the cluster does not serve as they need.
func (s subject) absentCRDs() []flux.Kind {
	planned := upgrade.APIsOf(s.plan.CRDs())
	return slices.DeleteFunc(flux.KindsFor(s.plan.Choice.Components), func(kind flux.Kind) bool {
		crd := s.Cluster.CRD(kind.CRD())
		needed := planned.Stored(kind.GroupKind).Version
		return !kind.In(s.plan.Components.Version) ||
			crd != nil && (needed == "" || apihelpers.HasServedCRDVersion(crd, needed))
	})
}

func (s subject) neededBy(kinds []flux.Kind) (lines []string) {
	for _, kind := range kinds {
		users := slices.DeleteFunc(append([]string{kind.Owner}, kind.Watchers...), func(c string) bool { return !slices.Contains(s.plan.Choice.Components, c) })
		lines = append(lines, fmt.Sprintf("%s, needed by %s", kind.CRD(), strings.Join(users, ", ")))
	}
	return lines
}

func crdsPresent(s subject) finding.List {
	absent := s.absentCRDs()
	unplanned := slices.DeleteFunc(slices.Clone(absent), func(kind flux.Kind) bool { return kube.Named(s.plan.CRDs(), kind.CRD()) != nil })
	switch {
	case len(s.plan.Objects) == 0:
		return nil
	case s.Cluster.CRDs.Err != nil:
		return one(finding.CRDPresent.Unknownf("could not read the CRDs: %v", s.Cluster.CRDs.Err))
	case len(unplanned) > 0:
		return one(finding.CRDPresent.Failf("a controller would crash, "+
			"because it needs a CRD that is neither in the cluster nor in the manifests").
			With(s.neededBy(unplanned)...).
			Fixf("restore it in %s, or remove the patch that deletes it", s.plan.Layout.Dir()))
	case len(s.Cluster.CRDs.Value) == 0:
		return one(finding.CRDPresent.Passf("all %d CRDs that the controllers need will be installed", len(absent)))
	case len(absent) > 0:
		return one(finding.CRDPresent.Passf("%s will be installed", finding.Count(len(absent), "missing or outdated CRD")).With(s.neededBy(absent)...))
	}
	return one(finding.CRDPresent.Passf("all CRDs that the controllers need are installed"))
}

func crdsInstalled(s subject) finding.List {
	if absent := s.absentCRDs(); s.Cluster.CRDs.Err == nil && len(absent) > 0 {
		return one(finding.CRDPresent.Failf("a controller cannot start without a CRD that is missing or outdated").With(s.neededBy(absent)...).
			Fixf("run fluxstrap install to restore it and restart the pod"))
	}
	return crdsPresent(s)
}

// crdsInUse guards against the worst of re-runs: a CRD that goes takes its objects with it.
func crdsInUse(s subject) finding.List {
	if len(s.plan.Dropped) == 0 {
		return nil
	}
	const fix = "keep the controller, or delete these objects first, while it still runs"
	if err := s.Cluster.Objects.Err; err != nil {
		return one(finding.CRDInUse.Failf("cannot check whether removing %s would delete objects: %v",
			flux.Short(s.plan.Dropped), err).Fixf(fix))
	}
	var lost []string
	for _, o := range s.Cluster.Objects.Value {
		if kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind()); slices.Contains(s.plan.Dropped, kind.Owner) && !kube.MadeByFluxstrap(o) {
			lost = append(lost, ssautils.FmtUnstructured(o))
		}
	}
	if lost == nil {
		return nil
	}
	return one(finding.CRDInUse.Failf("removing the controller %s would delete %s", flux.Short(s.plan.Dropped),
		finding.Count(len(lost), "object")).With(finding.First(10, lost)...).Fixf(fix))
}
