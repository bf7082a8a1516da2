// Package deadlock finds things that wait for each other.
package deadlock

import "slices"

// A Graph says what waits for what. Its zero value is empty.
//
// A node is stuck if the stuck nodes that it needs weigh at least its threshold,
// which is 1 unless set. One that needs nothing is not stuck.
type Graph[K comparable] struct {
	nodes map[K]*node[K]
	order []*node[K]
}

type node[K comparable] struct {
	key      K
	needs    []*node[K]
	neededBy []edge[K]
	surplus  int // the weight of the stuck nodes that it needs, less its threshold
	visit    int // its position on the way to a cycle, from 1
}

type edge[K comparable] struct {
	from   *node[K]
	weight int
}

func (g *Graph[K]) node(key K) *node[K] {
	n := g.nodes[key]
	if n == nil {
		if g.nodes == nil {
			g.nodes = map[K]*node[K]{}
		}
		n = &node[K]{key: key, surplus: -1}
		g.nodes[key], g.order = n, append(g.order, n)
	}
	return n
}

// Has reports whether key has been mentioned.
func (g *Graph[K]) Has(key K) bool { return g.nodes[key] != nil }

// Len returns the number of nodes.
func (g *Graph[K]) Len() int { return len(g.order) }

// SetThreshold may be called once for a key.
func (g *Graph[K]) SetThreshold(key K, n int) { g.node(key).surplus -= n - 1 }

// Need says that a waits for b.
func (g *Graph[K]) Need(a, b K, weight int) {
	from, to := g.node(a), g.node(b)
	from.needs, to.neededBy = append(from.needs, to), append(to.neededBy, edge[K]{from, weight})
	from.surplus += weight
}

// Cycle returns stuck nodes that each need the next, and the last the first. It
// returns nil if nothing is stuck. It takes linear time, and uses g up.
func (g *Graph[K]) Cycle() []K {
	var free []*node[K]
	for _, n := range g.order {
		if n.surplus < 0 {
			free = append(free, n)
		}
	}
	for i := 0; i < len(free); i++ {
		for _, e := range free[i].neededBy {
			wasStuck := e.from.surplus >= 0
			if e.from.surplus -= e.weight; wasStuck && e.from.surplus < 0 {
				free = append(free, e.from)
			}
		}
	}
	var way []K
	for n := lastStuck(g.order); n != nil; n = lastStuck(n.needs) {
		if n.visit > 0 {
			return way[n.visit-1:]
		}
		way = append(way, n.key)
		n.visit = len(way)
	}
	return nil
}

func lastStuck[K comparable](nodes []*node[K]) *node[K] {
	for _, n := range slices.Backward(nodes) {
		if n.surplus >= 0 {
			return n
		}
	}
	return nil
}
