package fit

import "math"

// RequestedShares returns how much of the node's CPU and memory would be requested with so much more of each.
func (n *Node) RequestedShares(milliCPU, memory int64) (cpuShare, memoryShare float64) {
	all := n.info.Allocatable
	return float64(all.MilliCPU-n.freeCPU+milliCPU) / float64(max(all.MilliCPU, 1)), float64(all.Memory-n.freeMemory+memory) / float64(max(all.Memory, 1))
}

// MayHold is false if the node has too little CPU or memory left for the pod. It is much cheaper than Check.
func (n *Node) MayHold(pod *Pod) bool {
	shape := pod.Source.Shape
	return shape.Resizing || shape.MilliCPU <= max(n.freeCPU, 0) && shape.Memory <= max(n.freeMemory, 0)
}

// ResourceScore is how much the default scheduler likes the node's resources for the pod, from 0 to 2: how empty it stays,
// and how the pod evens out its CPU and memory.
func (n *Node) ResourceScore(pod *Pod) float64 {
	cpuBefore, memoryBefore := n.RequestedShares(0, 0)
	cpu, memory := n.RequestedShares(pod.Source.Shape.MilliCPU, pod.Source.Shape.Memory)
	return 1 - (cpu+memory)/2 + 0.75 + (math.Abs(cpuBefore-memoryBefore)-math.Abs(cpu-memory))/4
}
