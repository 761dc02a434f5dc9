package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/impact"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/render"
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

// liveKustomizations returns those of all namespaces, or of Flux's if the user may see no others.
func (p *planner) liveKustomizations() []*kustomizev1.Kustomization {
	if p.state.Cluster.Objects.Err != nil {
		return slices.Clone(p.state.Install.Kustomizations)
	}
	return kube.AllAs[kustomizev1.Kustomization](p.state.Cluster.Objects.Value, kustomizev1.KustomizationKind)
}

// predictDeletions compares the inventories with the tree after the run.
// It does the same with the tree as Git has it now, to tell which deletions the run itself causes.
func (p *planner) predictDeletions(ctx context.Context) error {
	if p.Tree == nil || p.state.Cluster.Err != nil {
		return nil
	}
	live := p.liveKustomizations()
	for i, k := range live {
		// A root that fluxstrap suspends and applies never reconciles the new commit with its old spec.
		if p.suspends() && k.Namespace == p.Root.Namespace && k.Name == p.Root.Name {
			live[i] = k.DeepCopy()
			live[i].Spec = p.Root.Spec
		}
	}
	before := impact.Before{
		Cluster: p.read, Kustomizations: live, Releases: impact.ReleasesAmong(p.state.Cluster.Objects.Value),
	}
	after := impact.Deletions(ctx, before, p.Tree)

	anyway := after
	if p.Moves || p.changesArtifact() {
		anyway = nil
	} else if p.Commits() && slices.ContainsFunc(after, p.belongsToUser) {
		source, root := p.state.Install.Managed()
		tree, err := p.scan(ctx, p.Commit.Base, p.scanOptions(cmp.Or(source, p.Source), cmp.Or(root, p.Root)))
		if err != nil {
			return err
		}
		before.Kustomizations = p.liveKustomizations()
		anyway = impact.Deletions(ctx, before, tree)
	}

	certainAnyway := certainties(anyway)
	for _, d := range after {
		certain, waiting := certainAnyway[d.ID]
		switch {
		case !p.belongsToUser(d):
			p.Deletions.others = append(p.Deletions.others, d)
		case !waiting || d.Certain && !certain:
			p.Deletions.Caused = append(p.Deletions.Caused, d)
		case render.Pin(p.Source) == "" && (d.Certain || !d.Unseen):
			p.Deletions.Waiting = append(p.Deletions.Waiting, d)
		}
	}
	return nil
}

func certainties(deletions []impact.Deletion) map[object.ObjMetadata]bool {
	certain := map[object.ObjMetadata]bool{}
	for _, d := range deletions {
		certain[d.ID] = d.Certain
	}
	return certain
}

// belongsToUser leaves out Flux's own objects, those that Kubernetes generates, and those that crd.in-use reports.
func (p *planner) belongsToUser(d impact.Deletion) bool {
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
func (p *planner) prunes() (changes []step.Change) {
	listed := map[object.ObjMetadata]bool{}
	for _, part := range p.droppedParts() {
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
			step.Change{Action: "prune", Subject: ssautils.FmtObjMetadata(d.ID), Details: Explain(d)})
	}
	return changes
}

// Explain says why an object is deleted, if it does not simply leave a build.
func Explain(d impact.Deletion) (notes []string) {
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
