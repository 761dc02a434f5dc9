package placement

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Request is a set of Deployments that are applied together.
type Request struct {
	Workloads []Workload
	// Leaving names the pods of dropped controllers, which are removed first.
	Leaving []types.NamespacedName
}

// Verdict says what becomes of a Request's pods.
type Verdict int

const (
	// Fits means that every order and choice of nodes places all pods, with no preemption.
	Fits Verdict = iota
	// Depends means that the outcome turns on the scheduler's order or choice
	// of nodes, or on a constraint that is not modelled.
	Depends
	// Evicts means that the pods can be placed, but only by preempting others' pods.
	Evicts
	// Stuck means that some pod stays Pending.
	Stuck
)

// String returns the verdict's name in lower case.
func (v Verdict) String() string {
	return [...]string{Fits: "fits", Depends: "depends", Evicts: "evicts", Stuck: "stuck"}[v]
}

// Result is the verdict on a Request, with what explains it.
type Result struct {
	Verdict Verdict
	// Pending names the Deployments whose pods stay Pending in the best case found.
	Pending []string
	// AtRisk holds the namespace/name of every pod that preemption may evict,
	// lowest priority first. Usually only a few of them would be.
	AtRisk []string
	// Need is the sum of the pods to place.
	Need Resources
	// Nodes holds every node, the best candidates first.
	Nodes []NodeFit
}

// NodeFit is what one node has to offer.
type NodeFit struct {
	Name        string
	Allocatable Resources
	// Taken leaves out the pods that are terminating, leaving or being replaced.
	Taken Resources
	// Barrier is empty if the node is open to at least one of the pods.
	Barrier Barrier
	// Taint is the taint behind NotReady, Cordoned or Tainted.
	Taint *corev1.Taint
	// NoNetwork is the kubelet's message, if the node is not Ready only because it has no network plugin.
	NoNetwork string
}

// Place works out what would become of the request's pods. It does not change c.
func (c *Cluster) Place(req Request) Result {
	p := c.newProblem(req)
	result := Result{Nodes: p.nodeFits()}
	var foreign, constrained bool
	for _, w := range p.workloads {
		if w.missing > 0 {
			result.Need = result.Need.plus(w.requests.times(w.missing))
		}
		if w.missing > 0 && !w.Earlier {
			foreign = foreign || bypassesScheduler(&w.Deployment.Spec.Template.Spec)
			constrained = constrained || hasOtherConstraints(w.Deployment) || c.repels(w)
		}
	}
	if foreign {
		result.Verdict = Depends
		return result
	}
	result.Verdict, result.Pending = p.judge()
	if result.Verdict != Fits {
		result.AtRisk = p.atRisk()
	} else if constrained {
		result.Verdict = Depends
	}
	return result
}

func (p *problem) judge() (verdict Verdict, pending []string) {
	if !slices.ContainsFunc(p.workloads, func(w *workload) bool { return !w.safe }) {
		return Fits, nil
	}
	if p.findSuccess() != absent {
		if p.findTrouble() == absent {
			return Fits, nil
		}
		return Depends, nil
	}
	best := p.bestCase()
	for _, w := range p.workloads {
		if best.tallies[w.index].current < w.replicas {
			pending = append(pending, w.Deployment.Name)
		}
	}
	if len(pending) == 0 {
		return Evicts, nil
	}
	return Stuck, pending
}

func (p *problem) atRisk() []string {
	// Every pod of the cluster may be at risk, so only the names are kept.
	byPriority := map[int32][]string{}
	for _, s := range p.sites {
		var strongest *workload
		later := s.withoutOld()
		for _, w := range p.workloads {
			if !w.safe && w.Preempts && (strongest == nil || w.Priority > strongest.Priority) && later.cleared(w).fits(w) {
				strongest = w
			}
		}
		if strongest != nil {
			for _, v := range p.victims(s, strongest) {
				byPriority[v.priority] = append(byPriority[v.priority], v.name)
			}
		}
	}
	var names []string
	for _, priority := range slices.Sorted(maps.Keys(byPriority)) {
		names = append(names, byPriority[priority]...)
	}
	return names
}

// victims returns the pods on s that w may evict, the youngest first among
// equals. The scheduler spares a pod if those of lower priority free enough, or
// if it holds nothing that is short.
func (p *problem) victims(s site, w *workload) []pod {
	others := slices.Clone(s.others)
	slices.SortFunc(others, func(a, b pod) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(b.started, a.started), cmp.Compare(a.name, b.name))
	})
	demand, _ := p.demand(s)
	var victims []pod
	room, freed := s.room, s.room
	for i, other := range others {
		if i > 0 && other.priority > others[i-1].priority {
			room = freed
		}
		if w.outranks(other.priority) && other.requests.relieves(room, demand) {
			victims = append(victims, other)
		}
		freed = freed.plus(other.requests)
	}
	return victims
}

func (p *problem) nodeFits() []NodeFit {
	fits := make([]NodeFit, 0, len(p.sites))
	for _, s := range p.sites {
		fit := NodeFit{Name: s.identity.Name, Allocatable: s.allocatable, Taken: s.allocatable.minus(s.withoutOld().room)}
		fit.Barrier, fit.Taint = p.lowestBarrier(s)
		fit.NoNetwork = s.noNetwork
		fits = append(fits, fit)
	}
	slices.SortStableFunc(fits, func(a, b NodeFit) int {
		return cmp.Or(cmp.Compare(a.Barrier.height(), b.Barrier.height()),
			roomiestFirst(a.Allocatable.minus(a.Taken), b.Allocatable.minus(b.Taken)))
	})
	return fits
}

// lowestBarrier returns the least that keeps a pod off s, among the pods to
// place or, with none to place, among all.
func (p *problem) lowestBarrier(s site) (lowest Barrier, taint *corev1.Taint) {
	for _, w := range p.workloads {
		if w.missing == 0 && p.missing > 0 {
			continue
		}
		if s.open[w.index] {
			return "", nil
		}
		if b, t := w.barrier(s.node); lowest == "" || b.height() < lowest.height() {
			lowest, taint = b, t
		}
	}
	return lowest, taint
}

// height orders barriers by how much it takes to get past them.
func (b Barrier) height() int {
	return slices.Index([]Barrier{"", NotReady, Tainted, Cordoned, NotSelected, OtherOS}, b)
}
