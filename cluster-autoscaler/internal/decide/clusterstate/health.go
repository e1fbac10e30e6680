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
		return why.Because(why.GroupUnavailable, notReady).WithFix("Azure says: %s", group.Err)
	case group.Declared().Unavailable != nil:
		return why.Because(why.SizeUnavailable, notReady).WithFix("%s", group.Declared().Unavailable.Message)
	case !b.Clock.Passed(backoff.Until):
		return why.Because(why.Backoff, "in backoff after failed scale-up").WithUntil(backoff.Until).WithFix("it failed with %s: %s", backoff.Code, backoff.Message)
	case b.mustLetDeleteEnd(group):
		return why.Because(why.DeleteUnderWay, notReady).WithFix("a resize has cancelled one of its deletes, so it waits for the next to end")
	case !group.Healthy:
		return why.Because(why.GroupUnhealthy, notReady).WithFix("%d of its %d nodes are unready; repair or remove them", group.Counts.Unready, group.Counts.Registered)
	}
	return nil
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
