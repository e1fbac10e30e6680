package scaleup

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/decide/binpack"
	"tideline.internal/cluster-autoscaler/internal/decide/expander"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
)

// maxMixes bounds how often the pods that a mix turns out not to hold get another.
const maxMixes = 3

// packMix adds the cheapest mix of the options' nodes for the pods that the model can describe.
func (s *solver) packMix(options []*expander.Option) {
	priced := lo.Filter(options, func(o *expander.Option, _ int) bool { return o.Price > 0 })
	for range maxMixes {
		if priced = s.usable(priced); len(priced) == 0 || s.isOutOfTime() {
			return
		}
		m := s.newModel(priced, s.settleDomains(priced))
		if len(m.classes) == 0 {
			return
		}
		before := s.savepoint()
		if s.addMix(m, binpack.Solve(m.problem)) {
			s.fillNewNodes(before)
			return
		}
		s.inexact = true
		if s.fillNewNodes(before); len(s.placed) == before.placed {
			s.rollback(before)
			return
		}
	}
}

// settleDomains finds out how many pods of a spread or an affinity go to each zone, by packing them as any expander would.
// Pods that go to a node group whose zone Azure picks are packed that way for good: only nodes of one size come evenly.
func (s *solver) settleDomains(options []*expander.Option) map[*equivalenceGroup][]domain {
	if !slices.ContainsFunc(s.equivalenceGroups, func(eq *equivalenceGroup) bool { return !eq.done() && len(eq.keys) > 0 }) {
		return nil
	}
	s.inexact = true
	start := s.savepoint()
	chain := s.expanders
	s.expanders = chain.WithoutServer()
	defer func() { s.expanders = chain }()

	s.chooseAndPack(options)
	zones := lo.SliceToMap(s.newNodes[start.newNodes:], func(node newNode) (*fit.Node, newNode) { return node.fit, node })
	domains, unsettled := map[*equivalenceGroup][]domain{}, map[*equivalenceGroup]bool{}
	for _, placed := range s.placed[start.placed:] {
		node, isNew := zones[placed.node]
		if eq := placed.of; !isNew || len(eq.keys) == 0 {
			continue
		} else if len(node.group.Zones) > 1 {
			unsettled[eq] = true
		} else if i := slices.IndexFunc(domains[eq], func(d domain) bool { return eq.sameDomain(d.zone, node.zone) }); i >= 0 {
			domains[eq][i].pods++
		} else {
			domains[eq] = append(domains[eq], domain{node.zone, 1})
		}
	}
	if s.restart(start); len(unsettled) == 0 {
		return domains
	}
	s.only(func(eq *equivalenceGroup) bool { return unsettled[eq] }, func() { s.chooseAndPack(options) })
	s.only(func(eq *equivalenceGroup) bool { return len(eq.keys) == 0 }, func() { s.offerNewNodes(start) })
	return lo.OmitByKeys(domains, lo.Keys(unsettled))
}

// room is what the model has planned on one node for one equivalence group.
type room struct {
	node *fit.Node
	eq   *equivalenceGroup
	pods int
}

// addMix adds the nodes, and puts the pods on them as far as the scheduler agrees. It reports whether it has agreed to all.
func (s *solver) addMix(m *model, nodes []binpack.Node) (exact bool) {
	var rooms []room
	exact = true
	for _, planned := range nodes {
		g := s.leastUsedLike(m, planned)
		if s.headroom(g) == 0 {
			exact = false
			continue
		}
		s.guardNodeGroup(g, func() {
			zone := g.EmptiestZones(s.addedIn)[0]
			node := s.placement.Simulate(zone)
			s.addNode(zone, node)
			for class, pods := range planned.Pods {
				if pods > 0 {
					rooms = append(rooms, room{node, m.classes[class].eq, pods})
				}
			}
		})
	}
	// Spread and affinity let pods in only as others are placed.
	for before := -1; before < len(s.placed) && len(rooms) > 0; {
		before = len(s.placed)
		for i := range rooms {
			s.guardPods(rooms[i].eq, func() { s.fillRoom(&rooms[i]) })
		}
		rooms = slices.DeleteFunc(rooms, func(r room) bool { return r.pods == 0 || r.eq.done() })
	}
	return exact && len(rooms) == 0
}

func (s *solver) fillRoom(r *room) {
	for !r.eq.done() && r.pods > 0 {
		pod, node := r.eq.pods[r.eq.next], r.node
		if s.snapshot.Check(pod.Pod, node) == nil {
			r.pods--
		} else if !r.eq.Class.DependsOnOtherPods() {
			return
		} else if node = s.placement.FirstFit(pod, &s.destinations); node == nil {
			return
		}
		s.placeNext(r.eq, node)
	}
}

// leastUsedLike balances among the node groups that are similar to the planned one, cost the same, and hold the same pods.
func (s *solver) leastUsedLike(m *model, planned binpack.Node) *nodeGroup {
	chosen := m.groups[planned.Type]
	if !s.policy.Balance {
		return chosen
	}
	if m.similar[planned.Type] == nil {
		m.similar[planned.Type] = lo.Filter(lo.Range(len(m.groups)), func(i, _ int) bool {
			return i == planned.Type || m.groups[i].price() == chosen.price() && s.difference(chosen, m.groups[i]) == ""
		})
	}
	for _, i := range m.similar[planned.Type] {
		g := m.groups[i]
		if s.headroom(g) > 0 && m.problem.Types[i].Holds(planned.Pods) &&
			(s.headroom(chosen) == 0 || cmp.Or(cmp.Compare(g.Size()+g.added, chosen.Size()+chosen.added), cmp.Compare(g.ID, chosen.ID)) < 0) {
			chosen = g
		}
	}
	return chosen
}
