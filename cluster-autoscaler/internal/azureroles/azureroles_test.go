package azureroles

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRolesAllowWhatTheirPatternsMatch(t *testing.T) {
	const write = "Microsoft.Compute/virtualMachineScaleSets/write"
	withoutWrites := role{Actions: []string{"*"}, NotActions: []string{"Microsoft.Compute/*/Write"}}
	assert.False(t, roles{}.allow(write))
	assert.False(t, roles{{Actions: []string{"*/read"}}}.allow(write))
	assert.False(t, roles{withoutWrites}.allow(write))
	assert.True(t, roles{withoutWrites, {Actions: []string{"microsoft.compute/virtualmachinescalesets/*"}}}.allow(write))
}
