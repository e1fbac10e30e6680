package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASeriesIsASideOfAReview(t *testing.T) {
	r := newRepo(t)
	r.Commit("old", "Local edit", set(a, 20, "local"))
	bare := newSeries(t, r, "--tip", "base")
	r.Commit("main", "X (#1)", add(a, 1, "x", 3))
	r.Commit("main", "Y (#2)", add(b, 1, "y", 3))
	dir := newSeries(t, r)
	tool(t, 0, "pick", "2", "--onto", dir)
	t.Chdir(t.TempDir())
	statuses := func(from, to string) (got []string) {
		type entry struct{ Title, Status, URL string }
		for _, e := range decoded[struct{ Changes []entry }](t, 0, "review", from, to, "--url", "https://example.com/p").Changes {
			got = append(got, strings.TrimSpace(e.Title+" "+e.Status+" "+strings.TrimPrefix(e.URL, "https://example.com/p")))
		}
		return got
	}
	assert.Equal(t, []string{"X missing /pull/1", "Y picked /pull/2", "Local edit only-in-from"}, statuses(dir, "main"))
	assert.Equal(t, []string{"Local edit missing", "Y picked /pull/2", "X only-in-from /pull/1"}, statuses("main", dir))
	assert.Equal(t, []string{"Local edit missing", "Y missing /pull/2"}, statuses(bare, dir))
}
