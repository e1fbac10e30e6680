package azure_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

func TestNoCallComesBetweenAConfirmationAndItsDelete(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 3})
		r.start("0:9:a")
		ids, before := r.instances("a"), 0
		require.NoError(r, r.DeleteInstances(r.ctx, "a", ids[:2], func(context.Context, []string) []string {
			before = len(r.sim.Calls())
			return r.ids("a", cloud.Running)[1:2]
		}))
		assert.Equal(r, armsim.DeleteInstances, r.sim.Calls()[before].Route)
		r.run(time.Minute)
		assert.Equal(r, []string{ids[0], ids[2]}, r.instances("a"))
		assert.Equal(r, 2, r.group("a").Target)
	})
}

func TestAPreemptedDeleteIsConfirmedAnew(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 3})
		r.start("0:9:a")
		r.sim.FailOperations(armsim.OperationFailure{Delete: true, Times: 1, Error: armsim.Preempted})
		start := time.Now()
		require.NoError(r, r.DeleteInstances(r.ctx, "a", r.instances("a")[:2], func(_ context.Context, ids []string) []string {
			if time.Since(start) > 0 {
				return ids[1:]
			}
			return ids
		}))
		r.run(2 * time.Minute)
		assert.Len(r, r.calls(armsim.DeleteInstances), 1)
		assert.Len(r, r.ids("a", cloud.Running), 3)
		assert.Len(r, r.group("a").DeleteFailure.ProviderIDs, 2, "both nodes are to be opened again")
	})
}

func TestARepeatedDeleteWithoutAnAnswerIsNotTakenToHaveFailed(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 3})
		r.start("0:9:a")
		r.sim.FailOperations(armsim.OperationFailure{Delete: true, Times: 1, Error: armsim.Preempted})
		r.mustDelete("a", 1)
		r.sim.Inject(armsim.Fault{Routes: on(armsim.DeleteInstances), Error: armsim.ServerError, EffectAfter: 20 * time.Second})
		for range 120 {
			r.run(time.Second)
			require.Nil(r, r.group("a").DeleteFailure)
		}
		assert.Len(r, r.instances("a"), 2)
	})
}

func TestADeleteWaitsWhileAResizeMayStillLand(t *testing.T) {
	simulateWith(t, armsim.Options{Timing: usualTiming, Quirks: armsim.Quirks{DeletesKeepETag: true}}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 2})
		r.start("0:9:a")
		r.sim.Inject(armsim.Fault{Routes: on(armsim.PutScaleSet), Times: 1, EffectAfter: 8 * time.Second})
		r.increase("a", 1)
		assert.Equal(r, cloud.Conflict, cloud.ClassOf(r.DeleteInstances(r.ctx, "a", r.instances("a")[:1], nil)), "the late capacity would create the VM again")
		r.run(time.Minute)
		r.mustDelete("a", 1)
		assert.Equal(r, 2, r.sim.Capacity("a"))
	})
}

func TestADeleteThatCountedOnVMsThatHaveGoneKeepsTheMinimum(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 3})
		r.start("2:9:a")
		r.sim.Resize("a", 2)
		assert.ErrorContains(r, r.DeleteInstances(r.ctx, "a", r.instances("a")[:1], nil), "below its minimum")
		assert.Equal(r, 2, r.sim.Capacity("a"))
	})
}

func TestAResizeDoesNotReplaceAVMWhoseDeleteLandsLate(t *testing.T) {
	simulateWith(t, armsim.Options{Quirks: armsim.Quirks{DeletesKeepETag: true}}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 3})
		r.start("0:9:a")
		r.sim.Inject(armsim.Fault{Routes: on(armsim.DeleteInstances), Times: 1, Error: armsim.ServerError, EffectAfter: 10 * time.Second})
		require.Error(r, r.DeleteInstances(r.ctx, "a", r.instances("a")[:1], nil))
		assert.Equal(r, cloud.Conflict, classOf(r.increase("a", 1).Err))
		r.run(2 * time.Minute)
		r.mustIncrease("a", 1)
		assert.Equal(r, 3, r.sim.Capacity("a"))
	})
}

func TestDeletesThatKeepGettingNoAnswerDoNotHoldResizesForGood(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 3})
		r.start("0:9:a")
		r.sim.Inject(armsim.Fault{Routes: on(armsim.DeleteInstances), Error: armsim.ServerError})
		for range 4 {
			require.Error(r, r.DeleteInstances(r.ctx, "a", r.instances("a")[:1], nil))
			r.run(10 * time.Second)
		}
		r.mustIncrease("a", 1)
	})
}
