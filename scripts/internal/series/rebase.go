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

// rebaseState is a rebase that has stopped. The series itself is not written until the last
// patch has moved, so giving up loses nothing.
type rebaseState struct {
	Version int    `json:"version"`
	Ref     string `json:"ref"`
	Onto    string `json:"onto"`
	// Patched identifies the series that is being moved.
	Patched string    `json:"patched"`
	Head    string    `json:"head"`
	Done    []Outcome `json:"done"`
	// Waiting is the next patch, once its conflict is laid out in the work tree.
	Waiting *Outcome `json:"waiting"`
}

func rebaseDir(dir string) string { return filepath.Join(dir, ".rebase") }
func statePath(dir string) string { return filepath.Join(rebaseDir(dir), "state.json") }
func workTree(dir string) string  { return filepath.Join(rebaseDir(dir), "work") }

func checkNoRebase(dir string) error {
	if exists(statePath(dir)) {
		return fmt.Errorf("a rebase of %s is unfinished: use `series rebase %s` with --continue, --skip or --abort", dir, dir)
	}
	return nil
}

// Rebase moves a series to a new base, and stops at the first conflict.
func (s *Session) Rebase(dir, onto string, check bool) (*Rebased, error) {
	if err := checkNoRebase(dir); err != nil {
		return nil, err
	}
	l, err := s.load(dir)
	if err != nil {
		return nil, err
	}
	pin, err := pinTo(l.Pin, l.repo, onto)
	if err != nil {
		return nil, err
	}
	r, err := s.newRebaser(l, pin.Commit, pin.Commit)
	if err != nil {
		return nil, err
	}
	return r.run(l, rebaseState{Version: 1, Ref: pin.Ref, Onto: pin.Commit, Patched: l.tip().Hash}, check)
}

// Resume goes on with a stopped rebase: with the resolved patch, or with skip, without it.
func (s *Session) Resume(dir string, skip, check bool) (*Rebased, error) {
	var state rebaseState
	text, err := os.ReadFile(statePath(dir))
	if err != nil {
		return nil, fmt.Errorf("no rebase of %s is under way", dir)
	}
	if err := json.Unmarshal(text, &state); err != nil || state.Version != 1 {
		return nil, fmt.Errorf("%s is damaged or from another version; --abort starts over", statePath(dir))
	}
	l, err := s.load(dir)
	if err != nil {
		return nil, err
	}
	if l.tip().Hash != state.Patched || len(state.Done) >= len(l.commits) {
		return nil, fmt.Errorf("%s has changed since its rebase began; --abort keeps it as it is now", dir)
	}
	work, err := s.scratch.Checkout(workTree(dir))
	if err == nil {
		err = work.Collect(state.Head, state.Onto)
	}
	if err != nil {
		return nil, err
	}
	r, err := s.newRebaser(l, state.Onto, state.Head)
	if err != nil {
		return nil, err
	}
	// With nothing waiting, the last run was killed before it could show the conflict.
	if r.outcomes = state.Done; state.Waiting != nil {
		if err := r.takeResolution(work, *state.Waiting, skip); err != nil {
			return nil, err
		}
	}
	return r.run(l, state, check)
}

func (r *rebaser) takeResolution(work *git.Checkout, outcome Outcome, skip bool) error {
	if outcome.Detail = "skipped"; !skip {
		unresolved, err := work.Unresolved(r.head.Hash)
		if err != nil {
			return err
		}
		if len(unresolved) > 0 {
			return fmt.Errorf("in %s, resolve and `git add` %s", work.Dir, strings.Join(slices.Compact(unresolved), ", "))
		}
		tree, err := work.Staged(false, r.carrier.Patches[0].Parent())
		if outcome.Detail = "dropped"; err == nil && tree != r.head.Tree {
			outcome.Detail = "edited"
			r.head, err = r.scratch.Write(r.carrier.Patches[len(r.outcomes)].Commit, tree, r.head.Hash, "")
		}
		if err != nil {
			return err
		}
	}
	r.outcomes = append(r.outcomes, outcome)
	return nil
}

// Abort forgets a stopped rebase.
func Abort(dir string) error {
	if !exists(rebaseDir(dir)) {
		return fmt.Errorf("no rebase of %s is under way", dir)
	}
	return forgetRebase(dir)
}

// forgetRebase removes the state first, since the rest means nothing without it.
func forgetRebase(dir string) error {
	return errors.Join(os.RemoveAll(statePath(dir)), os.RemoveAll(rebaseDir(dir)))
}

func (r *rebaser) run(l *line, state rebaseState, check bool) (*Rebased, error) {
	report := &Rebased{Series: l.Dir, Base: l.base.Hash, Onto: state.Onto}
	for _, patch := range r.carrier.Patches[len(r.outcomes):] {
		outcome, err := r.carry(patch)
		if err != nil {
			return nil, err
		}
		if outcome.Result == Conflict {
			report.Patches, report.WorkTree = append(slices.Clone(r.outcomes), outcome), workTree(l.Dir)
			return report, r.stop(l, state, patch.Hash, outcome)
		}
		r.outcomes = append(r.outcomes, outcome)
	}
	report.Patches = r.outcomes

	commits, err := r.scratch.Steps(state.Onto, r.head.Hash, nil)
	if err != nil {
		return nil, err
	}
	pin := l.Pin
	pin.Ref, pin.Commit = state.Ref, state.Onto
	if l, err = r.save(l.Series, pin, commits); err != nil {
		return nil, err
	}
	if err := forgetRebase(l.Dir); err != nil || !check {
		return report, err
	}
	// A clean merge does not mean that it builds.
	report.Problem, err = r.problemOf(l)
	return report, err
}

// stop saves what has been done before it touches the work tree, which may hold the only copy
// of the last resolution.
func (r *rebaser) stop(l *line, state rebaseState, patch string, outcome Outcome) error {
	resumed := exists(statePath(l.Dir))
	if !resumed {
		if err := forgetRebase(l.Dir); err != nil {
			return err
		}
	}
	work, err := r.scratch.Checkout(workTree(l.Dir))
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(rebaseDir(l.Dir), ".gitignore"), []byte("*\n"), 0o644); err != nil {
		return err
	}
	if err := work.Receive(r.head.Hash, state.Onto); err != nil {
		return err
	}
	state.Head, state.Done, state.Waiting = r.head.Hash, r.outcomes, nil
	if err := writeJSON(statePath(l.Dir), state); err != nil {
		return err
	}
	if resumed {
		err = work.Discard()
	}
	if err == nil {
		err = work.Switch(r.head.Hash, state.Onto)
	}
	if err == nil {
		err = work.StartPick(patch, l.base.Hash)
	}
	if err != nil {
		return err
	}
	state.Waiting = &outcome
	return writeJSON(statePath(l.Dir), state)
}
