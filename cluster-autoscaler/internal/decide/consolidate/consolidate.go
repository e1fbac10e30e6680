// Package consolidate replaces nodes by cheaper ones, or by none. It adds the new nodes first, and hands the old ones to
// scale-down only when those are ready and everything has been checked again.
package consolidate

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/drain"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
	"tideline.internal/cluster-autoscaler/internal/decide/workloadbackoff"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Consolidator belongs to one decision. Continue comes before scale-down, and Start after it.
type Consolidator struct {
	state     *clusterstate.State
	placement *placement.Placement
	snapshot  *fit.Snapshot
	drains    *drain.Simulator
	attempts  *workloadbackoff.Tracker
	all       *checkpoint.Checkpoint
	saved     *checkpoint.Consolidation
	minima    *scaledown.Minima

	// deleting are the deletions under way, and deletions those that start.
	deleting  map[string]plan.NodeDeletion
	deletions []plan.NodeDeletion
	events    []plan.ReplacementEvent
	// waitsFor is by planned replacement, and notReplaced by node.
	waitsFor    map[*checkpoint.Replacement]*why.Reason
	notReplaced map[string]*why.Reason
	// replicas is a cache.
	replicas map[cluster.Controller]*replicas
}

const awaitReplacement = "wait for the replacement to end"

// New returns one that has done nothing yet. It records all that it does in saved.
func New(p *placement.Placement, drains *drain.Simulator, attempts *workloadbackoff.Tracker, saved *checkpoint.Checkpoint) *Consolidator {
	return &Consolidator{
		state: p.State, placement: p, snapshot: p.Snapshot, drains: drains, attempts: attempts, all: saved, saved: &saved.Consolidation,
		waitsFor: map[*checkpoint.Replacement]*why.Reason{}, notReplaced: map[string]*why.Reason{},
	}
}

// Continue takes each started replacement a step further, and tells scale-down what they need of it.
func (c *Consolidator) Continue(pending []*demand.Pod, down *scaledown.Input) {
	c.minima, c.deleting = down.Minima, down.Deleting
	c.followPods()
	c.forgetHistories()
	c.saved.Started = slices.DeleteFunc(c.saved.Started, func(r *checkpoint.Replacement) (over bool) {
		savepoint := c.snapshot.Savepoint()
		if reason := c.placement.Journal.Guard("replacement", r.ID, func() { over = c.advance(r, pending) }); reason != nil {
			c.snapshot.Rollback(savepoint)
			c.fail(r, reason.Message)
		}
		return over
	})
	down.Starting, down.Kept = c.deletions, map[string]*why.Reason{}
	for _, r := range c.saved.Started {
		for i := range r.Add {
			if r.Phase == checkpoint.RollingBack {
				down.GiveBack = append(down.GiveBack, &r.Add[i].RequestIncrease)
				continue
			}
			for _, name := range r.Add[i].Arrived {
				down.Kept[name] = why.Because(why.BeingReplaced, "it has been added to take the pods of %s", r.Remove[0]).WithFix(awaitReplacement)
			}
		}
		for _, name := range lo.Ternary(r.Phase == checkpoint.ScalingUp, r.Remove, nil) {
			down.Kept[name] = why.Because(why.BeingReplaced, "it is drained once the nodes that replace it are ready").WithFix(awaitReplacement)
		}
	}
}

// Start looks for replacements among the nodes that scale-down keeps, and starts those that are due. It adds their
// scale-ups to the placement, and their deletions to down. Unless always is set, it searches only now and then.
func (c *Consolidator) Start(down *scaledown.Result, batching, always bool) {
	c.deletions = down.NodeDeletions
	savepoint := c.snapshot.Savepoint()
	var due []*replacement
	if reason := c.placement.Journal.Guard("search", "for replacements", func() { due = c.plan(down, batching, always) }); reason != nil {
		c.saved.Planned, due = nil, nil
	}
	c.snapshot.Rollback(savepoint)
	for _, r := range due {
		c.start(r)
	}
	for i := range c.deletions {
		c.linkToReplacement(&c.deletions[i])
	}
	c.recordEvictions()
	down.NodeDeletions = c.deletions
	for _, outcome := range down.Nodes {
		outcome.NotReplaced = c.notReplaced[outcome.Name]
		if slices.ContainsFunc(c.deletions, func(d plan.NodeDeletion) bool { return d.Node == outcome.Name && d.Replacement != "" && !d.Resumed }) {
			outcome.Reason = why.Because(why.BeingReplaced, "its pods are moved to other nodes").WithFix(awaitReplacement)
		}
	}
}

// Leaving returns the nodes that new pods should avoid: those that are being replaced, or wait only for their turn.
func (c *Consolidator) Leaving() (nodes []string) {
	// Unready nodes may use up the budget for ever.
	turnComes := len(c.saved.Started)+len(c.deleting)+len(c.deletions) > 0
	for _, r := range slices.Concat(c.saved.Started, c.saved.Planned) {
		if code := lo.FromPtr(c.waitsFor[r]).Code; r.Phase == checkpoint.ScalingUp || turnComes && (code == why.ConsolidationBudget || code == why.Parallelism) {
			nodes = append(nodes, r.Remove...)
		}
	}
	return nodes
}

// Fill adds the replacements to the plan.
func (c *Consolidator) Fill(p *plan.Plan) {
	p.Replacements, p.ReplacementEvents = []plan.Replacement{}, c.events
	for _, r := range slices.Concat(c.saved.Started, c.saved.Planned) {
		if r.Phase != checkpoint.RollingBack {
			p.Replacements = append(p.Replacements, c.describe(r))
		}
	}
}

func (c *Consolidator) describe(r *checkpoint.Replacement) plan.Replacement {
	return plan.Replacement{
		Remove: r.Remove, SavesPerHour: r.Saving, Phase: r.Phase, WaitsFor: c.waitsFor[r],
		Add: lo.SliceToMap(r.Add, func(p checkpoint.Purchase) (string, int) { return p.Group, p.Nodes }),
	}
}

func (c *Consolidator) now() time.Time { return c.state.Clock.Now }

// group returns nil if the node group is gone.
func (c *Consolidator) group(id string) *placement.NodeGroup {
	return lo.FindOrElse(c.placement.NodeGroups, nil, func(g *placement.NodeGroup) bool { return g.ID == id })
}
