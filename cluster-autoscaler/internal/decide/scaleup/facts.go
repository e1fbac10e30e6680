package scaleup

import (
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
)

// maxFacts bounds the pairs of a pod and a node group whose reason gets its facts. Unlike reasons, facts cannot be shared.
const maxFacts = 5000

// addFacts fills in the Detail of the reasons that are in the scheduler's words. The pods are in the order of Unplaced.
func (s *solver) addFacts(pods []*equivalenceGroup) {
	pods = pods[:min(len(pods), max(maxFacts/max(len(s.nodeGroups), 1), 1))]
	unplaced := s.proposal.Unplaced
	for i := range pods {
		unplaced[i].Groups = slices.Clone(unplaced[i].Groups)
	}
	for position, g := range s.nodeGroups {
		for _, zone := range g.Zones {
			savepoint := s.snapshot.Savepoint()
			var node *fit.Node
			for i, eq := range pods {
				if len(unplaced[i].Groups) == 0 {
					continue
				}
				entry := &unplaced[i].Groups[position]
				if entry.Reason == nil || !fit.IsPlugin(entry.Code) || zone != eq.blamedZone(g) {
					continue
				}
				s.guardPods(eq, func() {
					if node == nil {
						node = s.placement.Simulate(zone)
					}
					entry.Reason = new(*entry.Reason)
					entry.Detail = s.snapshot.Facts(eq.pods[eq.next].Pod, node)
				})
			}
			s.snapshot.Rollback(savepoint)
		}
	}
}

// blamedZone returns the zone that the node group's reason is about.
func (eq *equivalenceGroup) blamedZone(g *nodeGroup) *placement.Zone {
	zone, _, _ := lo.FindLastIndexOf(g.Zones, func(zone *placement.Zone) bool { return eq.suits[zone] })
	return lo.CoalesceOrEmpty(zone, g.Zones[0])
}
