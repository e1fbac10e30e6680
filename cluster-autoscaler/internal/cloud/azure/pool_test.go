package azure_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

const small, large = "pool/" + d2, "pool/" + d4

func twoSizes() armsim.Pool {
	return armsim.Pool{
		Name: "pool", Sizes: []armsim.PoolSize{{Size: d2, Count: 2}, {Size: d4, Count: 3}}, System: true, MaxPods: 50,
		Labels: map[string]string{"team": "a"}, Taints: []string{"only:NoSchedule"}, Tags: map[string]string{"owner": "a"},
	}
}

func TestIncreasingOneSizeKeepsTheRestOfThePool(t *testing.T) {
	simulateWith(t, armsim.Options{Timing: usualTiming, Quirks: armsim.Quirks{SucceededWithError: true}}, func(r *rig) {
		r.sim.AddPool(twoSizes())
		r.start("0:9:" + small)
		r.sim.Resize(large, 5)
		r.sim.SetPoolLabel("pool", "added", "later")
		settings := r.sim.PoolSettings("pool")

		r.mustIncrease(small, 2)
		assert.Equal(r, cloud.Conflict, classOf(r.increase(small, 1).Err), "the pool is busy")
		r.run(time.Minute)
		assert.Equal(r, settings, r.sim.PoolSettings("pool"))
		assert.Len(r, r.instances(small), 4)
		assert.Len(r, r.instances(large), 5)
		require.Len(r, r.calls(armsim.PutPool), 1)
		assert.Contains(r, r.calls(armsim.PutPool)[0].Body, `"added":"later"`)
		assert.Nil(r, r.group(small).IncreaseFailure)
	})
}

func TestAPoolWhoseCountOutlivesADeleteDoesNotCreateTheVMsAgain(t *testing.T) {
	simulateWith(t, armsim.Options{Timing: usualTiming, Quirks: armsim.Quirks{PoolDeleteKeepsCount: true}}, func(r *rig) {
		r.sim.AddPool(twoSizes())
		r.start("0:9:"+small, "0:9:"+large)
		r.mustDelete(large, 3)
		r.run(3 * time.Minute)
		assert.Zero(r, r.group(large).Target)
		r.mustIncrease(small, 1)
		assert.Empty(r, r.instances(large))
	})
}

func TestTwoSizesShareWhatTheQuotaLeaves(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddPool(twoSizes())
		r.sim.SetQuota("standardDSv3Family", 16+9)
		r.start("0:9:"+small, "0:9:"+large)
		outcomes := r.IncreaseSize(r.ctx, []cloud.Increase{{NodeGroupID: small, From: 2, To: 4}, {NodeGroupID: large, From: 3, To: 6}})
		assert.Equal(r, cloud.Outcome{Added: 2}, outcomes[0])
		assert.Equal(r, 1, outcomes[1].Added)
		assert.Equal(r, cloud.Quota, classOf(outcomes[1].Err))
		assert.Len(r, r.instances(large), 4)
	})
}

func TestAPoolThatFindsNoCapacityReportsItsFailedVMs(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddPool(twoSizes())
		r.start("0:9:"+small, "0:9:"+large)
		r.sim.FailOperations(armsim.OperationFailure{Error: armsim.AllocationFailed, Spare: 1})
		r.mustIncrease(small, 3)
		r.run(45 * time.Second)
		assert.Len(r, r.ids(small, cloud.Failed), 2)
		assert.Len(r, r.ids(small, cloud.Running), 3)
		assert.Equal(r, cloud.NoCapacity, r.group(small).IncreaseFailure.Err.Class)
		assert.Nil(r, r.group(large).IncreaseFailure)
	})
}

func TestAPoolThatAppearsLaterIsPickedUp(t *testing.T) {
	simulate(t, func(r *rig) {
		r.start("0:9:" + small)
		assert.Equal(r, cloud.NotFound, classOf(r.group(small).Err))
		assert.Empty(r, r.calls(armsim.ListVMs))
		r.sim.AddPool(twoSizes())
		r.run(time.Minute)
		assert.Nil(r, r.group(small).Err)
		assert.Equal(r, 2, r.group(small).Target)
	})
}

func TestASpotPoolSeesEvictions(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddPool(armsim.Pool{Name: "pool", Spot: true, Sizes: []armsim.PoolSize{{Size: d2, Count: 1}}})
		r.start("0:9:" + small)
		require.True(r, r.sim.Evict(r.instances(small)[0]))
		r.run(30 * time.Second)
		assert.Zero(r, r.group(small).Target)
		r.mustIncrease(small, 2)
		assert.Len(r, r.instances(small), 2)
	})
}

func TestGroupsThatCannotBeManagedSayWhy(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddPool(twoSizes())
		r.sim.AddPool(armsim.Pool{Name: "auto", Autoscaled: true, Sizes: []armsim.PoolSize{{Size: d2}}})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "aks-sets-1-vmss", AKSPool: "sets", Size: d2})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "flex", Flexible: true, Size: d2})
		r.env["AZURE_ENABLE_VMSS_FLEX"] = ""
		want := map[string]string{
			"auto/" + d2: "AKS's own autoscaler", "sets/" + d2: "not a VMs pool", "pool/" + d8: "no scale profile",
			"pool": "POOL/SIZE", "flex": "AZURE_ENABLE_VMSS_FLEX",
		}
		nodes := []string{"0:9:" + small}
		for id := range want {
			nodes = append(nodes, "0:9:"+id)
		}
		r.start(nodes...)
		for id, reason := range want {
			require.NotNil(r, r.group(id).Err, id)
			assert.Contains(r, r.group(id).Err.Message, reason)
			assert.NotNil(r, r.increase(id, 1).Err)
		}
		assert.Nil(r, r.group(small).Err)
		assert.Empty(r, r.sim.Writes())
	})
}

func TestPoolsAreReadWithAStableAPIVersion(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddPool(twoSizes())
		r.start("0:9:" + small)
		assert.Regexp(r, `api-version=[0-9-]+$`, r.calls(armsim.ListPools)[0].URL)
	})
}
