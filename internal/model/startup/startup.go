// Package startup works out how an empty cluster would converge on a repository: in which order, what it would
// wait for without end, and what it needs from outside.
//
// The model (model.go) is a graph of steps and needs, by the rules of kustomize-controller 1.9.5 and
// helm-controller 1.6.4. It assumes that every pod becomes ready, and that nothing is suspended.
package startup

import (
	"cmp"
	"math"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Kind sorts needs by how they are met.
type Kind int

// The kinds of need. In a deadlock, the earliest of these is named as the cause.
const (
	// Key is a Secret for decryption, and Credential one for a source. Git cannot supply the first of either.
	Key Kind = iota
	Credential
	// CRD names an API group in Ref.Namespace, and a kind in Ref.Name.
	CRD
	// Input is a Secret or ConfigMap with variables or values.
	Input
	Namespace
	Source
	// Health is an object that a health check waits for.
	Health
	// Dependency is a Kustomization or HelmRelease that must be ready.
	Dependency
	// Existence is a Kustomization or HelmRelease that its parent must apply.
	Existence
)

// Need is something that must exist before a Kustomization or HelmRelease can go on.
type Need struct {
	Kind Kind
	Ref  scan.Ref
	// Guessed is true for a CRD that may come from a chart or a build that cannot be read.
	Guessed bool
	// Helmfile is the file that installs a CRD before Flux starts; empty if none does.
	Helmfile string
	// anywhere is true if no name suggests which of those brings it.
	anywhere bool
}

// String names what is needed.
func (n Need) String() string {
	if n.Kind == CRD {
		return "the CRD of " + n.Ref.Name + "." + n.Ref.Namespace
	}
	return n.Ref.String()
}

// Wait says that a Kustomization or HelmRelease has a need that another, or itself, provides.
type Wait struct {
	Who scan.Ref
	// File contains the object that has the need.
	File     string
	Need     Need
	Provider scan.Ref
	// HoldsRoot says that the root Kustomization cannot become ready before this need is met.
	HoldsRoot bool
}

// Deadlock is a cycle of waits. The first is the cause.
type Deadlock []Wait

// Delay is a need that is met in the end, but not always before the first try of those who have it.
type Delay struct {
	Need Need
	// Provider is the Kustomization that applies what is needed, or that applies Release.
	Provider, Release scan.Ref
	Waiting           []scan.Ref
}

// Outside is a need that the repository does not meet.
type Outside struct {
	Need  Need
	Users []scan.Ref
}

// Outcome is how an empty cluster converges.
type Outcome struct {
	// Waves has the Kustomizations in the order in which they can be applied, once the deadlocks are resolved.
	Waves     [][]scan.Ref
	Deadlocks []Deadlock
	Delays    []Delay
	Outside   []Outside
}

// Given is what the cluster has before Flux starts, beside Flux itself.
type Given struct {
	// Objects are Secrets, ConfigMaps, Namespaces and sources; and CRDs, as CRDRef names them.
	Objects []scan.Ref
	// Charts are the HelmReleases whose CRDs are installed.
	Charts []scan.Ref
	// Groups are API groups whose CRDs are all installed.
	Groups []string
	// AgeSecret is the name of the Secret that kustomize-controller decrypts with if a Kustomization names none.
	AgeSecret string
}

// CRDRef names the CRD of a kind.
func CRDRef(group, kind string) scan.Ref {
	return scan.Ref{Kind: "CustomResourceDefinition", Namespace: group, Name: kind}
}

// Predict returns how an empty cluster converges on a tree. Files are read for charts in the same repository.
func Predict(tree *scan.Result, files scan.Files, given Given) Outcome {
	m := newModel(tree, files, given)
	var outcome Outcome
	solve(m.nodes, func(knot []*node) {
		cause := causeOf(knot)
		// A CRD that no name points to is more likely to come from outside than from one of many charts.
		fromOutside := cause.need.Kind <= Credential || cause.need.anywhere && len(cause.edges) > 1
		if !fromOutside {
			waits := deadlockAt(cause)
			awaited, _ := search(m.kustomizations[0].ready, (*node).awaitedOfOthers)
			waits[0].HoldsRoot = slices.Contains(awaited, cause)
			outcome.Deadlocks = append(outcome.Deadlocks, waits)
		}
		for _, n := range m.assume(cause) {
			m.outside[n] = fromOutside
		}
	})
	outcome.Deadlocks = withoutEffects(outcome.Deadlocks)
	for _, a := range m.kustomizations {
		for len(outcome.Waves) < a.applied.wave {
			outcome.Waves = append(outcome.Waves, nil)
		}
		wave := &outcome.Waves[a.applied.wave-1]
		*wave = append(*wave, a.ref)
	}
	outcome.Waves = slices.DeleteFunc(outcome.Waves, func(wave []scan.Ref) bool { return wave == nil })
	for _, n := range m.nodes {
		if m.outside[n] {
			outcome.Outside = append(outcome.Outside, Outside{*n.need, actorsOf(n.users)})
		}
	}
	slices.SortStableFunc(outcome.Outside, func(a, b Outside) int { return cmp.Compare(a.Need.Kind, b.Need.Kind) })
	outcome.Delays = m.delays()
	return outcome
}

// withoutEffects leaves out each guess whose cycle runs through the cause of a deadlock that is certain.
func withoutEffects(deadlocks []Deadlock) []Deadlock {
	certain := map[Need]bool{}
	for _, d := range deadlocks {
		certain[d[0].Need] = !d[0].Need.Guessed
	}
	return slices.DeleteFunc(deadlocks, func(d Deadlock) bool {
		return d[0].Need.Guessed && slices.ContainsFunc(d, func(w Wait) bool { return certain[w.Need] })
	})
}

// causeOf returns the need of a knot that is the least certain, or else the easiest to meet in another way.
// It passes over a CRD that one of its providers would bring in time, if the other CRDs were there.
func causeOf(knot []*node) *node {
	isCRD := func(n *node) bool { return n.need != nil && n.need.Kind == CRD }
	causes := slices.DeleteFunc(slices.Clone(knot), func(n *node) bool {
		return isCRD(n) && len(n.edges) > 1 && followsFrom(n, knot, func(other *node) bool {
			return isCRD(other) && other.need.Ref.Namespace != n.need.Ref.Namespace
		})
	})
	if slices.ContainsFunc(causes, isCRD) {
		knot = causes
	}
	rank := func(n *node) int {
		switch {
		case n.need == nil:
			return math.MaxInt
		case n.need.anywhere:
			return 3*int(n.need.Kind) - 2
		case n.need.Guessed:
			return 3*int(n.need.Kind) - 1
		}
		return 3 * int(n.need.Kind)
	}
	return slices.MinFunc(knot, func(a, b *node) int { return rank(a) - rank(b) })
}

// assume takes a need as met. A chart's CRDs come together, so it does the same for the rest of a guessed API group.
// It returns all those needs.
func (m *model) assume(cause *node) []*node {
	met := []*node{cause}
	for _, n := range m.nodes {
		if cause.need.Guessed && n.need != nil && n.need.Guessed && n.need.Ref.Namespace == cause.need.Ref.Namespace {
			met = append(met, n)
		}
	}
	for _, n := range met {
		n.assumed = true
	}
	finish(met...)
	return met
}

func deadlockAt(cause *node) (waits Deadlock) {
	cycle := cycleThrough(cause)
	for i, n := range cycle {
		if n.need == nil {
			continue
		}
		user, provider := cycle[(i+len(cycle)-1)%len(cycle)], cycle[(i+1)%len(cycle)]
		waits = append(waits, Wait{Who: user.actor.ref, File: user.fileFor(n), Need: *n.need, Provider: provider.actor.ref})
	}
	return waits
}

func actorsOf(steps []*node) (refs []scan.Ref) {
	for _, step := range steps {
		refs = append(refs, step.actor.ref)
	}
	return slices.Compact(refs)
}

// delays finds the needs whose absence makes a Kustomization fail, and wait for its retry interval.
func (m *model) delays() (delays []Delay) {
	for _, n := range m.nodes {
		if n.need == nil || n.assumed || len(n.edges) == 0 || n.need.Kind > Namespace || n.need.anywhere ||
			n.need.Kind == Credential {
			continue
		}
		late := slices.DeleteFunc(slices.Clone(n.users), func(user *node) bool {
			return !user.actor.isKustomization() || comesFirst(n, user.actor)
		})
		if len(late) == 0 {
			continue
		}
		provider := slices.MinFunc(n.edges, func(a, b edge) int { return a.to.wave - b.to.wave }).to.actor
		delay := Delay{Need: *n.need, Provider: provider.ref, Waiting: actorsOf(late)}
		if provider.parent != nil {
			delay.Provider, delay.Release = provider.parent.ref, provider.ref
		}
		delays = append(delays, delay)
	}
	return delays
}

// comesFirst reports whether a need is always met before a Kustomization first tries to apply its objects.
func comesFirst(need *node, a *actor) bool {
	seen := map[*node]bool{}
	queue := []*node{a.defined}
	for i := 0; i < len(queue); i++ {
		n := queue[i]
		if n == need || slices.ContainsFunc(need.edges, func(e edge) bool { return e.to == n }) {
			return true
		}
		for _, e := range n.edges {
			// The controller waits for a source and a dependency. For all else that it needs, it fails.
			failsWithout := n == a.start && e.to.need.Kind < Source
			if !seen[e.to] && !failsWithout && !n.assumed {
				seen[e.to] = true
				queue = append(queue, e.to)
			}
		}
	}
	return false
}
