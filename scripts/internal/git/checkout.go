package git

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Checkout is a work tree with a repository of its own, which borrows the scratch repository's
// alternates' objects. Unlike a git worktree, it leaves no trace in them.
type Checkout struct {
	runner
	scratch *Scratch
	Dir     string
}

// Checkout creates a repository in dir, or opens one that an earlier call made.
func (s *Scratch) Checkout(dir string) (*Checkout, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	c := &Checkout{runner: isolatedRunner(s.ctx, dir), scratch: s, Dir: dir}
	if err := c.do("init", "--quiet", "--template=", "--object-format="+s.format); err != nil {
		return nil, err
	}
	// The user's own git commands must see the files as they were written.
	if err := c.do("config", "core.autocrlf", "false"); err != nil {
		return nil, err
	}
	return c, s.writeAlternates(filepath.Join(dir, ".git"))
}

// TempCheckout returns a checkout of a commit that goes with the scratch repository.
func (s *Scratch) TempCheckout(commit, base string) (*Checkout, error) {
	dir, err := os.MkdirTemp(s.dir, "tree-")
	if err != nil {
		return nil, err
	}
	c, err := s.Checkout(dir)
	if err != nil {
		return nil, err
	}
	return c, c.Switch(commit, base)
}

// Switch checks out a commit that descends from base, which an alternate has. It stops rather than
// overwrite an edit or an untracked file.
func (c *Checkout) Switch(commit, base string) error {
	if err := c.Receive(commit, base); err != nil {
		return err
	}
	if err := c.do("checkout", "--quiet", "--detach", commit); err != nil {
		return err
	}
	// git only warns about a file that it cannot read.
	missing, err := c.run("ls-files", "--deleted")
	if err == nil && missing != "" {
		first, _, _ := strings.Cut(missing, "\n")
		err = fmt.Errorf("this clone lacks the content of %s, and a checkout needs every file", first)
	}
	return err
}

// Discard undoes all edits to tracked files.
func (c *Checkout) Discard() error { return c.do("reset", "--quiet", "--hard") }

// StartPick leaves a commit's conflicts in the work tree and the index, as git cherry-pick does.
func (c *Checkout) StartPick(commit, base string) error {
	if err := c.Receive(commit, base); err != nil {
		return err
	}
	if err := c.do("cherry-pick", "--no-commit", commit); exitCode(err) != 1 || lacksObject(err) {
		return err
	}
	return nil
}

const conflictMarkers = "-G^(<{7}|>{7}) "

// Unresolved returns the files that are unmerged, edited or new but not added, or added with
// conflict markers that are new since a commit.
func (c *Checkout) Unresolved(since string) ([]string, error) {
	unstaged, err := c.run("diff", "--name-only", "-z")
	if err == nil && unstaged == "" {
		unstaged, err = c.run("ls-files", "--others", "--exclude-standard", "-z")
	}
	if err != nil || unstaged != "" {
		return splitNUL(unstaged), err
	}
	marked, err := c.run("diff", "--cached", "--name-only", "-z", conflictMarkers, since)
	return splitNUL(marked), err
}

// Staged returns the tree of the index, and copies it to the scratch repository. With all, every
// file that is not ignored is added first.
func (c *Checkout) Staged(all bool, base string) (string, error) {
	if all {
		if err := c.do("add", "--all"); err != nil {
			return "", err
		}
	}
	tree, err := c.run("write-tree")
	if err != nil {
		return "", err
	}
	return tree, c.Collect(tree, base+"^{tree}")
}

// Collect copies what was made here for a commit or a tree to the scratch repository.
func (c *Checkout) Collect(object, base string) error {
	return c.copyObjects(c.scratch.runner, object, base)
}

// Receive copies a commit from the scratch repository, and checks nothing out.
func (c *Checkout) Receive(commit, base string) error {
	return c.scratch.copyObjects(c.runner, commit, base)
}
