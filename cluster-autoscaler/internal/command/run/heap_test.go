package run

import (
	"runtime/metrics"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestOnlyASmallHeapMayGrowMoreThanUsual(t *testing.T) {
	for mebibytes, want := range map[uint64]int{0: 1700, 8: 800, 24: 200, 36: 100, 4000: 100} {
		require.Equal(t, want, growthPercent(mebibytes<<20), "%d MiB", mebibytes)
	}
}

func TestCollectionsAreRareOnlyUntilStopped(t *testing.T) {
	growth := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	for gogc, tuned := range map[string]bool{"": true, "100": false} {
		t.Setenv("GOGC", gogc)
		synctest.Test(t, func(t *testing.T) {
			collectRarely()()
			usual := growth()
			stop := collectRarely()
			synctest.Wait()
			require.Equal(t, tuned, growth() > usual)
			stop()
			require.Equal(t, usual, growth())
		})
	}
}
