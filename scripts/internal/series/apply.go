package series

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"tideline.internal/scripts/internal/files"
	"tideline.internal/scripts/internal/git"
)

// ApplyOptions say where the patched tree goes. With neither place, it is only computed.
type ApplyOptions struct {
	Branch string
	Dir    string
	// Force lets Branch move although commits would drop out of it.
	Force        bool
	NoRegenerate bool
}

// Applied is the result of applying a series. One series always gives the same commit.
type Applied struct {
	Series  string `json:"series"`
	Base    string `json:"base"`
	Patches int    `json:"patches"`
	Commit  string `json:"commit"`
	Tree    string `json:"tree"`
	Branch  string `json:"branch,omitempty"`
	Dir     string `json:"dir,omitempty"`
}

// checkoutMark is kept in the .git of a folder that Apply made.
type checkoutMark struct {
	Version int `json:"version"`
	// Patched is the commit of the series' last patch.
	Patched string `json:"patched"`
	// Safe is a HEAD that holds nothing but the series, and Regenerate the command that made it.
	Safe       string  `json:"safe"`
	Regenerate *string `json:"regenerate"`
}

func markPath(dir string) string { return filepath.Join(dir, ".git", "series.json") }

func readMark(dir string) (mark checkoutMark, found bool) {
	text, err := os.ReadFile(markPath(dir))
	found = err == nil && json.Unmarshal(text, &mark) == nil && mark.Version == 1
	return mark, found
}

func (m checkoutMark) write(dir string) error {
	m.Version = 1
	return writeJSON(markPath(dir), m)
}

func writeJSON(path string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return files.Write(path, string(text))
}

// Apply applies a series to its pinned commit.
func (s *Session) Apply(dir string, options ApplyOptions) (*Applied, error) {
	l, err := s.pinned(dir)
	if err != nil {
		return nil, err
	}
	if options.NoRegenerate {
		l.Pin.Regenerate = ""
	}
	var tip git.Commit
	if options.Dir != "" {
		tip, err = s.applyToFolder(l, options.Dir)
	} else {
		tip, err = s.finish(l, false)
	}
	if err == nil && options.Branch != "" {
		err = s.applyToBranch(l, tip.Hash, options)
	}
	return &Applied{Series: dir, Base: l.base.Hash, Patches: len(l.Patches), Commit: tip.Hash, Tree: tip.Tree, Branch: options.Branch, Dir: options.Dir}, err
}

func (s *Session) applyToBranch(l *line, commit string, options ApplyOptions) error {
	old, err := l.repo.Branch(options.Branch)
	if err != nil {
		return err
	}
	if old != "" && !options.Force {
		if kept, err := s.scratch.IsAncestor(old, commit); err != nil {
			return err
		} else if !kept {
			return fmt.Errorf("branch %s has commits that the series does not give; export them first, or replace them with --force", options.Branch)
		}
	}
	if err := s.scratch.Publish(l.repo, commit, l.base.Hash); err != nil {
		return err
	}
	return l.repo.MoveBranch(options.Branch, old, commit)
}

func (s *Session) applyToFolder(l *line, dir string) (git.Commit, error) {
	dir = filepath.Clean(dir)
	if mark, ours := readMark(dir); ours {
		return s.updateFolder(l, dir, mark)
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return git.Commit{}, fmt.Errorf("%s is not empty, and was not made by apply", dir)
	}
	// The folder appears complete or not at all.
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return git.Commit{}, err
	}
	beside, err := os.MkdirTemp(filepath.Dir(dir), ".applying-")
	if err != nil {
		return git.Commit{}, err
	}
	defer func() { _ = os.RemoveAll(beside) }()
	partial := filepath.Join(beside, "tree")
	tip, err := s.checkOut(l, partial)
	if err != nil {
		return tip, err
	}
	if info, err := os.Lstat(dir); err == nil && info.IsDir() {
		_ = os.Remove(dir)
	}
	return tip, os.Rename(partial, dir)
}

func (s *Session) updateFolder(l *line, dir string, mark checkoutMark) (git.Commit, error) {
	// This mends the path to the borrowed objects, in case the upstream has moved.
	checkout, err := s.scratch.Checkout(dir)
	if err != nil {
		return git.Commit{}, err
	}
	repo, err := git.Open(s.ctx, dir)
	if err != nil {
		return git.Commit{}, err
	}
	head, err := repo.Resolve("HEAD")
	if err = errors.Join(err, repo.CheckCommitted(head)); err != nil {
		return git.Commit{}, err
	}
	if head != mark.Safe {
		return git.Commit{}, fmt.Errorf("%s has commits of its own; keep them with `series export %s --repo %s --tip HEAD`, or remove the folder", dir, l.Dir, dir)
	}
	if mark.Patched != l.tip().Hash || mark.Regenerate == nil || *mark.Regenerate != l.Pin.Regenerate {
		return s.checkOut(l, dir)
	}
	if err := checkout.Collect(head, l.base.Hash); err != nil {
		return git.Commit{}, err
	}
	return s.scratch.Commit(head)
}

func (s *Session) checkOut(l *line, dir string) (git.Commit, error) {
	tip, err := s.finish(l, false)
	if err != nil {
		return tip, err
	}
	checkout, err := s.scratch.Checkout(dir)
	if err == nil {
		err = checkout.Switch(tip.Hash, l.base.Hash)
	}
	if err != nil {
		return tip, err
	}
	return tip, checkoutMark{Patched: l.tip().Hash, Safe: tip.Hash, Regenerate: &l.Pin.Regenerate}.write(dir)
}

// Verified is the result of verifying one series. Problem is empty if all is well.
type Verified struct {
	Series  string `json:"series"`
	Result  string `json:"result"`
	Problem string `json:"problem,omitempty"`
}

// Verify checks a series' pin, applies it, and runs its commands. A series that cannot be read,
// or a failure of git, is an error and not a result.
func (s *Session) Verify(dir string, check bool) (Verified, error) {
	l, err := s.pinned(dir)
	if err == nil {
		_, err = s.finish(l, check)
	}
	_, mismatch := errors.AsType[*MismatchError](err)
	if _, failed := errors.AsType[*CommandError](err); failed || mismatch {
		return Verified{Series: dir, Result: "failed", Problem: err.Error()}, nil
	}
	return Verified{Series: dir, Result: "ok"}, err
}
