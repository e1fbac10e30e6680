package consolidate

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
)

// searchInterval is the least time between two searches, unless a replacement can start.
func (c *Consolidator) searchInterval() time.Duration {
	return min(c.state.Policy.ScaleDown.UnneededTime/10, time.Minute)
}

// plan brings the planned replacements up to date, and returns those that start. None starts on the word of an earlier search.
func (c *Consolidator) plan(down *scaledown.Result, batching, always bool) (due []*replacement) {
	// Pending pods get room and limits first.
	busy := batching || len(c.placement.Increases()) > 0
	free := c.freeSlots()
	for _, r := range c.saved.Planned {
		c.waitsFor[r] = c.checkStart(r, free, busy)
	}
	canStart := slices.ContainsFunc(c.saved.Planned, func(r *checkpoint.Replacement) bool { return c.waitsFor[r] == nil })
	if !always && !canStart && !c.state.Clock.Elapsed(c.saved.Searched, c.searchInterval()) {
		return nil
	}
	before, found := c.saved.Planned, c.findReplacements(down)
	if c.saved.Planned, c.saved.Searched = nil, c.now(); c.saved.SearchAfter != "" {
		c.state.Clock.DecideAgainAt(c.now().Add(max(c.searchInterval(), time.Second)))
	}
	for _, r := range found {
		record := c.recordOf(r, before)
		c.saved.Planned = append(c.saved.Planned, record)
		reason := c.checkStart(record, free, busy)
		if reason == nil {
			reason = c.spendBudgets(r.remove)
		}
		if c.waitsFor[record] = reason; reason == nil {
			record.Parallelism = free.take(record)
			due = append(due, r)
		}
	}
	return due
}

// recordOf keeps the time since which the nodes have been in every plan. The less a replacement saves, the longer it waits:
// for as long as it would take to pay for the time in which both the old and the new nodes run.
func (c *Consolidator) recordOf(r *replacement, before []*checkpoint.Replacement) *checkpoint.Replacement {
	record := &checkpoint.Replacement{Phase: checkpoint.Planned, Remove: namesOf(r.remove), Saving: r.saving}
	var wait time.Duration
	for _, node := range r.remove {
		since := c.now()
		if earlier, found := lo.Find(before, func(other *checkpoint.Replacement) bool { return slices.Contains(other.Remove, node.name()) }); found {
			since = lo.Earliest(lo.Latest(earlier.Since, node.Arrived), since)
		}
		record.Since, wait = lo.Latest(record.Since, since), max(wait, ptr.Deref(node.Group.Overrides.UnneededTime, c.state.Policy.ScaleDown.UnneededTime))
	}
	payback := min(float64(wait)*float64(priceOf(r.add))/float64(r.saving), math.MaxInt64/2)
	record.Due = record.Since.Add(max(wait, time.Duration(payback)))
	for _, zones := range lo.PartitionBy(r.add, func(zone *placement.Zone) string { return zone.Group.ID }) {
		record.Add = append(record.Add, checkpoint.Purchase{RequestIncrease: checkpoint.RequestIncrease{Group: zones[0].Group.ID, Nodes: len(zones)}})
	}
	return record
}

// slots is how much more may go on at once.
type slots struct {
	// disruptions is what is left of --consolidate-budget, and the next two of scale-down's parallelism.
	disruptions, deletions, drains int
	// started is set if a replacement is under way.
	started bool
}

func (c *Consolidator) freeSlots() *slots {
	down := &c.state.Policy.ScaleDown
	free := &slots{deletions: down.MaxParallelism, drains: down.MaxDrainParallelism}
	on := lo.Reject(c.state.Nodes, func(node *clusterstate.Node, _ int) bool { return node.Off() })
	free.disruptions = int(math.Ceil(float64(len(on)) * c.state.Policy.Consolidation.Budget / 100))
	deletions := lo.Assign(c.deleting, lo.KeyBy(c.deletions, func(d plan.NodeDeletion) string { return d.Node }))
	for _, deletion := range deletions {
		if free.deletions--; !deletion.Empty {
			free.drains--
		}
	}
	for _, node := range on {
		r := c.saved.Replacing(node.Object.Name)
		if node.State == plan.Unready || node.State == plan.Deleting || node.ToBeDeleted || lo.HasKey(deletions, node.Object.Name) || r != nil && r.Phase != checkpoint.RollingBack {
			free.disruptions--
		}
	}
	free.started = slices.ContainsFunc(c.saved.Started, func(r *checkpoint.Replacement) bool { return r.Phase != checkpoint.RollingBack })
	return free
}

// checkDrain says why so many nodes cannot be handed to scale-down now, or returns nil.
func (s *slots) checkDrain(nodes int) *why.Reason {
	switch {
	case s.deletions < nodes:
		return why.Because(why.Parallelism, "it waits for other removals").WithFix("raise --max-scale-down-parallelism")
	case s.drains <= 0:
		return why.Because(why.Parallelism, "it waits for other drains").WithFix("raise --max-drain-parallelism")
	}
	return nil
}

// take counts a replacement that starts, and returns how many of its nodes may be drained at a time.
func (s *slots) take(r *checkpoint.Replacement) (parallelism int) {
	parallelism = min(len(r.Remove), s.disruptions)
	if s.disruptions, s.started = s.disruptions-len(r.Remove), true; len(r.Add) == 0 {
		parallelism = min(parallelism, s.drains)
		s.deletions, s.drains = s.deletions-len(r.Remove), s.drains-len(r.Remove)
	}
	return parallelism
}

// checkStart says what a planned replacement waits for, or returns nil.
func (c *Consolidator) checkStart(r *checkpoint.Replacement, free *slots, busy bool) *why.Reason {
	clock := c.state.Clock
	for _, name := range r.Remove {
		if backoff := lo.FromPtr(c.saved.Nodes[name]).Backoff; !clock.Passed(backoff.Until) {
			return why.Because(why.ReplacementFailedRecently, "the last replacement of %s failed: %s", name, backoff.Message).WithUntil(backoff.Until).
				WithFix("wait for the next attempt")
		}
	}
	if !clock.Passed(r.Due) {
		overridden := slices.ContainsFunc(r.Remove, func(name string) bool {
			group := lo.FromPtr(c.state.Node(name)).Group
			return group != nil && group.Overrides.UnneededTime != nil
		})
		return why.Because(why.UnneededTimer, "its timer is running").WithUntil(r.Due).WithFix("shorten %s", scaledown.Setting("--scale-down-unneeded-time", overridden))
	}
	for _, text := range c.state.Policy.Consolidation.QuietHours {
		// Start-up has refused what does not parse.
		if hours, err := policy.ParseQuietHours(text); err == nil && !clock.Passed(hours.End(clock.Now)) {
			return why.Because(why.QuietHours, "it is within the quiet hours %s", text).WithUntil(hours.End(clock.Now)).WithFix("remove --consolidate-quiet-hours")
		}
	}
	for _, name := range r.Remove {
		if node := c.state.Node(name); node != nil && node.Group != nil {
			if reason := scaledown.Cooldown(c.state, &c.all.ScaleDown, node.Group.ID); reason != nil {
				return reason
			}
		}
	}
	// With other nodes on their way, its own could not be told from them.
	upcoming := func(p checkpoint.Purchase) bool {
		g := c.group(p.Group)
		return g != nil && len(g.UpcomingZones)+g.Counts.Starting > 0
	}
	switch {
	case busy || slices.ContainsFunc(r.Add, upcoming):
		return why.Because(why.Cooldown, "other nodes are being added").WithFix("wait for the scale-up")
	// One that is larger than the budget may run alone.
	case free.disruptions <= 0 || free.started && free.disruptions < len(r.Remove):
		return why.Because(why.ConsolidationBudget, "as many nodes are unready or on their way out as are allowed").WithFix("raise --consolidate-budget")
	case len(r.Add) == 0:
		return free.checkDrain(len(r.Remove))
	}
	return nil
}

// spendBudgets takes the disruptions that the nodes' drains need, or says which PodDisruptionBudget has none left.
func (c *Consolidator) spendBudgets(nodes []*candidate) *why.Reason {
	for _, node := range nodes {
		if _, reason := c.drains.CheckBudgets(node.pods.Evict); reason != nil {
			return reason
		}
	}
	for _, node := range nodes {
		c.drains.SpendBudgets(node.pods.Evict)
	}
	return nil
}

// start records the replacement as under way, and adds its nodes or, if it needs none, hands the old ones to scale-down.
func (c *Consolidator) start(r *replacement) {
	i := slices.IndexFunc(c.saved.Planned, func(planned *checkpoint.Replacement) bool { return planned.Remove[0] == r.remove[0].name() })
	record := c.saved.Planned[i]
	c.saved.Planned, c.saved.Started = slices.Delete(c.saved.Planned, i, i+1), append(c.saved.Started, record)
	record.ID, record.Phase, record.Began = fmt.Sprint(record.Remove[0], "-", c.now().Unix()), checkpoint.ScalingUp, c.now()
	for _, zone := range r.add {
		c.placement.AddNewNode(zone)
		zone.Group.IfStored++
	}
	for i := range record.Add {
		purchase := &record.Add[i]
		g := c.group(purchase.Group)
		purchase.At, purchase.After, purchase.To = c.now(), lo.FromPtr(lo.FirstOrEmpty(g.Nodes)).Arrived.UTC(), g.Target+purchase.Nodes
	}
	if len(r.add) == 0 {
		c.startDrains(record, r.remove)
	}
	c.events = append(c.events, plan.ReplacementEvent{Reason: why.ReplacementStarted, Replacement: c.describe(record)})
}

// startDrains has all the nodes tainted at once, so that no pod moves from one to another.
func (c *Consolidator) startDrains(r *checkpoint.Replacement, nodes []*candidate) {
	r.Phase = checkpoint.Draining
	for _, node := range nodes {
		c.deletions = append(c.deletions, scaledown.DeletionOf(c.snapshot, node.Node, node.pods.Empty(), false))
	}
}

// linkToReplacement gives a deletion its place in a replacement, also one that is resumed after a crash.
func (c *Consolidator) linkToReplacement(deletion *plan.NodeDeletion) {
	r := c.saved.Replacing(deletion.Node)
	if r == nil || r.Phase != checkpoint.Draining && !deletion.Resumed {
		return
	}
	turn := slices.Index(r.Remove, deletion.Node)
	deletion.Replacement, deletion.After = r.ID, r.Remove[:max(turn+1-max(r.Parallelism, 1), 0)]
}
