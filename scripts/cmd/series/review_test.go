package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/scripts/internal/gittest"
	"tideline.internal/scripts/internal/review"
)

func function(name string) string {
	return fmt.Sprintf("func %s() error {\n\tlock()\n\tdefer unlock()\n\tdo%s()\n\treturn nil\n}\n\n", name, name)
}

// oddFiles are the starting point and the edits for all that is not a plain text file.
func oddFiles() (start, edits []change) {
	mode := gittest.PutMode
	start = []change{
		put("p/bin", "\x00\x01"), put("p/run", "run\n"), mode("p/link", "120000", "a.go"), mode("p/sub", "160000", strings.Repeat("1", 40)),
		put("p/crlf", "one\r\ntwo = 2\r\n"), put("p/eof", "last\n"), put("p/latin", "caf\xe9\n"), put("p/a b\tü", "x\n"), put("p/mail", "-- \n"),
		put("p/was", lines("was", 9)), put("in", lines("in", 2)), put("p/out", lines("out", 3)), put("p/type", "text\n"),
	}
	return start, []change{
		put("p/bin", "\x00\x02"), mode("p/run", "100755", "run\n"), mode("p/link", "120000", "b.go"), mode("p/sub", "160000", strings.Repeat("2", 40)),
		put("p/crlf", "one\r\ntwo = 3\r\n"), put("p/eof", "last"), put("p/latin", "caf\xe8\n"), put("p/a b\tü", "y\n"),
		put("p/mail", "diff --git a/0 b/0\n@@ -1 +1 @@\n++ b/x\nFrom: x\n"), gittest.Move("p/was", "p/now"), gittest.Move("in", "p/in"),
		gittest.Move("p/out", "out"), put("p/empty", ""), mode("p/type", "120000", "c.go"),
	}
}

func TestLinesAndHunks(t *testing.T) {
	oddStart, oddEdits := oddFiles()
	runReviewCases(t, []reviewCase{
		{"one hunk with several changes, only deletions, only a blank", nil, func(r *repo) {
			r.Commit("main", "Add (#1)", add(a, 1, "x", 2))
			r.Commit("main", "Delete (#2)", replace(a, "mark 02\nmark 03\n", ""))
			r.Commit("main", "Blank (#3)", after(a, 4, "\n"))
			r.Commit("main", "Last (#4)", replace(a, "mark 25\n", ""))
		}, []string{"#1 missing a:2", "#2 missing a:2", "#3 missing a:1", "#4 missing a:1"}},
		{"a later change moves and realigns", nil, func(r *repo) {
			r.Commit("main", "Add (#1)", after(a, 1, "short int\n"), add(a, 3, "x", 3))
			r.Commit("main", "Realign (#2)", replace(a, "short int\n", "short   int\nlongest int\n"))
			r.Commit("main", "Move (#3)", drop(a, "x", 3), add(a, 25, "x", 3))
			r.Commit("main", "Indent an old line (#4)", set(b, 5, "\tmark 05"))
		}, []string{"#1 missing a:4", "#2 missing a:1", "#3 missing", "#4 missing b:2"}},
		{"a new function resembles its neighbour", []change{after(a, 1, function("Old"))}, func(r *repo) {
			r.Commit("main", "Before (#1)", replace(a, "\tdoOld()\n", "\tdoNew()\n\treturn nil\n}\n\nfunc Other() error {\n\tlock()\n\tdefer unlock()\n\tdoOld()\n"))
			r.Commit("main", "After (#2)", replace(a, "mark 02\n", function("Picked")+"mark 02\n"))
			r.Commit("old", "After (#2)", replace(a, "mark 02\n", function("Picked")+"mark 02\n"))
		}, []string{"#1 missing a:7", "#2 picked"}},
		{"braces and blanks stay with their hunk", nil, func(r *repo) {
			r.Commit("main", "One (#1)", after(a, 1, function("One")))
			r.Commit("main", "Two (#2)", after(a, 15, function("Two")))
			r.Commit("main", "Three (#3)", after(a, 1, function("Three")))
			r.Commit("old", "Backport #3", after(a, 1, function("Three")))
		}, []string{"#1 missing a:7", "#2 missing a:7", "#3 picked"}},
		{"a backported line that a missing change removed", nil, func(r *repo) {
			r.Commit("main", "Add (#1)", add(a, 1, "x", 5))
			r.Commit("old", "Backport #1", add(a, 1, "x", 5))
			r.Commit("main", "Remove (#2)", drop(a, "x", 1))
		}, []string{"#2 missing a:1", "#1 picked"}},
		{"a missing change left nothing in a file", nil, func(r *repo) {
			r.Commit("main", "Both (#1)", add(a, 1, "x", 3), add(b, 1, "y", 3))
			r.Commit("main", "Overwrite (#2)", replace(b, lines("y", 3), lines("z", 2)))
		}, []string{"#1 missing a:3", "#2 missing b:2"}},
		{"edits follow a rename", nil, func(r *repo) {
			r.Commit("main", "Add (#1)", add(a, 1, "x", 3))
			r.Commit("main", "Rename (#2)", gittest.Move(a, "p/d.go"))
			r.Commit("main", "Picked (#3)", add("p/d.go", 15, "y", 3))
			r.Commit("old", "Same, under the old name", add(a, 15, "y", 3))
		}, []string{"#1 missing d:3", "#2 missing d:1", "#3 picked"}},
		{"files that are not plain text", oddStart, func(r *repo) {
			for i, edit := range oddEdits {
				r.Commit("main", fmt.Sprintf("Odd (#%d)", i+1), edit)
			}
		}, []string{
			"#1 missing bin:1", "#2 missing run:1", "#3 missing link:2", "#4 missing sub:1", "#5 missing crlf:2", "#6 missing eof:2", "#7 missing latin:2",
			"#8 missing a b\tü:2", "#9 missing mail:5", "#10 missing now:1", "#11 missing in:2", "#12 missing out:3", "#13 missing empty:1", "#14 missing type:3",
		}},
	})
}

func TestReviewSaysWhenHistoryCannotTell(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.Commit("main", "X (#1)", add(a, 1, "x", 3))
	r.Branch("source", "main")
	r.Commit("old", "Copy p from source", put(a, r.Text("source", a)))
	r.Commit("orphan", "Import", put(a, r.Text("source", a)), put(b, r.Text("source", b)), put(c, r.Text("source", c)))
	r.Commit("main", "Y (#2)", add(b, 1, "y", 3))
	between := func(from, to string) review.Report {
		return decoded[review.Report](t, 0, "review", from, to, "--repo", r.Dir(), "--path", "./p/")
	}

	assert.Contains(t, between("base", "old").Warnings[0], "old is a copy of")
	unrelated := between("orphan", "main")
	assert.Contains(t, unrelated.Warnings[0], "no merge base")
	assert.Equal(t, 3, unrelated.UnexplainedLines)
	assert.Empty(t, unrelated.Changes)

	r.Branch("left", "old")
	r.Branch("right", "main")
	r.Merge("left", "main", "Criss", add(b, 1, "y", 3))
	r.Merge("right", "old", "Cross")
	r.Commit("right", "Z (#3)", add(c, 1, "z", 3))
	crossed := between("left", "right")
	assert.Contains(t, crossed.Warnings[0], "2 merge bases")
	require.Len(t, crossed.Changes, 1)
	assert.Equal(t, "#3", crossed.Changes[0].Label)

	shallow := r.Clone("--depth=1", "--no-single-branch")
	assert.Contains(t, tool(t, 2, "review", "origin/old", "main", "--repo", shallow), "shallow clone")
	assert.Contains(t, tool(t, 2, "rebase", "--base=origin/base", "--tip=origin/old", "--onto=main", "--dry-run", "--repo", shallow), "shallow clone")
	assert.Contains(t, tool(t, 2, "review", "nope", "main", "--repo", r.Dir()), `unknown ref "nope"`)
	assert.Contains(t, tool(t, 2, "review", "old", "main", "--repo", r.Dir(), "--path", "q"), `path "q" is in neither`)
	assert.Contains(t, tool(t, 2, "review", "old", "main", "--repo", t.TempDir()), "not a git repository")
	tool(t, 1, "review", "old", "main", "--repo", r.Dir(), "--exit-code")
	tool(t, 0, "review", "old", "source", "--repo", r.Dir(), "--exit-code")
}

func TestForecastOfAPick(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.Commit("old", "Ours", set(a, 20, "ours"), set("go.mod", 1, "lib v1"))
	r.Commit("main", "Create (#1)", put("p/new.go", lines("n", 30)))
	r.Commit("main", "Unrelated edit (#2)", replace("p/new.go", "n25(", "other("))
	r.Commit("main", "Edit (#3)", replace("p/new.go", "n3(", "third("))
	r.Commit("main", "Edit again (#4)", replace("p/new.go", "third(", "fourth("))
	r.Commit("main", "Clash (#5)", set(a, 20, "theirs"))
	r.Commit("main", "Build on the clash (#6)", replace(a, "theirs", "theirs too"))
	r.Commit("main", "Use a library (#7)", add(a, 1, "x", 2), set("go.mod", 1, "lib v2"), put("vendor/lib.go", "lib\n"))
	r.Commit("main", "Delete (#8)", replace(b, "mark 05\n", ""))
	r.Commit("main", "Edit beside the gap (#9)", set(b, 6, "six"))

	var got []string
	for _, entry := range reviewOf(t, r).Changes {
		if pick := entry.Pick; pick != nil {
			line := entry.Label + " " + pick.Result
			for _, need := range pick.Needs {
				line += " " + need.Label
			}
			got = append(got, fmt.Sprint(line, " ", pick.Conflicts, pick.Outside, pick.ConflictsOutside))
		}
	}
	assert.Equal(t, []string{
		"#1 clean [] [] []", "#2 needs #1 [p/new.go] [] []", "#3 needs #1 [p/new.go] [] []", "#4 needs #1 #3 [p/new.go] [] []",
		"#5 conflict [p/a.go] [] []", "#6 conflict [p/a.go] [] []", "#7 clean [] [go.mod vendor/lib.go] [go.mod]",
		"#8 clean [] [] []", "#9 needs #8 [p/b.go] [] []",
	}, got)
}

func TestCommitTextStaysText(t *testing.T) {
	t.Parallel()
	const title = "<script>alert(1)</script> [x](http://e.test) `$(touch x)` @someone \x1b[2J"
	r := newRepo(t)
	r.Commit("main", title+" (#1)", put("p/<img src=x>`.md", "```\n</details><script>alert(2)</script>\n"))
	r.Commit("main", "Mixed (#2)", add(a, 1, "x", 1))
	r.Commit("main", "Mixed too (#3)", add(a, 2, "y", 1))
	r.Git("config", "remote.origin.url", "https://user:hunter2@github.com/owner/project.git")
	output := func(format string) string {
		text := tool(t, 0, "review", "old", "main", "--repo", r.Dir(), "--diff", "-o", format)
		assert.NotContains(t, text, "\x1b")
		assert.NotContains(t, text, "hunter2")
		return text
	}

	page := output("html")
	assert.Equal(t, 1, strings.Count(page, "<script>"), "only the page's own")
	assert.NotContains(t, page, "<img")
	assert.Contains(t, page, `href="https://github.com/owner/project/pull/1"`)

	markdown := output("markdown")
	assert.Contains(t, markdown, `\<script\>alert(1)\</script\> \[x\](http:&#8203;//e.test) \`+"`")
	assert.NotContains(t, markdown, "@someone")
	assert.Contains(t, markdown, "\n````diff\n")

	text := output("text")
	assert.Contains(t, text, "=== p/<img src=x>`.md  <== #1 missing\n", "a file with one cause is labelled once")
	assert.Contains(t, text, strings.TrimSpace(lines("y", 1))+"  <== #3 missing\n", "a mixed hunk is labelled at each run")
}

func TestVerdictsAreKept(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.Commit("main", "X (#1)", add(a, 1, "x", 1))
	r.Commit("main", "Y (#2)", add(b, 1, "y", 1))
	r.Commit("main", "No number", add(c, 1, "z", 1))
	file := filepath.Join(t.TempDir(), "verdicts.yaml")
	write(t, file, "")
	reviewOf(t, r, "--verdicts", file, "--verdict", "1=pick")
	assert.Contains(t, read(t, file), "verdict: pick")
	write(t, file, "\ufeffVersion: 1\r\nchanges:\r\n  # Decided last spring.\r\n  - {PR: '#2', verdict: Never}\r\n  - {pr: 99, verdict: pick}\r\n")

	reviewOf(t, r, "--verdicts", file, "--verdict", "#1,"+r.Git("rev-parse", "--short=8", "main")+"=later", "--topic", "1,2=yes: #no")
	var got []string
	for _, entry := range reviewOf(t, r, "--verdicts", file).Changes {
		got = append(got, entry.Verdict+"/"+entry.Topic)
	}
	assert.Equal(t, []string{"later/yes: #no", "never/yes: #no", "later/"}, got)
	saved := read(t, file)
	assert.Contains(t, saved, "# Decided last spring.")
	assert.Contains(t, saved, "pr: 99")

	failing := func(args ...string) string {
		return tool(t, 2, append([]string{"review", "old", "main", "--repo", r.Dir(), "--verdicts", file}, args...)...)
	}
	assert.Contains(t, failing("--verdict", "1=maybe"), "want pick, never or later")
	assert.Contains(t, failing("--verdict", "5=pick"), "names 0 changes")
	assert.Equal(t, saved, read(t, file))
	for text, want := range map[string]string{
		"version: 2\n": "this tool reads version 1", "version: 1\nchanges:\n- pr: #1\n": "a number with no #",
		"version: 1\nchanges:\n- {pr: 1, verdit: pick}\n": `line 3: unknown key "verdit"`,
	} {
		write(t, file, text)
		assert.Contains(t, failing(), want)
	}
}
