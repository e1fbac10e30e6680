package azure_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/offline"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

const aks = "kubernetes.azure.com/"

// templateFrom returns the template of an AKS scale set with these fields, whose agent pool has those.
func templateFrom(t *testing.T, size, setFields, poolFields string) (cloud.Template, *corev1.Node) {
	t.Helper()
	groups, _, err := azure.FromDocuments(options.Cloud{Nodes: []string{"0:9:a"}}, []offline.Document{{Data: fmt.Appendf(nil, `
		{"id": "/subscriptions/0/resourceGroups/MC_Shop(1)/providers/Microsoft.Compute/virtualMachineScaleSets/a", "name": "a", "location": "eastus",
		 "sku": {"name": %q, "capacity": 0}, "tags": {"aks-managed-poolName": "p"}, "virtualMachineProfile": {"storageProfile": {"osDisk": {"diskSizeGb": 128}}} %s}
		{"type": "Microsoft.ContainerService/managedClusters/agentPools", "name": "p", "typePropertiesType": "VirtualMachineScaleSets" %s}
		{"version": 1, "skus": [
			{"name": "Standard_D2s_v3", "vCPUs": 2, "memoryGiB": 8}, {"name": "Standard_F8s_v2", "vCPUs": 8, "memoryGiB": 16, "maxDataDisks": 16},
			{"name": "Standard_E4s_v3", "vCPUs": 4, "memoryGiB": 32, "maxDataDisks": 8},
			{"name": "Standard_ND96asr_v4", "vCPUs": 96, "memoryGiB": 900, "gpus": 8}, {"name": "Standard_NC24ads_A100_v4", "vCPUs": 24, "memoryGiB": 220, "gpus": 1},
			{"name": "Standard_ND96isr_MI300X_v5", "vCPUs": 96, "memoryGiB": 1850, "gpus": 8}]}`, size, setFields, poolFields)}})
	require.NoError(t, err)
	return groups[0].Template, groups[0].Template.Nodes[0]
}

func withTags(pairs ...string) string {
	text := `, "tags": {"aks-managed-poolName": "p"`
	for pair := range slices.Chunk(pairs, 2) {
		text += fmt.Sprintf(", %q: %q", pair[0], pair[1])
	}
	return text + "}"
}

func TestLabelsThatTheSimulatorDoesNotGive(t *testing.T) {
	const subnet = "/subscriptions/s1/resourceGroups/nets/providers/Microsoft.Network/virtualNetworks/hub/subnets/nodes"
	inGroup := func(name string) string {
		return `, "id": "/subscriptions/0/resourceGroups/` + name + `/providers/Microsoft.Compute/virtualMachineScaleSets/a"`
	}
	for _, test := range []struct {
		size, set, pool string
		want            variables
	}{
		{d2, "", "", variables{aks + "cluster": "MC_Shop-1-z"}},
		{d2, inGroup(strings.Repeat("a", 62) + "_cut"), "", variables{aks + "cluster": strings.Repeat("a", 62) + "z"}},
		{d2, "", `, "workloadRuntime": "KataMshvVmIsolation"`, variables{aks + "kata-mshv-vm-isolation": "true"}},
		{d2, "", `, "artifactStreamingProfile": {"enabled": true}`, variables{aks + "artifactstreaming-enabled": "true"}},
		{d2, withTags("aks-managed-orchestrator", "Kubernetes:1.31.2"), `, "osSku": "AzureLinux"`, variables{aks + "os-sku-effective": "AzureLinux2"}},
		{d2, `, "virtualMachineProfile": {"securityProfile": {"securityType": "ConfidentialVM"}}`, "", variables{aks + "security-type": "ConfidentialVM"}},
		{d2, `, "virtualMachineProfile": {"storageProfile": {"osDisk": {"osType": "Windows"}}}`, `, "osSku": "Windows2025"`, variables{corev1.LabelWindowsBuild: "10.0.26100"}},
		{d2, "", `, "vnetSubnetId": "` + subnet + `"`, variables{aks + "network-name": "hub", aks + "network-subnet": "nodes", aks + "network-resourcegroup": "nets", aks + "network-subscription": "s1"}},
		{"Standard_ND96isr_MI300X_v5", "", "", variables{aks + "accelerator": "amd", "accelerator": "amd"}},
	} {
		_, node := templateFrom(t, test.size, test.set, test.pool)
		assert.Subset(t, node.Labels, test.want)
	}
}

func TestPredictionsAreJustUnderWhatRealNodesOffer(t *testing.T) {
	_, node := templateFrom(t, d2, "", `, "maxPods": 250`)
	for name, real := range map[corev1.ResourceName]int64{corev1.ResourceMemory: 5930492 << 10, corev1.ResourceEphemeralStorage: 119703055367} {
		predicted := node.Status.Allocatable[name]
		assert.LessOrEqual(t, predicted.Value(), real, name)
		assert.InEpsilon(t, real, predicted.Value(), 0.025, name)
	}
}

func TestMIG(t *testing.T) {
	const forty, eighty, mixed = "Standard_ND96asr_v4", "Standard_NC24ads_A100_v4", `, "gpuProfile": {"nvidia": {"migStrategy": "Mixed"}}`
	for _, test := range []struct{ size, set, pool, want string }{
		{forty, "", `, "gpuInstanceProfile": "MIG2g"`, "24 nvidia.com/gpu"},
		{forty, "", `, "gpuInstanceProfile": "MIG4g"`, "8 nvidia.com/gpu"},
		{forty, "", `, "gpuInstanceProfile": "MIG1g"` + mixed, "56 nvidia.com/mig-1g.5gb"},
		{eighty, "", `, "gpuInstanceProfile": "MIG3g"` + mixed, "2 nvidia.com/mig-3g.40gb"},
		{eighty, withTags(tagPrefix+"resources_nvidia.com_mig-1g.10gb", "7"), `, "gpuInstanceProfile": "MIG1g"`, "7 nvidia.com/mig-1g.10gb"},
		{eighty, withTags(tagPrefix+"resources_nvidia.com_mig-1g.10gb", "7"), "", "7 nvidia.com/mig-1g.10gb"},
	} {
		_, node := templateFrom(t, test.size, test.set, test.pool)
		var got []string
		for name, amount := range quantities(node.Status.Allocatable) {
			if strings.Contains(name, "/") {
				got = append(got, amount+" "+name)
			}
		}
		assert.Equal(t, []string{test.want}, got)
	}
}

func TestTagsCountAsTheKubeletCountsThem(t *testing.T) {
	_, untagged := templateFrom(t, d2, "", "")
	_, thirtyPods := templateFrom(t, d2, "", `, "maxPods": 30`)
	usual := quantities(untagged.Status.Allocatable)
	lessHugePages := untagged.Status.Allocatable.Memory()
	lessHugePages.Sub(resource.MustParse("3Gi"))
	for _, test := range []struct {
		size string
		tags []string
		want variables
	}{
		// Each of these restates the capacity, of which the kubelet keeps its share.
		{d2, []string{"cpu", "2", "memory", "8Gi", "ephemeral-storage", "128Gi"}, usual},
		{"Unlisted", []string{"cpu", "2", "memory", "8Gi"}, usual},
		{d2, []string{"cpu", "1500m", "ephemeral-storage", "500Gi"}, variables{"cpu": "1500m", "ephemeral-storage": "500Gi"}},
		{d2, []string{"hugepages-2Mi", "1Gi", "hugepages-1Gi", "2Gi"}, variables{"memory": lessHugePages.String(), "hugepages-1Gi": "2Gi"}},
		{d2, []string{"pods", "30"}, quantities(thirtyPods.Status.Allocatable)},
	} {
		for i := 0; i < len(test.tags); i += 2 {
			test.tags[i] = tagPrefix + "resources_" + test.tags[i]
		}
		_, node := templateFrom(t, test.size, withTags(test.tags...), "")
		assert.Subset(t, quantities(node.Status.Allocatable), test.want, test.tags)
	}
}

func TestAnInstanceMixPromisesTheLeastOfEachResource(t *testing.T) {
	const mix = `, "orchestrationMode": "Flexible", "skuProfile": {"vmSizes": [{"name": "Standard_F8s_v2"}, {"name": "%s"}]}`
	template, node := templateFrom(t, "Mix", fmt.Sprintf(mix, "Standard_E4s_v3"), "")
	assert.Subset(t, quantities(node.Status.Capacity), variables{"cpu": "4", "memory": "16Gi"})
	assert.Subset(t, quantities(template.Largest), variables{"cpu": "8", "memory": "32Gi"})
	assert.Equal(t, 8, template.MaxDataDisks)
	for _, key := range []string{corev1.LabelInstanceTypeStable, corev1.LabelInstanceType, aks + "sku-cpu", aks + "sku-memory"} {
		assert.NotContains(t, node.Labels, key)
	}
	template, _ = templateFrom(t, "Mix", fmt.Sprintf(mix, "Unlisted"), "")
	assert.ErrorContains(t, template.SizeErr, "Unlisted")

	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Mix: []string{d8, d2}, Flexible: true})
		r.start("0:9:a")
		r.mustIncrease("a", 2)
	})
}
