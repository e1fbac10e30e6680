package scaleset

import (
	"cmp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/nodetemplate"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
)

type scaleSet = armcompute.VirtualMachineScaleSet

// isolatedSizes refuse a force delete. Azure's refusal covers any that are missing here.
var isolatedSizes = strings.Fields(`e80is_v4 e80ids_v4 e104i_v5 e104is_v5 e104id_v5 e104ids_v5
	m192is_v2 m192ims_v2 m192ids_v2 m192idms_v2 f72s_v2 m128ms`)

// Describe reads Azure's documents of scale sets.
func Describe(sets []*scaleSet) []*backend.Resource {
	return lo.Map(sets, func(set *scaleSet, _ int) *backend.Resource { return describe(set) })
}

func describe(set *scaleSet) *backend.Resource {
	properties, m := lo.FromPtr(set.Properties), modelOf(set)
	capacity, eviction := lo.FromPtr(set.SKU).Capacity, lo.FromPtr(properties.VirtualMachineProfile).EvictionPolicy
	r := &backend.Resource{
		Name: lo.FromPtr(set.Name), ETag: lo.FromPtr(set.Etag), UniqueID: lo.FromPtr(properties.UniqueID), Document: set, Model: m,
		VMSizes: []string{""}, Requested: map[string]int{"": int(lo.FromPtr(capacity))}, ExactCount: true,
		Succeeded:      arm.Is(properties.ProvisioningState, "Succeeded"),
		Failed:         arm.Is(properties.ProvisioningState, "Failed", "Canceled"),
		EvictsInPlace:  m.Spot && !arm.Is(eviction, "Delete"),
		CanForceDelete: properties.HostGroup == nil && !slices.Contains(isolatedSizes, strings.TrimPrefix(strings.ToLower(m.VMSize), "standard_")),
	}
	if capacity == nil {
		r.Unsupported = arm.Errorf(cloud.Invalid, "scale set %s has no capacity to set", r.Name)
	}
	return r
}

func modelOf(set *scaleSet) nodetemplate.Model {
	properties := lo.FromPtr(set.Properties)
	profile := lo.FromPtr(properties.VirtualMachineProfile)
	disk := lo.FromPtr(lo.FromPtr(profile.StorageProfile).OSDisk)
	m := nodetemplate.Model{
		Kind:          lo.Ternary(arm.Is(properties.OrchestrationMode, "Flexible"), cloud.FlexibleScaleSet, cloud.UniformScaleSet),
		AzureID:       arm.ComputePath(lo.FromPtr(set.ID)) + "/virtualMachineScaleSets/" + lo.FromPtr(set.Name),
		Location:      arm.RegionName(lo.FromPtr(set.Location)),
		VMSize:        lo.FromPtr(lo.FromPtr(set.SKU).Name),
		Zones:         slices.Sorted(slices.Values(lo.FromSlicePtr(lo.Compact(set.Zones)))),
		Spot:          arm.Is(profile.Priority, "Spot", "Low"),
		Windows:       lo.FromPtr(profile.OSProfile).WindowsConfiguration != nil || arm.Is(disk.OSType, "Windows"),
		Tags:          arm.TagsOf(set.Tags),
		VCPUs:         int(lo.FromPtr(lo.FromPtr(lo.FromPtr(profile.HardwareProfile).VMSizeProperties).VCPUsAvailable)),
		OSDiskGB:      int(lo.FromPtr(disk.DiskSizeGB)),
		EphemeralDisk: arm.Is(lo.FromPtr(disk.DiffDiskSettings).Option, "Local"),
		OSDiskOnNVMe:  arm.Is(lo.FromPtr(disk.DiffDiskSettings).Placement, "NvmeDisk"),
		StorageTier:   string(lo.FromPtr(lo.FromPtr(disk.ManagedDisk).StorageAccountType)),
		OSDiskOnTemp:  arm.Is(lo.FromPtr(disk.DiffDiskSettings).Placement, "ResourceDisk"),
		Confidential:  arm.Is(lo.FromPtr(profile.SecurityProfile).SecurityType, "ConfidentialVM"),
		Overprovision: lo.FromPtr(properties.Overprovision),

		HybridBenefit:       arm.Is(profile.LicenseType, "Windows_Server"),
		PriorityMix:         properties.PriorityMixPolicy != nil,
		CapacityReservation: lo.FromPtr(profile.CapacityReservation).CapacityReservationGroup != nil,
		MaxSpotPrice:        lo.FromPtr(lo.FromPtr(profile.BillingProfile).MaxPrice),
	}
	for _, size := range lo.Compact(lo.FromPtr(properties.SKUProfile).VMSizes) {
		m.Mix = append(m.Mix, lo.FromPtr(size.Name))
	}
	if arm.Is(&m.VMSize, sku.Mix) || len(m.Mix) > 0 {
		m.VMSize = sku.Mix
	}
	m.PoolName, m.AKS = m.Tags.PoolName()
	m.KubeletIdentity, _ = m.Tags.Get("aks-managed-kubeletIdentityClientID")
	orchestrator, _ := m.Tags.Get("aks-managed-orchestrator")
	_, m.KubernetesVersion, _ = strings.Cut(orchestrator, ":")
	// With classic Azure CNI, AKS reserves one address for the node and one for each pod.
	for _, nic := range lo.Compact(lo.FromPtr(profile.NetworkProfile).NetworkInterfaceConfigurations) {
		addresses := lo.Compact(lo.FromPtr(nic.Properties).IPConfigurations)
		if m.AKS && len(addresses) > 10 {
			m.MaxPods = len(addresses) - 1
		}
		for _, address := range addresses {
			m.SubnetID = cmp.Or(m.SubnetID, lo.FromPtr(lo.FromPtr(lo.FromPtr(address.Properties).Subnet).ID))
		}
	}
	return m
}

func uniformInstances(r *backend.Resource, vms []*arm.VM) []backend.Instance {
	return lo.Map(vms, func(vm *arm.VM, _ int) backend.Instance {
		instance := backend.NewInstance(vm, r.Name, r.Model.Location)
		// The ID is built from the set's, because that of a deleting instance can be empty.
		instance.Name = cmp.Or(vm.InstanceID, vm.ID[strings.LastIndexByte(vm.ID, '/')+1:])
		instance.ProviderID = "azure://" + r.Model.AzureID + "/virtualMachines/" + instance.Name
		return instance
	})
}

func flexibleInstances(r *backend.Resource, vms []*arm.VM) []backend.Instance {
	return lo.Map(vms, func(vm *arm.VM, _ int) backend.Instance { return backend.NewInstance(vm, r.Name, vm.Location) })
}
