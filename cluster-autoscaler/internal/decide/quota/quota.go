// Package quota keeps the cluster within its resource limits on nodes, cores, memory and GPUs.
package quota

import (
	"cmp"
	"math"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Size is how much one node counts towards the limits.
type Size struct {
	// GPUs counts whole GPUs.
	GPUs int64

	cores, memory int64
	gpuType       string
}

// SizeOf measures a node by its capacity.
func SizeOf(node *corev1.Node) Size {
	if node.Labels["type"] == "virtual-kubelet" {
		return Size{}
	}
	capacity := node.Status.Capacity
	size := Size{cores: capacity.Cpu().Value(), memory: capacity.Memory().Value(), gpuType: node.Labels[wellknown.GPULabel]}
	for _, name := range cluster.GPUResources {
		size.GPUs = cmp.Or(size.GPUs, capacity.Name(name, "").Value())
	}
	return size
}

// Usage is the sum of some nodes' sizes.
type Usage struct {
	Limits        policy.Limits
	Nodes         int
	Cores, Memory int64
	gpus          map[string]int64
}

// Add counts n more nodes of the size; n can be negative.
func (u *Usage) Add(size Size, n int) {
	u.Nodes += n
	u.Cores += size.cores * int64(n)
	u.Memory += size.memory * int64(n)
	if size.GPUs > 0 {
		if u.gpus == nil {
			u.gpus = map[string]int64{}
		}
		u.gpus[size.gpuType] += size.GPUs * int64(n)
	}
}

// Headroom returns how many more nodes of the size the maxima allow, and the code of the limit
// that would be reached first.
func (u *Usage) Headroom(size Size) (headroom int, limit string) {
	headroom = math.MaxInt32
	bound := func(code string, remaining, perNode int64) {
		if perNode > 0 && max(remaining, 0)/perNode < int64(headroom) {
			headroom, limit = int(max(remaining, 0)/perNode), code
		}
	}
	if u.Limits.MaxNodes > 0 {
		bound(why.MaxNodesTotal, int64(u.Limits.MaxNodes-u.Nodes), 1)
	}
	bound(why.MaxCoresTotal, u.Limits.Cores.Max-u.Cores, size.cores)
	bound(why.MaxMemoryTotal, u.Limits.MemoryBytes.Max-u.Memory, size.memory)
	if gpus, ok := u.Limits.GPUs[size.gpuType]; ok {
		bound(why.MaxGPUsTotal, gpus.Max-u.gpus[size.gpuType], size.GPUs)
	}
	return headroom, limit
}

// Reached explains a limit that Headroom has named, with upstream's message.
func Reached(limit string) *why.Reason {
	quota := func(resource, flag string) *why.Reason {
		return why.Because(limit, `exceeded quota: "cluster-wide", resources: %s`, resource).WithFix("raise the maximum of %s", flag)
	}
	switch limit {
	case why.MaxCoresTotal:
		return quota("cpu", "--cores-total")
	case why.MaxMemoryTotal:
		return quota("memory", "--memory-total")
	case why.MaxGPUsTotal:
		return quota("gpu", "--gpu-total")
	}
	return why.Because(limit, "max total nodes in cluster reached").WithFix("raise --max-nodes-total")
}

// CheckMinimum says which minimum would be crossed by deleting a node of the size, or returns nil.
func (u *Usage) CheckMinimum(size Size) *why.Reason {
	minimum := func(code, what, flag string) *why.Reason {
		return why.Because(code, "the cluster would fall below its minimum of %s", what).WithFix("lower the minimum of %s", flag)
	}
	switch {
	case size.cores > 0 && u.Cores-size.cores < u.Limits.Cores.Min:
		return minimum(why.MinCoresTotal, "cores", "--cores-total")
	case size.memory > 0 && u.Memory-size.memory < u.Limits.MemoryBytes.Min:
		return minimum(why.MinMemoryTotal, "memory", "--memory-total")
	case size.GPUs > 0 && u.gpus[size.gpuType]-size.GPUs < u.Limits.GPUs[size.gpuType].Min:
		return minimum(why.MinGPUsTotal, size.gpuType+" GPUs", "--gpu-total")
	}
	return nil
}
