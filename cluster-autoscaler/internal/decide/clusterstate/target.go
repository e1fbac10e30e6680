package clusterstate

import (
	"slices"
	"time"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// unreadableWait is how much longer an unanswered increase is expected while its group cannot be
// read. By then its machines, if there are any, have had time to show as nodes.
const unreadableWait = 2 * time.Minute

// trackTarget sets the size that Azure shows against the one that we last asked for.
func (w *World) trackTarget(group *Group) {
	memory := group.Memory
	if group.Err == nil && (group.Target >= memory.Target || w.Clock.Passed(memory.Doubted)) {
		if group.Unwritten = memory.Unanswered && group.Target < memory.Target; group.Unwritten {
			memory.latestSlots().Count = 0
		}
		memory.Target, memory.Doubted, memory.Unanswered = group.Target, time.Time{}, false
		return
	}
	// Our last write may have been carried out, although no read shows it.
	group.Target = max(group.Target, memory.Target)
	if memory.Unanswered && w.Clock.Elapsed(memory.Doubted, unreadableWait) {
		// It still counts towards the limits, but its pods no longer wait for it.
		memory.latestSlots().Lost, memory.Unanswered, group.Unwritten = true, false, true
	}
}

// listLag is how long a list may omit a machine that a partly failed operation did create.
const listLag = 10 * time.Second

// trackUnlisted follows the part of the target for which Azure lists no machine yet.
func (w *World) trackUnlisted(group *Group, news *tally) {
	memory := group.Memory
	unlisted := group.Target
	for i := range group.Instances {
		if group.Instances[i].State != cloud.Deleting {
			unlisted--
		}
	}
	if group.Err != nil && len(group.Instances) == 0 {
		// Nothing is known after a restart, except what was on its way before it.
		unlisted = min(unlisted, memory.unlisted()+len(memory.Awaited))
	}
	memory.resizeUnlisted(max(unlisted, 0), w.Clock.Now)

	failure := group.IncreaseFailure
	failed := failure != nil && failure.At.After(memory.SeenFailure) && failure.Err.Class != cloud.Preempted
	if failed {
		memory.SeenFailure = failure.At
		news.failed(failure.Err, 0)
	}
	for i := range memory.Unlisted {
		slots := &memory.Unlisted[i]
		if failed && !memory.Grown.After(failure.At) && slots.Failed.IsZero() {
			slots.Failed = w.Clock.Now
		}
		switch {
		case slots.Lost:
		case !slots.Failed.IsZero():
			slots.Lost = w.Clock.Elapsed(slots.Failed, listLag)
		case w.Clock.Elapsed(slots.Since, w.Policy.Nodes.MaxProvisionTime):
			slots.Lost = true
			news.timedOut(slots.Count, "Azure did not create %d machines within %s", slots.Count, w.Policy.Nodes.MaxProvisionTime)
		}
		if slots.Lost {
			group.overdue += slots.Count
		} else {
			group.Upcoming = append(group.Upcoming, slices.Repeat([]string{""}, slots.Count)...)
		}
	}
}
