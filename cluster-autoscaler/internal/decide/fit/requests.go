package fit

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// These stand for what a node has free with its expendable pods on it. No real resource's name has a space.
const (
	cpuWithoutPreempting    corev1.ResourceName = "cpu without preempting"
	memoryWithoutPreempting corev1.ResourceName = "memory without preempting"
)

var withoutPreempting = map[corev1.ResourceName]corev1.ResourceName{corev1.ResourceCPU: cpuWithoutPreempting, corev1.ResourceMemory: memoryWithoutPreempting}

// requestsOf returns those that NodeResourcesFit is sure to compare with what a node has free, and whether that is all of them.
func (s *Snapshot) requestsOf(pod *Pod) (requests []cluster.Amount, complete bool) {
	shape := pod.Source.Shape
	if shape.Resizing || s.scheduler.resources == nil || !s.scheduler.has(names.NodeResourcesFit) {
		return nil, false
	}
	requests = make([]cluster.Amount, 0, len(shape.Amounts)+1)
	for _, r := range shape.Amounts {
		if s.config.Profile.counts(r.Resource) && s.devices.ClassOf(r.Resource) == nil {
			requests = append(requests, r)
		}
	}
	complete = len(requests) == len(shape.Amounts)
	for _, r := range lo.Ternary(pod.Source.CanPreempt(), nil, requests) {
		if name, listed := withoutPreempting[r.Resource]; listed {
			requests = append(requests, cluster.Amount{Resource: name, Value: r.Value})
		}
	}
	return append(requests, cluster.Amount{Resource: corev1.ResourcePods, Value: 1}), complete
}

func (n *Node) hasRoomFor(requests []cluster.Amount) bool {
	for _, r := range requests {
		if n.Free(r.Resource) < r.Value {
			return false
		}
	}
	return true
}

// NeedsMoreCPU reports whether a node that has so many millicores free is sure to refuse the class.
func (c *EquivalenceClass) NeedsMoreCPU(free int64) bool {
	return len(c.requests) > 0 && c.requests[0].Resource == corev1.ResourceCPU && c.requests[0].Value > free
}

// isDecidedByRequests reports whether hasRoomFor gives the whole answer of NodeResourcesFit.
func (n *Node) isDecidedByRequests(pod *Pod) bool {
	return pod.Class.hasAllRequests && (len(n.Expendable) == 0 || pod.Source.CanPreempt())
}

// checkResources is NodeResourcesFit. It spares the plugin the pods that plainly have room, since its PreFilter state is
// the only one that every class would need for itself.
func (s *Snapshot) checkResources(plugin fwk.FilterPlugin, pod *Pod, node *Node) *fwk.Status {
	class := pod.Class
	if node.isDecidedByRequests(pod) && node.hasRoomFor(class.requests) {
		return nil
	}
	if class.resourcesState == nil {
		state := framework.NewCycleState()
		if s.scheduler.resources != nil {
			if _, status := s.scheduler.resources.PreFilter(s.scheduler.ctx, state, pod.object, nil); !status.IsSuccess() {
				return status
			}
		}
		class.resourcesState = state
	}
	return plugin.Filter(s.scheduler.ctx, class.resourcesState, pod.object, node.infoFor(pod))
}

// AppendShortages appends bytes that are equal for pods of the same Constraints that get the same answer from CheckAlone.
func (n *Node) AppendShortages(key []byte, pod *Pod) []byte {
	if !n.isDecidedByRequests(pod) {
		return append(append(key, pod.Source.Shape.ID...), 0)
	}
	for _, r := range pod.Class.requests {
		if n.Free(r.Resource) < r.Value {
			key = append(append(key, r.Resource...), ' ')
		}
	}
	return append(key, 0)
}
