package scaleup

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
)

// packer packs pods onto new nodes, first fit.
type packer struct {
	*solver
	// similar is the chosen node group and those like it, which share the nodes evenly.
	similar []*nodeGroup
	// others, best first, give nodes to pods that need a zone that those cannot offer.
	others []*nodeGroup
	// budget is how many nodes the similar groups may still get.
	budget int
	nodes  fit.NodeList
	// cutShort is set once ownLimit, or that of the whole scale-up, has ended the packing.
	ownLimit *deadline.TimeLimit
	cutShort bool
	// noMoreNodes is set once no node group can add one. None of the nodes then has more than mostFreeCPU.
	noMoreNodes bool
	mostFreeCPU int64
}

func (s *solver) newPacker(similar, others []*nodeGroup) *packer {
	k := &packer{solver: s, similar: similar, others: others, budget: cmp.Or(s.policy.MaxNodesPerScaleUp, 1<<30)}
	for _, g := range similar {
		k.budget -= g.added
	}
	k.ownLimit = s.placement.State.Clock.StartLimit("max-nodegroup-binpacking-duration", s.nodeGroupTime)
	return k
}

func (k *packer) pack(equivalenceGroups []*equivalenceGroup) {
	for again := true; again; {
		before, retry := len(k.placed), false
		for _, eq := range equivalenceGroups {
			if !eq.done() && !k.cutShort && !k.isPlainlyFull(eq) {
				k.guardPods(eq, func() { k.fill(eq) })
				retry = retry || !eq.done() && eq.Class.DependsOnOtherPods()
			}
		}
		again = retry && len(k.placed) > before
	}
}

// isPlainlyFull spares a look at each of the many pods that are left once a small node group has reached its maximum.
func (k *packer) isPlainlyFull(eq *equivalenceGroup) bool {
	return k.noMoreNodes && eq.Class.NeedsMoreCPU(k.mostFreeCPU) && !eq.Class.DependsOnOtherPods()
}

func (k *packer) noteIfFull() {
	hasHeadroom := func(g *nodeGroup) bool { return k.headroom(g) > 0 }
	if k.noMoreNodes = k.budget <= 0 || !slices.ContainsFunc(k.similar, hasHeadroom) && !slices.ContainsFunc(k.others, hasHeadroom); k.noMoreNodes {
		k.mostFreeCPU = 0
		for _, node := range k.nodes.Nodes() {
			k.mostFreeCPU = max(k.mostFreeCPU, node.Free(corev1.ResourceCPU))
		}
	}
}

func (k *packer) fill(eq *equivalenceGroup) {
	for !eq.done() {
		pod := eq.pods[eq.next].Pod
		var node *fit.Node
		// Older nodes have refused the pod before, which only affinity or spread can change.
		if eq.Class.DependsOnOtherPods() {
			node = k.placement.FirstFit(eq.pods[eq.next], &k.destinations)
		}
		if node == nil {
			node = k.snapshot.FirstFit(pod, &k.nodes)
		}
		if node == nil {
			node = k.addNodeFor(eq, pod)
		}
		if node == nil {
			k.noteIfFull()
			return
		}
		k.placeNext(eq, node)
	}
}

// addNodeFor adds a node that takes the pod, from the smallest of the similar groups that can give one.
func (k *packer) addNodeFor(eq *equivalenceGroup, pod *fit.Pod) *fit.Node {
	if k.budget <= 0 {
		return nil
	}
	if k.cutShort = len(k.nodes.Nodes()) > 0 && (k.ownLimit.Reached() || k.timeLimit.Reached()); k.cutShort {
		return nil
	}
	if len(k.similar) > 1 {
		slices.SortStableFunc(k.similar, func(x, y *nodeGroup) int {
			return cmp.Or(cmp.Compare(x.Size()+x.added, y.Size()+y.added), cmp.Compare(x.ID, y.ID))
		})
	}
	var refused []*placement.Zone
	candidates := [][]*nodeGroup{k.similar}
	if len(eq.keys) > 0 {
		candidates = append(candidates, k.others)
	}
	for _, groups := range candidates {
		for _, g := range groups {
			if k.headroom(g) == 0 || g.added > 0 && g.LocalStorage.OneNodeAtATime(pod.LocalVolumes) || k.awaitsSingleNode(eq, g) != nil {
				continue
			}
			for _, zone := range g.EmptiestZones(k.addedIn) {
				if !eq.suits[zone] || slices.ContainsFunc(refused, func(other *placement.Zone) bool { return eq.sameDomain(zone, other) }) {
					continue
				}
				savepoint := k.snapshot.Savepoint()
				node := k.placement.Simulate(zone)
				if k.snapshot.Check(pod, node) == nil {
					k.addNode(zone, node)
					k.nodes.Add(node)
					k.budget--
					return node
				}
				k.snapshot.Rollback(savepoint)
				refused = append(refused, zone)
			}
		}
		// The others are for another zone. Groups that are merely full leave the choice to the expanders.
		if len(refused) == 0 {
			break
		}
	}
	return nil
}

// awaitsSingleNode says why the pods get no further node of the node group until another has been reviewed.
func (s *solver) awaitsSingleNode(eq *equivalenceGroup, g *nodeGroup) *why.Reason {
	if reason := eq.unproven[g]; reason != nil && (g.added > 0 || len(g.Upcoming) > 0) {
		return reason
	}
	r := eq.Restrictions
	if r == nil || r.OneNodeAtATime[g.ID] == nil {
		return nil
	}
	onSingleNode := func(placed placedPod) bool {
		return placed.of == eq && s.zoneOf(placed.node) != nil && r.OneNodeAtATime[s.zoneOf(placed.node).Group.ID] != nil
	}
	if r.AwaitingNode || slices.ContainsFunc(s.placed, onSingleNode) {
		return r.OneNodeAtATime[g.ID]
	}
	return nil
}

func (eq *equivalenceGroup) sameDomain(x, y *placement.Zone) bool {
	return len(eq.keys) > 0 && !slices.ContainsFunc(eq.keys, func(key string) bool { return x.Template.Labels[key] != y.Template.Labels[key] })
}

// fillNewNodes offers the nodes added since a savepoint to all pods, and makes them destinations.
func (s *solver) fillNewNodes(since savepoint) {
	for _, node := range s.newNodes[since.newNodes:] {
		s.destinations.Add(node.fit)
	}
	s.offerNewNodes(since)
}

func (s *solver) offerNewNodes(since savepoint) {
	var fresh fit.NodeList
	var zones []*placement.Zone
	for _, node := range s.newNodes[since.newNodes:] {
		fresh.Add(node.fit)
		zones = append(zones, node.zone)
	}
	zones = lo.Uniq(zones)
	for again := true; again; {
		before, retry := len(s.placed), false
		for _, eq := range s.equivalenceGroups {
			nodes := &fresh
			if eq.done() {
				continue
			} else if eq.Class.DependsOnOtherPods() {
				nodes, retry = &s.destinations, true
			} else if !slices.ContainsFunc(zones, func(zone *placement.Zone) bool { return eq.suits[zone] }) {
				continue
			}
			s.guardPods(eq, func() {
				for !eq.done() {
					node := s.placement.FirstFit(eq.pods[eq.next], nodes)
					if node == nil {
						return
					}
					s.placeNext(eq, node)
				}
			})
		}
		again = retry && len(s.placed) > before
	}
}
