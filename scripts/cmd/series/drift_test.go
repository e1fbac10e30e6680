package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDriftShowsOnlyItsOwnLines(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.Commit("main", "Settings (#1)", after(a, 1, lines("setting", 6)+"timeout = 30\n"))
	r.Commit("main", "More (#3)", replace(a, "timeout = 30\n", "timeout = 30\n"+lines("more", 200)))
	r.Commit("old", "Backport #1 (#2)", after(a, 1, lines("setting", 6)+"timeout = 60\n"))
	review := []string{"review", "old", "main", "--repo", r.Dir(), "--verdicts", filepath.Join(t.TempDir(), "v.yaml")}

	_, drift, _ := strings.Cut(tool(t, 0, review...), "\nDrift\n\n")
	context := strings.SplitAfter(lines("setting", 6), "\n")[3:6]
	assert.Equal(t, "=== p/a.go  <== #1 picked-with-drift\n@@ -6,4 +6,4 @@ "+strings.Split(lines("setting", 3), "\n")[2]+"\n "+
		strings.Join(context, " ")+"-timeout = 60\n+timeout = 30\n", drift)
	assert.NotContains(t, tool(t, 0, append(review, "--verdict", "1=never")...), "timeout", "drift that is meant needs no action")
}
