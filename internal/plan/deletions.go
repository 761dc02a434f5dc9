package plan

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Deletions are the objects that Flux will or may delete.
type Deletions struct {
	// Caused are the user's objects that are deleted because of this run.
	Caused []impact.Deletion
	// Waiting are the user's objects that commits in Git delete anyway, as soon as Flux applies them.
	Waiting []impact.Deletion
	// Unknown are the changes that Flux has not applied yet, and whose objects are not known.
	Unknown []impact.Unknown
	// others are Flux's own objects, and those that another check reports.
	others []impact.Deletion
}

// deletionsOf compares the inventories with the tree after the run.
// It does the same with the tree as Git has it now, to tell which deletions the run itself causes.
func deletionsOf(ctx context.Context, r *run, p *Plan) (deletions Deletions, err error) {
	if p.Tree == nil || r.state.Cluster.Err != nil {
		return deletions, nil
	}
	live := r.state.Kustomizations()
	if source := p.Tree.SourceRef(); source.Kind != sourcev1.GitRepositoryKind { // its artifact may differ from Git
		if len(live) > 0 && (p.Moves || isHeldBack(p)) {
			deletions.Unknown = []impact.Unknown{{In: p.Tree.Root.Ref().ID(), What: "the files of " + source.String()}}
		}
		return deletions, nil
	}
	for i, k := range live {
		// A root that fluxstrap suspends and applies never reconciles the new commit with its old spec.
		if suspends(r, p) && k.Namespace == p.Root.Namespace && k.Name == p.Root.Name {
			live[i] = k.DeepCopy()
			live[i].Spec = p.Root.Spec
		}
	}
	before := impact.Before{
		Cluster: r.Contents, DryRun: r.API.DryRun, Flux: r.state.Install.Version(),
		Kustomizations: live, Releases: impact.ReleasesAmong(r.state.Cluster.Objects.Value),
	}
	if p.Operator != nil {
		before.Instance = p.Operator.Live
	}
	predict := func(tree *model.Tree, isHead bool) (impact.Prediction, error) {
		if mayReleaseChanges(r, p) {
			if tree, err = tree.WithCharts(ctx, installedCharts{r.Previews, before.Releases}); err != nil {
				return impact.Prediction{}, err
			}
		}
		wanted := tree.State()
		if isHead {
			wanted.Commit = p.Base.Commit()
		}
		return impact.Predict(ctx, before, wanted), nil
	}
	predicted, err := predict(p.Tree, !p.Moves && !p.Commits())
	if err != nil {
		return deletions, err
	}
	after := predicted.Deletions
	if mayReleaseChanges(r, p) {
		deletions.Unknown = slices.Concat(predicted.Unknown, redirected(r, p))
	}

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
		if predicted, err = predict(tree, false); err != nil { // as the first, it looks at every update
			return deletions, err
		}
		anyway = predicted.Deletions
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

// redirected returns the Kustomizations whose source cannot be read from here, and is to fetch something else.
func redirected(r *run, p *Plan) (unknown []impact.Unknown) {
	address := func(o *unstructured.Unstructured) []any {
		spec, _ := o.Object["spec"].(map[string]any)
		return []any{spec["url"], spec["ref"], spec["ignore"], spec["bucketName"]}
	}
	live, changed := map[scan.Ref]*unstructured.Unstructured{}, map[scan.Ref]bool{}
	for _, o := range r.state.Cluster.Objects.Value {
		live[scan.RefOf(o)] = o
	}
	for _, o := range p.Tree.Objects() {
		if was := live[o.Ref()]; was != nil && !o.Encrypted {
			changed[o.Ref()] = !reflect.DeepEqual(address(was), address(o.Unstructured))
		}
	}
	for _, b := range p.Tree.Builds() {
		if source := scan.SourceOf(b.Kustomization); b.SourceUnknown && changed[source] && live[b.Ref()] != nil {
			unknown = append(unknown, impact.Unknown{In: b.Ref().ID(), What: "the files of " + source.String()})
		}
	}
	return unknown
}

// mayReleaseChanges reports whether Flux may apply changes to the user's objects because of the run.
// Only then is it worth fetching the charts.
func mayReleaseChanges(r *run, p *Plan) bool {
	isBehind := func(k *kustomizev1.Kustomization) bool {
		return r.state.Install.Source != nil && kube.SourceKey(k).Name == r.state.Install.Source.Name &&
			!strings.HasSuffix(k.Status.LastAppliedRevision, p.Base.Commit())
	}
	return p.Moves || changesArtifact(p) || isHeldBack(p) && slices.ContainsFunc(r.state.Kustomizations(), isBehind)
}

// isHeldBack reports whether the run repairs something that may have kept Flux from applying commits.
func isHeldBack(p *Plan) bool {
	return p.Kind != Update || p.Credential.Current.Rejected() || p.Credential.Why != ""
}

// installedCharts renders only the releases that the cluster has, since no other can lose an object.
type installedCharts struct {
	model.Charts
	releases []impact.Release
}

func (c installedCharts) Preview(ctx context.Context, r chart.Release, cluster chart.Cluster) (*chart.Preview, error) {
	isThis := func(live impact.Release) bool { return live.GetNamespace() == r.Namespace && live.GetName() == r.Name }
	if !slices.ContainsFunc(c.releases, isThis) {
		return &chart.Preview{Err: chart.ErrNotCached}, nil
	}
	return c.Charts.Preview(ctx, r, cluster)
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
	return !ofFlux && labels[render.ProbeLabel] == "" && !isRemade(d)
}

// isRemade reports whether nothing is lost with an object: a controller has made it, or Flux creates it again.
func isRemade(d impact.Deletion) bool {
	generated := len(d.Via) > 0 && d.Object != nil && kube.IsGenerated(d.Object)
	return !d.Data && (generated || d.Cause == impact.Recreated)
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
		if listed[d.ID] || unseen || isRemade(d) {
			continue
		}
		changes = append(changes,
			step.Change{Action: "prune", Subject: ssautils.FmtObjMetadata(d.ID), Details: explain(d)})
	}
	return changes
}

// explain says why an object is deleted, if it does not simply leave a build.
func explain(d impact.Deletion) (notes []string) {
	switch {
	case d.Cause != impact.Pruned || len(d.Via) > 0 || d.Volume != "":
		notes = append(notes, d.Reason())
	case !d.Certain:
		notes = append(notes, "may be deleted")
	}
	if d.Unread != nil {
		notes = append(notes, "could not be read in full: "+d.Unread.Error())
	}
	return notes
}
