package scaledown

import (
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

var (
	notManaged   = why.Because(why.NotManaged, "it is in no node group").WithFix("add its scale set or pool to --nodes or to discovery")
	beingRemoved = why.Because(why.BeingRemoved, "it is being removed")
	inUse        = why.Because(why.UtilizationTooHigh, "its utilization is above the threshold").WithFix("raise --scale-down-utilization-threshold, or lower its pods' requests")
	gpusInUse    = why.Because(why.UtilizationTooHigh, "its GPU utilization is above the threshold").WithFix("raise --scale-down-gpu-utilization-threshold")
)

// screen says what keeps the node regardless of the other nodes, or returns nil.
func (p *Planner) screen(c *candidate) *why.Reason {
	if c.Group == nil {
		return notManaged
	}
	c.outcome.Group, c.outcome.ProviderID = c.Group.ID, c.Instance.ProviderID
	if c.ToBeDeleted || c.State == plan.Deleting {
		return beingRemoved
	}
	c.requested = len(p.input.Requested) > 0 && p.input.Requested[cloud.Key(c.Instance.ProviderID)]
	threshold, overThreshold := p.Policy.ScaleDown.UtilizationThreshold, inUse
	override := c.Group.Overrides.UtilizationThreshold
	utilization, byGPU := p.utilization(c.Node)
	if c.outcome.Utilization = utilization; byGPU {
		threshold, overThreshold, override = p.Policy.ScaleDown.GPUUtilizationThreshold, gpusInUse, c.Group.Overrides.GPUUtilizationThreshold
	}
	if override != nil {
		threshold = *override
	}

	if reason := p.forbidden(c.Node); reason != nil {
		return reason
	}
	retry := p.memory.Failed[c.outcome.Name].Add(p.Policy.ScaleDown.RecheckTimeout)
	switch {
	case c.State == plan.Starting:
		return why.Because(why.Starting, "it is still starting: %s", c.UnreadyCause).WithUntil(c.Object.CreationTimestamp.Add(p.Policy.Nodes.MaxStartupTime))
	case p.spare[c.Group] <= 0:
		return atMinimum(c.Group)
	case utilization > threshold && !c.requested:
		return overThreshold
	case !p.Clock.Passed(retry):
		return why.Because(why.RemovalFailedRecently, "its last removal failed").WithUntil(retry).WithFix("see the node's events, or shorten --unremovable-node-recheck-timeout")
	}
	var reason *why.Reason
	c.load, reason = p.weigh(PodsOn(c.Fit))
	return reason
}

// forbidden says what rules out the node's removal at any stage, or returns nil.
func (p *Planner) forbidden(node *clusterstate.Node) *why.Reason {
	switch {
	case !p.Policy.ScaleDown.Enabled:
		return why.Because(why.ScaleDownOff, "scale-down is switched off").WithFix("remove --scale-down-enabled=false")
	case p.NotSafeToAutoscale != nil && p.NotSafeToAutoscale.Code == why.ClusterUnhealthy, p.NotSafeToAutoscale != nil && !node.ToBeDeleted:
		return p.NotSafeToAutoscale
	case node.Object.Annotations[wellknown.ScaleDownDisabled] == "true":
		return why.Because(why.ScaleDownDisabled, "it is annotated %s=true", wellknown.ScaleDownDisabled).WithFix("remove the annotation")
	case node.State != plan.Ready && node.State != plan.Starting && !p.Policy.ScaleDown.UnreadyEnabled:
		return why.Because(why.UnreadyScaleDownOff, "it is not ready, and such nodes are kept").WithFix("remove --scale-down-unready-enabled=false")
	}
	if reason := arrivalOn(node.Fit); reason != nil {
		return reason
	}
	return p.Ledger.HoldsData(node.Object)
}

func atMinimum(g *clusterstate.NodeGroup) *why.Reason {
	return why.Because(why.MinSize, "group %s would fall below its minimum of %d", g.ID, g.Min).WithFix("lower the minimum")
}

// arrivalOn finds a pod that this decision has put on the node.
func arrivalOn(node *fit.Node) *why.Reason {
	if !node.HasPlacedPods() {
		return nil
	}
	var first *fit.Pod
	for pod := range node.Pods {
		if pod.Class != nil && !pod.Source.IsDaemonSetPod() && (first == nil || fit.ComparePods(pod, first) < 0) {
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

// utilization is the largest requested share of the node's GPU resources if it has GPUs, or else
// of its CPU and memory.
func (p *Planner) utilization(node *clusterstate.Node) (share float64, byGPU bool) {
	allocatable := node.Object.Status.Allocatable
	resources := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}
	if _, labelled := node.Object.Labels[wellknown.GPULabel]; labelled || node.OffersGPUs() {
		resources, byGPU = cluster.GPUsIn(allocatable), true
	}
	// Claims are not read, so a pod that holds any of a node's DRA devices may hold them all.
	if byGPU && (node.HasDRAGPUs() || len(resources) == 0) && node.RunsDRAPods() {
		return 1, true
	}
	ignored, stuck := p.uncounted(node.Fit)
	for _, name := range resources {
		value := func(list corev1.ResourceList) int64 {
			if amount := list[name]; name != corev1.ResourceCPU {
				return amount.Value()
			}
			return list.Cpu().MilliValue()
		}
		used, total := node.Fit.Requested(name), value(allocatable)
		for _, pod := range ignored {
			used, total = used-value(pod.Shape.Requests), total-value(pod.Shape.Requests)
		}
		for _, pod := range stuck {
			used -= value(pod.Shape.Requests)
		}
		if total > 0 {
			share = max(share, float64(used)/float64(total))
		}
	}
	return share, byGPU
}

// uncounted returns the pods that play no part in the node's utilization.
func (p *Planner) uncounted(node *fit.Node) (ignored, stuck []*cluster.Pod) {
	policy := &p.Policy.ScaleDown
	if !policy.IgnoreDaemonSets && !policy.IgnoreMirrorPods && !node.HasTerminating() {
		return nil, nil
	}
	for pod := range node.Pods {
		switch source := pod.Source; {
		case policy.IgnoreDaemonSets && source.IsDaemonSetPod(), policy.IgnoreMirrorPods && source.IsMirror():
			ignored = append(ignored, source)
		case p.isStuck(source):
			stuck = append(stuck, source)
		}
	}
	return ignored, stuck
}

func (p *Planner) isStuck(pod *cluster.Pod) bool {
	return pod.DeletionTimestamp != nil && p.Clock.Passed(pod.StuckAt())
}
