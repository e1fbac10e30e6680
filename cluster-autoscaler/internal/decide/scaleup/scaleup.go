// Package scaleup decides which groups grow, and by how much. It places pending pods on the
// nodes that exist or are coming, and packs the rest onto new nodes of all groups in one plan.
package scaleup

import (
	"math/rand/v2"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/quota"
)

// Plan is the scale-up half of a decision.
type Plan struct {
	Increases []plan.Increase
	// Pods has an entry for each pod without a node, in order of name.
	Pods []*plan.PodOutcome
	// Limits holds the codes of the cluster-wide limits that have kept a pod waiting.
	Limits map[string]bool
	// Gathering is set while the plan waits a moment for the rest of a burst of pods.
	Gathering bool
	// PriorityNotices concern the priority expander's ConfigMap.
	PriorityNotices []why.Notice
	// Dissimilar says, for pairs of groups that were not balanced, in what they differ.
	Dissimilar []string
}

// Planner makes one Plan, in three steps: Settle, Group and Grow. What it places stays in the
// snapshot, where scale-down finds it.
type Planner struct {
	*clusterstate.State
	memory *checkpoint.ScaleUp
	random *rand.Rand
	plan   Plan

	groups []*group
	// waiting are the pods that take up room, in the order in which they get it.
	waiting []*waiter
	// newest is when the last pod was made that the scheduler has yet to look at.
	newest time.Time
	// existing is every node that a pod can land on, those that are only planned included.
	existing fit.NodeList
	bins     map[*fit.Node]*bin
	binOrder []*bin
	serial   int
	// attempts indexes those of the memory, and running caches the workloads that run on a node.
	attempts map[checkpoint.Workload][]*checkpoint.Attempt
	running  map[*clusterstate.Node]map[checkpoint.Workload]bool

	usage      *quota.Usage
	batches    []*batch
	placements []placement
	bought     []*bin
	priorities priorities
}

// NewPlanner starts a plan. The random source serves only the random expander.
func NewPlanner(world *clusterstate.State, memory *checkpoint.ScaleUp, random *rand.Rand) *Planner {
	p := &Planner{State: world, memory: memory, random: random, bins: map[*fit.Node]*bin{}, running: map[*clusterstate.Node]map[checkpoint.Workload]bool{}}
	for _, g := range world.NodeGroups {
		p.groups = append(p.groups, &group{NodeGroup: g})
	}
	return p
}

// Group sorts the pods that Settle has left over by class, and finds the groups that suit each.
// Unless immediate, it first gives a burst of pods a moment to end.
func (p *Planner) Group(immediate bool) {
	p.usage = p.UsageWithUpcoming()
	p.reviewAttempts()
	p.restrict()
	if p.NotSafeToAutoscale == nil && p.Policy.ScaleUp.EnforceMinSize {
		p.raiseToMinimum()
	}
	if p.batches = p.leftovers(immediate); len(p.batches) > 0 {
		p.matchGroups()
	}
}

// Grow plans new nodes for those pods.
func (p *Planner) Grow() Plan {
	if len(p.batches) > 0 {
		p.solve()
		p.explainUnhelped()
	}
	p.conclude()
	return p.plan
}

func (p *Planner) conclude() {
	for _, placed := range p.placements {
		p.record(placed.waiter, placed.node)
	}
	pods := map[*group]int{}
	for _, b := range p.bought {
		if len(b.pods) == 0 && !b.required {
			b.site.group.added--
		}
		pods[b.site.group] += len(b.pods)
	}
	for _, g := range p.groups {
		if g.added > 0 {
			p.plan.Increases = append(p.plan.Increases, plan.Increase{Group: g.ID, From: g.Target, To: g.Target + g.added, Max: g.Max, Pods: pods[g]})
		}
	}
	p.recordAttempts()
	p.memory.Reservations = p.reservations()
}
