// Package scaledown decides which nodes can go, and when. When in doubt it keeps the node.
package scaledown

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/drain"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/journal"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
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
	// GiveBack are nodes that were added in vain, for ProvisioningRequests or replacements. Those that start to go are counted off.
	GiveBack []*checkpoint.RequestIncrease
	// Minima is updated for the unneeded nodes.
	Minima *Minima
	// Starting are deletions that consolidation starts in this decision, and Kept the nodes that it needs left alone.
	Starting []plan.NodeDeletion
	Kept     map[string]*why.Reason
}

// Result is the scale-down half of a plan, whose fields of the same names say more.
type Result struct {
	Nodes         []*plan.NodeOutcome
	NodeDeletions []plan.NodeDeletion
	Untaint       []string
	Cooldown      *why.Reason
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
	// examined holds the nodes that have had their turn, while a time limit keeps others waiting.
	examined sets.Set[string]
}

// candidate is a node that is used little enough to be looked at.
type candidate struct {
	*clusterstate.Node
	outcome   *plan.NodeOutcome
	pods      drain.Pods
	requested bool
	// slot is the node's place among the destinations, or -1.
	slot int
	// moves say where its pods have found room.
	moves []move
}

type move struct {
	pod types.UID
	to  *fit.Node
}

// Plan finds the nodes that can all go together, and those of them whose time has come. It empties
// them in the snapshot, and updates the timers in saved.
func Plan(state *clusterstate.State, snapshot *fit.Snapshot, drains *drain.Simulator, input Input, saved *checkpoint.ScaleDown, journal *journal.Journal) Result {
	p := &planner{state: state, snapshot: snapshot, drains: drains, input: input, saved: saved, journal: journal, examined: sets.New(saved.Examined...)}
	p.result.NodeDeletions = input.Starting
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
	p.passTurn(candidates)
	p.startTimers(unneeded, candidates)
	p.recoverDeletions()
	p.startDeletions(unneeded)
	return p.result
}

// compare puts the nodes first that are cheapest to remove. Those that were unneeded before
// keep their turn, or else timers would start over whenever utilization shifts.
func (p *planner) compare(a, b *candidate) int {
	first := func(x, y bool) int { return lo.Ternary(y, 1, 0) - lo.Ternary(x, 1, 0) }
	sinceA, wasA := p.saved.Unneeded[a.outcome.Name]
	sinceB, wasB := p.saved.Unneeded[b.outcome.Name]
	return cmp.Or(first(a.requested, b.requested), first(a.pods.Empty(), b.pods.Empty()),
		first(!p.examined.Has(a.outcome.Name), !p.examined.Has(b.outcome.Name)), first(a.State != plan.Ready, b.State != plan.Ready),
		first(wasA, wasB), sinceA.Compare(sinceB), cmp.Compare(a.outcome.Utilization, b.outcome.Utilization))
}

// maxDrains bounds how many nodes with pods are kept unneeded at once. It is more than the
// drains can get through in an unneeded time, so they never wait for a timer on its account.
func (p *planner) maxDrains() int { return max(250, 100*p.state.Policy.ScaleDown.MaxDrainParallelism) }

// findUnneeded empties one candidate after another. Each success stays in the snapshot, so no
// room, budget or minimum is counted twice, and any part of the result can go together.
func (p *planner) findUnneeded(candidates []*candidate, destinations *fit.NodeList) (unneeded []*candidate) {
	var last []*candidate
	drains, simulated := 0, false
	timeLimit := p.state.Clock.StartLimit("scale-down-simulation-timeout", p.state.Policy.ScaleDown.SimulationTimeout)
	notExamined := why.Because(why.NotExamined, "%d other nodes are to be drained first", p.maxDrains()).WithFix("raise --max-drain-parallelism")
	for _, c := range candidates {
		if !c.pods.Empty() && drains >= p.maxDrains() {
			c.outcome.Reason = notExamined
			continue
		}
		if !c.pods.Empty() && simulated && timeLimit.Reached() {
			c.outcome.Reason = outOfTime
			continue
		}
		simulated = simulated || !c.pods.Empty()
		var slow bool
		savepoint := p.snapshot.Savepoint()
		if reason := p.journal.Guard("node", c.outcome.Name, func() { slow, c.outcome.Reason = p.tryRemoving(c, destinations) }); reason != nil {
			c.outcome.Reason = reason
		}
		if c.outcome.Reason != nil {
			if p.snapshot.Rollback(savepoint); c.slot >= 0 {
				destinations.Include(c.slot)
			}
			continue
		}
		p.input.Minima.Remove(c.Node)
		p.drains.SpendBudgets(c.pods.Evict)
		if c.outcome.Empty = c.pods.Empty(); !c.pods.Empty() {
			drains++
		}
		if slow {
			last = append(last, c)
		} else {
			unneeded = append(unneeded, c)
		}
	}
	return append(unneeded, last...)
}

var outOfTime = why.Because(why.TimeLimit, "the decision ran out of time, and a next one will get to it").WithFix("raise --scale-down-simulation-timeout")

// passTurn lets the nodes that have run out of time come first in the next decision, until all have had their turn.
func (p *planner) passTurn(candidates []*candidate) {
	waiting, examined := lo.FilterReject(candidates, func(c *candidate, _ int) bool {
		return c.outcome.Reason == outOfTime && !p.examined.Has(c.outcome.Name)
	})
	if p.saved.Examined = nil; len(waiting) > 0 {
		p.saved.Examined = lo.Map(examined, func(c *candidate, _ int) string { return c.outcome.Name })
		p.state.Clock.DecideAgainAt(p.state.Clock.Now)
	}
}

func (p *planner) tryRemoving(c *candidate, destinations *fit.NodeList) (slow bool, _ *why.Reason) {
	slow, blocked := p.drains.CheckBudgets(c.pods.Evict)
	// A node that has been given another's pods stays: they would be evicted twice.
	if reason := cmp.Or(p.input.Minima.Check(c.Node), blocked, arrivalOn(c.Fit)); reason != nil {
		return false, reason
	}
	if c.slot >= 0 {
		destinations.Exclude(c.slot)
	}
	return slow, p.drains.RelocateWith(c.Node, c.pods.Move, destinations, func(pod *fit.Pod) *fit.Node {
		to := p.snapshot.FirstFit(pod, destinations)
		c.moves = append(c.moves, move{pod.Source.UID, to})
		return to
	})
}

func toComplete(pod *cluster.Pod) *why.Reason {
	return why.Because(why.PodToComplete, "pod %s is annotated %s=on-completion and still runs", pod.Key(), wellknown.SafeToEvict).WithFix("wait for it to finish")
}
