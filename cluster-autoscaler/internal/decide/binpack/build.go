package binpack

import (
	"cmp"
	"math"
	"slices"
)

const anyType = -1

// headroom returns how many more nodes of the type the limits allow.
func (t *NodeType) headroom(limits []int64) int {
	headroom := int64(math.MaxInt32)
	for _, use := range t.Uses {
		headroom = min(headroom, limits[use.Limit]/use.Amount)
	}
	return int(headroom)
}

// count takes a node's pods and limits from what is left, or with a sign of -1 gives them back.
func (s *solver) count(to *solution, node Node, sign int) {
	for class, count := range node.Pods {
		to.left[class] -= sign * count
	}
	for _, use := range s.Types[node.Type].Uses {
		to.limits[use.Limit] -= int64(sign) * use.Amount
	}
}

// repeats returns how many such nodes the pods that are left would fill.
func repeats(node Node, left []int) int {
	times := math.MaxInt32
	for class, count := range node.Pods {
		if count > 0 {
			times = min(times, left[class]/count)
		}
	}
	return times
}

// complete adds nodes for the pods that are left, the first of them of that type.
func (s *solver) complete(to *solution, values []float64, firstType int) {
	// A type's worth only falls as pods run out, so it is filled anew only when it would be the best.
	filled, worth := make([]Node, len(s.Types)), slices.Repeat([]float64{math.Inf(1)}, len(s.Types))
	for sum(to.left) > 0 {
		best := anyType
		for i := range s.Types {
			if worth[i] > 0 && (best == anyType || worth[i] > worth[best]) && (firstType == anyType || i == firstType) && s.Types[i].headroom(to.limits) > 0 {
				best = i
			}
		}
		s.steps += len(s.Types) + len(to.left)
		switch {
		case best == anyType && firstType == anyType:
			return
		case best == anyType:
			firstType = anyType
		case filled[best].Pods == nil || repeats(filled[best], to.left) == 0:
			filled[best] = s.fill(best, to.left, values)
			worth[best] = valueOf(filled[best].Pods, values) / s.priceOf(best)
		default:
			node := s.cheapestFor(filled[best], to.limits)
			// Only half at a time, so that the last pods of a class can mix with others.
			for range max(min(repeats(node, to.left), s.Types[node.Type].headroom(to.limits))/2, 1) {
				to.nodes = append(to.nodes, node)
				s.count(to, node, 1)
			}
			firstType = anyType
		}
	}
}

// cheapestFor returns the node's pods on the best type that holds them all.
func (s *solver) cheapestFor(node Node, limits []int64) Node {
	for i := range s.Types {
		t := &s.Types[i]
		if cmp.Or(cmp.Compare(s.priceOf(i), s.priceOf(node.Type)), slices.Compare(t.Ties, s.Types[node.Type].Ties)) >= 0 || t.headroom(limits) == 0 {
			continue
		}
		if used, holds := t.usedBy(node.Pods); holds {
			node.Type, node.used = i, used
		}
		s.steps += len(node.Pods) / 4
	}
	return node
}

// Holds reports whether one node takes so many pods of each class.
func (t *NodeType) Holds(pods []int) bool {
	_, holds := t.usedBy(pods)
	return holds
}

func (t *NodeType) usedBy(pods []int) (used Shares, holds bool) {
	for class, count := range pods {
		if count == 0 {
			continue
		}
		if t.room(class, &used, 0) < count {
			return used, false
		}
		for i, need := range &t.Needs[class] {
			used[i] += float64(count) * need
		}
	}
	return used, true
}

// repack returns the solution with a few of its nodes emptied, and their pods placed anew.
func (s *solver) repack(from *solution) *solution {
	to := &solution{nodes: slices.Clone(from.nodes), left: slices.Clone(from.left), limits: slices.Clone(from.limits)}
	worth := func(i int) float64 { return valueOf(to.nodes[i].Pods, s.values) / s.priceOf(to.nodes[i].Type) }
	for range min(1+s.random.IntN(4), len(to.nodes)) {
		// Of a few nodes, the one that is the least worth its price.
		i := s.random.IntN(len(to.nodes))
		for range s.random.IntN(4) {
			if other := s.random.IntN(len(to.nodes)); worth(other) < worth(i) {
				i = other
			}
		}
		s.count(to, to.nodes[i], -1)
		to.nodes = slices.Delete(to.nodes, i, i+1)
	}
	values := slices.Clone(s.values)
	for class := range values {
		values[class] *= 0.9 + 0.2*s.random.Float64()
	}
	s.fillGaps(to, values)
	firstType := anyType
	if s.random.IntN(2) == 0 {
		firstType = s.random.IntN(len(s.Types))
	}
	s.complete(to, values, firstType)
	return to
}

// fillGaps puts pods that are left on the nodes that stay, also in the place of pods of less value, which are easier to place.
func (s *solver) fillGaps(to *solution, values []float64) {
	const maxNodes = 32
	for _, i := range s.random.Perm(len(to.nodes))[:min(len(to.nodes), maxNodes)] {
		node := &to.nodes[i]
		s.count(to, *node, -1)
		node.Pods = slices.Clone(node.Pods)
		t := &s.Types[node.Type]
		var classes []int
		for _, class := range s.classes[node.Type] {
			if to.left[class] > 0 {
				classes = append(classes, class)
			}
		}
		available := func(class int) bool { return node.Pods[class] < min(to.left[class], t.Most[class]) }
		s.swap(node, classes, values, available)
		for class := s.densest(node, classes, values, available); class >= 0; class = s.densest(node, classes, values, available) {
			t.put(node, class, 1)
		}
		s.count(to, *node, 1)
		s.steps += 3 * len(to.left)
	}
}
