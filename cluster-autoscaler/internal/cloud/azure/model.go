package azure

import (
	"cmp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v8"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/nodetemplate"
)

const aksPoolTag = "aks-managed-poolName"

func kindOf(set *scaleSet) cloud.Kind {
	if strings.EqualFold(string(lo.FromPtr(lo.FromPtr(set.Properties).OrchestrationMode)), "Flexible") {
		return cloud.FlexibleScaleSet
	}
	return cloud.UniformScaleSet
}

func profileOf(set *scaleSet) armcompute.VirtualMachineScaleSetVMProfile {
	return lo.FromPtr(lo.FromPtr(set.Properties).VirtualMachineProfile)
}

func isSpot(priority string) bool {
	return strings.EqualFold(priority, "Spot") || strings.EqualFold(priority, "Low")
}

func scaleSetModel(set *scaleSet, pools map[string]*agentPool) nodetemplate.Model {
	profile := profileOf(set)
	disk := lo.FromPtr(lo.FromPtr(profile.StorageProfile).OSDisk)
	m := nodetemplate.Model{
		Kind:          kindOf(set),
		AzureID:       arm.ComputePath(lo.FromPtr(set.ID)) + "/virtualMachineScaleSets/" + lo.FromPtr(set.Name),
		Location:      arm.RegionName(lo.FromPtr(set.Location)),
		VMSize:        lo.FromPtr(lo.FromPtr(set.SKU).Name),
		Zones:         slices.Sorted(slices.Values(lo.FromSlicePtr(lo.Compact(set.Zones)))),
		Spot:          isSpot(string(lo.FromPtr(profile.Priority))),
		Windows:       lo.FromPtr(profile.OSProfile).WindowsConfiguration != nil || strings.EqualFold(string(lo.FromPtr(disk.OSType)), "Windows"),
		Tags:          arm.TagsOf(set.Tags),
		VCPUs:         int(lo.FromPtr(lo.FromPtr(lo.FromPtr(profile.HardwareProfile).VMSizeProperties).VCPUsAvailable)),
		OSDiskGB:      int(lo.FromPtr(disk.DiskSizeGB)),
		EphemeralDisk: strings.EqualFold(string(lo.FromPtr(lo.FromPtr(disk.DiffDiskSettings).Option)), "Local"),
		OSDiskOnNVMe:  strings.EqualFold(string(lo.FromPtr(lo.FromPtr(disk.DiffDiskSettings).Placement)), "NvmeDisk"),
		StorageTier:   string(lo.FromPtr(lo.FromPtr(disk.ManagedDisk).StorageAccountType)),
	}
	m.PoolName, m.AKS = poolNameOf(m.Tags)
	if !m.AKS {
		return m
	}
	// With classic Azure CNI, AKS reserves one address for the node and one for each pod.
	for _, nic := range lo.Compact(lo.FromPtr(profile.NetworkProfile).NetworkInterfaceConfigurations) {
		if addresses := len(lo.FromPtr(nic.Properties).IPConfigurations); addresses > 10 {
			m.MaxPods = addresses - 1
		}
	}
	if pool := pools[strings.ToLower(m.PoolName)]; pool != nil {
		addKubelet(&m, pool)
	}
	return m
}

func poolNameOf(t arm.Tags) (name string, byAKS bool) {
	if name, byAKS = t.Get(aksPoolTag); !byAKS {
		name, _ = t.Get("poolName")
	}
	return name, byAKS
}

func poolModel(pool *agentPool, size, location string) nodetemplate.Model {
	properties := lo.FromPtr(pool.Properties)
	m := nodetemplate.Model{
		Kind:          cloud.VMsPool,
		AzureID:       strings.ToLower(lo.FromPtr(pool.ID)),
		Location:      location,
		VMSize:        size,
		Zones:         slices.Sorted(slices.Values(lo.FromSlicePtr(lo.Compact(properties.AvailabilityZones)))),
		Spot:          isSpot(string(lo.FromPtr(properties.ScaleSetPriority))),
		Windows:       strings.EqualFold(string(lo.FromPtr(properties.OSType)), "Windows"),
		Tags:          arm.TagsOf(properties.Tags),
		OSDiskGB:      int(lo.FromPtr(properties.OSDiskSizeGB)),
		EphemeralDisk: strings.EqualFold(string(lo.FromPtr(properties.OSDiskType)), "Ephemeral"),
		AKS:           true,
		PoolName:      lo.FromPtr(pool.Name),
	}
	// A pool does not say where its ephemeral OS disk lives, so the NVMe may not be free.
	m.OSDiskOnNVMe = m.EphemeralDisk
	for _, profile := range scaleProfiles(pool) {
		if strings.EqualFold(lo.FromPtr(profile.Size), size) {
			m.VMSize = lo.FromPtr(profile.Size)
		}
	}
	addKubelet(&m, pool)
	return m
}

func addKubelet(m *nodetemplate.Model, pool *agentPool) {
	properties := lo.FromPtr(pool.Properties)
	m.MaxPods = cmp.Or(int(lo.FromPtr(properties.MaxPods)), m.MaxPods)
	m.Pool.Mode, m.Pool.OSSKU, m.Pool.FIPS = strings.ToLower(string(lo.FromPtr(properties.Mode))), string(lo.FromPtr(properties.OSSKU)), lo.FromPtr(properties.EnableFIPS)
	m.Pool.Labels, m.Pool.Taints = arm.TagsOf(properties.NodeLabels), lo.FromSlicePtr(lo.Compact(properties.NodeTaints))
}

func scaleOf(pool *agentPool) armcontainerservice.ScaleProfile {
	return lo.FromPtr(lo.FromPtr(lo.FromPtr(pool.Properties).VirtualMachinesProfile).Scale)
}

func scaleProfiles(pool *agentPool) []*armcontainerservice.ManualScaleProfile {
	return lo.Compact(scaleOf(pool).Manual)
}

func isVMsPool(pool *agentPool) bool {
	return lo.FromPtr(lo.FromPtr(pool.Properties).Type) == armcontainerservice.AgentPoolTypeVirtualMachines || len(scaleProfiles(pool)) > 0
}
