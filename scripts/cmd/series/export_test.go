package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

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

func TestNoExportDropsAPatchUnasked(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	x, y := add(a, 1, "x", 3), add(b, 1, "y", 3)
	r.Commit("old", "Fix", x)
	r.Commit("old", "Fix", y)
	r.Commit("main", "Move on", set(c, 1, "later"))
	r.Branch("squashed", "base")
	r.Commit("squashed", "Both", x, y)
	dir, edit := newSeries(t, r), filepath.Join(t.TempDir(), "edit")
	tool(t, 0, "apply", dir, "--dir", edit)
	before := contents(t, dir)
	for _, args := range [][]string{
		{"--tip", "main"}, {"--tip", "base"}, {"--tip", "old~1"}, {"--tip", "HEAD", "--repo", r.Clone()}, {"--tip", "HEAD~2", "--repo", edit},
	} {
		assert.Contains(t, tool(t, 2, append([]string{"export", dir}, args...)...), "--force")
		require.Equal(t, before, contents(t, dir), args)
	}

	gittest.Run(t, edit, "", "reset", "--hard", "HEAD~")
	assert.Contains(t, tool(t, 0, "export", dir, "--tip", "HEAD", "--repo", edit), "has 1 patch", "dropping one in the series' own checkout is meant")
	assert.Contains(t, tool(t, 0, "export", dir, "--tip", "squashed"), "Both")
}

func TestARebaseKeepsAPatchOfWhichUpstreamLeftOutAFile(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.Commit("old", "Fix", add(a, 1, "x", 30), set(b, 5, "ours"))
	r.Commit("main", "Fix (#1)", add(a, 1, "x", 30))
	r.Commit("main", "Clash (#2)", set(b, 5, "theirs"))
	assert.Contains(t, tool(t, 1, "rebase", newSeries(t, r), "--onto", "main"), "conflict:")
}

// Each command is interrupted later and later, until it gets to finish.
func TestAnInterruptedCommandLeavesTheSeriesWhole(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	for i := range 3 {
		r.Commit("old", fmt.Sprint("Patch ", i), add(a, 10*i, fmt.Sprint("x", i), 3))
	}
	r.Commit("main", "Taken (#1)", add(a, 0, "x0", 3))
	r.Commit("main", "Y (#2)", add(b, 1, "y", 3))
	original := newSeries(t, r)
	for _, args := range [][]string{{"rebase", "--onto", "main"}, {"pick", "2", "--onto"}, {"export", "--force", "--tip", "main"}} {
		// As deep as the original, from which the pin's path leads to the upstream.
		fresh := func() string {
			dir := filepath.Join(t.TempDir(), "line")
			require.NoError(t, os.CopyFS(dir, os.DirFS(original)))
			return dir
		}
		finished := fresh()
		tool(t, 0, append(args, finished)...)
		for wait, code := time.Millisecond, exitError; code != exitDone; wait += wait / 2 {
			dir := fresh()
			ctx, cancel := context.WithTimeout(t.Context(), wait)
			code = run(ctx, append(args, dir), io.Discard, io.Discard)
			cancel()
			require.Contains(t, []map[string]string{contents(t, original), contents(t, finished)}, contents(t, dir), "%v after %v", args, wait)
			require.Less(t, wait, time.Minute)
		}
	}
}
