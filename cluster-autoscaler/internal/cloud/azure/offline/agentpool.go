package offline

import (
	"cmp"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

// decodeAgentPool also reads what az renames, and what only other API versions show. It says each
// of those in a field that the SDK has.
func decodeAgentPool(raw any, pool *armcontainerservice.AgentPool) error {
	var other struct {
		Properties struct {
			TypePropertiesType       *armcontainerservice.AgentPoolType
			VirtualMachinesProfile   struct{ Scale struct{ Autoscale *struct{} } }
			ArtifactStreamingProfile struct{ Enabled bool }
			GPUProfile               struct{ Nvidia struct{ MIGStrategy string } }
		}
	}
	if err := cmp.Or(decode(raw, pool), decode(raw, &other)); err != nil || pool.Properties == nil {
		return err
	}
	properties, extra := pool.Properties, &other.Properties
	properties.Type = cmp.Or(extra.TypePropertiesType, properties.Type)
	if extra.VirtualMachinesProfile.Scale.Autoscale != nil {
		properties.Type, properties.EnableAutoScaling = new(armcontainerservice.AgentPoolTypeVirtualMachines), new(true)
	}
	if extra.ArtifactStreamingProfile.Enabled {
		properties.NodeLabels = lo.Assign(properties.NodeLabels, map[string]*string{"kubernetes.azure.com/artifactstreaming-enabled": new("true")})
	}
	if arm.Is(&extra.GPUProfile.Nvidia.MIGStrategy, "Mixed") {
		properties.NodeLabels = lo.Assign(properties.NodeLabels, map[string]*string{"nvidia.com/mig.strategy": new("mixed")})
	}
	return nil
}
