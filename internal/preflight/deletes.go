package preflight

import (
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/impact"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// deletes is the one rule that no run deletes the user's objects.
func deletes(s subject) (findings finding.List) {
	if caused := s.plan.Deletions.Caused; len(caused) > 0 {
		f := finding.PlanDeletes.Failf("after this run, Flux %s", wouldDelete(caused)).
			With(deletionLines(50, caused)...).
			Fixf("change the options so that Flux still sees their files; to delete them on purpose, add --allow %s",
				finding.PlanDeletes)
		findings = one(f)
		destroysData := slices.ContainsFunc(caused, func(d impact.Deletion) bool { return d.Data })
		if s.plan.Moves && slices.Contains(s.Config.Allow, finding.SyncTarget) && !destroysData {
			findings = findings.Waive([]finding.ID{finding.PlanDeletes})
		}
	}
	findings = append(findings, releasedDeletions(s)...)
	if waiting := slices.DeleteFunc(slices.Clone(s.plan.Deletions.Waiting), s.releases); len(waiting) > 0 {
		findings = append(findings, finding.PlanDeletes.
			Warnf("when it applies what is in Git now, Flux %s", wouldDelete(waiting)).
			With(deletionLines(50, waiting)...).
			Fixf("if that is not intended, restore their files in Git before Flux applies it"))
	}
	if err := s.Cluster.Objects.Err; err != nil && s.plan.Commits() && s.Install.Root != nil {
		findings = append(findings, finding.PlanDeletes.
			Unknownf("Kustomizations outside namespace %s were not checked for deletions: %v", s.Install.Namespace,
				err))
	}
	return findings
}

// releasedDeletions refuses a repair after which Flux applies an earlier commit that destroys data.
func releasedDeletions(s subject) finding.List {
	released := slices.DeleteFunc(slices.Clone(s.plan.Deletions.Waiting), func(d impact.Deletion) bool {
		return !s.releases(d)
	})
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
func (s subject) releases(d impact.Deletion) bool {
	if !d.Data || s.plan.Empty() {
		return false
	}
	isDown := func(name string) bool { return kube.IsDown(kube.Named(s.Install.Deployments, name)) }
	faulty := s.plan.Kind == plan.Repair || s.plan.Kind == plan.Restore || s.plan.Credential.Current.Rejected() ||
		slices.ContainsFunc(flux.Core(), isDown) || d.Retarget != "" && isDown(flux.Helm) ||
		s.Install.Source == nil || !kube.IsReady(s.Install.Source.Status.Conditions)
	for _, k := range kube.AllAs[kustomizev1.Kustomization](s.Cluster.Objects.Value, kustomizev1.KustomizationKind) {
		prunes := k.Namespace == d.By.Namespace && k.Name == d.By.Name
		if prunes && k.Spec.Suspend && !kube.SuspendedByFluxstrap(k) {
			return false // a run never resumes what a person has suspended
		}
		if root := s.Install.RootOrDefault(); prunes || k.Namespace == root.Namespace && k.Name == root.Name {
			faulty = faulty || meta.IsStatusConditionFalse(k.Status.Conditions, "Ready") || s.sourceFails(k)
		}
	}
	return faulty
}

func (s subject) sourceFails(k *kustomizev1.Kustomization) bool {
	sources := kube.AllAs[kube.Source](s.Cluster.Objects.Value, k.Spec.SourceRef.Kind)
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

func deletionLines(most int, deletions []impact.Deletion) (lines []string) {
	for _, d := range deletions {
		line := ssautils.FmtObjMetadata(d.ID)
		if notes := plan.Explain(d); notes != nil {
			line += " (" + strings.Join(notes, "; ") + ")"
		}
		lines = append(lines, line)
	}
	return finding.First(most, lines)
}
