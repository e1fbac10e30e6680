package series

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/history"
	"tideline.internal/scripts/internal/review"
)

// PickOptions modify Pick. A stopped pick keeps those that it still needs.
type PickOptions struct {
	// From is the branch on which pull request numbers are looked up.
	From string `json:"-"`
	// Verdicts is a file that names the changes.
	Verdicts string `json:"-"`
	DryRun   bool   `json:"-"`
	// Paths limit each change to its part under them.
	Paths []string `json:"paths"`
	// With neither of these, a change that needs others is refused.
	WithPrerequisites    bool `json:"withPrerequisites"`
	WithoutPrerequisites bool `json:"withoutPrerequisites"`
	NoCheck              bool `json:"noCheck"`
	NoReuse              bool `json:"noReuse"`
}

// The results of a pick, beside Conflict.
const (
	Picked        = "picked"
	AlreadyPicked = "already-picked"
	Needs         = "needs"
	Skipped       = "skipped"
)

// PickOutcome is what a pick does to one change.
type PickOutcome struct {
	review.Ref
	Result    string       `json:"result"`
	Needs     []review.Ref `json:"needs,omitempty"`
	Conflicts []string     `json:"conflicts,omitempty"`
	Note      string       `json:"note,omitempty"`
}

// Target is a series or a branch, and what became of the changes there. It takes all or none.
type Target struct {
	Name    string        `json:"target"`
	Changes []PickOutcome `json:"changes"`
	Failed  bool          `json:"failed"`
	Written bool          `json:"written"`
	// WorkTree is where a conflict waits to be resolved. Queued means that the target's turn comes after that.
	WorkTree string `json:"workTree,omitempty"`
	Queued   bool   `json:"queued,omitempty"`
	// Problem is a regenerate or check command that failed once the series was written.
	Problem string `json:"problem,omitempty"`
}

// target is a pick under way.
type target struct {
	Target
	*line
	options PickOptions
	// start is the tip before the pick. For a branch, the line has no series.
	start string
	stop  stopDir
	// asked holds the commits to pick, and todo those that are left, with any prerequisites.
	asked, todo []string
	// resumed means that there is work of the user's to lose.
	resumed bool
}

// Pick puts changes on each target, which is a series' folder or else a branch. A change is a
// commit, a pull request's number, or a range A..B.
func (s *Session) Pick(changes, names []string, options PickOptions) ([]Target, error) {
	var targets []*target
	for _, name := range slices.Sorted(slices.Values(names)) {
		t, err := s.openTarget(name, options)
		if err == nil {
			err = t.checkNotStopped()
		}
		if err == nil {
			t.asked, err = s.changesToPick(t.repo, changes, options)
			t.todo = t.asked
		}
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(targets, func(other *target) bool { return absolute(string(other.stop)) == absolute(string(t.stop)) }) {
			targets = append(targets, t)
		}
	}
	return s.runPick(targets)
}

func (s *Session) openTarget(name string, options PickOptions) (t *target, err error) {
	t = &target{Target: Target{Name: name, Changes: []PickOutcome{}}, line: &line{}, options: options}
	if Exists(name) {
		if t.line, err = s.pinned(name); err != nil {
			return nil, err
		}
		t.start, t.stop = t.tip().Hash, pickDir(name)
		return t, nil
	}
	if t.repo, err = s.open(cmp.Or(s.RepoDir, ".")); err != nil {
		return nil, err
	}
	if t.start, err = t.repo.Branch(name); err != nil {
		return nil, err
	}
	if t.start == "" {
		return nil, fmt.Errorf("%q is neither a series' folder nor a local branch of %s", name, t.repo.Dir)
	}
	t.stop = branchPickDir(t.repo, name)
	t.base, err = s.scratch.Commit(t.start)
	return t, err
}

func (t *target) checkNotStopped() error {
	if t.Series != nil {
		return checkNotStopped(t.Dir)
	}
	return checkNoPick(t.stop, t.Name)
}

// runPick finishes each target that it can. It stops at the first that conflicts, and queues the others that do.
func (s *Session) runPick(targets []*target) (results []Target, err error) {
	// All is decided before anything is written, so that bad input changes nothing.
	for _, t := range targets {
		if err := s.pickAll(t); err != nil {
			return nil, err
		}
	}
	if !targets[0].options.DryRun {
		if err := s.writeTargets(targets); err != nil {
			return nil, err
		}
	}
	for _, t := range targets {
		// A clean merge does not mean that it builds.
		if t.Written && t.Series != nil && !t.options.NoCheck {
			if t.Problem, err = s.problemOf(t.line); err != nil {
				return nil, err
			}
			t.Failed = t.Problem != ""
		}
		results = append(results, t.Target)
	}
	return results, nil
}

func (s *Session) writeTargets(targets []*target) error {
	var conflicting []*target
	for _, t := range targets {
		if t.Failed && t.Changes[len(t.Changes)-1].Result == Conflict {
			conflicting = append(conflicting, t)
		} else if !t.Failed && t.tip().Hash != t.start {
			if err := s.writeTarget(t); err != nil {
				return err
			}
		}
	}
	if len(conflicting) > 0 {
		if err := s.stopPick(conflicting[0], conflicting[1:]); err != nil {
			return err
		}
	}
	if t := targets[0]; t.resumed && t.WorkTree == "" {
		return t.stop.forget()
	}
	return nil
}

func (s *Session) writeTarget(t *target) (err error) {
	if t.Written = true; t.Series != nil {
		t.line, err = s.save(t.Series, t.Pin, t.commits)
		return err
	}
	if err := s.scratch.Publish(t.repo, t.tip().Hash, t.start); err != nil {
		return err
	}
	return t.repo.MoveBranch(t.Name, t.start, t.tip().Hash)
}

// pickAll picks until a change fails, which then stays first in todo.
func (s *Session) pickAll(t *target) error {
	expanded := map[string]bool{}
	for len(t.todo) > 0 && !t.Failed {
		s.Progress(fmt.Sprintf("picking %s onto %s", git.Short(t.todo[0]), t.Name))
		commit, touches, err := s.nextChange(t)
		outcome := PickOutcome{Ref: review.RefOf(history.Name(commit)), Result: Skipped, Note: "it changes nothing under the path"}
		if err == nil && touches {
			outcome, err = s.tryPick(t, commit)
		}
		if err == nil && outcome.Result == Conflict && !expanded[commit.Hash] && !t.options.WithoutPrerequisites {
			outcome.Needs, err = review.Prerequisites(s.scratch, t.tip().Hash, commit, t.options.Paths)
		}
		switch {
		case err != nil:
			return err
		case len(outcome.Needs) > 0 && t.options.WithPrerequisites:
			expanded[commit.Hash] = true
			for _, need := range slices.Backward(outcome.Needs) {
				t.todo, expanded[need.Commit] = append([]string{need.Commit}, t.todo...), true
			}
			continue
		case outcome.Result != Conflict:
			t.todo = t.todo[1:]
		default:
			if t.Failed = true; len(outcome.Needs) > 0 && !t.resumed {
				outcome.Result = Needs
			}
		}
		t.Changes = append(t.Changes, outcome)
	}
	return nil
}

// nextChange returns the first commit of todo, narrowed to the paths, and whether it touches them.
func (s *Session) nextChange(t *target) (git.Commit, bool, error) {
	commit, err := s.scratch.Commit(t.todo[0])
	if err != nil || len(t.options.Paths) == 0 {
		return commit, true, err
	}
	return s.scratch.Narrow(commit, git.Under(t.options.Paths))
}

func (s *Session) tryPick(t *target, commit git.Commit) (PickOutcome, error) {
	tip := t.tip()
	outcome := PickOutcome{Ref: review.RefOf(history.Name(commit)), Result: AlreadyPicked}
	if has, err := s.scratch.IsAncestor(commit.Hash, tip.Hash); err != nil || has {
		outcome.Note = "it is in the target's history"
		return outcome, err
	}
	carrier, err := history.NewCarrier(s.scratch, []git.Commit{commit}, commit.Hash, tip.Hash)
	if err != nil {
		return outcome, err
	}
	carried, err := carrier.Carry(carrier.Patches[0], tip.Tree)
	if outcome.Note = carried.Note; err != nil || carried.Present {
		return outcome, err
	}
	tree := carried.Tree
	if !carried.Clean {
		if tree, err = s.reuseResolution(t, commit); err != nil || tree == "" {
			outcome.Result, outcome.Conflicts = Conflict, carried.Conflicts
			return outcome, err
		}
		outcome.Note = "an earlier resolution of its conflict in " + strings.Join(carried.Conflicts, ", ") + " is reused"
	}
	outcome.Result, err = s.commitPick(t, commit, tree)
	return outcome, err
}

// commitPick adds the tree to the target as a pick of the commit, unless that would change nothing.
func (s *Session) commitPick(t *target, commit git.Commit, tree string) (result string, err error) {
	if tree == t.tip().Tree {
		return Skipped, nil
	}
	credited := []git.Commit{commit}
	if err := s.scratch.Credit(credited); err != nil {
		return "", err
	}
	like, committer := titled(credited[0]), ""
	if commit.Content().Hash != commit.Hash {
		like.Body += "\n\nThis is only the part under " + strings.Join(t.options.Paths, ", ") + "."
	}
	like.Body = strings.TrimLeft(like.Body+"\n\n"+history.PickedFrom(commit.Hash), "\n")
	if t.Series == nil {
		committer = t.repo.Committer()
	}
	tip, err := s.scratch.Write(like, tree, t.tip().Hash, committer)
	t.commits = append(t.commits, tip)
	return Picked, err
}
