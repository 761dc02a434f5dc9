package rules

import (
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// Permissions compares what the steps need with what RBAC gives the user.
func (Catalog) Permissions() Rule {
	return Rule{
		IDs:   []finding.ID{finding.ClusterPermissions},
		For:   Install | Rotate | Uninstall,
		Needs: Cluster,
		Run:   permissions,
	}
}

func permissions(p *Pass) finding.List {
	if p.Command == Uninstall && p.Plan.Empty() {
		return nil
	}
	answer := p.Plan.Evidence.MissingPermissions
	if answer.Err != nil {
		return one(finding.ClusterPermissions.Unknownf("could not check your permissions: %v", answer.Err))
	}
	missing := kube.DescribePermissions(answer.Value)
	// Binding a role needs the permissions that it gives, which no review of one verb shows.
	// The pods are only tried here: their ReplicaSets create them.
	forbidden := func(a plan.DryRun) bool { return kube.Classify(a.Err) == kube.NoPermission && a.GetKind() != "Pod" }
	if i := slices.IndexFunc(p.Plan.Evidence.Flux, forbidden); i >= 0 && missing == nil && p.Plan.AppliesDirectly() {
		refusal, _, _ := strings.Cut(p.Plan.Evidence.Flux[i].Err.Error(), "\n")
		missing = []string{refusal}
	}
	if missing == nil {
		return nil
	}
	return one(finding.ClusterPermissions.Isf(p.MissingAccess,
		"you do not have all the permissions that this run needs").With(missing...).
		Fixf("use a context with these permissions; a first install needs cluster-admin, " +
			"because it binds that role to Flux"))
}
