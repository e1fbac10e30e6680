package scaledown

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// unexaminedRecheck is how soon a decision is made again that had no time for a node whose timer runs.
const unexaminedRecheck = 10 * time.Second

func (p *planner) startTimers(unneeded, candidates []*candidate) {
	now, policy := p.state.Clock.Now, &p.state.Policy.ScaleDown
	timers := make(map[string]time.Time, len(unneeded))
	for _, c := range unneeded {
		since, running := p.saved.Unneeded[c.outcome.Name]
		if tainted := cluster.TaintTime(c.Object, wellknown.DeletionCandidateTaint); !running && !p.saved.Decided && now.Sub(tainted) < policy.CandidateTTL {
			since, running = tainted, true
		}
		// A timer from before the node's creation was another node's of the same name.
		if !running || since.After(now) || since.Before(c.Arrived) {
			since = now
		}
		timers[c.outcome.Name], c.outcome.UnneededSince = since, since
	}
	// A node that is examined only in some decisions must still get to the end of its timer.
	for _, c := range candidates {
		if since, running := p.saved.Unneeded[c.outcome.Name]; running && c.outcome.Reason == outOfTime {
			timers[c.outcome.Name] = since
			p.state.Clock.DecideAgainAt(now.Add(unexaminedRecheck))
		}
	}
	// While Azure cannot be read after a restart, no node is known to be in a node group.
	unread := len(p.state.NodeGroups) == 0 ||
		slices.ContainsFunc(p.state.NodeGroups, func(g *clusterstate.NodeGroup) bool { return g.Err != nil && g.Err.Class != cloud.NotFound })
	for name, since := range p.saved.Unneeded {
		if node := p.state.Node(name); node != nil && node.Group == nil && unread && node.Fit.Empty() {
			timers[name] = since
		}
	}
	p.saved.Unneeded, p.saved.Decided = timers, true
	maps.DeleteFunc(p.saved.Failed, func(_ string, at time.Time) bool { return now.Sub(at) > policy.RecheckTimeout })
}

// waitsFor says what an unneeded node is waiting for. Of a timer and a delay, it names the later.
func (p *planner) waitsFor(c *candidate) *why.Reason {
	policy, overrides := &p.state.Policy.ScaleDown, &c.Group.Overrides
	code, flag, wait, override := why.UnneededTimer, "--scale-down-unneeded-time", policy.UnneededTime, overrides.UnneededTime
	if c.State != plan.Ready {
		code, flag, wait, override = why.UnreadyTimer, "--scale-down-unready-time", policy.UnreadyTime, overrides.UnreadyTime
	}
	delay := p.result.Cooldown
	if policy.DelaysPerGroup {
		delay = p.cooldown(c.Group.ID)
	}
	if due := c.outcome.UnneededSince.Add(ptr.Deref(override, wait)); !c.requested && !p.state.Clock.Passed(due) && (delay == nil || due.After(delay.Until)) {
		return why.Because(code, "its timer is running").WithUntil(due).WithFix("shorten %s", Setting(flag, override != nil))
	}
	switch {
	case c.pods.Finishing != nil:
		return toComplete(c.pods.Finishing)
	case c.Group.Err != nil:
		return c.Group.Unavailable("its group cannot be read")
	case p.input.Batching:
		return cmp.Or(delay, why.Because(why.Cooldown, "new pods are arriving").WithFix("wait for the scale-up"))
	}
	return delay
}

// cooldown returns the delay that ends last for a node group, or for the cluster if that is "".
func (p *planner) cooldown(group string) *why.Reason {
	activity := p.saved.Activity[group]
	if slices.ContainsFunc(p.input.ScaleUp, func(increase plan.Increase) bool { return group == "" || increase.Group == group }) {
		activity.Added = p.state.Clock.Now
	}
	return delayAfter(p.state, activity, group)
}

// Cooldown returns the delay that holds back the node group's removals, if this decision adds no node.
func Cooldown(state *clusterstate.State, saved *checkpoint.ScaleDown, group string) *why.Reason {
	if !state.Policy.ScaleDown.DelaysPerGroup {
		group = ""
	}
	return delayAfter(state, saved.Activity[group], group)
}

func delayAfter(state *clusterstate.State, activity checkpoint.Activity, group string) (reason *why.Reason) {
	policy := &state.Policy.ScaleDown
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
		if delay.length <= 0 || state.Clock.Passed(until) || reason != nil && !until.After(reason.Until) {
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
