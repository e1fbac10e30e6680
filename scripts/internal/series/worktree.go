package series

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tideline.internal/scripts/internal/git"
)

// stopDir is the folder of a rebase or a pick that has stopped at a conflict. It holds the state,
// and a work tree. The series itself is not written until the end, so giving up loses nothing.
type stopDir string

func (d stopDir) statePath() string { return filepath.Join(string(d), "state.json") }
func (d stopDir) workTree() string  { return filepath.Join(string(d), "work") }
func (d stopDir) stopped() bool     { return exists(d.statePath()) }

func (d stopDir) read(state any) error {
	text, err := os.ReadFile(d.statePath())
	if err != nil {
		return err
	}
	var header struct{ Version int }
	if json.Unmarshal(text, &header) != nil || header.Version != 1 || json.Unmarshal(text, state) != nil {
		return fmt.Errorf("%s is damaged or from another version; --abort starts over", d.statePath())
	}
	return nil
}

// forget removes the state first, since the rest means nothing without it.
func (d stopDir) forget() error {
	return errors.Join(os.RemoveAll(d.statePath()), os.RemoveAll(string(d)))
}

// checkNotStopped refuses to change a series on which a rebase or a pick is waiting.
func checkNotStopped(dir string) error {
	if rebaseDir(dir).stopped() {
		return fmt.Errorf("a rebase of %s is unfinished: use `series rebase %s` with --continue, --skip or --abort", dir, dir)
	}
	return checkNoPick(pickDir(dir), dir)
}

// conflict is a commit that does not merge into head. The upstream has the commits that head and it build on.
type conflict struct{ head, headBase, commit, commitBase string }

// layOut puts a conflict in the work tree. It saves the state before it touches the tree, which may
// hold the only copy of the last resolution, and again once the conflict is there to be resolved.
func (s *Session) layOut(dir stopDir, c conflict, state func(laidOut bool) any) error {
	resumed := dir.stopped()
	if !resumed {
		if err := dir.forget(); err != nil {
			return err
		}
	}
	work, err := s.scratch.Checkout(dir.workTree())
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(string(dir), ".gitignore"), []byte("*\n"), 0o644); err != nil {
		return err
	}
	if err := work.Receive(c.head, c.headBase); err != nil {
		return err
	}
	if err := writeJSON(dir.statePath(), state(false)); err != nil {
		return err
	}
	if resumed {
		err = work.Discard()
	}
	if err == nil {
		err = work.Switch(c.head, c.headBase)
	}
	if err == nil {
		err = work.StartPick(c.commit, c.commitBase)
	}
	if err != nil {
		return err
	}
	return writeJSON(dir.statePath(), state(true))
}

// reopen returns the work tree, and makes the commits that were made before the stop known again.
func (s *Session) reopen(dir stopDir, head, base string) (*git.Checkout, error) {
	work, err := s.scratch.Checkout(dir.workTree())
	if err != nil {
		return nil, err
	}
	return work, work.Collect(head, base)
}

// resolvedTree returns what the user has made of a conflict on top of head.
func resolvedTree(work *git.Checkout, head, base string) (string, error) {
	unresolved, err := work.Unresolved(head)
	if err != nil {
		return "", err
	}
	if len(unresolved) > 0 {
		return "", fmt.Errorf("in %s, resolve and `git add` %s; remove a file that is not wanted", work.Dir, strings.Join(slices.Compact(unresolved), ", "))
	}
	return work.Staged(false, base)
}
