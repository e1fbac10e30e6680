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

type pickedTarget struct {
	Target, WorkTree, Problem string
	Written, Queued           bool
	Changes                   []struct{ Label, Result, Note string }
}

// picked runs pick, and returns a line for each target: its name, its changes and what became of it.
func picked(t *testing.T, code int, args ...string) (lines []string, workTree string) {
	t.Helper()
	for _, target := range decoded[struct{ Targets []pickedTarget }](t, code, append([]string{"pick"}, args...)...).Targets {
		line := filepath.Base(target.Target) + ":"
		for _, change := range target.Changes {
			if line += " " + change.Label + " " + change.Result; strings.Contains(change.Note, "reused") {
				line += " again"
			}
		}
		switch {
		case target.Problem != "":
			line += ", broken"
		case target.Written:
			line += ", written"
		case target.Queued:
			line += ", queued"
		case target.WorkTree != "":
			line, workTree = line+", stopped", target.WorkTree
		}
		lines = append(lines, line)
	}
	return lines, workTree
}

func assertPicked(t *testing.T, code int, args string, want ...string) (workTree string) {
	t.Helper()
	got, workTree := picked(t, code, strings.Fields(args)...)
	require.Equal(t, want, got, args)
	return workTree
}

func resolve(t *testing.T, workTree string, files map[string]string) {
	for path, text := range files {
		write(t, filepath.Join(workTree, path), text)
	}
	gittest.Run(t, workTree, "", "add", "--all")
}

// withoutConflict puts a text in the place of a file's conflict.
func withoutConflict(t *testing.T, workTree, path, text string) string {
	before, rest, found := strings.Cut(read(t, workTree, path), "<<<<<<<")
	require.True(t, found)
	_, rest, _ = strings.Cut(rest, ">>>>>>>")
	_, rest, _ = strings.Cut(rest, "\n")
	return before + text + rest
}

// conflictingLines moves the test to a folder with the series one and two, which #9 conflicts
// with alike, other, where it conflicts differently, and plain, which has no patch.
func conflictingLines(t *testing.T) *repo {
	r := newRepo(t)
	r.Commit("main", "Before (#7)", add(c, 1, "z", 3))
	r.Commit("main", "Break (#8)", put("broken", "yes\n"))
	r.Commit("main", "Clash (#9)", set(a, 5, "theirs"), add(b, 1, "y", 3))
	r.Commit("main", "After (#10)", add(c, 20, "w", 3))
	r.Commit("old", "Local edit", set(a, 5, "ours"))
	r.Branch("two", "old")
	r.Commit("two", "Nearby", set(a, 8, "nearby"), add(a, 0, "top", 9))
	r.Branch("other", "base")
	r.Commit("other", "Another edit", set(a, 5, "different"))
	t.Chdir(t.TempDir())
	for name, tip := range map[string]string{"one": "old", "two": "two", "other": "other", "plain": "base"} {
		tool(t, 0, "init", "lines/"+name, "--repo", r.Dir(), "--base", "base", "--tip", tip, "--check", "test ! -e broken")
	}
	return r
}

func TestAPickRunsEachCheck(t *testing.T) {
	conflictingLines(t)
	assertPicked(t, 0, "8 --onto lines/one --dry-run", "one: #8 picked")
	assertPicked(t, 1, "8 --onto lines/one --onto lines/two --onto ./lines/two/", "two: #8 picked, broken", "one: #8 picked, broken")
	assertPicked(t, 0, "8 --onto lines/plain --no-check", "plain: #8 picked, written")
}

func TestAResolutionIsReusedOnTheNextLine(t *testing.T) {
	r := conflictingLines(t)
	before := contents(t, "lines/one")
	work := assertPicked(t, 1, "7 9 10 --onto lines/one --onto lines/two --onto lines/other --onto lines/plain",
		"one: #7 picked #9 conflict, stopped", "other: #7 picked #9 conflict, queued", "plain: #7 picked #9 picked #10 picked, written", "two: #7 picked #9 conflict, queued")
	assert.Equal(t, before, contents(t, "lines/one"))
	assert.Contains(t, tool(t, 2, "pick", "--continue"), "`git add` p/a.go")
	for _, line := range []string{"pick 7 --onto lines/one", "rebase lines/one --onto main", "export lines/one --tip old"} {
		assert.Contains(t, tool(t, 2, strings.Fields(line)...), "is unfinished")
	}

	resolve(t, work, map[string]string{a: withoutConflict(t, work, a, "both\n")})
	write(t, filepath.Join(work, "helper"), "needed\n")
	assert.Contains(t, tool(t, 2, "pick", "--continue"), "`git add` helper", "a new file would be lost with the work tree")
	resolve(t, work, nil)
	next := assertPicked(t, 1, "--continue",
		"one: #7 picked #9 picked #10 picked, written", "other: #7 picked #9 conflict, stopped", "two: #7 picked #9 picked again #10 picked, written")
	assert.NoDirExists(t, work)
	assert.Contains(t, read(t, next, a), "different")
	assertPicked(t, 0, "lines/other --skip", "other: #7 picked #9 skipped #10 picked, written")

	assert.Contains(t, patched(t, "lines/two", a), "mark 04\nboth\nmark 06\nmark 07\nnearby\n")
	assert.Equal(t, "needed\n", patched(t, "lines/two", "helper"))
	assert.Equal(t, r.Text("main", b), patched(t, "lines/one", b))
	assert.Equal(t, r.Text("base", b), patched(t, "lines/other", b))
	assert.Contains(t, tool(t, 2, "pick", "--continue"), "no pick is under way")
	assertPicked(t, 0, "9 --onto lines/one", "one: #9 already-picked")

	// A later command knows the resolution too.
	assertPicked(t, 0, "9 --onto old --dry-run --repo "+r.Dir(), "old: #9 picked again")
	assertPicked(t, 1, "9 --onto old --dry-run --no-reuse --repo "+r.Dir(), "old: #9 conflict")
}

func TestAPickOntoABranchStopsAndAborts(t *testing.T) {
	r := conflictingLines(t)
	repo, tip, before := " --repo "+r.Dir(), r.Git("rev-parse", "old"), contents(t, "lines/one")
	work := assertPicked(t, 1, "7 9 --onto lines/one --onto old"+repo, "one: #7 picked #9 conflict, stopped", "old: #7 picked #9 conflict, queued")
	tool(t, 0, "pick", "--abort")
	assert.NoDirExists(t, work)
	assert.Equal(t, before, contents(t, "lines/one"))
	assert.Equal(t, tip, r.Git("rev-parse", "old"))

	work = assertPicked(t, 1, "7 9 --onto old"+repo, "old: #7 picked #9 conflict, stopped")
	resolve(t, work, map[string]string{a: withoutConflict(t, work, a, "both\n")})
	t.Chdir(filepath.Join(work, "p"))
	assertPicked(t, 0, "--continue", "old: #7 picked #9 picked, written")
	assert.Contains(t, r.Git("show", "old:"+a), "both")
	assert.Equal(t, tip, r.Git("rev-parse", "old~2"))
	r.Git("fsck", "--strict")
}

func TestAStoppedPickLosesNothing(t *testing.T) {
	conflictingLines(t)
	work := assertPicked(t, 1, "7 9 --onto lines/one", "one: #7 picked #9 conflict, stopped")
	assertPicked(t, 1, "9 --onto lines/other", "other: #9 conflict, stopped")
	assert.Contains(t, tool(t, 2, "pick", "--abort"), "name one target")
	assert.Contains(t, tool(t, 2, "pick", "--onto", "lines/one", "--continue", "--path", "p"), "flags that it began with")

	// As if the run had been killed before it could lay out the conflict.
	const state = "lines/one/.pick/state.json"
	done, _, _ := strings.Cut(read(t, state), `"waiting"`)
	write(t, state, done+`"waiting":null}`)
	assertPicked(t, 1, "--onto lines/one --continue", "one: #7 picked #9 conflict, stopped")

	resolve(t, work, map[string]string{a: withoutConflict(t, work, a, "both\n")})
	require.NoError(t, os.Remove("lines/one/0001-local-edit.patch"))
	assert.Contains(t, tool(t, 2, "pick", "--onto", "lines/one", "--continue"), "has changed since")
	assert.Contains(t, read(t, work, a), "both")

	t.Chdir("lines/other/.pick/work")
	resolve(t, ".", map[string]string{a: withoutConflict(t, ".", a, "both\n")})
	assertPicked(t, 0, "--continue", "other: #9 picked, written")
}

func TestAPickUnderAPath(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.Commit("old", "Ours", set("go.mod", 1, "lib v1"))
	r.Commit("main", "Create (#1)", put("p/new.go", lines("n", 9)), set("go.mod", 1, "lib v2"))
	r.Commit("main", "Elsewhere (#2)", add("go.mod", 20, "m", 1))
	r.Commit("main", "Edit (#3)", replace("p/new.go", "n3(", "third("), gittest.Remove(c), put("README", "}\n"))
	dir := newSeries(t, r)
	assert.Contains(t, tool(t, 2, "pick", "3", "--onto", dir, "--path", "typo"), "--path typo")
	assertPicked(t, 1, "3 --path p --onto "+dir, "line: #3 needs")
	assertPicked(t, 1, "3 --path p --without-prerequisites --onto "+dir, "line: #3 conflict, stopped")
	tool(t, 0, "pick", dir, "--abort")

	assertPicked(t, 0, "2 3 --path p/ --with-prerequisites --onto "+dir, "line: #2 skipped #1 picked #3 picked, written")
	assert.Equal(t, r.Text("main", "p/new.go"), patched(t, dir, "p/new.go"))
	assert.Equal(t, r.Text("old", "go.mod"), patched(t, dir, "go.mod"))
	assert.Contains(t, read(t, dir, "0003-edit-3.patch"), "deleted file mode")
	assertPicked(t, 0, "3 --path p --onto "+dir, "line: #3 already-picked")
	assertPicked(t, 0, "3 --onto "+dir, "line: #3 picked, written")
	assert.Equal(t, "}\n", patched(t, dir, "README"))
}

func TestVerdictsFeedAPick(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.Commit("main", "Create (#5)", put("p/new.go", lines("n", 9)))
	r.Commit("main", "Not wanted (#6)", add(a, 1, "x", 3))
	// Dates do not give the order.
	r.Time -= 9999
	r.Commit("main", "Edit (#2)", replace("p/new.go", "n3(", "third("))
	dir, file := newSeries(t, r), filepath.Join(t.TempDir(), "v.yaml")
	assert.Contains(t, tool(t, 2, "pick", "--verdicts", file, "--onto", dir), file)
	write(t, file, "version: 1\nchanges:\n- {pr: 2, verdict: Pick}\n- {pr: 6, verdict: pick}\n- {commit: '"+r.Git("rev-parse", "main~1")+"', verdict: never}\n")
	tool(t, 0, "review", dir, "main", "--verdicts", file, "--verdict", "5=pick")

	assertPicked(t, 0, "--verdicts "+file+" --onto "+dir, "line: #5 picked #2 picked, written")
	assertPicked(t, 0, "--verdicts "+file+" --onto "+dir, "line: #5 already-picked #2 already-picked")
	assert.Contains(t, tool(t, 2, "pick", "6", "--verdicts", file, "--onto", dir), "either changes or --verdicts")
}
