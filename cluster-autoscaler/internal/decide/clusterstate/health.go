package clusterstate

import (
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

func (b *builder) blocked(group *NodeGroup) *why.Reason {
	const notReady = "not ready for scale-up"
	backoff := &group.saved.Backoff
	switch {
	case group.Err != nil:
		return group.Unavailable(notReady)
	case group.Declared().Unavailable != nil:
		return why.Because(why.SizeUnavailable, notReady).WithFix("%s; use another VM size, or ask Azure to offer this one", group.Declared().Unavailable.Message)
	case !b.Clock.Passed(backoff.Until):
		return why.Because(why.Backoff, "in backoff after failed scale-up").WithUntil(backoff.Until).
			WithFix("it failed with %s: %s; wait for the next attempt", backoff.Code, backoff.Message)
	case b.mustLetDeleteEnd(group):
		return why.Because(why.DeleteUnderWay, notReady).WithFix("a resize has cancelled one of its deletes; wait for the next delete to end")
	case !group.Healthy && group.neverCame() > group.Counts.Unready:
		return why.Because(why.GroupUnhealthy, notReady).WithFix("%d of its VMs have not come; wait for them, or lower its size in Azure by that many", group.neverCame())
	case !group.Healthy:
		return why.Because(why.GroupUnhealthy, notReady).WithFix("%d of its %d nodes are unready; repair or remove them", group.Counts.Unready, group.Counts.Registered)
	}
	return nil
}

// neverCame counts the overdue instances that we cannot delete yet.
func (g *NodeGroup) neverCame() int { return g.overdue - g.Counts.LongUnregistered }

// Unavailable returns the reason for what the node group's Err rules out.
func (g *NodeGroup) Unavailable(message string) *why.Reason {
	reason := why.Because(why.GroupUnavailable, "%s", message)
	switch g.Err.Class {
	case cloud.Forbidden:
		return reason.WithFix("Azure says: %s; give the autoscaler's identity that permission", g.Err)
	case cloud.NotFound:
		return reason.WithFix("Azure says: %s; correct --nodes", g.Err)
	case cloud.Invalid:
		return reason.WithFix("%s; change the group", g.Err)
	}
	return reason.WithFix("Azure says: %s; wait until Azure answers", g.Err)
}

// mustLetDeleteEnd breaks the cycle in which a scale-up cancels a delete, whose instance then takes
// the place of the new one and is deleted again.
func (b *builder) mustLetDeleteEnd(group *NodeGroup) bool {
	failure := group.DeleteFailure
	return failure != nil && failure.Err.Class == cloud.Preempted && !b.Clock.Elapsed(failure.At, b.Policy.Nodes.BackoffReset) &&
		slices.ContainsFunc(group.Instances, func(i cloud.Instance) bool { return i.State == cloud.Deleting })
}

func (b *builder) tooManyUnready(unready, total int) bool {
	policy := &b.Policy.Nodes
	return unready > policy.OKUnreadyCount && float64(unready) > policy.MaxUnreadyPercentage/100*float64(total)
}

func (b *builder) checkSafeToAutoscale() *why.Reason {
	on := b.Counts.Registered - lo.SumBy(b.NodeGroups, func(g *NodeGroup) int { return g.offNodes })
	if b.tooManyUnready(b.surelyUnready(), on) {
		return why.Because(why.ClusterUnhealthy, "the cluster is unhealthy: %d of %d nodes are unready", b.Counts.Unready, on).
			WithFix("repair them, or raise --max-total-unready-percentage or --ok-total-unready-count")
	}
	if !b.Policy.Nodes.ScaleUpFromZero && !slices.ContainsFunc(b.Nodes, (*Node).Schedulable) {
		return why.Because(why.ClusterEmpty, "the cluster has no ready node").WithFix("set --scale-up-from-zero=true")
	}
	return nil
}
