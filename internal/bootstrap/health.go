package bootstrap

import (
	"context"
	"path"
	"strings"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fluxstrap/fluxstrap/internal/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// ReportGitRepoHealth waits for a fetch that was asked for after all our writes.
func (r *run) ReportGitRepoHealth(ctx context.Context, _ sync.Options, _, _ time.Duration) error {
	r.watcher = diagnose.Watch(ctx, r.Facts, r.plan.Root)
	r.watcher.NewCredential = r.plan.Credential.Why != ""
	if r.plan.ByHand() { // Run asks about the controllers last, and one that cannot start should not wait for that
		r.watcher.Controllers = r.controllers()
	}

	if revision := r.settled(); revision != "" {
		if r.unhealthy = r.watcher.AskApply(ctx, r.sync, revision); r.unhealthy != nil {
			return r.unhealthy
		}
	}

	r.Progress.Startf("waiting for source-controller to fetch")
	r.unhealthy = r.Hops.Time("fetch", func() (err error) {
		r.revision, err = r.watcher.Fetch(ctx, r.sync)
		return err
	})
	if r.unhealthy == nil {
		r.committed = true
		r.unhealthy = r.confirmOurs(ctx)
	}
	return r.unhealthy
}

// settled returns the revision that a healthy Flux has applied, if the run changed nothing and Git has no later one.
// The fetch will then bring nothing new, so the apply need not wait for it.
func (r *run) settled() string {
	root, source := r.Install.Root, r.Install.Source
	if !r.plan.Empty() || root == nil || source == nil {
		return ""
	}
	revision := diagnose.Revision(source)
	if root.Status.LastAppliedRevision != revision || !strings.HasSuffix(revision, ":"+r.Head.Commit()) ||
		!meta.IsStatusConditionTrue(root.Status.Conditions, fluxmeta.ReadyCondition) ||
		!meta.IsStatusConditionTrue(source.Status.Conditions, fluxmeta.ReadyCondition) {
		return ""
	}
	return revision
}

// confirmOurs accepts a later revision than our commit, if that still holds the files that we generated.
func (r *run) confirmOurs(ctx context.Context) error {
	if len(r.plan.Edits) == 0 || strings.HasSuffix(r.revision, r.Head.Commit()) {
		return nil
	}
	head, err := r.Git.Fetch(ctx, r.Head.Branch)
	if err != nil {
		return err
	}
	r.Head = head
	for _, file := range head.Changes(r.plan.Edits).Paths() {
		if strings.HasPrefix(path.Base(file), "gotk-") {
			return &finding.NotSyncing{Cause: finding.SyncFetch.Failf("the cluster fetched %s, in which someone has changed %s again", r.revision, file).
				Fixf("see who did with git log, and run again")}
		}
	}
	return nil
}

// ReportKustomizationHealth waits for the root to apply what was fetched.
func (r *run) ReportKustomizationHealth(ctx context.Context, _ sync.Options, _, _ time.Duration) error {
	if r.unhealthy == nil && r.plan.Pause {
		r.unhealthy = r.Kube.Resume(ctx, r.sync.Kustomization)
	}
	if r.unhealthy != nil {
		return r.unhealthy
	}
	r.Progress.Startf("waiting for kustomize-controller to apply")
	r.unhealthy = r.Hops.Time("apply", func() error {
		// The apply of a new revision, or by a new root, is fresh without asking; asking would cost a second one.
		if facts.Named(r.Install.Kustomizations, r.plan.Root.Name) == nil || len(r.plan.Edits) > 0 && !r.plan.Pause {
			return r.watcher.Wait(ctx, r.watcher.ApplyHop("apply", r.sync, r.revision))
		}
		return r.watcher.Apply(ctx, r.sync, r.revision)
	})
	return r.unhealthy
}

// ReportComponentsHealth waits for every controller to run as it was applied.
func (r *run) ReportComponentsHealth(ctx context.Context, _ install.Options, _ time.Duration) error {
	if controllers := r.controllers(); r.unhealthy == nil && controllers != nil {
		r.Progress.Startf("waiting for the controllers to roll out")
		r.unhealthy = r.watcher.Rollout(ctx, controllers)
	}
	return r.unhealthy
}

// controllers lists the plan's Deployments, but for those that the user's patches turn off.
func (r *run) controllers() []string {
	var names []string
	for _, w := range r.plan.Workloads(r.Facts, r.plan.Choice) {
		if plan.Replicas(w) > 0 {
			names = append(names, w.Deployment.Name)
		}
	}
	return names
}
