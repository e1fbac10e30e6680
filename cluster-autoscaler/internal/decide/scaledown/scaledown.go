// Package scaledown decides which nodes can go, and when. When in doubt it keeps the node.
package scaledown

import (
	"cmp"
	"slices"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/quota"
)

// Plan is the scale-down half of a decision.
type Plan struct {
	// Nodes has an entry for each node, in order of name.
	Nodes    []*plan.NodeOutcome
	Removals []plan.NodeDeletion
	// Undo names the nodes that carry the deletion taint for a removal that will not happen.
	Undo []string
	// Mark and Unmark name the nodes that are to get and to lose the candidate taint.
	Mark, Unmark []string
	// Cooldown says what holds all removals back, if anything does.
	Cooldown *why.Reason
	// Cores and MemoryBytes sum the nodes that were not being deleted yet.
	Cores, MemoryBytes int64
}

// Input is what scale-down needs besides the world.
type Input struct {
	// Running are the removals under way, by node.
	Running map[string]plan.NodeDeletion
	// Requested holds the providerIDs' keys of nodes that someone has asked to have removed.
	Requested map[string]bool
	// Growing holds the groups that this same decision enlarges.
	Growing map[string]bool
	// Gathering is set while scale-up waits for more pods.
	Gathering bool
}

// Planner makes one Plan, in two steps: Reserve, then Shrink.
type Planner struct {
	*clusterstate.State
	memory  *checkpoint.ScaleDown
	budgets *budgets
	plan    Plan

	// draining holds the leaving nodes that still have pods to evict.
	draining map[*clusterstate.Node]bool

	input Input
	// spare is how many more nodes each group can lose.
	spare   map[*clusterstate.NodeGroup]int
	staying *quota.Usage
}

// NewPlanner starts a plan.
func NewPlanner(world *clusterstate.State, saved *checkpoint.ScaleDown) *Planner {
	return &Planner{State: world, memory: saved, budgets: newBudgets(world.View), spare: map[*clusterstate.NodeGroup]int{}, draining: map[*clusterstate.Node]bool{}}
}

// candidate is a node that is used little enough to be looked at.
type candidate struct {
	*clusterstate.Node
	outcome *plan.NodeOutcome
	load
	requested bool
	// slot is the node's place among the destinations, or -1.
	slot int
}

// Shrink finds the nodes that can all go together, and those of them whose time has come.
func (p *Planner) Shrink(input Input) Plan {
	p.input, p.staying = input, p.UsageAfterDeletions()
	p.plan.Cores, p.plan.MemoryBytes = p.staying.Cores, p.staying.Memory
	for _, g := range p.NodeGroups {
		p.spare[g] = g.AboveMinimum()
	}
	var candidates []*candidate
	var destinations fit.NodeList
	for _, node := range p.Nodes {
		c := &candidate{Node: node, outcome: &plan.NodeOutcome{Name: node.Object.Name, State: node.State, Object: node.Object}, slot: -1}
		p.plan.Nodes = append(p.plan.Nodes, c.outcome)
		if reason := p.Journal.Guard("node", node.Object.Name, func() { c.outcome.Reason = p.screen(c) }); reason != nil {
			c.outcome.Reason = reason
		}
		if c.outcome.Reason == nil {
			candidates = append(candidates, c)
		} else if isDestination(node) {
			destinations.Add(node.Fit)
		}
	}

	// Pods go first to nodes that stay in any case, and then to those least likely to go.
	slices.SortStableFunc(candidates, p.compare)
	for _, c := range slices.Backward(candidates) {
		if isDestination(c.Node) {
			c.slot = len(destinations.Nodes())
			destinations.Add(c.Fit)
		}
	}
	unneeded := p.findUnneeded(candidates, &destinations)
	p.startTimers(unneeded)
	p.recoverRemovals()
	p.schedule(unneeded)
	p.markCandidates()
	return p.plan
}

func isDestination(node *clusterstate.Node) bool {
	return node.Schedulable() && node.Fit.Object == node.Object
}

// compare puts the nodes first that are cheapest to remove. Those that were unneeded before
// keep their turn, or else timers would start over whenever utilization shifts.
func (p *Planner) compare(a, b *candidate) int {
	first := func(x, y bool) int {
		if x == y {
			return 0
		} else if x {
			return -1
		}
		return 1
	}
	sinceA, wasA := p.memory.Unneeded[a.outcome.Name]
	sinceB, wasB := p.memory.Unneeded[b.outcome.Name]
	return cmp.Or(first(a.requested, b.requested), first(a.empty(), b.empty()), first(a.State != plan.Ready, b.State != plan.Ready),
		first(wasA, wasB), sinceA.Compare(sinceB), cmp.Compare(a.outcome.Utilization, b.outcome.Utilization))
}
