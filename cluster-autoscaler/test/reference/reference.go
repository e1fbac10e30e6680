// Package reference keeps the generated pages of docs/ current.
package reference

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// AssertCurrent fails unless the page of docs/ has that text. With UPDATE_DOCS=1 it writes the page first.
func AssertCurrent(t *testing.T, page, text string) {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for filepath.Base(dir) != "cluster-autoscaler" && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	path := filepath.Join(dir, "..", "docs", page)
	if os.Getenv("UPDATE_DOCS") != "" {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	}
	written, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, text, string(written), "docs/%s is stale: run `make docs`", page)
}
