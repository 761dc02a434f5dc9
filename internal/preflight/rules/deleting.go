package rules

import (
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Deleting finds deletions that only the lack of a controller holds back.
func (Catalog) Deleting() Rule {
	return Rule{IDs: []finding.ID{finding.SyncDeleting}, For: Install | Doctor, Needs: Cluster, Run: deleting}
}

func deleting(p *Pass) finding.List { return append(pendingPrunes(p), pendingUninstalls(p)...) }

const keepFix = `to keep them: kubectl -n %s patch %s %s --type merge -p '{"metadata":{"finalizers":null}}'`

func runs(p *Pass, controller string) bool {
	return !kube.IsDown(kube.Named(p.Install.Deployments, controller))
}

func pendingUninstalls(p *Pass) (findings finding.List) {
	if runs(p, flux.Helm) || !slices.Contains(p.Plan.Choice.Components, flux.Helm) {
		return nil
	}
	for _, o := range p.Cluster.Objects.Value {
		if o.GetKind() != helmv2.HelmReleaseKind || o.GetDeletionTimestamp() == nil {
			continue
		}
		// helm-controller notes the storage namespace when it first installs, and uninstalls nothing without one.
		if r, err := kube.As[helmv2.HelmRelease](o); err == nil && !r.Spec.Suspend && r.Status.StorageNamespace != "" {
			findings = append(findings, finding.SyncDeleting.
				Failf("HelmRelease %s/%s was deleted while no controller ran; a new one would uninstall its objects",
					r.Namespace, r.Name).
				Fixf(keepFix, r.Namespace, "helmrelease", r.Name))
		}
	}
	return findings
}

func pendingPrunes(p *Pass) (findings finding.List) {
	if runs(p, flux.Kustomize) {
		return nil
	}
	for _, o := range p.Cluster.Objects.Value {
		if o.GetKind() != kustomizev1.KustomizationKind || o.GetDeletionTimestamp() == nil || kube.MadeByFluxstrap(o) {
			continue
		}
		k, err := kube.As[kustomizev1.Kustomization](o)
		if err != nil || k.Spec.Suspend || k.Status.Inventory == nil || len(k.Status.Inventory.Entries) == 0 {
			continue
		}
		if policy := k.GetDeletionPolicy(); policy == kustomizev1.DeletionPolicyOrphan ||
			policy == kustomizev1.DeletionPolicyMirrorPrune && !k.Spec.Prune {
			continue
		}
		var doomed []string
		for _, entry := range k.Status.Inventory.Entries {
			id, _ := object.ParseObjMetadata(entry.ID) // kustomize-controller wrote it
			doomed = append(doomed, ssautils.FmtObjMetadata(id))
		}
		findings = append(findings, finding.SyncDeleting.
			Failf("Kustomization %s/%s was deleted while no controller ran; a new one would delete its %s", k.Namespace, k.Name,
				finding.Count(len(doomed), "object")).
			With(finding.First(10, doomed)...).
			Fixf(keepFix, k.Namespace, "kustomization", k.Name))
	}
	return findings
}
