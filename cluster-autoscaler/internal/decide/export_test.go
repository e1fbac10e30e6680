package decide

import (
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/workloadbackoff"
)

// UpToSolving runs a decision up to where scale-up would be solved, and hands it to a test.
func UpToSolving(c *Cluster, input Input, now time.Time, test func(*demand.Demand, *placement.Placement, *workloadbackoff.Tracker)) {
	d := begin(c, input, &checkpoint.Checkpoint{}, now)
	defer d.end()
	d.filterOutSchedulable(nil)
	test(d.demand, d.placement, d.attempts)
}
