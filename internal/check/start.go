package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/startup"
)

// start says whether an empty cluster would converge.
func (j *judge) start() (findings finding.List) {
	if j.Tree.Root.Err != nil {
		return nil
	}
	outcome := startup.Predict(j.Tree, j.Files, j.Given)
	for range outcome.UnreadCharts {
		j.cannotKnow(unreadChart, "charts are not rendered")
	}
	findings = j.stuckRoot()
	if findings != nil {
		outcome.Deadlocks = slices.DeleteFunc(outcome.Deadlocks, func(d startup.Deadlock) bool {
			return slices.Contains(j.Tree.Root.Stuck.Inputs, d[0].Need.Ref)
		})
	}
	findings = append(findings, j.deadlocks(outcome.Deadlocks)...)
	if j.Cluster != nil {
		for _, delay := range j.delays(outcome.Delays) {
			findings = append(findings, delay.AsMinor())
		}
		return findings
	}
	if findings == nil && !slices.ContainsFunc(j.builds, func(b scan.Build) bool { return b.Err != nil }) {
		findings = append(findings, j.order(outcome.Waves))
	}
	return slices.Concat(findings, j.delays(outcome.Delays), j.outside(outcome.Outside))
}

func (j *judge) order(waves [][]scan.Ref) finding.Finding {
	var lines []string
	if j.Prerequisites != nil {
		lines = append(lines, "before Flux: "+strings.Join(j.Prerequisites, ", "))
	}
	for i, wave := range waves {
		lines = append(lines, fmt.Sprintf("%d. %s", i+1, j.names(4, wave)))
	}
	return finding.StartOrder.Passf("no deadlock was found; an empty cluster applies the Kustomizations in %s",
		finding.Count(len(waves), "step")).With(j.first(8, lines)...)
}

// deadlocks makes one finding of all the CRDs, or all the Namespaces, that one Kustomization waits for.
func (j *judge) deadlocks(all []startup.Deadlock) (findings finding.List) {
	type group struct {
		who     scan.Ref
		kind    startup.Kind
		guessed bool
	}
	others, position := map[group][]string{}, map[group]int{}
	for _, deadlock := range all {
		need := deadlock[0].Need
		g := group{deadlock[0].Who, need.Kind, need.Guessed}
		switch _, reported := position[g]; {
		case reported && need.Guessed:
			others[g] = append(others[g], need.Ref.Namespace)
		case reported && (need.Kind == startup.CRD || need.Kind == startup.Namespace):
			others[g] = append(others[g], need.String())
		default:
			position[g] = len(findings)
			findings = append(findings, j.deadlock(deadlock))
		}
	}
	for g, names := range others {
		text := "it also waits for "
		if g.guessed {
			text = "it may also wait for the CRDs of "
		}
		findings[position[g]] = findings[position[g]].With(text + strings.Join(j.first(6, names), ", "))
	}
	return findings
}

func (j *judge) deadlock(waits startup.Deadlock) finding.Finding {
	cause := waits[0]
	status := finding.Fail
	isSuspended := func(w startup.Wait) bool { return j.suspended[w.Who] }
	if j.Cluster != nil && !j.stopsFirstSync(waits) || cause.Need.Guessed || slices.ContainsFunc(waits, isSuspended) {
		status = finding.Warn
	}
	if !slices.ContainsFunc(waits, func(w startup.Wait) bool { return w.Need.Kind != startup.Dependency }) {
		return j.cycle(waits, status)
	}
	var lines []string
	for _, w := range waits {
		lines = append(lines, describeWait(w))
	}
	verb := "would"
	if cause.Need.Guessed {
		verb = "may"
	}
	line := j.lineOf(cause)
	return finding.StartDeadlock.
		Isf(status, "deadlock: on an empty cluster, %s %s wait forever for %s", cause.Who, verb, cause.Need).
		With(lines...).At(cause.File, line).Fixf("%s", j.deadlockFix(cause, at(cause.File, line)))
}

func (j *judge) cycle(waits startup.Deadlock, status finding.Status) finding.Finding {
	var members, lines []string
	for _, w := range waits {
		members = append(members, w.Who.Name)
		lines = append(lines, fmt.Sprintf("%s depends on %s, in %s", w.Who, w.Provider.Name, at(w.File, j.lineOf(w))))
	}
	f := finding.BuildCycle.Isf(status, "dependency cycle: %s → %s", strings.Join(members, " → "), members[0]).With(lines...)
	if waits[0].Who.Kind == j.Tree.Root.Ref().Kind {
		f = f.With("while the cycle exists, no Kustomization with the same source reacts to a new commit before its interval")
	}
	return f.At(waits[0].File, j.lineOf(waits[0])).Fixf("remove one of these entries from spec.dependsOn")
}

func (j *judge) lineOf(w startup.Wait) int {
	switch w.Need.Kind {
	case startup.CRD:
		return j.places.ofText(w.File, "kind: "+w.Need.Ref.Name)
	case startup.Namespace:
		return j.places.ofText(w.File, "namespace: "+w.Need.Ref.Name)
	case startup.Dependency:
		return j.places.ofField(w.File, w.Who, fmt.Sprintf("spec.dependsOn[name=%q]", w.Need.Ref.Name))
	case startup.Source:
		return j.places.ofField(w.File, w.Who, "spec.sourceRef")
	case startup.Input:
		return j.places.ofField(w.File, w.Who, fmt.Sprintf("spec.postBuild.substituteFrom[name=%q]", w.Need.Ref.Name))
	default:
		return j.places.ofField(w.File, w.Who, "spec")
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

func (j *judge) deadlockFix(cause startup.Wait, place string) string {
	switch cause.Need.Kind {
	case startup.CRD:
		return "move " + place + " to a Kustomization that depends on the one that brings the CRD, " +
			"or list crdsOf its HelmRelease under prerequisites in the config"
	case startup.Input:
		return "apply it from a Kustomization that starts earlier, or supply it with " + j.keyFor(cause.Need.Ref) +
			" in the config"
	case startup.Health:
		return "remove the dependsOn, or the wait or health check in " + place
	case startup.Dependency, startup.Existence:
		return "remove the dependsOn in " + place + ", or apply the dependency from another Kustomization"
	default:
		return "apply it from a Kustomization that starts earlier"
	}
}

func (j *judge) delays(delays []startup.Delay) finding.List {
	var providers, waiting []scan.Ref
	byProvider := map[scan.Ref][]startup.Delay{}
	for _, d := range delays {
		if byProvider[d.Provider] == nil {
			providers = append(providers, d.Provider)
		}
		byProvider[d.Provider] = append(byProvider[d.Provider], d)
		waiting = append(waiting, d.Waiting...)
	}
	var lines []string
	for _, provider := range providers {
		var who []scan.Ref
		for _, d := range byProvider[provider] {
			who = append(who, d.Waiting...)
		}
		first, verb := byProvider[provider][0], "creates"
		what := first.Need.String()
		if more := len(byProvider[provider]) - 1; more > 0 {
			what += fmt.Sprintf(" (and %d more)", more)
		}
		if first.Need.Guessed {
			verb = "may bring"
		}
		lines = append(lines, fmt.Sprintf("%s %s %s, needed by %s", provider, verb, what, j.names(3, unique(who))))
	}
	if lines == nil {
		return nil
	}
	return finding.List{finding.StartDelay.
		Warnf("on an empty cluster, %s may fail at first, and succeed on a retry",
			finding.Count(len(unique(waiting)), "Kustomization")).
		With(j.first(5, lines)...).
		Fixf("add a dependsOn on the Kustomization at the start of each line; " +
			"if a chart brings the CRD, that one also needs wait: true")}
}

func unique(refs []scan.Ref) []scan.Ref {
	seen := map[scan.Ref]bool{}
	return slices.DeleteFunc(slices.Clone(refs), func(ref scan.Ref) bool {
		repeated := seen[ref]
		seen[ref] = true
		return repeated
	})
}

// outside lists, once each, what an empty cluster needs and the repository does not create.
func (j *judge) outside(needs []startup.Outside) finding.List {
	var refs []scan.Ref
	users := map[scan.Ref][]scan.Ref{}
	namespaces := map[scan.Ref][]string{}
	for _, o := range needs {
		ref := scan.Ref{Kind: o.Need.Ref.Kind, Name: o.Need.Ref.Name}
		if o.Need.Kind == startup.CRD {
			ref = scan.Ref{Kind: "the CRDs of", Name: o.Need.Ref.Namespace}
		} else if o.Need.Ref.Namespace != "" && !slices.Contains(namespaces[ref], o.Need.Ref.Namespace) {
			namespaces[ref] = append(namespaces[ref], o.Need.Ref.Namespace)
		}
		if users[ref] == nil {
			refs = append(refs, ref)
		}
		users[ref] = append(users[ref], o.Users...)
	}
	var lines []string
	for _, ref := range refs {
		what, key := ref.String(), ""
		if in := namespaces[ref]; in != nil {
			ref := scan.Ref{Kind: ref.Kind, Namespace: in[0], Name: ref.Name}
			what, key = ref.String(), "; config key "+j.keyFor(ref)
			if len(in) > 1 {
				what += " (also in " + strings.Join(j.first(2, in[1:]), ", ") + ")"
			}
		}
		lines = append(lines, fmt.Sprintf("%s, for %s%s", what, j.names(1, unique(users[ref])), key))
	}
	if lines == nil {
		return nil
	}
	return finding.List{finding.StartInputs.
		Passf("an empty cluster also needs these, which no manifest in the repository contains").
		With(lines...)}
}
