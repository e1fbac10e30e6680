package azure_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

var (
	listsOfAll, listsOfVMs = on(armsim.ListScaleSets, armsim.ListPools), on(armsim.ListInstances, armsim.ListVMs)
	noPoolStatus           = armsim.Fault{Routes: on(armsim.GetPool, armsim.ListPools), NoPoolStatus: true}
)

func TestAPoolWithoutAStatusIsNeverWrittenALowerCount(t *testing.T) {
	for name, test := range map[string]struct {
		lies      []armsim.Fault
		wantSmall int
	}{
		"and with its VMs listed": {[]armsim.Fault{noPoolStatus}, 3},
		"and with no VM listed":   {[]armsim.Fault{noPoolStatus, {Routes: listsOfVMs, EmptyList: true}}, 2},
	} {
		for _, wait := range []time.Duration{2 * time.Minute, 20 * time.Minute} {
			t.Run(name, func(t *testing.T) {
				simulate(t, func(r *rig) {
					r.sim.AddPool(twoSizes())
					r.start("0:9:" + small)
					for _, lie := range test.lies {
						r.sim.Inject(lie)
					}
					r.run(wait)
					r.increase(small, 1)
					assert.Empty(r, r.sim.Lost())
					assert.Len(r, r.instances(small), test.wantSmall)
					assert.Len(r, r.instances(large), 3)
				})
			})
		}
	}
}

func TestAPoolWithoutAStatusKeepsTheVMsThatAreNotListedYet(t *testing.T) {
	simulateWith(t, armsim.Options{Timing: armsim.Timing{Stale: 5 * time.Minute}}, func(r *rig) {
		r.sim.AddPool(twoSizes())
		r.sim.Inject(noPoolStatus)
		r.start("0:9:" + small)
		r.sim.Resize(large, 5)
		r.run(3 * time.Minute)
		r.mustIncrease(small, 1)
		assert.Empty(r, r.sim.Lost())
	})
}

func TestAnEmptiedPoolWhoseCountStaysScalesUpAgain(t *testing.T) {
	for _, restart := range []bool{false, true} {
		simulateWith(t, armsim.Options{Timing: usualTiming, Quirks: armsim.Quirks{PoolDeleteKeepsCount: true}}, func(r *rig) {
			r.sim.AddPool(armsim.Pool{Name: "pool", Sizes: []armsim.PoolSize{{Size: d2, Count: 3}}})
			r.start("0:9:" + small)
			r.mustDelete(small, 3)
			r.run(5 * time.Minute)
			want := 1
			if restart {
				// The new process has no proof that the count is too high.
				want = 3
				r.start("0:9:" + small)
				r.run(11 * time.Minute)
			}
			require.Nil(r, r.group(small).Err)
			assert.Equal(r, cloud.Outcome{Added: want}, r.increase(small, 1))
			assert.Len(r, r.instances(small), want)
		})
	}
}

func TestAGroupIsGoneOnlyWhenItsOwnGETSaysSo(t *testing.T) {
	for _, lie := range []armsim.Fault{{Routes: listsOfAll, EmptyList: true}, {Routes: listsOfAll, EmptyBody: true}} {
		simulate(t, func(r *rig) {
			tags := variables{"auto": "yes", "min": "0", "max": "9"}
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "named", AKSPool: "named", Size: d2, Capacity: 1, Labels: variables{"team": "a"}})
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "found", Size: d2, Capacity: 1, Tags: tags})
			r.sim.AddPool(armsim.Pool{Name: "pool", Sizes: []armsim.PoolSize{{Size: d2, Count: 1}}, Tags: tags})
			r.open(options.Cloud{Nodes: []string{"0:9:named"}, AutoDiscovery: []string{"label:auto=yes"}})
			r.run(time.Second)
			r.sim.Inject(lie)
			r.run(5 * time.Minute)
			for _, id := range []string{"named", "found", small} {
				require.Nil(r, r.group(id).Err, id)
				r.sim.Resize(id, 2)
			}
			assert.Equal(r, "a", r.group("named").Template.Nodes[0].Labels["team"])
			r.run(time.Minute)
			for _, g := range r.NodeGroups() {
				assert.Equal(r, 2, g.Target, g.ID)
			}

			for _, name := range []string{"named", "found", "pool"} {
				r.sim.Remove(name)
			}
			r.run(time.Minute)
			for _, g := range r.NodeGroups() {
				assert.Equal(r, cloud.NotFound, classOf(g.Err), g.ID)
			}
			if lie.EmptyList {
				assert.Len(r, r.NodeGroups(), 1, "only the named one is still shown")
			}
		})
	}
}

func TestAnEmptyListOfVMsIsNotBelieved(t *testing.T) {
	for _, id := range []string{"uniform", "flex", small} {
		for _, lie := range []armsim.Fault{{Routes: listsOfVMs, EmptyList: true}, {Routes: listsOfVMs, EmptyBody: true}} {
			t.Run(id, func(t *testing.T) {
				simulate(t, func(r *rig) {
					r.sim.AddScaleSet(armsim.ScaleSet{Name: "uniform", Size: d2, Capacity: 2})
					r.sim.AddScaleSet(armsim.ScaleSet{Name: "flex", Size: d2, Capacity: 2, Flexible: true})
					r.sim.AddPool(twoSizes())
					r.start("0:9:" + id)
					r.sim.Inject(lie)
					require.Error(r, r.DeleteInstances(r.ctx, id, r.instances(id)[:1], nil), "nothing was deleted")
					r.run(3 * time.Minute)
					assert.NotNil(r, r.group(id).Err)
					assert.Len(r, r.group(id).Instances, 2)

					r.start("0:9:" + id)
					assert.NotNil(r, r.group(id).Err, "nor by a new process")
					r.sim.ClearFaults()
					r.run(2 * time.Second)
					assert.Nil(r, r.group(id).Err)

					r.sim.Resize(id, 0)
					require.NoError(r, r.DeleteInstances(r.ctx, id, r.ids(id, cloud.Running), nil), "this list is true")
					r.run(10 * time.Second)
					assert.Zero(r, r.group(id).Target)
				})
			})
		}
	}
}

func TestCheckAccessSeesThroughAnEmptyList(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2})
		r.sim.Inject(armsim.Fault{Routes: listsOfAll, EmptyList: true})
		r.open(options.Cloud{Nodes: []string{"0:9:a"}})
		assert.Equal(r, cloud.Forbidden, classOf(r.CheckAccess(r.ctx)[0].Err))
	})
}
