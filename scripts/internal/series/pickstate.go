package series

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tideline.internal/scripts/internal/git"
)

// pickState is a pick that has stopped. It is kept with the target that has the conflict.
type pickState struct {
	Version int         `json:"version"`
	Options PickOptions `json:"options"`
	// Repo is the one that was named, if any, or that has the branches.
	Repo string `json:"repo"`
	// Targets holds the one that has stopped, and then those that are queued.
	Targets []targetState `json:"targets"`
	// Start identifies the stopped target as it was, and Head has the changes that are done.
	Start string        `json:"start"`
	Head  string        `json:"head"`
	Done  []PickOutcome `json:"done"`
	// Waiting is the next change, once its conflict is laid out in the work tree.
	Waiting *PickOutcome `json:"waiting"`
}

type targetState struct {
	// Dir leads from the folder of the state to a series, so that the checkout can move.
	Dir    string   `json:"dir,omitempty"`
	Branch string   `json:"branch,omitempty"`
	Todo   []string `json:"todo"`
}

func pickDir(dir string) stopDir { return stopDir(filepath.Join(dir, ".pick")) }

func branchPickDir(repo *git.Repo, branch string) stopDir {
	return stopDir(filepath.Join(repo.StateDir(), "picks", url.PathEscape(branch)))
}

func checkNoPick(stop stopDir, name string) error {
	if stop.stopped() {
		return fmt.Errorf("a pick onto %s is unfinished: use `series pick --onto %s` with --continue, --skip or --abort", name, name)
	}
	return nil
}

// stopPick lays out the conflict of one target. The queued ones start afresh when their turn comes.
func (s *Session) stopPick(t *target, queued []*target) error {
	last := len(t.Changes) - 1
	state := pickState{Version: 1, Options: t.options, Start: t.start, Head: t.tip().Hash, Done: t.Changes[:last]}
	for _, each := range append([]*target{t}, queued...) {
		entry := targetState{Todo: each.todo}
		if each.Queued = each != t; each.Queued {
			entry.Todo = each.asked
		}
		if each.Series == nil || s.RepoDir != "" {
			state.Repo = each.repo.Dir
		}
		if each.Series == nil {
			entry.Branch = each.Name
		} else {
			entry.Dir, _ = filepath.Rel(absolute(string(t.stop)), absolute(each.Dir))
		}
		state.Targets = append(state.Targets, entry)
	}
	commit, _, err := s.nextChange(t)
	if err != nil {
		return err
	}
	t.WorkTree = t.stop.workTree()
	return s.layOut(t.stop, conflict{t.tip().Hash, t.base.Hash, commit.Content().Hash, commit.Parent()}, func(laidOut bool) any {
		if laidOut {
			state.Waiting = &t.Changes[last]
		}
		return state
	})
}

// findPick returns the folder of the stopped pick onto one of the targets. With none, it looks
// at the work tree that it is in, at the branches, and at the series up to two levels below the current folder.
func (s *Session) findPick(names []string) (stopDir, error) {
	var places []stopDir
	repo, noRepo := git.Open(s.ctx, cmp.Or(s.RepoDir, "."))
	for _, name := range names {
		if places = append(places, pickDir(name)); noRepo == nil {
			places = append(places, branchPickDir(repo, name))
		}
	}
	if len(names) == 0 {
		for _, pattern := range []string{".pick", "*/.pick", "*/*/.pick"} {
			found, _ := filepath.Glob(pattern)
			for _, dir := range found {
				places = append(places, stopDir(dir))
			}
		}
		if noRepo == nil {
			if above := filepath.Dir(repo.Root()); filepath.Base(above) == ".pick" || filepath.Base(filepath.Dir(above)) == "picks" {
				places = append(places, stopDir(above))
			}
			branches, _ := os.ReadDir(string(branchPickDir(repo, "")))
			for _, branch := range branches {
				name, _ := url.PathUnescape(branch.Name())
				places = append(places, branchPickDir(repo, name))
			}
		}
	}
	switch places = slices.DeleteFunc(places, func(dir stopDir) bool { return !dir.stopped() }); len(places) {
	case 0:
		return "", errors.New("no pick is under way here; name the target that has the conflict with --onto")
	case 1:
		return places[0], nil
	}
	return "", fmt.Errorf("picks have stopped in both %s and %s; name one target with --onto", places[0], places[1])
}

// AbortPick forgets a stopped pick. The target that stopped and the queued ones are as they were.
func (s *Session) AbortPick(names []string) error {
	stop, err := s.findPick(names)
	if err != nil {
		return err
	}
	return stop.forget()
}

// ResumePick goes on with a stopped pick: with the resolved change, or with skip, without it on that target.
func (s *Session) ResumePick(names []string, skip, noCheck bool) ([]Target, error) {
	stop, err := s.findPick(names)
	if err != nil {
		return nil, err
	}
	var state pickState
	if err := stop.read(&state); err != nil {
		return nil, err
	}
	if len(state.Targets) == 0 || len(state.Targets[0].Todo) == 0 {
		return nil, fmt.Errorf("%s is damaged; --abort starts over", stop.statePath())
	}
	s.RepoDir, state.Options.NoCheck = cmp.Or(s.RepoDir, state.Repo), state.Options.NoCheck || noCheck
	var targets []*target
	for i, entry := range state.Targets {
		t, err := s.openTarget(cmp.Or(entry.Branch, filepath.Join(string(stop), entry.Dir)), state.Options)
		if err == nil && i > 0 {
			err = t.checkNotStopped()
		}
		if err != nil {
			return nil, err
		}
		t.asked, t.todo, targets = entry.Todo, entry.Todo, append(targets, t)
	}
	if err := s.resumeTarget(targets[0], state, skip); err != nil {
		return nil, err
	}
	return s.runPick(targets)
}

func (s *Session) resumeTarget(t *target, state pickState, skip bool) error {
	if t.start != state.Start {
		return fmt.Errorf("%s has changed since its pick began; --abort keeps it as it is now", t.Name)
	}
	work, err := s.reopen(t.stop, state.Head, t.base.Hash)
	if err != nil {
		return err
	}
	if t.commits, err = s.scratch.Steps(t.base.Hash, state.Head, nil); err != nil {
		return err
	}
	// With nothing waiting, the last run was killed before it could show the conflict.
	if t.resumed, t.Changes = true, append(t.Changes, state.Done...); state.Waiting == nil {
		return nil
	}
	outcome := PickOutcome{Ref: state.Waiting.Ref, Result: Skipped}
	if !skip {
		commit, _, err := s.nextChange(t)
		if err != nil {
			return err
		}
		tree, err := resolvedTree(work, state.Head, t.base.Hash)
		if err != nil {
			return err
		}
		if err := s.recordResolution(t, commit, tree); err != nil {
			return err
		}
		outcome.Note = "its conflict in " + strings.Join(state.Waiting.Conflicts, ", ") + " is resolved"
		if outcome.Result, err = s.commitPick(t, commit, tree); err != nil {
			return err
		}
	}
	t.todo, t.Changes = t.todo[1:], append(t.Changes, outcome)
	return nil
}
