package scaleup

import (
	"slices"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/expander"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/workloadbackoff"
)

// Cheapest returns the cheapest new nodes of those node groups that hold all of the pods, or nil if none do. It searches less
// than Solve, so that it can be asked many times.
func Cheapest(p *placement.Placement, pods []*demand.Pod, attempts *workloadbackoff.Tracker, groups []*placement.NodeGroup) []*placement.Zone {
	defer p.Snapshot.Rollback(p.Snapshot.Savepoint())
	s := newSolver(p)
	s.nodeGroups = slices.DeleteFunc(s.nodeGroups, func(g *nodeGroup) bool { return !slices.Contains(groups, g.NodeGroup) })
	start := s.savepoint()
	s.expanders, s.searchSteps, s.equivalenceGroups = expander.Cheapest, searchSteps/1000, groupByEquivalence(pods)
	s.matchNodeGroups(attempts)
	if s.chooseByPrice(); len(s.placed) < len(pods) {
		return nil
	}
	return s.propose(start, false).NewNodes
}

// CheckLimits says why the nodes cannot all be added, besides those that have been committed, or returns nil.
func CheckLimits(p *placement.Placement, nodes []*placement.Zone) *why.Reason {
	if len(nodes) == 0 {
		return nil
	}
	s := newSolver(p)
	for _, zone := range nodes {
		if g := s.byID[zone.Group.ID]; s.headroom(g) == 0 {
			return s.whyNoHeadroom(g)
		}
		s.addNode(zone, nil)
	}
	return nil
}
