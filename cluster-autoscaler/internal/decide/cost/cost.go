// Package cost says what the cluster costs, what it will cost after a plan, and what keeps it from costing less.
package cost

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/drain"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
)

// Of returns nil if no node group has a price. The plan must have its scale-ups, nodes and replacements.
func Of(p *plan.Plan, state *clusterstate.State, snapshot *fit.Snapshot, drains *drain.Simulator) *plan.Cost {
	cost, added := &plan.Cost{}, map[string]int{}
	for _, increase := range p.ScaleUp {
		added[increase.Group] += increase.To - increase.From
	}
	replaced := map[string]bool{}
	for _, r := range p.Replacements {
		for _, name := range r.Remove {
			replaced[name] = true
		}
		for group, nodes := range lo.Ternary(r.Phase == checkpoint.Planned, r.Add, nil) {
			added[group] += nodes
		}
	}
	for _, g := range state.NodeGroups {
		if g.Price == nil {
			if g.Size()+added[g.ID] > 0 {
				cost.Unpriced = append(cost.Unpriced, g.ID)
			}
			continue
		}
		cost.Currency, cost.Before, cost.After = g.Price.Currency, cost.Before+g.Cost(), cost.After+g.Cost()+cloud.Money(added[g.ID])*g.Price.PerHour
		if fetched := g.Price.Fetched; !fetched.IsZero() {
			cost.Fetched = lo.Earliest(cmp.Or(cost.Fetched, fetched), fetched)
		}
	}
	if cost.Currency == "" {
		return nil
	}
	for i, node := range state.Nodes {
		if (p.Nodes[i].Unneeded() || node.ToBeDeleted || replaced[node.Object.Name]) && node.Group != nil && node.Instance.State.InTarget() {
			cost.After -= node.Price()
		}
	}
	cost.Blockers = blockers(p, state, snapshot, drains)
	return cost
}

// maxBlocked bounds the nodes whose drains are simulated to find out what their blockers cost.
const maxBlocked = 500

// blockers judges each by itself, as if it were the only one to be lifted.
func blockers(p *plan.Plan, state *clusterstate.State, snapshot *fit.Snapshot, drains *drain.Simulator) (found []plan.Blocker) {
	blocked := lo.Filter(lo.Range(len(p.Nodes)), func(i, _ int) bool {
		outcome := p.Nodes[i]
		return outcome.Underutilized && lo.FromPtr(outcome.Reason).Blocker != "" && state.Nodes[i].Price() > 0
	})
	for _, nodes := range lo.PartitionBy(blocked[:min(len(blocked), maxBlocked)], func(i int) string { return p.Nodes[i].Reason.Blocker }) {
		reason, start := p.Nodes[nodes[0]].Reason, snapshot.Savepoint()
		blocker := plan.Blocker{Name: reason.Blocker, Code: reason.Code, Fix: reason.Fix}
		// Their pods go first to the nodes that this blocker does not keep.
		kept := lo.SliceToMap(nodes, func(i int) (*fit.Node, bool) { return state.Nodes[i].Fit, true })
		own, others := lo.FilterReject(drains.Destinations().Nodes(), func(node *fit.Node, _ int) bool { return kept[node] })
		slices.Reverse(own)
		var destinations fit.NodeList
		for _, node := range slices.Concat(others, own) {
			destinations.Add(node)
		}
		for _, i := range nodes {
			node, savepoint := state.Nodes[i], snapshot.Savepoint()
			pods, _ := drains.Classify(node.Fit.BoundPods())
			slot := slices.Index(destinations.Nodes(), node.Fit)
			if slot >= 0 {
				destinations.Exclude(slot)
			}
			if node.Fit.HasArrivals() || drains.Relocate(node, pods.Move, &destinations) != nil {
				if snapshot.Rollback(savepoint); slot >= 0 {
					destinations.Include(slot)
				}
				continue
			}
			blocker.Nodes, blocker.PerHour = append(blocker.Nodes, node.Object.Name), blocker.PerHour+node.Price()
		}
		if snapshot.Rollback(start); len(blocker.Nodes) > 0 {
			found = append(found, blocker)
		}
	}
	slices.SortStableFunc(found, func(a, b plan.Blocker) int { return cmp.Compare(b.PerHour, a.PerHour) })
	return found
}
