package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tideline.internal/scripts/internal/gittest"
	"tideline.internal/scripts/internal/review"
)

type (
	repo   = gittest.Repo
	change = gittest.Edit
)

var (
	put     = gittest.Put
	replace = gittest.Replace
)

const a, b, c = "p/a.go", "p/b.go", "p/c.go"

// lines returns so many lines that are unlike those of any other name.
func lines(name string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "%s%d(%.6x)\n", name, i, sha256.Sum256(fmt.Append(nil, name, i)))
	}
	return text.String()
}

// after inserts text after the line "mark N" of a file of newRepo.
func after(path string, mark int, text string) change {
	line := fmt.Sprintf("mark %02d\n", mark)
	return replace(path, line, line+text)
}

func add(path string, mark int, name string, count int) change {
	return after(path, mark, lines(name, count))
}
func drop(path, name string, count int) change { return replace(path, lines(name, count), "") }

// set edits the line "mark N".
func set(path string, mark int, text string) change {
	return replace(path, fmt.Sprintf("mark %02d\n", mark), text+"\n")
}

// newRepo has the branches main, old and base at one commit, with three files under p/ and one outside.
func newRepo(t testing.TB, edits ...change) *repo {
	r := gittest.New(t)
	var all []change
	for _, path := range []string{a, b, c, "go.mod"} {
		var text strings.Builder
		for mark := range 40 {
			fmt.Fprintf(&text, "mark %02d\n", mark)
			if mark%10 == 9 {
				text.WriteString(lines(filepath.Base(path)+fmt.Sprint(mark), 8))
			}
		}
		all = append(all, put(path, text.String()))
	}
	r.Commit("main", "Start", append(all, edits...)...)
	r.Branch("old", "main")
	r.Branch("base", "main")
	return r
}

// tool runs the command, checks its exit code, and returns all that it printed.
func tool(t testing.TB, want int, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	code := run(t.Context(), args, &stdout, &stderr)
	require.Equal(t, want, code, "series %v\n%s%s", args, &stdout, &stderr)
	if stdout.Len() == 0 {
		return stderr.String()
	}
	return stdout.String()
}

func decoded[T any](t testing.TB, want int, args ...string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(tool(t, want, append(args, "-o", "json")...)), &value))
	return value
}

func reviewOf(t testing.TB, r *repo, args ...string) review.Report {
	t.Helper()
	return decoded[review.Report](t, 0, append([]string{"review", "old", "main", "--repo", r.Dir(), "--path", "p"}, args...)...)
}

// name is a change's number, or its title if it has none.
func name(ref review.Ref) string {
	if ref.PR == nil {
		return ref.Title
	}
	return ref.Label
}

// newSeries makes a series of base..old.
func newSeries(t testing.TB, r *repo, args ...string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "line")
	tool(t, 0, append([]string{"init", dir, "--repo", r.Dir(), "--base", "base", "--tip", "old"}, args...)...)
	return dir
}

func read(t testing.TB, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func write(t testing.TB, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

// contents returns the files directly in a folder.
func contents(t testing.TB, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		if !entry.IsDir() {
			files[entry.Name()] = read(t, dir, entry.Name())
		}
	}
	return files
}

// patched returns a file of the tree that a series gives.
func patched(t testing.TB, dir, path string) string {
	t.Helper()
	tree := filepath.Join(t.TempDir(), "tree")
	tool(t, 0, "apply", dir, "--dir", tree)
	return read(t, tree, path)
}
