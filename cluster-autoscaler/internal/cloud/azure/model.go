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
)

const aksPoolTag = "aks-managed-poolName"

// model is all that a group's configuration says about its machines. A template is rebuilt
// only when its model changes.
type model struct {
	kind              cloud.Kind
	azureID, location string
	size              string
	sku               *SKU
	zones             []string
	spot, windows     bool
	tags              arm.Tags
	// vCPUs is set when the group cuts down the cores of its size.
	vCPUs, maxPods, osDiskGB    int
	ephemeralDisk, osDiskOnNVMe bool
	storageTier                 string

	// aks is true if AKS runs the kubelet. Other tools name their pools too.
	aks         bool
	pool        string
	mode, osSKU string
	fips        bool
	labels      map[string]string
	taints      []string
}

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

func scaleSetModel(set *scaleSet, pools map[string]*agentPool) model {
	profile := profileOf(set)
	disk := lo.FromPtr(lo.FromPtr(profile.StorageProfile).OSDisk)
	m := model{
		kind:          kindOf(set),
		azureID:       arm.ComputePath(lo.FromPtr(set.ID)) + "/virtualMachineScaleSets/" + lo.FromPtr(set.Name),
		location:      arm.RegionName(lo.FromPtr(set.Location)),
		size:          lo.FromPtr(lo.FromPtr(set.SKU).Name),
		zones:         slices.Sorted(slices.Values(lo.FromSlicePtr(lo.Compact(set.Zones)))),
		spot:          isSpot(string(lo.FromPtr(profile.Priority))),
		windows:       lo.FromPtr(profile.OSProfile).WindowsConfiguration != nil || strings.EqualFold(string(lo.FromPtr(disk.OSType)), "Windows"),
		tags:          arm.TagsOf(set.Tags),
		vCPUs:         int(lo.FromPtr(lo.FromPtr(lo.FromPtr(profile.HardwareProfile).VMSizeProperties).VCPUsAvailable)),
		osDiskGB:      int(lo.FromPtr(disk.DiskSizeGB)),
		ephemeralDisk: strings.EqualFold(string(lo.FromPtr(lo.FromPtr(disk.DiffDiskSettings).Option)), "Local"),
		osDiskOnNVMe:  strings.EqualFold(string(lo.FromPtr(lo.FromPtr(disk.DiffDiskSettings).Placement)), "NvmeDisk"),
		storageTier:   string(lo.FromPtr(lo.FromPtr(disk.ManagedDisk).StorageAccountType)),
	}
	m.pool, m.aks = poolNameOf(m.tags)
	if !m.aks {
		return m
	}
	// With classic Azure CNI, AKS reserves one address for the node and one for each pod.
	for _, nic := range lo.Compact(lo.FromPtr(profile.NetworkProfile).NetworkInterfaceConfigurations) {
		if addresses := len(lo.FromPtr(nic.Properties).IPConfigurations); addresses > 10 {
			m.maxPods = addresses - 1
		}
	}
	if pool := pools[strings.ToLower(m.pool)]; pool != nil {
		m.addKubelet(pool)
	}
	return m
}

func poolNameOf(t arm.Tags) (name string, byAKS bool) {
	if name, byAKS = t.Get(aksPoolTag); !byAKS {
		name, _ = t.Get("poolName")
	}
	return name, byAKS
}

func poolModel(pool *agentPool, size, location string) model {
	properties := lo.FromPtr(pool.Properties)
	m := model{
		kind:          cloud.VMsPool,
		azureID:       strings.ToLower(lo.FromPtr(pool.ID)),
		location:      location,
		size:          size,
		zones:         slices.Sorted(slices.Values(lo.FromSlicePtr(lo.Compact(properties.AvailabilityZones)))),
		spot:          isSpot(string(lo.FromPtr(properties.ScaleSetPriority))),
		windows:       strings.EqualFold(string(lo.FromPtr(properties.OSType)), "Windows"),
		tags:          arm.TagsOf(properties.Tags),
		osDiskGB:      int(lo.FromPtr(properties.OSDiskSizeGB)),
		ephemeralDisk: strings.EqualFold(string(lo.FromPtr(properties.OSDiskType)), "Ephemeral"),
		aks:           true,
		pool:          lo.FromPtr(pool.Name),
	}
	// A pool does not say where its ephemeral OS disk lives, so the NVMe may not be free.
	m.osDiskOnNVMe = m.ephemeralDisk
	for _, profile := range scaleProfiles(pool) {
		if strings.EqualFold(lo.FromPtr(profile.Size), size) {
			m.size = lo.FromPtr(profile.Size)
		}
	}
	m.addKubelet(pool)
	return m
}

func (m *model) addKubelet(pool *agentPool) {
	properties := lo.FromPtr(pool.Properties)
	m.maxPods = cmp.Or(int(lo.FromPtr(properties.MaxPods)), m.maxPods)
	m.mode, m.osSKU, m.fips = strings.ToLower(string(lo.FromPtr(properties.Mode))), string(lo.FromPtr(properties.OSSKU)), lo.FromPtr(properties.EnableFIPS)
	m.labels, m.taints = arm.TagsOf(properties.NodeLabels), lo.FromSlicePtr(lo.Compact(properties.NodeTaints))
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
