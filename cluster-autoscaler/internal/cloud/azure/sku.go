package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/textfile"
)

const (
	skuFileVersion = 1
	// DocumentLimit is the most that is read of a file of Azure documents.
	DocumentLimit = 256 << 20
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

func (s SKU) usable() bool {
	return s.Name != "" && s.VCPUs > 0 && s.VCPUs < 1<<20 && s.MemoryGiB > 0 && s.MemoryGiB < 1<<24 &&
		min(s.GPUs, s.MaxDataDisks, s.NVMeMiB, s.QuotaVCPUs) >= 0
}

// skusOf keeps the VM sizes of Azure's list, sorted by name.
func skusOf(entries []*armcompute.ResourceSKU) []SKU {
	var skus []SKU
	for _, entry := range entries {
		if sku := skuOf(entry); strings.EqualFold(lo.FromPtr(entry.ResourceType), "virtualMachines") && sku.usable() {
			skus = append(skus, sku)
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
	sku := SKU{
		Name: lo.FromPtr(entry.Name), Family: lo.FromPtr(entry.Family), Architecture: "amd64",
		VCPUs: cmp.Or(count("vcpusavailable"), count("vcpus")), QuotaVCPUs: count("vcpus"),
		GPUs: count("gpus"), MaxDataDisks: count("maxdatadiskcount"), NVMeMiB: count("nvmedisksizeinmib"),
	}
	sku.MemoryGiB, _ = strconv.ParseFloat(capabilities["memorygb"], 64)
	if strings.EqualFold(capabilities["cpuarchitecturetype"], "Arm64") {
		sku.Architecture = "arm64"
	}
	if locations := lo.FromSlicePtr(lo.Compact(entry.Locations)); len(locations) > 0 {
		sku.Location = strings.ToLower(locations[0])
	}
	for _, info := range lo.Compact(entry.LocationInfo) {
		sku.Zones = append(sku.Zones, lo.FromSlicePtr(lo.Compact(info.Zones))...)
	}
	for _, restriction := range lo.Compact(entry.Restrictions) {
		if strings.EqualFold(string(lo.FromPtr(restriction.Type)), "Zone") {
			sku.RestrictedZones = append(sku.RestrictedZones, lo.FromSlicePtr(lo.Compact(lo.FromPtr(restriction.RestrictionInfo).Zones))...)
		} else {
			sku.Restricted = cmp.Or(string(lo.FromPtr(restriction.ReasonCode)), "Restricted")
		}
	}
	slices.Sort(sku.Zones)
	slices.Sort(sku.RestrictedZones)
	return sku
}

// catalog holds sizes by lower-case name, one entry for each location.
type catalog map[string][]SKU

func catalogOf(skus []SKU) catalog {
	return lo.GroupBy(skus, func(sku SKU) string { return strings.ToLower(sku.Name) })
}

// find returns the size, or nil. Another location's entry, or the size that a promotion is
// based on, has the same hardware but says nothing about what is on offer.
func (c catalog) find(size, location string) *SKU {
	size = strings.ToLower(size)
	for _, sku := range c[size] {
		if sku.In(location) {
			return &sku
		}
	}
	for _, sku := range slices.Concat(c[size], c[strings.Replace(size, "_promo", "", 1)]) {
		sku.Zones, sku.RestrictedZones, sku.Restricted = nil, nil, ""
		return &sku
	}
	return nil
}

type skuFile struct {
	Version int   `json:"version"`
	SKUs    []SKU `json:"skus"`
}

// WriteSKUFile writes the format that --azure-sku-file reads.
func WriteSKUFile(w io.Writer, skus []SKU) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(skuFile{Version: skuFileVersion, SKUs: skus})
}

// ReadSKUFile reads what WriteSKUFile wrote, or Azure's own list as `az vm list-skus` prints it.
func ReadSKUFile(path string) ([]SKU, error) {
	data, err := textfile.Read(path, DocumentLimit)
	if err != nil {
		return nil, err
	}
	var found findings
	if err := found.read(Document{Name: path, Data: data}); err != nil {
		return nil, err
	}
	if len(found.skus) == 0 {
		return nil, fmt.Errorf("%s holds no VM size; write it with `cluster-autoscaler skus -o json`", path)
	}
	return found.skus, nil
}

func parseSKUFile(name string, raw any) ([]SKU, error) {
	var file skuFile
	if err := decode(raw, reflect.ValueOf(&file).Elem(), ""); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if file.Version != skuFileVersion {
		return nil, fmt.Errorf("%s has version %d, but this release reads version %d", name, file.Version, skuFileVersion)
	}
	for i := range file.SKUs {
		sku := &file.SKUs[i]
		sku.Name, sku.Location = strings.TrimSpace(sku.Name), strings.ToLower(strings.TrimSpace(sku.Location))
		sku.Architecture = cmp.Or(strings.ToLower(strings.TrimSpace(sku.Architecture)), "amd64")
		if !sku.usable() || sku.Architecture != "amd64" && sku.Architecture != "arm64" {
			return nil, fmt.Errorf("%s: entry %d (%q) needs a name, vCPUs and memoryGiB above 0, and an architecture of amd64 or arm64", name, i+1, sku.Name)
		}
	}
	return file.SKUs, nil
}

// ListSKUs reads the VM sizes of a location from Azure. It takes the account from the
// --cloud-config file and the variables, as Load does, and the location too if none is given.
func ListSKUs(ctx context.Context, configFile, location string, getenv func(string) string, deps Deps) ([]SKU, error) {
	cfg, err := loadAccount(configFile, getenv)
	if err != nil {
		return nil, err
	}
	if location = cmp.Or(arm.RegionName(location), cfg.location); location == "" {
		return nil, errors.New("no location: pass --location, or set LOCATION (location in the --cloud-config file)")
	}
	c, err := newClient(cfg, deps.withDefaults())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, skuTimeout)
	defer cancel()
	skus, failure := c.skus(ctx, location)
	return skus, asError(failure)
}
