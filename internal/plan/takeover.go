package plan

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/operator"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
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
	// Lost is what the running controllers have and the planned ones lack.
	// It is also set without another tool, when the run writes Flux's files for a Flux that runs already.
	Lost LostSettings
}

// marksOn returns what the run removes from a live object. Helm or Terraform may own the namespace and nothing else.
// Wanted is the same object as Git has it, or nil.
func (p *planner) marksOn(live, wanted *unstructured.Unstructured) kube.Marks {
	if live == nil || !p.Rendered || !p.cfg.Force {
		return kube.Marks{}
	}
	isFluxPart := live.GetLabels()[manifestgen.PartOfLabelKey] != "" && !ssautils.IsNamespace(live)
	if !isFluxPart && !ssautils.IsCRD(live) && kube.OtherTool(live) != kube.Operator {
		return kube.Marks{}
	}
	return kube.MarksOn(live, cmp.Or(wanted, &unstructured.Unstructured{}))
}

func (p *planner) planTakeover(ctx context.Context) {
	t := &p.Takeover
	live := slices.Clone(p.state.Cluster.Parts.Value)
	for _, o := range p.Objects {
		if o.Live != nil && !slices.Contains(live, o.Live) {
			live = append(live, o.Live)
		}
	}
	var others, core []step.Marked
	var installed []*unstructured.Unstructured // what the other tool, or a tool above it, has created
	for _, o := range live {
		marks := p.marksOn(o, render.Find(p.Wanted(), o.GetKind(), o.GetName()))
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
			t.Instance = p.liveInstance(ctx, o)
		}
	}
	// The next run knows an unfinished takeover by the two controllers, so they are last.
	t.Marked = slices.Concat(others, core)
	if t.Instance != nil {
		installed = append(installed, t.Instance)
	}
	p.findOwners(installed)
	p.findRecords(ctx, installed)

	switch {
	case t.Tool != "":
		t.Lost = lostSettings(live, p.Wanted())
		t.Lost.Others = append(t.Lost.Others, lostPatches(t.Instance, p.Setup.Patches, p.Wanted())...)
	case p.Installed.Objects == nil || p.Moves:
		t.Lost.Lockdown = lostSettings(live, p.Wanted()).Lockdown
	}
}

// lostPatches describes the patches of a FluxInstance, which may be nil, that the wanted objects do not have.
func lostPatches(
	live *unstructured.Unstructured, configured []config.Patch, wanted []*unstructured.Unstructured,
) (lost []string) {
	if live == nil {
		return nil
	}
	instance, err := kube.As[operator.Instance](live)
	if err != nil {
		return []string{"the patches of the FluxInstance cannot be read: " + err.Error()}
	}
	for i, patch := range instance.Spec.Kustomize.Patches {
		isCopy := func(c config.Patch) bool { return strings.TrimSpace(c.Patch) == strings.TrimSpace(patch.Patch) }
		if !slices.ContainsFunc(configured, isCopy) && !operator.HasEffectOf(patch, wanted) {
			lost = append(lost, fmt.Sprintf("spec.kustomize.patches[%d] of the FluxInstance would no longer apply", i))
		}
	}
	return lost
}

func (p *planner) liveInstance(ctx context.Context, part *unstructured.Unstructured) *unstructured.Unstructured {
	labels := part.GetLabels()
	namespace := cmp.Or(labels[operator.Group+"/namespace"], p.Layout.Namespace)
	instance, err := p.read.Object(ctx, operator.InstanceKind(), namespace, operator.InstanceName)
	p.failedRead(err)
	return instance
}

// findOwners looks for a HelmRelease that has installed Flux, and for what applies the FluxInstance.
func (p *planner) findOwners(installed []*unstructured.Unstructured) {
	t := &p.Takeover
	for _, owner := range p.state.Cluster.Objects.Value {
		group := owner.GroupVersionKind().Group
		owns := func(o *unstructured.Unstructured) bool {
			labels := o.GetLabels()
			return labels[group+"/name"] == owner.GetName() && labels[group+"/namespace"] == owner.GetNamespace()
		}
		switch suspended, _, _ := unstructured.NestedBool(owner.Object, "spec", "suspend"); {
		case suspended:
		case owner.GetKind() == "HelmRelease" && slices.ContainsFunc(installed, owns),
			owner.GetKind() == "Kustomization" && t.Instance != nil && owns(t.Instance) && !p.dropsInstance(owner):
			t.Owners = append(t.Owners, owner)
		}
	}
}

// dropsInstance reports whether a Kustomization is known to apply no FluxInstance after the run.
func (p *planner) dropsInstance(k *unstructured.Unstructured) bool {
	isInstance := func(o scan.Object) bool { return operator.IsInstance(o.Unstructured) }
	return slices.ContainsFunc(allBuilds(p.Tree), func(b scan.Build) bool {
		same := b.Kustomization.Name == k.GetName() && b.Kustomization.Namespace == k.GetNamespace()
		return same && b.Err == nil && b.Unknown == "" && !slices.ContainsFunc(b.Objects, isInstance)
	})
}

// findRecords lists Helm's records of the releases that the objects belong to.
// While one exists, `helm uninstall` deletes Flux's CRDs, and every Flux object with them.
func (p *planner) findRecords(ctx context.Context, installed []*unstructured.Unstructured) {
	t := &p.Takeover
	var releases []types.NamespacedName
	for _, o := range installed {
		notes := o.GetAnnotations()
		release := types.NamespacedName{Namespace: notes[kube.HelmNamespaceAnnotation], Name: notes[kube.HelmReleaseAnnotation]}
		if release.Name != "" && !slices.Contains(releases, release) {
			releases = append(releases, release)
		}
	}
	for _, release := range releases {
		contents, err := p.read.InNamespace(ctx, cmp.Or(release.Namespace, p.Layout.Namespace))
		records := where(contents, func(o *unstructured.Unstructured) bool {
			return ssautils.IsSecret(o) && o.GetLabels()["owner"] == "helm" && o.GetLabels()["name"] == release.Name
		})
		if len(records) == 0 { // any other API that does not answer also gives an error
			p.failedRead(err)
		}
		t.Records = append(t.Records, records...)
	}
	for _, record := range t.Records {
		if record.GetLabels()["status"] == "deployed" {
			t.Bystanders = append(t.Bystanders, p.workloadsIn(ctx, record)...)
		}
	}
}

// workloadsIn lists the workloads of a Helm release that are not Flux's.
func (p *planner) workloadsIn(ctx context.Context, record *unstructured.Unstructured) (names []string) {
	record, err := p.read.Object(ctx, record.GroupVersionKind(), record.GetNamespace(), record.GetName())
	var objects []*unstructured.Unstructured
	if record != nil {
		objects, err = objectsInRecord(record)
	}
	p.failedRead(err)
	for _, o := range objects {
		isWorkload := slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "CronJob"}, o.GetKind())
		if isWorkload && flux.ControllerOf(o.GetName()) == "" && o.GetName() != kube.Operator {
			names = append(names, ssautils.FmtUnstructured(o))
		}
	}
	return names
}

func objectsInRecord(record *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	const maxSize = 64 << 20
	stored, err := kube.As[corev1.Secret](record)
	if err != nil {
		return nil, err
	}
	var release struct{ Manifest string }
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(stored.Data["release"])))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(unzipped, maxSize)).Decode(&release)
	}
	if err == nil {
		_, err = flux.CheckYAML("its manifest", []byte(release.Manifest))
	}
	if err != nil {
		return nil, fmt.Errorf("reading Helm's record %s: %w", record.GetName(), err)
	}
	return ssautils.ReadObjects(strings.NewReader(release.Manifest))
}

// takeoverWrites removes first what could act, and last what shows the next run that work is left.
func (p *planner) takeoverWrites(w *writes) {
	t := &p.Takeover
	w.dismiss = []step.Step{step.Delete("Helm's record of the release", t.Records), step.DeleteInstance(t.Instance)}
	w.unmark = step.RemoveMarks(t.Tool, t.Marked)
}
