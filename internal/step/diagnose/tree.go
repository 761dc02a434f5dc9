package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Health is how one Kustomization or HelmRelease stands.
type Health string

// The healths, worst first. Waiting is for a dependency, and so never a cause.
const (
	Failed      Health = "failed"
	Progressing Health = "progressing"
	Waiting     Health = "waiting"
	Suspended   Health = "suspended"
	Healthy     Health = "ready"
)

// Node is a Kustomization or HelmRelease, with those that depend on it.
type Node struct {
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Health     Health `json:"health"`
	Message    string `json:"message,omitempty"`
	Dependents Tree   `json:"dependents,omitempty"`

	dependsOn []string
	rule      rule
	fix       string
	// built is the repository, if it is known. It says in which file a failure is.
	built *model.Tree
}

// Tree is nodes in dependsOn order, the broken ones first.
type Tree []*Node

// All returns every node, each before those that depend on it.
func (t Tree) All() []*Node {
	var all []*Node
	for _, node := range t {
		all = append(append(all, node), node.Dependents.All()...)
	}
	return all
}

// cause describes a node that has failed by itself.
func (n *Node) cause() Cause {
	summary := fmt.Sprintf("%s %s fails", n.Kind, n.Name)
	if waiting := len(n.Dependents.All()); waiting > 0 {
		summary += fmt.Sprintf(", and holds up %d more", waiting)
	}
	namespace, name, _ := strings.Cut(n.Name, "/")
	ref := scan.RefTo(n.Kind, namespace, name)
	f := finding.SyncTree.Failf("%s", summary).With(n.Message).Fixf("%s", n.fix)
	return Cause{Finding: locate(f, ref, n.Message, n.built), rule: n.rule, subject: ref.String()}
}

func (t Tree) with(healths ...Health) []string {
	var names []string
	for _, node := range t.All() {
		if slices.Contains(healths, node.Health) {
			names = append(names, node.Name)
		}
	}
	return names
}

// newTree arranges the objects. Those that read the given source are ready only at its revision.
func (s State) newTree(
	kustomizations []*kustomizev1.Kustomization, releases []*helmv2.HelmRelease, source *kube.Source,
) Tree {
	var nodes []*Node
	for _, k := range kustomizations {
		node := s.newNode(kustomizev1.KustomizationKind, k, k.Status.Conditions, k.Spec.Suspend, k.GetDependsOn())
		reads := source != nil && k.Spec.SourceRef.Kind == source.Kind &&
			kube.SourceKey(k).String() == source.Namespace+"/"+source.Name
		behind := reads && k.Status.LastAttemptedRevision != Revision(source)
		if node.Health == Healthy && behind {
			node.Health, node.Message = Progressing, "has not applied the newest commit yet"
		}
		causes := KustomizationCause(k)
		if node.fix == "" && causes != nil {
			node.fix = causes[0].Fix
		}
		// One that retries soon may be waiting for a CRD; one that is behind may be fixed already.
		if node.Health == Failed && causes != nil && causes[0].rule != applyInvalid {
			node.rule = causes[0].rule
		} else if node.Health == Failed && (causes == nil || behind || k.GetRetryInterval() <= time.Minute) {
			node.rule = retryPending
		}
		nodes = append(nodes, node)
	}
	for _, r := range releases {
		node := s.newNode(helmv2.HelmReleaseKind, r, r.Status.Conditions, r.Spec.Suspend, r.Spec.DependsOn)
		if !meta.IsStatusConditionTrue(r.Status.Conditions, fluxmeta.StalledCondition) {
			node.rule = releaseRetries
		}
		node.fix = cmp.Or(node.fix, releaseFix(r))
		nodes = append(nodes, node)
	}
	return arrange(nodes)
}

func (s State) newNode(
	kind string, o metav1.Object, conditions []metav1.Condition, suspended bool,
	dependsOn []fluxmeta.DependencyReference,
) *Node {
	ready := Ready(conditions)
	node := &Node{Kind: kind, Name: o.GetNamespace() + "/" + o.GetName(), Health: Progressing, Message: ready.Message}
	node.rule = applyInvalid
	for _, d := range dependsOn {
		node.dependsOn = append(node.dependsOn, cmp.Or(d.Namespace, o.GetNamespace())+"/"+d.Name)
	}
	switch {
	case suspended:
		node.Health, node.Message = Suspended, ""
	case ready.ObservedGeneration != o.GetGeneration():
	case ready.Status == metav1.ConditionTrue:
		node.Health, node.Message = Healthy, ""
	case ready.Reason == fluxmeta.DependencyNotReadyReason && !strings.Contains(ready.Message, "not found"):
		node.Health, node.Message = Waiting, ""
	case ready.Reason == fluxmeta.DependencyNotReadyReason:
		node.Health, node.fix = Failed, "correct the name or namespace in its spec.dependsOn, or add that "+kind
	case s.awaitsRefetch(ready):
		node.Message = refetchMessage
	case ready.Status == metav1.ConditionFalse:
		node.Health = Failed
	}
	return node
}

// arrange hangs each node under the worst of its dependencies.
func arrange(nodes []*Node) Tree {
	order := []Health{Failed, Progressing, Waiting, Suspended, Healthy}
	slices.SortStableFunc(nodes,
		func(a, b *Node) int { return slices.Index(order, a.Health) - slices.Index(order, b.Health) })
	var tree Tree
	for _, node := range nodes {
		i := slices.IndexFunc(nodes,
			func(n *Node) bool { return n.Kind == node.Kind && slices.Contains(node.dependsOn, n.Name) })
		switch {
		case i < 0:
			tree = append(tree, node)
		case slices.Contains(Tree{node}.All(), nodes[i]):
			node.failOnCycle(nodes[i])
			tree = append(tree, node)
		default:
			nodes[i].Dependents = append(nodes[i].Dependents, node)
		}
	}
	broken := func(n *Node) int { return min(1, len(Tree{n}.with(Failed))) }
	slices.SortStableFunc(tree, func(a, b *Node) int { return broken(b) - broken(a) })
	return tree
}

// failOnCycle marks a node whose dependency hangs below it.
func (n *Node) failOnCycle(dependency *Node) {
	members := []string{n.Name}
	for at := n; at != dependency; {
		leadsThere := func(next *Node) bool { return slices.Contains(Tree{next}.All(), dependency) }
		at = at.Dependents[slices.IndexFunc(at.Dependents, leadsThere)]
		members = slices.Insert(members, 1, at.Name)
	}
	n.Health, n.rule = Failed, applyInvalid
	n.Message = "dependency cycle: " + strings.Join(append(members, n.Name), " → ")
	n.fix = "remove one of these entries from spec.dependsOn"
	if n.Kind == kustomizev1.KustomizationKind {
		n.fix += ", push, and run fluxstrap verify; until then, even the root Kustomization " +
			"does not react to a new commit before its interval"
	}
}

// watchTree follows all Kustomizations and HelmReleases, or those in Flux's namespace for a caller who may see no more.
// It starts to watch what is below them when one is not ready, or at once if always is set.
func (w *Watcher) watchTree(ctx context.Context, always bool) func(State) (Diagnosis, error) {
	var releases *cluster.Mirror[helmv2.HelmRelease]
	var listed sync.WaitGroup
	listed.Go(func() { releases = widest[helmv2.HelmRelease](ctx, w, helmv2.HelmReleaseKind) })
	kustomizations := widest[kustomizev1.Kustomization](ctx, w, kustomizev1.KustomizationKind)
	listed.Wait()
	workloads := sync.OnceValue(func() *below { return w.watchBelow(ctx) })
	return func(state State) (Diagnosis, error) {
		ks, ksErr := kustomizations.Items()
		hrs, hrsErr := releases.Items()
		w.secrets.Kustomizations(ctx, ks, w.Built)
		w.secrets.Releases(ctx, withErrors(hrs))
		tree := state.newTree(ks, hrs, kube.Named(state.Sources, w.root.Spec.SourceRef.Name))
		for _, node := range tree.All() {
			node.built = w.Built
		}
		if !always && tree.with(Failed, Progressing) == nil {
			return Diagnosis{Tree: tree}, errors.Join(ksErr, hrsErr)
		}
		c, unread := workloads().now(scan.SourceOf(w.root))
		c.Kustomizations, c.Releases, c.Log, c.AwaitsRefetch = ks, hrs, state.Log, state.awaitsRefetch
		d := w.diagnose(tree, c)
		d.Unread = unread
		return d, errors.Join(ksErr, hrsErr)
	}
}

// Diagnose returns as much as can be seen, without waiting.
func (w *Watcher) Diagnose(ctx context.Context) Diagnosis {
	state, _ := w.state()
	d, _ := w.watchTree(ctx, true)(state)
	return d
}

// Tree waits, if all is set, until every node is ready or one has failed; else only a moment, for those still at work.
func (w *Watcher) Tree(ctx context.Context, all bool) (d Diagnosis, err error) {
	current, start := w.watchTree(ctx, all), time.Now()
	err = w.Wait(ctx,
		Hop{Name: "make every Kustomization and HelmRelease ready", Actor: flux.Kustomize, Check: func(state State) Status {
			var unseen error
			switch d, unseen = current(state); {
			case !all:
				return Status{Done: d.Tree.with(Progressing) == nil || time.Since(start) > 2*quietFor}
			case unseen != nil:
				return Status{Seen: unseen.Error()}
			}
			open := d.Tree.with(Failed, Progressing, Waiting)
			return Status{Done: open == nil, Seen: "not ready: " + strings.Join(open, ", "), Causes: d.Blocking}
		}})
	return d, err
}

func widest[T any](ctx context.Context, w *Watcher, kind string) *cluster.Mirror[T] {
	selection := cluster.Selection{Resource: cluster.FluxResource(kind)}
	mirror := Mirror[T](ctx, w, selection)
	if _, err := mirror.Items(); apierrors.IsForbidden(err) {
		selection.Namespace = w.root.Namespace
		return Mirror[T](ctx, w, selection)
	}
	return mirror
}
