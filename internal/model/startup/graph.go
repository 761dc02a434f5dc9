package startup

import (
	"cmp"
	"slices"
)

// A node is either a step, which happens once all its edges lead to nodes that have happened, or a need,
// which is met once any of them does. The edges of a need lead to the steps that provide it.
type node struct {
	edges []edge
	// need is nil for a step.
	need *Need
	// actor is the Kustomization or HelmRelease that takes a step.
	actor *actor

	users   []*node // the nodes with an edge to this one
	waiting int     // how many more of its edges must lead to a node that is done
	done    bool
	// assumed marks a need that the tree does not meet, and that is taken as met so that the rest can be judged.
	assumed bool
	// wave counts the Kustomizations that start one after the other before this node is done.
	wave int
}

type edge struct {
	to *node
	// file contains the object for which a step has this need.
	file string
}

func (n *node) add(to *node, file string) {
	if len(to.users) > 0 && to.users[len(to.users)-1] == n {
		return
	}
	n.edges = append(n.edges, edge{to, file})
	to.users = append(to.users, n)
}

// solve lets everything happen that can. It calls stuck for each group of nodes that wait only for each other,
// which must call finish on one of them.
func solve(nodes []*node, stuck func(knot []*node)) {
	var first []*node
	for _, n := range nodes {
		n.waiting = len(n.edges)
		if n.need != nil {
			n.waiting = 1
		}
		if len(n.edges) == 0 || n.assumed {
			first = append(first, n)
		}
	}
	finish(first...)
	for _, n := range nodes {
		for !n.done {
			stuck(knotBehind(n))
		}
	}
}

// finish marks nodes as done, and then all that follow from them.
func finish(queue ...*node) {
	for i := 0; i < len(queue); i++ {
		n := queue[i]
		if n.done {
			continue
		}
		n.done = true
		for _, e := range n.edges {
			if e.to.done && !n.assumed {
				n.wave = max(n.wave, e.to.wave)
			}
		}
		if n.actor != nil && n == n.actor.start && n.actor.isKustomization() {
			n.wave++
		}
		for _, user := range n.users {
			user.waiting--
			if user.waiting == 0 {
				queue = append(queue, user)
			}
		}
	}
}

// knotBehind returns nodes that n waits for, and that wait for each other and for nothing else.
func knotBehind(n *node) []*node {
	for {
		ahead, _ := search(n, (*node).awaited)
		_, behind := search(n, func(n *node) []*node { return n.users })
		beyond := slices.DeleteFunc(slices.Clone(ahead), func(other *node) bool { return behind[other] != nil })
		if len(beyond) == 0 {
			return ahead
		}
		n = beyond[len(beyond)-1]
	}
}

// followsFrom reports whether a node of a knot would be done if the given ones were.
func followsFrom(n *node, knot []*node, given func(*node) bool) bool {
	follows := map[*node]bool{}
	isMet := func(e edge) bool { return e.to.done || follows[e.to] }
	isOpen := func(e edge) bool { return !isMet(e) }
	for before := -1; before < len(follows); {
		before = len(follows)
		for _, other := range knot {
			needIsMet := other.need != nil && slices.ContainsFunc(other.edges, isMet)
			if given(other) || needIsMet || !slices.ContainsFunc(other.edges, isOpen) {
				follows[other] = true
			}
		}
	}
	return follows[n]
}

// cycleThrough returns a shortest cycle of nodes that are not done. It starts with n, which must be in a knot.
func cycleThrough(n *node) []*node {
	_, previous := search(n, (*node).awaited)
	cycle := []*node{}
	for at := previous[n]; at != n; at = previous[at] {
		cycle = append(cycle, at)
	}
	cycle = append(cycle, n)
	slices.Reverse(cycle)
	return cycle
}

func (n *node) awaited() []*node {
	nodes := make([]*node, len(n.edges))
	for i, e := range n.edges {
		nodes[i] = e.to
	}
	return nodes
}

// awaitedOfOthers does not go on from a need that an object which the cluster already has could meet.
func (n *node) awaitedOfOthers() []*node {
	if n.need != nil && n.need.Kind < Health {
		return nil
	}
	return n.awaited()
}

// search returns the nodes that are not done and can be reached from start, nearest first, and for each
// the node before it. They include start only if it is on a cycle.
func search(start *node, next func(*node) []*node) (found []*node, previous map[*node]*node) {
	previous = map[*node]*node{}
	queue := []*node{start}
	for i := 0; i < len(queue); i++ {
		for _, n := range next(queue[i]) {
			if !n.done && previous[n] == nil {
				previous[n] = queue[i]
				queue = append(queue, n)
			}
		}
	}
	return queue[1:], previous
}

// fileFor returns the file for which a step has an edge to a need, or else the file of its actor.
func (n *node) fileFor(need *node) string {
	i := slices.IndexFunc(n.edges, func(e edge) bool { return e.to == need })
	return cmp.Or(n.edges[i].file, n.actor.file)
}
