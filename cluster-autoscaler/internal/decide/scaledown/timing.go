package scaledown

import (
	"cmp"
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

func taintTime(node *corev1.Node, key string) time.Time {
	if taint := cluster.FindTaint(node, key); taint != nil {
		if seconds, err := strconv.ParseInt(taint.Value, 10, 64); err == nil {
			return time.Unix(seconds, 0).UTC()
		}
	}
	return time.Time{}
}

func (p *Planner) startTimers(unneeded []*candidate) {
	now, policy := p.Clock.Now, &p.Policy.ScaleDown
	timers := make(map[string]time.Time, len(unneeded))
	for _, c := range unneeded {
		since, running := p.memory.Unneeded[c.outcome.Name]
		if marked := taintTime(c.Object, wellknown.DeletionCandidateTaint); !running && !p.memory.Decided && now.Sub(marked) < policy.CandidateTTL {
			since, running = marked, true
		}
		// A timer from before the node's creation was another node's of the same name.
		if !running || since.After(now) || since.Before(c.Object.CreationTimestamp.Time) {
			since = now
		}
		timers[c.outcome.Name], c.outcome.UnneededSince = since, since
	}
	// While Azure cannot be read after a restart, no node is known to be in a group.
	for name, since := range p.memory.Unneeded {
		if node := p.Node(name); node != nil && node.Group == nil && p.anyGroupUnread() && node.Fit.Empty() {
			timers[name] = since
		}
	}
	p.memory.Unneeded, p.memory.Decided = timers, true
	maps.DeleteFunc(p.memory.Failed, func(_ string, at time.Time) bool { return now.Sub(at) > policy.RecheckTimeout })
}

func (p *Planner) anyGroupUnread() bool {
	for _, g := range p.NodeGroups {
		if g.Err != nil && g.Err.Class != cloud.NotFound {
			return true
		}
	}
	return len(p.NodeGroups) == 0
}

// recoverRemovals deals with nodes that carry the deletion taint although no removal is running. One of
// ours is taken up again, since Azure may already be deleting the machine and the node must not
// be opened to pods on a stale read. Anything else is undone.
func (p *Planner) recoverRemovals() {
	for _, node := range p.Nodes {
		if _, running := p.input.Running[node.Object.Name]; running || !node.ToBeDeleted || node.Group == nil || node.Group.Err != nil || node.State == plan.Deleting {
			continue
		}
		began, failure := taintTime(node.Object, wellknown.ToBeDeletedTaint), node.Group.DeleteFailure
		deletion := deletionOf(node, !p.draining[node])
		switch {
		case failure != nil && !failure.At.Before(began) && failedFor(failure, node):
			if _, known := p.memory.Failed[deletion.Node]; !known {
				p.memory.RecordDeletionFailed(deletion.Node, deletion.Group, false, p.Clock.Now)
				p.Journal.Warn(why.ScaleDownFailed, "Azure failed to delete node %s: %s", deletion.Node, failure.Err)
			}
			p.plan.Undo = append(p.plan.Undo, deletion.Node)
		case node.Object.Annotations[wellknown.DeletionAnnotation] == "", node.Instance.Created.After(began.Add(time.Second)), !p.memory.Failed[deletion.Node].Before(began):
			p.plan.Undo = append(p.plan.Undo, deletion.Node)
		default:
			deletion.Resumed = true
			p.plan.Removals = append(p.plan.Removals, deletion)
		}
	}
}

func failedFor(failure *cloud.Failure, node *clusterstate.Node) bool {
	for _, id := range failure.ProviderIDs {
		if cloud.Key(id) == cloud.Key(node.Instance.ProviderID) {
			return true
		}
	}
	return false
}

func deletionOf(node *clusterstate.Node, empty bool) plan.NodeDeletion {
	return plan.NodeDeletion{
		Node: node.Object.Name, Group: node.Group.ID, ProviderID: node.Instance.ProviderID, VMID: node.Instance.VMID,
		Empty: empty, Unready: node.State != plan.Ready,
	}
}

// schedule starts the removals whose time has come, as far as there are slots.
func (p *Planner) schedule(unneeded []*candidate) {
	policy := &p.Policy.ScaleDown
	if !policy.DelaysPerGroup {
		p.plan.Cooldown = p.cooldown("")
	}
	slots, drainSlots := policy.MaxParallelism, policy.MaxDrainParallelism
	take := func(deletion plan.NodeDeletion) {
		if slots--; !deletion.Empty {
			drainSlots--
		}
	}
	for _, deletion := range p.input.Running {
		take(deletion)
	}
	for _, deletion := range p.plan.Removals {
		take(deletion)
	}
	for _, c := range unneeded {
		switch c.outcome.Reason = p.hold(c); {
		case c.outcome.Reason != nil:
		case slots <= 0:
			c.outcome.Reason = why.Because(why.Parallelism, "it waits for other removals").WithFix("raise --max-scale-down-parallelism")
		case drainSlots <= 0 && !c.empty():
			c.outcome.Reason = why.Because(why.Parallelism, "it waits for other drains").WithFix("raise --max-drain-parallelism")
		default:
			deletion := deletionOf(c.Node, c.empty())
			p.plan.Removals = append(p.plan.Removals, deletion)
			take(deletion)
		}
	}
}

// hold says what an unneeded node is waiting for. Of a timer and a delay, it names the later.
func (p *Planner) hold(c *candidate) *why.Reason {
	policy, overrides := &p.Policy.ScaleDown, &c.Group.Overrides
	code, flag, wait := why.UnneededTimer, "--scale-down-unneeded-time", ptr.Deref(overrides.UnneededTime, policy.UnneededTime)
	if c.State != plan.Ready {
		code, flag, wait = why.UnreadyTimer, "--scale-down-unready-time", ptr.Deref(overrides.UnreadyTime, policy.UnreadyTime)
	}
	delay := p.plan.Cooldown
	if policy.DelaysPerGroup {
		delay = p.cooldown(c.Group.ID)
	}
	if due := c.outcome.UnneededSince.Add(wait); !c.requested && !p.Clock.Passed(due) && (delay == nil || due.After(delay.Until)) {
		return why.Because(code, "its timer is running").WithUntil(due).WithFix("shorten %s", flag)
	}
	switch {
	case c.finishing != nil:
		return toComplete(c.finishing)
	case c.Group.Err != nil:
		return why.Because(why.GroupUnavailable, "its group cannot be read").WithFix("Azure says: %s", c.Group.Err)
	case p.input.Gathering:
		return cmp.Or(delay, why.Because(why.Cooldown, "new pods are arriving"))
	}
	return delay
}

// cooldown returns the delay that ends last for a group, or for the cluster if that is "".
func (p *Planner) cooldown(group string) (reason *why.Reason) {
	policy, activity := &p.Policy.ScaleDown, p.memory.Activity[group]
	if p.input.Growing[group] || group == "" && len(p.input.Growing) > 0 {
		activity.Added = p.Clock.Now
	}
	for _, delay := range []struct {
		since      time.Time
		length     time.Duration
		what, flag string
	}{
		{activity.Added, policy.DelayAfterAdd, "a scale-up", "--scale-down-delay-after-add"},
		{activity.Removed, policy.DelayAfterDelete, "a removal", "--scale-down-delay-after-delete"},
		{activity.Failed, policy.DelayAfterFailure, "a failed removal", "--scale-down-delay-after-failure"},
	} {
		until := delay.since.Add(delay.length)
		if delay.length <= 0 || p.Clock.Passed(until) || reason != nil && !until.After(reason.Until) {
			continue
		}
		if group == "" {
			reason = why.Because(why.Cooldown, "all removals are held after %s", delay.what).WithUntil(until).
				WithFix("shorten %s, or set --scale-down-delay-type-local to hold only that group", delay.flag)
		} else {
			reason = why.Because(why.Cooldown, "the group's removals are held after %s", delay.what).WithUntil(until).WithFix("shorten %s", delay.flag)
		}
	}
	return reason
}

// markCandidates steers new pods away from unneeded nodes. Unmarking comes first, because a
// wrong mark does harm and a missing one does not.
func (p *Planner) markCandidates() {
	limit := p.Policy.ScaleDown.MaxSoftTaints
	for i, node := range p.Nodes {
		if node.Group == nil || node.ToBeDeleted || node.State == plan.Deleting {
			continue
		}
		outcome := p.plan.Nodes[i]
		marked, wanted := cluster.FindTaint(node.Object, wellknown.DeletionCandidateTaint) != nil, outcome.Unneeded() && limit > 0
		if marked && !wanted {
			p.plan.Unmark = append(p.plan.Unmark, outcome.Name)
		} else if wanted && !marked && outcome.Reason != nil {
			p.plan.Mark = append(p.plan.Mark, outcome.Name)
		}
	}
	if limit > 0 {
		p.plan.Unmark = p.plan.Unmark[:min(len(p.plan.Unmark), limit)]
		p.plan.Mark = p.plan.Mark[:min(len(p.plan.Mark), limit-len(p.plan.Unmark))]
	}
}
