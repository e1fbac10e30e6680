package azure_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

func TestARefreshIsShortHoweverManyReadsHang(t *testing.T) {
	simulate(t, func(r *rig) {
		var nodes []string
		for i := range 20 {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: fmt.Sprint("set", i), Size: d2, Capacity: 1, Spot: true})
			nodes = append(nodes, fmt.Sprint("0:9:set", i))
		}
		r.start(nodes...)
		r.sim.Inject(armsim.Fault{Hang: armsim.Forever})
		time.Sleep(25 * time.Hour)
		for range 30 {
			began := time.Now()
			_ = r.Refresh(r.ctx)
			require.LessOrEqual(r, time.Since(began), 2*time.Second)
			time.Sleep(10 * time.Second)
		}
		assert.Equal(r, cloud.Unreachable, classOf(r.group("set19").Err))
	})
}

func TestASlowReadIsMadeOnceAndAnnounced(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 2})
		r.sim.Inject(armsim.Fault{Routes: on(armsim.ListInstances), Hang: 20 * time.Second, Times: 1})
		r.start("0:9:a")
		r.run(10 * time.Second)
		require.NotNil(r, r.group("a").Err)
		<-r.Changed()
		assert.Len(r, r.group("a").Instances, 2)
		assert.Len(r, r.calls(armsim.ListInstances), 2, "one list, of two pages")
	})
}

func TestASlowListDoesNotUndoANewerGET(t *testing.T) {
	simulateWith(t, armsim.Options{}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 2})
		r.start("0:9:a")
		r.sim.Inject(armsim.Fault{Routes: on(armsim.ListScaleSets), Hang: 20 * time.Second, AfterEffect: true})
		r.run(62 * time.Second)
		r.sim.SetTag("a", "team", "new")
		r.run(30 * time.Second)
		assert.Equal(r, "new", r.group("a").Template.Nodes[0].Labels["team"])
	})
}

func TestRefreshFullyWaitsForSlowReads(t *testing.T) {
	simulateWith(t, armsim.Options{}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 2, Tags: variables{"auto": "yes", "min": "0", "max": "9"}})
		r.sim.Inject(armsim.Fault{Routes: on(armsim.ListScaleSets, armsim.ListInstances), Hang: 20 * time.Second})
		r.open(options.Cloud{AutoDiscovery: []string{"label:auto=yes"}})
		require.NoError(r, r.RefreshFully(r.ctx))
		assert.Len(r, r.group("a").Instances, 2)
	})
}

func TestANodeGroupThatIsAlwaysListedSlowlyStillScalesUp(t *testing.T) {
	simulateWith(t, armsim.Options{}, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 2})
		r.sim.Inject(armsim.Fault{Routes: on(armsim.ListInstances), Hang: 25 * time.Second})
		r.start("0:9:a")
		r.run(30 * time.Second)
		assert.Equal(r, []cloud.Outcome{{Added: 1}}, r.IncreaseSize(r.ctx, []cloud.Increase{{NodeGroupID: "a", From: 2, To: 3, Timeout: 15 * time.Second}}))
	})
}

func TestAnIncreaseGivesUpOnADeleteThatHangs(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 2})
		r.start("0:9:a")
		r.sim.Inject(armsim.Fault{Routes: on(armsim.DeleteInstances), Hang: armsim.Forever})
		go func() { _ = r.DeleteInstances(r.ctx, "a", r.instances("a")[:1], nil) }()
		r.run(time.Second)
		began := time.Now()
		outcome := r.IncreaseSize(r.ctx, []cloud.Increase{{NodeGroupID: "a", From: 2, To: 3, Timeout: 15 * time.Second}})[0]
		assert.Equal(r, 15*time.Second, time.Since(began))
		assert.True(r, outcome.Unsent)
	})
}
