package placement

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// A problem is one Request laid over the cluster.
type problem struct {
	workloads []*workload
	sites     []site  // every node, by name
	tallies   []tally // by workload
	replicas  int     // of all workloads
	missing   int     // pods to place
}

func (c *Cluster) newProblem(req Request) *problem {
	p := &problem{tallies: make([]tally, len(req.Workloads))}
	owners := map[string]*workload{} // by namespace/name; nil for a pod that leaves
	for i, in := range req.Workloads {
		w := newWorkload(in, i)
		p.workloads = append(p.workloads, w)
		for _, name := range in.Running {
			owners[in.Deployment.Namespace+"/"+name] = w
		}
	}
	for _, name := range req.Leaving {
		owners[name.String()] = nil
	}
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		p.addSite(c.nodes[name], c.pods[name], owners)
	}
	for _, w := range p.workloads {
		w.missing = max(0, w.replicas-p.tallies[w.index].current)
		p.replicas += w.replicas
		p.missing += w.missing
	}
	for _, w := range p.workloads {
		w.abundant = p.isAbundant(w)
		w.safe = w.missing == 0 || p.isSafe(w)
	}
	return p
}

func (p *problem) addSite(n *node, pods []pod, owners map[string]*workload) {
	s := site{node: n, room: n.allocatable, others: pods, open: make([]bool, len(p.workloads))}
	_, s.named = n.identity.Labels[corev1.LabelHostname]
	for _, w := range p.workloads {
		barrier, _ := w.barrier(n)
		s.open[w.index] = barrier == ""
	}
	// Backwards, so that a deletion moves no pod that is still to come.
	for i, bound := range slices.Backward(pods) {
		w, ours := owners[bound.name]
		if !ours {
			s.room = s.room.minus(bound.requests)
			continue
		}
		s.others = slices.Concat(s.others[:i], s.others[i+1:])
		if w != nil {
			r := resident{of: w, old: !w.Unchanged, requests: bound.requests}
			s = s.with(r)
			p.tallies[w.index].add(r, 1)
		}
	}
	p.sites = append(p.sites, s)
}

func (t *tally) add(r resident, n int) {
	if r.old {
		t.old += n
	} else {
		t.current += n
	}
}

func (p *problem) isAbundant(w *workload) bool {
	free := 0
	for _, s := range p.sites {
		if len(s.residents) == 0 && s.fits(w) {
			free++
		}
	}
	return free >= p.replicas
}

// demand returns the sum, and the largest, of the missing pods that could ever land on s.
func (p *problem) demand(s site) (sum, largest Resources) {
	for _, w := range p.workloads {
		if w.missing > 0 && s.open[w.index] && s.allocatable.holds(w.requests) {
			sum = sum.plus(w.requests.times(w.missing))
			largest = largest.atLeast(w.requests)
		}
	}
	return sum, largest
}

// isSafe is a bound that spares most clusters the search: there are too few
// other pods to fill every node that w fits on, even if no old pod ever goes.
func (p *problem) isSafe(w *workload) bool {
	var unfillable int
	var blockers int64
	for _, s := range p.sites {
		if !s.fits(w) {
			continue
		}
		sum, largest := p.demand(s)
		if s.room.holds(sum) {
			unfillable++
		}
		if w.onePerNode {
			blockers++
		} else {
			blockers += s.room.blockers(w.requests, largest)
		}
	}
	return blockers >= int64(p.missing) || unfillable >= w.missing || unfillable > 0 && !w.onePerNode
}

// start returns the state to search from. It leaves out the nodes that only
// abundant workloads fit on, which makes its size independent of the cluster's.
// Of the nodes that a pod could take by preemption it keeps, for each workload,
// the few on which that frees the most.
func (p *problem) start(withVictims bool) state {
	keep := make([]bool, len(p.sites))
	for _, w := range p.workloads {
		if w.abundant {
			continue
		}
		for i, s := range p.sites {
			keep[i] = keep[i] || s.fits(w)
		}
		if withVictims && w.Preempts && w.missing > 0 {
			for _, i := range p.bestToPreempt(w) {
				keep[i] = true
			}
		}
	}
	st := state{tallies: p.tallies}
	for i, s := range p.sites {
		if keep[i] || len(s.residents) > 0 {
			st.sites = append(st.sites, s)
		}
	}
	return st
}

func (p *problem) bestToPreempt(w *workload) []int {
	var found []int
	rooms := make([]Resources, len(p.sites))
	for i, s := range p.sites {
		if after, ok := s.preempted(w); ok {
			found, rooms[i] = append(found, i), after.room
		}
	}
	slices.SortStableFunc(found, func(a, b int) int { return roomiestFirst(rooms[a], rooms[b]) })
	return found[:min(len(found), p.replicas)]
}

func roomiestFirst(a, b Resources) int {
	return cmp.Or(cmp.Compare(b.CPU, a.CPU), cmp.Compare(b.Memory, a.Memory), cmp.Compare(b.Pods, a.Pods))
}
