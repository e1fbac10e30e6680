package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/scripts/internal/gittest"
	"tideline.internal/scripts/internal/series"
)

func outcomes(report series.Rebased) (list []string) {
	for _, patch := range report.Patches {
		list = append(list, strings.Join(strings.Fields(patch.Subject+": "+patch.Result+" "+patch.Detail+" "+patch.UpstreamLabel), " "))
	}
	return list
}

// Each case moves base..old onto main.
func TestDryRun(t *testing.T) {
	t.Parallel()
	x, y := add(a, 1, "x", 8), add(b, 1, "y", 8)
	for _, tc := range []reviewCase{
		{"the base is on a release branch, and untagged", nil, func(r *repo) {
			r.Commit("base", "Upstream's own backport", add(c, 1, "z", 3))
			r.Branch("old", "base")
			r.Commit("old", "X", x)
			r.Commit("old", "Y", y)
			r.Commit("main", "Shift (#1)", add(b, 0, "top", 1))
		}, []string{"X: clean unchanged", "Y: clean context-moved"}},
		{"merges, one with edits of its own", nil, func(r *repo) {
			r.PullRequest("old", 7, "topic", "Plain", x, y)
			r.Branch("topic", "old")
			r.Commit("topic", "Z", add(c, 1, "z", 1))
			r.Merge("old", "topic", "Merge pull request #8 from fork/topic\n\nEvil", add(c, 1, "z", 1), add(c, 20, "own", 1))
		}, []string{"step 1 of 7: clean unchanged", "step 2 of 7: clean unchanged", "Z: clean unchanged", "Evil (#8): clean unchanged"}},
		{"the base was merged into the branch", nil, func(r *repo) {
			r.Commit("old", "X", x)
			r.Commit("main", "Y (#1)", y)
			r.Branch("base", "main")
			r.Merge("old", "base", "Merge upstream", y)
		}, []string{"X: clean unchanged"}},
		{"a patch and its revert", nil, func(r *repo) {
			r.Commit("old", "X", x)
			r.Commit("old", "Undo X", drop(a, "x", 8))
			r.Commit("old", "Set", set(b, 5, "ours"))
			r.Commit("old", "Undo set", replace(b, "ours", "mark 05"))
			r.Commit("main", "Clash (#1)", set(b, 5, "theirs"))
		}, []string{"X: clean unchanged", "Undo X: clean unchanged", "Set: conflict", "Undo set: blocked"}},
		{"upstream has it, and edited those lines again", nil, func(r *repo) {
			r.Commit("old", "X", x)
			r.Commit("main", "Taken (#1)", x)
			r.Commit("main", "Rewritten (#2)", replace(a, lines("x", 8), lines("better", 8)))
		}, []string{"X: upstream dropped #1"}},
		{"upstream has it adapted and elsewhere, so it would merge twice", nil, func(r *repo) {
			r.Commit("old", "X", x)
			r.Commit("main", "Taken (#1)", after(a, 25, strings.Replace(lines("x", 8), "x3(", "x3(ctx, ", 1)))
		}, []string{"X: upstream dropped #1"}},
		{"upstream squashed a patch and its fix", nil, func(r *repo) {
			r.Commit("old", "X", x)
			r.Commit("old", "Fix X", replace(a, "x3(", "fixed("))
			r.Commit("main", "Taken (#1)", x, replace(a, "x3(", "fixed("))
		}, []string{"X: upstream dropped #1", "Fix X: upstream dropped"}},
		{"upstream moved the file from which the patches remove lines", nil, func(r *repo) {
			r.Commit("base", "Lines to remove", x, y)
			r.Branch("old", "base")
			r.Branch("main", "base")
			r.Commit("old", "Drop X", drop(a, "x", 8))
			r.Commit("old", "Shorten Y", replace(b, lines("y", 8), "y()\n"))
			r.Commit("main", "Move (#1)", gittest.Move(a, "moved/a.go"), gittest.Move(b, "moved/b.go"))
		}, []string{"Drop X: clean context-moved", "Shorten Y: clean context-moved"}},
		{"upstream took a part", nil, func(r *repo) {
			r.Commit("old", "Both", add(a, 1, "x", 30), add(b, 1, "y", 2))
			r.Commit("main", "Both (#1)", add(a, 1, "x", 30))
		}, []string{"Both: clean edited #1"}},
		{"upstream took it and reverted it", nil, func(r *repo) {
			r.Commit("old", "X", x)
			r.Commit("old", "Y", y)
			r.Commit("main", "X (#1)", x)
			r.Commit("main", "Y (#2)", y)
			r.Commit("main", "Revert X (#3)", drop(a, "x", 8))
			r.Commit("main", "Revert Y (#4)", drop(b, "y", 8))
			r.Commit("main", "Y again (#5)", add(b, 25, "y", 8))
		}, []string{"X: clean unchanged #1", "Y: upstream dropped #2"}},
		{"the same subject is not the same patch", nil, func(r *repo) {
			r.Commit("old", "Update the toolchain", set("go.mod", 1, "go 1.22"))
			r.Commit("main", "Update the toolchain (#1)", set("go.mod", 1, "go 1.24"))
		}, []string{"Update the toolchain: conflict #1"}},
		{"a conflict blocks only what needs it", nil, func(r *repo) {
			r.Commit("old", "Clash", set(a, 5, "ours"), put("p/new.go", "new\n"))
			r.Commit("old", "Edit its file", put("p/new.go", "newer\n"))
			r.Commit("old", "Edit that again", put("p/new.go", "newest\n"))
			r.Commit("old", "Another clash", set(a, 25, "ours too"))
			r.Commit("old", "Y", y)
			r.Commit("main", "Theirs (#1)", set(a, 5, "theirs"), set(a, 25, "and this"))
		}, []string{"Clash: conflict", "Edit its file: blocked", "Edit that again: blocked", "Another clash: conflict", "Y: clean unchanged"}},
		{"patched files were renamed and deleted", nil, func(r *repo) {
			r.Commit("old", "X", x)
			r.Commit("old", "Y", y)
			r.Commit("main", "Tidy (#1)", gittest.Move(a, "q/a.go"), gittest.Remove(b))
		}, []string{"X: clean context-moved", "Y: conflict"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			r := newRepo(t)
			tc.build(r)
			code, objects := 0, r.Git("count-objects")
			if strings.Contains(strings.Join(tc.want, ""), "conflict") {
				code = 1
			}
			base := r.Git("rev-parse", "base")
			assert.Equal(t, tc.want, outcomes(decoded[series.Rebased](t, code, "rebase", "--repo", r.Dir(), "--base", base, "--tip", "old", "--onto", "main", "--dry-run")))
			assert.Equal(t, objects, r.Git("count-objects"), "a dry run writes nothing")
		})
	}
}

// The files of a large patch are compared by hash, but still weigh as much as their lines.
func TestARebaseOfALargePatch(t *testing.T) {
	t.Parallel()
	library, manifest := put("vendor/lib.go", lines("lib", 60000)), add("go.mod", 1, "require", 9)
	for want, edits := range map[string][]change{
		"Vendor: upstream dropped #1": {library, manifest}, "Vendor: clean edited #1": {manifest}, "Vendor: clean context-moved": {add("go.mod", 0, "top", 1)},
	} {
		r := newRepo(t)
		r.Commit("old", "Vendor", library, manifest)
		r.Commit("main", "Vendor (#1)", edits...)
		assert.Equal(t, []string{want}, outcomes(decoded[series.Rebased](t, 0, "rebase", newSeries(t, r), "--onto", "main")))
	}
}

func TestACloneThatLacksBlobs(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.Commit("old", "X", add(a, 1, "x", 3))
	r.Commit("old", "Y", add(b, 1, "y", 3))
	r.Commit("main", "Z (#1)", add(a, 20, "z", 3), gittest.Remove(b), put("large", lines("large", 99)), set("go.mod", 1, "v2"), put("p/large", "also\n"))
	for _, blob := range []string{"main:large", "main:p/large", "main:go.mod", "old:go.mod"} {
		r.DropBlob(blob)
	}
	dryRun := []string{"rebase", "--repo", r.Dir(), "--base", "base", "--tip", "old", "--onto", "main", "--dry-run"}
	assert.Equal(t, []string{"X: clean unchanged", "Y: conflict"}, outcomes(decoded[series.Rebased](t, 1, dryRun...)))
	report := reviewOf(t, r)
	assert.Zero(t, report.UnexplainedLines)
	assert.Equal(t, []string{a, b, "p/large"}, report.Changes[0].Files)
	assert.Contains(t, report.Warnings[0], "p/large")

	r.DropBlob("main:" + a)
	failure := tool(t, 2, dryRun...)
	assert.Contains(t, failure, "lacks an object")
	assert.NotContains(t, failure, "conflict")
}

func TestRebaseStopsAndResumes(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.Commit("old", "Taken", add(c, 1, "z", 4))
	r.Commit("old", "Toolchain", set("go.mod", 1, "go 1.22"))
	r.Commit("old", "Clash", set(a, 5, "ours"))
	r.Commit("old", "Y", add(b, 1, "y", 2))
	r.Commit("main", "Theirs (#1)", add(c, 1, "z", 4), set("go.mod", 1, "go 1.24"), set(a, 5, "theirs"))
	dir := newSeries(t, r)
	before, work := contents(t, dir), filepath.Join(dir, ".rebase", "work")

	assert.Contains(t, tool(t, 1, "rebase", dir, "--onto", "main"), "--continue")
	assert.Contains(t, read(t, work, "go.mod"), "<<<<<<<", "no side is preferred")
	for _, args := range [][]string{{"export", dir, "--tip", "old"}, {"rebase", dir, "--onto", "main"}, {"pick", "main", "--onto", dir}} {
		assert.Contains(t, tool(t, 2, args...), "is unfinished")
	}
	tool(t, 0, "rebase", dir, "--abort")
	assert.Equal(t, before, contents(t, dir))
	assert.Contains(t, tool(t, 2, "rebase", dir, "--continue"), "no rebase")

	tool(t, 1, "rebase", dir, "--onto", "main")
	assert.Contains(t, tool(t, 2, "rebase", dir, "--continue"), "`git add` go.mod")
	gittest.Run(t, work, "", "add", "go.mod")
	assert.Contains(t, tool(t, 2, "rebase", dir, "--continue"), "`git add` go.mod", "markers are not a resolution")
	write(t, filepath.Join(work, "go.mod"), "go 1.24\ntoolchain ours\n")
	gittest.Run(t, work, "", "add", "go.mod")
	tool(t, 1, "rebase", dir, "--continue")

	// As if that run had been killed before it could lay out the second conflict.
	state := filepath.Join(dir, ".rebase", "state.json")
	done, _, _ := strings.Cut(read(t, state), `"waiting"`)
	write(t, state, done+`"waiting":null}`)
	tool(t, 1, "rebase", dir, "--continue")
	assert.Equal(t, before, contents(t, dir))

	assert.Equal(t, []string{"Taken: upstream dropped #1", "Toolchain: conflict edited", "Clash: conflict skipped", "Y: clean unchanged"},
		outcomes(decoded[series.Rebased](t, 0, "rebase", dir, "--skip")))
	assert.NoDirExists(t, work)
	assert.Equal(t, before["0004-y.patch"], read(t, dir, "0002-y.patch"), "a patch that only moved keeps its bytes")
	assert.Equal(t, "go 1.24\ntoolchain ours\n", patched(t, dir, "go.mod"))
	assert.Equal(t, r.Text("main", a), patched(t, dir, a))
}

func TestCleanDoesNotMeanThatItBuilds(t *testing.T) {
	t.Parallel()
	r := newRepo(t, put("lib.sh", "greet() { :; }\n"))
	r.Commit("old", "Greet", put("main.sh", ". ./lib.sh\ngreet\n"))
	r.Commit("main", "Rename (#1)", put("lib.sh", "welcome() { :; }\n"))
	dir := newSeries(t, r, "--check", "sh main.sh")
	tool(t, 0, "verify", dir)
	report := decoded[series.Rebased](t, 1, "rebase", dir, "--onto", "main")
	assert.Equal(t, []string{"Greet: clean unchanged"}, outcomes(report))
	assert.Contains(t, report.Problem, "the check command")
	tool(t, 1, "verify", dir)
	tool(t, 0, "verify", dir, "--no-check")
}

func TestPick(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.Commit("old", "Ours", set(a, 20, "ours"))
	r.Commit("main", "Library (#1)", set("go.mod", 1, "lib v1"))
	r.PullRequest("main", 2, "create", "Create", put("p/new.go", lines("n", 9)), replace("go.mod", "lib v1", "lib v2"))
	r.Commit("main", "[azure] Edit (#3)", replace("p/new.go", "n3(", "third("))
	r.Commit("main", "Edit again (#4)", replace("p/new.go", "third(", "fourth("))
	r.Commit("main", "Clash (#5)", set(a, 20, "theirs"))
	r.Commit("main", "Needs the clash (#6)", replace(a, "theirs", "theirs too"))
	dir := newSeries(t, r)
	pick := func(code int, args ...string) (got []string) {
		targets := decoded[struct{ Targets []series.Target }](t, code, append([]string{"pick", "--repo", r.Dir(), "--onto", dir, "--onto", "old"}, args...)...).Targets
		require.Len(t, targets, 2)
		assert.Equal(t, targets[0].Changes, targets[1].Changes)
		for _, change := range targets[0].Changes {
			got = append(got, change.Label+" "+change.Result)
			for _, need := range change.Needs {
				got = append(got, "first "+need.Label)
			}
		}
		return got
	}

	before, tip := contents(t, dir), r.Git("rev-parse", "old")
	assert.Equal(t, []string{"#3 needs", "first #1", "first #2"}, pick(1, "#3"))
	assert.Equal(t, []string{"#1 picked", "#6 conflict"}, pick(1, "1", "6", "--with-prerequisites"))
	tool(t, 0, "pick", "--onto", dir, "--abort")
	assert.Equal(t, []string{"#1 picked", "#2 picked"}, pick(0, "base..main~4", "--dry-run"))
	assert.Contains(t, tool(t, 2, "pick", "1", "99", "--onto", dir), "#99 is not on")
	assert.Equal(t, before, contents(t, dir))
	assert.Equal(t, tip, r.Git("rev-parse", "old"))

	assert.Equal(t, []string{"#1 picked", "#2 picked", "#3 picked", "#4 picked"}, pick(0, "4", "--with-prerequisites"))
	assert.Equal(t, []string{"#3 already-picked"}, pick(0, "3"), "although it would conflict with #4")
	assert.Equal(t, r.Text("main", "p/new.go"), patched(t, dir, "p/new.go"))
	assert.Equal(t, "[azure] Edit (#3)\n\n(cherry picked from commit "+r.Git("rev-parse", "main~3")+")", r.Git("log", "-1", "--format=%B", "old~1"))
	assert.Contains(t, read(t, dir, "0003-create-2.patch"), "(cherry picked from commit "+r.Git("rev-parse", "main~4"))
	r.Git("fsck", "--strict")

	clone := r.Clone("--branch=old")
	assert.Contains(t, tool(t, 2, "pick", "origin/main", "--repo", clone, "--onto", "old"), "is checked out")
	assert.Contains(t, tool(t, 2, "pick", "origin/main", "--repo", clone, "--onto", "typo"), "neither a series' folder nor a local branch")
}
