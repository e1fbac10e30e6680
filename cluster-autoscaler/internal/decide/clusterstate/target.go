package clusterstate

import (
	"slices"
	"time"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// unreadableWait is how much longer an unanswered increase is expected while its node group cannot be
// read. By then its instances, if there are any, have had time to show as nodes.
const unreadableWait = 2 * time.Minute

// trackTarget sets the size that Azure shows against the one that we last asked for.
func (b *builder) trackTarget(group *NodeGroup) {
	saved := group.saved
	if group.Err == nil && (group.Target >= saved.Target || b.Clock.Passed(saved.StaleUntil)) {
		if saved.Unanswered && group.Target < saved.Target {
			// The increase got no answer and has not shown up, so it counts as refused.
			b.saved.ScaleUp.CancelAttempts(group.ID, saved.LastIncrease)
			saved.LatestPlaceholders().Count = 0
			saved.GiveUpIncrease()
		}
		saved.Target, saved.StaleUntil, saved.Unanswered = group.Target, time.Time{}, false
		return
	}
	// Our last write may have been carried out, although no read shows it.
	group.Target = max(group.Target, saved.Target)
	if saved.Unanswered && b.Clock.Elapsed(saved.StaleUntil, unreadableWait) {
		// It still counts towards the limits, but its pods no longer wait for it.
		saved.LatestPlaceholders().Lost = true
		saved.GiveUpIncrease()
		b.saved.ScaleUp.CancelAttempts(group.ID, saved.LastIncrease)
	}
}

// listLag is how long a list may omit an instance that a partly failed operation did create.
const listLag = 10 * time.Second

// trackPlaceholders follows the part of the target for which Azure lists no instance yet.
func (b *builder) trackPlaceholders(group *NodeGroup, failures *failures) {
	saved := group.saved
	missing := group.Target - group.listed()
	if group.Err != nil && len(group.Instances) == 0 {
		// Nothing is known after a restart, except what was on its way before it.
		missing = min(missing, saved.PlaceholderCount()+len(saved.Unregistered))
	}
	saved.ResizePlaceholders(max(missing, 0), b.Clock.Now)

	failure := group.IncreaseFailure
	failed := failure != nil && failure.At.After(saved.SeenFailure) && failure.Err.Class != cloud.Preempted
	if failed {
		saved.SeenFailure = failure.At
		failures.failed(failure.Err, 0)
	}
	for i := range saved.Placeholders {
		placeholders := &saved.Placeholders[i]
		if failed && !saved.LastIncrease.After(failure.At) && placeholders.Failed.IsZero() {
			placeholders.Failed = b.Clock.Now
		}
		switch {
		case placeholders.Lost:
		case !placeholders.Failed.IsZero():
			placeholders.Lost = b.Clock.Elapsed(placeholders.Failed, listLag)
		case b.Clock.Elapsed(placeholders.Since, b.Policy.Nodes.MaxProvisionTime):
			placeholders.Lost = true
			failures.timedOut(placeholders.Count, "Azure did not create %d machines within %s", placeholders.Count, b.Policy.Nodes.MaxProvisionTime)
		}
		if placeholders.Lost {
			group.overdue += placeholders.Count
		} else {
			group.UpcomingZones = append(group.UpcomingZones, slices.Repeat([]string{""}, placeholders.Count)...)
		}
	}
}
