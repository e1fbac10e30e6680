package series

import (
	"fmt"
	"path/filepath"
	"slices"

	"tideline.internal/scripts/internal/git"
)

// rebaseState is a rebase that has stopped.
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

func rebaseDir(dir string) stopDir { return stopDir(filepath.Join(dir, ".rebase")) }

// Rebase moves a series to a new base, and stops at the first conflict.
func (s *Session) Rebase(dir, onto string, check bool) (*Rebased, error) {
	if err := checkNotStopped(dir); err != nil {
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
	if !rebaseDir(dir).stopped() {
		return nil, fmt.Errorf("no rebase of %s is under way", dir)
	}
	var state rebaseState
	if err := rebaseDir(dir).read(&state); err != nil {
		return nil, err
	}
	l, err := s.load(dir)
	if err != nil {
		return nil, err
	}
	if l.tip().Hash != state.Patched || len(state.Done) >= len(l.commits) {
		return nil, fmt.Errorf("%s has changed since its rebase began; --abort keeps it as it is now", dir)
	}
	work, err := s.reopen(rebaseDir(dir), state.Head, state.Onto)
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
		tree, err := resolvedTree(work, r.head.Hash, r.carrier.Patches[0].Parent())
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
	if !exists(string(rebaseDir(dir))) {
		return fmt.Errorf("no rebase of %s is under way", dir)
	}
	return rebaseDir(dir).forget()
}

func (r *rebaser) run(l *line, state rebaseState, check bool) (*Rebased, error) {
	report := &Rebased{Series: l.Dir, Base: l.base.Hash, Onto: state.Onto}
	for _, patch := range r.carrier.Patches[len(r.outcomes):] {
		outcome, err := r.carry(patch)
		if err != nil {
			return nil, err
		}
		if outcome.Result == Conflict {
			report.Patches, report.WorkTree = append(slices.Clone(r.outcomes), outcome), rebaseDir(l.Dir).workTree()
			return report, r.layOut(rebaseDir(l.Dir), conflict{r.head.Hash, state.Onto, patch.Hash, l.base.Hash}, func(laidOut bool) any {
				if state.Head, state.Done, state.Waiting = r.head.Hash, r.outcomes, nil; laidOut {
					state.Waiting = &outcome
				}
				return state
			})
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
	if err := rebaseDir(l.Dir).forget(); err != nil || !check {
		return report, err
	}
	// A clean merge does not mean that it builds.
	report.Problem, err = r.problemOf(l)
	return report, err
}
