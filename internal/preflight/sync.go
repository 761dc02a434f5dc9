package preflight

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

func suspended(s subject) (findings finding.List) {
	const fix = "someone suspended it on purpose; when it is safe to continue, run: flux resume %s %s -n %s"
	if root := s.Install.Root; root != nil && root.Spec.Suspend && !kube.SuspendedByFluxstrap(root) {
		findings = append(findings, finding.SyncSuspended.Failf("Kustomization %s is suspended", root.Name).
			Fixf(fix, "kustomization", root.Name, root.Namespace))
	}
	if source := s.Install.Source; source != nil && source.Spec.Suspend {
		findings = append(findings, finding.SyncSuspended.Failf("%s %s is suspended", source.Kind, source.Name).
			Fixf(fix, "source git", source.Name, source.Namespace))
	}
	return findings
}

// leftSuspended finds a root that an unfinished run suspended. Only install resumes it.
func leftSuspended(s subject) finding.List {
	if root := s.Install.Root; root != nil && kube.SuspendedByFluxstrap(root) {
		return one(finding.SyncSuspended.Failf("Kustomization %s is suspended, "+
			"by a run of fluxstrap that did not finish", root.Name).
			Fixf("run that command again, or fluxstrap install"))
	}
	return nil
}

// installed checks that there is a sync to work on, and that it is the one that the user named, if any.
func installed(s subject) finding.List {
	in := &s.Install
	switch {
	case in.Root == nil:
		return one(finding.FluxInstalled.Failf("there is no Kustomization in namespace %s, so Flux syncs nothing",
			in.Namespace).
			Fixf("run fluxstrap install; if Flux runs somewhere else, set --context and --namespace"))
	case in.Source == nil:
		return one(finding.FluxInstalled.Failf("Kustomization %s refers to %s, which does not exist", in.Root.Name,
			in.Root.Spec.SourceRef.String()).
			Fixf("run fluxstrap install --repo OWNER/NAME to restore it"))
	}
	return sameTarget(s)
}

// sameTarget refuses to work on a cluster that follows another repository, branch or path than the user specified.
func sameTarget(s subject) finding.List {
	source, root := s.Install.Source, s.Install.Root
	otherRepo := source != nil && !s.Config.Source.IsZero() && !s.Target.Is(source.Spec.URL)
	otherBranch := source != nil && s.Config.Branch != "" &&
		!slices.Contains([]string{"", s.Config.Branch}, render.Branch(source))
	if otherRepo || otherBranch || root != nil && s.Target.Path != render.Path(root) {
		return one(s.otherTarget(s.Target.Path).
			Fixf("check the context; to use the cluster's own repository, branch and path, leave those options out"))
	}
	return nil
}

func target(s subject) finding.List {
	root := s.Install.Root
	if s.plan.Moves {
		f := s.otherTarget(s.plan.Layout.Path)
		if caused := s.plan.Deletions.Caused; len(caused) > 0 {
			f = f.With("Flux would delete:").With(deletionLines(15, caused)...)
		}
		return one(f.Fixf("check the context and the options; to move the cluster on purpose, add --allow %s",
			finding.SyncTarget))
	}
	// A root under another name is not replaced, so two would apply the path.
	if root == nil || root.Name == s.Install.Namespace || s.plan.Kind == plan.Update ||
		render.Path(root) != s.plan.Layout.Path {
		return nil
	}
	if root.Status.LastAppliedRevision == "" {
		return one(finding.SyncTarget.Warnf("Kustomization %s, which has never applied anything, "+
			"is not needed after this run", root.Name).
			Fixf("delete it and its source, %s", root.Spec.SourceRef.Name))
	}
	return one(finding.SyncTarget.Failf("Kustomization %s applies this path already, "+
		"and two Kustomizations would compete for the same objects", root.Name).
		Fixf("set prune: false on it and delete it, which keeps the workloads; or use another --path"))
}

func (s subject) otherTarget(path string) finding.Finding {
	return finding.SyncTarget.Failf("the cluster syncs from a different repository, "+
		"branch or path than you specified").
		With("current:   "+s.followed(),
			fmt.Sprintf("requested: %s %s %s", s.Target.Repo, s.Target.Branch, render.Dotted(path)))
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
	switch pin := s.plan.AwaitedPin(&s.Install); {
	case !s.plan.Commits() && pin != "":
		return one(finding.SyncFollows.Warnf("branch %s has Flux %s, but the cluster syncs from %s, which has Flux %s",
			s.Target.Branch, s.plan.Components.Version, pin, s.Install.Version()).
			Fixf("%s", step.HowToRelease(pin, s.plan.Commit.Base.Commit())))
	case !s.plan.Commits():
		return nil
	case render.Pin(s.plan.Source) != "":
		return one(finding.SyncFollows.Failf("the cluster syncs from %s, so it would never see a commit on %s",
			render.Pin(s.plan.Source), s.Target.Branch).
			Fixf("to push the commit anyway, add --allow %s; then make a tag on it, as for your other changes, "+
				"and run again", finding.SyncFollows))
	case s.plan.Evidence.Trust.CommitRejected && s.Config.PullRequest:
		return one(finding.SyncFollows.Warnf("the source verifies signatures, " +
			"so a merge that it does not trust would stop the sync").
			Fixf("merge with a commit that one of its keys has signed"))
	case s.plan.Evidence.Trust.CommitRejected:
		return one(finding.SyncFollows.Failf("the source verifies signatures, " +
			"and a commit that it does not trust would stop the sync").
			Fixf("sign with one of its keys: --gpg-key-ring or --ssh-signing-key-file"))
	}
	return nil
}
