// Package gittest generates small repositories for tests.
package gittest

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tideline.internal/scripts/internal/git"
)

// Repo is a bare repository. Commits are gathered, and written when Dir or Git is called.
type Repo struct {
	// Time is the next commit's, in Unix seconds. Each commit advances it.
	Time int64
	// Author is the next commit's, with the address.
	Author string

	t       testing.TB
	dir     string
	stream  strings.Builder
	commits map[string]commit
	marks   int
}

type commit struct {
	mark  int
	files Tree
}

// Tree is the files of a commit, by path.
type Tree map[string]File

// File has git's mode, such as 100644.
type File struct{ Mode, Text string }

// Edit changes a tree.
type Edit func(Tree)

// New returns an empty repository whose HEAD is main.
func New(t testing.TB) *Repo {
	r := &Repo{Time: 1700000000, Author: "Test <test@example.com>", t: t, dir: filepath.Join(t.TempDir(), "repo.git"), commits: map[string]commit{}}
	Run(t, "", "", "init", "--quiet", "--bare", "--template=", "--initial-branch=main", r.dir)
	return r
}

// Run runs git with none of the user's settings, and returns its trimmed output.
func Run(t testing.TB, dir, input string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	command.Dir, command.Stdin, command.Stderr = dir, strings.NewReader(input), &stderr
	command.Env = append(git.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	output, err := command.Output()
	require.NoError(t, err, "git %v: %s", args, &stderr)
	return strings.TrimSpace(string(output))
}

// Dir returns the repository's path.
func (r *Repo) Dir() string {
	if r.stream.Len() > 0 {
		marks := filepath.Join(r.dir, "marks")
		Run(r.t, r.dir, r.stream.String(), "fast-import", "--quiet", "--force", "--import-marks-if-exists="+marks, "--export-marks="+marks)
		r.stream.Reset()
	}
	return r.dir
}

// Git runs git in the repository.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	return Run(r.t, r.Dir(), "", args...)
}

// Clone returns the path of a clone with a work tree.
func (r *Repo) Clone(args ...string) string {
	dir := filepath.Join(r.t.TempDir(), "clone")
	r.Git(slices.Concat([]string{"clone", "--quiet"}, args, []string{"file://" + r.dir, dir})...)
	return dir
}

// Branch points a branch at another's tip.
func (r *Repo) Branch(name, from string) {
	r.commits[name] = r.commits[from]
	fmt.Fprintf(&r.stream, "reset refs/heads/%s\nfrom :%d\n\n", name, r.commits[from].mark)
}

// Commit adds a commit to a branch. On a new branch it is a root.
func (r *Repo) Commit(branch, message string, edits ...Edit) { r.Merge(branch, "", message, edits...) }

// Merge adds a commit with a second parent. Its tree is the branch's with the edits.
func (r *Repo) Merge(branch, other, message string, edits ...Edit) {
	parent, files := r.commits[branch], Tree{}
	maps.Copy(files, parent.files)
	for _, edit := range edits {
		edit(files)
	}
	r.marks, r.Time = r.marks+1, r.Time+60
	fmt.Fprintf(&r.stream, "commit refs/heads/%s\nmark :%d\ncommitter %s %d +0100\ndata %d\n%s\n", branch, r.marks, r.Author, r.Time, len(message)+1, message)
	if parent.mark != 0 {
		fmt.Fprintf(&r.stream, "from :%d\n", parent.mark)
	}
	if other != "" {
		fmt.Fprintf(&r.stream, "merge :%d\n", r.commits[other].mark)
	}
	for path := range parent.files {
		if _, kept := files[path]; !kept {
			fmt.Fprintf(&r.stream, "D %q\n", path)
		}
	}
	for path, file := range files {
		switch {
		case file == parent.files[path]:
		case file.Mode == "160000":
			fmt.Fprintf(&r.stream, "M 160000 %s %q\n", file.Text, path)
		default:
			fmt.Fprintf(&r.stream, "M %s inline %q\ndata %d\n%s\n", file.Mode, path, len(file.Text), file.Text)
		}
	}
	r.commits[branch] = commit{r.marks, files}
}

// PullRequest merges the edits into a branch as GitHub does, from a branch with one commit for each.
func (r *Repo) PullRequest(branch string, number int, head, title string, edits ...Edit) {
	side := fmt.Sprint("pr-", number)
	r.Branch(side, branch)
	for i, edit := range edits {
		r.Commit(side, fmt.Sprintf("step %d of %d", i+1, number), edit)
	}
	r.Merge(branch, side, fmt.Sprintf("Merge pull request #%d from fork/%s\n\n%s", number, head, title), edits...)
}

// Text returns a file of a branch as it was generated.
func (r *Repo) Text(branch, path string) string { return r.commits[branch].files[path].Text }

// DropBlob removes a file's content from the repository, as a partial clone would lack it.
func (r *Repo) DropBlob(revisionAndPath string) {
	hash := r.Git("rev-parse", revisionAndPath)
	// A small import is stored loose.
	require.NoError(r.t, os.Remove(filepath.Join(r.dir, "objects", hash[:2], hash[2:])))
}

// Put writes a file.
func Put(path, text string) Edit { return PutMode(path, "100644", text) }

// PutMode writes a file, a symbolic link (120000) or a submodule (160000).
func PutMode(path, mode, text string) Edit { return func(t Tree) { t[path] = File{mode, text} } }

// Replace replaces the first occurrence of a text, which must be there.
func Replace(path, old, now string) Edit {
	return func(t Tree) {
		if !strings.Contains(t[path].Text, old) {
			panic(fmt.Sprintf("%s lacks %q", path, old))
		}
		t[path] = File{t[path].Mode, strings.Replace(t[path].Text, old, now, 1)}
	}
}

// Remove deletes a file.
func Remove(path string) Edit { return func(t Tree) { delete(t, path) } }

// Move renames a file.
func Move(old, now string) Edit {
	return func(t Tree) {
		t[now] = t[old]
		delete(t, old)
	}
}
