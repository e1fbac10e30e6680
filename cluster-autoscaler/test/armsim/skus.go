package armsim

import (
	"strconv"
	"strings"
)

// SKU is a VM size.
type SKU struct {
	Name   string
	Family string
	VCPUs  int
	// VCPUsAvailable is set on constrained sizes.
	VCPUsAvailable int
	MemoryGiB      float64
	GPUs           int
	Arm64          bool
	MaxDataDisks   int
	NVMeMiB        int
	TempDiskMiB    int
	// NoSpot sizes cannot be had as Spot VMs.
	NoSpot bool
	// Restricted sizes cannot be created here; RestrictedZones bars only those zones.
	Restricted      bool
	RestrictedZones []string
	// Isolated sizes refuse a force delete.
	Isolated bool
	// Unlisted sizes can be created but are missing from the SKU list.
	Unlisted bool
}

// DefaultSKUs returns a few real sizes, with their published figures.
func DefaultSKUs() []SKU {
	return []SKU{
		{Name: "Standard_D2s_v3", Family: "standardDSv3Family", VCPUs: 2, MemoryGiB: 8, MaxDataDisks: 4},
		{Name: "Standard_D4s_v3", Family: "standardDSv3Family", VCPUs: 4, MemoryGiB: 16, MaxDataDisks: 8},
		{Name: "Standard_D8s_v3", Family: "standardDSv3Family", VCPUs: 8, MemoryGiB: 32, MaxDataDisks: 16},
		{Name: "Standard_D16s_v3", Family: "standardDSv3Family", VCPUs: 16, MemoryGiB: 64, MaxDataDisks: 32},
		{Name: "Standard_D32s_v3", Family: "standardDSv3Family", VCPUs: 32, MemoryGiB: 128, MaxDataDisks: 32},
		{Name: "Standard_DS1_v2", Family: "standardDSv2Family", VCPUs: 1, MemoryGiB: 3.5, MaxDataDisks: 4},
		{Name: "Standard_E4s_v3", Family: "standardESv3Family", VCPUs: 4, MemoryGiB: 32, MaxDataDisks: 8},
		{Name: "Standard_E8-4s_v3", Family: "standardESv3Family", VCPUs: 8, VCPUsAvailable: 4, MemoryGiB: 64, MaxDataDisks: 16},
		{Name: "Standard_F72s_v2", Family: "standardFSv2Family", VCPUs: 72, MemoryGiB: 144, MaxDataDisks: 32, Isolated: true},
		{Name: "Standard_L8s_v3", Family: "standardLSv3Family", VCPUs: 8, MemoryGiB: 64, MaxDataDisks: 16, NVMeMiB: 1831420},
		{Name: "Standard_NC6s_v3", Family: "standardNCSv3Family", VCPUs: 6, MemoryGiB: 112, GPUs: 1, MaxDataDisks: 12},
		{Name: "Standard_D4ps_v5", Family: "standardDPSv5Family", VCPUs: 4, MemoryGiB: 16, Arm64: true, MaxDataDisks: 8},
	}
}

// AddSKU adds a size, or replaces the one of that name.
func (s *Sim) AddSKU(sku SKU) {
	defer s.lock()()
	if known := s.sku(sku.Name); known != nil {
		*known = sku
		return
	}
	s.opts.SKUs = append(s.opts.SKUs, sku)
}

func (s *Sim) sku(name string) *SKU {
	for i := range s.opts.SKUs {
		if strings.EqualFold(s.opts.SKUs[i].Name, name) {
			return &s.opts.SKUs[i]
		}
	}
	return nil
}

func (s *Sim) listSKUs(r *request) response {
	var items []any
	if filter := r.URL.Query().Get("$filter"); filter == "" || strings.EqualFold(filter, "location eq '"+s.opts.Location+"'") {
		items = append(items, object{"resourceType": "disks", "name": "Premium_LRS", "locations": []string{s.opts.Location}})
		for _, sku := range s.opts.SKUs {
			if !sku.Unlisted {
				items = append(items, s.skuDocument(sku))
			}
		}
	}
	return page(s, r, items, func(item any) any { return item })
}

func (s *Sim) skuDocument(sku SKU) object {
	var capabilities []object
	add := func(name, value string) {
		if value != "0" {
			capabilities = append(capabilities, object{"name": name, "value": value})
		}
	}
	add("vCPUs", strconv.Itoa(sku.VCPUs))
	add("vCPUsAvailable", strconv.Itoa(sku.VCPUsAvailable))
	add("MemoryGB", strconv.FormatFloat(sku.MemoryGiB, 'g', -1, 64))
	add("GPUs", strconv.Itoa(sku.GPUs))
	add("MaxDataDiskCount", strconv.Itoa(sku.MaxDataDisks))
	add("NvmeDiskSizeInMiB", strconv.Itoa(sku.NVMeMiB))
	add("MaxResourceVolumeMB", strconv.Itoa(sku.TempDiskMiB))
	add("PremiumIO", "True")
	add("LowPriorityCapable", choose(sku.NoSpot, "False", "True"))
	add("CpuArchitectureType", choose(sku.Arm64, "Arm64", "x64"))

	here := []string{s.opts.Location}
	restrictions := []object{}
	restrict := func(kind string, info object) {
		restrictions = append(restrictions, object{"type": kind, "values": here, "restrictionInfo": info, "reasonCode": "NotAvailableForSubscription"})
	}
	if sku.Restricted {
		restrict("Location", object{"locations": here})
	}
	if len(sku.RestrictedZones) > 0 {
		restrict("Zone", object{"locations": here, "zones": sku.RestrictedZones})
	}
	return object{
		"resourceType": "virtualMachines", "name": sku.Name, "tier": "Standard", "family": sku.Family, "locations": here,
		"locationInfo": []object{{"location": s.opts.Location, "zones": []string{"2", "3", "1"}}},
		"capabilities": capabilities, "restrictions": restrictions,
	}
}
