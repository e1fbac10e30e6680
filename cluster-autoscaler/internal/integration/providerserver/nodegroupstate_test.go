package providerserver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

func TestNoPlaceholderStandsForAVMThatIsListedLate(t *testing.T) {
	now := time.Now()
	g := cloud.NodeGroup{ID: "set", Target: 1, IncreaseFailure: &cloud.Failure{At: now, Err: &cloud.Error{Class: cloud.NoCapacity}}}
	var listedLate, neverListed nodeGroupState
	listedLate.sync(g, now)
	neverListed.sync(g, now.Add(listLag))
	g.Instances = []cloud.Instance{{State: cloud.Failed}}
	listedLate.sync(g, now.Add(listLag))
	assert.Empty(t, listedLate.placeholders)
	assert.Len(t, neverListed.placeholders, 1)
}
