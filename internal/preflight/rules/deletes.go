package rules

import (
	"fmt"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// Deletes is the one rule that no change and no run deletes the user's objects unasked.
func (Catalog) Deletes() Rule {
	return Rule{
		IDs: []finding.ID{finding.PlanDeletesFlux, finding.PlanDeletes},
		For: Check | Install | Doctor | Rotate,
		Run: deletes,
	}
}

func deletes(p *Pass) finding.List {
	switch {
	case p.Change != nil:
		return deletedByChange(p.Change)
	case !p.HasCluster() || p.Cluster.Err != nil || p.Install.Err != nil:
		return nil
	case p.Command == Rotate: // a leaked key must go, whatever else waits in Git
		return releasedDeletions(p)
	}
	return deletedByRun(p)
}

func deletedByChange(change *model.Change) (findings finding.List) {
	var ofFlux, data, others, replaced, approved []impact.Deletion
	for _, d := range change.Deletions {
		switch {
		case d.Approved:
			approved = append(approved, d.Deletion)
		case d.OfFlux:
			ofFlux = append(ofFlux, d.Deletion)
		case d.Data:
			data = append(data, d.Deletion)
		case d.Cause == impact.Recreated: // force is there for this
			replaced = append(replaced, d.Deletion)
		default:
			others = append(others, d.Deletion)
		}
	}
	const keep = "to keep an object, first merge the annotation kustomize.toolkit.fluxcd.io/prune: disabled on it, " +
		"or helm.sh/resource-policy: keep if it is from a chart"
	lines := func(deletions []impact.Deletion) []string { return deletionLines(len(deletions), deletions) }
	refuse := func(f finding.Finding, deletions []impact.Deletion, fix string) {
		f = f.With(lines(deletions)...).With("If that is intended, add this to the message of a commit:").
			With(model.TrailersFor(deletions)...)
		for _, b := range change.Outdated {
			f = f.With(fmt.Sprintf("%s does not build in the base, so it is compared with commit %.7s.",
				b.Ref(), b.EarlierCommit))
		}
		if change.Behind {
			f = f.With("The base has commits that your branch lacks, and what they added counts as deleted. " +
				"Rebase your branch, or merge the base into it, and check again.")
		}
		if change.Truncated {
			f = f.With("This clone is shallow, so the messages of some commits since the base were not read. " +
				"In a GitHub job, set fetch-depth: 0 on actions/checkout.")
		}
		findings = append(findings, f.Fixf("%s", fix))
	}
	if ofFlux != nil {
		refuse(finding.PlanDeletesFlux.Failf("this change makes Flux delete itself"), ofFlux,
			"restore Flux's files and their entries in kustomization.yaml; to remove Flux, use fluxstrap uninstall; "+
				"to move to the Flux Operator, merge the FluxInstance first, and then run fluxstrap install --force")
	}
	if data != nil {
		command := fmt.Sprintf("to keep the data, run fluxstrap check --base %.12s --protect protect.patch, "+
			"and merge that patch first", change.Base)
		fix := WaysToKeep(data)
		if slices.ContainsFunc(data, func(d impact.Deletion) bool { return WaysToKeep([]impact.Deletion{d}) == "" }) {
			fix = strings.TrimSuffix(command+"; "+fix, "; ")
		}
		refuse(finding.PlanDeletes.Failf("%s, which can destroy data", willDelete(data)), data, fix)
	}
	if replaced != nil {
		findings = append(findings, finding.PlanDeletes.
			Passf("Flux replaces %s, as force permits", finding.Count(len(replaced), "object")).With(lines(replaced)...))
	}
	if others != nil {
		findings = append(findings, finding.PlanDeletes.Warnf("%s", willDelete(others)).With(lines(others)...).Fixf(keep))
	}
	if approved != nil {
		findings = append(findings,
			finding.PlanDeletes.Passf("%s, as a commit message approves", willDelete(approved)).With(lines(approved)...))
	}
	return findings
}

// WaysToKeep says what to do about the deletions that no mark or policy prevents. It is empty if there are none.
func WaysToKeep(deletions []impact.Deletion) string {
	var ways []string
	for _, d := range deletions {
		switch {
		case d.Cause == impact.Recreated:
			ways = append(ways, "restore the field, or turn force off; "+
				"to change the field, add an object with a new name, and copy the data")
		case d.Cause == impact.HelmHook:
			ways = append(ways,
				"set spec.upgrade.disableHooks: true in the HelmRelease, or use a chart in which it is no hook")
		case d.Cause == impact.ScaledDown:
			ways = append(ways, "set persistentVolumeClaimRetentionPolicy.whenScaled: Retain in the StatefulSet")
		case len(d.Via) > 0 && d.Via[0].GroupKind.Kind == operator.Kind:
			ways = append(ways, "keep the component and the sync of the FluxInstance until nothing needs them")
		}
	}
	return strings.Join(unique(ways), "; ")
}

func willDelete(deletions []impact.Deletion) string {
	certain := len(slices.DeleteFunc(slices.Clone(deletions), func(d impact.Deletion) bool { return !d.Certain }))
	switch {
	case certain == 0:
		return "Flux may delete " + finding.Count(len(deletions), "object")
	case certain < len(deletions):
		return fmt.Sprintf("Flux will delete %s, and may delete %d more", finding.Count(certain, "object"),
			len(deletions)-certain)
	}
	return "Flux will delete " + finding.Count(certain, "object")
}

func deletedByRun(p *Pass) (findings finding.List) {
	if caused := p.Plan.Deletions.Caused; len(caused) > 0 {
		f := finding.PlanDeletes.Failf("after this run, Flux %s", wouldDelete(caused)).
			With(deletionLines(50, caused)...).
			Fixf("change the options so that Flux still sees their files; to delete them on purpose, add --allow %s",
				finding.PlanDeletes)
		findings = one(f)
		// A Kustomization that the user may not list can have anything in its inventory.
		destroysData := p.Cluster.Objects.Err != nil ||
			slices.ContainsFunc(caused, func(d impact.Deletion) bool { return d.Data })
		if p.Plan.Moves && slices.Contains(p.Config.Allow, finding.SyncTarget) && !destroysData {
			findings = findings.Waive([]finding.ID{finding.PlanDeletes})
		}
	}
	findings = append(findings, releasedDeletions(p)...)
	waiting := kube.Where(p.Plan.Deletions.Waiting, func(d impact.Deletion) bool { return !releases(p, d) })
	if len(waiting) > 0 {
		findings = append(findings, finding.PlanDeletes.
			Warnf("when it applies what is in Git now, Flux %s", wouldDelete(waiting)).
			With(deletionLines(50, waiting)...).
			Fixf("if that is not intended, restore their files in Git before Flux applies it"))
	}
	findings = append(findings, unknownChanges(p, finding.PlanDeletes, p.Plan.Deletions.Unknown)...)
	if err := p.Cluster.Objects.Err; err != nil && (p.Plan.Commits() || p.Plan.Moves) && p.Install.Root != nil {
		findings = append(findings, finding.PlanDeletes.
			Unknownf("Kustomizations outside namespace %s were not checked for deletions: %v", p.Install.Namespace,
				err))
	}
	return findings
}

// releasedDeletions refuses a repair after which Flux applies an earlier commit that destroys data.
func releasedDeletions(p *Pass) finding.List {
	released := kube.Where(p.Plan.Deletions.Waiting, func(d impact.Deletion) bool { return releases(p, d) })
	if len(released) == 0 {
		return nil
	}
	return one(finding.PlanDeletes.
		Failf("Flux is behind Git; once this run repairs it, it %s, which can destroy data", wouldDelete(released)).
		With(deletionLines(50, released)...).
		Fixf("restore their files in Git, and run again; to delete them on purpose, add --allow %s", finding.PlanDeletes))
}

// releases reports whether a deletion of data is held back by a fault that the run may repair.
// A Flux that works would carry it out within one interval, with or without the run.
func releases(p *Pass, d impact.Deletion) bool {
	if !d.Data || p.Plan.Empty() {
		return false
	}
	isDown := func(name string) bool { return kube.IsDown(kube.Named(p.Install.Deployments, name)) }
	byHelm := d.Cause == impact.Retargeted || d.Cause == impact.HelmUpgrade
	repairs := slices.Contains([]plan.Kind{plan.Repair, plan.Move, plan.Restore}, p.Plan.Kind)
	faulty := repairs || p.Plan.Credential.Current.Rejected() ||
		slices.ContainsFunc(flux.Core(), isDown) || byHelm && isDown(flux.Helm) ||
		p.Install.Source == nil || !kube.IsReady(p.Install.Source.Status.Conditions)
	for _, k := range kube.AllAs[kustomizev1.Kustomization](p.Cluster.Objects.Value, kustomizev1.KustomizationKind) {
		prunes := k.Namespace == d.By.Namespace && k.Name == d.By.Name
		if prunes && k.Spec.Suspend && !kube.SuspendedByFluxstrap(k) {
			return false // a run never resumes what a person has suspended
		}
		if root := p.Install.RootOrDefault(); prunes || k.Namespace == root.Namespace && k.Name == root.Name {
			faulty = faulty || apimeta.IsStatusConditionFalse(k.Status.Conditions, "Ready") || sourceFails(p, k)
		}
	}
	return faulty
}

func sourceFails(p *Pass, k *kustomizev1.Kustomization) bool {
	sources := kube.AllAs[kube.Source](p.Cluster.Objects.Value, k.Spec.SourceRef.Kind)
	return slices.ContainsFunc(sources, func(source *kube.Source) bool {
		key := types.NamespacedName{Namespace: source.Namespace, Name: source.Name}
		return key == kube.SourceKey(k) && !kube.IsReady(source.Status.Conditions)
	})
}

func wouldDelete(deletions []impact.Deletion) string {
	verb := "may delete "
	if slices.ContainsFunc(deletions, func(d impact.Deletion) bool { return d.Certain }) {
		verb = "would delete "
	}
	return verb + finding.Count(len(deletions), "object") + " of yours"
}
