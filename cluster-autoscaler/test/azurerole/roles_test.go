package azurerole

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/roles"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

func TestAction(t *testing.T) {
	const group, compute = "/subscriptions/s/resourceGroups/g", "/providers/Microsoft.Compute"
	for _, c := range []struct{ method, path, want string }{
		{"GET", group, "Microsoft.Resources/subscriptions/resourceGroups/read"},
		{"GET", group + compute + "/disks", "Microsoft.Compute/disks/read"},
		{"PUT", group + compute + "/disks/providers", "Microsoft.Compute/disks/write"},
		{"PATCH", "/subscriptions/s/resourceGroups/providers" + compute + "/disks/d", "Microsoft.Compute/disks/write"},
		{"DELETE", group + compute + "/virtualMachineScaleSets/web", "Microsoft.Compute/virtualMachineScaleSets/delete"},
		{"POST", group + compute + "/virtualMachineScaleSets/web/delete", "Microsoft.Compute/virtualMachineScaleSets/delete/action"},
		{"GET", group + compute + "/virtualMachines/vm/instanceView", "Microsoft.Compute/virtualMachines/instanceView/read"},
		{"GET", "/subscriptions/s" + compute + "/locations/eastus/operations/1", "Microsoft.Compute/locations/operations/read"},
		{"PUT", group + compute + "/disks/d/providers/Microsoft.Resources/tags/default", "Microsoft.Resources/tags/write"},
	} {
		action, err := Action(c.method, c.path)
		require.NoError(t, err)
		assert.Equal(t, c.want, action, "%s %s", c.method, c.path)
	}
	_, err := Action("TRACE", group)
	assert.ErrorContains(t, err, "TRACE")
}

func TestARoleCoversOnlyItsActionsAndItsScope(t *testing.T) {
	opts := armsim.New(armsim.Options{}).Options()
	grants := readGrants(t, opts)
	call := func(method, group string) []armsim.Call {
		return []armsim.Call{{Method: method, URL: "https://arm.invalid/subscriptions/" + opts.Subscription + "/resourcegroups/" + group +
			"/providers/microsoft.compute/virtualmachinescalesets/web?api-version=1"}}
	}
	assert.Empty(t, uncovered(grants, call("PUT", opts.ResourceGroup)))
	assert.Len(t, uncovered(grants, call("DELETE", opts.ResourceGroup)), 1)
	assert.Len(t, uncovered(grants, call("PUT", opts.ResourceGroup+"-other")), 1)
}

func TestTheRolesGrantWhatIsCalledAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := armsim.New(armsim.Options{Timing: armsim.Timing{Boot: 20 * time.Second, Operation: 10 * time.Second, Delete: 10 * time.Second}})
		everyKindOfCall(t, sim)

		calls := sim.Calls()
		AssertCovers(t, sim.Options(), calls)
		unused := lo.FilterMap(readGrants(t, sim.Options()), func(g grant, _ int) (string, bool) { return g.action, !slices.ContainsFunc(calls, g.covers) })
		assert.Empty(t, unused, "actions that are granted and never called")
	})
}

func everyKindOfCall(t *testing.T, sim *armsim.Sim) {
	const size = "Standard_D4s_v3"
	sim.AddScaleSet(armsim.ScaleSet{Name: "uniform", Size: size, AKSPool: "work"})
	sim.AddScaleSet(armsim.ScaleSet{Name: "flexible", Size: size, Flexible: true})
	sim.AddPool(armsim.Pool{Name: "pool", Sizes: []armsim.PoolSize{{Size: size}}})
	for _, nodes := range []string{"0:5:uniform", "0:5:flexible", "0:5:pool/" + size} {
		scaleUpAndDown(t, sim, sim.Getenv, nodes)
	}
	for range 2 {
		scaleUpAndDown(t, sim, func(name string) string {
			return lo.Ternary(name == "CLUSTER_NAME" || name == "AZURE_ENABLE_VMS_AGENT_POOLS", "", sim.Getenv(name))
		}, "0:5:Deallocate:uniform")
	}
}

// scaleUpAndDown adds a VM to an empty node group and deletes or deallocates it, and lets both operations end.
func scaleUpAndDown(t *testing.T, sim *armsim.Sim, getenv func(string) string, nodes string) {
	settings, err := config.Load(options.Cloud{Nodes: []string{nodes}, CheckQuota: true}, getenv)
	require.NoError(t, err)
	provider, err := azure.New(settings, azure.Deps{Transport: sim, Credential: armsim.Credential{}})
	require.NoError(t, err)
	defer provider.Close()
	settle := func() cloud.NodeGroup {
		for range 12 {
			require.NoError(t, provider.Refresh(t.Context()))
			time.Sleep(10 * time.Second)
		}
		return provider.NodeGroups()[0]
	}

	group := settle()
	client, err := roles.New(settings, sim, armsim.Credential{})
	require.NoError(t, err)
	missing, err := client.MissingWrites(t.Context(), group, true)
	require.NoError(t, err)
	require.Empty(t, missing)
	require.Equal(t, []cloud.Outcome{{Added: 1}}, provider.IncreaseSize(t.Context(), []cloud.Increase{{NodeGroupID: group.ID, To: 1}}))
	group = settle()
	require.Len(t, group.Instances, 1)
	ids := []string{group.Instances[0].ProviderID}
	provider.WatchPower(ids)
	settle()
	require.NoError(t, lo.Ternary(group.Deallocates, provider.DeallocateInstances, provider.DeleteInstances)(t.Context(), group.ID, ids, nil))
	require.Zero(t, settle().Target)
}
