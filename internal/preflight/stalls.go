package preflight

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	offline "github.com/fluxstrap/fluxstrap/internal/check"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

const crossNamespace = "references across namespaces would be blocked"

// stalls lists the Kustomizations and HelmReleases that the run would leave unable to sync.
func stalls(s subject) finding.List {
	if !s.plan.Rendered || s.plan.Empty() {
		return nil
	}
	// The objects as they will be: those in Git, and the live ones that Git does not have.
	objects := map[string]*unstructured.Unstructured{}
	for _, o := range s.Cluster.Objects.Value {
		objects[ssautils.FmtUnstructured(o)] = o
	}
	live := maps.Clone(objects)
	for _, o := range s.plan.Built() {
		if _, isFluxKind := flux.KindOf(o.GroupVersionKind().GroupKind()); isFluxKind {
			objects[ssautils.FmtUnstructured(o.Unstructured)] = o.Unstructured
		}
	}

	reasons := map[string]string{}
	var broken []string // those that are certain to stop being ready
	planned := kube.AllAs[appsv1.Deployment](s.plan.Wanted(), "Deployment")
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		reason := blockedBy(planned, objects[name])
		if reason != "" && (live[name] == nil || reason != blockedBy(s.Install.Deployments, live[name])) {
			reasons[name] = reason
			if strings.HasSuffix(reason, crossNamespace) {
				broken = append(broken, name)
			}
		}
	}
	for _, b := range slices.Concat(s.plan.Tree.Children, s.plan.Tree.Live) {
		name := "Kustomization/" + b.Kustomization.Namespace + "/" + b.Kustomization.Name
		if b.Err != nil && live[name] != nil && isReady(live[name]) {
			reasons[name], broken = b.Err.Error(), append(broken, name)
		}
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		lines = append(lines, name+": "+reasons[name])
	}
	if lines == nil {
		return nil
	}
	f := finding.PlanStalls.Warnf("after this run, these objects would not sync")
	if slices.ContainsFunc(broken, func(name string) bool { return waitsFor(s.plan.Tree.Root, name) }) {
		f = finding.PlanStalls.Failf("after this run, these objects would not sync, " +
			"and the root Kustomization waits for them")
	}
	return one(f.With(finding.First(20, lines)...).Fixf("change them first, or leave out the option that blocks them"))
}

// waitsFor reports whether a Kustomization is ready only if the named object is.
func waitsFor(b scan.Build, name string) bool {
	k := b.Kustomization
	if k.Spec.Wait {
		return slices.ContainsFunc(b.Objects, func(o scan.Object) bool {
			return ssautils.FmtUnstructured(o.Unstructured) == name
		})
	}
	return slices.ContainsFunc(k.Spec.HealthChecks, func(check meta.NamespacedObjectKindReference) bool {
		return check.Kind+"/"+cmp.Or(check.Namespace, k.Namespace)+"/"+check.Name == name
	})
}

func isReady(o *unstructured.Unstructured) bool {
	k, err := kube.As[kustomizev1.Kustomization](o)
	return err == nil && kube.IsReady(k.Status.Conditions)
}

// blockedBy says which argument of its controller keeps an object from syncing; empty for none.
func blockedBy(controllers []*appsv1.Deployment, o *unstructured.Unstructured) string {
	kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind())
	d := kube.Named(controllers, kind.Owner)
	if d == nil || kind.Owner != flux.Kustomize && kind.Owner != flux.Helm {
		return ""
	}
	args := offline.Arguments(d)
	field := func(path string) string {
		value, _, _ := unstructured.NestedString(o.Object, strings.Split(path, ".")...)
		return value
	}
	sourceNamespace := cmp.Or(field("spec.sourceRef.namespace"), field("spec.chart.spec.sourceRef.namespace"),
		field("spec.chartRef.namespace"), o.GetNamespace())
	account := args["--default-service-account"]
	switch {
	case args["--watch-all-namespaces"] == "false" &&
		(o.GetNamespace() != d.Namespace || sourceNamespace != d.Namespace):
		return "Flux would watch only namespace " + d.Namespace
	case args["--no-cross-namespace-refs"] == "true" && sourceNamespace != o.GetNamespace():
		return "its source is in namespace " + sourceNamespace + ", and " + crossNamespace
	case account != "" && field("spec.serviceAccountName") == "" && field("spec.kubeConfig.secretRef.name") == "":
		return "it sets no serviceAccountName, so it would have only the permissions of ServiceAccount " + account
	}
	return ""
}
