package placement

import (
	"cmp"
	"hash/maphash"
	"slices"
)

// Budgets, in nodes looked at. A search that runs out proves nothing.
const (
	proofBudget   = 1_000_000
	surveyBudget  = 300_000
	explainBudget = 100_000
)

type outcome int

const (
	absent outcome = iota
	found
	undecided
)

// A search looks, depth first, for a state that meets its goal.
type search struct {
	next         func(state) []state
	goal         func(state) bool
	budget       int
	displaceable bool
}

func (s search) from(start state) outcome {
	seed := maphash.MakeSeed()
	seen := map[uint64]bool{}
	for stack := []state{start}; len(stack) > 0; {
		st := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		key := st.key(seed, s.displaceable)
		if seen[key] {
			continue
		}
		seen[key] = true
		if s.goal(st) {
			return found
		}
		next := s.next(st)
		if s.budget -= (1 + len(next)) * (1 + len(st.sites)); s.budget < 0 {
			return undecided
		}
		slices.Reverse(next)
		stack = append(stack, next...)
	}
	return absent
}

// successors returns all that can happen next, given the ways in which a pod
// that fits nowhere may preempt.
func (p *problem) successors(st state, preemptions ...func(state, *workload) []state) []state {
	var next []state
	for _, w := range p.workloads {
		next = append(next, st.retirements(w)...)
	}
	for _, w := range p.byUrgency() {
		if !st.waits(w) {
			continue
		}
		bindings := st.bindings(w)
		next = append(next, bindings...)
		if len(bindings) == 0 && w.Preempts {
			for _, preempt := range preemptions {
				next = append(next, preempt(st, w)...)
			}
		}
	}
	return next
}

// byUrgency orders the workloads so that a search's first dive is a good one.
func (p *problem) byUrgency() []*workload {
	return slices.SortedStableFunc(slices.Values(p.workloads), func(a, b *workload) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), roomiestFirst(b.requests, a.requests))
	})
}

// shortcuts returns a few of st's successors, through which every pod can be
// placed if it can at all. That holds while no pod can be displaced: room is
// then best freed early, and best taken late by a pod that frees none.
func (p *problem) shortcuts(st state) []state {
	for _, w := range p.workloads {
		if next := st.retirements(w); len(next) > 0 {
			return next
		}
		if w.abundant && st.waits(w) {
			return []state{st.elsewhere(w)}
		}
	}
	var rolling, fresh []*workload
	for _, w := range p.workloads {
		switch {
		case !st.waits(w):
		case st.tallies[w.index].old > 0:
			rolling = append(rolling, w)
		default:
			fresh = append(fresh, w)
		}
	}
	if len(rolling) == 0 && len(fresh) > 0 {
		// Their order makes no difference, and the tightest fails soonest.
		return st.bindings(slices.MinFunc(fresh, func(a, b *workload) int { return st.choices(a) - st.choices(b) }))
	}
	var next []state
	for _, w := range rolling {
		next = append(next, st.bindings(w)...)
	}
	return next
}

// canDisplace reports whether preemption among the workloads could lead where
// no order of plain bindings does. On a first install it cannot.
func (p *problem) canDisplace() bool {
	if !slices.ContainsFunc(p.tallies, func(t tally) bool { return t != tally{} }) {
		return false
	}
	return slices.ContainsFunc(p.workloads, func(w *workload) bool {
		return w.missing > 0 && !w.abundant &&
			slices.ContainsFunc(p.workloads, func(v *workload) bool { return w.outranks(v.Priority) })
	})
}

// pending returns the priority of each pod that is not placed, highest first.
func (p *problem) pending(st state) []int32 {
	var priorities []int32
	for _, w := range p.workloads {
		for range w.replicas - st.tallies[w.index].current {
			priorities = append(priorities, w.Priority)
		}
	}
	slices.SortFunc(priorities, func(a, b int32) int { return cmp.Compare(b, a) })
	return priorities
}

func (p *problem) done(st state) bool {
	return !slices.ContainsFunc(p.workloads, func(w *workload) bool { return st.tallies[w.index].current < w.replicas })
}

// findSuccess looks for a way to place every pod that evicts nobody else's.
func (p *problem) findSuccess() outcome {
	start := p.start(false)
	for _, w := range p.workloads {
		hope := func(s site) bool { return s.without(func(int) bool { return true }).fits(w) }
		if w.missing > 0 && !w.abundant && !slices.ContainsFunc(start.sites, hope) {
			return absent
		}
	}
	s := search{next: p.shortcuts, goal: p.done, budget: proofBudget}
	if result := s.from(start); result != absent || !p.canDisplace() {
		return result
	}
	s.displaceable = true
	s.next = func(st state) []state { return p.successors(st, state.displacements) }
	return s.from(start)
}

// findTrouble looks for an order in which a pod preempts, or waits for ever.
func (p *problem) findTrouble() outcome {
	trouble := func(st state) bool {
		moves := false
		for _, w := range p.workloads {
			waits := st.waits(w)
			fits := waits && st.choices(w) > 0
			if waits && !fits && st.canPreempt(w) {
				return true
			}
			moves = moves || fits || len(st.retirements(w)) > 0
		}
		return !moves && !p.done(st)
	}
	next := func(st state) []state { return p.successors(st) }
	return search{next: next, goal: trouble, budget: surveyBudget, displaceable: true}.from(p.start(true))
}

func (st state) canPreempt(w *workload) bool {
	return w.Preempts && slices.ContainsFunc(st.sites, func(s site) bool { return s.cleared(w).fits(w) })
}

// bestCase returns the state with the fewest pods left, those of the highest
// priority counting first, that it finds when any pod may be evicted.
func (p *problem) bestCase() state {
	best := p.start(true)
	fewest := p.pending(best)
	search{
		next: func(st state) []state { return p.successors(st, state.displacements, state.evictions) },
		goal: func(st state) bool {
			if left := p.pending(st); slices.Compare(left, fewest) < 0 {
				best, fewest = st, left
			}
			return len(fewest) == 0
		},
		budget:       explainBudget,
		displaceable: true,
	}.from(best)
	return best
}
