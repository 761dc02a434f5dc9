package plan

import (
	"cmp"
	"context"
	"slices"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/state"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Takeover is all that is left of another tool, and that could block or undo the run. Only --force plans one.
type Takeover struct {
	// Tool is empty if there is nothing to take over.
	Tool   string
	Marked []step.Marked
	// Instance is the Flux Operator's FluxInstance, and Records are the Secrets in which Helm keeps its releases.
	Instance *unstructured.Unstructured
	Records  []*unstructured.Unstructured
	// Owners are the Kustomizations and HelmReleases that would install the other tool's Flux again.
	Owners []*unstructured.Unstructured
	// Bystanders are the user's workloads that are in the same Helm release as Flux.
	Bystanders []string
}

// marksOn returns what the run removes from a live object. Helm or Terraform may own the namespace and nothing else.
// Wanted is the same object as Git has it, or nil.
func marksOn(r *run, p *Plan, live, wanted *unstructured.Unstructured) kube.Marks {
	if live == nil || !writesFiles(p) || !r.cfg.Force {
		return kube.Marks{}
	}
	isFluxPart := live.GetLabels()[manifestgen.PartOfLabelKey] != "" && !ssautils.IsNamespace(live)
	if !isFluxPart && !ssautils.IsCRD(live) && kube.OtherTool(live) != kube.Operator {
		return kube.Marks{}
	}
	return kube.MarksOn(live, cmp.Or(wanted, &unstructured.Unstructured{}))
}

// LiveFlux returns the live objects of the Flux that a run starts from.
func LiveFlux(s *state.State, p *Plan) []*unstructured.Unstructured {
	live := slices.Clone(s.Cluster.Parts.Value)
	for _, o := range p.Objects {
		if o.Live != nil && !slices.Contains(live, o.Live) {
			live = append(live, o.Live)
		}
	}
	return live
}

func takeoverOf(ctx context.Context, r *run, p *Plan) (t Takeover) {
	var others, core []step.Marked
	var installed []*unstructured.Unstructured // what the other tool, or a tool above it, has created
	for _, o := range LiveFlux(r.state, p) {
		marks := marksOn(r, p, o, render.Find(p.Wanted(), o.GetKind(), o.GetName()))
		switch {
		case marks.Empty():
			continue
		case o.GetKind() == "Deployment" && slices.Contains(flux.Core(), o.GetName()):
			core = append(core, step.Marked{Unstructured: o, Marks: marks})
		default:
			others = append(others, step.Marked{Unstructured: o, Marks: marks})
		}
		t.Tool, installed = kube.OtherTool(o), append(installed, o)
		if t.Tool == kube.Operator && t.Instance == nil {
			t.Instance = liveInstance(ctx, r, p, o)
		}
	}
	// The next run knows an unfinished takeover by the two controllers, so they are last.
	t.Marked = slices.Concat(others, core)
	if t.Instance != nil {
		installed = append(installed, t.Instance)
	}
	t.Owners, t.Records = findOwners(r, p, t.Instance, installed), findRecords(ctx, r, p, installed)
	for _, record := range t.Records {
		if record.GetLabels()["status"] == "deployed" {
			t.Bystanders = append(t.Bystanders, workloadsIn(ctx, r, p, record)...)
		}
	}
	return t
}

func liveInstance(ctx context.Context, r *run, p *Plan, part *unstructured.Unstructured) *unstructured.Unstructured {
	labels := part.GetLabels()
	namespace := cmp.Or(labels[operator.Group+"/namespace"], p.Layout.Namespace)
	instance, err := r.Cluster.Object(ctx, operator.InstanceKind(), namespace, operator.InstanceName)
	p.FailedRead(err)
	return instance
}

// findOwners looks for a HelmRelease that has installed Flux, and for what applies the FluxInstance.
func findOwners(
	r *run, p *Plan, instance *unstructured.Unstructured, installed []*unstructured.Unstructured,
) (owners []*unstructured.Unstructured) {
	for _, owner := range r.state.Cluster.Objects.Value {
		group := owner.GroupVersionKind().Group
		owns := func(o *unstructured.Unstructured) bool {
			labels := o.GetLabels()
			return labels[group+"/name"] == owner.GetName() && labels[group+"/namespace"] == owner.GetNamespace()
		}
		switch suspended, _, _ := unstructured.NestedBool(owner.Object, "spec", "suspend"); {
		case suspended:
		case owner.GetKind() == "HelmRelease" && slices.ContainsFunc(installed, owns),
			owner.GetKind() == "Kustomization" && instance != nil && owns(instance) && !dropsInstance(p, owner):
			owners = append(owners, owner)
		}
	}
	return owners
}

// dropsInstance reports whether a Kustomization is known to apply no FluxInstance after the run.
func dropsInstance(p *Plan, k *unstructured.Unstructured) bool {
	isInstance := func(o scan.Object) bool { return operator.IsInstance(o.Unstructured) }
	return slices.ContainsFunc(p.Tree.AllBuilds(), func(b scan.Build) bool {
		same := b.Kustomization.Name == k.GetName() && b.Kustomization.Namespace == k.GetNamespace()
		return same && b.Err == nil && b.Unknown == "" && !slices.ContainsFunc(b.Objects, isInstance)
	})
}

// findRecords lists Helm's records of the releases that the objects belong to.
// While one exists, `helm uninstall` deletes Flux's CRDs, and every Flux object with them.
func findRecords(
	ctx context.Context, r *run, p *Plan, installed []*unstructured.Unstructured,
) (all []*unstructured.Unstructured) {
	var releases []types.NamespacedName
	for _, o := range installed {
		notes := o.GetAnnotations()
		release := types.NamespacedName{
			Namespace: notes[kube.HelmNamespaceAnnotation], Name: notes[kube.HelmReleaseAnnotation],
		}
		if release.Name != "" && !slices.Contains(releases, release) {
			releases = append(releases, release)
		}
	}
	for _, release := range releases {
		contents, err := r.Contents.InNamespace(ctx, cmp.Or(release.Namespace, p.Layout.Namespace))
		records := kube.Where(contents, func(o *unstructured.Unstructured) bool {
			return ssautils.IsSecret(o) && o.GetLabels()["owner"] == "helm" && o.GetLabels()["name"] == release.Name
		})
		if len(records) == 0 { // any other API that does not answer also gives an error
			p.FailedRead(err)
		}
		all = append(all, records...)
	}
	return all
}

// workloadsIn lists the workloads of a Helm release that are not Flux's.
func workloadsIn(ctx context.Context, r *run, p *Plan, record *unstructured.Unstructured) (names []string) {
	record, err := r.Cluster.Object(ctx, record.GroupVersionKind(), record.GetNamespace(), record.GetName())
	var objects []*unstructured.Unstructured
	if record != nil {
		objects, err = chart.ObjectsInRecord(record)
	}
	p.FailedRead(err)
	for _, o := range objects {
		isWorkload := slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "CronJob"}, o.GetKind())
		if isWorkload && flux.ControllerOf(o.GetName()) == "" && o.GetName() != kube.Operator {
			names = append(names, ssautils.FmtUnstructured(o))
		}
	}
	return names
}
