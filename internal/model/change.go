package model

import (
	"cmp"
	"context"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Change is what happens in a cluster that moves from one Tree to another.
type Change struct {
	// Base is the commit of the first Tree, and BaseFiles are its files.
	Base        string
	BaseFiles   Files
	Differences []Difference
	Deletions   []Deletion
	// Unseen are the releases that change, and whose objects are not known.
	Unseen []scan.Ref
	// Truncated says that the messages of some commits since Base could not be read.
	Truncated bool
}

// Deletion is an object that Flux will or may delete in a Change.
type Deletion struct {
	impact.Deletion
	// OfFlux says that the cluster stops syncing without it, and Approved that a commit message names it.
	OfFlux, Approved bool
}

// Base is the files of an earlier commit.
type Base struct {
	Files
	Commit string
	// History is called only if something is deleted.
	History func() (History, error)
}

// Compare loads a repository for a cluster that has applied an earlier Tree, and has nothing else.
// It calls load with the Kustomizations of that cluster, for Inputs.Running.
func Compare(
	ctx context.Context, base Base, before *Tree, load func([]*kustomizev1.Kustomization) (*Tree, error),
) (*Tree, *Change, error) {
	cluster := impact.Apply(before.Result)
	after, err := load(cluster.Kustomizations)
	if err != nil {
		return nil, nil, err
	}
	now := versionsOf(after, before)
	change := &Change{Base: base.Commit, BaseFiles: base.Files, Differences: differences(versionsOf(before, after), now)}
	change.Unseen = unseenUpgrades(before, after, change.Differences)
	deletions := slices.DeleteFunc(impact.Deletions(ctx, cluster, after.Result), func(d impact.Deletion) bool {
		replacement, found := now[identity(d.ID)]
		return found && replacement.GetName() != d.ID.Name && d.Via == nil
	})
	deletions = withReleases(deletions, impact.RemovedByUpgrades(before.Result, after.Result))
	if len(deletions) == 0 {
		return after, change, nil
	}
	history, err := base.History()
	approvals := approvalsIn(history.Messages)
	change.Truncated = history.Truncated
	for _, d := range deletions {
		change.Deletions = append(change.Deletions, Deletion{d, before.needsToSync(d.Object), approvals.cover(d)})
	}
	return after, change, err
}

// withReleases adds what Helm upgrades remove. An uninstall destroys data if one of its objects has data,
// so that one approval of the HelmRelease is enough.
func withReleases(deletions, byUpgrades []impact.Deletion) []impact.Deletion {
	for i, release := range deletions {
		if release.ID.GroupKind.Kind == helmv2.HelmReleaseKind && slices.ContainsFunc(deletions, func(d impact.Deletion) bool {
			return d.Data && slices.Contains(d.Follows, release.ID)
		}) {
			deletions[i].Data = true
		}
	}
	for _, removed := range byUpgrades {
		if !slices.ContainsFunc(deletions, func(d impact.Deletion) bool { return d.ID == removed.ID }) {
			deletions = append(deletions, removed)
		}
	}
	return deletions
}

// needsToSync reports whether the cluster stops syncing when an object is deleted.
func (t *Tree) needsToSync(deleted *unstructured.Unstructured) bool {
	o := scan.Object{Unstructured: deleted}
	if release, isRelease := scan.AsRelease(o); isRelease {
		return cmp.Or(release.Chart, release.Source.Name) == operator.InstanceChart
	}
	if operator.IsInstance(deleted) { // the operator uninstalls nothing for one that is suspended
		instance, err := kube.As[operator.Instance](deleted)
		return err != nil || !instance.Suspended()
	}
	root, source := t.Root.Ref(), t.SourceRef()
	kind, _ := o.DefinedKind()
	return o.Ref() == root || o.Ref() == source || o.Ref() == scan.RefTo("Namespace", "", root.Namespace) ||
		o.GetKind() == "Deployment" && o.GetNamespace() == root.Namespace && slices.Contains(flux.Core(), o.GetName()) ||
		strings.HasSuffix(kind.Group, ".fluxcd.io") && (kind.Kind == root.Kind || kind.Kind == source.Kind)
}
