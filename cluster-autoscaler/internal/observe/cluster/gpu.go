package cluster

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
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

// IsGPUDriver reports whether a DRA driver of that name offers GPUs.
func IsGPUDriver(name string) bool { return strings.HasPrefix(name, "gpu.") }
