package verify

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/step"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

const (
	addSubject    = "Add a probe to verify that Flux syncs"
	removeSubject = "Remove the probe"
)

// commit pushes a ConfigMap to the cluster's path, sees it arrive, removes it, and sees it pruned.
func (p *probe) commit(ctx context.Context) (err error) {
	var before *gitrepo.Snapshot
	var added gitrepo.Edits
	add := p.change(addSubject, func(head *gitrepo.Snapshot) (_ gitrepo.Edits, err error) {
		before = head
		added, err = p.addProbe(head)
		return added, err
	})
	remove := p.change(removeSubject,
		func(head *gitrepo.Snapshot) (gitrepo.Edits, error) { return p.removeProbe(head, before, added) })

	removed := false
	defer func() {
		if head, untrusted := errors.AsType[*gitrepo.UntrustedHead](err); untrusted {
			err = p.stoppedBy(head)
		} else if rejection := (&gitrepo.Rejection{}); !removed && (len(p.Hops) > 0 || !errors.As(err, &rejection)) {
			err = errors.Join(err, p.abandon(ctx, remove))
		}
	}()
	p.awaitReceiver(ctx)
	revision, err := p.send(ctx, "push", add, "the probe")
	if err != nil {
		return err
	}
	if err := p.Hops.Time("apply", func() error { return p.awaitArrival(ctx, p.sync, revision) }); err != nil {
		return err
	}
	if revision, err = p.send(ctx, "remove", remove, "the probe's removal"); err != nil {
		return err
	}
	removed = true
	return p.Hops.Time("prune", func() error { return p.awaitPrune(ctx, revision) })
}

// stoppedBy explains a commit that someone has pushed during the probe, and that Flux rejects.
func (p *probe) stoppedBy(head *gitrepo.UntrustedHead) error {
	cause := step.Untrusted(head)
	if p.head.Has(p.layout.File(p.name + ".yaml")) {
		cause = cause.With("The probe stays in Git until then. The next verify removes it.")
	}
	return &finding.NotSyncing{Cause: cause}
}

// send pushes a change, and waits until the cluster has fetched it or something later.
func (p *probe) send(ctx context.Context, hop string, change gitrepo.Change, what string) (revision string, err error) {
	state, _ := p.watcher.State()
	stale := []string{diagnose.Revision(kube.Named(state.Sources, p.source.Name))}
	edits := change.Edits
	change.Edits = func(parent *gitrepo.Snapshot) (gitrepo.Edits, error) {
		stale = append(stale, parent.Branch+"@sha1:"+parent.Commit())
		return edits(parent)
	}

	err = p.Hops.Time(hop, func() error {
		head, err := p.Git.Push(ctx, p.head, change)
		if err == nil {
			p.head = head
			p.Progress.Changef("pushed %s as %.7s", what, head.Commit())
		}
		return err
	})
	if err != nil {
		return "", err
	}
	isFirst := p.pushed == ""
	p.pushed = cmp.Or(p.pushed, p.head.Commit())
	p.Progress.Startf("waiting for Flux to fetch the commit")
	err = p.Hops.Time("fetch", func() error {
		if isFirst && p.awaitWebhook(ctx, kube.Named(state.Sources, p.source.Name)) || p.Config.NoReconcile {
			revision, err = p.watcher.AwaitFetch(ctx, p.sync, stale...)
		} else {
			revision, err = p.watcher.Fetch(ctx, p.sync)
		}
		return err
	})
	return revision, err
}

// addProbe also clears what killed runs left.
func (p *probe) addProbe(head *gitrepo.Snapshot) (gitrepo.Edits, error) {
	folder := p.layout.Edit(head)
	for _, stray := range p.layout.Strays(head, p.name, time.Now()) {
		folder.Remove(stray)
	}
	folder.Write(render.ProbeEntry(p.name), p.manifest())
	return folder.Edits()
}

// removeProbe leaves the tree as it was before. Where listing the probe had to
// reformat the user's kustomization file, that takes the old bytes.
func (p *probe) removeProbe(head, before *gitrepo.Snapshot, added gitrepo.Edits) (gitrepo.Edits, error) {
	folder := p.layout.Edit(head)
	folder.Remove(render.ProbeEntry(p.name))
	edits, err := folder.Edits()
	list := render.Kustomization(head, p.layout.Dir())
	if err == nil && edits[list] != nil && bytes.Equal(head.Content(list), added[list]) &&
		p.layout.Strays(before, p.name, time.Now()) == nil {
		edits[list] = before.Content(list)
	}
	return edits, err
}

// abandon takes the probe out of Git after a failure or an interrupt. Flux prunes it when it can.
func (p *probe) abandon(ctx context.Context, remove gitrepo.Change) error {
	ctx, cancel := finding.CleanupContext(ctx)
	defer cancel()
	head, err := p.Git.Fetch(ctx, p.head.Branch) // a push that was cut short may have landed
	if err == nil {
		p.head, err = p.Git.Push(ctx, head, remove)
	}
	if err != nil {
		return fmt.Errorf("the probe may still be in Git; the next verify will remove it: %w", err)
	}
	if p.head.Commit() != head.Commit() {
		p.Progress.Changef("pushed the probe's removal as %.7s", p.head.Commit())
		_, _ = p.Kube.Reconcile(ctx, p.sync.SourceKind, p.sync.Source) // only to spare the interval
	}
	return nil
}

// awaitPrune waits until the root has applied the removal, and the ConfigMap is gone.
func (p *probe) awaitPrune(ctx context.Context, revision string) error {
	const prune = "kustomize.toolkit.fluxcd.io/prune"
	p.Progress.Startf("waiting for the probe to be pruned")
	left := p.arrived()
	kept := left != nil && (!p.root.Spec.Prune || left.Labels[prune] == kustomizev1.DisabledValue ||
		left.Annotations[prune] == kustomizev1.DisabledValue)

	hop := p.watcher.ApplyHop("prune the probe", p.sync, revision)
	applied := hop.Check
	hop.Check = func(state diagnose.State) diagnose.Status {
		status := applied(state)
		status.Done = status.Done && (kept || p.arrived() == nil)
		return status
	}
	if err := p.watcher.Wait(ctx, hop); err != nil || !kept {
		return err
	}
	if err := client.IgnoreNotFound(p.Kube.Delete(ctx, left)); err != nil {
		return fmt.Errorf("deleting the probe, which Flux is set not to prune: %w", err)
	}
	p.Reason += "; pruning is off, so fluxstrap deleted the probe itself"
	return nil
}
