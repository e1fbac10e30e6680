// Package scaledown decides which nodes can go, and when. When in doubt it keeps the node.
package scaledown

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/drain"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/journal"
	"tideline.internal/cluster-autoscaler/internal/decide/quota"
)

// Input is what scale-down works from, besides the state of the cluster.
type Input struct {
	// Deleting are the deletions under way, by node.
	Deleting map[string]plan.NodeDeletion
	// Requested holds the keys of the provider IDs of nodes that someone wants deleted.
	Requested map[string]bool
	// ScaleUp is what this same decision adds.
	ScaleUp []plan.Increase
	// Batching is set while scale-up waits for more pods.
	Batching bool
}

// Result is the scale-down half of a plan, whose fields of the same names say more.
type Result struct {
	Nodes                                  []*plan.NodeOutcome
	NodeDeletions                          []plan.NodeDeletion
	Untaint, AddSoftTaint, RemoveSoftTaint []string
	Cooldown                               *why.Reason
	Cores, MemoryBytes                     int64
}

// planner is one call of Plan.
type planner struct {
	state    *clusterstate.State
	snapshot *fit.Snapshot
	drains   *drain.Simulator
	input    Input
	saved    *checkpoint.ScaleDown
	journal  *journal.Journal
	result   Result

	// spare is how many more nodes each node group can lose, and remaining what the cluster would keep.
	spare     map[*clusterstate.NodeGroup]int
	remaining *quota.Usage
}

// candidate is a node that is used little enough to be looked at.
type candidate struct {
	*clusterstate.Node
	outcome   *plan.NodeOutcome
	pods      drain.Pods
	requested bool
	// slot is the node's place among the destinations, or -1.
	slot int
}

// Plan finds the nodes that can all go together, and those of them whose time has come. It empties
// them in the snapshot, and updates the timers in saved.
func Plan(state *clusterstate.State, snapshot *fit.Snapshot, drains *drain.Simulator, input Input, saved *checkpoint.ScaleDown, journal *journal.Journal) Result {
	p := &planner{state: state, snapshot: snapshot, drains: drains, input: input, saved: saved, journal: journal}
	p.spare, p.remaining = map[*clusterstate.NodeGroup]int{}, state.UsageAfterDeletions()
	p.result.Cores, p.result.MemoryBytes = p.remaining.Cores, p.remaining.Memory
	for _, g := range p.state.NodeGroups {
		p.spare[g] = g.AboveMinimum()
	}
	var candidates []*candidate
	var destinations fit.NodeList
	for _, node := range p.state.Nodes {
		c := &candidate{Node: node, outcome: &plan.NodeOutcome{Name: node.Object.Name, State: node.State, Object: node.Object}, slot: -1}
		p.result.Nodes = append(p.result.Nodes, c.outcome)
		if reason := p.journal.Guard("node", node.Object.Name, func() { c.outcome.Reason = p.checkEligible(c) }); reason != nil {
			c.outcome.Reason = reason
		}
		if c.outcome.Reason == nil {
			candidates = append(candidates, c)
		} else if drain.IsDestination(node) {
			destinations.Add(node.Fit)
		}
	}

	// Pods go first to nodes that stay in any case, and then to those least likely to go.
	slices.SortStableFunc(candidates, p.compare)
	for _, c := range slices.Backward(candidates) {
		if drain.IsDestination(c.Node) {
			c.slot = len(destinations.Nodes())
			destinations.Add(c.Fit)
		}
	}
	unneeded := p.findUnneeded(candidates, &destinations)
	p.startTimers(unneeded)
	p.recoverDeletions()
	p.startDeletions(unneeded)
	p.updateSoftTaints()
	return p.result
}

// compare puts the nodes first that are cheapest to remove. Those that were unneeded before
// keep their turn, or else timers would start over whenever utilization shifts.
func (p *planner) compare(a, b *candidate) int {
	first := func(x, y bool) int { return lo.Ternary(y, 1, 0) - lo.Ternary(x, 1, 0) }
	sinceA, wasA := p.saved.Unneeded[a.outcome.Name]
	sinceB, wasB := p.saved.Unneeded[b.outcome.Name]
	return cmp.Or(first(a.requested, b.requested), first(a.pods.Empty(), b.pods.Empty()), first(a.State != plan.Ready, b.State != plan.Ready),
		first(wasA, wasB), sinceA.Compare(sinceB), cmp.Compare(a.outcome.Utilization, b.outcome.Utilization))
}
