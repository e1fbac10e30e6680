package scaledown

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// utilization is the largest requested share of the node's GPU resources if it has GPUs, or else
// of its CPU and memory.
func (p *planner) utilization(node *clusterstate.Node) (share float64, byGPU bool) {
	allocatable := node.Object.Status.Allocatable
	resources := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}
	if _, labelled := node.Object.Labels[wellknown.GPULabel]; labelled || node.OffersGPUs() {
		resources, byGPU = cluster.GPUsIn(allocatable), true
	}
	ignored, stuck := p.uncounted(node.Fit)
	if byGPU && (node.HasDRAGPUs() || len(resources) == 0) {
		share = p.deviceUtilization(node, slices.Concat(ignored, stuck))
	}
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

// deviceUtilization takes a pod whose devices cannot be seen to hold them all.
func (p *planner) deviceUtilization(node *clusterstate.Node, uncounted []*cluster.Pod) float64 {
	devices := p.snapshot.Devices()
	for _, pod := range node.Fit.Expendable {
		uncounted = append(uncounted, pod.Source)
	}
	share, known := devices.GPUUtilization(node.Object.Name, uncounted)
	for pod := range node.Fit.Pods {
		if pod.Class == nil && (!known || !devices.KnowsClaims(pod.Source)) && pod.Source.UsesDRAOn(node.Object) {
			return 1
		}
	}
	return share
}

// uncounted returns the pods that play no part in the node's utilization.
func (p *planner) uncounted(node *fit.Node) (ignored, stuck []*cluster.Pod) {
	policy := &p.state.Policy.ScaleDown
	if !policy.IgnoreDaemonSets && !policy.IgnoreMirrorPods && !node.HasTerminating() {
		return nil, nil
	}
	for pod := range node.Pods {
		switch source := pod.Source; {
		case policy.IgnoreDaemonSets && source.IsDaemonSetPod(), policy.IgnoreMirrorPods && source.IsMirror():
			ignored = append(ignored, source)
		case p.state.IsStuck(source):
			stuck = append(stuck, source)
		}
	}
	return ignored, stuck
}
