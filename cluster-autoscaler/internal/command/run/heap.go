package run

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// listingHeap is how far the heap may always grow while the cluster is listed.
	listingHeap = 72 << 20
	// Go's own least heap and growth between collections.
	leastHeap, usualGrowth = 4 << 20, 100
)

// collectRarely spaces out garbage collections until stop is called. A list is mostly garbage, so
// a heap that starts small would be collected dozens of times for it. GOGC and the memory limit
// still win.
func collectRarely() (stop func()) {
	if os.Getenv("GOGC") != "" {
		return func() {}
	}
	done := make(chan struct{})
	var tuning sync.WaitGroup
	tuning.Go(func() {
		defer debug.SetGCPercent(usualGrowth)
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for {
			metrics.Read(live)
			growth := growthPercent(live[0].Value.Uint64())
			if growth == usualGrowth {
				return
			}
			debug.SetGCPercent(growth)
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	})
	return func() {
		close(done)
		tuning.Wait()
	}
}

// growthPercent returns the GOGC that lets a heap with that much in use reach listingHeap.
func growthPercent(live uint64) int {
	return max(usualGrowth, int(100*listingHeap/max(live, leastHeap))-100)
}
