// Package scaleup decides which groups grow, and by how much. It places pending pods on the
// nodes that exist or are coming, and packs the rest onto new nodes of all groups in one plan.
package scaleup

import (
	"math/rand/v2"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/quota"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Plan is the scale-up half of a decision.
type Plan struct {
	Increases []Increase
	// Pods has an entry for each pod without a node, in order of name.
	Pods []*PodOutcome
	// Limits holds the codes of the cluster-wide limits that have kept a pod waiting.
	Limits map[string]bool
	// Gathering is set while the plan waits a moment for the rest of a burst of pods.
	Gathering bool
	// PriorityNotices concern the priority expander's ConfigMap.
	PriorityNotices []why.Notice
	// Dissimilar says, for pairs of groups that were not balanced, in what they differ.
	Dissimilar []string
}

// Increase is one group's growth.
type Increase struct {
	Group string `json:"group"`
	From  int    `json:"from"`
	To    int    `json:"to"`
	Max   int    `json:"max"`
	// Pods is how many pending pods the new nodes are for; none if they only make up the minimum.
	Pods int `json:"pods"`
}

// PodStatus is what becomes of a pod without a node.
type PodStatus string

// The statuses of a pod.
const (
	// FitsExisting and FitsUpcoming pods need nothing new.
	FitsExisting    PodStatus = "FitsExisting"
	FitsUpcoming    PodStatus = "FitsUpcoming"
	TriggersScaleUp PodStatus = "TriggersScaleUp"
	// NotTriggerScaleUp pods ask for a node, and no group can give them one.
	NotTriggerScaleUp PodStatus = "Unhelped"
	// NotConsidered pods do not ask for a node, or not yet.
	NotConsidered PodStatus = "NotAsking"
)

// PodOutcome explains one pod.
type PodOutcome struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Workload  string    `json:"workload"`
	Status    PodStatus `json:"status"`
	Node      string    `json:"node,omitempty"`
	Group     string    `json:"group,omitempty"`
	// NewNode is equal for pods that the plan puts on the same new node.
	NewNode int `json:"newNode,omitempty"`
	// Reason concerns the pod itself, and Groups says what stops each group.
	Reason *why.Reason   `json:"reason,omitempty"`
	Groups []GroupReason `json:"groups,omitempty"`
	// Claims are the local claims that those reasons speak of.
	Claims []string `json:"claims,omitempty"`

	Source *cluster.Pod `json:"-"`
	// Unschedulable is set if the scheduler has said so, and Unprocessed if it is bypassed.
	Unschedulable bool `json:"-"`
	Unprocessed   bool `json:"-"`
}

// GroupReason is why one group does not help a pod.
type GroupReason struct {
	Group string `json:"group"`
	// Suits is set if a new node of the group could hold the pod, were it allowed to grow.
	Suits bool `json:"suits"`
	*why.Reason
}

// Memory is what scale-up remembers between decisions.
type Memory struct {
	Reservations []Reservation `json:"reservations,omitempty"`
	Attempts     []*Attempt    `json:"attempts,omitempty"`
	// ZoneAttempts, by group and pod, is only read. The next decision turns it into Attempts.
	ZoneAttempts map[string]ZoneAttempts `json:"zoneAttempts,omitempty"`
}

// Planner makes one Plan, in three steps: Settle, Group and Grow. What it places stays in the
// snapshot, where scale-down finds it.
type Planner struct {
	*clusterstate.State
	memory *Memory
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
	attempts map[Workload][]*Attempt
	running  map[*clusterstate.Node]map[Workload]bool

	usage      *quota.Usage
	batches    []*batch
	placements []placement
	bought     []*bin
	priorities priorities
}

// NewPlanner starts a plan. The random source serves only the random expander.
func NewPlanner(world *clusterstate.State, memory *Memory, random *rand.Rand) *Planner {
	p := &Planner{State: world, memory: memory, random: random, bins: map[*fit.Node]*bin{}, running: map[*clusterstate.Node]map[Workload]bool{}}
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
			p.plan.Increases = append(p.plan.Increases, Increase{Group: g.ID, From: g.Target, To: g.Target + g.added, Max: g.Max, Pods: pods[g]})
		}
	}
	p.recordAttempts()
	p.memory.Reservations = p.reservations()
}
