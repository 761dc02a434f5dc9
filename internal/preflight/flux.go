package preflight

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

func fluxVersion(s subject) finding.List {
	have, wanted := s.plan.Installed.Components, s.plan.Components.Version
	switch {
	case have != nil && flux.Older(wanted, have.Version):
		origin := s.Config.Origin("version")
		if s.Config.Version == "" {
			origin = s.Config.Origin("flux-binary")
		}
		return one(finding.FluxDowngrade.Failf("%s asks for Flux %s, but %s is installed", origin, wanted, have.Version).
			Fixf("raise or remove that version; to go back on purpose, add --allow %s", finding.FluxDowngrade))
	case flux.Minor(wanted) > flux.Minor(flux.DefaultVersion) && s.plan.Edits[s.plan.Layout.File(render.ComponentsFile)] != nil && s.Config.FluxBinary == "":
		return one(finding.FluxVersion.Warnf("Flux %s is newer than the generator built into fluxstrap (%s)", wanted, flux.DefaultVersion).
			Fixf("update fluxstrap, or let that version's own CLI write the file with --flux-binary"))
	}
	return nil
}

// foreign keeps fluxstrap from fighting another manager, or a second Flux, over the same CRDs.
func foreign(s subject) finding.List {
	var parts []metav1.Object
	for _, d := range s.Cluster.Controllers {
		if !slices.Contains(flux.Core(), d.Name) {
			continue
		}
		if d.Namespace != s.Install.Namespace && len(s.Install.Deployments) == 0 {
			return one(finding.FluxForeign.Failf("Flux runs in namespace %s, not %s", d.Namespace, s.Install.Namespace).Fixf("add --namespace %s", d.Namespace))
		}
		parts = append(parts, d)
	}
	for _, crd := range s.Cluster.CRDs.Value {
		parts = append(parts, crd)
	}
	for _, part := range parts {
		// What Flux applies from Git may carry any label that the user's build adds.
		if manager := part.GetLabels()[flux.ManagedByLabel]; manager != "" && manager != "flux" && part.GetLabels()[flux.OwnerNameLabel] == "" {
			return one(finding.FluxForeign.Failf("this Flux is managed by %s, as the labels of %s say", manager, part.GetName()).
				Fixf("keep managing it there (doctor and verify work with it); or stop that tool, and take it over with --force"))
		}
	}
	return nil
}

func suspended(s subject) (findings finding.List) {
	const fix = "someone stopped it on purpose; when the reason is gone, run: flux resume %s %s -n %s"
	if root := s.Install.Root; root != nil && root.Spec.Suspend && !cluster.Paused(root) {
		findings = append(findings, finding.SyncSuspended.Failf("Kustomization %s is suspended", root.Name).Fixf(fix, "kustomization", root.Name, root.Namespace))
	}
	if source := s.Install.Source; source != nil && source.Spec.Suspend {
		findings = append(findings, finding.SyncSuspended.Failf("%s %s is suspended", source.Kind, source.Name).Fixf(fix, "source git", source.Name, source.Namespace))
	}
	return findings
}

// installed checks that there is a sync to work on, and that it is the one that the user named, if any.
func installed(s subject) finding.List {
	in, t := &s.Install, &s.Target
	switch {
	case in.Root == nil:
		return one(finding.FluxInstalled.Failf("namespace %s holds no Kustomization, so Flux syncs nothing", in.Namespace).
			Fixf("run fluxstrap install; if Flux is elsewhere, name its place with --context and --namespace"))
	case in.Source == nil:
		return one(finding.FluxInstalled.Failf("Kustomization %s reads %s, which does not exist", in.Root.Name, in.Root.Spec.SourceRef.String()).
			Fixf("fluxstrap install --repo OWNER/NAME puts it back"))
	case !s.Config.Source.IsZero() && !t.Is(in.Source.Spec.URL),
		s.Config.Branch != "" && !slices.Contains([]string{"", s.Config.Branch}, render.Branch(in.Source)),
		t.Path != render.Path(in.Root):
		return one(finding.SyncTarget.Failf("the cluster follows something other than what is named: %s", s.followed()).
			Fixf("check the context; or leave repository, branch and path out, to take the cluster's own"))
	}
	return nil
}

func target(s subject) finding.List {
	root := s.Install.Root
	if s.plan.Repoints {
		f := finding.SyncTarget.Failf("the cluster follows something else").
			With("now:   "+s.followed(), fmt.Sprintf("asked: %s %s %s", s.Target.Repo, s.Target.Branch, render.Dotted(s.plan.Layout.Path)))
		if len(s.plan.Pruned) > 0 {
			f = f.With("Flux would delete:").With(first(15, s.plan.Pruned)...)
		}
		return one(f.Fixf("check the context and the options; to move the cluster on purpose, add --allow %s", finding.SyncTarget))
	}
	// A root under another name is not replaced, so two would apply the path.
	if root == nil || root.Name == s.Install.Namespace || s.plan.Kind == plan.Update || render.Path(root) != s.plan.Layout.Path {
		return nil
	}
	if root.Status.LastAppliedRevision == "" {
		return one(finding.SyncTarget.Warnf("Kustomization %s, which has never applied anything, is not needed after this run", root.Name).
			Fixf("delete it and its source, %s", root.Spec.SourceRef.Name))
	}
	return one(finding.SyncTarget.Failf("Kustomization %s applies this path already, and the two would take its objects from each other", root.Name).
		Fixf("set prune: false on it and delete it, which leaves the workloads; or name another --path"))
}

func (s subject) followed() string {
	text := "no source"
	if source := s.Install.Source; s.Install.FromGit() {
		text = source.Spec.URL + " " + cmp.Or(render.Pin(source), render.Branch(source))
	} else if source != nil {
		text = source.Kind + " " + source.Spec.URL
	}
	if s.Install.Root != nil {
		text += " " + render.Dotted(render.Path(s.Install.Root))
	}
	return text
}

// follows refuses a commit that the cluster would never take, or that would stop its sync.
func follows(s subject) finding.List {
	switch {
	case len(s.plan.Edits) == 0:
		return nil
	case render.Pin(s.plan.Source) != "":
		return one(finding.SyncFollows.Failf("the cluster follows %s, so it would never see a commit on %s", render.Pin(s.plan.Source), s.Target.Branch).
			Fixf("see the change with --dry-run --allow %s, and release it as you do any other", finding.SyncFollows))
	case s.plan.Answers.Unsigned && s.Config.PullRequest:
		return one(finding.SyncFollows.Warnf("the source verifies signatures, so a merge that it does not trust would stop the sync").
			Fixf("merge with a commit that one of its keys has signed"))
	case s.plan.Answers.Unsigned:
		return one(finding.SyncFollows.Failf("the source verifies signatures, and a commit that it does not trust would stop the sync").
			Fixf("sign with one of its keys: --gpg-key-ring or --ssh-signing-key-file"))
	}
	return nil
}

// deleting finds deletions that only the lack of a controller holds back.
func deleting(s subject) finding.List { return all(pendingPrunes, pendingUninstalls)(s) }

const keepFix = `to keep them: kubectl -n %s patch %s %s --type merge -p '{"metadata":{"finalizers":null}}'`

func (s subject) runs(controller string) bool {
	d := facts.Named(s.Install.Deployments, controller)
	return d != nil && !plan.Down(d)
}

func pendingUninstalls(s subject) (findings finding.List) {
	if s.runs(flux.Helm) || !slices.Contains(s.plan.Choice.Components, flux.Helm) {
		return nil
	}
	for _, o := range s.Cluster.Objects.Value {
		if o.GetKind() != helmv2.HelmReleaseKind || o.GetDeletionTimestamp() == nil {
			continue
		}
		// helm-controller notes the storage namespace when it first installs, and uninstalls nothing without one.
		if r, err := cluster.As[helmv2.HelmRelease](o); err == nil && !r.Spec.Suspend && r.Status.StorageNamespace != "" {
			findings = append(findings, finding.SyncDeleting.Failf("HelmRelease %s/%s was deleted while no controller ran; a new one would uninstall its objects", r.Namespace, r.Name).
				Fixf(keepFix, r.Namespace, "helmrelease", r.Name))
		}
	}
	return findings
}

func pendingPrunes(s subject) (findings finding.List) {
	if s.runs(flux.Kustomize) {
		return nil
	}
	for _, o := range s.Cluster.Objects.Value {
		if o.GetKind() != kustomizev1.KustomizationKind || o.GetDeletionTimestamp() == nil || o.GetLabels()[flux.ManagedByLabel] == cluster.Manager {
			continue
		}
		k, err := cluster.As[kustomizev1.Kustomization](o)
		if err != nil || k.Spec.Suspend || k.Status.Inventory == nil || len(k.Status.Inventory.Entries) == 0 {
			continue
		}
		if policy := k.GetDeletionPolicy(); policy == kustomizev1.DeletionPolicyOrphan || policy == kustomizev1.DeletionPolicyMirrorPrune && !k.Spec.Prune {
			continue
		}
		var doomed []string
		for _, entry := range k.Status.Inventory.Entries {
			id, _ := object.ParseObjMetadata(entry.ID) // kustomize-controller wrote it
			doomed = append(doomed, ssautils.FmtObjMetadata(id))
		}
		findings = append(findings, finding.SyncDeleting.Failf("Kustomization %s/%s was deleted while no controller ran; a new one would delete its %s", k.Namespace, k.Name, finding.Count(len(doomed), "object")).
			With(first(10, doomed)...).
			Fixf(keepFix, k.Namespace, "kustomization", k.Name))
	}
	return findings
}

// drift compares Flux's own objects with Git.
func drift(s subject) finding.List {
	var drifted []string
	var unseen error
	for _, o := range s.plan.Changed() {
		switch {
		case o.Err != nil:
			unseen = o.Err
		case o.Live == nil:
			drifted = append(drifted, o.String()+" is missing")
		default:
			drifted = append(drifted, o.String()+" differs")
		}
	}
	switch {
	case s.plan.Scan == nil || s.plan.Scan.Root.Objects == nil:
		return one(finding.FluxDrift.Unknownf("the cluster was not compared with Git, whose build is not at hand"))
	case drifted != nil:
		return one(finding.FluxDrift.Warnf("Flux's objects in the cluster are not as Git describes them").With(first(10, drifted)...).Fixf("fluxstrap install mends them"))
	case unseen != nil:
		return one(finding.FluxDrift.Unknownf("some of Flux's objects could not be compared with Git: %v", unseen))
	}
	return one(finding.FluxDrift.Passf("Flux's objects are as Git describes them"))
}
