// Package nodetemplate builds a node group's template nodes from its configuration in Azure.
package nodetemplate

import (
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
	SKU               *sku.SKU
	Zones             []string
	Spot, Windows     bool
	Tags              arm.Tags
	// VCPUs is set when the node group cuts down the cores of its size.
	VCPUs, MaxPods, OSDiskGB    int
	EphemeralDisk, OSDiskOnNVMe bool
	StorageTier                 string

	// AKS is true if AKS runs the kubelet. Other tools name their pools too.
	AKS      bool
	PoolName string
	Pool     PoolSettings
}

// PoolSettings are the parts of a model that only an AKS agent pool knows.
type PoolSettings struct {
	Mode, OSSKU string
	FIPS        bool
	Labels      map[string]string
	Taints      []string
}
