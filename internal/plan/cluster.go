package plan

import (
	"context"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// planCluster works out what changes in the cluster, and who applies it.
func (p *Plan) planCluster(ctx context.Context, f *facts.Facts) {
	if !p.Drafted() {
		return
	}
	p.compare(ctx, f)
	// A field that Git no longer has shows as no difference, and may be what keeps a controller down.
	for _, o := range p.Objects {
		if d := facts.Named(f.Install.Deployments, o.GetName()); o.GetKind() == "Deployment" && o.Action == Keep && !isIgnoredByFlux(o.Live) && d != nil && facts.Down(d) && *d.Spec.Replicas > 0 {
			o.Action = Change
		}
	}
	p.Kind = p.kind(f)
	if root := facts.Named(f.Install.Kustomizations, p.Layout.Namespace); root != nil && p.ByHand() {
		justMerged := f.Config.PullRequest && len(p.Changed()) > 0 && !strings.HasSuffix(root.Status.LastAppliedRevision, p.Head.Commit())
		p.Pause = len(p.Edits) > 0 || justMerged || p.Repoints || cluster.SuspendedByFluxstrap(root)
	}
	p.planRemovals(f)
	p.removeInputs(ctx, f)

	for _, crd := range p.CRDs() {
		if live := f.Cluster.CRD(crd.Name); live != nil && dropsVersion(live, crd) {
			p.Migrate = append(p.Migrate, live)
		}
	}
	// A pod that crashed for want of a CRD or a right would otherwise sit out its back-off, of up to five minutes.
	if slices.ContainsFunc(p.Changed(), func(o *Object) bool { return o.GetKind() != "Deployment" }) && p.ByHand() {
		p.Restart = slices.DeleteFunc(slices.Clone(f.Install.Pods), func(pod *corev1.Pod) bool {
			return !slices.Contains(p.Choice.Components, pod.Labels["app"]) ||
				!slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready && c.RestartCount > 0 })
		})
	}
	p.Pruned = p.pruned(f)
}

func (p *Plan) kind(f *facts.Facts) Kind {
	root := facts.Named(f.Install.Kustomizations, p.Layout.Namespace)
	switch {
	case !p.Installed.InGit():
		return Install
	case root == nil:
		return Restore
	case root.Status.LastAppliedRevision == "", f.Install.Source == nil, p.Repoints, cluster.SuspendedByFluxstrap(root):
		return Repair
	}
	for _, name := range flux.Core() {
		if facts.Down(facts.Named(f.Install.Deployments, name)) {
			return Repair
		}
	}
	// With no commit to explain it, any difference is damage; with one, so is the lack of what Git had before.
	for _, o := range p.Objects {
		if o.Action != Keep && len(p.Edits) == 0 || o.Action == Create && render.Find(p.Installed.Objects, o.GetKind(), o.GetName()) != nil {
			return Repair
		}
	}
	return Update
}

// planRemovals lists the objects of the controllers that go. Flux prunes only what
// it has applied, which leaves out all that `flux install` put there.
func (p *Plan) planRemovals(f *facts.Facts) {
	var had []string
	if p.Installed.Components != nil {
		had = p.Installed.Components.Components
	}
	for _, part := range f.Cluster.Parts.Value {
		// The ServiceAccount goes last, so it also tells of a removal that was cut short.
		if part.GetKind() == "ServiceAccount" && sizing.Named(f.Config.Sizing) {
			had = append(slices.Clone(had), part.GetName())
		}
	}
	p.Dropped = flux.Without(flux.Sorted(had), p.Choice.Components)

	for _, part := range f.Cluster.Parts.Value {
		owner := part.GetLabels()[flux.OwnerNameLabel]
		goes := slices.Contains(p.Dropped, part.GetLabels()[flux.ComponentLabel]) ||
			part.GetKind() == "NetworkPolicy" && strings.HasPrefix(part.GetName(), "allow-") && f.Config.NetworkPolicy != nil
		if goes && (owner == "" || owner == p.Root.Name) && render.Find(p.Wanted(), part.GetKind(), part.GetName()) == nil {
			p.Remove = append(p.Remove, part)
		}
	}
	for _, o := range f.Cluster.Objects.Value {
		if kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind()); ours(o) && slices.Contains(p.Dropped, kind.Owner) {
			p.Forget = append(p.Forget, o)
		}
	}
}

// CRDs returns the definitions among the plan's objects.
func (p *Plan) CRDs() []*apiextensionsv1.CustomResourceDefinition {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, o := range p.Objects {
		if o.crd == nil && ssautils.IsCRD(o.Unstructured) {
			o.crd, _ = cluster.As[apiextensionsv1.CustomResourceDefinition](o.Unstructured) // its dry run names the fault
		}
		if o.crd != nil {
			crds = append(crds, o.crd)
		}
	}
	return crds
}

// typed converts the objects of one kind. One that does not convert is left out, for its dry run to name.
func typed[T any](objects []*unstructured.Unstructured, kind string) []*T {
	var all []*T
	for _, o := range objects {
		if o.GetKind() != kind {
			continue
		}
		if converted, err := cluster.As[T](o); err == nil {
			all = append(all, converted)
		}
	}
	return all
}

// dropsVersion reports whether next lacks a version that objects may be stored or managed at.
func dropsVersion(live, next *apiextensionsv1.CustomResourceDefinition) bool {
	return slices.ContainsFunc(live.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		_, err := apihelpers.GetSchemaForVersion(next, v.Name)
		return err != nil
	})
}

// pruned lists what the root has applied and will no longer build.
func (p *Plan) pruned(f *facts.Facts) []string {
	root := facts.Named(f.Install.Kustomizations, p.Layout.Namespace)
	if root == nil || root.Status.Inventory == nil || !p.Root.Spec.Prune || p.Scan.Root.Err != nil || p.Scan.Root.Unknown != "" {
		return nil
	}
	stays := map[object.ObjMetadata]bool{}
	for _, o := range p.Scan.Root.Objects {
		id := object.UnstructuredToObjMetadata(o.Unstructured)
		stays[id] = true
		id.Namespace = "" // kustomize gives a namespace to kinds that it does not know to have none
		stays[id] = true
	}
	for _, o := range p.Remove {
		stays[object.UnstructuredToObjMetadata(o)] = true // listed already
	}
	var pruned []string
	for _, entry := range root.Status.Inventory.Entries {
		if id, err := object.ParseObjMetadata(entry.ID); err == nil && !stays[id] {
			pruned = append(pruned, ssautils.FmtObjMetadata(id))
		}
	}
	return pruned
}
