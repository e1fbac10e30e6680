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

func TestEveryKindScalesUpFromZeroAndBackDown(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "uniform", Size: d4, Zones: []string{"1", "2"}})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "flex", Size: d4, Flexible: true})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "spot", Size: d4, Spot: true})
		r.sim.AddPool(armsim.Pool{Name: "pool", Sizes: []armsim.PoolSize{{Size: d2}, {Size: d4}}})
		r.start("0:9:uniform", "0:9:flex", "0:9:spot", "0:9:pool/"+d2, "0:9:pool/"+d4)

		var increases []cloud.Increase
		for _, g := range r.NodeGroups() {
			increases = append(increases, cloud.Increase{NodeGroupID: g.ID, To: 4})
		}
		for _, outcome := range r.IncreaseSize(r.ctx, increases) {
			assert.Equal(r, cloud.Outcome{Added: 4}, outcome)
		}
		assert.Len(r, r.calls(armsim.PutScaleSet), 3)
		assert.Len(r, r.calls(armsim.PutPool), 1, "two sizes share one write")
		r.run(time.Second)
		for _, g := range r.NodeGroups() {
			assert.Len(r, r.ids(g.ID, cloud.Creating), 4, g.ID)
		}
		r.run(time.Minute)
		assert.Len(r, r.Changed(), 1)

		for _, g := range r.NodeGroups() {
			assert.ElementsMatch(r, r.instances(g.ID), r.ids(g.ID, cloud.Running), g.ID)
			r.mustDelete(g.ID, 4)
			assert.Zero(r, r.group(g.ID).Target, "a delete counts at once")
			assert.Len(r, r.ids(g.ID, cloud.Deleting), 4)
			r.run(30 * time.Second)
		}
		for _, g := range r.NodeGroups() {
			assert.Zero(r, g.Target, g.ID)
			assert.Empty(r, g.Instances, g.ID)
			assert.Nil(r, g.Err, g.ID)
		}
		assert.Empty(r, r.sim.Machines())
		assert.Empty(r, r.sim.Lost())
	})
}

func TestIncreaseSizeFollowsAFreshRead(t *testing.T) {
	for name, test := range map[string]struct{ actual, wantCapacity, wantAdded int }{
		"unchanged":        {5, 8, 3},
		"partly there":     {7, 8, 1},
		"already there":    {8, 8, 0},
		"past the goal":    {12, 12, 0},
		"smaller than was": {2, 5, 3},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 5})
				r.start("0:20:a")
				r.sim.Resize("a", test.actual)
				assert.Equal(r, cloud.Outcome{Added: test.wantAdded}, r.increase("a", 3))
				assert.Equal(r, test.wantCapacity, r.sim.Capacity("a"))
				assert.Equal(r, test.wantCapacity, r.group("a").Target)
				for _, put := range r.calls(armsim.PutScaleSet) {
					assert.NotEmpty(r, put.IfMatch)
				}
			})
		})
	}
}

func TestIncreaseSizeRefusesWhatIsNotAnIncrease(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 5})
		r.start("0:20:a")
		outcomes := r.IncreaseSize(r.ctx, []cloud.Increase{{NodeGroupID: "a", From: 5, To: 3}, {NodeGroupID: "a", From: -1, To: 3}, {NodeGroupID: "b", To: 1}})
		assert.Equal(r, []cloud.Class{cloud.Invalid, cloud.Invalid, cloud.NotFound}, []cloud.Class{classOf(outcomes[0].Err), classOf(outcomes[1].Err), classOf(outcomes[2].Err)})
		assert.Empty(r, r.sim.Writes())
	})
}

func TestStaleReadsNeitherHideNorRepeatAnIncrease(t *testing.T) {
	simulateWith(t, armsim.Options{Timing: armsim.Timing{Stale: 20 * time.Second, Operation: 5 * time.Second}}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 2})
		r.start("0:20:a")
		r.mustIncrease("a", 3)
		assert.Equal(r, []cloud.Outcome{{}}, r.IncreaseSize(r.ctx, []cloud.Increase{{NodeGroupID: "a", From: 2, To: 5}}))
		r.mustIncrease("a", 1)
		for range 90 {
			r.run(time.Second)
			require.Equal(r, 6, r.group("a").Target)
		}
		assert.Len(r, r.sim.Machines(), 6)
	})
}

func TestAnOutsideIncreaseThatReadsDoNotShowYetIsNotUndone(t *testing.T) {
	simulateWith(t, armsim.Options{Timing: armsim.Timing{Stale: 20 * time.Second}}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 2})
		r.start("0:20:a")
		r.sim.Resize("a", 10)
		assert.Equal(r, cloud.Conflict, classOf(r.increase("a", 1).Err))
		assert.Equal(r, 10, r.sim.Capacity("a"))
	})
}

func TestASmallIncreaseWaitsForDeletesThatItCouldPreempt(t *testing.T) {
	for _, late := range []bool{false, true} {
		simulateWith(t, armsim.Options{Timing: usualTiming, Quirks: armsim.Quirks{ResizePreempts: true, LateCapacityDrop: late}}, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 10})
			r.start("0:20:a")
			r.mustDelete("a", 3)
			r.run(5 * time.Second)
			assert.Equal(r, 7, r.group("a").Target)
			assert.Equal(r, cloud.Conflict, classOf(r.increase("a", 1).Err))
			r.run(20 * time.Second)
			r.mustIncrease("a", 1)
			assert.Len(r, r.sim.Machines(), 8)
			assert.Empty(r, r.sim.Lost())
		})
	}
}

func TestAWriteWhoseAnswerIsLost(t *testing.T) {
	setUp := func(r *rig, fault armsim.Fault) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 2})
		r.start("0:20:a")
		r.sim.Inject(fault)
	}
	t.Run("a resize that took effect counts", func(t *testing.T) {
		simulate(t, func(r *rig) {
			setUp(r, armsim.Fault{Routes: on(armsim.PutScaleSet), AfterEffect: true})
			r.mustIncrease("a", 2)
			assert.Nil(r, r.group("a").Err)
			assert.Len(r, r.sim.Writes(), 1)
		})
	})
	t.Run("a resize that did not is not sent again", func(t *testing.T) {
		simulate(t, func(r *rig) {
			setUp(r, armsim.Fault{Routes: on(armsim.PutScaleSet), Error: armsim.ServerError})
			assert.Equal(r, cloud.Unreachable, classOf(r.increase("a", 2).Err))
			assert.Len(r, r.calls(armsim.PutScaleSet), 1)
			assert.Equal(r, 2, r.group("a").Target)
		})
	})
	t.Run("a delete that took effect counts", func(t *testing.T) {
		simulate(t, func(r *rig) {
			setUp(r, armsim.Fault{Routes: on(armsim.DeleteInstances), AfterEffect: true})
			r.mustDelete("a", 1)
			assert.Equal(r, 1, r.group("a").Target)
			assert.Nil(r, r.group("a").Err)
		})
	})
	t.Run("the group is set aside until it has been read", func(t *testing.T) {
		simulate(t, func(r *rig) {
			setUp(r, armsim.Fault{Routes: on(armsim.DeleteInstances), AfterEffect: true})
			r.sim.OnDelete(func(armsim.Machine) { r.sim.Inject(armsim.Fault{Routes: armsim.Reads}) })
			assert.Equal(r, cloud.Unreachable, cloud.ClassOf(r.DeleteInstances(r.ctx, "a", r.instances("a")[:1], nil)))
			r.run(5 * time.Second)
			assert.Equal(r, cloud.Unreachable, classOf(r.group("a").Err))
			r.sim.ClearFaults()
			r.run(10 * time.Second)
			assert.Nil(r, r.group("a").Err)
			assert.Equal(r, 1, r.group("a").Target)
		})
	})
}

func TestWithoutETagsOurOwnIncreaseIsStillNotUndone(t *testing.T) {
	simulateWith(t, armsim.Options{Timing: armsim.Timing{Stale: 20 * time.Second}, Quirks: armsim.Quirks{NoETags: true}}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 2})
		r.start("0:20:a")
		r.mustIncrease("a", 3)
		r.run(5 * time.Second)
		r.sim.Inject(armsim.Fault{Routes: on(armsim.PutScaleSet), AfterEffect: true, Times: 1})
		assert.Equal(r, cloud.Unreachable, classOf(r.increase("a", 5).Err))
		assert.Equal(r, cloud.Conflict, classOf(r.increase("a", 1).Err))
		r.run(30 * time.Second)
		r.mustIncrease("a", 1)
		assert.Equal(r, 11, r.sim.Capacity("a"))
		assert.Empty(r, r.sim.Lost())
	})
}

func TestDeleteNamesOnlyTheInstancesThatWereMeant(t *testing.T) {
	simulateWith(t, armsim.Options{Timing: usualTiming, Quirks: armsim.Quirks{ReuseInstanceIDs: true, BlankDeletingIDs: true}}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 3, Spot: true})
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "b", Size: d2, Capacity: 1})
		r.start("0:9:a", "0:9:b")
		ids := r.instances("a")
		assert.Equal(r, cloud.Invalid, cloud.ClassOf(r.DeleteInstances(r.ctx, "a", append(r.instances("b"), ids[0]), nil)))

		// Instance 0 is replaced by another of that name, and instance 1 just goes.
		r.sim.Evict(ids[0])
		r.sim.Resize("a", 3)
		r.sim.Evict(ids[1])
		require.NoError(r, r.DeleteInstances(r.ctx, "a", ids, nil))
		r.run(5 * time.Second)
		require.NoError(r, r.DeleteInstances(r.ctx, "a", ids[1:], nil), "a repeat is skipped")
		require.Len(r, r.sim.Writes(), 1)
		assert.Equal(r, ids[2:], r.sim.Writes()[0].Deleted)
		assert.Equal(r, ids[2:], r.ids("a", cloud.Deleting))
	})
}

func TestADeleteThatFailsIsTakenBack(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 3})
		r.start("0:9:a")
		r.sim.FailOperations(armsim.OperationFailure{Delete: true, Error: armsim.NetworkFailed})
		toDelete := r.mustDelete("a", 2)
		r.run(25 * time.Second)
		g := r.group("a")
		require.NotNil(r, g.DeleteFailure)
		assert.Equal(r, toDelete, g.DeleteFailure.ProviderIDs)
		assert.Equal(r, armsim.NetworkFailed.Code, g.DeleteFailure.Err.Code)
		assert.Equal(r, 3, g.Target)
		assert.Len(r, r.ids("a", cloud.Running), 3)
	})
}

func TestAFailedDeleteShowsEvenWithoutTheRightToPoll(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 3})
		r.start("0:9:a")
		r.sim.Inject(armsim.Fault{Routes: on(armsim.GetOperation), Error: armsim.Forbidden})
		r.sim.FailOperations(armsim.OperationFailure{Delete: true, Error: armsim.NetworkFailed})
		toDelete := r.mustDelete("a", 1)
		r.run(2 * time.Minute)
		require.NotNil(r, r.group("a").DeleteFailure)
		assert.Equal(r, toDelete, r.group("a").DeleteFailure.ProviderIDs)
		assert.Equal(r, 3, r.group("a").Target)
	})
}

func TestForceDelete(t *testing.T) {
	for name, test := range map[string]struct {
		set       armsim.ScaleSet
		wantForce bool
		wantCalls int
	}{
		"plain":                   {armsim.ScaleSet{Size: d2}, true, 1},
		"dedicated host":          {armsim.ScaleSet{Size: d2, DedicatedHost: true}, false, 1},
		"isolated size":           {armsim.ScaleSet{Size: "Standard_F72s_v2"}, false, 1},
		"isolated size, unlisted": {armsim.ScaleSet{Size: "Standard_MadeUp"}, false, 2},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.sim.AddSKU(armsim.SKU{Name: "Standard_MadeUp", VCPUs: 2, MemoryGiB: 4, Isolated: true})
				test.set.Name, test.set.Capacity = "a", 1
				r.sim.AddScaleSet(test.set)
				r.env["AZURE_ENABLE_FORCE_DELETE"] = "true"
				r.start("0:9:a")
				r.mustDelete("a", 1)
				assert.Equal(r, test.wantForce, r.sim.Writes()[0].Force)
				assert.Len(r, r.calls(armsim.DeleteInstances), test.wantCalls)
			})
		})
	}
}

func TestRefusalsAreToldApart(t *testing.T) {
	computeThrottle := armsim.Error{Status: 429, Code: "OperationNotAllowed", Message: "Too many.", Bucket: "UpdateVMScaleSet"}
	quota := armsim.Error{Status: 409, Code: "OperationNotAllowed", Message: "It would exceed the approved LowPriorityCores quota."}
	for refusal, want := range map[armsim.Error]cloud.Class{
		quota: cloud.Quota, computeThrottle: cloud.Throttled, armsim.Throttled(time.Minute): cloud.Throttled,
		armsim.SKUNotAvailable: cloud.NoCapacity, armsim.SubnetFull: cloud.NoCapacity,
		armsim.Conflict: cloud.Conflict, armsim.PoolBusy: cloud.Conflict, armsim.PreconditionFailed: cloud.Conflict,
		armsim.Forbidden: cloud.Forbidden, armsim.NotFound: cloud.NotFound, armsim.ForceDeleteRefused: cloud.Invalid,
	} {
		simulate(t, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2})
			r.sim.AddPool(armsim.Pool{Name: "p", Sizes: []armsim.PoolSize{{Size: d2}}})
			r.start("0:9:a", "0:9:p/"+d2)
			r.sim.Inject(armsim.Fault{Routes: on(armsim.PutScaleSet, armsim.PutPool), Error: refusal})
			for _, g := range r.NodeGroups() {
				outcome := r.increase(g.ID, 1)
				require.Equal(r, want, classOf(outcome.Err), "%s on %s", refusal.Message, g.ID)
				assert.Equal(r, refusal.Code, outcome.Err.Code)
				assert.Zero(r, r.group(g.ID).Target)
			}
		})
	}
}

func TestWhichFailedVMsCountAsFailed(t *testing.T) {
	const fast, extension = "AZURE_ENABLE_FAST_DELETE_ON_FAILED_PROVISIONING", "AZURE_ENABLE_DETAILED_CSE_MESSAGE"
	for name, test := range map[string]struct {
		failure  armsim.Error
		variable string
		want     cloud.InstanceState
	}{
		"no capacity":                  {armsim.AllocationFailed, "", cloud.Failed},
		"network":                      {armsim.NetworkFailed, "", cloud.Running},
		"network, fast delete":         {armsim.NetworkFailed, fast, cloud.Failed},
		"powered on, fast delete":      {armsim.ExtensionFailed, fast, cloud.Running},
		"powered on, extension errors": {armsim.ExtensionFailed, extension, cloud.Failed},
	} {
		for _, flexible := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				simulate(t, func(r *rig) {
					r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Flexible: flexible})
					r.env[test.variable] = "true"
					r.start("0:9:a")
					r.sim.FailOperations(armsim.OperationFailure{Error: test.failure})
					r.mustIncrease("a", 2)
					r.run(35 * time.Second)
					assert.Len(r, r.ids("a", test.want), 2)
					assert.Equal(r, test.failure.Code, r.group("a").IncreaseFailure.Err.Code)
				})
			})
		}
	}
}

func TestAFailedResizeLowersTheTargetOnlyWithItsFailure(t *testing.T) {
	for _, id := range []string{"set", "pool/" + d4} {
		simulate(t, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "set", Size: d4})
			r.sim.AddPool(armsim.Pool{Name: "pool", Sizes: []armsim.PoolSize{{Size: d4}}})
			r.sim.FailOperations(armsim.OperationFailure{Error: armsim.AllocationFailed, LeaveNothing: true})
			// It ends just after a poll, so that a list sees it first.
			r.sim.SetTiming(armsim.Timing{Boot: time.Hour, Operation: 10*time.Second + time.Millisecond})
			r.start("0:5:" + id)
			r.mustIncrease(id, 2)
			for range 60 {
				r.run(time.Second)
				group := r.group(id)
				require.True(r, group.Target == 2 || group.IncreaseFailure != nil, "%s has target %d and no failure", id, group.Target)
			}
			assert.Zero(r, r.group(id).Target)
		})
	}
}

func TestAnEvictionShowsDuringALongResize(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "spot", Size: d4, Capacity: 2, Spot: true})
		r.sim.SetTiming(armsim.Timing{Boot: time.Hour, Operation: time.Hour})
		r.start("0:5:spot")
		r.mustIncrease("spot", 1)
		require.True(r, r.sim.Evict(r.instances("spot")[0]))
		r.run(20 * time.Second)
		assert.Equal(r, 2, r.group("spot").Target)
	})
}

func TestDiscoveredOnlyAfterAList(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.Inject(armsim.Fault{Error: armsim.Forbidden})
		r.open(options.Cloud{AutoDiscovery: []string{"label:team=a"}})
		r.run(time.Second)
		assert.False(r, r.Discovered())
		r.sim.ClearFaults()
		r.run(15 * time.Minute)
		assert.True(r, r.Discovered())
	})
}

func TestTheSizeIsUnknownIfReadsFailWhileAWriteCanStillLand(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 1})
		r.start("0:9:a")
		r.sim.Inject(armsim.Fault{Routes: on(armsim.PutScaleSet), Times: 1, Error: armsim.ServerError, EffectAfter: 10 * time.Second})
		require.True(r, r.increase("a", 1).InDoubt())
		r.run(time.Second)
		require.Nil(r, r.group("a").Err)
		r.sim.Inject(armsim.Fault{Routes: armsim.Reads, Error: armsim.ServerError})
		r.run(20 * time.Second)
		assert.NotNil(r, r.group("a").Err)
	})
}

func TestAReadThatHangsDoesNotHideAWriteThatLandsLate(t *testing.T) {
	for name, routes := range map[string][]armsim.Route{"the list": on(armsim.ListScaleSets), "every read": armsim.Reads} {
		t.Run(name, func(t *testing.T) {
			simulateWith(t, armsim.Options{}, func(r *rig) {
				r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 1})
				r.start("0:9:a")
				r.sim.Inject(armsim.Fault{Routes: on(armsim.PutScaleSet), Times: 1, Error: armsim.ServerError, EffectAfter: 10 * time.Second})
				require.True(r, r.increase("a", 1).InDoubt())
				r.run(time.Second)
				require.Nil(r, r.group("a").Err)
				r.sim.Inject(armsim.Fault{Routes: routes, Hang: armsim.Forever})
				time.Sleep(15 * time.Second)
				_ = r.Refresh(r.ctx)
				group := r.group("a")
				assert.True(r, group.Err != nil || group.Target == 2, "the size from before the write stands as known")
			})
		})
	}
}
