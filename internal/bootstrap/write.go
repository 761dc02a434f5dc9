package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// push makes the run's one commit.
func (r *run) push(ctx context.Context) error {
	p := r.plan
	if len(p.Edits) == 0 {
		return nil
	}
	r.Progress.Startf("pushing to %s", r.Target.Branch)
	head, err := r.Git.Push(ctx, p.Head, gitrepo.Change{Author: r.Author, Message: p.Message(r.Facts), Edits: func(head *gitrepo.Snapshot) (gitrepo.Edits, error) {
		inPath := func(file string) bool { return p.Layout.Path == "." || strings.HasPrefix(file, p.Layout.Path+"/") }
		if slices.ContainsFunc(head.Differences(p.Head), inPath) {
			return nil, ErrStale
		}
		return p.Edits, nil
	}})

	var rejection *gitrepo.Rejection
	switch {
	case errors.As(err, &rejection):
		return finding.Refuse(finding.RepoProtected.Failf("%s rejected the push to %s", r.Target.Repo.Host, r.Target.Branch).
			With(rejection.Remote...).With(rejection.Reason).
			Fixf("add --pull-request, or use a token that may push there; for a rule on signatures add --gpg-key-ring or --ssh-signing-key-file, for one on messages --commit-message"))
	case err != nil:
		return err
	}
	r.Head, r.committed = head, true
	r.Progress.Changef("pushed %.7s to %s", head.Commit(), head.Branch)
	return nil
}

func (r *run) migrate(ctx context.Context) error {
	for _, crd := range r.plan.Migrate {
		if err := r.Kube.Migrate(ctx, crd); err != nil {
			return err
		}
		r.Progress.Changef("migrated the stored %s", crd.Name)
	}
	return nil
}

// apply applies those of the changed objects that keep accepts.
func (r *run) apply(ctx context.Context, what string, keep func(*plan.Object) bool) error {
	changed := slices.DeleteFunc(r.plan.Changed(), func(o *plan.Object) bool { return !keep(o) })
	if len(changed) == 0 {
		return nil
	}
	if err := r.adopt(ctx, changed); err != nil {
		return err
	}
	objects := make([]*unstructured.Unstructured, len(changed))
	for i, o := range changed {
		objects[i] = o.Unstructured
	}

	r.Progress.Startf("applying %s", what)
	ctx, cancel := context.WithTimeout(ctx, r.Config.Timeout)
	defer cancel()
	err := r.Kube.Apply(ctx, objects)
	switch answer := cluster.Classify(err); {
	case answer == cluster.Denied, answer == cluster.Malformed:
		return &finding.NotSyncing{Cause: finding.ClusterAdmission.Failf("the cluster rejects one of Flux's objects").With(err.Error()).
			Fixf("mend or exempt the webhook or policy that is named, and run again")}
	case err != nil:
		return err
	}
	r.Progress.Changef("applied %s (%s)", what, finding.Count(len(objects), "object"))
	return nil
}

// adopt frees the fields that the flux CLI set, on the objects that lose some.
func (r *run) adopt(ctx context.Context, objects []*plan.Object) error {
	return cluster.ForEach(objects, func(_ int, o *plan.Object) error {
		if len(o.Leftovers) == 0 {
			return nil
		}
		return r.Kube.Adopt(ctx, o.Unstructured)
	})
}

// freeRoom stops the dropped controllers before any new pod is made, which might otherwise evict a user's.
func (r *run) freeRoom(ctx context.Context) error {
	deployments := r.dropped("Deployment")
	if len(deployments) == 0 {
		return nil
	}
	r.Progress.Startf("stopping %s", flux.Short(r.plan.Dropped))
	if err := r.Kube.Stop(ctx, deployments, r.Config.Timeout); err != nil {
		return err
	}
	r.Progress.Changef("removed %s", flux.Short(r.plan.Dropped))
	return r.Kube.ClearFinalizers(ctx, r.plan.Forget)
}

// removeDropped deletes what Flux has not pruned. The ServiceAccounts go last: the next run knows an unfinished removal by them.
func (r *run) removeDropped(ctx context.Context) error {
	accounts := r.dropped("ServiceAccount")
	others := slices.DeleteFunc(slices.Clone(r.plan.Remove), func(o *unstructured.Unstructured) bool { return slices.Contains(accounts, o) })
	if err := r.Kube.Remove(ctx, others); err != nil {
		return err
	}
	return r.Kube.Remove(ctx, accounts)
}

func (r *run) dropped(kind string) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(r.plan.Remove), func(o *unstructured.Unstructured) bool { return o.GetKind() != kind })
}

func (r *run) restart(ctx context.Context) error {
	return cluster.ForEach(r.plan.Restart, func(_ int, pod *corev1.Pod) error {
		if err := client.IgnoreNotFound(r.Kube.Delete(ctx, pod)); err != nil {
			return fmt.Errorf("restarting %s: %w", pod.Name, err)
		}
		r.Progress.Changef("restarted %s", pod.Labels["app"])
		return nil
	})
}
