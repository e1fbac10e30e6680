// Package decide turns a cluster, its node groups, a checkpoint and a time into a plan and the next
// checkpoint. It does no I/O, and the same input gives the same plan.
package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/consolidate"
	"tideline.internal/cluster-autoscaler/internal/decide/cost"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/drain"
	"tideline.internal/cluster-autoscaler/internal/decide/expander"
	"tideline.internal/cluster-autoscaler/internal/decide/journal"
	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/provisioning"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
	"tideline.internal/cluster-autoscaler/internal/decide/scaleup"
	"tideline.internal/cluster-autoscaler/internal/decide/workloadbackoff"
)

// Input is what a decision depends on besides the cluster, the checkpoint and the time.
type Input struct {
	Groups []cloud.NodeGroup `json:"groups"`
	// Deleting are the deletions under way, by node.
	Deleting map[string]plan.NodeDeletion `json:"running,omitempty"`
	// Requested holds the keys of the provider IDs of nodes that someone wants removed.
	Requested map[string]bool `json:"requested,omitempty"`
	// Immediate decides on the pods that there are, without waiting for more to follow. It also searches for
	// replacements, however recently that was done.
	Immediate bool `json:"immediate,omitempty"`
	// ExpanderResponses are the gRPC expander's, to the requests that earlier tries at this decision have ended in.
	ExpanderResponses []plan.ExpanderResponse `json:"expanderResponses,omitempty"`
}

// Decide returns the plan for this moment, and the checkpoint to give to the next decision.
func Decide(c *Cluster, input Input, saved *checkpoint.Checkpoint, now time.Time) (*plan.Plan, *checkpoint.Checkpoint) {
	p := &plan.Plan{Version: plan.Version, Time: now}
	// The phases are timed for the metrics. No decision reads the real clock.
	began := time.Now()
	lap := func(phase string) {
		p.Phases = append(p.Phases, plan.Phase{Name: phase, Duration: time.Since(began)})
		began = time.Now()
	}
	d := begin(c, input, saved, now)
	defer d.end()
	lap("updateClusterState")

	d.timeLimits = scaleup.TimeLimits{
		Total: d.state.Clock.StartLimit("max-binpacking-time", c.Policy.ScaleUp.MaxBinpackingTime), PerNodeGroup: c.Policy.ScaleUp.MaxNodeGroupBinpackingTime,
	}
	d.filterOutSchedulable(saved.ScaleUp.Examined)
	d.drains.ReserveOngoing(d.journal)
	d.requests.Book(d.demand.Pods)
	d.placePlaceholders()
	lap("filterOutSchedulable")

	d.attempts.Review()
	d.enforceMinimumSizes()
	pods, batching := d.demand.NeedingNodes(d.state, input.Immediate)
	lap("scaleUp:buildPodEquivalenceGroups")

	if d.solve(pods, d.timeLimits).Commit(d.placement); !batching {
		d.scaleUpForPlaceholders()
	}
	if p.ExpanderRequest = d.server.Unanswered; p.ExpanderRequest != nil {
		return p, saved
	}
	d.attempts.RecordNewNodes()
	if d.next.ScaleUp.Examined = d.demand.Examined(saved.ScaleUp.Examined); slices.ContainsFunc(d.demand.Pods, (*demand.Pod).IsLeftOver) {
		d.state.Clock.DecideAgainAt(now)
	}
	d.next.ScaleUp.Reservations = d.placement.Reservations()
	p.ScaleUp = orEmpty(d.placement.Increases())
	lap("scaleUp:estimate")
	p.Phases = append(p.Phases, plan.Phase{Name: "scaleUp:skippedNodeGroupsSimulation", Duration: d.proposals[0].Explaining})

	downInput := scaledown.Input{Deleting: input.Deleting, Requested: input.Requested, ScaleUp: p.ScaleUp, Batching: batching, GiveBack: d.requests.ToGiveBack()}
	down := d.scaleDown(p, downInput, input.Immediate)
	lap("findUnneeded")

	p.Nodes = orEmpty(down.Nodes)
	d.journal.Guard("the", "cost", func() { p.Cost = cost.Of(p, d.state, c.snapshot, d.drains) })
	d.fill(p, down)
	return p, d.next
}

// decision holds what the phases hand to each other.
type decision struct {
	cluster *Cluster
	state   *clusterstate.State
	next    *checkpoint.Checkpoint
	journal *journal.Journal
	drains  *drain.Simulator

	demand    *demand.Demand
	placement *placement.Placement
	attempts  *workloadbackoff.Tracker
	requests  *provisioning.Requests
	placeholders

	server     expander.Server
	timeLimits scaleup.TimeLimits
	// proposals are all that the solver has made.
	proposals []*scaleup.Proposal
}

func begin(c *Cluster, input Input, saved *checkpoint.Checkpoint, now time.Time) *decision {
	d, clock := &decision{cluster: c, next: saved.Clone(), journal: &journal.Journal{}}, &deadline.Clock{Now: now, Stopwatch: c.stopwatch}
	d.server.Responses = input.ExpanderResponses
	c.snapshot.Begin(localstorage.NewAllocator(c.View, c.Policy.LocalStorage, &d.next.LocalStorage, clock, d.journal))
	observed := clusterstate.Input{View: c.View, Policy: c.Policy, Clock: clock, NodeGroups: input.Groups, Deleting: input.Deleting}
	d.state = clusterstate.Build(observed, c.snapshot, d.next, d.journal)
	d.drains = drain.NewSimulator(d.state, c.snapshot)
	return d
}

// filterOutSchedulable gathers the demand, and places as much of it as needs no new node. It leaves out
// the classes that have had their turn while others ran out of time.
func (d *decision) filterOutSchedulable(examined []string) {
	d.demand = demand.FromPendingPods(d.state, d.cluster.snapshot, d.journal)
	d.demand.DeferExamined(examined)
	d.placement = placement.New(d.state, d.cluster.snapshot, d.journal)
	d.attempts = workloadbackoff.NewTracker(d.placement, d.demand.Pods, d.next)
	d.placement.FilterOutSchedulable(d.demand.Pods, d.next.ScaleUp.Reservations)
	d.requests = provisioning.NewRequests(d.placement, d.next)
}

func (d *decision) solve(pods []*demand.Pod, limits scaleup.TimeLimits) *scaleup.Proposal {
	proposal := scaleup.Solve(d.placement, pods, d.attempts, &d.server, limits)
	d.proposals = append(d.proposals, proposal)
	return proposal
}

// enforceMinimumSizes comes before solving, so that pending pods use these nodes and trigger no others.
func (d *decision) enforceMinimumSizes() {
	if d.state.NotSafeToAutoscale != nil || !d.state.Policy.ScaleUp.EnforceMinSize {
		return
	}
	proposal := scaleup.SolveMinimum(d.placement)
	if proposal.Commit(d.placement); len(proposal.NewNodes) > 0 {
		d.placement.PlaceAll(d.demand.Pods)
	}
}

// scaleDown finds the nodes to remove, and those to replace. Replacements that are under way come first, since they need
// room on other nodes. New ones get the nodes that scale-down keeps.
func (d *decision) scaleDown(p *plan.Plan, input scaledown.Input, immediate bool) (down scaledown.Result) {
	input.Minima = scaledown.NewMinima(d.state)
	p.Cores, p.MemoryBytes = input.Minima.Remaining()
	var leaving []string
	if !d.state.Policy.Consolidation.Enabled {
		d.next.Consolidation = checkpoint.Consolidation{}
		down = scaledown.Plan(d.state, d.cluster.snapshot, d.drains, input, &d.next.ScaleDown, d.journal)
	} else {
		consolidator := consolidate.New(d.placement, d.drains, d.attempts, d.next)
		consolidator.Continue(d.demand.Pods, &input)
		down = scaledown.Plan(d.state, d.cluster.snapshot, d.drains, input, &d.next.ScaleDown, d.journal)
		consolidator.Start(&down, input.Batching, immediate)
		consolidator.Fill(p)
		leaving, p.ScaleUp = consolidator.Leaving(), orEmpty(d.placement.Increases())
	}
	p.AddSoftTaint, p.RemoveSoftTaint = down.SoftTaints(d.state, leaving)
	d.state.ExpectSpotInstances(down.NodeDeletions)
	return down
}

// end takes back what the decision tried. After a panic the undo log cannot be trusted, and
// neither can a plan that was made on this snapshot.
func (d *decision) end() {
	if len(d.journal.Panics) == 0 {
		d.cluster.snapshot.End()
		return
	}
	d.cluster.snapshot.Rebuild()
	d.cluster.generation++
}

// fill completes the plan from what the phases have found.
func (d *decision) fill(p *plan.Plan, down scaledown.Result) {
	d.countReadyPlaceholders()
	p.ProvisioningRequests, p.CapacityBuffers, p.CapacityQuotas, p.InjectedPods = d.requests.Outcomes(), d.bufferOutcomes, d.state.CapacityQuotas(), d.injected
	for _, up := range d.proposals {
		if len(up.Limits) > 0 {
			p.Limits = lo.Assign(p.Limits, up.Limits)
		}
		p.PriorityNotices, p.Dissimilar = append(p.PriorityNotices, lo.Without(up.PriorityNotices, p.PriorityNotices...)...), append(p.Dissimilar, up.Dissimilar...)
	}
	p.ValidUntil, p.Notices, p.Panics = d.state.Clock.Next(), d.journal.Notices, d.journal.Panics
	p.TimeLimitsReached = d.state.Clock.LimitsReached()
	p.NotSafeToAutoscale, p.Counts, p.DeviceMismatches = d.state.NotSafeToAutoscale, d.state.Counts, d.state.DeviceMismatches
	p.InstanceDeletions, p.FailedScaleUps = d.state.InstanceDeletions, d.state.FailedScaleUps
	p.Pods = orEmpty(d.demand.Outcomes)
	p.NodeDeletions, p.Cooldown = orEmpty(down.NodeDeletions), down.Cooldown
	p.Untaint = down.Untaint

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
			Blocked: cmp.Or(g.Skipped, g.Blocked), Err: g.Err, Backoff: g.Backoff, Deallocates: g.Deallocates, Busy: g.Busy,
			Price: g.Price, CostPerHour: g.Cost(), Unstable: g.Unstable, Quotas: g.Quotas,
		}
		if g.Template != nil {
			status.Template, status.TemplateDifferences = g.Template.Nodes[0], g.Template.Mismatches
			status.DeviceDrivers = g.Template.Devices.Drivers()
		}
		p.NodeGroups = append(p.NodeGroups, status)
	}
}

// orEmpty keeps null out of the JSON form, so that scripts need not test for it.
func orEmpty[T any](list []T) []T { return lo.CoalesceSliceOrEmpty(list) }
