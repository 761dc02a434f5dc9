package rules

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/model/startup"
)

// Start says whether an empty cluster would converge, and whether this cluster can apply its root Kustomization.
func (Catalog) Start() Rule {
	return Rule{
		IDs: []finding.ID{
			finding.StartOrder, finding.StartDeadlock, finding.BuildCycle, finding.StartDelay,
			finding.StartInputs, finding.BuildKinds, finding.BuildUnknown,
		},
		Needs: Tree,
		Run:   start,
	}
}

func start(p *Pass) (findings finding.List) {
	if p.Tree.Root.Err != nil {
		return nil
	}
	outcome := startup.Predict(p.Tree.Result, p.Tree.Files, p.Given)
	findings = stuckRoot(p)
	if findings != nil {
		outcome.Deadlocks = slices.DeleteFunc(outcome.Deadlocks, func(d startup.Deadlock) bool {
			return slices.Contains(p.Tree.Root.Stuck.Inputs, d[0].Need.Ref)
		})
	}
	findings = append(findings, deadlocks(p, outcome.Deadlocks)...)
	if p.HasCluster() {
		// Where the cluster shows that the run would fail, that finding replaces the warning about the same cause.
		unserved := unservedKinds(p)
		findings = slices.DeleteFunc(findings, func(f finding.Finding) bool {
			return slices.ContainsFunc(unserved, func(o scan.Object) bool { return o.File == f.File })
		})
		for _, delay := range delays(p, outcome.Delays) {
			findings = append(findings, delay.AsMinor())
		}
		return findings
	}
	if findings == nil && !slices.ContainsFunc(p.Tree.Builds(), func(b scan.Build) bool { return b.Err != nil }) {
		findings = append(findings, order(p, outcome.Waves))
	}
	return slices.Concat(findings, delays(p, outcome.Delays), outside(p, outcome.Outside))
}

func order(p *Pass, waves [][]scan.Ref) finding.Finding {
	var lines []string
	var earlier []string
	for _, q := range kube.Where(p.Prerequisites, func(q *prereq.Prerequisite) bool { return q.Err == nil }) {
		earlier = append(earlier, q.String())
	}
	if earlier != nil {
		lines = append(lines, "before Flux: "+strings.Join(earlier, ", "))
	}
	for i, wave := range waves {
		lines = append(lines, fmt.Sprintf("%d. %s", i+1, names(p, 4, wave)))
	}
	return finding.StartOrder.Passf("no deadlock was found; an empty cluster applies the Kustomizations in %s",
		finding.Count(len(waves), "step")).With(first(p, 8, lines)...)
}

// deadlocks makes one finding of all the CRDs, or all the Namespaces, that one Kustomization waits for.
func deadlocks(p *Pass, all []startup.Deadlock) (findings finding.List) {
	type group struct {
		who     scan.Ref
		kind    startup.Kind
		guessed bool
	}
	others, position := map[group][]string{}, map[group]int{}
	for _, waits := range all {
		need := waits[0].Need
		g := group{waits[0].Who, need.Kind, need.Guessed}
		switch _, reported := position[g]; {
		case reported && need.Guessed:
			others[g] = append(others[g], need.Ref.Namespace)
		case reported && (need.Kind == startup.CRD || need.Kind == startup.Namespace):
			others[g] = append(others[g], need.String())
		default:
			position[g] = len(findings)
			findings = append(findings, deadlock(p, waits))
		}
	}
	for g, names := range others {
		text := "it also waits for "
		if g.guessed {
			text = "it may also wait for the CRDs of "
		}
		findings[position[g]] = findings[position[g]].With(text + strings.Join(first(p, 6, names), ", "))
	}
	return findings
}

func deadlock(p *Pass, waits startup.Deadlock) finding.Finding {
	cause := waits[0]
	status := finding.Fail
	isSuspended := func(w startup.Wait) bool { return p.Suspended[w.Who] }
	if p.HasCluster() && !stopsFirstSync(p, waits) || cause.Need.Guessed || slices.ContainsFunc(waits, isSuspended) {
		status = finding.Warn
	}
	if !slices.ContainsFunc(waits, func(w startup.Wait) bool { return w.Need.Kind != startup.Dependency }) {
		return cycle(p, waits, status)
	}
	var lines []string
	for _, w := range waits {
		lines = append(lines, describeWait(w))
	}
	verb := "would"
	if cause.Need.Guessed {
		verb = "may"
	}
	line := lineOf(p, cause)
	return finding.StartDeadlock.
		Isf(status, "deadlock: on an empty cluster, %s %s wait forever for %s", cause.Who, verb, cause.Need).
		With(lines...).At(cause.File, line).Fixf("%s", deadlockFix(p, cause, Place{cause.File, line}.String()))
}

func cycle(p *Pass, waits startup.Deadlock, status finding.Status) finding.Finding {
	var members, lines []string
	for _, w := range waits {
		members = append(members, w.Who.Name)
		lines = append(lines, fmt.Sprintf("%s depends on %s, in %s", w.Who, w.Provider.Name, Place{w.File, lineOf(p, w)}))
	}
	f := finding.BuildCycle.Isf(status, "dependency cycle: %s → %s", strings.Join(members, " → "), members[0]).
		With(lines...)
	if waits[0].Who.Kind == p.Tree.Root.Ref().Kind {
		f = f.With("while the cycle exists, no Kustomization with the same source reacts to a new commit before its interval")
	}
	return f.At(waits[0].File, lineOf(p, waits[0])).Fixf("remove one of these entries from spec.dependsOn")
}

func lineOf(p *Pass, w startup.Wait) int {
	switch w.Need.Kind {
	case startup.CRD:
		return p.Places.OfText(w.File, "kind: "+w.Need.Ref.Name)
	case startup.Namespace:
		return p.Places.OfText(w.File, "namespace: "+w.Need.Ref.Name)
	case startup.Dependency:
		return p.Places.OfField(w.File, w.Who, fmt.Sprintf("spec.dependsOn[name=%q]", w.Need.Ref.Name))
	case startup.Source:
		return p.Places.OfField(w.File, w.Who, "spec.sourceRef")
	case startup.Input:
		return p.Places.OfField(w.File, w.Who, fmt.Sprintf("spec.postBuild.substituteFrom[name=%q]", w.Need.Ref.Name))
	default:
		return p.Places.OfField(w.File, w.Who, "spec")
	}
}

func describeWait(w startup.Wait) string {
	provider := w.Provider.String()
	if w.Provider == w.Who {
		provider = "it"
	}
	switch {
	case w.Need.Kind == startup.Dependency:
		return fmt.Sprintf("%s depends on %s", w.Who, w.Need)
	case w.Need.Kind == startup.Existence:
		return fmt.Sprintf("%s exists only after %s has applied its objects", w.Who, w.Provider)
	case w.Need.Kind == startup.Health:
		return fmt.Sprintf("%s is ready only when %s is healthy", w.Who, w.Need)
	case w.Need.Guessed:
		return fmt.Sprintf("%s applies nothing without %s, which %s may bring", w.Who, w.Need, provider)
	}
	return fmt.Sprintf("%s needs %s, which only %s creates", w.Who, w.Need, provider)
}

func deadlockFix(p *Pass, cause startup.Wait, place string) string {
	switch cause.Need.Kind {
	case startup.CRD:
		return "move " + place + " to a Kustomization that depends on the one that brings the CRD, " +
			"or list crdsOf its HelmRelease under prerequisites in the config"
	case startup.Input:
		return "apply it from a Kustomization that starts earlier, or supply it with " + keyFor(p, cause.Need.Ref) +
			" in the config"
	case startup.Health:
		return "remove the dependsOn, or the wait or health check in " + place
	case startup.Dependency, startup.Existence:
		return "remove the dependsOn in " + place + ", or apply the dependency from another Kustomization"
	default:
		return "apply it from a Kustomization that starts earlier"
	}
}

// stuckRoot reports a root Kustomization that this cluster can never apply, because it lacks what only that
// Kustomization creates.
func stuckRoot(p *Pass) finding.List {
	root := p.Tree.Root
	if root.Stuck == nil || !p.HasCluster() {
		return nil
	}
	inputs := slices.DeleteFunc(slices.Clone(root.Stuck.Inputs), func(ref scan.Ref) bool {
		return slices.ContainsFunc(p.Plan.AppliedBeforeFlux(), func(o *unstructured.Unstructured) bool {
			return scan.RefOf(o) == ref
		})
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
		findings = append(findings, f.At(root.File, p.Places.OfField(root.File, root.Ref(), "spec")).
			Fixf("apply %s with kubectl first, or supply it with %s in the config", input, keyFor(p, input)))
	}
	return findings
}

// stopsFirstSync reports whether a deadlock is certain to keep the root Kustomization of a new install from
// becoming ready. No object that the cluster already has can end a cycle of Kustomizations that wait for each other.
func stopsFirstSync(p *Pass, waits startup.Deadlock) bool {
	root := p.Tree.Root.Ref()
	needsObject := func(w startup.Wait) bool { return w.Need.Kind < startup.Health }
	return seesAllObjects(p) && !existsInCluster(p, root) && !slices.ContainsFunc(waits, needsObject) &&
		slices.ContainsFunc(waits, func(w startup.Wait) bool { return w.Who == root || w.HoldsRoot })
}
