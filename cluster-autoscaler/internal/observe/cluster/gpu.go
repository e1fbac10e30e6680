package cluster

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

// GPUResources are the extended resources that device plugins give whole GPUs by default.
var GPUResources = []corev1.ResourceName{
	"nvidia.com/gpu", "amd.com/gpu", "gpu.intel.com/xe", "habana.ai/gaudi", "microsoft.com/directx",
}

// notGPUs matches the network cards and other devices that GPU vendors advertise too.
var notGPUs = regexp.MustCompile(`(?i)nic|rdma|sriov|hostdev|roce|mlnx|infiniband|/ib|[/_-][pv]f\d*$|switch|imex|npu|fpga`)

// IsGPU reports whether the resource is GPUs in any form. MIG slices, time slices and partitions
// can be given any name within their vendor's domain.
func IsGPU(name corev1.ResourceName) bool {
	domain, _, _ := strings.Cut(string(name), "/")
	return slices.Contains(GPUResources, name) || name == "gpu.intel.com/i915" ||
		(domain == "nvidia.com" || domain == "amd.com") && !notGPUs.MatchString(string(name))
}

// GPUsIn returns, in order, the GPU resources of which the list has any.
func GPUsIn(resources corev1.ResourceList) (names []corev1.ResourceName) {
	for name, amount := range resources {
		if !amount.IsZero() && IsGPU(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// GPUs returns the first GPU resource of which the list has any.
func GPUs(resources corev1.ResourceList) (corev1.ResourceName, int64) {
	if names := GPUsIn(resources); len(names) > 0 {
		return names[0], resources.Name(names[0], "").Value()
	}
	return "", 0
}

// UsesDRAOn reports whether the pod uses devices that DRA allocated on the node: it has a resource claim, or
// requests GPUs that no device plugin there advertises. DaemonSet pods do not count, since their claims are
// usually for monitoring.
func (p *Pod) UsesDRAOn(node *corev1.Node) bool {
	return !p.IsDaemonSetPod() && (len(p.Spec.ResourceClaims) > 0 || slices.ContainsFunc(GPUsIn(p.Shape.Requests), func(name corev1.ResourceName) bool {
		_, advertised := node.Status.Capacity[name]
		return !advertised
	}))
}

// trimResourceSlice keeps where a GPU driver's devices are.
func trimResourceSlice(slice *resourcev1.ResourceSlice) *resourcev1.ResourceSlice {
	trimmed := &resourcev1.ResourceSlice{
		ObjectMeta: trimMeta(slice),
		Spec:       resourcev1.ResourceSliceSpec{Driver: intern(slice.Spec.Driver), Pool: slice.Spec.Pool, NodeName: slice.Spec.NodeName},
	}
	for _, device := range slice.Spec.Devices {
		trimmed.Spec.Devices = append(trimmed.Spec.Devices, resourcev1.Device{Name: intern(device.Name), NodeName: device.NodeName})
	}
	return trimmed
}

func isGPUDriver(name string) bool { return strings.HasPrefix(name, "gpu.") }

// DRAGPUs counts, by node, the devices that GPU drivers offer through DRA. As for the scheduler,
// only a pool's newest generation counts, and only once all its slices are there.
func (v *View) DRAGPUs() map[string]int64 {
	type poolID struct{ driver, name string }
	pools := map[poolID][]*resourcev1.ResourceSliceSpec{}
	for _, slice := range v.ResourceSlices {
		id := poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
		switch pool, generation := pools[id], slice.Spec.Pool.Generation; {
		case pool == nil || generation > pool[0].Pool.Generation:
			pools[id] = []*resourcev1.ResourceSliceSpec{&slice.Spec}
		case generation == pool[0].Pool.Generation:
			pools[id] = append(pool, &slice.Spec)
		}
	}
	devices := map[string]int64{}
	for _, pool := range pools {
		for _, slice := range pool {
			if int64(len(pool)) < slice.Pool.ResourceSliceCount {
				continue
			}
			for _, device := range slice.Devices {
				devices[ptr.Deref(device.NodeName, ptr.Deref(slice.NodeName, ""))]++
			}
		}
	}
	return devices
}
