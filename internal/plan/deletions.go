package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Deletions are the objects that Flux will or may delete.
type Deletions struct {
	// Caused are the user's objects that are deleted because of this run.
	Caused []impact.Deletion
	// Waiting are the user's objects that commits in Git delete anyway, as soon as Flux applies them.
	Waiting []impact.Deletion
	// others are Flux's own objects, and those that another check reports.
	others []impact.Deletion
}

// deletionsOf compares the inventories with the tree after the run.
// It does the same with the tree as Git has it now, to tell which deletions the run itself causes.
func deletionsOf(ctx context.Context, r *run, p *Plan) (deletions Deletions, err error) {
	if p.Tree == nil || r.state.Cluster.Err != nil || p.Tree.SourceRef().Kind != sourcev1.GitRepositoryKind {
		return deletions, nil
	}
	live := r.state.Kustomizations()
	for i, k := range live {
		// A root that fluxstrap suspends and applies never reconciles the new commit with its old spec.
		if suspends(r, p) && k.Namespace == p.Root.Namespace && k.Name == p.Root.Name {
			live[i] = k.DeepCopy()
			live[i].Spec = p.Root.Spec
		}
	}
	before := impact.Before{
		Cluster: r.Contents, Kustomizations: live, Releases: impact.ReleasesAmong(r.state.Cluster.Objects.Value),
	}
	after := impact.Deletions(ctx, before, p.Tree.Result)

	isUsers := func(d impact.Deletion) bool { return belongsToUser(p, d) }
	anyway := after
	if p.Moves || changesArtifact(p) {
		anyway = nil
	} else if p.Commits() && slices.ContainsFunc(after, isUsers) {
		source, ks := r.state.Install.Managed()
		root := model.Root{Kustomization: cmp.Or(ks, p.Root), Source: cmp.Or(source, p.Source), Version: p.Components.Version}
		tree, err := model.Load(ctx, p.Base, root, desire.InputsOf(&p.Desired, r.state, r.Cluster))
		if err != nil {
			return deletions, err
		}
		before.Kustomizations = r.state.Kustomizations()
		anyway = impact.Deletions(ctx, before, tree.Result)
	}

	certainAnyway := map[object.ObjMetadata]bool{}
	for _, d := range anyway {
		certainAnyway[d.ID] = d.Certain
	}
	for _, d := range after {
		certain, waiting := certainAnyway[d.ID]
		switch {
		case !isUsers(d):
			deletions.others = append(deletions.others, d)
		case !waiting || d.Certain && !certain:
			deletions.Caused = append(deletions.Caused, d)
		case render.Pin(p.Source) == "" && (d.Certain || !d.Unseen):
			deletions.Waiting = append(deletions.Waiting, d)
		}
	}
	return deletions, nil
}

// belongsToUser leaves out Flux's own objects, those that Kubernetes generates, and those that crd.in-use reports.
func belongsToUser(p *Plan, d impact.Deletion) bool {
	ofDroppedCRD := slices.ContainsFunc(flux.Kinds(), func(kind flux.Kind) bool {
		return slices.Contains(p.Dropped, kind.Owner) && len(d.Via) > 0 && d.Via[0].Name == kind.CRD()
	})
	if d.Object == nil || ofDroppedCRD {
		return !ofDroppedCRD
	}
	labels := d.Object.GetLabels()
	ofFlux := labels[manifestgen.PartOfLabelKey] == manifestgen.PartOfLabelValue &&
		labels[manifestgen.InstanceLabelKey] == p.Layout.Namespace
	return !ofFlux && labels[render.ProbeLabel] == "" && (len(d.Via) == 0 || !kube.IsGenerated(d.Object))
}

// prunes describes what Flux deletes, except what a step deletes too.
func prunes(r *run, p *Plan) (changes []step.Change) {
	listed := map[object.ObjMetadata]bool{}
	for _, part := range droppedParts(r, p) {
		listed[object.UnstructuredToObjMetadata(part)] = true
	}
	for _, d := range slices.Concat(p.Deletions.Caused, p.Deletions.Waiting, p.Deletions.others) {
		unseen := !d.Certain && slices.ContainsFunc(p.Deletions.others, func(o impact.Deletion) bool {
			return o.ID == d.ID
		})
		if listed[d.ID] || unseen || len(d.Via) > 0 && d.Object != nil && kube.IsGenerated(d.Object) {
			continue
		}
		changes = append(changes,
			step.Change{Action: "prune", Subject: ssautils.FmtObjMetadata(d.ID), Details: explain(d)})
	}
	return changes
}

// explain says why an object is deleted, if it does not simply leave a build.
func explain(d impact.Deletion) (notes []string) {
	if !d.Certain {
		notes = append(notes, "may be deleted")
	}
	if d.Retarget != "" {
		notes = append(notes, "its release is uninstalled, because "+d.Retarget)
	}
	if len(d.Via) > 0 {
		var chain []string
		for _, id := range d.Via {
			chain = append(chain, ssautils.FmtObjMetadata(id))
		}
		notes = append(notes, "together with "+strings.Join(chain, " → "))
	}
	if d.Unread != nil {
		notes = append(notes, "could not be read in full: "+d.Unread.Error())
	}
	return notes
}
