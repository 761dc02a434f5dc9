package plan

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/operator"
	"github.com/fluxstrap/fluxstrap/internal/placement"
	"github.com/fluxstrap/fluxstrap/internal/prereq"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// What the prerequisites change for the checks of Flux itself: the room on the nodes, and the kinds that are served.

// placeAfterPrerequisites places a request on the cluster as the prerequisites will leave it.
func (d *Desired) placeAfterPrerequisites(s *state.State, request placement.Request) placement.Result {
	room := s.Cluster.Capacity.Value
	if d.MayBringNetwork() {
		room = room.Without(state.StartupTaint)
	}
	objects := d.prerequisiteObjects()
	classes := slices.Concat(kube.AllAs[schedulingv1.PriorityClass](unwrap(objects), "PriorityClass"), s.Cluster.Priorities.Value)
	// The pods of a workload that exists are on their nodes already.
	for _, o := range prereq.Workloads(unwrap(where(objects, func(o *Object) bool { return o.Live == nil }))) {
		deployment, err := kube.As[appsv1.Deployment](o) // the three kinds agree on replicas and the pod template
		if err != nil {
			continue // its dry run names the fault
		}
		admit(&deployment.Spec.Template.Spec, s.Cluster.Runtimes.Value)
		w := placement.Workload{Deployment: deployment, Earlier: true}
		w.Priority, w.Preempts = priority(deployment.Spec.Template.Spec.PriorityClassName, classes)
		if o.GetKind() == "DaemonSet" {
			room = room.WithDaemon(w)
		} else {
			request.Workloads = append(request.Workloads, w)
		}
	}
	return room.Place(request)
}

// MayBringNetwork reports whether a prerequisite may be a network plugin. Such a plugin has a pod on the host's network.
func (d *Desired) MayBringNetwork() bool {
	onHostNetwork := func(o *Object) bool {
		on, _, _ := unstructured.NestedBool(o.Object, "spec", "template", "spec", "hostNetwork")
		return on
	}
	return slices.ContainsFunc(d.Prerequisites, func(q *Prerequisite) bool {
		if d.Operator != nil && slices.Contains(d.Operator.parts, q) {
			return false
		}
		// A node becomes Ready a few seconds after its plugin, so one that an earlier run installed counts too.
		unseen := q.Err != nil || q.InPlace == installedAlready
		return unseen || slices.ContainsFunc(slices.Concat(q.Objects, q.Contents), onHostNetwork)
	})
}

// SuggestedPrerequisites returns the HelmReleases of the repository that a cluster with no network likely needs first.
func (b *Build) SuggestedPrerequisites() []string {
	if likely := prereq.TreeOf(b.Builds()).Suggest(); likely != nil {
		return prereq.Lines(likely)
	}
	return nil
}

// CRDOf returns the definition of a kind among the objects of the prerequisites, or nil.
func CRDOf(prerequisites []*Prerequisite, kind schema.GroupKind) *apiextensionsv1.CustomResourceDefinition {
	for _, q := range prerequisites {
		for _, o := range q.Changed() {
			group, _, _ := unstructured.NestedString(o.Object, "spec", "group")
			name, _, _ := unstructured.NestedString(o.Object, "spec", "names", "kind")
			if o.GetKind() == "CustomResourceDefinition" && kind == (schema.GroupKind{Group: group, Kind: name}) {
				crd, _ := kube.As[apiextensionsv1.CustomResourceDefinition](o.Unstructured) // its dry run names the fault
				return crd
			}
		}
	}
	return nil
}

// MayAddKinds reports whether the prerequisites may add kinds for which they have no CRD, as Cilium's operator does.
func MayAddKinds(prerequisites []*Prerequisite) bool {
	return slices.ContainsFunc(prerequisites, func(q *Prerequisite) bool {
		return q.Err != nil || len(prereq.Workloads(unwrap(q.Changed()))) > 0
	})
}

// expectPrerequisiteKinds drops the root's dry runs that failed for a kind which the prerequisites will or may add.
func (p *planner) expectPrerequisiteKinds() {
	var uncertain []string
	p.Evidence.Root = slices.DeleteFunc(p.Evidence.Root, func(d DryRun) bool {
		kind := d.GroupVersionKind().GroupKind()
		_, ofFlux := flux.KindOf(kind)
		switch {
		case kube.Classify(d.Err) != kube.NoSuchKind, ofFlux:
			return false
		case CRDOf(p.Prerequisites, kind) != nil, p.Operator != nil && kind.Group == operator.Group:
			return true
		}
		mayBeAdded := MayAddKinds(where(p.Prerequisites, func(q *Prerequisite) bool {
			return p.Operator == nil || !slices.Contains(p.Operator.parts, q)
		}))
		if mayBeAdded && !slices.Contains(uncertain, kind.String()) {
			uncertain = append(uncertain, kind.String())
		}
		return mayBeAdded
	})
	if uncertain != nil {
		p.note(finding.BuildKinds.Unknownf("the path contains kinds that the cluster does not serve yet; " +
			"a prerequisite may add them").With(uncertain...))
	}
}
