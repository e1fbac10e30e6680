package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"tideline.internal/scripts/internal/gittest"
	"tideline.internal/scripts/internal/series"
)

const trickyMessage = "[PATCH] [azure] Für =?x?= \"all\"\n\nFrom: a line\n---\ndiff --git a/x b/x\n>--- quoted"

func oddRepo(t *testing.T) *repo {
	start, edits := oddFiles()
	r := newRepo(t, start...)
	r.Commit("old", trickyMessage, edits...)
	r.Commit("old", "[azure] Plain", add(a, 1, "x", 3))
	return r
}

func TestSeriesRoundTrip(t *testing.T) {
	t.Parallel()
	r := oddRepo(t)
	dir := newSeries(t, r)
	first, tree := contents(t, dir), r.Git("rev-parse", "old^{tree}")

	applied := decoded[series.Applied](t, 0, "apply", dir, "--branch", "release")
	assert.Equal(t, tree, r.Git("rev-parse", "release^{tree}"))
	assert.Equal(t, r.Git("log", "--format=%an %ae %aI %B", "old"), r.Git("log", "--format=%an %ae %aI %B", "release"))
	assert.Equal(t, applied.Commit, decoded[series.Applied](t, 0, "apply", dir, "--dir", filepath.Join(t.TempDir(), "tree")).Commit)
	tool(t, 0, "export", dir, "--tip", "release")
	assert.Equal(t, first, contents(t, dir))

	clone := r.Clone("--branch=base")
	patches, _ := filepath.Glob(filepath.Join(dir, "*.patch"))
	gittest.Run(t, clone, "", append([]string{"am", "--keep-non-patch"}, patches...)...)
	assert.Equal(t, tree, gittest.Run(t, clone, "", "rev-parse", "HEAD^{tree}"))
	assert.Equal(t, "[azure] Plain", gittest.Run(t, clone, "", "log", "-1", "--format=%s"))

	require.NoError(t, os.Remove(patches[1]))
	r.Git("format-patch", "-1", "--start-number=2", "-o", dir, "old")
	assert.Equal(t, applied.Commit, decoded[series.Applied](t, 0, "apply", dir).Commit, "git's own patches are read too")
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	t.Parallel()
	r := newRepo(t, put("crlf", "one\r\n"))
	r.Commit("old", "Größe", add(a, 1, "x", 3), put("crlf", "two\r\n"))
	dir := newSeries(t, r)
	clean, want := contents(t, dir), decoded[series.Applied](t, 0, "apply", dir).Commit
	for form, save := range map[string]func(string) string{
		"BOM":  func(text string) string { return "\ufeff" + text },
		"CRLF": func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"UTF-16": func(text string) string {
			wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return wide
		},
		"no last newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
	} {
		for file, text := range clean {
			write(t, filepath.Join(dir, file), save(text))
		}
		assert.Equal(t, want, decoded[series.Applied](t, 0, "apply", dir).Commit, form)
	}
}

func TestUserSettingsAlterNothing(t *testing.T) {
	r := oddRepo(t)
	r.Commit("main", "Shift (#1)", add(a, 0, "top", 2))
	results := func() []any {
		dir, out := newSeries(t, r), t.TempDir()
		tool(t, 0, "rebase", dir, "--onto", "main")
		tool(t, 0, "diff", dir, "--out", out)
		return []any{contents(t, out), read(t, dir, "0002-azure-plain.patch"), patched(t, dir, a), reviewOf(t, r), decoded[series.Applied](t, 0, "apply", dir).Commit}
	}
	plain := results()

	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, "git"), 0o755))
	write(t, filepath.Join(home, "git", "attributes"), "* -diff text eol=crlf\n")
	require.NoError(t, os.WriteFile(filepath.Join(home, "post-checkout"), []byte("#!/bin/sh\nexit 1\n"), 0o755))
	settings := "[diff]\nnoprefix=true\nalgorithm=patience\ncontext=9\nrenames=false\n[color]\nui=always\n[rerere]\nenabled=true\n" +
		"[log]\nshowSignature=true\n[apply]\nwhitespace=fix\n[core]\nautocrlf=true\nquotePath=false\nabbrev=4\nhooksPath=" + home + "\n"
	write(t, filepath.Join(home, ".gitconfig"), settings)
	write(t, filepath.Join(r.Dir(), "config"), read(t, r.Dir(), "config")+settings)
	for variable, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": home, "GIT_DIFF_OPTS": "-u9", "GIT_DIR": home, "GIT_AUTHOR_NAME": "Other"} {
		t.Setenv(variable, value)
	}
	assert.Equal(t, plain, results())
}

func TestBadSeriesAreNamed(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.Commit("old", "X", add(a, 1, "x", 3), after(a, 39, "end\n"))
	dir := newSeries(t, r)
	clean := contents(t, dir)
	const patch, pin = "0001-x.patch", "pin.yaml"
	for _, tc := range []struct {
		file, text, want string
		verifyCode       int
	}{
		{patch, "not a patch\n", "is damaged", 2},
		{patch, clean[patch][:strings.Index(clean[patch], "+end")], "is damaged", 2},
		{patch, clean[patch][:strings.Index(clean[patch], "+end")+2], "cut short", 2},
		{patch, clean[patch] + "+one more\n", "beyond the length", 2},
		{patch, clean[patch] + clean[patch], "more than one commit", 2},
		{patch, strings.Replace(clean[patch], " mark 02", " mark 99", 1), "does not fit", 1},
		{pin, clean[pin] + "chek: make\n", `unknown key "chek"`, 2},
		{pin, strings.Replace(clean[pin], "ref: base", "ref: gone", 1), `unknown ref "gone"`, 2},
		{pin, strings.Replace(clean[pin], "ref: base", "ref: old", 1), "ref old has moved", 1},
		{pin, "version: 1\nupstream: .\ncommit: abc\n", "want a full hash", 2},
	} {
		write(t, filepath.Join(dir, tc.file), tc.text)
		failure := tool(t, 2, "apply", dir)
		assert.Contains(t, failure, tc.want)
		assert.Contains(t, failure, tc.file)
		assert.Contains(t, tool(t, tc.verifyCode, "verify", dir), tc.want)
		write(t, filepath.Join(dir, tc.file), clean[tc.file])
	}
	assert.Contains(t, tool(t, 2, "init", dir, "--repo", r.Dir(), "--base", "base"), "already")
	assert.Contains(t, tool(t, 2, "init", t.TempDir(), "--repo", r.Dir(), "--base", "old", "--tip", "main"), "is not in the history")
}

func TestAMovedTagIsRefused(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	r := newRepo(t)
	r.Commit("old", "X", add(a, 1, "x", 3))
	r.Commit("main", "Y", add(b, 1, "y", 3))
	r.Git("tag", "--annotate", "--message=v1", "v1", "base")
	dir := newSeries(t, r, "--base", "v1", "--upstream", "file://"+r.Dir())
	tool(t, 0, "apply", dir)
	r.Git("tag", "--force", "v1", "main")
	assert.Contains(t, tool(t, 2, "apply", dir), "ref v1 has moved")
	tool(t, 0, "rebase", dir, "--onto", "v1")

	require.NoError(t, os.RemoveAll(r.Dir()))
	assert.Equal(t, r.Text("main", b), patched(t, dir, b), "the mirror serves offline")
}

func TestEditingInACheckoutLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.Commit("old", "X", add(a, 1, "x", 3))
	r.Commit("main", "Y (#1)", add(b, 1, "y", 3))
	dir, tree := newSeries(t, r, "--regenerate", "wc -l <p/a.go >count"), filepath.Join(t.TempDir(), "tree")
	apply, export := []string{"apply", dir, "--dir", tree}, []string{"export", dir, "--repo", tree, "--tip", "HEAD"}
	assert.Equal(t, tool(t, 0, apply...), tool(t, 0, apply...))
	assert.Equal(t, "75", strings.TrimSpace(read(t, tree, "count")))

	write(t, filepath.Join(tree, a), read(t, tree, a)+"mine\n")
	assert.Contains(t, tool(t, 2, apply...), "is dirty")
	assert.Contains(t, tool(t, 2, export...), "is dirty")
	gittest.Run(t, tree, "", "commit", "--all", "--message=Mine")
	assert.Contains(t, tool(t, 2, apply...), "commits of its own")
	assert.Equal(t, []string{"X", "Mine"}, decoded[series.Written](t, 0, export...).Subjects)
	tool(t, 0, apply...)
	assert.Equal(t, "76", strings.TrimSpace(read(t, tree, "count")))

	tool(t, 0, "pick", "1", "--onto", dir)
	assert.Contains(t, tool(t, 2, export...), "an export would undo that")
	assert.Contains(t, tool(t, 2, "apply", dir, "--dir", dir), "was not made by apply")
	assert.Contains(t, tool(t, 2, "apply", dir, "--branch", "main"), "--force")
	tool(t, 0, "apply", dir, "--branch", "main", "--force")
}

func TestAnInterruptedWriteIsFinished(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.Commit("old", "X", add(a, 1, "x", 3))
	dir := newSeries(t, r)
	want := contents(t, dir)
	require.NoError(t, os.Mkdir(filepath.Join(dir, ".staged"), 0o755))
	require.NoError(t, os.Rename(filepath.Join(dir, "0001-x.patch"), filepath.Join(dir, ".staged", "0001-x.patch")))
	write(t, filepath.Join(dir, "0001-stale.patch"), "from before")
	tool(t, 0, "verify", dir)
	assert.Equal(t, want, contents(t, dir))
}

func TestEachDiffRebuildsItsTree(t *testing.T) {
	t.Parallel()
	r := oddRepo(t)
	r.Commit("old", "Only here", add(c, 1, "z", 1))
	r.Commit("main", "Newer (#1)", add(b, 1, "y", 3))
	r.Branch("new", "main")
	r.Commit("new", "[azure] Plain", add(a, 25, "rewritten", 5))
	older, newer, out := newSeries(t, r, "--regenerate", "echo generated >file"), filepath.Join(t.TempDir(), "next"), t.TempDir()
	tool(t, 0, "init", newer, "--repo", r.Dir(), "--base", "main", "--tip", "new")
	tool(t, 0, "apply", older, "--branch", "line")

	diffs := decoded[struct{ Diffs []series.Diff }](t, 1, "diff", older, newer, "--out", out, "--exit-code").Diffs
	assert.Equal(t, series.PatchPair{Subject: "[azure] Plain", Result: "edited"}, diffs[2].Patches[0], "only its subject pairs it")
	written := contents(t, out)
	require.Equal(t, []string{"line..next.diff", "line..next.range-diff", "line.diff", "next.diff"}, slices.Sorted(maps.Keys(written)))
	for file, ends := range map[string][2]string{"line.diff": {"base", "line"}, "next.diff": {"main", "new"}, "line..next.diff": {"line", "new"}} {
		r.Git("read-tree", ends[0])
		r.Git("apply", "--cached", filepath.Join(out, file))
		assert.Equal(t, r.Git("rev-parse", ends[1]+"^{tree}"), r.Git("write-tree"), file)
	}
	assert.NotContains(t, written["next.diff"], "index ")
}
