package check

import (
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/startup"
)

// stuckRoot reports a root Kustomization that this cluster can never apply, because it lacks what only that
// Kustomization creates.
func (j *judge) stuckRoot() finding.List {
	root := j.Tree.Root
	if root.Stuck == nil || j.Cluster == nil {
		return nil
	}
	inputs := slices.DeleteFunc(slices.Clone(root.Stuck.Inputs), func(ref scan.Ref) bool {
		return slices.Contains(j.Cluster.Applied, ref)
	})
	if len(inputs) == 0 || root.Stuck.Variables != nil && len(inputs) < len(root.Stuck.Inputs) {
		return nil
	}
	var findings finding.List
	for _, input := range inputs {
		f := finding.StartDeadlock.Failf("deadlock: %s would wait forever for %s, which only it creates", root.Ref(), input)
		if root.Stuck.Variables != nil {
			f = finding.StartDeadlock.Failf("deadlock: %s needs variables from %s, which only it updates", root.Ref(), input).
				With("not set in the cluster: " + strings.Join(root.Stuck.Variables, ", "))
		}
		findings = append(findings, f.At(root.File, j.places.ofField(root.File, root.Ref(), "spec")).
			Fixf("apply %s with kubectl first, or supply it with %s in the config", input, j.keyFor(input)))
	}
	return findings
}

// stopsFirstSync reports whether a deadlock is certain to keep the root Kustomization of a new install from
// becoming ready. No object that the cluster already has can end a cycle of Kustomizations that wait for each other.
func (j *judge) stopsFirstSync(waits startup.Deadlock) bool {
	root := j.Tree.Root.Ref()
	needsObject := func(w startup.Wait) bool { return w.Need.Kind < startup.Health }
	return j.Cluster.Listed && !slices.Contains(j.Cluster.Objects, root) && !slices.ContainsFunc(waits, needsObject) &&
		slices.ContainsFunc(waits, func(w startup.Wait) bool { return w.Who == root })
}
