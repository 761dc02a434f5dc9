package placement

import (
	"cmp"
	"slices"
)

// A resident is a bound pod of one of the workloads.
type resident struct {
	of       *workload
	old      bool // of the template that is being replaced
	requests Resources
}

// A site is a node at one moment of a rollout. It is a value: the methods that
// change it return a copy, and never write to the slices that copies share.
type site struct {
	*node
	open      []bool // by workload
	named     bool   // it has the hostname label, without which anti-affinity passes it by
	room      Resources
	residents []resident
	others    []pod
}

func (s site) fits(w *workload) bool {
	return s.open[w.index] && s.room.holds(w.requests) &&
		(!w.onePerNode || !s.named || !slices.ContainsFunc(s.residents, func(r resident) bool { return r.of == w }))
}

func (s site) with(r resident) site {
	s.room = s.room.minus(r.requests)
	s.residents = append(slices.Clip(s.residents), r)
	return s
}

// without removes the residents that goes picks by their position.
func (s site) without(goes func(i int) bool) site {
	all := s.residents
	s.residents = nil
	for i, r := range all {
		if goes(i) {
			s.room = s.room.plus(r.requests)
		} else {
			s.residents = append(s.residents, r)
		}
	}
	return s
}

func (s site) withoutOld() site {
	return s.without(func(i int) bool { return s.residents[i].old })
}

// cleared returns s less every pod that w outranks. Only its room and its
// residents are meaningful.
func (s site) cleared(w *workload) site {
	for _, p := range s.others {
		if w.outranks(p.priority) {
			s.room = s.room.plus(p.requests)
		}
	}
	return s.without(func(i int) bool { return w.outranks(s.residents[i].of.Priority) })
}

// preempted returns s after w has made room on it as the scheduler does: all
// that w outranks is taken off, and then as much as fits beside w is put back,
// the highest priority first and among equals the oldest.
func (s site) preempted(w *workload) (site, bool) {
	after := s.cleared(w)
	if !after.fits(w) {
		return s, false
	}
	after.others = nil
	others := slices.Clone(s.others)
	slices.SortFunc(others, func(a, b pod) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.started, b.started))
	})
	for _, p := range others {
		if w.outranks(p.priority) {
			if !after.room.minus(p.requests).holds(w.requests) {
				continue
			}
			after.room = after.room.minus(p.requests)
		}
		after.others = append(after.others, p)
	}
	for _, r := range s.residents {
		if w.outranks(r.of.Priority) && after.with(r).fits(w) {
			after = after.with(r)
		}
	}
	return after, true
}
