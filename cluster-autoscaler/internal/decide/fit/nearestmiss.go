package fit

import (
	"cmp"

	"github.com/samber/lo"
)

// NearestMiss is for a pod that fits no node of the list. It returns the node that comes closest, and what keeps the pod off
// that one. Both are nil if the list has no node to blame.
func (s *Snapshot) NearestMiss(pod *Pod, list *NodeList) (nearest *Node, obstacle *FilterStatus) {
	if len(list.nodes) == 0 {
		return nil, nil
	}
	search := s.searchFor(pod, list)
	// The nodes that the pod may use at all are closer than any other, however much room that has.
	usable := func(i int) bool {
		result := s.filtersFor(pod).run(s, pod, list.nodes[i], nodeObjectScope)
		if !result.fits() {
			search.remember(i, result)
		}
		return result.fits()
	}
	var withRoom, roomiest *Node
	var bestShare float64
	for block := 0; block < len(search.selected) && withRoom == nil; block++ {
		if roomiest != nil && search.shareOfRequests(func(i int) int64 { return search.mostFree[i].byBlock[block] }) <= bestShare {
			continue
		}
		for i := range positionsIn(block, search.selected[block]&^search.byObject.block(block)&^list.excluded.block(block)) {
			node := list.nodes[i]
			share := search.shareOfRequests(func(i int) int64 { return node.Free(search.requests[i].Resource) })
			if roomiest != nil && share <= bestShare || !usable(i) {
				continue
			}
			if share >= 1 {
				withRoom = node
				break
			}
			roomiest, bestShare = node, share
		}
	}
	candidates := lo.Compact([]*Node{withRoom, roomiest})
	if len(candidates) == 0 {
		candidates = lo.Compact([]*Node{list.firstOf(search.selected), list.firstOf(allPositions(len(list.nodes)))})
	}
	for _, node := range candidates {
		if found := s.checkAll(pod, node); nearest == nil || found != nil && obstacle != nil && len(found.Also) < len(obstacle.Also) {
			nearest, obstacle = node, found
		}
	}
	return lo.Ternary(obstacle == nil, nil, nearest), obstacle
}

// shareOfRequests returns how much of its scarcest request the class would get, from what is free of each.
func (s *search) shareOfRequests(free func(request int) int64) float64 {
	share := 1.0
	for i, r := range s.requests {
		share = min(share, float64(free(i))/float64(r.Value))
	}
	return share
}

func (l *NodeList) firstOf(nodes bitSet) *Node {
	for block, positions := range nodes {
		for i := range positionsIn(block, positions&^l.excluded.block(block)) {
			return l.nodes[i]
		}
	}
	return nil
}

// checkAll is Check with the reasons of all filters.
func (s *Snapshot) checkAll(pod *Pod, node *Node) *FilterStatus {
	alone := s.CheckAlone(pod, node)
	if alone == nil || pod.Class.invalid {
		return cmp.Or(alone, s.Check(pod, node))
	}
	alone.Also = append(alone.Also, lo.FromPtr(s.topologyRulesOf(pod).check(node).filterStatus()).Reasons...)
	return alone
}
