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
	var listedLate, neverListed ledger
	listedLate.catchUp(g, now)
	neverListed.catchUp(g, now.Add(listLag))
	g.Instances = []cloud.Instance{{State: cloud.Failed}}
	listedLate.catchUp(g, now.Add(listLag))
	assert.Empty(t, listedLate.placeholders)
	assert.Len(t, neverListed.placeholders, 1)
}
