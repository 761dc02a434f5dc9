package rules

import (
	"fmt"

	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Admission judges the dry runs of Flux's objects and pods.
func (Catalog) Admission() Rule {
	return Rule{IDs: []finding.ID{finding.ClusterAdmission}, For: Install, Needs: Cluster, Run: admission}
}

func admission(p *Pass) finding.List {
	var refusals []string
	var refused, unasked int
	for _, a := range p.Plan.Evidence.Flux {
		switch kube.Classify(a.Err) {
		case kube.Denied, kube.Malformed, kube.Immutable:
			refused++
			refusals = append(refusals, fmt.Sprintf("%s: %v", ssautils.FmtUnstructured(a.Unstructured), a.Err))
		case kube.Unanswered, kube.NoSuchKind, kube.NoPermission:
			unasked++
		case kube.Accepted:
		}
	}
	switch asked := len(p.Plan.Evidence.Flux); {
	case refused > 0:
		return one(finding.ClusterAdmission.Failf("the cluster would reject %d of Flux's objects", refused).
			With(finding.First(2, refusals)...).
			Fixf("change that webhook or policy, exempt Flux from it, or patch the object to comply; " +
				"to change an immutable field, delete the object first"))
	case unasked > 0 || p.Plan.Evidence.PodsUntried:
		return one(finding.ClusterAdmission.Unknownf("%d of Flux's objects pass a dry run; "+
			"the others can be tested only after the install has started", asked-unasked).AsMinor())
	case asked > 0:
		return one(finding.ClusterAdmission.Passf("the cluster accepts Flux's objects in a dry run"))
	}
	return nil
}
