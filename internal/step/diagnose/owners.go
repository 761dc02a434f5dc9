package diagnose

import (
	"path"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/step/trace"
)

// Diagnosis is the Kustomizations and HelmReleases, with what is broken below them.
type Diagnosis struct {
	Tree Tree
	// Owners are the trees of owners in which something is wrong.
	Owners []*trace.Node
	// Causes has one item for each thing that is broken. Blocking are those that keep a node of the Tree from being ready.
	Causes, Blocking []Cause
	// Unread lists the resources that the user may not list.
	Unread []string
	// Events are the warnings of the whole cluster.
	Events []*corev1.Event
}

// diagnose gives each failure of the tree to the lowest object that explains it.
func (w *Watcher) diagnose(tree Tree, c trace.Cluster) Diagnosis {
	d := Diagnosis{Tree: tree, Owners: trace.Trees(c), Events: c.Events}
	nodes, explained := map[string]*Node{}, map[*Node]bool{}
	for _, node := range tree.All() {
		nodes[node.Kind+" "+node.Name] = node
	}
	inTree := func(n *trace.Node) *Node { return nodes[n.Kind+" "+n.Name] }
	for _, n := range trace.All(d.Owners) {
		explained[inTree(n)] = n.Explained
	}
	for _, node := range tree.All() {
		if node.Health == Failed && !explained[node] {
			d.Causes = append(d.Causes, node.cause())
		}
	}
	d.Blocking = slices.Clone(d.Causes)
	for _, n := range trace.All(d.Owners) {
		if n.Cause == nil {
			continue
		}
		found := w.causeOf(n)
		d.Causes = append(d.Causes, found)
		// A source blocks those that read it, and anything else blocks the object that applies it, if that waits for it.
		isSource := flux.GroupOf(n.Kind) != ""
		var applier *Node
		if appliers := kube.Where(n.Owners(), (*trace.Node).IsApplier); len(appliers) > 0 {
			applier = inTree(appliers[0])
		}
		switch {
		case isSource && tree.with(Failed) != nil:
			d.Blocking = append(d.Blocking, found)
		case applier == nil:
		case explained[applier]:
			found.rule = applier.rule
			d.Blocking = append(d.Blocking, found)
		case applier.Health == Progressing:
			d.Blocking = append(d.Blocking, found)
		}
	}
	return d
}

func (w *Watcher) causeOf(n *trace.Node) Cause {
	f := finding.SyncTree.Failf("%s %s", n.Ref, n.Cause.Summary).With(n.Cause.Details...).Fixf("%s", n.Cause.Fix)
	candidates := []scan.Ref{n.Ref}
	for _, owner := range n.Owners() {
		candidates = append(candidates, owner.Ref)
	}
	rules := map[trace.Prospect]rule{
		trace.MayPass: workloadStarts, trace.Lasts: workloadFails, trace.Final: workloadBroken,
	}
	return Cause{
		Finding: place(f, candidates, n.Cause.Word, w.Built), rule: rules[n.Cause.Prospect], subject: n.Ref.String(),
	}
}

// Under keeps what is wrong with the Kustomizations and HelmReleases of a name, which may have its namespace.
// It reports whether there is any of that name.
func (d Diagnosis) Under(name string) (Diagnosis, bool) {
	isNamed := func(full string) bool { return full == name || path.Base(full) == name }
	only := Diagnosis{Unread: d.Unread}
	subjects := map[string]bool{}
	var wanted []string
	for _, node := range d.Tree.All() {
		if isNamed(node.Name) {
			only.Tree = append(only.Tree, &Node{Kind: node.Kind, Name: node.Name, Health: node.Health, Message: node.Message})
		}
		// A node that waits has its cause in one of those that it depends on.
		waits := func(n *Node) bool { return isNamed(n.Name) && n.Health == Waiting }
		if isNamed(node.Name) || slices.ContainsFunc(node.Dependents.All(), waits) {
			wanted = append(wanted, node.Kind+" "+node.Name)
		}
	}
	for _, n := range trace.All(d.Owners) {
		if slices.Contains(wanted, n.Ref.String()) && !subjects[n.Ref.String()] {
			only.Owners = append(only.Owners, n)
			for _, below := range trace.All([]*trace.Node{n}) {
				subjects[below.Ref.String()], subjects[below.Source.String()] = true, true
			}
		}
	}
	isUnder := func(c Cause) bool { return subjects[c.subject] }
	only.Causes, only.Blocking = kube.Where(d.Causes, isUnder), kube.Where(d.Blocking, isUnder)
	return only, only.Tree != nil
}

// Settled leaves out the causes that are normal just after a commit, unless a Kustomization or HelmRelease has
// failed on them.
func (d Diagnosis) Settled() Diagnosis {
	d.Causes = kube.Where(d.Causes, func(c Cause) bool {
		hasFailed := func(b Cause) bool { return b.subject == c.subject && b.rule != c.rule }
		return c.rule != workloadStarts || slices.ContainsFunc(d.Blocking, hasFailed)
	})
	return d
}

// Explains reports whether a Kustomization fails only because of a cause below it.
func (d Diagnosis) Explains(k *kustomizev1.Kustomization) bool {
	ref := scan.RefTo(kustomizev1.KustomizationKind, k.Namespace, k.Name)
	return slices.ContainsFunc(trace.All(d.Owners), func(n *trace.Node) bool { return n.Ref == ref && n.Explained })
}

// Findings returns the causes, with one status for those that block and a warning for the others.
// It leaves out a failure of the root Kustomization itself, which is reported with the sync.
func (d Diagnosis) Findings(root *kustomizev1.Kustomization, blocking finding.Status) (findings finding.List) {
	own := scan.RefTo(kustomizev1.KustomizationKind, root.Namespace, root.Name).String()
	for _, c := range d.Causes {
		c.Status = finding.Warn
		if slices.ContainsFunc(d.Blocking, func(b Cause) bool { return b.subject == c.subject }) {
			c.Status = blocking
		}
		if c.subject != own {
			findings = append(findings, c.Finding)
		}
	}
	return findings
}
