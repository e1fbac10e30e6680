package decide_test

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/decide"
)

// usage is the CPU time of a decision, and the memory of the cluster together with all that the decision allocates.
type usage struct {
	cpu time.Duration
	mib float64
}

func cpuTime() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// cacheFiller is larger than a processor's caches. A real decision finds them cold, and only the small cluster would fit in them.
var cacheFiller = sync.OnceValue(func() []byte { return make([]byte, 64<<20) })

// usageOf takes the fastest of a few runs, since other work on the machine can only slow one down.
func usageOf(c *shapedCluster, heapBefore float64) (least usage) {
	input := c.Observe()
	held := heap() - heapBefore
	for run, total := 0, time.Duration(0); run < 4 && total < 2*time.Second; run++ {
		for i := 0; i < len(cacheFiller()); i += 64 {
			cacheFiller()[i]++
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		start := cpuTime()
		decision, _ := decide.Decide(c.Decider.Cluster, input, c.Decider.Memory(), c.Now)
		took := cpuTime() - start
		runtime.ReadMemStats(&after)
		require.Empty(c, decision.Panics)
		if total += took; run == 0 || took < least.cpu {
			least = usage{took, held + float64(after.TotalAlloc-before.TotalAlloc)/(1<<20)}
		}
	}
	return least
}

var decisionsOnAShape = []string{"scale-up", "nodes arrived", "scale-down"}

func usagesOf(b *testing.B, kind shape, nodes int) []usage {
	size, before := dimensions{nodes: nodes, nodesPerGroup: 50, podsPerNode: 30, replicas: 100}, heap()
	c := toScaleUp(b, kind, size)
	up := usageOf(c, before)
	c.letNodesArrive()
	arrived := usageOf(c, before)
	*c = shapedCluster{}
	before = heap()
	return []usage{up, arrived, usageOf(toScaleDown(b, kind, size), before)}
}

// BenchmarkShapes fails for a shape that takes more than 15 times the time or the memory on ten times the cluster, or more than
// 5 times that of the unconstrained shape.
func BenchmarkShapes(b *testing.B) {
	const row = "%-40s %-14s %9s %9s %7s %9s %9s %7s %9s\n"
	times := func(ratio float64) string { return fmt.Sprintf("%.1fx", ratio) }
	// Most of the time would otherwise go to collecting garbage while clusters are built.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	cacheFiller()
	unconstrained := usagesOf(b, shapes[0], 5000)
	fmt.Printf(row, "SHAPE", "DECISION", "500", "5,000", "GROWS", "OF FIRST", "MEMORY", "GROWS", "OF FIRST")
	for i, kind := range shapes {
		b.Run(kind.name, func(b *testing.B) {
			small, large := usagesOf(b, kind, 500), unconstrained
			if i > 0 {
				large = usagesOf(b, kind, 5000)
			}
			for i, decision := range decisionsOnAShape {
				s, l, u := small[i], large[i], unconstrained[i]
				timeGrowth, timeRatio, memoryGrowth, memoryRatio := float64(l.cpu)/float64(s.cpu), float64(l.cpu)/float64(u.cpu), l.mib/s.mib, l.mib/u.mib
				fmt.Printf(row, kind.name, decision, fmt.Sprintf("%.0f ms", milliseconds(s.cpu)), fmt.Sprintf("%.0f ms", milliseconds(l.cpu)), times(timeGrowth), times(timeRatio),
					fmt.Sprintf("%.0f MiB", l.mib), times(memoryGrowth), times(memoryRatio))
				if max(timeGrowth, memoryGrowth) > 15 || max(timeRatio, memoryRatio) > 5 {
					b.Errorf("%s misses a target", decision)
				}
			}
		})
	}
}
