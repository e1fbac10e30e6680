// Package decide turns a view of the cluster, the node groups and a time into a plan. It does
// no I/O, and the same input gives the same plan.
package decide

import (
	"context"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/drain"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/journal"
	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
	"tideline.internal/cluster-autoscaler/internal/decide/scaleup"
	"tideline.internal/cluster-autoscaler/internal/decide/workloadbackoff"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Input is what a decision depends on besides the view, the policy and the memory.
type Input struct {
	Groups []cloud.NodeGroup `json:"groups"`
	// Deleting are the removals under way, by node.
	Deleting map[string]plan.NodeDeletion `json:"running,omitempty"`
	// Requested holds the keys of the provider IDs of nodes that someone wants removed.
	Requested map[string]bool `json:"requested,omitempty"`
	// Immediate decides on the pods that there are, without waiting for more to follow.
	Immediate bool `json:"immediate,omitempty"`
}

// Decider follows one cluster. It is not safe for concurrent use.
type Decider struct {
	View    *cluster.View
	Policy  policy.Policy
	Profile *fit.Profile

	snapshot *fit.Snapshot
	memory   *checkpoint.Checkpoint
	// last can be given again while nothing has changed. It is nil otherwise.
	last      *plan.Plan
	lastInput Input
}

// Config configures a Decider.
type Config struct {
	Policy  policy.Policy
	Profile *fit.Profile
	// Plain uses no shortcut in checking what fits. It gives the same plans, far more slowly.
	Plain bool
}

// New returns the decider of a cluster that is still empty.
func New(ctx context.Context, config Config) (*Decider, error) {
	d := &Decider{View: &cluster.View{}, Policy: config.Policy, Profile: config.Profile, memory: &checkpoint.Checkpoint{}}
	var err error
	d.snapshot, err = fit.New(ctx, d.View, fit.Config{Profile: config.Profile, ExpendableCutoff: config.Policy.Pods.ExpendableCutoff, Plain: config.Plain})
	return d, err
}

// Apply brings the view up to date.
func (d *Decider) Apply(batch cluster.Changes) {
	if len(batch.Relisted)+len(batch.Unreadable) > 0 {
		d.last = nil
	}
	d.View.Apply(batch, func(before, after metav1.Object) {
		d.last = nil
		d.snapshot.Update(before, after)
	})
}

// Memory returns what the decider remembers, to be read only.
func (d *Decider) Memory() *checkpoint.Checkpoint { return d.memory }

// Remember changes what the decider remembers.
func (d *Decider) Remember(change func(*checkpoint.Checkpoint)) {
	d.last = nil
	change(d.memory)
}

// Decide makes the plan for this moment. fresh is false if nothing that the last plan depended
// on has changed, time included, and that plan is returned again.
func (d *Decider) Decide(input Input, now time.Time) (decision *plan.Plan, fresh bool) {
	if last := d.last; last != nil && (last.ValidUntil.IsZero() || now.Before(last.ValidUntil)) && reflect.DeepEqual(input, d.lastInput) {
		return last, false
	}
	decision = &plan.Plan{Version: plan.Version, Time: now}
	watch := stopwatch{plan: decision, last: time.Now()}

	world := d.begin(input, now, d.memory)
	defer d.end(world)
	watch.lap("updateClusterState")

	drains := drain.NewSimulator(world, d.snapshot)
	pending := demand.FromPendingPods(world, d.snapshot, world.Journal)
	placed := placement.New(world, d.snapshot, world.Journal)
	attempts := workloadbackoff.NewTracker(placed, pending.Pods, d.memory)
	placed.FilterOutSchedulable(pending.Pods, d.memory.ScaleUp.Reservations)
	drains.ReserveOngoing("", world.Journal)
	watch.lap("filterOutSchedulable")

	attempts.Review()
	if world.NotSafeToAutoscale == nil && world.Policy.ScaleUp.EnforceMinSize {
		// These nodes come first, so that pending pods use them and trigger no others.
		if minimum := scaleup.SolveMinimum(placed); len(minimum.NewNodes)+len(minimum.Skipped) > 0 {
			minimum.Commit(placed)
			placed.PlaceAll(pending.Pods)
		}
	}
	needingNodes, batching := pending.NeedingNodes(world, input.Immediate)
	watch.lap("scaleUp:buildPodEquivalenceGroups")
	proposal := scaleup.Solve(placed, needingNodes, attempts)
	proposal.Commit(placed)
	attempts.RecordNewNodes()
	d.memory.ScaleUp.Reservations = placed.Reservations()
	decision.ScaleUp, decision.Pods = orEmpty(placed.Increases()), orEmpty(pending.Outcomes)
	watch.lap("scaleUp:estimate")

	shrinkage := scaledown.Plan(world, d.snapshot, drains, scaledown.Input{Deleting: input.Deleting, Requested: input.Requested, ScaleUp: decision.ScaleUp, Batching: batching}, &d.memory.ScaleDown, world.Journal)
	watch.lap("findUnneeded")

	fill(decision, world, placed, proposal, shrinkage)
	d.last, d.lastInput = nil, input
	if !decision.HasActions() {
		d.last = decision
	}
	return decision, true
}

func (d *Decider) begin(input Input, now time.Time, memory *checkpoint.Checkpoint) *clusterstate.State {
	world := &clusterstate.State{View: d.View, Snapshot: d.snapshot, Policy: d.Policy, Clock: &deadline.Clock{Now: now}, Journal: &journal.Journal{}}
	world.Unneeded = memory.ScaleDown.Unneeded
	world.Ledger = localstorage.NewAllocator(d.View, d.Policy.LocalStorage, &memory.LocalStorage, world.Clock, world.Journal)
	d.snapshot.Begin(world.Ledger)
	removing := make(map[string]bool, len(input.Deleting))
	for name := range input.Deleting {
		removing[name] = true
	}
	world.Assess(input.Groups, removing, memory)
	for _, group := range world.NodeGroups {
		if group.IncreaseAbandoned {
			memory.ScaleUp.CancelAttempts(group.ID, group.Memory.LastIncrease)
		}
	}
	return world
}

// end takes back what the decision tried. After a panic the undo log cannot be trusted, and
// neither can a plan that was made on this snapshot.
func (d *Decider) end(world *clusterstate.State) {
	if len(world.Journal.Panics) == 0 {
		d.snapshot.End()
		return
	}
	d.snapshot.Rebuild()
	d.last = nil
}

// stopwatch times the phases for the metrics. No decision reads it.
type stopwatch struct {
	plan *plan.Plan
	last time.Time
}

func (s *stopwatch) lap(phase string) {
	now := time.Now()
	s.plan.Phases = append(s.plan.Phases, plan.Phase{phase, now.Sub(s.last)})
	s.last = now
}

// Asking records the plan's increases before they are sent.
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
