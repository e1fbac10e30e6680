package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The idle case starts the autoscaler twice on one cluster. Each case fails by itself if the nodes are not those that it wants.
func TestTheBenchmarkRunsOnASmallCluster(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	require.NoError(t, run(t.Context(), []string{"bench", "--cases=burst,idle", "--scale=0.01"}))
}
