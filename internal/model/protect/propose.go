package protect

import (
	"cmp"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Losses returns the deletions of a Change that destroy data, and that nobody has approved.
func Losses(change *model.Change) (losses []impact.Deletion) {
	for _, d := range change.Deletions {
		if d.Data && !d.Approved {
			losses = append(losses, d.Deletion)
		}
	}
	return losses
}

// A link is an owner that deletes some of its objects. Cutting it keeps them, and all that depends on them.
type link struct {
	impact.Way
	members []object.ObjMetadata
	// unknown says that it also deletes objects which are not known.
	unknown bool
}

// A search collects the links that lead to the losses of one Change.
type search struct {
	after   *model.Tree
	deleted map[object.ObjMetadata]impact.Deletion
	visited map[object.ObjMetadata]bool
	links   []*link
}

// Propose returns the next protections to try, at most one set for each owner. It returns none that has been tried.
func Propose(change *model.Change, before, after *model.Tree, tried []Protection) (next []Protection) {
	s := &search{after: after, deleted: map[object.ObjMetadata]impact.Deletion{}, visited: map[object.ObjMetadata]bool{}}
	for _, d := range change.Deletions {
		s.deleted[d.ID] = d.Deletion
	}
	for _, loss := range Losses(change) {
		switch {
		case loss.Takes != "" && s.moves(loss.ID):
			s.keep(loss.ID)
		case loss.Takes != "":
			s.cut(impact.Way{Cause: unknownCause(loss), From: loss.ID}).unknown = true
		case loss.ID.GroupKind.Kind != helmv2.HelmReleaseKind: // the objects of a release are losses themselves
			s.keep(loss.ID)
		}
	}
	// Without pruning, a Kustomization usually has no finalizer either. So that is tried first.
	slices.SortStableFunc(s.links, func(a, b *link) int { return cmp.Compare(b.Cause, a.Cause) })
	served := map[object.ObjMetadata]bool{}
	isNew := func(p Protection) bool { return !slices.ContainsFunc(tried, p.is) }
	for _, l := range s.links {
		for _, option := range l.options(before.Flux.Version) {
			if option = kube.Where(option, isNew); len(option) > 0 && !served[l.From] {
				next, served[l.From] = append(next, option...), true
			}
		}
	}
	return next
}

func unknownCause(d impact.Deletion) impact.Cause {
	switch {
	case d.ID.GroupKind.Kind == helmv2.HelmReleaseKind:
		return impact.Uninstalled
	case d.Stays():
		return impact.Pruned
	}
	return impact.Finalized
}

// moves reports whether an object is deleted although the change still has it, for another owner.
func (s *search) moves(id object.ObjMetadata) bool {
	d, isDeleted := s.deleted[id]
	isRetargeted := slices.ContainsFunc(d.Ways, func(w impact.Way) bool { return w.Cause == impact.Retargeted })
	return isDeleted && !d.Stays() && !isRetargeted && FileOf(s.after, scan.RefOfID(id)) != ""
}

// keep cuts every way in which an object is deleted. If its owner only moves, that owner is kept instead,
// which needs fewer edits and keeps its other objects too.
func (s *search) keep(id object.ObjMetadata) {
	if s.visited[id] {
		return
	}
	s.visited[id] = true
	for _, way := range s.deleted[id].Ways {
		switch way.Cause {
		case impact.Contained, impact.OwnerDeleted, impact.Reclaimed:
			s.keep(way.From)
		case impact.Finalized, impact.Uninstalled:
			if s.moves(way.From) {
				s.keep(way.From)
				continue
			}
			fallthrough
		case impact.Pruned, impact.HelmUpgrade:
			l := s.cut(way)
			l.members = append(l.members, id)
		}
	}
}

func (s *search) cut(way impact.Way) *link {
	i := slices.IndexFunc(s.links, func(l *link) bool { return l.Way == way })
	if i < 0 {
		i, s.links = len(s.links), append(s.links, &link{Way: way})
	}
	return s.links[i]
}

// options returns the ways to cut a link, the smallest first.
func (l *link) options(fluxVersion string) [][]Protection {
	owner := scan.RefOfID(l.From)
	var each []Protection
	var kinds []string
	for _, member := range l.members {
		each, kinds = append(each, annotate(scan.RefOfID(member))), append(kinds, member.GroupKind.Kind)
	}
	switch {
	case owner.Kind == helmv2.HelmReleaseKind && l.unknown:
		return [][]Protection{{keep(owner, nil), skipHooks(owner)}}
	case owner.Kind == helmv2.HelmReleaseKind:
		return [][]Protection{{keep(owner, slices.Compact(slices.Sorted(slices.Values(kinds))))}}
	case owner.Kind == operator.ResourceSetKind:
		return [][]Protection{{annotateMembers(owner)}}
	case owner.Kind != kustomizev1.KustomizationKind:
		return nil
	case l.Cause == impact.Finalized && flux.Has(fluxVersion, flux.DeletionPolicy):
		return [][]Protection{{orphan(owner)}, {stopPruning(owner)}, each}
	case l.Cause == impact.Pruned && len(each) == 1 && !l.unknown:
		return [][]Protection{each, {stopPruning(owner)}}
	}
	return [][]Protection{{stopPruning(owner)}, each}
}
