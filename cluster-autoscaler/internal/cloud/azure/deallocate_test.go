package azure_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

func (r *rig) mustDeallocate(id string, count int) []string {
	r.Helper()
	ids := r.ids(id, cloud.Running)[:count]
	require.NoError(r, r.DeallocateInstances(r.ctx, id, ids, nil))
	return ids
}

// withDeallocated starts a provider on a scale set "a" of four VMs, and deallocates some of them.
func (r *rig) withDeallocated(count int) []string {
	r.Helper()
	r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 4})
	r.start("0:9:Deallocate:a")
	ids := r.mustDeallocate("a", count)
	r.run(2 * time.Minute)
	return ids
}

func TestADeallocatingGroupStopsAndStartsTheSameVMs(t *testing.T) {
	for name, flexible := range map[string]bool{"Uniform": false, "Flexible": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 3, Flexible: flexible})
				r.start("0:9:Deallocate:a")
				all := r.instances("a")
				ids := r.mustDeallocate("a", 2)
				assert.Equal(r, ids, r.ids("a", cloud.Deallocating))
				assert.Equal(r, 1, r.group("a").Target)
				require.NoError(r, r.DeallocateInstances(r.ctx, "a", ids, nil))
				r.run(30 * time.Second)
				assert.Equal(r, ids, r.ids("a", cloud.Deallocated))
				assert.Len(r, r.calls(armsim.DeallocateInstances), 1)

				r.mustIncrease("a", 2)
				assert.Equal(r, ids, r.ids("a", cloud.Creating))
				assert.Equal(r, cloud.Outcome{}, r.IncreaseSize(r.ctx, []cloud.Increase{{NodeGroupID: "a", From: 1, To: 3}})[0], "repeating it adds nothing")
				r.run(3 * time.Minute)
				assert.Equal(r, all, r.ids("a", cloud.Running))
				assert.Equal(r, 3, r.group("a").Target)
				assert.Nil(r, r.group("a").DeleteFailure)
				assert.Empty(r, append(r.calls(armsim.PutScaleSet), r.calls(armsim.DeleteInstances)...))
			})
		})
	}
}

func TestOnlyWhatCannotBeStartedIsCreated(t *testing.T) {
	simulate(t, func(r *rig) {
		stopped := r.withDeallocated(2)
		r.mustDeallocate("a", 1)
		r.mustIncrease("a", 3)
		writes := r.sim.Writes()[2:]
		require.Len(r, writes, 2)
		assert.Equal(r, stopped, writes[0].Started)
		assert.Equal(r, []int{4, 5}, []int{writes[1].From, writes[1].To}, "the VM that is still deallocating stays in the capacity")
		r.run(3 * time.Minute)
		assert.Equal(r, 4, r.group("a").Target)
		assert.Empty(r, r.sim.Lost())
	})
}

func TestADeallocationThatCouldBeCancelledCountsTowardsTheMaximum(t *testing.T) {
	simulateWith(t, armsim.Options{Timing: usualTiming, Quirks: armsim.Quirks{ResizePreempts: true}}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 2})
		r.start("0:2:Deallocate:a")
		r.mustDeallocate("a", 1)
		assert.Equal(r, cloud.Conflict, classOf(r.increase("a", 1).Err))
		r.run(30 * time.Second)
		r.mustIncrease("a", 1)
		assert.Equal(r, 2, r.sim.Capacity("a"))
	})
}

func TestAFailedStartIsOutOfResourcesAndLosesNoVM(t *testing.T) {
	simulate(t, func(r *rig) {
		stopped := r.withDeallocated(2)
		r.sim.FailOperations(armsim.OperationFailure{Times: 1, Error: armsim.NetworkFailed})
		r.mustIncrease("a", 1)
		r.run(45 * time.Second)
		g := r.group("a")
		require.NotNil(r, g.IncreaseFailure)
		assert.Equal(r, []any{cloud.NoCapacity, "start-deallocated-failed", 2}, []any{g.IncreaseFailure.Err.Class, g.IncreaseFailure.Err.Code, g.Target})
		assert.Equal(r, stopped, r.ids("a", cloud.Deallocated))
		assert.Equal(r, "start-deallocated-failed", g.Instances[0].Err.Code)

		r.mustIncrease("a", 1)
		assert.Equal(r, stopped[1:], r.ids("a", cloud.Creating), "the VM that has not failed comes first")
		r.mustIncrease("a", 2)
		assert.Equal(r, 5, r.sim.Capacity("a"))
	})
}

func TestAStartWhoseAnswerIsLostCounts(t *testing.T) {
	simulate(t, func(r *rig) {
		r.withDeallocated(3)
		r.sim.Inject(armsim.Fault{Routes: on(armsim.StartInstances), Times: 1, AfterEffect: true})
		r.mustIncrease("a", 2)
		r.run(2 * time.Minute)
		assert.Len(r, r.ids("a", cloud.Running), 3)
	})
}

func TestAnUnansweredStartIsSeenSoonAfterADeallocation(t *testing.T) {
	simulate(t, func(r *rig) {
		r.withDeallocated(0)
		r.mustDeallocate("a", 2)
		for len(r.ids("a", cloud.Deallocated)) < 2 {
			r.run(time.Second)
		}
		r.sim.Inject(armsim.Fault{Routes: on(armsim.StartInstances), Times: 1, AfterEffect: true})
		r.mustIncrease("a", 1)
		assert.Len(r, r.ids("a", cloud.Creating), 1)
	})
}

func TestARefreshWaitsForTheListThatShowsALateStart(t *testing.T) {
	simulate(t, func(r *rig) {
		r.withDeallocated(2)
		r.sim.Inject(armsim.Fault{Routes: on(armsim.StartInstances), Times: 1, EffectAfter: 10 * time.Second})
		require.True(r, r.increase("a", 1).InDoubt())
		time.Sleep(15 * time.Second)
		r.sim.Inject(armsim.Fault{Routes: armsim.Reads, Hang: 900 * time.Millisecond})
		require.NoError(r, r.Refresh(r.ctx))
		assert.Len(r, r.ids("a", cloud.Deallocated), 1)
	})
}

func TestStartedVMsEvenOutTheZones(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 4, Zones: []string{"1", "2"}})
		all := r.instances("a")
		r.sim.Stop(all[0])
		r.sim.Stop(all[1])
		r.sim.Stop(all[3])
		r.start("0:9:Deallocate:a")
		r.mustIncrease("a", 1)
		assert.Equal(r, all[1:2], r.ids("a", cloud.Creating), "the one VM that runs is in the first zone")
	})
}

func TestAnUnusableVMIsNotStarted(t *testing.T) {
	simulate(t, func(r *rig) {
		stopped := r.withDeallocated(2)
		r.IncreaseSize(r.ctx, []cloud.Increase{{NodeGroupID: "a", From: 2, To: 4, Unusable: stopped[:1]}})
		assert.Equal(r, stopped[:1], r.ids("a", cloud.Deallocated))
		assert.Equal(r, 5, r.sim.Capacity("a"))
	})
}

func TestADeallocationThatFailsIsTakenBack(t *testing.T) {
	simulate(t, func(r *rig) {
		r.withDeallocated(0)
		r.sim.FailOperations(armsim.OperationFailure{Times: 1, Delete: true, Error: armsim.NetworkFailed})
		ids := r.mustDeallocate("a", 1)
		r.run(30 * time.Second)
		assert.Equal(r, 4, r.group("a").Target)
		assert.Equal(r, ids, r.group("a").DeleteFailure.ProviderIDs)
	})
}

func TestDeallocatedVMsCostNoCalls(t *testing.T) {
	simulate(t, func(r *rig) {
		r.WatchPower(r.withDeallocated(3))
		r.run(10 * time.Minute)
		before := len(r.calls(armsim.ListInstances))
		r.run(time.Hour)
		assert.Len(r, r.calls(armsim.ListInstances), before+12*3, "each list has two pages and an empty one")
	})
}

func TestTheModeComesFromTheFlagOrElseFromThePool(t *testing.T) {
	for flag, want := range map[string]cloud.InstanceState{"0:9:a": cloud.Deallocated, "0:9:Deallocate:a": cloud.Deallocated, "0:9:Delete:a": cloud.Stopped} {
		simulate(t, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 1, AKSPool: "p", PoolProperties: map[string]any{"scaleDownMode": "Deallocate"}})
			r.sim.Stop(r.instances("a")[0])
			r.start(flag)
			assert.Len(r, r.ids("a", want), 1, flag)
			assert.Equal(r, want == cloud.Deallocated, r.group("a").Deallocates, flag)
		})
	}
}

func TestWhatCannotBeDeallocatedSaysSo(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 1, EphemeralOSDisk: "CacheDisk"})
		r.start("0:9:Deallocate:a")
		assert.ErrorContains(r, r.group("a").Err, "ephemeral OS disk")
	})
}

func TestTheLongFormsOfTheNodesFlag(t *testing.T) {
	tags := variables{tagPrefix + "label_from": "tag", tagPrefix + "taint_from": "tag:NoSchedule"}
	for flag, want := range map[string]string{
		"0:9:Delete:a":                  "tag, from=tag:NoSchedule",
		"0:9:Delete:a:{}|":              "tag, from=tag:NoSchedule",
		`0:9:Delete:a:{"from": "flag"}`: "flag, from=tag:NoSchedule",
		`0:9:Deallocate:a:{"other":"x"}|a=b:NoExecute,c:NoSchedule`: ", a=b:NoExecute, c:NoSchedule",
	} {
		simulate(t, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Tags: tags})
			r.start(flag)
			node := r.group("a").Template.Nodes[0]
			got := node.Labels["from"]
			for _, taint := range node.Spec.Taints {
				got += ", " + taint.ToString()
			}
			assert.Equal(r, want, got, flag)
		})
	}
	for flag, want := range map[string]string{
		"0:9:Park:a":                  `POLICY is "Park"`,
		"0:9:Deallocate:pool/" + d2:   "only a scale set",
		"0:9:Delete:a:role=web":       "LABELS",
		`0:9:Delete:a:{"a b": "c"}`:   "a b=c is not a valid label",
		"0:9:Delete:a:{}|a=b:Somehow": "a=b:Somehow is not KEY=VALUE:EFFECT",
	} {
		_, err := config.ForDocuments(options.Cloud{Nodes: []string{flag}})
		assert.ErrorContains(t, err, "--nodes="+flag+": ", flag)
		assert.ErrorContains(t, err, want, flag)
	}
}
