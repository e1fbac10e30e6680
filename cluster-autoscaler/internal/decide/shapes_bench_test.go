package decide_test

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/decide"
)

func cpuTime() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

func liveHeap() (mib float64) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// cacheFiller is larger than a processor's caches. A real decision finds them cold, and only the small cluster would fit in them.
var cacheFiller = sync.OnceValue(func() []byte { return make([]byte, 64<<20) })

// timedDecision is one on a cluster that stays as it is.
type timedDecision struct {
	*shapedCluster
	input decide.Input
	// held is the memory of the cluster, and allocated all that the decision allocates, in MiB.
	held, allocated float64
}

func (d *timedDecision) mib() float64 { return d.held + d.allocated }

// change builds or changes the cluster. heapBefore is brought up to date.
func (d *timedDecision) change(heapBefore *float64, build func() *shapedCluster) *timedDecision {
	d.shapedCluster = build()
	d.input = d.Observe()
	// The first decision on a cluster builds indexes that stay.
	d.run()
	after := liveHeap()
	d.held, *heapBefore = d.held+after-*heapBefore, after
	return d
}

// run returns the CPU time, in milliseconds.
func (d *timedDecision) run() float64 {
	for i := 0; i < len(cacheFiller()); i += 64 {
		cacheFiller()[i]++
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := cpuTime()
	decision, _ := decide.Decide(d.Decider.Cluster, d.input, d.Decider.Memory(), d.Now)
	took := cpuTime() - start
	runtime.ReadMemStats(&after)
	require.Empty(d, decision.Panics)
	d.allocated = float64(after.TotalAlloc-before.TotalAlloc) / (1 << 20)
	return milliseconds(took)
}

// The targets hold for time and for memory: against a tenth of the cluster, and against the unconstrained shape.
const maxGrowth, maxRatio = 15, 5

// timing holds the medians of some rounds.
type timing struct {
	small, large, growth, ratio float64
	meetsTargets                bool
}

// timeInTurns lets the three take turns, since a machine's speed can double from one minute to the next. It stops once the rounds
// that meet the targets lead those that miss them by five, or the other way round.
func timeInTurns(small, large, unconstrained *timedDecision) timing {
	var smalls, larges, growths, ratios []float64
	lead := 0
	for len(smalls) < 41 && -5 < lead && lead < 5 {
		u, s, l := unconstrained.run(), small.run(), large.run()
		smalls, larges, growths, ratios = append(smalls, s), append(larges, l), append(growths, l/s), append(ratios, l/u)
		lead += lo.Ternary(l/s <= maxGrowth && l/u <= maxRatio, 1, -1)
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	return timing{median(smalls), median(larges), median(growths), median(ratios), lead > 0}
}

var decisionsOnAShape = []string{"scale-up", "nodes arrived", "scale-down"}

// nextCluster returns that of one of the decisionsOnAShape, given that of the one before.
func nextCluster(b *testing.B, decision string, kind shape, nodes int, last *shapedCluster) *shapedCluster {
	size := dimensions{nodes: nodes, nodesPerGroup: 50, podsPerNode: 30, replicas: 100}
	if decision == "scale-down" {
		return toScaleDown(b, kind, size)
	}
	if last == nil {
		last = toScaleUp(b, kind, size)
	}
	if decision == "nodes arrived" {
		last.letNodesArrive()
	}
	return last
}

// BenchmarkShapes fails for a shape that misses a target.
func BenchmarkShapes(b *testing.B) {
	const row = "%-40s %-14s %9s %9s %7s %9s %9s %7s %9s\n"
	times := func(ratio float64) string { return fmt.Sprintf("%.1fx", ratio) }
	// Most of the time would otherwise go to collecting garbage while clusters are built.
	defer debug.SetGCPercent(debug.SetGCPercent(200))
	cacheFiller()
	unconstrained, inUse := map[string]*timedDecision{}, liveHeap()
	for _, decision := range decisionsOnAShape {
		unconstrained[decision] = new(timedDecision).change(&inUse, func() *shapedCluster { return nextCluster(b, decision, shapes[0], 5000, nil) })
	}
	fmt.Printf(row, "SHAPE", "DECISION", "500", "5,000", "GROWS", "OF FIRST", "MEMORY", "GROWS", "OF FIRST")
	for _, kind := range shapes {
		b.Run(kind.name, func(b *testing.B) {
			var small, large timedDecision
			for _, decision := range decisionsOnAShape {
				if decision != "nodes arrived" {
					small, large = timedDecision{}, timedDecision{}
					inUse = heap()
				}
				small.change(&inUse, func() *shapedCluster { return nextCluster(b, decision, kind, 500, small.shapedCluster) })
				large.change(&inUse, func() *shapedCluster { return nextCluster(b, decision, kind, 5000, large.shapedCluster) })
				t := timeInTurns(&small, &large, unconstrained[decision])
				memoryGrowth, memoryRatio := large.mib()/small.mib(), large.mib()/unconstrained[decision].mib()
				fmt.Printf(row, kind.name, decision, fmt.Sprintf("%.0f ms", t.small), fmt.Sprintf("%.0f ms", t.large), times(t.growth), times(t.ratio),
					fmt.Sprintf("%.0f MiB", large.mib()), times(memoryGrowth), times(memoryRatio))
				if !t.meetsTargets || memoryGrowth > maxGrowth || memoryRatio > maxRatio {
					b.Errorf("%s misses a target", decision)
				}
			}
		})
	}
}
