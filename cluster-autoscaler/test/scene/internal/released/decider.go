package released

import (
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Decider does for a scene what the loop does in the product: it hands each decision's checkpoint
// to the next.
type Decider struct {
	*decide.Cluster
	cache decide.Cache
	saved *checkpoint.Checkpoint
}

// NewDecider returns one with an empty checkpoint.
func NewDecider(cluster *decide.Cluster) *Decider {
	return &Decider{Cluster: cluster, saved: &checkpoint.Checkpoint{}}
}

// Memory returns the present checkpoint.
func (d *Decider) Memory() *checkpoint.Checkpoint { return d.saved }

// Remember replaces the checkpoint by a changed copy.
func (d *Decider) Remember(change func(*checkpoint.Checkpoint)) {
	d.saved = d.saved.Clone()
	change(d.saved)
}

// Decide is decide.Cache.Decide.
func (d *Decider) Decide(input decide.Input, now time.Time) (decision *plan.Plan, fresh bool) {
	decision, d.saved, fresh = d.cache.Decide(d.Cluster, input, d.saved, now)
	return decision, fresh
}

// Recheck is decide.Recheck.
func (d *Decider) Recheck(input decide.Input, now time.Time, deletion plan.NodeDeletion, pods []*cluster.Pod) ([]*cluster.Pod, *why.Reason) {
	return decide.Recheck(d.Cluster, input, d.saved, now, deletion, pods)
}

// Asking records the plan's increases as sent.
func (d *Decider) Asking(decision *plan.Plan) {
	d.Remember(func(c *checkpoint.Checkpoint) {
		for _, increase := range decision.ScaleUp {
			c.RecordIncreaseSent(increase.Request(), decision.Time)
		}
	})
}

// Answered records what became of the plan's increases.
func (d *Decider) Answered(decision *plan.Plan, outcomes []cloud.Outcome, now time.Time) {
	d.Remember(func(c *checkpoint.Checkpoint) {
		for i, increase := range decision.ScaleUp {
			c.RecordIncreaseOutcome(increase.Request(), outcomes[i], decision.Time, now, &d.Policy.Nodes)
		}
	})
}

// RecheckDrained is decide.RecheckDrained.
func (d *Decider) RecheckDrained(input decide.Input, now time.Time, nodes []plan.Drained) map[string]*why.Reason {
	return decide.RecheckDrained(d.Cluster, input, d.saved, now, nodes)
}
