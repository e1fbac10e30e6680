package decide

import (
	"cmp"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
	"tideline.internal/cluster-autoscaler/internal/decide/scaleup"
)

// fill completes the plan from what the phases have found.
func (d *decision) fill(p *plan.Plan, up *scaleup.Proposal, down scaledown.Result) {
	p.ValidUntil, p.Notices, p.Panics = d.state.Clock.Next(), d.journal.Notices, d.journal.Panics
	p.NotSafeToAutoscale, p.Counts = d.state.NotSafeToAutoscale, d.state.Counts
	p.InstanceDeletions, p.FailedScaleUps = d.state.InstanceDeletions, d.state.FailedScaleUps
	p.Pods, p.Limits, p.PriorityNotices, p.Dissimilar = orEmpty(d.demand.Outcomes), up.Limits, up.PriorityNotices, up.Dissimilar
	p.Nodes, p.NodeDeletions, p.Cooldown = orEmpty(down.Nodes), orEmpty(down.NodeDeletions), down.Cooldown
	p.Untaint, p.AddSoftTaint, p.RemoveSoftTaint = down.Untaint, down.AddSoftTaint, down.RemoveSoftTaint
	p.Cores, p.MemoryBytes = down.Cores, down.MemoryBytes

	p.UnneededNodes, p.NodeGroups = []string{}, []plan.NodeGroupStatus{}
	unneeded := map[string]int{}
	for _, node := range p.Nodes {
		if node.Unneeded() {
			p.UnneededNodes = append(p.UnneededNodes, node.Name)
			unneeded[node.Group]++
		}
	}
	for _, g := range d.placement.NodeGroups {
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
func orEmpty[T any](list []T) []T { return lo.CoalesceSliceOrEmpty(list) }
