package azure_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

// TestNoVMIsEverLost mixes our writes with all that Azure and other people can do meanwhile.
// TIDELINE_SEEDS asks for a longer run.
func TestNoVMIsEverLost(t *testing.T) {
	seeds := 150
	if more, err := strconv.Atoi(os.Getenv("TIDELINE_SEEDS")); err == nil {
		seeds = more
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			flip := func() bool { return random.IntN(2) == 0 }
			upTo := func(seconds int) time.Duration { return time.Duration(random.IntN(seconds+1)) * time.Second }
			simulateWith(t, armsim.Options{
				Throttle: flip(),
				Timing:   armsim.Timing{Boot: upTo(60), Operation: upTo(40), Delete: upTo(40), Stale: upTo(15) * time.Duration(random.IntN(2))},
				Quirks: armsim.Quirks{
					LateCapacityDrop: flip(), DeletesKeepETag: flip(), ResizePreempts: flip(), PreemptedFails: flip(), BlankDeletingIDs: flip(),
					ReuseInstanceIDs: flip(), VaryCase: flip(), PoolDeleteKeepsCount: flip(), IgnoreUnknownInstances: flip(),
				},
			}, func(r *rig) { storm(r, random) })
		})
	}
}

func storm(r *rig, random *rand.Rand) {
	// Most steps go to one node group, so that they meet.
	ids := []string{"uniform", "flex", "spot", small, large}
	favourite := ids[random.IntN(len(ids))]
	r.sim.AddScaleSet(armsim.ScaleSet{Name: "uniform", Size: d2, Capacity: 4})
	r.sim.AddScaleSet(armsim.ScaleSet{Name: "flex", Size: d2, Capacity: 2, Flexible: true})
	r.sim.AddScaleSet(armsim.ScaleSet{Name: "spot", Size: d2, Capacity: 2, Spot: true, Deallocate: random.IntN(2) == 0})
	r.sim.AddPool(twoSizes())
	r.start("0:99:uniform", "0:99:flex", "0:99:spot", "0:99:"+small, "0:99:"+large)
	settings := r.sim.PoolSettings("pool")

	meant := map[string]bool{}
	var unmeant []string
	r.sim.OnDelete(func(m armsim.Machine) {
		if !meant[m.ProviderID] {
			unmeant = append(unmeant, m.ProviderID)
		}
	})
	for range 50 {
		g := r.group([]string{favourite, favourite, ids[random.IntN(len(ids))]}[random.IntN(3)])
		switch random.IntN(13) {
		case 0, 1, 2:
			before, to := len(r.sim.Writes()), g.Target+1+random.IntN(4)
			sent, timeout := len(r.sim.Calls()), time.Duration(random.IntN(2))*15*time.Second
			r.IncreaseSize(r.ctx, []cloud.Increase{{NodeGroupID: g.ID, From: g.Target, To: to, Timeout: timeout}})
			for _, write := range r.sim.Writes()[before:] {
				// An earlier request may land meanwhile.
				ours := slices.ContainsFunc(r.sim.Calls()[sent:], func(c armsim.Call) bool {
					return strings.Contains(c.Body, fmt.Sprint(`"capacity":`, write.To)) || strings.Contains(c.Body, fmt.Sprint(`"count":`, write.To))
				})
				if write.Group == g.ID && ours {
					require.LessOrEqual(r, write.To, to, "added more than was asked for")
				}
			}
		case 3, 4:
			var toDelete []string
			for _, i := range random.Perm(len(g.Instances))[:min(len(g.Instances), 1+random.IntN(3))] {
				toDelete = append(toDelete, g.Instances[i].ProviderID)
				meant[g.Instances[i].ProviderID] = true
			}
			_ = r.DeleteInstances(r.ctx, g.ID, toDelete, nil)
		case 5:
			if instances := r.instances(g.ID); len(instances) > 0 {
				r.sim.Evict(instances[random.IntN(len(instances))])
			}
		case 6:
			r.sim.Resize(g.ID, max(0, r.sim.Capacity(g.ID)+random.IntN(6)-1))
		case 7:
			failures := []armsim.OperationFailure{
				{Error: armsim.AllocationFailed, Spare: 1}, {Error: armsim.AllocationFailed, LeaveNothing: true},
				{Error: armsim.NetworkFailed, Delete: true}, {Error: armsim.Preempted, Delete: true},
			}
			failure := failures[random.IntN(len(failures))]
			failure.Times = 1
			r.sim.FailOperations(failure)
		case 8:
			routes := [][]armsim.Route{armsim.Reads, on(armsim.PutScaleSet, armsim.PutPool), on(armsim.DeleteInstances, armsim.DeleteMachines)}
			delay := time.Duration(1+random.IntN(40)) * time.Second
			faults := []armsim.Fault{
				{AfterEffect: true}, {Error: armsim.ServerError}, {Error: armsim.Throttled(5 * time.Second)}, {Error: armsim.ServerError, EffectAfter: delay},
				{Hang: delay}, {Hang: delay, AfterEffect: true}, {Hang: armsim.Forever, EffectAfter: delay}, {EmptyBody: true},
			}
			fault := faults[random.IntN(len(faults))]
			fault.Routes, fault.Times = routes[random.IntN(len(routes))], 1+random.IntN(2)
			r.sim.Inject(fault)
		case 9:
			r.sim.Inject(armsim.Fault{Routes: armsim.Reads, Times: 1 + random.IntN(30), EmptyList: random.IntN(3) > 0, NoPoolStatus: true})
		default:
			time.Sleep(time.Duration(random.IntN(20_000)) * time.Millisecond)
			synctest.Wait()
			_ = r.Refresh(r.ctx)
		}
		require.Empty(r, r.sim.Lost())
	}

	r.sim.ClearFaults()
	r.rest(450 * time.Second)
	require.Empty(r, r.sim.Lost())
	require.Empty(r, unmeant)
	require.Equal(r, settings, r.sim.PoolSettings("pool"))
	for _, g := range r.NodeGroups() {
		var listed []string
		for _, instance := range g.Instances {
			listed = append(listed, instance.ProviderID)
		}
		require.Nil(r, g.Err, g.ID)
		require.ElementsMatch(r, r.instances(g.ID), listed, "the cache catches up with %s", g.ID)
		require.Equal(r, len(listed), g.Target, g.ID)
		require.False(r, slices.ContainsFunc(g.Instances, func(i cloud.Instance) bool { return i.State == cloud.Deleting || i.State == cloud.Creating }), g.ID)
	}

	// A provider that refused every write would lose no VM either.
	for _, id := range ids {
		size := len(r.instances(id))
		r.mustIncrease(id, 1)
		r.rest(90 * time.Second)
		require.Len(r, r.instances(id), size+1, id)
		toDelete := r.mustDelete(id, 1)[0]
		r.rest(time.Minute)
		require.Len(r, r.instances(id), size, id)
		require.NotContains(r, r.instances(id), toDelete)
	}
	require.Empty(r, r.sim.Lost())
}

// rest lets time pass with few refreshes.
func (r *rig) rest(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		time.Sleep(30 * time.Second)
		r.run(time.Second)
	}
}
