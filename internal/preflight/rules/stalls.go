package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Stalls finds the Kustomizations and HelmReleases that their controller's arguments keep from syncing, and those
// that a run would stop in another way.
func (Catalog) Stalls() Rule {
	return Rule{IDs: []finding.ID{finding.PlanStalls, finding.BuildReference}, Needs: Tree, Run: stalls}
}

func stalls(p *Pass) (findings finding.List) {
	var stopped map[scan.Ref]stop
	if p.Command == Install && p.Plan.Installs() && !p.Plan.Empty() {
		stopped = stoppedByRun(p)
		findings = describeStopped(p, stopped)
	}
	arguments := argumentsByKind(p.Tree.Flux.Controller)
	for _, b := range p.Tree.Builds() {
		for _, o := range b.Objects {
			_, reported := stopped[o.Ref()]
			if source, field := arguments.foreignSource(o); field != "" && !reported {
				f := finding.BuildReference.Newf("%s cannot read its source", o.Ref()).
					With("lockdown (--no-cross-namespace-refs) does not allow "+source.String()).
					Fixf("add a source to the %s's own namespace, and refer to that one", o.GetKind())
				findings = append(findings, p.Report(b, p.Field(o, field), Shared, f))
			}
		}
	}
	return findings
}

// A stop is why an object would not sync. Certain says that it would also stop being ready.
type stop struct {
	reason  string
	certain bool
}

func stoppedByRun(p *Pass) map[scan.Ref]stop {
	// The objects as they will be: those in Git, and the live ones that Git does not have.
	objects := map[scan.Ref]scan.Object{}
	for _, o := range p.Cluster.Objects.Value {
		objects[scan.RefOf(o)] = scan.Object{Unstructured: o}
	}
	live := maps.Clone(objects)
	for _, o := range kube.Where(p.Tree.Objects(), scan.Object.IsFluxKind) {
		objects[o.Ref()] = o
	}
	after := argumentsByKind(p.Tree.Flux.Controller)
	before := argumentsByKind(func(name string) *appsv1.Deployment { return kube.Named(p.Install.Deployments, name) })
	stopped := map[scan.Ref]stop{}
	for ref, o := range objects {
		was, exists := live[ref]
		if now := after.stop(o, p.Install.Namespace); now.reason != "" &&
			(!exists || now != before.stop(was, p.Install.Namespace)) {
			stopped[ref] = now
		}
	}
	// A spec that the cluster has now counts only if the run neither replaces nor deletes it.
	ends := map[scan.Ref]bool{}
	for _, b := range p.Tree.Builds() {
		ends[b.Ref()] = true
	}
	for _, d := range slices.Concat(p.Plan.Deletions.Caused, p.Plan.Deletions.Waiting) {
		ends[scan.RefOfID(d.ID)] = true
	}
	staying := kube.Where(p.Tree.Live, func(b scan.Build) bool { return !ends[b.Ref()] })
	for _, b := range slices.Concat(p.Tree.Children, staying) {
		was, exists := live[b.Ref()]
		if b.Err != nil && exists && isReady(was.Unstructured) && !b.Kustomization.Spec.Suspend {
			stopped[b.Ref()] = stop{b.Err.Error(), true}
		}
	}
	return stopped
}

func describeStopped(p *Pass, stopped map[scan.Ref]stop) finding.List {
	f := finding.PlanStalls.Warnf("after this run, these objects would not sync")
	var lines []string
	for ref, s := range stopped {
		lines = append(lines, fmt.Sprintf("%s/%s/%s: %s", ref.Kind, ref.Namespace, ref.Name, s.reason))
		if s.certain && waitsFor(p.Tree.Root, ref) {
			f = finding.PlanStalls.
				Failf("after this run, these objects would not sync, and the root Kustomization waits for them")
		}
	}
	if lines == nil {
		return nil
	}
	slices.Sort(lines)
	return one(f.With(finding.First(20, lines)...).Fixf("change them first, or leave out the option that blocks them"))
}

// waitsFor reports whether a Kustomization is ready only if an object is.
func waitsFor(b scan.Build, ref scan.Ref) bool {
	k := b.Kustomization
	if k.Spec.Wait {
		return slices.ContainsFunc(b.Objects, func(o scan.Object) bool { return o.Ref() == ref })
	}
	return slices.ContainsFunc(k.Spec.HealthChecks, func(check meta.NamespacedObjectKindReference) bool {
		return scan.RefTo(check.Kind, cmp.Or(check.Namespace, k.Namespace), check.Name) == ref
	})
}

func isReady(o *unstructured.Unstructured) bool {
	k, err := kube.As[kustomizev1.Kustomization](o)
	return err == nil && kube.IsReady(k.Status.Conditions)
}

// appliers has the arguments of the two controllers that apply objects, by the kind that each serves.
type appliers map[string]flux.Arguments

func argumentsByKind(controller func(name string) *appsv1.Deployment) appliers {
	return appliers{
		kustomizev1.KustomizationKind: flux.ArgumentsOf(controller(flux.Kustomize)),
		helmv2.HelmReleaseKind:        flux.ArgumentsOf(controller(flux.Helm)),
	}
}

// sourceOf returns the source of a Kustomization or HelmRelease, and the field that names it.
func sourceOf(o scan.Object) (scan.Ref, string) {
	for _, field := range []string{"spec.sourceRef", "spec.chart.spec.sourceRef", "spec.chartRef"} {
		if name := o.Field(field + ".name"); name != "" {
			return scan.RefTo(o.Field(field+".kind"), cmp.Or(o.Field(field+".namespace"), o.GetNamespace()), name), field
		}
	}
	return scan.Ref{Namespace: o.GetNamespace()}, ""
}

// foreignSource returns a source that lockdown keeps an object from reading. The field is empty if there is none.
func (a appliers) foreignSource(o scan.Object) (source scan.Ref, field string) {
	if !a[o.GetKind()].Bool("--no-cross-namespace-refs", false) || !o.IsFluxKind() {
		return source, ""
	}
	source, field = sourceOf(o)
	if source.Namespace == o.GetNamespace() || !source.IsKnown() || !o.Ref().IsKnown() {
		return source, ""
	}
	return source, field
}

// stop says which argument of its controller keeps an object from syncing. The reason is empty for none.
func (a appliers) stop(o scan.Object, fluxNamespace string) stop {
	arguments := a[o.GetKind()]
	source, _ := sourceOf(o)
	_, blockedField := a.foreignSource(o)
	account := arguments["--default-service-account"]
	switch {
	case !arguments.Bool("--watch-all-namespaces", true) &&
		(o.GetNamespace() != fluxNamespace || source.Namespace != fluxNamespace):
		return stop{reason: "Flux would watch only namespace " + fluxNamespace}
	case blockedField != "":
		return stop{
			"its source is in namespace " + source.Namespace + ", and references across namespaces would be blocked", true,
		}
	case account != "" && o.Field("spec.serviceAccountName") == "" && o.Field("spec.kubeConfig.secretRef.name") == "":
		return stop{
			reason: "it sets no serviceAccountName, so it would have only the permissions of ServiceAccount " + account,
		}
	}
	return stop{}
}
