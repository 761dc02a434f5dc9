package model

import (
	"cmp"
	"context"
	"path"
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
	Rejections  []impact.Rejection
	Unknown     []impact.Unknown
	// Outdated are the builds of earlier commits that stand for those which fail in the base.
	Outdated []scan.Build
	// Truncated and Behind are as in History.
	Truncated, Behind bool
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
	// Parent returns the commit before this one, or nil if the clone has none. It may be nil itself.
	Parent func() *Base
}

// Compare loads a repository for a cluster that has applied an earlier Tree, and has nothing else.
// It calls load with the Kustomizations of that cluster, for Inputs.Running.
func Compare(
	ctx context.Context, base Base, before *Tree, load func([]*kustomizev1.Kustomization) (*Tree, error),
) (*Tree, *Change, error) {
	cluster, err := before.applied(ctx)
	if err != nil {
		return nil, nil, err
	}
	after, err := load(cluster.Kustomizations)
	if err != nil {
		return nil, nil, err
	}
	now := versionsOf(after, before)
	change := &Change{Base: base.Commit, BaseFiles: base.Files, Differences: differences(versionsOf(before, after), now)}
	change.Outdated = kube.Where(before.Builds(), func(b scan.Build) bool { return b.EarlierCommit != "" })
	predicted := impact.Predict(ctx, cluster, after.State())
	change.Rejections = predicted.Rejections
	change.Unknown = slices.Concat(predicted.Unknown, newRootSource(before, after), changedBrokenBuilds(before, after))
	deletions := slices.DeleteFunc(predicted.Deletions, func(d impact.Deletion) bool {
		replacement, found := now[scan.WithoutHash(d.ID)]
		return found && replacement.GetName() != d.ID.Name && d.Via == nil
	})
	change.Differences = withoutHidden(change.Differences, before, after, deletions)
	markReleasesWithData(deletions)
	deletions = append(deletions, droppedFromBrokenBuilds(before, after)...)
	if len(deletions) == 0 {
		return after, change, nil
	}
	history, err := base.History()
	approvals := approvalsIn(history.Messages)
	change.Truncated, change.Behind = history.Truncated, history.Behind
	for _, d := range deletions {
		change.Deletions = append(change.Deletions,
			Deletion{d, !d.Stays() && before.needsToSync(d.Object), approvals.cover(d)})
	}
	return after, change, err
}

// applied returns the cluster that Flux would make of the Tree. It also builds the Kustomizations that charts and
// ResourceSets bring, each of which may bring more.
func (t *Tree) applied(ctx context.Context) (impact.Before, error) {
	const maxRounds = 8
	state, result, built := t.State(), *t.Result, len(t.Builds())
	state.Result = &result
	for round := 1; ; round++ {
		cluster := impact.Apply(state)
		if len(cluster.Kustomizations) == built || round == maxRounds {
			return cluster, nil
		}
		in := t.inputs
		in.Running, built = cluster.Kustomizations, len(cluster.Kustomizations)
		more, err := Load(ctx, t.Files, t.Start, in)
		if err != nil {
			return cluster, err
		}
		result.Live, result.FromLive = more.Live, more.FromLive
	}
}

// newRootSource notices that the cluster is told to read other files than those that are compared.
func newRootSource(before, after *Tree) []impact.Unknown {
	was, now := before.Source, after.Source
	isSameRepository := was.Spec.URL == now.Spec.URL || SameName(was.Spec.URL, now.Spec.URL)
	if before.Root.Err != nil || isSameRepository && scan.RevisionOf(was) == scan.RevisionOf(now) {
		return nil
	}
	return []impact.Unknown{{In: after.SourceRef().ID(), What: "the files at its new URL or ref"}}
}

// State returns what a prediction reads of the Tree.
func (t *Tree) State() impact.State {
	return impact.State{Result: t.Result, Flux: t.Flux.Version, Instance: t.Flux.Instance}
}

// markReleasesWithData says that an uninstall destroys data if one of its objects has data, so that one approval of
// the HelmRelease is enough.
func markReleasesWithData(deletions []impact.Deletion) {
	for i, release := range deletions {
		hasData := func(d impact.Deletion) bool { return d.Data && slices.Contains(d.Follows, release.ID) }
		if release.ID.GroupKind.Kind == helmv2.HelmReleaseKind && slices.ContainsFunc(deletions, hasData) {
			deletions[i].Data = true
		}
	}
}

// needsToSync reports whether the cluster stops syncing when an object is deleted.
func (t *Tree) needsToSync(deleted *unstructured.Unstructured) bool {
	if deleted == nil {
		return false
	}
	o := scan.Object{Unstructured: deleted}
	if release, isRelease := scan.AsRelease(o); isRelease {
		return cmp.Or(release.Chart, release.Source.Name, path.Base(release.URL)) == operator.InstanceChart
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
