package azure_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

func TestAPoolThatIsStoppedOrAKSsOwnIsLeftAlone(t *testing.T) {
	for _, test := range []struct {
		property string
		value    any
		want     string
	}{
		{"enableAutoScaling", true, "AKS's own autoscaler"},
		{"powerState", map[string]any{"code": "Stopped"}, "is Stopped"},
		{"provisioningState", "Stopping", "is Stopping"},
		{"provisioningState", "Starting", "is Starting"},
	} {
		for resource, id := range map[string]string{"set": "set", "pool": small} {
			simulate(t, func(r *rig) {
				r.sim.AddScaleSet(armsim.ScaleSet{Name: "set", Size: d2, Capacity: 2, AKSPool: "p"})
				r.sim.AddPool(twoSizes())
				r.start("0:9:" + id)
				// No list has shown the change yet.
				r.sim.SetPoolProperty(resource, test.property, test.value)
				assert.ErrorContains(r, r.increase(id, 1).Err, test.want)
				assert.ErrorContains(r, r.DeleteInstances(r.ctx, id, r.instances(id)[:1], nil), test.want)
				assert.Empty(r, r.sim.Writes(), id)

				r.start("0:9:" + id)
				assert.ErrorContains(r, r.group(id).Err, test.want)
				assert.Len(r, r.group(id).Instances, 2, "its nodes are still known to be its own")
				r.sim.SetPoolProperty(resource, test.property, nil)
				r.run(6 * time.Minute)
				assert.Nil(r, r.group(id).Err)
			})
		}
	}
}

func TestNothingIsDeletedDuringAnUpgrade(t *testing.T) {
	for _, id := range []string{"set", small} {
		simulate(t, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "set", Size: d2, Capacity: 2, AKSPool: "p"})
			r.sim.AddPool(twoSizes())
			r.start("0:9:" + id)
			r.sim.BeginUpgrade(id)
			assert.ErrorContains(r, r.DeleteInstances(r.ctx, id, r.instances(id)[:1], nil), "is Upgrading")
			assert.Contains(r, r.group(id).Busy, "is Upgrading")
			assert.Nil(r, r.group(id).Err)
			assert.Empty(r, r.sim.Writes())

			r.sim.EndUpgrade(id)
			r.run(time.Minute)
			assert.Empty(r, r.group(id).Busy)
			r.mustDelete(id, 1)
			r.run(5 * time.Second)
			assert.Empty(r, r.group(id).Busy, "our own operation is not AKS's")
		})
	}
}

func TestAScaleSetsPoolMustAnswerBeforeADeleteButNotBeforeAnIncrease(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "set", Size: d2, Capacity: 2, AKSPool: "p"})
		r.start("0:9:set")
		r.sim.Inject(armsim.Fault{Routes: on(armsim.GetPool), Error: armsim.ServerError})
		assert.Equal(r, cloud.Conflict, cloud.ClassOf(r.DeleteInstances(r.ctx, "set", r.instances("set")[:1], nil)), "it was not sent, and can be tried again")
		r.mustIncrease("set", 1)

		r.sim.ClearFaults()
		r.sim.Inject(armsim.Fault{Routes: on(armsim.GetPool, armsim.ListPools), Error: armsim.Forbidden})
		r.start("0:9:set")
		r.mustDelete("set", 1)
		assert.Contains(r, strings.Join(r.Warnings(), ""), "its agent pool p is not read")
	})
}

func TestTheResourceGroupNamesTheCluster(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "set", Size: d2, AKSPool: "p", MaxPods: 250})
		r.env["CLUSTER_NAME"], r.env["ARM_CLUSTER_RESOURCE_GROUP"], r.env["AZURE_ENABLE_VMS_AGENT_POOLS"] = "", "", ""
		r.start("0:9:set")
		assert.EqualValues(r, 250, r.group("set").Template.Nodes[0].Status.Allocatable.Pods().Value())
		assert.Empty(r, r.Warnings())

		r.sim.Inject(armsim.Fault{Routes: on(armsim.GetResourceGroup), Error: armsim.Forbidden})
		r.start("0:9:set")
		r.run(time.Hour)
		assert.Len(r, r.calls(armsim.GetResourceGroup), 2, "once for each start")
		assert.False(r, r.group("set").Template.Incomplete)
		assert.Regexp(r, "its agent pool p is not read.*110 pods.*CLUSTER_NAME", strings.Join(r.Warnings(), ""))
	})
}

func TestAPoolWriteLeavesOutTheFieldsThatAct(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddPool(twoSizes())
		r.start("0:9:" + small)
		r.mustIncrease(small, 1)
		assert.NotRegexp(r, "nodeImageVersion|powerState|rchestratorVersion", r.calls(armsim.PutPool)[0].Body)
	})
}

func TestAStoppedVMIsFoundOutThroughItsUnreadyNode(t *testing.T) {
	for _, id := range []string{"set", small} {
		simulate(t, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "set", Size: d2, Capacity: 2})
			r.sim.AddPool(twoSizes())
			r.start("0:9:" + id)
			both := r.instances(id)
			r.sim.Stop(both[0])
			r.WatchPower(both)
			r.run(time.Second)
			assert.Equal(r, both[:1], r.ids(id, cloud.Stopped))
			r.run(10 * time.Minute)
			assert.Equal(r, both[:1], r.ids(id, cloud.Stopped))
			assert.LessOrEqual(r, len(r.calls(armsim.GetInstanceView)), 10)
		})
	}
}

func TestOverprovisionedVMsAreNotMadePermanent(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 1, Overprovision: true})
		r.start("0:9:a")
		assert.Contains(r, strings.Join(r.Warnings(), ""), "overprovision")
		r.mustIncrease("a", 2)
		r.run(5 * time.Second)
		require.Len(r, r.group("a").Instances, 4)
		assert.Equal(r, 3, r.group("a").Target)
		r.mustIncrease("a", 1)
		r.run(2 * time.Minute)
		assert.Len(r, r.instances("a"), 4)
	})
}

func TestASpotGroupOfASizeWithoutSpotIsWarnedOf(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddSKU(armsim.SKU{Name: "Standard_B2s", VCPUs: 2, MemoryGiB: 4, NoSpot: true})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "spot", Size: "Standard_B2s", Spot: true})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "regular", Size: "Standard_B2s"})
		r.start("0:9:spot", "0:9:regular")
		require.Len(r, r.Warnings(), 1)
		assert.Regexp(r, "^spot: .*Standard_B2s.*Spot", r.Warnings()[0])
	})
}

func TestAPoolThatAListLeftOutIsStillAskedBeforeADelete(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "set", Size: d2, Capacity: 2, AKSPool: "p", PoolProperties: map[string]any{"scaleDownMode": "Deallocate"}})
		r.sim.Inject(armsim.Fault{Routes: on(armsim.ListPools), Times: 1, EmptyList: true})
		r.start("0:9:set")
		assert.ErrorContains(r, r.DeleteInstances(r.ctx, "set", r.instances("set")[:1], nil), "scale-down mode")
		assert.Empty(r, r.sim.Writes())
	})
}
