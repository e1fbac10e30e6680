package sku

import (
	"github.com/samber/lo"
)

// Mix is the size of a scale set whose VMs Azure makes in any of several.
const Mix = "Mix"

// Bounds returns the least and the most of each figure among the sizes that Azure may pick. It is on
// offer wherever one of them is.
func Bounds(sizes []SKU) (least, most SKU) {
	if open := lo.Filter(sizes, func(s SKU, _ int) bool { return s.Restricted == "" }); len(open) > 0 {
		sizes = open
	}
	least, most = sizes[0], sizes[0]
	for _, s := range sizes[1:] {
		least.VCPUs, most.VCPUs = min(least.VCPUs, s.VCPUs), max(most.VCPUs, s.VCPUs)
		least.MemoryGiB, most.MemoryGiB = min(least.MemoryGiB, s.MemoryGiB), max(most.MemoryGiB, s.MemoryGiB)
		least.GPUs, most.GPUs = min(least.GPUs, s.GPUs), max(most.GPUs, s.GPUs)
		least.MaxDataDisks, least.NVMeMiB = min(least.MaxDataDisks, s.MaxDataDisks), min(least.NVMeMiB, s.NVMeMiB)
		least.TempDiskMiB, least.NoSpot = min(least.TempDiskMiB, s.TempDiskMiB), least.NoSpot && s.NoSpot
		least.Zones, least.RestrictedZones = lo.Union(least.Zones, s.Zones), lo.Intersect(least.RestrictedZones, s.RestrictedZones)
	}
	return least, most
}
