package azure_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

// These are failures that users of upstream Cluster Autoscaler have reported on Azure.

func TestNothingIsWrittenWhileTheSizeIsUnknown(t *testing.T) {
	simulateWith(t, armsim.Options{}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 200})
		r.sim.Inject(armsim.Fault{Routes: armsim.Reads, Error: armsim.Throttled(2 * time.Minute)})
		r.open(options.Cloud{Nodes: []string{"0:300:a"}})
		assert.Equal(r, cloud.Throttled, cloud.ClassOf(r.Refresh(r.ctx)))
		assert.Equal(r, cloud.Throttled, classOf(r.group("a").Err))
		assert.Equal(r, cloud.Throttled, classOf(r.increase("a", 4).Err))
		assert.Equal(r, cloud.Throttled, cloud.ClassOf(r.DeleteInstances(r.ctx, "a", r.instances("a")[:1], nil)))

		r.sim.ClearFaults()
		r.run(119 * time.Second)
		assert.Len(r, r.sim.Calls(), 1, "Retry-After is honoured")
		r.run(time.Second)
		r.mustIncrease("a", 4)
		assert.Equal(r, 204, r.sim.Capacity("a"))
	})
}

func TestSpotEvictionsAreSeenWithinThePeriod(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 9, Spot: true})
		r.start("0:9:a")
		r.sim.Evict(r.instances("a")[0])
		r.sim.Evict(r.instances("a")[0])
		r.run(30 * time.Second)
		assert.Equal(r, 7, r.group("a").Target)
		assert.Len(r, r.group("a").Instances, 7)
		r.mustIncrease("a", 2)
		assert.Equal(r, 9, r.sim.Capacity("a"))
	})
}

func TestAnIncreaseTakesWhatTheQuotaLeaves(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: "Standard_E8-4s_v3", Capacity: 2})
		r.sim.SetQuota("standardESv3Family", 50)
		r.sim.SetQuota(armsim.RegionalQuota, 30)
		r.start("0:50:a")
		outcome := r.increase("a", 20)
		assert.Equal(r, 1, outcome.Added)
		require.Equal(r, cloud.Quota, classOf(outcome.Err))
		assert.Contains(r, outcome.Err.Message, "Total Regional Cores quota")
		assert.Equal(r, 3, r.sim.Capacity("a"))

		before := len(r.calls(armsim.PutScaleSet))
		outcome = r.increase("a", 1)
		assert.Zero(r, outcome.Added)
		assert.Equal(r, cloud.Quota, classOf(outcome.Err))
		assert.Len(r, r.calls(armsim.PutScaleSet), before+1, "a full quota is not asked twice")
	})
}

func TestAnAllocationFailureIsSeenWithinSeconds(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 1})
		r.start("0:9:a")
		r.sim.FailOperations(armsim.OperationFailure{Error: armsim.ZonalAllocationFailed})
		r.mustIncrease("a", 3)
		began := time.Now()
		<-r.Changed()
		assert.LessOrEqual(r, time.Since(began), usualTiming.Operation+4*time.Second)
		assert.Equal(r, cloud.NoCapacity, r.group("a").IncreaseFailure.Err.Class)

		require.NoError(r, r.Refresh(r.ctx))
		require.Len(r, r.ids("a", cloud.Failed), 3)
		require.NoError(r, r.DeleteInstances(r.ctx, "a", r.ids("a", cloud.Failed), nil))
		r.run(30 * time.Second)
		assert.Equal(r, 1, r.group("a").Target)
		assert.Len(r, r.sim.Machines(), 1)
	})
}

func TestAPreemptedDeleteIsSentAgain(t *testing.T) {
	for _, asFailed := range []bool{false, true} {
		simulateWith(t, armsim.Options{Timing: usualTiming, Quirks: armsim.Quirks{PreemptedFails: asFailed}}, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 5})
			r.start("0:9:a")
			r.sim.FailOperations(armsim.OperationFailure{Delete: true, Times: 1, Error: armsim.Preempted})
			toDelete := r.mustDelete("a", 1)
			for range 120 {
				r.run(time.Second)
				require.Equal(r, 4, r.group("a").Target)
			}
			assert.NotContains(r, r.instances("a"), toDelete[0])
			assert.Equal(r, 4, r.sim.Capacity("a"))
			assert.Nil(r, r.group("a").DeleteFailure)
		})
	}
}

func TestAMissingScaleSetTroublesOnlyItself(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2})
		r.start("0:9:a", "0:9:b")
		assert.Equal(r, cloud.NotFound, classOf(r.group("b").Err))
		r.mustIncrease("a", 1)
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "b", Size: d2, Capacity: 2})
		r.run(time.Minute)
		assert.Nil(r, r.group("b").Err)
		assert.Equal(r, 2, r.group("b").Target)

		r.sim.Remove("b")
		r.run(time.Minute)
		assert.Equal(r, cloud.NotFound, classOf(r.group("b").Err))
		assert.Len(r, r.group("b").Instances, 2, "the last known instances stay")
	})
}

func TestANewSizeIsReadFromAzure(t *testing.T) {
	simulate(t, func(r *rig) {
		size := armsim.SKU{Name: "Standard_MadeUp_v9", VCPUs: 12, MemoryGiB: 48, Unlisted: true}
		r.sim.AddSKU(size)
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "new", Size: size.Name})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "old", Size: d2})
		r.start("0:9:new", "0:9:old")
		assert.NotNil(r, r.group("new").Template.SizeErr)
		assert.Nil(r, r.group("old").Template.SizeErr)

		size.Unlisted = false
		r.sim.AddSKU(size)
		pages := len(r.calls(armsim.ListSKUs))
		r.run(9 * time.Minute)
		assert.Len(r, r.calls(armsim.ListSKUs), pages, "the list is not fetched again at once")
		r.run(time.Minute)
		assert.Nil(r, r.group("new").Template.SizeErr)
		assert.EqualValues(r, 12, r.group("new").Template.Nodes[0].Status.Capacity.Cpu().Value())
	})
}

func TestAnEmptyArm64SetIsArm64(t *testing.T) {
	node := templateOf(t, armsim.ScaleSet{Size: "Standard_D4ps_v5"}).Template.Nodes[0]
	assert.Equal(t, "arm64", node.Labels[corev1.LabelArchStable])
}

func TestEveryZoneOfASetHasATemplate(t *testing.T) {
	g := templateOf(t, armsim.ScaleSet{Size: d2, Capacity: 1, Zones: []string{"3", "1", "2"}})
	assert.Equal(t, []string{"eastus-1", "eastus-2", "eastus-3"}, zonesOf(g))
	assert.Equal(t, "eastus-3", g.Instances[0].Zone)
}

func TestLetterCaseDoesNotMatter(t *testing.T) {
	simulateWith(t, armsim.Options{Timing: usualTiming, Quirks: armsim.Quirks{VaryCase: true}}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "Uniform", Size: d2, Capacity: 2})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "Flex", Size: d2, Capacity: 2, Flexible: true})
		r.sim.AddPool(twoSizes())
		r.env["ARM_RESOURCE_GROUP"] = strings.ToUpper(r.env["ARM_RESOURCE_GROUP"])
		r.start("0:9:UNIFORM", "0:9:flex", "0:9:"+strings.ToUpper(small))
		for id, inAzure := range map[string]string{"UNIFORM": "Uniform", "flex": "Flex", strings.ToUpper(small): small} {
			r.run(5 * time.Minute)
			ids := r.instances(inAzure)
			assert.Equal(r, ids, r.ids(id, cloud.Running), "IDs are spelt as on the Nodes")
			require.NoError(r, r.DeleteInstances(r.ctx, strings.ToLower(id), []string{strings.ToUpper(ids[0])}, nil))
			assert.Equal(r, ids[:1], r.ids(id, cloud.Deleting))
		}
		assert.Equal(r, d2, r.group(strings.ToUpper(small)).Template.Nodes[0].Labels[corev1.LabelInstanceTypeStable])
	})
}

func TestANodeHasItsVMUntilTheVMIsGone(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 2})
		r.start("0:9:a")
		calls := len(r.sim.Calls())
		assert.Equal(r, r.instances("a"), r.ids("a", cloud.Running))
		assert.Len(r, r.sim.Calls(), calls, "the cache answers")

		toDelete := r.mustDelete("a", 1)
		r.run(19 * time.Second)
		assert.Equal(r, toDelete, r.ids("a", cloud.Deleting))
		assert.Equal(r, 1, r.group("a").Target, "no VM is thought to be coming")
		r.run(5 * time.Second)
		assert.Len(r, r.group("a").Instances, 1)
	})
}

func TestDeletesWorkOnAzureStack(t *testing.T) {
	for config, want := range map[string]string{
		`{"enableForceDelete": true}`:                                 "?api-version=2019-07-01",
		`{"disableAzureStackCloud": true}`:                            "?api-version=2025-04-01",
		`{"disableAzureStackCloud": true, "enableForceDelete": true}`: "?api-version=2025-04-01&forceDeletion=true",
	} {
		simulateWith(t, armsim.Options{ARMHost: "management.stack.invalid"}, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 1})
			r.env["ARM_CLOUD"] = "AzureStackCloud"
			r.env["AZURE_ENVIRONMENT_FILEPATH"] = writeFile(t, "stack.json", `{"resourceManagerEndpoint": "https://management.stack.invalid/",
				"activeDirectoryEndpoint": "https://login.stack.invalid/", "tokenAudience": "https://management.stack.invalid/"}`)
			r.open(options.Cloud{ConfigFile: writeFile(t, "azure.json", config), Nodes: []string{"0:9:a"}})
			require.NoError(r, r.Refresh(r.ctx))
			r.mustDelete("a", 1)
			url := r.calls(armsim.DeleteInstances)[0].URL
			assert.Equal(r, want, url[strings.Index(url, "?"):])
		})
	}
}
