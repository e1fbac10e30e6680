package roles

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRolesAllowWhatTheirPatternsMatch(t *testing.T) {
	const write = "Microsoft.Compute/virtualMachineScaleSets/write"
	withoutWrites := role{Actions: []string{"*"}, NotActions: []string{"Microsoft.Compute/*/Write"}}
	assert.False(t, assigned{}.allow(write))
	assert.False(t, assigned{{Actions: []string{"*/read"}}}.allow(write))
	assert.False(t, assigned{withoutWrites}.allow(write))
	assert.True(t, assigned{withoutWrites, {Actions: []string{"microsoft.compute/virtualmachinescalesets/*"}}}.allow(write))
}
