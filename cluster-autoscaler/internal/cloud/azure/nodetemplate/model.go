// Package nodetemplate builds a node group's template nodes from its configuration in Azure.
package nodetemplate

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
)

// Model is all that a node group's configuration says about its instances. A template is rebuilt
// only when its model changes.
type Model struct {
	Kind              cloud.Kind
	AzureID, Location string
	VMSize            string
	// Mix names the sizes that Azure picks from, if there are several. SKU then has the least of
	// each figure, and Largest the most. SKU is nil if a size is unknown.
	Mix           []string
	SKU, Largest  *sku.SKU
	Zones         []string
	Spot, Windows bool
	Tags          arm.Tags
	// VCPUs is set when the node group cuts down the cores of its size.
	VCPUs, MaxPods, OSDiskGB int
	// An ephemeral OS disk may take room on the NVMe disks or on the temporary one.
	EphemeralDisk, OSDiskOnNVMe, OSDiskOnTemp bool
	StorageTier, SubnetID                     string
	Confidential, Overprovision               bool
	// HybridBenefit is set if a Windows VM brings its own licence, and PriorityMix if some VMs of a Spot scale set are regular.
	HybridBenefit, PriorityMix, CapacityReservation bool
	// MaxSpotPrice is in dollars for an hour. It is no limit unless it is above 0.
	MaxSpotPrice float64

	// FlagLabels and FlagTaints come from --nodes. Each replaces the tags of its kind.
	FlagLabels map[string]string
	FlagTaints []corev1.Taint

	// AKS is true if AKS runs the kubelet. Other tools name their pools too.
	AKS                                      bool
	PoolName, ResourceGroup, KubeletIdentity string
	// KubernetesVersion is that of the next node, such as "1.35.2", if it is known.
	KubernetesVersion string
	// Pool is nil if the agent pool has not been read.
	Pool *PoolSettings
}

// PoolSettings are the parts of a model that only an AKS agent pool knows.
type PoolSettings struct {
	Mode, OSSKU, NodeImageVersion, WorkloadRuntime, LocalDNS, MIGProfile string
	FIPS, KubeletOnTempDisk, Deallocates                                 bool
	Labels                                                               map[string]string
	Taints                                                               []string
}

// FindSKUs looks up the size, or each of the mix.
func (m *Model) FindSKUs(find func(size string) *sku.SKU) {
	if len(m.Mix) == 0 {
		m.SKU = find(m.VMSize)
	} else if sizes := lo.Map(m.Mix, func(size string, _ int) *sku.SKU { return find(size) }); !slices.Contains(sizes, nil) {
		least, most := sku.Bounds(lo.FromSlicePtr(sizes))
		m.SKU, m.Largest = &least, &most
	}
}

// Sizes returns the VM sizes that the node group's next VM can have.
func (m Model) Sizes() []string { return lo.CoalesceSliceOrEmpty(m.Mix, []string{m.VMSize}) }

// olderThan reports whether the next node is known to be of a Kubernetes minor before that one.
func (m Model) olderThan(minor uint) bool {
	known, err := version.ParseGeneric(m.KubernetesVersion)
	return err == nil && known.Minor() < minor
}
