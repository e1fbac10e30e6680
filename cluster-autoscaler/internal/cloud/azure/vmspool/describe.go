package vmspool

import (
	"cmp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/nodetemplate"
)

type agentPool = armcontainerservice.AgentPool

// Describe reads Azure's documents of agent pools.
func Describe(pools []*agentPool) []*backend.Resource {
	return lo.Map(pools, func(pool *agentPool, _ int) *backend.Resource { return describe(pool) })
}

func describe(pool *agentPool) *backend.Resource {
	properties := lo.FromPtr(pool.Properties)
	r := &backend.Resource{
		Name: lo.FromPtr(pool.Name), ETag: lo.FromPtr(properties.ETag), Document: pool, Model: modelOf(pool),
		Requested: map[string]int{}, Existing: map[string]int{}, Exclusive: true, SharedInstanceList: true,
		State:     lo.FromPtr(properties.ProvisioningState),
		Succeeded: arm.Is(properties.ProvisioningState, "Succeeded"),
		Failed:    arm.Is(properties.ProvisioningState, "Failed"),
		Busy:      !arm.Is(properties.ProvisioningState, "Succeeded", "Failed", "Canceled", ""),
	}
	for _, profile := range lo.Compact(scaleOf(pool).Manual) {
		r.Requested[strings.ToLower(lo.FromPtr(profile.Size))] += int(lo.FromPtr(profile.Count))
		if size := lo.FromPtr(profile.Size); size != "" {
			r.VMSizes = append(r.VMSizes, size)
		}
	}
	for _, status := range lo.Compact(properties.VirtualMachineNodesStatus) {
		r.Existing[strings.ToLower(lo.FromPtr(status.Size))] += int(lo.FromPtr(status.Count))
	}
	switch {
	case !IsVMsPool(pool):
		r.Unsupported = arm.Errorf(cloud.Invalid, "agent pool %s is not a VMs pool: name its scale set instead", r.Name)
	case len(r.VMSizes) == 0:
		// This API version does not show a scale profile of AKS's own autoscaler.
		r.Unsupported = arm.Errorf(cloud.Invalid, "AKS's own autoscaler scales agent pool %s: give it manual scale profiles", r.Name)
	}
	switch {
	case lo.FromPtr(properties.EnableAutoScaling):
		r.LeftToAKS = arm.Errorf(cloud.Invalid, "AKS's own autoscaler scales agent pool %s: turn it off with `az aks nodepool update --disable-cluster-autoscaler`", r.Name)
	case arm.Is(&r.State, "Stopping", "Starting"):
		r.LeftToAKS = arm.Errorf(cloud.Invalid, "agent pool %s is %s", r.Name, r.State)
	case arm.Is(lo.FromPtr(properties.PowerState).Code, "Stopped"):
		r.LeftToAKS = arm.Errorf(cloud.Invalid, "agent pool %s is Stopped: start it with `az aks nodepool start`", r.Name)
	}
	return r
}

func modelOf(pool *agentPool) nodetemplate.Model {
	properties := lo.FromPtr(pool.Properties)
	return nodetemplate.Model{
		Kind:          cloud.VMsPool,
		AzureID:       strings.ToLower(lo.FromPtr(pool.ID)),
		Zones:         slices.Sorted(slices.Values(lo.FromSlicePtr(lo.Compact(properties.AvailabilityZones)))),
		Spot:          arm.Is(properties.ScaleSetPriority, "Spot", "Low"),
		Windows:       arm.Is(properties.OSType, "Windows"),
		Tags:          arm.TagsOf(properties.Tags),
		MaxPods:       int(lo.FromPtr(properties.MaxPods)),
		OSDiskGB:      int(lo.FromPtr(properties.OSDiskSizeGB)),
		EphemeralDisk: arm.Is(properties.OSDiskType, "Ephemeral"),
		// A pool does not say where its ephemeral OS disk lives, so no local disk is sure to be free.
		OSDiskOnNVMe:      arm.Is(properties.OSDiskType, "Ephemeral"),
		OSDiskOnTemp:      arm.Is(properties.OSDiskType, "Ephemeral"),
		SubnetID:          lo.FromPtr(properties.VnetSubnetID),
		AKS:               true,
		PoolName:          lo.FromPtr(pool.Name),
		KubernetesVersion: cmp.Or(lo.FromPtr(properties.OrchestratorVersion), lo.FromPtr(properties.CurrentOrchestratorVersion)),

		CapacityReservation: lo.FromPtr(properties.CapacityReservationGroupID) != "",
		MaxSpotPrice:        float64(lo.FromPtr(properties.SpotMaxPrice)),
		Pool: &nodetemplate.PoolSettings{
			Mode:              strings.ToLower(string(lo.FromPtr(properties.Mode))),
			OSSKU:             string(lo.FromPtr(properties.OSSKU)),
			NodeImageVersion:  lo.FromPtr(properties.NodeImageVersion),
			WorkloadRuntime:   string(lo.FromPtr(properties.WorkloadRuntime)),
			LocalDNS:          localDNSState(lo.FromPtr(properties.LocalDNSProfile)),
			MIGProfile:        string(lo.FromPtr(properties.GpuInstanceProfile)),
			FIPS:              lo.FromPtr(properties.EnableFIPS),
			KubeletOnTempDisk: arm.Is(properties.KubeletDiskType, "Temporary"),
			Deallocates:       arm.Is(properties.ScaleDownMode, "Deallocate"),
			Labels:            arm.TagsOf(properties.NodeLabels),
			Taints:            lo.FromSlicePtr(lo.Compact(properties.NodeTaints)),
		},
	}
}

// localDNSState is "" if AKS has yet to say what the mode Preferred comes to.
func localDNSState(profile armcontainerservice.LocalDNSProfile) string {
	if profile.State != nil || arm.Is(profile.Mode, "Preferred") {
		return strings.ToLower(string(lo.FromPtr(profile.State)))
	}
	return lo.Ternary(arm.Is(profile.Mode, "Required"), "enabled", "disabled")
}

func scaleOf(pool *agentPool) armcontainerservice.ScaleProfile {
	return lo.FromPtr(lo.FromPtr(lo.FromPtr(pool.Properties).VirtualMachinesProfile).Scale)
}

// IsVMsPool tells a VMs pool from an agent pool that is backed by a scale set.
func IsVMsPool(pool *agentPool) bool {
	return lo.FromPtr(lo.FromPtr(pool.Properties).Type) == armcontainerservice.AgentPoolTypeVirtualMachines || len(lo.Compact(scaleOf(pool).Manual)) > 0
}
