package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAMergedChangeIsCreditedToItsAuthor(t *testing.T) {
	r := newRepo(t)
	r.Branch("topic", "main")
	r.Author = "Contributor <contributor@example.com>"
	r.Commit("topic", "Fix it", set(a, 1, "fixed"))
	r.Author = "Merge Bot <bot@example.com>"
	r.Commit("main", "Tidy up", set(b, 1, "tidy"))
	r.Merge("topic", "main", "Merge branch 'main' into topic", set(b, 1, "tidy"))
	r.Merge("main", "topic", "Merge pull request #7 from fork/topic\n\nFix it", set(a, 1, "fixed"))

	assert.Contains(t, tool(t, 0, "review", "old", "main", "--repo", r.Dir()), "Fix it (Contributor, ")
	dir := newSeries(t, r)
	tool(t, 0, "pick", "7", "--from", "main", "--onto", dir, "--onto", "old", "--repo", r.Dir())
	patches, err := filepath.Glob(filepath.Join(dir, "*.patch"))
	require.NoError(t, err)
	assert.Contains(t, read(t, patches[0]), "From: Contributor <contributor@example.com>")
	assert.Equal(t, "Contributor", r.Git("log", "-1", "--format=%an", "old"))
}
