package binpack

import "math"

// slack keeps rounding from refusing pods that fill a node exactly.
const slack = 1 + 1e-10

// room returns how many more pods of the class fit on a node that has some already.
func (t *NodeType) room(class int, used *Shares, has int) int {
	room := float64(t.Most[class] - has)
	for i, need := range &t.Needs[class] {
		if need > 0 {
			room = min(room, (slack-used[i])/need)
		}
	}
	return int(max(room, 0))
}

func (t *NodeType) fits(class int, used *Shares) bool {
	for i, need := range &t.Needs[class] {
		if used[i]+need > slack {
			return false
		}
	}
	return true
}

// put adds pods to the node. A negative count takes them off.
func (t *NodeType) put(node *Node, class, count int) {
	node.Pods[class] += count
	for i, need := range &t.Needs[class] {
		node.used[i] += float64(count) * need
	}
}

// fill returns a node with as much value as it can get from the pods that are left.
func (s *solver) fill(nodeType int, left []int, values []float64) Node {
	t, node := &s.Types[nodeType], Node{Type: nodeType, Pods: make([]int, len(left))}
	var classes []int
	for _, class := range s.classes[nodeType] {
		if left[class] > 0 {
			classes = append(classes, class)
		}
	}
	s.steps += len(left)
	available := func(class int) bool { return node.Pods[class] < min(left[class], t.Most[class]) }
	const maxSwaps = 8
	for swaps := 0; ; swaps++ {
		for class := s.densest(&node, classes, values, available); class >= 0; class = s.densest(&node, classes, values, available) {
			// A quarter at a time leaves room for pods that need the other resources.
			t.put(&node, class, min(max(t.room(class, &node.used, node.Pods[class])/4, 1), left[class]-node.Pods[class]))
		}
		if swaps == maxSwaps || !s.swap(&node, classes, values, available) {
			return node
		}
	}
}

// densest returns the class that has the most value for the room that it takes, or -1 if none fits. The less is left of a
// resource, the more it counts.
func (s *solver) densest(node *Node, classes []int, values []float64, available func(class int) bool) int {
	t, best, bestDensity := &s.Types[node.Type], -1, 0.0
	var weights Shares
	for i, used := range node.used {
		weights[i] = 1 / math.Max(1-used, 1e-6)
	}
	s.steps += len(classes)
	for _, class := range classes {
		if !available(class) || !t.fits(class, &node.used) {
			continue
		}
		size := 1e-9
		for i, need := range &t.Needs[class] {
			size += need * weights[i]
		}
		if density := values[class] / size; density > bestDensity {
			best, bestDensity = class, density
		}
	}
	return best
}

// swap exchanges the one pod for another that gains the most value, and reports whether any does.
func (s *solver) swap(node *Node, classes []int, values []float64, available func(class int) bool) bool {
	t, bestOut, bestIn, bestGain := &s.Types[node.Type], 0, 0, 0.0
	for _, out := range classes {
		if node.Pods[out] == 0 {
			continue
		}
		without := node.used
		for i, need := range &t.Needs[out] {
			without[i] -= need
		}
		s.steps += len(classes)
		for _, in := range classes {
			if gain := values[in] - values[out]; gain > bestGain && available(in) && t.fits(in, &without) {
				bestOut, bestIn, bestGain = out, in, gain
			}
		}
	}
	if bestGain > 0 {
		t.put(node, bestOut, -1)
		t.put(node, bestIn, 1)
	}
	return bestGain > 0
}
