package azure_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

func (r *rig) reads() int { return len(r.sim.Calls()) - len(r.sim.Writes()) }

// scaleUpMany adds ten VMs to each of 30 empty scale sets.
func (r *rig) scaleUpMany() (ids []string) {
	for i := range 30 {
		ids = append(ids, fmt.Sprint("set", i))
		r.sim.AddScaleSet(armsim.ScaleSet{Name: ids[i], Size: d4})
	}
	r.start(lo.Map(ids, func(id string, _ int) string { return "0:20:" + id })...)
	r.WatchNodes(nil)
	for _, id := range ids {
		r.mustIncrease(id, 10)
	}
	return ids
}

func TestAScaleUpOverManyGroupsReadsEachThreeTimes(t *testing.T) {
	simulateWith(t, armsim.Options{Timing: armsim.Timing{Boot: 10 * time.Second, Operation: 10 * time.Second}}, func(r *rig) {
		ids := r.scaleUpMany()
		r.run(time.Minute)
		for _, id := range ids {
			require.Len(r, r.ids(id, cloud.Running), 10)
		}
		// The GET and the list before the write, and one list after it. The rest is for all groups together.
		assert.LessOrEqual(r, r.reads(), 3*len(ids)+9)
	})
}

func TestANewNodeHasItsScaleSetListedAtOnce(t *testing.T) {
	simulateWith(t, armsim.Options{Timing: armsim.Timing{Boot: time.Second, Operation: time.Hour}}, func(r *rig) {
		ids := r.scaleUpMany()
		r.run(5 * time.Second)
		require.Empty(r, r.group(ids[0]).Instances)
		r.WatchNodes(r.instances(ids[0])[:1])
		r.run(time.Second)
		assert.Len(r, r.group(ids[0]).Instances, 10)
		assert.Empty(r, r.group(ids[1]).Instances)
	})
}
