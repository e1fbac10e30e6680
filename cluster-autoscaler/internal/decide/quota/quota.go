// Package quota keeps the cluster within its resource limits on nodes, cores, memory and GPUs, within its CapacityQuotas,
// and within the subscription's core quotas.
package quota

import (
	"cmp"
	"maps"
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
	// Zones is set for a node that is yet to come, and has its template node in each zone that it may land in.
	Zones []*corev1.Node

	node          *corev1.Node
	cores, memory int64
	gpuType       string
}

// SizeOf measures a node by its capacity.
func SizeOf(node *corev1.Node) Size {
	if node.Labels["type"] == "virtual-kubelet" {
		return Size{}
	}
	capacity := node.Status.Capacity
	size := Size{node: node, cores: capacity.Cpu().Value(), memory: capacity.Memory().Value(), gpuType: node.Labels[wellknown.GPULabel]}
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

	quotas           []*capacityQuota
	quotasUnreadable bool
}

// Clone returns a copy of a usage that has no CapacityQuotas.
func (u *Usage) Clone() *Usage {
	clone := *u
	clone.gpus = maps.Clone(u.gpus)
	return &clone
}

// Add counts n more nodes of the size; n can be negative.
func (u *Usage) Add(size Size, n int) {
	u.Nodes += n
	u.Cores += size.cores * int64(n)
	u.Memory += size.memory * int64(n)
	for _, q := range u.quotas {
		q.add(size, n)
	}
	if size.GPUs > 0 {
		if u.gpus == nil {
			u.gpus = map[string]int64{}
		}
		u.gpus[size.gpuType] += size.GPUs * int64(n)
	}
}

// Limit is one maximum.
type Limit struct {
	// Code is that of the reason for reaching it.
	Code string
	// quota tells apart the limits of one code. resource is what a CapacityQuota bounds, and cores the size of a core quota.
	quota    string
	resource corev1.ResourceName
	cores    int64
}

// Bound is what is left of a limit, and what one node takes of it.
type Bound struct {
	Limit
	Left, PerNode int64
}

// Nodes returns how many more nodes it allows.
func (b Bound) Nodes() int { return int(min(b.Left/b.PerNode, math.MaxInt32)) }

// Bounds yields the maxima that a node of the size counts towards.
func (u *Usage) Bounds(size Size, yield func(Bound)) {
	bound := func(by Limit, remaining, perNode int64) {
		if perNode > 0 {
			yield(Bound{by, max(remaining, 0), perNode})
		}
	}
	if u.quotasUnreadable {
		bound(Limit{Code: why.CapacityQuota}, 0, 1)
	}
	if u.Limits.MaxNodes > 0 {
		bound(Limit{Code: why.MaxNodesTotal}, int64(u.Limits.MaxNodes-u.Nodes), 1)
	}
	bound(Limit{Code: why.MaxCoresTotal}, u.Limits.Cores.Max-u.Cores, size.cores)
	bound(Limit{Code: why.MaxMemoryTotal}, u.Limits.MemoryBytes.Max-u.Memory, size.memory)
	if gpus, ok := u.Limits.GPUs[size.gpuType]; ok {
		bound(Limit{Code: why.MaxGPUsTotal, quota: size.gpuType}, gpus.Max-u.gpus[size.gpuType], size.GPUs)
	}
	for _, q := range u.quotas {
		if !q.selects(size) {
			continue
		}
		for i, name := range q.names {
			bound(Limit{Code: why.CapacityQuota, quota: q.Name, resource: name}, q.Spec.Limits.Resources.Name(name, "").Value()-q.used[i], size.amountOf(name))
		}
	}
}

// Key names the limit in plan.Plan.Limits.
func (l Limit) Key() string {
	if l.resource != "" {
		return l.Code + "/" + string(l.resource)
	}
	return l.Code
}

// Reached explains the limit, with upstream's message.
func (l Limit) Reached() *why.Reason {
	exceeded := func(id, resource string) *why.Reason {
		return why.Because(l.Code, "exceeded quota: %q, resources: %s", id, resource)
	}
	switch {
	case l.Code == why.MaxCoresTotal:
		return exceeded("cluster-wide", "cpu").WithFix("raise the maximum of --cores-total")
	case l.Code == why.MaxMemoryTotal:
		return exceeded("cluster-wide", "memory").WithFix("raise the maximum of --memory-total")
	case l.Code == why.MaxGPUsTotal:
		return exceeded("cluster-wide", "gpu").WithFix("raise the maximum of --gpu-total")
	case l.Code == why.CoreQuota:
		return why.Because(l.Code, "the subscription's quota %s of %d cores has no room for another VM", l.quota, l.cores).WithFix("ask Azure to raise it")
	case l.quota != "":
		return exceeded("CapacityQuota/"+l.quota, string(l.resource)).WithFix("raise its limit")
	case l.Code == why.CapacityQuota:
		return why.Because(l.Code, "the CapacityQuotas cannot be read").WithFix("allow list and watch on capacityquotas, or remove --capacity-quotas-enabled")
	}
	return why.Because(l.Code, "max total nodes in cluster reached").WithFix("raise --max-nodes-total")
}

// CheckMinimum says which minimum would be crossed by deleting a node of the size, or returns nil.
func (u *Usage) CheckMinimum(size Size) *why.Reason {
	minimum := func(code, what, flag string) *why.Reason {
		return why.Because(code, "the cluster would fall below its minimum of %s", what).WithFix("lower the minimum of %s", flag).WithBlocker("the minimum of " + flag)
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
