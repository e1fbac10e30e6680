package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/scripts/internal/gittest"
)

func TestARangeDiffOfTwoReleases(t *testing.T) {
	r := newRepo(t)
	r.Commit("old", "Local edit", after(a, 1, lines("x", 8)+"timeout = 30\n"), add(b, 1, "y", 2))
	r.Commit("old", "Same", add(c, 1, "z", 2))
	r.Commit("old", "Pin 1.35", put("pins", lines("pin", 20)+"v1.35\n"))
	r.Commit("old", "Dropped", add(b, 20, "gone", 2))
	r.Commit("main", "Upstream moves on (#1)", add(a, 30, "upstream", 50))
	r.Branch("new", "main")
	r.Commit("new", "Same", add(c, 1, "z", 2))
	r.Commit("new", "Local edit", after(a, 1, lines("x", 8)+"timeout = 60\n"), add(b, 1, "y", 2))
	r.Commit("new", "Pin 1.36", put("pins", lines("pin", 20)+"v1.36\n"))
	r.Commit("new", "Added", put("other", "new\n"))
	t.Chdir(r.Clone())
	git := func(args ...string) { gittest.Run(t, "", "", args...) }
	tool(t, 0, "init", "patches/line", "--base", "origin/base", "--tip", "origin/old")
	git("add", "--all")
	git("commit", "--message=Release")
	git("tag", "v1")
	require.NoError(t, os.RemoveAll("patches"))
	tool(t, 0, "init", "patches/line", "--base", "origin/main", "--tip", "origin/new")

	out := t.TempDir()
	rangeDiff := func(args ...string) (report, text string, heads []string) {
		report = tool(t, 0, append([]string{"diff", "v1:patches/line", "patches/line", "--out", out}, args...)...)
		text = read(t, out, "v1-line..line.range-diff")
		for line := range strings.Lines(text) {
			if line[0] != ' ' {
				heads = append(heads, strings.TrimSpace(line))
			}
		}
		return report, text, heads
	}
	report, text, heads := rangeDiff()
	assert.Equal(t, []string{"2: = 1: Same", "1: ! 2: Local edit", "3: ! 3: Pin 1.36", "-: > 4: Added", "4: < -: Dropped"}, heads)
	assert.Contains(t, text, "    -+timeout = 30\n    ++timeout = 60\n")
	assert.NotContains(t, text, "upstream")
	assert.Contains(t, report, text)

	_, _, heads = rangeDiff("--path", b)
	assert.Equal(t, []string{"1: = 2: Local edit", "4: < -: Dropped"}, heads)
	_, text, _ = rangeDiff("--path", a)
	assert.Contains(t, text, "++timeout = 60")
	for _, file := range []string{"line.diff", "v1-line..line.diff"} {
		assert.Equal(t, 1, strings.Count(read(t, filepath.Join(out, file)), "diff --git"), file)
	}
	assert.Contains(t, tool(t, 2, "diff", "patches/line", "--out", out, "--path", "typo"), "--path typo")
	assert.Contains(t, tool(t, 2, "diff", "v1:patches/typo", "--out", out), "v1 has no series in patches/typo")
	assert.Contains(t, tool(t, 0, "review", "v1:patches/line", "patches/line"), "Upstream moves on")
}
