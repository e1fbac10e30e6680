package main

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// reviewCase builds the branches old and main. It wants "CHANGE STATUS FILE:LINES..." for each change.
type reviewCase struct {
	name  string
	start []change
	build func(*repo)
	want  []string
}

func runReviewCases(t *testing.T, cases []reviewCase) {
	t.Parallel()
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			r := newRepo(t, tc.start...)
			tc.build(r)
			report := reviewOf(t, r)
			counts := map[[2]string]int{}
			for _, file := range report.Diff {
				runs := file.Facts
				for _, hunk := range file.Hunks {
					runs = append(runs, hunk.Runs...)
				}
				for _, run := range runs {
					counts[[2]string{run.Cause, file.Path}] += len(run.Lines)
				}
			}
			var got []string
			for _, entry := range report.Changes {
				line := name(entry.Ref) + " " + string(entry.Status)
				for _, file := range entry.Files {
					line += fmt.Sprintf(" %s:%d", strings.TrimSuffix(path.Base(file), ".go"), counts[[2]string{entry.Commit, file}])
				}
				got = append(got, line)
			}
			assert.Equal(t, tc.want, got)
			assert.Zero(t, report.UnexplainedLines)
		})
	}
}

// statedSource has a backport so small and so adapted that only its message can pair it.
func statedSource(name string, backport func(r *repo, edit change), want ...string) reviewCase {
	if want == nil {
		want = []string{"#11 picked-with-drift a:2"}
	}
	return reviewCase{name: name, want: want, build: func(r *repo) {
		r.Commit("main", "Add a period (#11)", after(a, 1, "period int\nuse(period)\n"))
		backport(r, after(a, 1, "period time.Duration\nuse(period)\n"))
	}}
}

func TestNamingAndPairing(t *testing.T) {
	x, y, z := add(a, 1, "x", 6), add(b, 1, "y", 6), add(c, 1, "z", 6)
	runReviewCases(t, []reviewCase{
		{"merges, squashes, rebase-merges and direct pushes", nil, func(r *repo) {
			r.PullRequest("main", 1, "x", "Merged", x)
			r.Commit("main", "Squashed (#2)", y)
			r.Commit("main", "First of two", z)
			r.Commit("main", "Second of two", add(c, 15, "w", 1))
			r.Commit("main", "Elsewhere (#3)", add("go.mod", 1, "m", 1))
			r.Commit("main", "Merged PR 4: On another host", add(c, 25, "v", 1))
		}, []string{"#1 missing a:6", "#2 missing b:6", "First of two missing c:6", "Second of two missing c:1", "#4 missing c:1"}},
		{"many fix-ups, and main merged into the pull request", nil, func(r *repo) {
			r.Branch("topic", "main")
			for i := range 24 {
				r.Commit("topic", "fix-up", put("p/new.go", lines("n", i+1)))
			}
			r.Commit("main", "Meanwhile (#1)", x)
			r.Merge("topic", "main", "Merge branch 'main' into topic", x)
			r.Merge("main", "topic", "Merge pull request #2 from fork/topic\n\nLong", put("p/new.go", lines("n", 24)))
		}, []string{"#1 missing a:6", "#2 missing new:24"}},

		statedSource("source in a branch name", func(r *repo, e change) { r.PullRequest("old", 20, "cherry-pick-11-to-old", "Fix", e) }),
		statedSource("source in an automated branch name", func(r *repo, e change) {
			r.PullRequest("old", 20, "automated-cherry-pick-of-#11-upstream-old", "Fix", e)
		}),
		statedSource("source in the body", func(r *repo, e change) { r.PullRequest("old", 20, "b", "Automated cherry pick of #11: Fix", e) }),
		statedSource("source as Backport #N", func(r *repo, e change) { r.Commit("old", "Fix (#20)\n\nBackport #11", e) }),
		statedSource("source as PR#N", func(r *repo, e change) { r.Commit("old", "Take PR#11 (#20)", e) }),
		statedSource("source in a trailer", func(r *repo, e change) {
			r.Commit("old", "Fix\n\n(cherry picked from commit "+r.Git("rev-parse", "main")+")", e)
		}),
		statedSource("same author, time and subject", func(r *repo, e change) {
			r.Time -= 60
			r.Commit("old", "Add a period (#11)", e)
		}),
		statedSource("no source, and too small to tell", func(r *repo, e change) { r.Commit("old", "Fix (#20)", e) },
			"#11 missing a:1", "#20 only-in-from a:1"),
		statedSource("an issue number is no source", func(r *repo, e change) { r.Commit("old", "Backport, fixes #11 (#20)", e) },
			"#11 missing a:1", "#20 only-in-from a:1"),
		{"no source, but equal content", nil, func(r *repo) {
			r.Commit("main", "One (#1)", x)
			r.Commit("old", "Other words", x)
		}, []string{"#1 picked"}},

		{"one pick names several, beside an issue", nil, func(r *repo) {
			r.Commit("main", "Fix #900 in x (#1)", x)
			r.Commit("main", "Y (#2)", y)
			r.Commit("main", "Z (#900)", z)
			r.Commit("old", "Backport #1 and #2 for #900 (#30)", x, y)
		}, []string{"#900 missing c:6", "#1 picked", "#2 picked"}},
		{"a fork's own number", nil, func(r *repo) {
			r.Commit("main", "Upstream's (#5)", x)
			r.Commit("old", "The fork's (#5)", add(a, 15, "fork", 6))
		}, []string{"#5 missing a:6", "#5 only-in-from a:6"}},
		{"a hand-made backport with vendor and repair commits", nil, func(r *repo) {
			r.Commit("main", "Feature (#1)", add(a, 1, "x", 12))
			r.PullRequest("old", 9, "b", "Reworded", add(a, 1, "x", 12), put("vendor/lib.go", lines("v", 200)), replace(a, "x3(", "x3.old("))
		}, []string{"#1 picked-with-drift a:2"}},
		{"the backport came first", nil, func(r *repo) {
			r.Commit("old", "Fix (#1)", after(a, 1, "period time.Duration\nuse(period)\n"))
			r.Commit("main", "Forward-port #1 (#2)", after(a, 1, "period int\nuse(period)\n"))
		}, []string{"#2 picked-with-drift a:2"}},
		{"one squash silently carries two and half of a third", nil, func(r *repo) {
			r.Commit("main", "X (#1)", x)
			r.Commit("main", "Y (#2)", y)
			r.Commit("main", "Z (#3)", z, add(b, 25, "rest", 6))
			r.Commit("old", "Sync (#9)", x, y, z)
		}, []string{"#3 partly-picked b:6", "#1 picked", "#2 picked"}},
		{"one change arrives as several", nil, func(r *repo) {
			r.Commit("main", "All (#1)", x, y)
			r.Commit("old", "Part one", x)
			r.Commit("old", "Part two", y)
		}, []string{"#1 picked"}},
		{"picks land in another order", nil, func(r *repo) {
			r.Commit("main", "First (#1)", x)
			r.Commit("main", "Second (#2)", add(b, 1, "y", 20), replace(a, "x2(", "renamed("))
			r.Commit("old", "Backport #2", add(b, 1, "y", 20))
			r.Commit("old", "Backport #1", x)
		}, []string{"#2 picked-with-drift a:2", "#1 picked"}},
		{"a file regenerated on different days", nil, func(r *repo) {
			r.Commit("main", "Update sizes (#1)", after(a, 1, lines("size", 30)+lines("monday", 2)))
			r.Commit("old", "Regenerate the table (#2)", after(a, 1, lines("size", 30)+lines("friday", 3)))
		}, []string{"#1 picked-with-drift a:5"}},
		{"two additions to a list share lines by chance", []change{after(a, 30, strings.Repeat("{\ncpu: 4,\ngpu: 0,\narch: amd64,\nssd: true,\n},\n", 3))}, func(r *repo) {
			r.Commit("main", "One (#1)", after(a, 1, "{\nname: one,\ncpu: 4,\ngpu: 0,\narch: amd64,\nssd: true,\n},\n"))
			r.Commit("old", "Two (#2)", after(a, 15, "{\nname: two,\ncpu: 4,\ngpu: 0,\narch: amd64,\nssd: true,\n},\n"))
		}, []string{"#1 missing a:7", "#2 only-in-from a:7"}},
		{"a picked change whose lines were edited since", nil, func(r *repo) {
			r.Commit("main", "X (#1)", x)
			r.Commit("old", "X (#1)", x)
			r.Commit("old", "Tune (#7)", replace(a, "x2(", "tuned("))
		}, []string{"#1 picked", "#7 only-in-from a:2"}},
		{"only on the release branch", nil, func(r *repo) { r.Commit("old", "Bump the version (#7)", set(a, 3, "version 1.0.1")) },
			[]string{"#7 only-in-from a:2"}},
		{"a change and its revert", nil, func(r *repo) {
			r.Commit("main", "X (#1)", x)
			r.Commit("main", `Revert "X (#1)"`, drop(a, "x", 6))
		}, []string{"#1 missing", `Revert "X (#1)" missing`}},
		{"picked, then reverted on the old side", nil, func(r *repo) {
			r.Commit("main", "X (#1)", x)
			r.Commit("old", "Backport #1 (#8)", x)
			r.Commit("old", "Revert (#9)", drop(a, "x", 6))
		}, []string{"#1 picked", "#9 only-in-from a:6"}},
		{"picked, then reverted on the new side", nil, func(r *repo) {
			r.Commit("main", "X (#1)", x)
			r.Commit("old", "Backport #1 (#8)", x)
			r.Commit("main", "Revert (#2)", drop(a, "x", 6))
		}, []string{"#2 missing a:6", "#1 picked"}},
		{"reverted, then redone", nil, func(r *repo) {
			r.Commit("main", "X (#1)", x)
			r.Commit("main", "Revert (#2)", drop(a, "x", 6))
			r.Commit("main", "Again (#3)", x)
		}, []string{"#1 missing", "#2 missing", "#3 missing a:6"}},
		{"a claim that the content does not bear out", nil, func(r *repo) {
			r.Commit("main", "X (#1)", x)
			r.Commit("old", "Cherry pick of #1 (#8)", add(a, 15, "other", 6))
		}, []string{"#1 missing a:6", "#8 only-in-from a:6"}},
		{"a merge with edits of its own", nil, func(r *repo) {
			r.Branch("topic", "main")
			r.Commit("topic", "X", x)
			r.Merge("main", "topic", "Merge pull request #1 from fork/topic\n\nX", x, y)
		}, []string{"#1 missing a:6 b:6"}},
		{"the old side merges the new one now and then", nil, func(r *repo) {
			r.Commit("old", "Ours (#7)", z)
			r.Commit("main", "X (#1)", x)
			r.Merge("old", "main", "Merge upstream", x)
			r.Commit("main", "Trim (#2)", drop(a, "x", 2))
		}, []string{"#2 missing a:2", "#7 only-in-from c:6"}},
	})
}
