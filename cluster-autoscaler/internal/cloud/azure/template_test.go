package azure_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/offline"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

func templateOf(t *testing.T, set armsim.ScaleSet, madeUp ...armsim.SKU) (g cloud.NodeGroup) {
	t.Helper()
	simulate(t, func(r *rig) {
		for _, sku := range madeUp {
			r.sim.AddSKU(sku)
		}
		set.Name = "a"
		r.sim.AddScaleSet(set)
		r.start("0:9:a")
		g = r.group("a")
	})
	return g
}

func zonesOf(g cloud.NodeGroup) (zones []string) {
	for _, node := range g.Template.Nodes {
		zones = append(zones, node.Labels[corev1.LabelTopologyZone])
	}
	return zones
}

func quantities(list corev1.ResourceList) map[string]string {
	texts := map[string]string{}
	for name, quantity := range list {
		texts[string(name)] = quantity.String()
	}
	return texts
}

func TestTemplatesMatchTheNodesThatArrive(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "plain", Size: "Standard_DS1_v2", Capacity: 1})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "gpu", Size: "Standard_NC6s_v3", Capacity: 1, Zones: []string{"2"}, Flexible: true})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "aks", Size: d8, Capacity: 1, AKSPool: "spot", Spot: true, MaxPods: 30, Labels: variables{"a": "b"}, Taints: []string{"c=d:NoExecute"}})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "win", Size: "Standard_E8-4s_v3", Capacity: 1, AKSPool: "win", Windows: true})
		pool := twoSizes()
		pool.OSDiskGB, pool.Spot = 64, true
		r.sim.AddPool(pool)
		nodes := []string{"0:9:plain", "0:9:gpu", "0:9:aks", "0:9:win", "0:9:" + small, "0:9:" + large}
		r.sim.AddSKU(armsim.SKU{Name: "Standard_ND96asr_v4", VCPUs: 96, MemoryGiB: 900, GPUs: 8, TempDiskMiB: 2969600})
		for i, properties := range []map[string]any{
			{"osSKU": "AzureLinux", "workloadRuntime": "KataVmIsolation", "enableFIPS": true},
			{"osSKU": "AzureLinux", "orchestratorVersion": "1.28.9", "gpuInstanceProfile": "MIG1g"},
			{"osSKU": "AzureLinux3", "gpuInstanceProfile": "MIG3g", "localDNSProfile": map[string]any{"state": "Enabled"}},
			{"osSKU": "Ubuntu", "orchestratorVersion": "1.34.1", "kubeletDiskType": "Temporary"},
			{"osSKU": "Ubuntu2204", "kubeletDiskType": "Temporary", "osDiskType": "Ephemeral"},
		} {
			name := fmt.Sprint("aks", i)
			r.sim.AddScaleSet(armsim.ScaleSet{
				Name: name, Size: "Standard_ND96asr_v4", Capacity: 1, AKSPool: name, PoolProperties: properties,
				EphemeralOSDisk: lo.Ternary(properties["osDiskType"] != nil, "ResourceDisk", ""), Tags: variables{tagPrefix + "resources_hugepages-2Mi": "100Gi"},
			})
			nodes = append(nodes, "0:9:"+name)
		}
		r.start(nodes...)
		for _, vm := range r.sim.Machines() {
			template := r.group(vm.Group).Template
			node := template.Nodes[0]
			for key := range node.Labels {
				if strings.HasPrefix(key, "kubernetes.azure.com/") && vm.Labels["agentpool"] != "" {
					assert.Contains(r, vm.Labels, key, vm.Group)
				}
			}
			for key, want := range vm.Labels {
				if key != corev1.LabelHostname {
					assert.Equal(r, want, node.Labels[key], "%s of %s", key, vm.Group)
				}
			}
			assert.ElementsMatch(r, vm.Taints, node.Spec.Taints, vm.Group)
			assert.ElementsMatch(r, lo.Keys(vm.Allocatable), lo.Keys(node.Status.Allocatable), vm.Group)
			for name, real := range vm.Allocatable {
				predicted, capacity := node.Status.Allocatable[name], node.Status.Capacity[name]
				if name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage {
					assert.Equal(r, real.String(), predicted.String(), "%s of %s", name, vm.Group)
					assert.Zero(r, capacity.Cmp(vm.Capacity[name]), "%s of %s", name, vm.Group)
					continue
				}
				// What the kernel and the file system take can only be estimated, and must never be too little.
				assert.LessOrEqual(r, predicted.Value(), real.Value(), "%s of %s", name, vm.Group)
				assert.InEpsilon(r, real.Value(), predicted.Value(), 0.02, "%s of %s", name, vm.Group)
				assert.GreaterOrEqual(r, capacity.Cmp(vm.Capacity[name]), 0, "%s of %s", name, vm.Group)
			}
			assert.Equal(r, vm.MaxDataDisks, template.MaxDataDisks)
		}
	})
}

func TestAKSReservations(t *testing.T) {
	for cores, reserved := range map[int]int64{1: 60, 2: 100, 4: 140, 8: 180, 16: 260, 32: 420, 64: 740} {
		g := templateOf(t, armsim.ScaleSet{Size: "MadeUp", AKSPool: "p", MaxPods: 30}, armsim.SKU{Name: "MadeUp", VCPUs: cores, MemoryGiB: float64(2 * cores)})
		allocatable := g.Template.Nodes[0].Status.Allocatable
		assert.Equal(t, int64(cores)*1000-reserved, allocatable.Cpu().MilliValue())
		reservedMiB := map[bool]int{true: 512 + 100, false: 650 + 100}[cores == 1]
		guestMiB := 2048*cores*97/100 - 128
		assert.EqualValues(t, (guestMiB-reservedMiB)<<20, allocatable.Memory().Value())
	}
}

func TestTags(t *testing.T) {
	simulate(t, func(r *rig) {
		tags := variables{"plain": "tag", "not a label": "x", "min": "1", strings.ToUpper(tagPrefix) + "Label_upper": "yes"}
		for name, text := range (variables{
			"label_a.io_b~2c": "v", "taint_a.io_b~2c": "v:NoSchedule", "taint_bare": ":NoExecute",
			"resources_a.io_b": "2", "resources_c.io~2d": "3", "resources_memory": "7Gi", "resources_capacity.topolvm.io_ssd": "auto",
			"autoscaling-options_scaledownutilizationthreshold": "0.25", "autoscaling-options_scaleDownUnneededTime": "5M",
			"autoscaling-options_scaledowngpuutilizationthreshold": "0.75", "autoscaling-options_scaledownunreadytime": "soon",
			"label_bad": "not a value", "taint_bad": "v:Sometimes", "resources_bad": "lots", "resources_huge": "1e999999999",
		}) {
			tags[tagPrefix+name] = text
		}
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Tags: tags})
		r.start("0:9:a")
		r.run(3 * time.Minute)
		g := r.group("a")
		node := g.Template.Nodes[0]
		assert.Subset(r, node.Labels, variables{"a.io/b_c": "v", "plain": "tag", "upper": "yes"})
		for _, absent := range []string{"bad", "not a label", "min"} {
			assert.NotContains(r, node.Labels, absent)
		}
		assert.Equal(r, []corev1.Taint{{Key: "a.io/b_c", Value: "v", Effect: "NoSchedule"}, {Key: "bare", Effect: "NoExecute"}}, node.Spec.Taints)
		assert.Equal(r, variables{"cpu": "2", "memory": "7Gi", "pods": "110", "ephemeral-storage": "128Gi", "a.io/b": "2", "c.io/d": "3"}, quantities(node.Status.Allocatable))
		assert.Equal(r, []corev1.ResourceName{"a.io/b", "c.io/d", "memory"}, g.Template.Declared)
		assert.Equal(r, variables{"capacity.topolvm.io/ssd": "auto"}, g.Template.LocalStorage)
		assert.Equal(r, cloud.Overrides{UtilizationThreshold: new(0.25), GPUUtilizationThreshold: new(0.75), UnneededTime: new(5 * time.Minute)}, g.Overrides)
		assert.Equal(r, 5, strings.Count(r.log.String(), "is skipped"), "each bad tag is reported once")
	})
}

func TestRestrictedZonesAreLeftOut(t *testing.T) {
	sku := armsim.SKU{Name: "MadeUp", VCPUs: 2, MemoryGiB: 4, RestrictedZones: []string{"2"}}
	some := templateOf(t, armsim.ScaleSet{Size: sku.Name, Zones: []string{"1", "2"}}, sku)
	assert.Equal(t, []string{"eastus-1"}, zonesOf(some))
	assert.Nil(t, some.Template.Unavailable)
	all := templateOf(t, armsim.ScaleSet{Size: sku.Name, Zones: []string{"2"}}, sku)
	assert.Equal(t, []string{"eastus-2"}, zonesOf(all))
	assert.Equal(t, cloud.NoCapacity, classOf(all.Template.Unavailable))
}

func TestNVMeIsFreeUnlessItHoldsTheOSDisk(t *testing.T) {
	assert.EqualValues(t, 1831420<<20, templateOf(t, armsim.ScaleSet{Size: "Standard_L8s_v3", EphemeralOSDisk: "CacheDisk"}).Template.NVMeBytes)
	assert.Zero(t, templateOf(t, armsim.ScaleSet{Size: "Standard_L8s_v3", EphemeralOSDisk: "NvmeDisk"}).Template.NVMeBytes)
}

func TestEveryKindOfSizeGivesATemplate(t *testing.T) {
	checkTemplatesOfSizes(t, "testdata/made-up-skus.json")
}

// TestEveryRealSizeGivesATemplate needs a real answer of Azure's SKU list for eastus.
func TestEveryRealSizeGivesATemplate(t *testing.T) {
	path := os.Getenv("TIDELINE_SKU_FILE")
	if path == "" {
		t.Skip("TIDELINE_SKU_FILE is not set")
	}
	checkTemplatesOfSizes(t, path)
}

func checkTemplatesOfSizes(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	var answer struct {
		Value []struct {
			ResourceType, Name string
			Capabilities       []struct{ Name, Value string }
			Restrictions       []struct{ Type string }
		}
	}
	require.NoError(t, json.Unmarshal(data, &answer))
	var sets []string
	for _, sku := range answer.Value {
		if sku.ResourceType == "virtualMachines" {
			sets = append(sets, fmt.Sprintf(`{"type": "Microsoft.Compute/virtualMachineScaleSets", "name": %q, "location": "eastus",
				"tags": {"min": "0", "max": "1"}, "sku": {"name": %[1]q, "capacity": 0}}`, sku.Name))
		}
	}
	groups, warnings, err := azure.FromDocuments(options.Cloud{}, []offline.Document{{Name: "skus", Data: data}, {Name: "sets", Data: []byte(strings.Join(sets, "\n"))}})
	require.NoError(t, err)
	require.Empty(t, warnings)
	require.Len(t, groups, len(sets))
	templates := map[string]cloud.Template{}
	for _, g := range groups {
		templates[g.ID] = g.Template
	}

	seen := map[string]int{}
	for _, sku := range answer.Value {
		if sku.ResourceType != "virtualMachines" {
			continue
		}
		figures := map[string]float64{}
		for _, capability := range sku.Capabilities {
			figures[capability.Name], _ = strconv.ParseFloat(capability.Value, 64)
		}
		template := templates[sku.Name]
		require.Nil(t, template.SizeErr, sku.Name)
		capacity := template.Nodes[0].Status.Capacity
		cores := figures["vCPUs"]
		if available := figures["vCPUsAvailable"]; available > 0 && available != cores {
			cores = available
			seen["constrained"]++
		}
		assert.EqualValues(t, cores, capacity.Cpu().Value(), sku.Name)
		assert.InDelta(t, figures["MemoryGB"]*(1<<30), capacity.Memory().Value(), 1<<20, sku.Name)
		if figures["MemoryGB"] != float64(int(figures["MemoryGB"])) {
			seen["fractional"]++
		}
		var accelerators int64
		for name, quantity := range capacity {
			if strings.Contains(string(name), "/") {
				accelerators += quantity.Value()
				seen[string(name)]++
			}
		}
		assert.EqualValues(t, figures["GPUs"], accelerators, sku.Name)
		assert.EqualValues(t, figures["MaxDataDiskCount"], template.MaxDataDisks, sku.Name)
		closed := len(sku.Restrictions) > 0 && sku.Restrictions[0].Type == "Location"
		assert.Equal(t, closed, template.Unavailable != nil, sku.Name)
		if closed {
			seen["restricted"]++
		}
	}
	t.Log(len(sets), "sizes:", seen)
	for _, kind := range []string{"constrained", "fractional", "restricted", "nvidia.com/gpu", "amd.com/gpu"} {
		assert.Positive(t, seen[kind], kind)
	}
}
