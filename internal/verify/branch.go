package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// branch sends the probe through a throwaway branch, source and Kustomization.
// That works even while the root is stalled, so the passive probe follows.
func (p *probe) branch(ctx context.Context) error {
	err := p.branchTrip(ctx)
	if rejection := (&gitrepo.Rejection{}); errors.As(err, &rejection) && len(p.Hops) == 0 {
		return refuse("the Git host rejects a push to branch "+p.name+": "+rejection.Reason, "allow branches "+
			"named fluxstrap-probe-*; or "+passiveFix)
	} else if err != nil {
		ctx, cancel := finding.CleanupContext(ctx)
		defer cancel()
		// No waiting now: the controller that would finish the deletion may be what failed.
		return errors.Join(err, p.delete(ctx, p.branchRoot()), p.deleteSourceAndBranch(ctx))
	}
	return p.passive(ctx, &p.Hops)
}

func (p *probe) branchTrip(ctx context.Context) error {
	// The branch contains only the probe: with Flux's files in it, deleting its Kustomization would prune Flux.
	var head *gitrepo.Snapshot
	err := p.Hops.Time("push", func() (err error) {
		head, err = p.Git.Push(ctx, p.Git.Empty(p.name), p.change(addSubject, func(*gitrepo.Snapshot) (gitrepo.Edits, error) {
			return gitrepo.Edits{"probe.yaml": p.manifest()}, nil
		}))
		return err
	})
	if err != nil {
		return err
	}
	p.Progress.Changef("pushed the probe to branch %s", p.name)

	root := p.branchRoot()
	sync, revision := diagnose.SyncOf(root), ""
	err = p.Hops.Time("fetch", func() (err error) {
		if err = p.create(ctx, p.branchSource(head.Commit())); err == nil {
			revision, err = p.watcher.AwaitFetch(ctx, sync, "")
		}
		return err
	})
	if err != nil {
		return err
	}
	err = p.Hops.Time("apply", func() error {
		if err := p.create(ctx, root); err != nil {
			return err
		}
		return p.awaitArrival(ctx, sync, revision)
	})
	if err != nil {
		return err
	}
	return p.Hops.Time("prune", func() error { return p.clearBranch(ctx) })
}

func (p *probe) objectMeta(like metav1.Object) metav1.ObjectMeta {
	labels := map[string]string{flux.ManagedByLabel: kube.Manager}
	if shard, sharded := like.GetLabels()[flux.ShardLabel]; sharded {
		labels[flux.ShardLabel] = shard
	}
	return metav1.ObjectMeta{Name: p.name, Namespace: like.GetNamespace(), Labels: labels}
}

// branchSource fetches as the root's source does. It checks no signature, so it is pinned to our commit.
func (p *probe) branchSource(commit string) *sourcev1.GitRepository {
	like := p.source.Spec
	return &sourcev1.GitRepository{ObjectMeta: p.objectMeta(p.source), Spec: sourcev1.GitRepositorySpec{
		URL: like.URL, SecretRef: like.SecretRef, Provider: like.Provider, ServiceAccountName: like.ServiceAccountName,
		ProxySecretRef: like.ProxySecretRef, Timeout: like.Timeout, Interval: metav1.Duration{Duration: time.Hour},
		Reference: &sourcev1.GitRepositoryRef{Branch: p.name, Commit: commit},
	}}
}

// branchRoot applies with the root's service account, since under lockdown one with none may do nothing.
func (p *probe) branchRoot() *kustomizev1.Kustomization {
	return &kustomizev1.Kustomization{ObjectMeta: p.objectMeta(p.root), Spec: kustomizev1.KustomizationSpec{
		SourceRef: kustomizev1.CrossNamespaceSourceReference{
			Kind: sourcev1.GitRepositoryKind, Namespace: p.root.Spec.SourceRef.Namespace, Name: p.name,
		},
		Prune: true, ServiceAccountName: p.root.Spec.ServiceAccountName, Interval: metav1.Duration{Duration: time.Hour},
	}}
}

func (p *probe) branchLeft() bool {
	return slices.Contains(p.head.Branches, p.name) ||
		kube.Named(p.Install.Kustomizations, p.name) != nil || kube.Named(p.Install.GitRepositories, p.name) != nil
}

// clearBranch removes a branch probe, this run's or a killed one's: the Kustomization, which prunes, and then the rest.
func (p *probe) clearBranch(ctx context.Context) error {
	if err := p.delete(ctx, p.branchRoot()); err != nil {
		return err
	}
	gone := func(actor string, done func(diagnose.State) bool) error {
		return p.watcher.Wait(ctx,
			diagnose.Hop{Name: "prune the probe", Actor: actor, Check: func(state diagnose.State) diagnose.Status {
				return diagnose.Status{Done: done(state), Seen: p.name + " is still being deleted"}
			}})
	}
	err := gone(flux.Kustomize,
		func(s diagnose.State) bool { return kube.Named(s.Kustomizations, p.name) == nil && p.arrived() == nil })
	if err == nil {
		err = p.deleteSourceAndBranch(ctx)
	}
	if err != nil {
		return err
	}
	return gone(flux.Source, func(s diagnose.State) bool { return kube.Named(s.Sources, p.name) == nil })
}

func (p *probe) deleteSourceAndBranch(ctx context.Context) error {
	if err := p.delete(ctx, p.branchSource("")); err != nil {
		return err
	}
	if err := p.Git.DeleteBranch(ctx, p.name); err != nil {
		return fmt.Errorf("deleting branch %s: %w", p.name, err)
	}
	return nil
}

func (p *probe) create(ctx context.Context, object client.Object) error {
	// The name is new for each probe, so an object that exists is from a request whose answer was lost.
	if err := p.Kube.Create(ctx, object, client.FieldOwner(kube.Manager)); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating the probe's objects: %w", err)
	}
	return nil
}

// delete looks first, so that a caller with no right to delete is not stopped where there is nothing to delete.
func (p *probe) delete(ctx context.Context, object client.Object) error {
	err := p.Kube.Get(ctx, client.ObjectKeyFromObject(object), object)
	if err == nil {
		err = p.Kube.Delete(ctx, object)
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the probe's objects: %w", err)
	}
	return nil
}
