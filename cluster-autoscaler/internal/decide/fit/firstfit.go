package fit

import (
	"slices"

	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// FirstFit returns the first node of the list that the pod fits, or nil.
func (s *Snapshot) FirstFit(pod *Pod, list *NodeList) *Node {
	if len(list.nodes) > 0 && (s.plain || pod.Class.invalid) {
		filter := s.preFilter(pod)
		for i, node := range list.nodes {
			if !list.excluded.has(i) && filter(node).fits() {
				return node
			}
		}
		return nil
	}
	// Setting a search up takes longer than a look at a few nodes.
	if len(list.nodes) <= blockSize && !slices.ContainsFunc(list.nodes, func(node *Node) bool { return node.hasRoomFor(pod.Class.requests) }) {
		return nil
	}
	search := s.searchFor(pod, list)
	var filter func(*Node) filterResult
	var topology *topologyMasks
	for block := search.firstOpenBlock(); block < len(search.selected); block++ {
		open := search.open(block) &^ list.excluded.block(block)
		if open == 0 {
			continue
		}
		if filter == nil {
			filter, topology = s.preFilter(pod), s.topologyRulesOf(pod).masks(search.index)
		}
		metFullNode := false
		for i := range positionsIn(block, topology.allowed(block, open)) {
			// Most nodes are simply full, and this is much cheaper than asking NodeResourcesFit.
			if !list.nodes[i].hasRoomFor(pod.Class.requests) {
				search.byResources.add(i)
				metFullNode = true
			} else if result := filter(list.nodes[i]); result.fits() {
				return list.nodes[i]
			} else {
				search.remember(i, result)
			}
		}
		if metFullNode {
			search.tighten(block)
		}
	}
	return nil
}

// search is what the searches of one list have found out for one equivalence class. No node is asked twice while the answer
// cannot have changed, which makes placing linear.
type search struct {
	index *nodeIndex
	*constrainedNodes
	byResources refusals
	requests    []cluster.Amount
	// mostFree has an entry for each of the requests.
	mostFree []*blockMaxima
	// closed counts the first blocks that have no node left to ask.
	closed int
}

// constrainedNodes is the part of a search that holds for all pods with the same Constraints.
type constrainedNodes struct {
	// selected are those of the first covered nodes that the node selectors may match.
	selected bitSet
	covered  int
	// byObject are refused by a filter of nodeObjectScope, and byPods by one of nodePodsScope.
	byObject, byPods refusals
}

// refusals are nodes that have refused a pod, and will until they lose a pod or their Node object changes.
type refusals struct {
	bitSet
	// freed and epoch are the snapshot's when it was last brought up to date.
	freed, epoch int
}

// update forgets the nodes that have been freed, or all if any has been and dependsOnAll is set. It reports whether any may have.
func (r *refusals) update(s *Snapshot, x *nodeIndex, dependsOnAll bool) (changed bool) {
	if r.epoch == s.epoch {
		return false
	}
	for block, positions := range r.bitSet {
		if dependsOnAll {
			r.bitSet[block] = 0
		} else if x.blockFreedAt[block] > r.freed {
			for i := range positionsIn(block, positions) {
				if x.freedAt[i] > r.freed {
					r.remove(i)
				}
			}
		}
	}
	r.freed, r.epoch = x.freed, s.epoch
	return true
}

func (s *Snapshot) searchFor(pod *Pod, list *NodeList) *search {
	x, class := s.indexOf(list), pod.Class
	found := x.searches[class]
	if found == nil {
		constrained := x.constrained[class.Constraints]
		if constrained == nil {
			constrained = &constrainedNodes{}
			if s.scheduler.has(names.TaintToleration) {
				constrained.byObject.bitSet = x.untolerated(pod.object.Spec.Tolerations)
			}
			x.constrained[class.Constraints] = constrained
		}
		// What is found for a class of one pod would serve no other.
		if found = &x.singleSearch; len(class.members) > 1 {
			found = &search{}
			x.searches[class] = found
		}
		*found = search{index: x, constrainedNodes: constrained, requests: class.requests, mostFree: found.mostFree[:0]}
		for _, r := range class.requests {
			found.mostFree = append(found.mostFree, x.maximaOf(r.Resource))
		}
	}
	if found.covered == len(x.nodes)-1 {
		// Packing adds one node at a time, and the filters can judge that one.
		found.selected.add(found.covered)
		found.covered++
	} else if found.covered < len(x.nodes) {
		found.selected, found.covered = x.mayMatch(class.Constraints.nodeSelectors), len(x.nodes)
	}
	found.byObject.update(s, x, false)
	found.byPods.update(s, x, class.Constraints.sharesClaims)
	if found.byResources.update(s, x, false) {
		found.closed = 0
	}
	return found
}

// open returns the block's nodes that are not known to refuse the class.
func (s *search) open(block int) uint64 {
	for i, r := range s.requests {
		if s.mostFree[i].byBlock[block] < r.Value {
			return 0
		}
	}
	return s.selected[block] &^ (s.byObject.block(block) | s.byPods.block(block) | s.byResources.block(block))
}

func (s *search) firstOpenBlock() int {
	// The last block may yet get more nodes.
	for s.closed < len(s.selected)-1 && s.open(s.closed) == 0 {
		s.closed++
	}
	return s.closed
}

func (s *search) tighten(block int) {
	for _, most := range s.mostFree {
		most.tighten(s.index.nodes, block)
	}
}

func (s *search) remember(position int, result filterResult) {
	switch {
	case result.plugin == names.NodeResourcesFit:
		s.byResources.add(position)
	case result.scope == nodeObjectScope:
		s.byObject.add(position)
	case result.scope == nodePodsScope:
		s.byPods.add(position)
	}
}
