package placement

import (
	"hash/maphash"
	"slices"
)

// A state is one moment of a rollout. Its methods return the states that can
// follow, each by one act of the scheduler or of the Deployment controller.
type state struct {
	sites   []site
	tallies []tally // by workload
}

func (st state) replacing(i int, s site) state {
	next := state{sites: slices.Clone(st.sites), tallies: slices.Clone(st.tallies)}
	for _, r := range st.sites[i].residents {
		next.tallies[r.of.index].add(r, -1)
	}
	for _, r := range s.residents {
		next.tallies[r.of.index].add(r, 1)
	}
	next.sites[i] = s
	return next
}

func (st state) binding(w *workload, i int, s site) state {
	return st.replacing(i, s.with(resident{of: w, requests: w.requests}))
}

// elsewhere binds a pod of an abundant workload to a node that nothing else wants.
func (st state) elsewhere(w *workload) state {
	st.tallies = slices.Clone(st.tallies)
	st.tallies[w.index].current++
	return st
}

func (st state) waits(w *workload) bool { return w.waits(st.tallies[w.index]) }

// choices returns the number of places that a pod of w fits in.
func (st state) choices(w *workload) int {
	n := 0
	if w.abundant {
		n++
	}
	for _, s := range st.sites {
		if s.fits(w) {
			n++
		}
	}
	return n
}

// bindings places a waiting pod of w wherever it fits.
func (st state) bindings(w *workload) []state {
	var next []state
	if w.abundant {
		next = append(next, st.elsewhere(w))
	}
	for i, s := range st.sites {
		if s.fits(w) {
			next = append(next, st.binding(w, i, s))
		}
	}
	return next
}

// retirements deletes any one pod that w's strategy lets go.
func (st state) retirements(w *workload) []state {
	var next []state
	for i, s := range st.sites {
		for j, r := range s.residents {
			if r.of == w && w.retires(st.tallies[w.index], r.old) {
				next = append(next, st.replacing(i, s.without(func(k int) bool { return k == j })))
			}
		}
	}
	return next
}

// displacements places a pod of w by preempting only the workloads' own pods.
// Which of them the scheduler picks turns on start times and disruption
// budgets, so any set will do from which none can be spared.
func (st state) displacements(w *workload) []state {
	var next []state
	for i, s := range st.sites {
		var grow func(s site, from int, gone []resident)
		grow = func(s site, from int, gone []resident) {
			if s.fits(w) {
				if !slices.ContainsFunc(gone, func(r resident) bool { return s.with(r).fits(w) }) {
					next = append(next, st.binding(w, i, s))
				}
				return
			}
			for j := from; j < len(s.residents); j++ {
				// Replicas that are alike make the same sets.
				if r := s.residents[j]; w.outranks(r.of.Priority) && !slices.Contains(s.residents[from:j], r) {
					grow(s.without(func(k int) bool { return k == j }), j, append(slices.Clip(gone), r))
				}
			}
		}
		if s.open[w.index] {
			grow(s, 0, nil)
		}
	}
	return next
}

// evictions places a pod of w by preempting anyone's pods.
func (st state) evictions(w *workload) []state {
	var next []state
	for i, s := range st.sites {
		if after, ok := s.preempted(w); ok {
			next = append(next, st.binding(w, i, after))
		}
	}
	return next
}

// key identifies a state by a 64-bit hash; a search sees too few states for two
// to collide. When no pod can be displaced, a pod that stays matters only by
// the room that it takes, and leaving out which it is merges many states.
func (st state) key(seed maphash.Seed, displaceable bool) uint64 {
	type entry struct {
		site, workload int
		old            bool
		amount         Resources
	}
	var sum uint64
	for i, t := range st.tallies {
		sum += maphash.Comparable(seed, [3]int{i, t.current, t.old})
	}
	for i, s := range st.sites {
		sum += maphash.Comparable(seed, entry{site: i, workload: -1 - len(s.others), amount: s.room})
		for _, r := range s.residents {
			if displaceable || r.old || r.of.onePerNode || r.of.missing == 0 {
				sum += maphash.Comparable(seed, entry{i, r.of.index, r.old, r.requests})
			}
		}
	}
	return sum
}
