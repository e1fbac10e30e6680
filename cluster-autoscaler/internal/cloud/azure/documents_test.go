package azure_test

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/offline"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

// samples reads made-up files in the form that az prints.
func samples(t testing.TB, names ...string) (docs []offline.Document) {
	for _, name := range names {
		data, err := os.ReadFile("testdata/az-" + name + ".json")
		require.NoError(t, err)
		docs = append(docs, offline.Document{Name: name, Data: data})
	}
	return docs
}

func TestGroupsFromWhatAzPrints(t *testing.T) {
	docs := append(samples(t, "list-skus", "vmss-list", "nodepool-list", "list-instances"),
		offline.Document{Name: "disks", Data: []byte("\xef\xbb\xbf[{\"type\": \"Microsoft.Compute/disks\"},\r\n 7]")})
	groups, warnings, err := azure.FromDocuments(options.Cloud{}, docs)
	require.NoError(t, err)
	assert.Equal(t, []string{"disks: skipped 2 of 2 entries, which are not scale sets, agent pools, VMs, SKUs, prices or usages"}, warnings)
	require.Len(t, groups, 2)

	set, pool := groups[0], groups[1]
	assert.Equal(t, []any{"aks-spot-1-vmss", 0, 5, 1, true, false}, []any{set.ID, set.Min, set.Max, set.Target, set.Spot, set.InstancesUnknown})
	assert.Equal(t, []cloud.Instance{{
		ProviderID: "azure://" + set.AzureID + "/virtualMachines/11", Name: "11", VMID: "made-up", Hostname: "aks-spot-1-vmss00000b", Zone: "eastus-2", State: cloud.Running,
	}}, set.Instances)
	assert.Equal(t, []string{"eastus-1", "eastus-2"}, zonesOf(set))
	assert.Equal(t, variables{"cpu": "4", "memory": "16Gi", "pods": "30", "ephemeral-storage": "64Gi"}, quantities(set.Template.Nodes[0].Status.Capacity))
	assert.Subset(t, set.Template.Nodes[0].Labels, variables{"Team": "a", "kubernetes.azure.com/os-sku": "Ubuntu", "kubernetes.io/os": "linux"})

	assert.Equal(t, []any{"vms/" + d4, 1, 4, 2, cloud.VMsPool, true}, []any{pool.ID, pool.Min, pool.Max, pool.Target, pool.Kind, pool.InstancesUnknown})
	assert.Nil(t, pool.Err)
	assert.Equal(t, variables{"cpu": "4", "memory": "16Gi", "pods": "50", "ephemeral-storage": "100Gi"}, quantities(pool.Template.Nodes[0].Status.Capacity))
	assert.Equal(t, "eastus", pool.Template.Nodes[0].Labels["topology.kubernetes.io/region"])
}

func TestRawAnswersGiveTheSameGroupsAsALiveRead(t *testing.T) {
	simulateWith(t, armsim.Options{PageSize: 2}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 3, AKSPool: "a", MaxPods: 40})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "flex", Size: d4, Capacity: 2, Flexible: true})
		r.sim.AddPool(twoSizes())
		nodes := []string{"0:9:a", "0:9:flex", "0:9:" + small}
		r.start(nodes...)
		var docs []offline.Document
		for _, call := range r.sim.Calls() {
			req, err := http.NewRequestWithContext(r.ctx, http.MethodGet, call.URL, nil)
			require.NoError(r, err)
			req.Header.Set("Authorization", "Bearer "+armsim.Token)
			answer, err := r.sim.Do(req)
			require.NoError(r, err)
			data, err := io.ReadAll(answer.Body)
			require.NoError(r, err)
			docs = append(docs, offline.Document{Name: string(call.Route), Data: data})
		}
		groups, warnings, err := azure.FromDocuments(options.Cloud{Nodes: nodes}, docs)
		require.NoError(r, err)
		assert.Empty(r, warnings)
		assert.True(r, groups[2].PowerUnknown, "the list of a pool's VMs does not say which run")
		groups[2].PowerUnknown = false
		assert.Equal(r, r.NodeGroups(), groups)
	})
}

func TestDocumentsThatFallShortSayWhat(t *testing.T) {
	text := func(data string) []offline.Document { return []offline.Document{{Name: "x.json", Data: []byte(data)}} }
	for want, test := range map[string]struct {
		nodes []string
		docs  []offline.Document
	}{
		"x.json, line 3: not valid JSON":    {nil, text("[\n{},\n{,}\n]")},
		"x.json, line 4: not valid JSON":    {nil, text("{}\n{}\n{}\n{,}\n\n\n")},
		"x.json, line 2: not valid JSON":    {nil, text("[\n{")},
		"entry 1: sku.capacity must be":     {nil, text(`{"type": "Microsoft.Compute/virtualMachineScaleSets", "sku": {"capacity": "many"}}`)},
		"x.json is empty":                   {nil, append(samples(t, "vmss-list"), text("\ufeff\r\n")...)},
		"x.json, entry 1: name is missing":  {nil, text(`[{"type": "Microsoft.Compute/virtualMachineScaleSets", "name": null}]`)},
		"x.json has version 2":              {nil, text(`{"version": 2, "skus": []}`)},
		`entry 1 ("a") needs a name, vCPUs`: {nil, text(`{"version": 1, "skus": [{"name": "a"}]}`)},
		"no file lists scale sets or VMs":   {nil, samples(t, "list-skus")},
		"az vmss list":                      {[]string{"0:1:a"}, samples(t, "nodepool-list")},
		"az aks nodepool list":              {[]string{"0:1:a/b"}, samples(t, "vmss-list")},
	} {
		_, _, err := azure.FromDocuments(options.Cloud{Nodes: test.nodes}, test.docs)
		assert.ErrorContains(t, err, want)
	}

	groups, warnings, err := azure.FromDocuments(options.Cloud{}, samples(t, "vmss-list"))
	require.NoError(t, err)
	assert.NotNil(t, groups[0].Template.SizeErr)
	assert.Contains(t, strings.Join(warnings, ""), "az vm list-skus --location eastus")
}

func FuzzFromDocuments(f *testing.F) {
	docs := samples(f, "list-skus", "vmss-list", "nodepool-list", "list-instances")
	for _, doc := range docs {
		f.Add(doc.Data)
	}
	f.Add([]byte(`{"version": 1, "skus": [{"name": "a", "vCPUs": 1, "memoryGiB": 0.5}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		groups, _, err := azure.FromDocuments(options.Cloud{}, append(docs[:len(docs):len(docs)], offline.Document{Name: "fuzzed", Data: data}))
		if err != nil {
			require.Regexp(t, "^fuzzed", err.Error())
		}
		for _, g := range groups {
			require.True(t, g.Err != nil || len(g.Template.Nodes) > 0)
			require.True(t, 0 <= g.Min && g.Min <= g.Max && g.Target >= 0)
		}
	})
}
