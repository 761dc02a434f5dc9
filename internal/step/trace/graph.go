package trace

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// A graph has a node for each object that can be to blame, or that can own one.
type graph struct {
	Cluster
	nodes []*Node
	byRef map[scan.Ref]*Node
	// events are the warnings about each object, the oldest first.
	events map[types.UID][]*corev1.Event
	// pods are those of each workload.
	pods map[scan.Ref][]*corev1.Pod
}

func newGraph(c Cluster) *graph {
	g := &graph{
		Cluster: c, byRef: map[scan.Ref]*Node{}, events: map[types.UID][]*corev1.Event{}, pods: map[scan.Ref][]*corev1.Pod{},
	}
	byTime := func(a, b *corev1.Event) int { return kube.LastSeen(a).Compare(kube.LastSeen(b)) }
	for _, e := range slices.SortedStableFunc(slices.Values(c.Events), byTime) {
		if e.Type == corev1.EventTypeWarning {
			g.events[e.InvolvedObject.UID] = append(g.events[e.InvolvedObject.UID], e)
		}
	}
	for _, k := range c.Kustomizations {
		g.addApplier(kustomizev1.KustomizationKind, k, k.Spec.Suspend, k.Status.Conditions).Source = scan.SourceOf(k)
	}
	for _, r := range c.Releases {
		n := g.addApplier(helmv2.HelmReleaseKind, r, r.Spec.Suspend, r.Status.Conditions)
		if ref := r.Spec.ChartRef; ref != nil {
			n.Source = scan.RefTo(ref.Kind, cmp.Or(ref.Namespace, r.Namespace), ref.Name)
		}
	}
	for _, s := range c.Sources {
		n := g.add(flux.GroupOf(s.Kind), s.Kind, s, sourceCause(s))
		n.Source = scan.RefTo(s.Spec.SourceRef.Kind, s.Namespace, s.Spec.SourceRef.Name)
	}
	g.addWorkloads()
	return g
}

func refTo(group, kind string, o metav1.Object) scan.Ref {
	return scan.Ref{Group: group, Kind: kind, Namespace: o.GetNamespace(), Name: o.GetName()}
}

func (g *graph) add(group, kind string, o metav1.Object, cause *Cause) *Node {
	ref := refTo(group, kind, o)
	n := &Node{Kind: kind, Name: path.Join(ref.Namespace, ref.Name), Ref: ref, object: o}
	n.blame(cause)
	g.nodes, g.byRef[ref] = append(g.nodes, n), n
	return n
}

func (n *Node) blame(cause *Cause) {
	if n.Cause = cause; cause != nil {
		n.Problem = cause.Summary
	}
}

// addApplier notes a failure. What to do about one that nothing explains is for the caller to say.
func (g *graph) addApplier(kind string, o metav1.Object, suspended bool, conditions []metav1.Condition) *Node {
	n := g.add(flux.GroupOf(kind), kind, o, nil)
	switch ready := meta.FindStatusCondition(conditions, fluxmeta.ReadyCondition); {
	case suspended || ready == nil || ready.Status != metav1.ConditionFalse ||
		ready.ObservedGeneration != o.GetGeneration():
	case ready.Reason == fluxmeta.DependencyNotReadyReason && !strings.Contains(ready.Message, "not found"):
		n.Problem = "waits: " + ready.Message
	case g.AwaitsRefetch != nil && g.AwaitsRefetch(*ready):
	default:
		n.Problem, n.failure = Fails, ready.Message
	}
	return n
}

func sourceCause(s *Source) *Cause {
	ready := meta.FindStatusCondition(s.Status.Conditions, fluxmeta.ReadyCondition)
	if s.Spec.Suspend || ready == nil || ready.Status != metav1.ConditionFalse {
		return nil
	}
	return &Cause{
		Summary: "cannot be fetched", Details: []string{ready.Message}, Word: "url:",
		Fix: "correct its address, its version or its Secret",
	}
}

// link gives each node its owner: by the labels that Flux sets, or else by the inventory that lists its controller.
func (g *graph) link() {
	inventories := map[scan.Ref]*Node{}
	listed := func(n *Node, id string) {
		if parsed, err := object.ParseObjMetadata(id); err == nil {
			inventories[scan.RefOfID(parsed)] = n
		}
	}
	for _, k := range g.Kustomizations {
		for _, entry := range cmp.Or(k.Status.Inventory, &kustomizev1.ResourceInventory{}).Entries {
			if k.Spec.KubeConfig == nil {
				listed(g.byRef[scan.RefTo(kustomizev1.KustomizationKind, k.Namespace, k.Name)], entry.ID)
			}
		}
	}
	for _, r := range g.Releases {
		n := g.byRef[scan.RefTo(helmv2.HelmReleaseKind, r.Namespace, r.Name)]
		for _, entry := range cmp.Or(r.Status.Inventory, &helmv2.ResourceInventory{}).Entries {
			if r.Spec.KubeConfig == nil {
				listed(n, entry.ID)
			}
		}
		namespace, name := r.Status.GetHelmChart()
		inventories[scan.RefTo(sourcev1.HelmChartKind, namespace, name)] = n
	}
	for _, n := range g.nodes {
		owner := cmp.Or(g.labelledOwner(n, helmv2.HelmReleaseKind), g.labelledOwner(n, kustomizev1.KustomizationKind),
			inventories[n.Ref], inventories[controllerOf(n.object)], g.releaseOfHook(n))
		if owner != nil && owner != n && !slices.Contains(owner.Owners(), n) { // the root Kustomization applies itself
			n.owner, owner.Owned = owner, append(owner.Owned, n)
		}
	}
}

func (g *graph) labelledOwner(n *Node, kind string) *Node {
	labels, group := n.object.GetLabels(), flux.GroupOf(kind)
	return g.byRef[scan.RefTo(kind, labels[group+"/namespace"], labels[group+"/name"])]
}

// releaseOfHook goes by the release's message. Before Flux 2.9, a hook has no label of Flux's.
func (g *graph) releaseOfHook(n *Node) *Node {
	if n.object.GetAnnotations()["helm.sh/hook"] == "" {
		return nil
	}
	for _, r := range g.Releases {
		release := g.byRef[scan.RefTo(helmv2.HelmReleaseKind, r.Namespace, r.Name)]
		if r.GetReleaseNamespace() == n.Ref.Namespace && strings.Contains(release.failure, n.Ref.Name) {
			return release
		}
	}
	return nil
}

// controllerOf returns the zero Ref for an object that has no controller.
func controllerOf(o metav1.Object) scan.Ref {
	owner := metav1.GetControllerOfNoCopy(o)
	if owner == nil {
		return scan.Ref{}
	}
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	return scan.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: o.GetNamespace(), Name: owner.Name}
}

// waitedInVain matches the failures of a health check, and of Helm's wait.
var waitedInVain = regexp.MustCompile(`health check|timeout|timed out|deadline exceeded|failed early|hooks? failed|not ready`)

var lacksArtifact = regexp.MustCompile(`artifact not found|is not ready`)

// explain marks the failures that only follow from another one.
func (g *graph) explain() {
	isBroken := func(n *Node) bool { return n != nil && n.Problem != "" }
	for _, n := range g.nodes {
		if isBroken(g.byRef[n.Source]) && (n.Cause != nil || lacksArtifact.MatchString(n.failure)) {
			n.Cause, n.Explained, n.Problem = nil, true, "waits for its source"
		}
	}
	for _, n := range g.nodes {
		if n.failure != "" && waitedInVain.MatchString(n.failure) {
			n.Explained = n.Explained || waitsOnlyForBroken(n)
		}
		if n.Explained && n.Problem == Fails {
			n.Problem = "fails because of what is below"
		}
	}
}

// unhealthy matches each object that a failed wait lists.
var unhealthy = regexp.MustCompile(`(\w+)/(?:\S+/)?(\S+) status: `)

// waitsOnlyForBroken reports whether something is broken at or below each object that a failure lists.
// A claim is left out, because it may wait for a pod.
func waitsOnlyForBroken(n *Node) bool {
	broken := kube.Where(n.Owned, func(owned *Node) bool {
		return slices.ContainsFunc(All([]*Node{owned}), func(below *Node) bool { return below.Problem != "" })
	})
	for _, listed := range unhealthy.FindAllStringSubmatch(n.failure, -1) {
		isListed := func(ref scan.Ref) bool { return ref.Kind == listed[1] && ref.Name == listed[2] }
		isBehind := func(b *Node) bool { return isListed(b.Ref) || isListed(controllerOf(b.object)) }
		if listed[1] != "PersistentVolumeClaim" && !slices.ContainsFunc(broken, isBehind) {
			return false
		}
	}
	return len(broken) > 0
}
