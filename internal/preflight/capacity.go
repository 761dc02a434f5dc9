package preflight

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/placement"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func capacity(s subject) finding.List {
	room := s.Cluster.Capacity
	workloads := s.plan.Workloads(s.State, s.plan.Choice)
	switch {
	case len(workloads) == 0:
		return nil
	case room.Err != nil:
		return one(finding.CapacityFit.Unknownf("could not read the nodes and their pods: %v", room.Err))
	}

	result := s.plan.Place(s.State, s.plan.Choice)
	// With nothing to change, a pod that waits already is no reason to refuse.
	status := finding.Warn
	if (s.makesPods() || s.plan.InstallsPrerequisites()) && s.Cluster.Autoscaler == "" {
		status = finding.Fail
	}
	if f, applies := s.missingNetwork(result, status); applies && result.Verdict == placement.Stuck {
		return one(f)
	}
	var f finding.Finding
	switch {
	case result.Need.Pods == 0:
		return one(finding.CapacityFit.Passf("every controller is scheduled on a node"))
	case result.Verdict == placement.Fits:
		return one(finding.CapacityFit.Passf("the nodes have room for %s (%s CPU, %s memory)",
			finding.Count(int(result.Need.Pods), "pod"), cpu(result.Need.CPU), memory(result.Need.Memory)))
	case room.Value.Nodes() == 0:
		f = finding.CapacityFit.Isf(status, "the cluster has no node")
	case result.Verdict == placement.Depends:
		f = finding.CapacityFit.Warnf("the controllers may not all fit; it depends on where the scheduler puts them")
	case result.Verdict == placement.Evicts:
		f = finding.CapacityEviction.Isf(status, "Flux's high-priority pods would fit only by evicting other pods")
	case s.plan.InstallsPrerequisites():
		f = finding.CapacityFit.Isf(status, "with the prerequisites' pods, there is no room for %s",
			strings.Join(result.Pending, ", "))
	default:
		f = finding.CapacityFit.Isf(status, "%d of %d controllers would stay Pending", len(result.Pending), len(workloads))
	}

	lines := make([]string, len(result.Nodes))
	for i, node := range result.Nodes {
		lines[i] = nodeLine(node, result.Need)
	}
	if f = f.With(finding.First(5, lines)...); len(result.AtRisk) > 0 {
		f = f.With("at risk of eviction: " + strings.Join(finding.First(8, result.AtRisk), ", "))
	}
	if s.Cluster.Autoscaler != "" {
		f = f.With(s.Cluster.Autoscaler + " may add a node")
	}
	fix := s.capacityFix(result)
	if f.ID == finding.CapacityFit && f.Status == finding.Fail && !slices.Contains(s.Config.Allow, f.ID) {
		fix += "; if the cluster adds nodes on demand, add --allow " + string(finding.CapacityFit)
	}
	return one(f.Fixf("%s", fix))
}

// nodeLine shows a node's barrier, or else the resource that it is shortest of.
func nodeLine(node placement.NodeFit, need placement.Resources) string {
	switch {
	case node.Barrier == placement.Tainted && node.Taint != nil:
		return fmt.Sprintf("%s  has taint %s", node.Name, node.Taint.ToString())
	case node.Barrier != "":
		return fmt.Sprintf("%s  is %s", node.Name, node.Barrier)
	}
	type gauge struct {
		name             string
		all, taken, need int64
		format           func(int64) string
	}
	shortest := slices.MaxFunc([]gauge{
		{"cpu", node.Allocatable.CPU, node.Taken.CPU, need.CPU, cpu},
		{"memory", node.Allocatable.Memory, node.Taken.Memory, need.Memory, memory},
		{"pods", node.Allocatable.Pods, node.Taken.Pods, need.Pods, func(n int64) string { return fmt.Sprint(n) }},
	}, func(a, b gauge) int {
		return int(1000*(a.taken+a.need)/max(a.all, 1) - 1000*(b.taken+b.need)/max(b.all, 1))
	})
	g, filled := shortest, int(min(10, (10*shortest.taken+shortest.all/2)/max(shortest.all, 1)))
	return fmt.Sprintf("%s  %s %s%s %s of %s requested, %s free; Flux needs %s",
		node.Name, g.name, strings.Repeat("█", filled), strings.Repeat("░", 10-filled),
		g.format(g.taken), g.format(g.all), g.format(max(0, g.all-g.taken)), g.format(g.need))
}

func cpu(milli int64) string    { return fmt.Sprintf("%dm", milli) }
func memory(bytes int64) string { return fmt.Sprintf("%dMi", bytes>>20) }

func (s subject) capacityFix(result placement.Result) string {
	if slices.ContainsFunc(result.Nodes, func(n placement.NodeFit) bool { return n.Barrier == "" }) {
		return s.smallerChoices()
	}
	for _, node := range result.Nodes {
		if node.Barrier == placement.Tainted && node.Taint != nil && !state.StartupTaint(*node.Taint) {
			return "tolerate the taint with --toleration-keys " + node.Taint.Key + ", or add a node"
		}
	}
	return "add a Linux node that is Ready, is not cordoned, and matches the controllers' node selector; " + waitFix
}

func (s subject) smallerChoices() string {
	if s.plan.Operator != nil {
		return "free some room, add a node, or list fewer components in the FluxInstance"
	}
	var choices []string
	for _, a := range sizing.Alternatives(s.plan.Choice, s.plan.Needs(), func(c sizing.Choice) bool { return s.plan.Fits(s.State, c) }) {
		choices = append(choices, fmt.Sprintf("%s (%s)", a.Flags, cpu(s.plan.Requests(s.State, a.Choice).CPU)))
	}
	if choices == nil {
		return "free some CPU or memory, or add a node; no smaller profile or size both fits and has the " +
			"controllers that this repository needs"
	}
	return "use " + strings.Join(choices, ", or ") + ", or add a node"
}

// newPods returns the workloads for which the run makes pods.
func (s subject) newPods() []placement.Workload {
	return slices.DeleteFunc(s.plan.Workloads(s.State, s.plan.Choice), func(w placement.Workload) bool {
		return w.Unchanged && len(w.Running) >= int(plan.Replicas(w))
	})
}

// freedPods returns the pods that make way for the new ones.
func (s subject) freedPods() []*corev1.Pod {
	var replaced []string
	for _, w := range s.newPods() {
		replaced = append(replaced, w.Running...)
	}
	dropped := flux.Sorted(s.plan.Dropped)
	return slices.DeleteFunc(slices.Clone(s.Install.Pods), func(pod *corev1.Pod) bool {
		return !slices.Contains(replaced, pod.Name) && !slices.Contains(dropped, pod.Labels["app"])
	})
}
