package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/scripts/internal/gittest"
)

// lacking runs the gate, and returns the changes and modules for which the series has no reason.
func lacking(t *testing.T, dir string, args ...string) (names []string) {
	t.Helper()
	var output strings.Builder
	code := run(t.Context(), append([]string{"gate", dir}, args...), &output, &output)
	for line := range strings.Lines(output.String()) {
		if words := strings.Fields(line); len(words) > 1 && (words[0] == "lacks" || words[0] == "has") {
			names = append(names, words[1])
		}
	}
	require.Equal(t, min(1, len(names)), code, "%s", &output)
	return names
}

func TestTheGateWantsEachChangeOrAReason(t *testing.T) {
	t.Parallel()
	r := newRepo(t, gittest.Remove("go.mod"))
	r.Commit("old", "Local edit", set(a, 5, "ours"))
	dir := newSeries(t, r)
	assert.Empty(t, lacking(t, dir))

	r.Commit("main", "Only notes (#1)", put("NOTES", "one\n"))
	r.PullRequest("main", 2, "fix", "Fix", add(a, 20, "x", 30), after(b, 1, "return err\n"))
	r.Commit("main", "Clash (#3)", set(a, 5, "theirs"))
	r.Commit("main", "Feature (#4)", add(c, 1, "z", 3), put("NOTES", "two\n"))
	r.Commit("main", "Mistake (#5)", add(c, 20, "w", 3))
	r.Commit("main", "Revert (#6)", drop(c, "w", 3))
	r.Dir()
	assert.Equal(t, []string{"#1", "#2", "#3", "#4"}, lacking(t, dir))
	gate := func() []string { return lacking(t, dir, "--ignore", "NOTES") }
	assert.Equal(t, []string{"#2", "#3", "#4"}, gate())

	tool(t, 0, "pick", "2", "5", "--onto", dir, "--path", a, "--path", c)
	assert.Equal(t, []string{"#2", "#3", "#4", "#6"}, gate(), "a part is not enough, and a picked change needs its revert")
	tool(t, 0, "pick", "2", "6", "--onto", dir)
	work := assertPicked(t, 1, "3 --onto "+dir, "line: #3 conflict, stopped")
	resolve(t, work, map[string]string{a: withoutConflict(t, work, a, "all new\n")})
	tool(t, 0, "pick", dir, "--continue")
	assert.Equal(t, []string{"#4"}, gate())

	decide := func(args ...string) {
		tool(t, 0, append([]string{"review", dir, "main", "--verdicts", filepath.Join(dir, "verdicts.yaml")}, args...)...)
	}
	decide("--verdict", "4=never")
	assert.Equal(t, []string{"#4"}, gate(), "a verdict is no reason")
	decide("--comment", "4=It needs a newer API")
	assert.Empty(t, gate())
	decide("--verdict", "4=pick")
	assert.Equal(t, []string{"#4"}, gate())
}

func TestTheGateComparesModules(t *testing.T) {
	t.Parallel()
	const start = "module m\n\nrequire (\n\tx.io/net v0.9.0 // indirect\n\tx.io/cel v1.2.0\n\tx.io/forked v1.0.0\n\tx.io/unused v1.0.0\n)\n\nreplace x.io/forked => y.io/fixed v1.0.0\n"
	r := newRepo(t, put("go.mod", start))
	older := func(edits ...change) []string {
		r.Branch("old", "base")
		r.Commit("old", "Pin", edits...)
		return lacking(t, newSeries(t, r))
	}
	assert.Empty(t, older(replace("go.mod", "v0.9.0", "v0.10.0"), replace("go.mod", "\tx.io/unused v1.0.0\n", "")))
	assert.Equal(t, []string{"x.io/net"}, older(replace("go.mod", "v0.9.0", "v0.9.0-rc.1")))
	assert.Equal(t, []string{"x.io/forked"}, older(replace("go.mod", "replace x.io/forked => y.io/fixed v1.0.0\n", "")))
	assert.Equal(t, []string{"x.io/cel"}, older(put("go.mod", start+"replace x.io/cel => x.io/cel v1.1.0 // held:\n")))
	assert.Empty(t, older(put("go.mod", start+"replace x.io/cel => x.io/cel v1.1.0 // held: the API has changed\n")))
	assert.Equal(t, []string{"x.io/net"}, lacking(t, newSeries(t, r, "--tip", "base", "--regenerate", "sed s/v0.9/v0.8/ go.mod >new; mv new go.mod")))
}

// A pull request rebases the lines in its last commit, and main may move on before it is merged.
func TestTheGateOfASeriesInItsOwnUpstream(t *testing.T) {
	t.Parallel()
	clone := newRepo(t, gittest.Remove("go.mod")).Clone()
	dir := filepath.Join(clone, "patches", "old")
	git := func(args ...string) { gittest.Run(t, clone, "", args...) }
	commit := func(message, path, text string) {
		if path != "" {
			write(t, filepath.Join(clone, path), text)
		}
		git("add", "--all")
		git("commit", "--message", message)
	}
	git("switch", "--create", "topic")
	commit("Feature", "p/new.go", "new\n")
	git("switch", "--create", "mine")
	commit("Adapt the feature", "p/new.go", "older\n")
	git("switch", "topic")
	tool(t, 0, "init", dir, "--repo", clone, "--base", "HEAD", "--tip", "mine")
	commit("Rebase the lines", "", "")
	assert.Empty(t, lacking(t, dir))

	git("switch", "main")
	git("merge", "--no-ff", "topic", "--message", "Merge pull request #1 from fork/topic")
	assert.Empty(t, lacking(t, dir))

	git("reset", "--hard", "HEAD~")
	commit("Meanwhile (#2)", b, "fixed\n")
	git("switch", "topic")
	commit("Afterthought", c, "more\n")
	git("switch", "main")
	git("merge", "--no-ff", "topic", "--message", "Merge pull request #3 from fork/topic")
	assert.Equal(t, []string{"#2", "#3"}, lacking(t, dir))

	for depth, want := range map[string]string{"--depth=1": "git fetch --unshallow", "--depth=9": "lacks #2"} {
		shallow := filepath.Join(t.TempDir(), "shallow")
		git("clone", depth, "file://"+clone, shallow)
		var output strings.Builder
		assert.NotZero(t, run(t.Context(), []string{"gate", filepath.Join(shallow, "patches", "old")}, &output, &output))
		assert.Contains(t, output.String(), want)
	}
}
