package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/sizing/placement"
)

// Capacity checks that the nodes have room for the controllers' pods.
func (Catalog) Capacity() Rule {
	return Rule{
		IDs:   []finding.ID{finding.CapacityFit, finding.CapacityEviction},
		For:   Install | Doctor,
		Needs: Cluster,
		Run:   capacity,
	}
}

func capacity(p *Pass) finding.List {
	room := p.Cluster.Capacity
	workloads := p.Plan.Pods.Workloads(p.Plan.Choice)
	switch {
	case len(workloads) == 0:
		return nil
	case room.Err != nil:
		return one(finding.CapacityFit.Unknownf("could not read the nodes and their pods: %v", room.Err))
	}

	result := p.Plan.Pods.Place(p.Plan.Choice)
	// With nothing to change, a pod that waits already is no reason to refuse.
	status := finding.Warn
	if (makesPods(p) || p.Plan.InstallsPrerequisites()) && p.Cluster.Autoscaler == "" {
		status = finding.Fail
	}
	if f, applies := missingNetwork(p, result, status); applies && result.Verdict == placement.Stuck {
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
	case p.Plan.InstallsPrerequisites():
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
	if p.Cluster.Autoscaler != "" {
		f = f.With(p.Cluster.Autoscaler + " may add a node")
	}
	fix := capacityFix(p, result)
	if f.ID == finding.CapacityFit && f.Status == finding.Fail && !slices.Contains(p.Config.Allow, f.ID) {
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

func capacityFix(p *Pass, result placement.Result) string {
	if slices.ContainsFunc(result.Nodes, func(n placement.NodeFit) bool { return n.Barrier == "" }) {
		return smallerChoices(p)
	}
	for _, node := range result.Nodes {
		if node.Barrier == placement.Tainted && node.Taint != nil && !placement.StartupTaint(*node.Taint) {
			return "tolerate the taint with --toleration-keys " + node.Taint.Key + ", or add a node"
		}
	}
	return "add a Linux node that is Ready, is not cordoned, and matches the controllers' node selector; " + waitFix
}

func smallerChoices(p *Pass) string {
	if p.Plan.Operator != nil {
		return "free some room, add a node, or list fewer components in the FluxInstance"
	}
	var choices []string
	for _, a := range sizing.Alternatives(p.Plan.Choice, p.Tree.Needs(), p.Plan.Pods.Fits) {
		choices = append(choices, fmt.Sprintf("%s (%s)", a.Flags, cpu(p.Plan.Pods.Requests(a.Choice).CPU)))
	}
	if choices == nil {
		return "free some CPU or memory, or add a node; no smaller profile or size both fits and has the " +
			"controllers that this repository needs"
	}
	return "use " + strings.Join(choices, ", or ") + ", or add a node"
}

// missingNetwork explains nodes that are not Ready only because they have no network plugin.
func missingNetwork(p *Pass, result placement.Result, status finding.Status) (finding.Finding, bool) {
	var lines []string
	for _, node := range result.Nodes {
		if node.Barrier == "" {
			return finding.Finding{}, false
		}
		if node.NoNetwork != "" {
			lines = append(lines, node.Name+"  is not Ready: "+node.NoNetwork)
		}
	}
	f := finding.CapacityFit.Isf(status, "Flux cannot start, because the cluster has no network plugin").
		With(finding.First(2, lines)...)
	if len(p.Plan.Setup.Prerequisites) > 0 {
		f = f.With("none of the prerequisites is one, since none has a pod on the host's network")
	}
	likely := suggestedPrerequisites(p)
	if likely == nil {
		return f.Fixf("install a network plugin, or add its HelmRelease to the repository and list that under " +
			"prerequisites in the config; if it is being installed now, add --wait-for-cluster 5m"), lines != nil
	}
	// A file with only these lines would turn off the features that Git records.
	file := cmp.Or(p.Config.File, "a config file; `fluxstrap init` writes one")
	return f.With("the repository has one, which these lines install before Flux:").With(likely...).
		Fixf("add these lines to %s", file), lines != nil
}

func suggestedPrerequisites(p *Pass) []string {
	if p.Tree == nil {
		return nil
	}
	return prereq.Lines(prereq.TreeOf(p.Tree.Builds()).Suggest())
}
