package fit

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Node is a node of the snapshot, real or simulated.
type Node struct {
	// Free resources come first and inline, because FirstFit reads them for every node.
	freeCPU, freeMemory int64
	freePods            int
	terminating, placed int

	// Object is the node as the scheduler sees it during this decision.
	Object *corev1.Node
	// Expendable are the node's pods below the priority cutoff, which other pods can preempt.
	Expendable []*Pod

	// hostname is that label, which counts of pods read more than any other.
	hostname string
	info     *framework.NodeInfo
	// added is the position of the undo log just after a simulated node was added, and 0 for a real one.
	added   Savepoint
	volumes *volumeState
}

// Name returns the node's name.
func (n *Node) Name() string { return n.Object.Name }

func (n *Node) label(key string) (value string, has bool) {
	if key == corev1.LabelHostname && n.hostname != "" {
		return n.hostname, true
	}
	value, has = n.Object.Labels[key]
	return value, has
}

// Pods yields the pods on the node, expendable ones aside, in no order.
func (n *Node) Pods(yield func(*Pod) bool) {
	for _, info := range n.info.Pods {
		if !yield(info.(*Pod)) {
			return
		}
	}
}

// BoundPods returns the pods that the scheduler has put on the node, expendable ones too, in order.
func (n *Node) BoundPods() (pods []*cluster.Pod) {
	for pod := range n.Pods {
		if pod.Class == nil {
			pods = append(pods, pod.Source)
		}
	}
	for _, pod := range n.Expendable {
		pods = append(pods, pod.Source)
	}
	slices.SortFunc(pods, func(a, b *cluster.Pod) int { return cluster.CompareKeys(a.Key(), b.Key()) })
	return pods
}

// HasTerminating reports whether any of its pods is being deleted.
func (n *Node) HasTerminating() bool { return n.terminating > 0 }

// HasPlacedPods reports whether this decision has put any pod on the node.
func (n *Node) HasPlacedPods() bool { return n.placed > 0 }

// HasArrivals is HasPlacedPods without placeholders, which can move on, and without the pods of DaemonSets.
func (n *Node) HasArrivals() bool {
	return n.placed > 0 && slices.ContainsFunc(n.info.Pods, func(pod fwk.PodInfo) bool { return pod.(*Pod).IsArriving() })
}

// Empty reports whether the node has only DaemonSet and mirror pods.
func (n *Node) Empty() bool {
	return lo.EveryBy(n.info.Pods, func(pod fwk.PodInfo) bool { return pod.(*Pod).Source.BelongsToNode() })
}

// Requested returns how much of a resource the node's pods ask for, CPU in millicores.
func (n *Node) Requested(name corev1.ResourceName) int64 {
	switch name {
	case corev1.ResourceCPU:
		return n.info.Requested.MilliCPU
	case corev1.ResourceMemory:
		return n.info.Requested.Memory
	}
	return n.info.Requested.ScalarResources[name]
}

// Free returns how much of a resource is left, CPU in millicores. It is below 0 if the node is overbooked.
func (n *Node) Free(name corev1.ResourceName) int64 {
	switch name {
	case corev1.ResourceCPU:
		return n.freeCPU
	case corev1.ResourceMemory:
		return n.freeMemory
	case cpuWithoutPreempting:
		return n.freeCPU - lo.SumBy(n.Expendable, func(pod *Pod) int64 { return pod.CalculateResource().Resource.GetMilliCPU() })
	case memoryWithoutPreempting:
		return n.freeMemory - lo.SumBy(n.Expendable, func(pod *Pod) int64 { return pod.CalculateResource().Resource.GetMemory() })
	case corev1.ResourcePods:
		return int64(n.freePods)
	case corev1.ResourceEphemeralStorage:
		return n.info.Allocatable.EphemeralStorage - n.info.Requested.EphemeralStorage
	}
	return n.info.Allocatable.ScalarResources[name] - n.info.Requested.ScalarResources[name]
}

func (n *Node) refresh() {
	n.freeCPU = n.info.Allocatable.MilliCPU - n.info.Requested.MilliCPU
	n.freeMemory = n.info.Allocatable.Memory - n.info.Requested.Memory
	n.freePods = n.info.Allocatable.AllowedPodNumber - len(n.info.Pods)
}

func (n *Node) setObject(object *corev1.Node) {
	n.Object = object
	if object != nil {
		n.hostname = object.Labels[corev1.LabelHostname]
		n.info.SetNode(object)
		n.refresh()
	}
}

func (n *Node) add(pod *Pod) {
	n.info.AddPodInfo(pod)
	n.volumes = n.volumes.with(pod)
	n.refresh()
	pod.selectorGroup.nodes[n]++
	for _, counts := range pod.selectorGroup.counts {
		counts.add(n, 1)
	}
	if pod.selectorGroup.terminating {
		n.terminating++
	}
	if pod.Class != nil {
		n.placed++
	}
}

func (n *Node) remove(pod *Pod) {
	// RemovePod compares UIDs from the front, with a cache miss for each pod, so move ours there.
	if i := slices.Index(n.info.Pods, fwk.PodInfo(pod)); i > 0 {
		n.info.Pods[0], n.info.Pods[i] = n.info.Pods[i], n.info.Pods[0]
	}
	// This fails only for a pod that is not on the node.
	_ = n.info.RemovePod(klog.Logger{}, pod.object)
	// It shortens these without clearing them, which would keep deleted pods in memory.
	for _, pods := range [][]fwk.PodInfo{n.info.Pods, n.info.PodsWithAffinity, n.info.PodsWithRequiredAntiAffinity} {
		clear(pods[len(pods):min(len(pods)+1, cap(pods))])
	}
	n.volumes = nil
	n.refresh()
	n.uncount(pod)
}

// uncount is the part of remove that reaches beyond the node's NodeInfo.
func (n *Node) uncount(pod *Pod) {
	for _, counts := range pod.selectorGroup.counts {
		counts.add(n, -1)
	}
	if pod.selectorGroup.terminating {
		n.terminating--
	}
	if pod.Class != nil {
		n.placed--
	}
	if pod.selectorGroup.nodes[n]--; pod.selectorGroup.nodes[n] == 0 {
		delete(pod.selectorGroup.nodes, n)
	}
}
