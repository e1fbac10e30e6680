package scaledown

import (
	"cmp"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// maxDrains bounds how many nodes with pods are kept unneeded at once. It is more than the
// drains can get through in an unneeded time, so they never wait for a timer on its account.
func (p *planner) maxDrains() int { return max(250, 100*p.state.Policy.ScaleDown.MaxDrainParallelism) }

// findUnneeded empties one candidate after another. Each success stays in the snapshot, so no
// room, budget or minimum is counted twice, and any part of the result can go together.
func (p *planner) findUnneeded(candidates []*candidate, destinations *fit.NodeList) (unneeded []*candidate) {
	var last []*candidate
	drains := 0
	notExamined := why.Because(why.NotExamined, "%d other nodes are to be drained first", p.maxDrains()).WithFix("raise --max-drain-parallelism")
	for _, c := range candidates {
		if !c.pods.Empty() && drains >= p.maxDrains() {
			c.outcome.Reason = notExamined
			continue
		}
		var slow bool
		savepoint := p.snapshot.Savepoint()
		if reason := p.journal.Guard("node", c.outcome.Name, func() { slow, c.outcome.Reason = p.tryRemoving(c, destinations) }); reason != nil {
			c.outcome.Reason = reason
		}
		if c.outcome.Reason != nil {
			if p.snapshot.Rollback(savepoint); c.slot >= 0 && destinations.Nodes()[c.slot] == nil {
				destinations.Set(c.slot, c.Fit)
			}
			continue
		}
		p.spare[c.Group]--
		p.remaining.Add(c.Size(), -1)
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

func (p *planner) tryRemoving(c *candidate, destinations *fit.NodeList) (slow bool, _ *why.Reason) {
	if p.spare[c.Group] <= 0 {
		return false, atMinimum(c.Group)
	}
	slow, blocked := p.drains.CheckBudgets(c.pods.Evict)
	// A node that has been given another's pods stays: they would be evicted twice.
	if reason := cmp.Or(blocked, p.remaining.CheckMinimum(c.Size()), arrivalOn(c.Fit)); reason != nil {
		return false, reason
	}
	if c.slot >= 0 {
		destinations.Set(c.slot, nil)
	}
	return slow, p.drains.Relocate(c.Node, c.pods.Move, destinations)
}

func toComplete(pod *cluster.Pod) *why.Reason {
	return why.Because(why.PodToComplete, "pod %s is annotated %s=on-completion and still runs", pod.Key(), wellknown.SafeToEvict).WithFix("wait for it to finish")
}
