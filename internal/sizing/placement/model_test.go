package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// The model plays out every order of a small rollout, pod by pod, with none of
// the search's bounds or shortcuts. Each Deployment has one replica.
type model struct {
	room  []int64 // by node, less others' pods
	prey  []int64 // by node, held by others' pods of the lowest priority
	apps  []modelApp
	seen  map[modelState]bool
	ends  bool // some order places everything and evicts nobody else's pod
	risky bool // some order preempts, or leaves a pod Pending
}

type modelApp struct {
	size, oldSize       int64
	critical, recreates bool
	pinned              int // the only node that it may take, or nowhere
}

const (
	nowhere = -1
	maxApps = 4
)

// modelState holds the node of each app's new pod, and then of each old one.
type modelState [2 * maxApps]int

func (m *model) free(st modelState, node int) int64 {
	free := m.room[node]
	for i, app := range m.apps {
		if st[i] == node {
			free -= app.size
		}
		if st[maxApps+i] == node {
			free -= app.oldSize
		}
	}
	return free
}

func (st modelState) set(pod, node int) modelState {
	st[pod] = node
	return st
}

func (m *model) explore(st modelState) {
	if m.seen[st] {
		return
	}
	m.seen[st] = true
	var next []modelState
	for i, app := range m.apps {
		hasOld := st[maxApps+i] != nowhere
		if hasOld && (app.recreates || st[i] != nowhere) {
			next = append(next, st.set(maxApps+i, nowhere))
		} else if st[i] == nowhere {
			next = append(next, m.schedule(st, i)...)
		}
	}
	placed := !slices.Contains(st[:len(m.apps)], nowhere)
	m.ends = m.ends || placed
	m.risky = m.risky || !placed && len(next) == 0
	for _, n := range next {
		m.explore(n)
	}
}

func (m *model) schedule(st modelState, i int) (next []modelState) {
	app := m.apps[i]
	var open []int
	for node := range m.room {
		if app.pinned == nowhere || app.pinned == node {
			open = append(open, node)
			if m.free(st, node) >= app.size {
				next = append(next, st.set(i, node))
			}
		}
	}
	if len(next) > 0 || !app.critical {
		return next
	}
	for _, node := range open {
		for victims := range 1 << len(st) {
			after, smallest := m.remove(st, node, victims)
			free := m.free(after, node)
			m.risky = m.risky || free+m.prey[node] >= app.size
			if free >= app.size && free-smallest < app.size {
				next = append(next, after.set(i, node))
			}
		}
	}
	return next
}

// remove takes a set of ordinary pods off a node, and returns the size of the smallest.
func (m *model) remove(st modelState, node, victims int) (modelState, int64) {
	smallest := int64(1 << 20)
	for i, app := range m.apps {
		for pod, size := range [...]int64{app.size, app.oldSize} {
			if pod = pod*maxApps + i; victims&(1<<pod) != 0 && st[pod] == node && !app.critical {
				st[pod], smallest = nowhere, min(smallest, size)
			}
		}
	}
	return st, smallest
}

func randomRollout(r *rand.Rand) (*model, modelState, *Cluster, Request) {
	m, c := &model{seen: map[modelState]bool{}}, NewCluster()
	var st modelState
	for i := range st {
		st[i] = nowhere
	}
	for range 1 + r.IntN(5) {
		m.room, m.prey = append(m.room, r.Int64N(6)), append(m.prey, r.Int64N(2)*r.Int64N(4))
	}
	var req Request
	upgrade := r.IntN(2) == 0
	for i := range 1 + r.IntN(maxApps) {
		app := modelApp{size: 1 + r.Int64N(3), oldSize: 1 + r.Int64N(3), critical: r.IntN(2) == 0, recreates: r.IntN(4) == 0, pinned: nowhere}
		w := newDeployment(fmt.Sprint("app", i), app.size, 0)
		if app.critical {
			w.Priority = critical
		}
		if app.recreates {
			recreate(&w)
		}
		if r.IntN(5) == 0 {
			app.pinned = r.IntN(len(m.room))
			w.Deployment.Spec.Template.Spec.NodeSelector[corev1.LabelHostname] = fmt.Sprint(app.pinned)
		}
		if node := r.IntN(len(m.room)); upgrade && r.IntN(4) > 0 {
			m.room[node] += app.oldSize * r.Int64N(2)
			w.Running, st[maxApps+i] = []string{w.Deployment.Name}, node
			if w.Unchanged = r.IntN(4) == 0; w.Unchanged {
				app.oldSize, st[i], st[maxApps+i] = app.size, node, nowhere
			}
			c.AddPod(newPod(w.Deployment.Name, fmt.Sprint(node), app.oldSize, w.Priority))
		}
		m.apps, req.Workloads = append(m.apps, app), append(req.Workloads, w)
	}
	for node, room := range m.room {
		c.AddNode(newNode(fmt.Sprint(node), room+m.prey[node]))
		c.AddPod(newPod(fmt.Sprint("prey", node), fmt.Sprint(node), m.prey[node], 0))
	}
	return m, st, c, req
}

func TestAgreesWithBruteForce(t *testing.T) {
	const cases = 3000
	verdicts := map[Verdict]int{}
	for seed := range uint64(cases) {
		m, start, c, req := randomRollout(rand.New(rand.NewPCG(seed, 0)))
		m.explore(start)
		got := c.Place(req)
		verdicts[got.Verdict]++
		refused := got.Verdict == Stuck || got.Verdict == Evicts
		if refused == m.ends || (got.Verdict == Fits) == m.risky || got.Verdict == Evicts && len(got.AtRisk) == 0 {
			t.Errorf("seed %d: got %v %v, but ends=%t risky=%t\nroom %v prey %v apps %+v at %v", seed, got.Verdict, got.AtRisk, m.ends, m.risky, m.room, m.prey, m.apps, start)
		}
	}
	for _, v := range []Verdict{Fits, Depends, Evicts, Stuck} {
		if verdicts[v] < cases/50 {
			t.Errorf("too few cases of %v: %v", v, verdicts)
		}
	}
}
