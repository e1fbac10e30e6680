package main

import (
	"strings"
	"testing"
)

// byHand merges a backport of #11 that names its source only in the commit inside it.
func byHand(r *repo, title string, edits ...change) {
	r.Branch("topic", "old")
	r.Commit("topic", "Adapt it\n\nManual backport of #11", edits...)
	r.Merge("old", "topic", "Merge pull request #12 from fork/topic\n\n"+title, edits...)
}

func TestBackportsMadeByHand(t *testing.T) {
	const title = "[release] Retry"
	// Lines of different alphabets, so that no rewrite looks like its original.
	other := func(name string, count int) string { return strings.ToUpper(lines(name, count)) }
	original := func(r *repo, edits ...change) { r.PullRequest("main", 11, "retry", "Retry", edits...) }
	runReviewCases(t, []reviewCase{
		{"in another file", nil, func(r *repo) {
			original(r, put("p/suites/up_test.go", lines("same", 3)+lines("new", 4)))
			byHand(r, title, after(b, 1, lines("same", 3)+other("older", 4)))
		}, []string{"#11 picked-with-drift b:7 up_test:7"}},
		{"in another file, under another title", nil, func(r *repo) {
			original(r, after(a, 1, lines("same", 3)+lines("new", 4)))
			byHand(r, "Reworded", after(b, 1, lines("same", 3)+other("older", 4)))
		}, []string{"#11 picked-with-drift a:7 b:7"}},
		{"for another library", nil, func(r *repo) {
			original(r, after(a, 1, lines("same", 2)+lines("new", 4)))
			byHand(r, title, after(a, 1, lines("same", 2)+other("older", 4)))
		}, []string{"#11 picked-with-drift a:8"}},
		{"a large rewrite keeps a fifth", nil, func(r *repo) {
			original(r, after(a, 1, lines("same", 10)+lines("new", 40)))
			byHand(r, title, after(a, 1, lines("same", 10)+other("older", 45)))
		}, []string{"#11 picked-with-drift a:85"}},
		{"a rewrite that leaves out a file", nil, func(r *repo) {
			original(r, after(a, 1, lines("same", 4)+lines("new", 4)), add(b, 1, "rest", 3))
			byHand(r, title, after(a, 1, lines("same", 4)+other("older", 6)))
		}, []string{"#11 partly-picked a:10 b:3"}},
		{"a small file is left out", nil, func(r *repo) {
			original(r, add(a, 1, "same", 30), add(b, 1, "rest", 2))
			byHand(r, title, add(a, 1, "same", 30))
		}, []string{"#11 partly-picked b:2"}},
		{"half of a file is left out", nil, func(r *repo) {
			original(r, add(a, 1, "same", 5), add(a, 20, "rest", 6))
			byHand(r, title, add(a, 1, "same", 5))
		}, []string{"#11 partly-picked a:6"}},
		{"unrelated content", nil, func(r *repo) {
			original(r, add(a, 1, "new", 7))
			byHand(r, title, after(a, 20, other("older", 7)), after(b, 1, other("more", 7)))
		}, []string{"#11 missing a:7", "#12 only-in-from a:7 b:7"}},
	})
}
