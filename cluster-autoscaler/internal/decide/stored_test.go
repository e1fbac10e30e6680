package decide_test

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

// The files in testdata are what the first release wrote, with every field set. They are never
// regenerated: a later release may add fields, and must lose none.

func TestEveryFieldOfAStoredMemoryIsRead(t *testing.T) {
	stored, err := os.ReadFile("testdata/memory-v1.json")
	require.NoError(t, err)
	memory, err := checkpoint.Decode(stored, 0)
	require.NoError(t, err)
	// A new leader works this out afresh.
	assertKept(t, stored, memory.Encode(), ".groups.some-key.doubted")
}

func TestEveryFieldOfAStoredPlanIsReadAndWritten(t *testing.T) {
	stored, err := os.ReadFile("testdata/plan-v1.json")
	require.NoError(t, err)
	var decision plan.Plan
	require.NoError(t, json.Unmarshal(stored, &decision))
	written, err := json.Marshal(&decision)
	require.NoError(t, err)
	assertKept(t, stored, written)
}

// assertKept checks that each value of one JSON document is at the same path in another.
func assertKept(t *testing.T, stored, written []byte, except ...string) {
	want, got := leavesOf(t, stored), leavesOf(t, written)
	require.Greater(t, len(want), 50)
	for _, path := range except {
		delete(want, path)
	}
	for path, value := range want {
		assert.Equal(t, value, got[path], path)
	}
}

func leavesOf(t *testing.T, document []byte) map[string]any {
	var root any
	require.NoError(t, json.Unmarshal(document, &root))
	leaves := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch v := value.(type) {
		case map[string]any:
			for key, inner := range v {
				walk(path+"."+key, inner)
			}
		case []any:
			for i, inner := range v {
				walk(fmt.Sprint(path, ".", i), inner)
			}
		default:
			leaves[path] = value
		}
	}
	walk("", root)
	return leaves
}
