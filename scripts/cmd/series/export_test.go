package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/scripts/internal/gittest"
)

func TestAnExportOfTheWrongHeadLeavesTheSeriesWhole(t *testing.T) {
	r := newRepo(t)
	r.Commit("old", "Local edit", set(a, 1, "local"))
	dir, edit := newSeries(t, r), filepath.Join(t.TempDir(), "edit")
	tool(t, 0, "apply", dir, "--dir", edit)
	gittest.Run(t, edit, "", "commit", "--quiet", "--allow-empty", "-m", "More")
	before := contents(t, dir)
	for _, tip := range []string{"HEAD", "@", "HEAD~0"} {
		assert.Contains(t, tool(t, 2, "export", dir, "--tip", tip), "--repo")
		require.Equal(t, before, contents(t, dir))
	}

	r.Commit("main", "Move on", set(b, 1, "later"))
	r.Dir()
	assert.Contains(t, tool(t, 2, "export", dir, "--tip", "HEAD"), `"Local edit"`)
	require.Equal(t, before, contents(t, dir))
	tool(t, 0, "export", dir, "--tip", "HEAD", "--force")
	assert.Contains(t, patched(t, dir, b), "later")
}
