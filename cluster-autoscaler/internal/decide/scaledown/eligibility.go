package scaledown

import (
	"cmp"
	"strings"

	"github.com/samber/lo"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/drain"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
)

var (
	notManaged   = why.Because(why.NotManaged, "it is in no node group").WithFix("add its scale set or pool to --nodes or to discovery")
	beingRemoved = why.Because(why.BeingRemoved, "it is being removed").WithFix("wait for it to go")
	deallocated  = why.Because(why.Deallocated, "it is deallocated, and will be started when its group scales up").WithFix("delete its VM if that is not wanted")
)

// These are by whether the node group has a threshold of its own. Most nodes get one, so they are made once.
var (
	inUse = lo.SliceToMap([]bool{false, true}, func(overridden bool) (bool, *why.Reason) {
		return overridden, why.Because(why.UtilizationTooHigh, "its utilization is above the threshold").
			WithFix("raise %s, or lower its pods' requests", Setting("--scale-down-utilization-threshold", overridden))
	})
	gpusInUse = lo.SliceToMap([]bool{false, true}, func(overridden bool) (bool, *why.Reason) {
		return overridden, why.Because(why.UtilizationTooHigh, "its GPU utilization is above the threshold").
			WithFix("raise %s", Setting("--scale-down-gpu-utilization-threshold", overridden))
	})
)

// Setting names the flag, or the tag with which a node group overrides it.
func Setting(flag string, overridden bool) string {
	return lo.Ternary(overridden, "the group's tag "+cloud.OverrideTag(flag), flag)
}

// checkEligible says what keeps the node regardless of the other nodes, or returns nil.
func (p *planner) checkEligible(c *candidate) *why.Reason {
	if c.Group == nil {
		return notManaged
	}
	c.outcome.Group, c.outcome.ProviderID = c.Group.ID, c.Instance.ProviderID
	if c.ToBeDeleted || c.State == plan.Deleting {
		return beingRemoved
	}
	c.requested = len(p.input.Requested) > 0 && p.input.Requested[cloud.Key(c.Instance.ProviderID)]
	switch {
	case c.Instance.State == cloud.Deallocated && (!c.requested || c.LeftoverTaint):
		return deallocated
	case c.Group.LeftAlone():
		return c.Group.Unavailable("its group is left alone")
	}
	threshold, override := p.state.Policy.ScaleDown.UtilizationThreshold, c.Group.Overrides.UtilizationThreshold
	utilization, byGPU := p.utilization(c.Node)
	if c.outcome.Utilization = utilization; byGPU {
		threshold, override = p.state.Policy.ScaleDown.GPUUtilizationThreshold, c.Group.Overrides.GPUUtilizationThreshold
	}
	threshold = ptr.Deref(override, threshold)

	c.outcome.Underutilized = utilization <= threshold
	if reason := cmp.Or(p.input.Kept[c.outcome.Name], forbidden(p.state, p.snapshot, c.Node)); reason != nil {
		return reason
	}
	switch {
	case c.State == plan.Starting:
		return why.Because(why.Starting, "it is still starting: %s", c.UnreadyCause).WithUntil(c.StartingUntil)
	case isAtMinimum(c.Node, p.input.Minima.spare[c.Group]):
		return atMinimum(c.Group)
	case utilization > threshold && !c.requested:
		return lo.Ternary(byGPU, gpusInUse, inUse)[override != nil]
	}
	var reason *why.Reason
	c.pods, reason = checkDrain(p.state, p.snapshot, p.drains, p.saved, c.Node)
	return reason
}

// checkDrain says why the node cannot be drained, or else what that takes.
func checkDrain(state *clusterstate.State, snapshot *fit.Snapshot, drains *drain.Simulator, saved *checkpoint.ScaleDown, node *clusterstate.Node) (drain.Pods, *why.Reason) {
	if retry := saved.Failed[node.Object.Name].Add(state.Policy.ScaleDown.RecheckTimeout); !state.Clock.Passed(retry) {
		return drain.Pods{}, why.Because(why.RemovalFailedRecently, "its last removal failed").WithUntil(retry).
			WithFix("the node's events say why; shorten --unremovable-node-recheck-timeout")
	}
	pods, reason := drains.Classify(node.Fit.BoundPods())
	return pods, cmp.Or(reason, snapshot.Devices().KeepsNode(node.Object.Name, false))
}

// CheckRemovable says why a node cannot be drained now, whatever its utilization and the room elsewhere. It must be ready.
func CheckRemovable(state *clusterstate.State, snapshot *fit.Snapshot, drains *drain.Simulator, saved *checkpoint.ScaleDown, node *clusterstate.Node) (pods drain.Pods, reason *why.Reason) {
	switch {
	case node.Group == nil:
		return pods, notManaged
	case node.ToBeDeleted:
		return pods, beingRemoved
	case node.Group.Err != nil:
		return pods, node.Group.Unavailable("its group cannot be scaled")
	case node.State != plan.Ready || node.Upcoming != nil:
		return pods, why.Because(why.Starting, "it is not ready, or not yet as its template says").WithFix("wait until it is")
	}
	if reason = forbidden(state, snapshot, node); reason != nil {
		return pods, reason
	}
	if pods, reason = checkDrain(state, snapshot, drains, saved, node); reason == nil && pods.Finishing != nil {
		reason = toComplete(pods.Finishing)
	}
	return pods, reason
}

// forbidden says what rules out the node's deletion at any stage, or returns nil.
func forbidden(state *clusterstate.State, snapshot *fit.Snapshot, node *clusterstate.Node) *why.Reason {
	switch {
	case !state.Policy.ScaleDown.Enabled:
		return why.Because(why.ScaleDownOff, "scale-down is switched off").WithFix("remove --scale-down-enabled=false")
	case state.NotSafeToAutoscale != nil && state.NotSafeToAutoscale.Code == why.ClusterUnhealthy, state.NotSafeToAutoscale != nil && !node.ToBeDeleted:
		return state.NotSafeToAutoscale
	case node.Object.Annotations[wellknown.ScaleDownDisabled] == "true":
		return why.Because(why.ScaleDownDisabled, "it is annotated %s=true", wellknown.ScaleDownDisabled).WithFix("remove the annotation").
			WithBlocker("the annotation " + wellknown.ScaleDownDisabled)
	case node.Group.Busy != "":
		return why.Because(why.GroupBusy, "%s", node.Group.Busy).WithFix("wait for AKS to finish")
	case strings.EqualFold(node.Object.Labels[wellknown.UpgradeStatusLabel], "Quarantined"):
		return why.Because(why.Quarantined, "an upgrade could not drain it, and has put it in quarantine").WithFix("delete it with `az aks nodepool delete-machines`, or remove the label %s", wellknown.UpgradeStatusLabel)
	case node.State != plan.Ready && node.State != plan.Starting && !state.Policy.ScaleDown.UnreadyEnabled:
		return why.Because(why.UnreadyScaleDownOff, "it is not ready, and such nodes are kept").WithFix("remove --scale-down-unready-enabled=false")
	}
	if reason := arrivalOn(node.Fit); reason != nil {
		return reason
	}
	return snapshot.Storage().HoldsData(node.Object)
}

// isAtMinimum reports whether the node group's minimum keeps the node, if spare more can go.
func isAtMinimum(node *clusterstate.Node, spare int) bool {
	if node.Off() {
		return node.Group.KeepsStopped(node.Instance)
	}
	return spare <= 0
}

func atMinimum(g *clusterstate.NodeGroup) *why.Reason {
	return why.Because(why.MinSize, "group %s would fall below its minimum of %d", g.ID, g.Min).WithFix("lower the minimum").WithBlocker("the minimum of group " + g.ID)
}

// arrivalOn finds a pod that this decision has put on the node. A placeholder can move on.
func arrivalOn(node *fit.Node) *why.Reason {
	if !node.HasPlacedPods() {
		return nil
	}
	var first *fit.Pod
	for pod := range node.Pods {
		if pod.IsArriving() && (first == nil || fit.ComparePods(pod, first) < 0) {
			first = pod
		}
	}
	switch {
	case first == nil:
		return nil
	case first.Source.Spec.NodeName == "":
		return why.Because(why.PodArriving, "the pending pod %s is expected to run here", first.Source.Key()).WithFix("wait for it to be scheduled")
	}
	return why.Because(why.PodArriving, "it is to take pods from node %s", first.Source.Spec.NodeName).WithFix("wait until that node has gone")
}
