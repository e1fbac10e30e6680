// Package sku describes VM sizes: their hardware, and where the subscription may use them.
package sku

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

// SKU is a VM size in one location.
type SKU struct {
	Name     string `json:"name"`
	Location string `json:"location,omitempty"`
	// VCPUs are those that the guest sees. A constrained size is charged for QuotaVCPUs.
	VCPUs        int     `json:"vCPUs"`
	QuotaVCPUs   int     `json:"quotaVCPUs,omitempty"`
	Family       string  `json:"family,omitempty"`
	MemoryGiB    float64 `json:"memoryGiB"`
	GPUs         int     `json:"gpus,omitempty"`
	Architecture string  `json:"architecture"`
	MaxDataDisks int     `json:"maxDataDisks,omitempty"`
	NVMeMiB      int     `json:"nvmeMiB,omitempty"`
	TempDiskMiB  int     `json:"tempDiskMiB,omitempty"`
	// PremiumIO is set if the size can have premium disks, and NoSpot if it cannot be had as a Spot VM.
	PremiumIO *bool `json:"premiumIO,omitempty"`
	NoSpot    bool  `json:"noSpot,omitempty"`
	// Zones are those that offer the size, and RestrictedZones those closed to the subscription.
	Zones           []string `json:"zones,omitempty"`
	RestrictedZones []string `json:"restrictedZones,omitempty"`
	// Restricted is Azure's reason for closing the whole location, if it has.
	Restricted string `json:"restricted,omitempty"`
}

// OffersZone reports whether a VM of this size can be created in the zone.
func (s SKU) OffersZone(zone string) bool {
	return !slices.Contains(s.RestrictedZones, zone) && (len(s.Zones) == 0 || slices.Contains(s.Zones, zone))
}

// In reports whether the entry is that of the location. An empty one, on either side, matches all.
func (s SKU) In(location string) bool {
	return location == "" || s.Location == "" || s.Location == arm.RegionName(location)
}

// Usable reports whether the figures are those of a size that can exist.
func (s SKU) Usable() bool {
	return s.Name != "" && s.VCPUs > 0 && s.VCPUs < 1<<20 && s.MemoryGiB > 0 && s.MemoryGiB < 1<<24 &&
		min(s.GPUs, s.MaxDataDisks, s.NVMeMiB, s.TempDiskMiB, s.QuotaVCPUs) >= 0
}

// FromResourceSKUs keeps the VM sizes of Azure's list, sorted by name.
func FromResourceSKUs(entries []*armcompute.ResourceSKU) []SKU {
	var skus []SKU
	for _, entry := range entries {
		if s := skuOf(entry); strings.EqualFold(lo.FromPtr(entry.ResourceType), "virtualMachines") && s.Usable() {
			skus = append(skus, s)
		}
	}
	slices.SortStableFunc(skus, func(a, b SKU) int { return strings.Compare(a.Name, b.Name) })
	return skus
}

func skuOf(entry *armcompute.ResourceSKU) SKU {
	capabilities := map[string]string{}
	for _, capability := range lo.Compact(entry.Capabilities) {
		capabilities[strings.ToLower(lo.FromPtr(capability.Name))] = strings.TrimSpace(lo.FromPtr(capability.Value))
	}
	count := func(name string) int {
		n, _ := strconv.ParseInt(capabilities[name], 10, 32)
		return int(n)
	}
	s := SKU{
		Name: lo.FromPtr(entry.Name), Family: lo.FromPtr(entry.Family),
		VCPUs: cmp.Or(count("vcpusavailable"), count("vcpus")), QuotaVCPUs: count("vcpus"),
		GPUs: count("gpus"), MaxDataDisks: count("maxdatadiskcount"), NVMeMiB: count("nvmedisksizeinmib"),
		TempDiskMiB: count("maxresourcevolumemb"), NoSpot: strings.EqualFold(capabilities["lowprioritycapable"], "False"),
	}
	if text, listed := capabilities["premiumio"]; listed {
		s.PremiumIO = new(strings.EqualFold(text, "True"))
	}
	s.MemoryGiB, _ = strconv.ParseFloat(capabilities["memorygb"], 64)
	s.Architecture = lo.Ternary(strings.EqualFold(capabilities["cpuarchitecturetype"], "Arm64"), "arm64", "amd64")
	s.Location = strings.ToLower(lo.FromPtr(lo.CoalesceOrEmpty(entry.Locations...)))
	for _, info := range lo.Compact(entry.LocationInfo) {
		s.Zones = append(s.Zones, lo.FromSlicePtr(lo.Compact(info.Zones))...)
	}
	for _, restriction := range lo.Compact(entry.Restrictions) {
		if strings.EqualFold(string(lo.FromPtr(restriction.Type)), "Zone") {
			s.RestrictedZones = append(s.RestrictedZones, lo.FromSlicePtr(lo.Compact(lo.FromPtr(restriction.RestrictionInfo).Zones))...)
		} else {
			s.Restricted = cmp.Or(string(lo.FromPtr(restriction.ReasonCode)), "Restricted")
		}
	}
	slices.Sort(s.Zones)
	slices.Sort(s.RestrictedZones)
	return s
}

// Catalog holds sizes by lower-case name, one entry for each location.
type Catalog map[string][]SKU

// NewCatalog indexes the sizes.
func NewCatalog(skus []SKU) Catalog {
	return lo.GroupBy(skus, func(s SKU) string { return strings.ToLower(s.Name) })
}

// Find returns the size, or nil. Another location's entry, or the size that a promotion is
// based on, has the same hardware but says nothing about what is on offer.
func (c Catalog) Find(size, location string) *SKU {
	size = strings.ToLower(size)
	for _, s := range c[size] {
		if s.In(location) {
			return &s
		}
	}
	for _, s := range slices.Concat(c[size], c[strings.Replace(size, "_promo", "", 1)]) {
		s.Zones, s.RestrictedZones, s.Restricted = nil, nil, ""
		return &s
	}
	return nil
}

// List reads the VM sizes of a location from Azure.
func List(ctx context.Context, client *arm.Client, location string) ([]SKU, *cloud.Error) {
	type page = armcompute.ResourceSKUsClientListResponse
	opts := &armcompute.ResourceSKUsClientListOptions{Filter: new("location eq '" + location + "'")}
	entries, err := arm.List(ctx, client, arm.ListSKUs, "",
		func(sdk *arm.SDK) *runtime.Pager[page] { return sdk.SKUs.NewListPager(opts) },
		func(p page) []*armcompute.ResourceSKU { return p.Value })
	if err != nil {
		return nil, err
	}
	skus := FromResourceSKUs(entries)
	if len(skus) == 0 {
		return nil, arm.Errorf(cloud.NotFound, "Azure lists no VM size in location %q", location)
	}
	return skus, nil
}
