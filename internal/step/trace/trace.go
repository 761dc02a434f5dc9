// Package trace follows Flux's objects down through their owners to what is really broken. It is pure.
//
// Each cause is reported once, at the lowest object that shows it. An owner that only waits for it is not blamed.
package trace

import (
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Cluster is what the cluster has at one moment. A list that the user may not read is empty.
type Cluster struct {
	Kustomizations []*kustomizev1.Kustomization
	Releases       []*helmv2.HelmRelease
	// Sources have the kind of each source of Flux.
	Sources      []*Source
	Deployments  []*appsv1.Deployment
	ReplicaSets  []*appsv1.ReplicaSet
	StatefulSets []*appsv1.StatefulSet
	DaemonSets   []*appsv1.DaemonSet
	Jobs         []*batchv1.Job
	Pods         []*corev1.Pod
	Claims       []*corev1.PersistentVolumeClaim
	Events       []*corev1.Event
	// Log returns the last lines that a container wrote before it crashed.
	Log func(*corev1.Pod, corev1.ContainerStatus) []string
	// AwaitsRefetch reports whether a failure only follows from a new start of source-controller. It may be nil.
	AwaitsRefetch func(ready metav1.Condition) bool
}

// Source is the part that all of Flux's sources have in common.
type Source struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Suspend   bool `json:"suspend"`
		SourceRef struct {
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"sourceRef"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// Cause is what is wrong with one object.
type Cause struct {
	// Summary completes a sentence that starts with the object's name.
	Summary string
	Details []string
	Fix     string
	// Word is a text that the manifest at fault probably contains, such as the name of an image.
	Word     string
	Prospect Prospect
}

// Prospect says whether a cause can pass by itself.
type Prospect int

// The prospects.
const (
	// MayPass is normal for a time, as while a cluster starts.
	MayPass Prospect = iota
	// Lasts may be wrong on the first tries only.
	Lasts
	// Final needs a change.
	Final
)

// Node is an object, with those that it owns.
type Node struct {
	Kind string `json:"kind"`
	// Name has the namespace, if there is one.
	Name string `json:"name"`
	// Problem is empty for an object that is only on the way to one.
	Problem string `json:"problem,omitempty"`
	// Owned has only the objects at or below which something is wrong, and Healthy counts the others.
	Owned   []*Node `json:"owned,omitempty"`
	Healthy int     `json:"healthy,omitempty"`

	Ref scan.Ref `json:"-"`
	// Cause is nil for an object that is not to blame.
	Cause *Cause `json:"-"`
	// Explained says that the object fails, but only because of a cause in another one.
	Explained bool `json:"-"`
	// Source is what a Kustomization, a HelmRelease or a HelmChart reads.
	Source scan.Ref `json:"-"`

	owner  *Node
	object metav1.Object
	// failure is the message of a Kustomization or HelmRelease that has failed.
	failure string
}

// Fails is the Problem of a Kustomization or HelmRelease that has failed.
const Fails = "fails"

// All returns the nodes and everything that they own, each before what it owns.
func All(nodes []*Node) (all []*Node) {
	for _, n := range nodes {
		all = append(append(all, n), All(n.Owned)...)
	}
	return all
}

// Owners returns the owners of a node, the nearest first.
func (n *Node) Owners() (owners []*Node) {
	for at := n.owner; at != nil; at = at.owner {
		owners = append(owners, at)
	}
	return owners
}

// IsApplier reports whether the node is a Kustomization or a HelmRelease.
func (n *Node) IsApplier() bool {
	return n.Kind == kustomizev1.KustomizationKind || n.Kind == helmv2.HelmReleaseKind
}

// Trees returns the trees of owners in which something is wrong. They start at Flux's objects, so a workload that
// Flux does not manage is in none.
func Trees(c Cluster) (roots []*Node) {
	g := newGraph(c)
	g.link()
	g.explain()
	for _, n := range g.nodes {
		if n.owner == nil && strings.HasSuffix(n.Ref.Group, ".fluxcd.io") && n.fold() {
			roots = append(roots, n)
		}
	}
	return roots
}

// fold leaves out what is healthy, and reports whether anything is left.
func (n *Node) fold() bool {
	count := len(n.Owned)
	n.Owned = slices.DeleteFunc(n.Owned, func(owned *Node) bool { return !owned.fold() })
	n.Healthy = count - len(n.Owned)
	return n.Problem != "" || len(n.Owned) > 0
}
