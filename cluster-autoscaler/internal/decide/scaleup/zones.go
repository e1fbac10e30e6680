package scaleup

import (
	"maps"
	"slices"

	"tideline.internal/cluster-autoscaler/internal/decide/placement"
)

// lateZones returns the zones that got their first node only after pods that spread over
// zones had been packed. The real scheduler will see all the new nodes at once, and would leave
// some of those pods pending beside nodes that it may not use.
func (s *solver) lateZones(since savepoint) (late []*placement.Zone) {
	firstPlaced := map[string]int{}
	for i, placed := range s.placed {
		for _, key := range placed.of.keys {
			if _, ok := firstPlaced[key]; !ok && placed.of.Class.HasTopologySpread() {
				firstPlaced[key] = i
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(firstPlaced)) {
		known := map[string]bool{}
		for _, node := range s.destinations.Nodes()[:since.destinations] {
			known[node.Object.Labels[key]] = true
		}
		for i, placed := range s.placed {
			if value := placed.node.Object.Labels[key]; !known[value] {
				known[value] = true
				if zone := s.zoneOf(placed.node); i > firstPlaced[key] && !slices.Contains(late, zone) {
					late = append(late, zone)
				}
			}
		}
	}
	return late
}

// openZones gives each of the zones its first node before any pod is packed.
func (s *solver) openZones(zones []*placement.Zone) {
	start := s.savepoint()
	for _, g := range s.nodeGroups {
		g.capped = false
	}
	for _, zone := range zones {
		if s.headroom(s.byID[zone.Group.ID]) > 0 {
			s.addNode(zone, s.placement.Simulate(zone))
		}
	}
	// The nodes are of the size that was chosen for the pods that spread. Others would take their room, and have no say in the size.
	s.only(func(eq *equivalenceGroup) bool { return len(eq.keys) > 0 || !s.expanders.UsesPrice() }, func() { s.fillNewNodes(start) })
	if s.expanders.UsesPrice() {
		s.offerNewNodes(start)
	}
}
