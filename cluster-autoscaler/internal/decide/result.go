package decide

import (
	"cmp"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
	"tideline.internal/cluster-autoscaler/internal/decide/scaleup"
)

func fill(p *plan.Plan, world *clusterstate.State, placed *placement.Placement, up *scaleup.Proposal, down scaledown.Result) {
	p.ValidUntil, p.NotSafeToAutoscale, p.Cooldown = world.Clock.Next(), world.NotSafeToAutoscale, down.Cooldown
	p.Counts, p.InstanceDeletions, p.FailedScaleUps, p.Notices, p.Panics = world.Counts, world.InstanceDeletions, world.FailedScaleUps, world.Journal.Notices, world.Journal.Panics
	p.Limits = up.Limits
	p.PriorityNotices, p.Dissimilar = up.PriorityNotices, up.Dissimilar
	p.NodeDeletions, p.Nodes, p.Untaint, p.AddSoftTaint, p.RemoveSoftTaint = orEmpty(down.NodeDeletions), orEmpty(down.Nodes), down.Untaint, down.AddSoftTaint, down.RemoveSoftTaint

	p.Cores, p.MemoryBytes = down.Cores, down.MemoryBytes
	p.UnneededNodes, p.NodeGroups = []string{}, []plan.NodeGroupStatus{}
	unneeded := map[string]int{}
	for _, node := range p.Nodes {
		if node.Unneeded() {
			p.UnneededNodes = append(p.UnneededNodes, node.Name)
			unneeded[node.Group]++
		}
	}
	for _, g := range placed.NodeGroups {
		status := plan.NodeGroupStatus{
			ID: g.ID, Kind: g.Kind, VMSize: g.VMSize, Min: g.Min, Max: g.Max, Target: g.Target,
			Upcoming: len(g.UpcomingZones) + g.Counts.Starting, Unneeded: unneeded[g.ID], Counts: g.Counts, Healthy: g.Healthy,
			Blocked: cmp.Or(g.Skipped, g.Blocked), Err: g.Err, Backoff: g.Backoff,
		}
		if g.Template != nil {
			status.Template = g.Template.Nodes[0]
		}
		p.NodeGroups = append(p.NodeGroups, status)
	}
}

// orEmpty keeps null out of the JSON form, so that scripts need not test for it.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
