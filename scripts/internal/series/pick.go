package series

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/history"
	"tideline.internal/scripts/internal/review"
)

// PickOptions modify Pick.
type PickOptions struct {
	// From is the branch on which pull request numbers are looked up.
	From              string
	DryRun            bool
	WithPrerequisites bool
}

// The results of a pick, beside Conflict.
const (
	Picked        = "picked"
	AlreadyPicked = "already-picked"
	Needs         = "needs"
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
}

// target is a pick under way.
type target struct {
	Target
	*line
	// branchTip is where a branch was, and "" for a series.
	branchTip string
}

// Pick puts changes on each target, which is a series' folder or else a branch. A change is a
// commit, a pull request's number, or a range A..B.
func (s *Session) Pick(changes, names []string, options PickOptions) ([]Target, error) {
	var targets []*target
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		t, err := s.openTarget(name)
		if err != nil {
			return nil, err
		}
		targets = append(targets, t)
	}
	// All is decided before anything is written, so that bad input changes nothing.
	for _, t := range targets {
		commits, err := s.resolveChanges(t.repo, changes, options.From)
		for _, commit := range commits {
			if err == nil && !t.Failed {
				err = s.pickOne(t, commit, options.WithPrerequisites)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	var results []Target
	for _, t := range targets {
		if !options.DryRun && !t.Failed && slices.ContainsFunc(t.Changes, func(o PickOutcome) bool { return o.Result == Picked }) {
			if err := s.writeTarget(t); err != nil {
				return nil, err
			}
			t.Written = true
		}
		results = append(results, t.Target)
	}
	return results, nil
}

func (s *Session) openTarget(name string) (t *target, err error) {
	t = &target{Target: Target{Name: name, Changes: []PickOutcome{}}, line: &line{}}
	if Exists(name) {
		if err := checkNoRebase(name); err != nil {
			return nil, err
		}
		t.line, err = s.pinned(name)
		return t, err
	}
	if t.repo, err = s.open(cmp.Or(s.RepoDir, ".")); err != nil {
		return nil, err
	}
	if t.branchTip, err = t.repo.Branch(name); err != nil {
		return nil, err
	}
	if t.branchTip == "" {
		return nil, fmt.Errorf("%q is neither a series' folder nor a local branch of %s", name, t.repo.Dir)
	}
	t.base, err = s.scratch.Commit(t.branchTip)
	return t, err
}

func (s *Session) writeTarget(t *target) error {
	if t.branchTip == "" {
		_, err := s.save(t.Series, t.Pin, t.commits)
		return err
	}
	if err := s.scratch.Publish(t.repo, t.tip().Hash, t.branchTip); err != nil {
		return err
	}
	return t.repo.MoveBranch(t.Name, t.branchTip, t.tip().Hash)
}

// Up to six digits are a number; more are the start of a hash.
var pullRequestName = regexp.MustCompile(`^(#\d{1,9}|\d{1,6})$`)

func (s *Session) resolveChanges(repo *git.Repo, names []string, from string) (commits []git.Commit, err error) {
	for _, name := range names {
		var found []git.Commit
		if start, end, isRange := strings.Cut(name, ".."); isRange {
			start, startErr := repo.Resolve(start)
			end, endErr := repo.Resolve(end)
			if err = errors.Join(startErr, endErr); err == nil {
				found, err = s.scratch.Steps(start, end, nil)
			}
		} else if pullRequestName.MatchString(name) {
			found, err = s.pullRequest(repo, strings.TrimPrefix(name, "#"), from)
		} else if name, err = repo.Resolve(name); err == nil {
			found, err = s.scratch.Log("-1", name, "--")
		}
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("the range %s is empty", name)
		}
		commits = append(commits, found...)
	}
	return commits, nil
}

func (s *Session) pullRequest(repo *git.Repo, number, from string) ([]git.Commit, error) {
	tip, err := repo.Resolve(from)
	if err != nil {
		return nil, err
	}
	commits, err := s.scratch.Log("--first-parent", "--fixed-strings", "--grep="+number, tip, "--")
	commits = slices.DeleteFunc(commits, func(c git.Commit) bool { return strconv.Itoa(history.Name(c).PR) != number })
	switch {
	case err != nil:
	case len(commits) == 0:
		err = fmt.Errorf("pull request #%s is not on the first-parent line of %s; name its branch with --from, or give its commits", number, from)
	case len(commits) > 1:
		err = fmt.Errorf("both %s and %s are #%s; give the commit that you mean", git.Short(commits[0].Hash), git.Short(commits[1].Hash), number)
	}
	return commits, err
}

func (s *Session) pickOne(t *target, commit git.Commit, withPrerequisites bool) error {
	s.Progress(fmt.Sprintf("picking %s onto %s", git.Short(commit.Hash), t.Name))
	outcome, err := s.tryPick(t, commit)
	if err != nil {
		return err
	}
	if outcome.Result == Conflict {
		if outcome.Needs, err = review.Prerequisites(s.scratch, t.tip().Hash, commit); err != nil {
			return err
		}
	}
	if len(outcome.Needs) > 0 && withPrerequisites {
		for _, need := range append(outcome.Needs, outcome.Ref) {
			next, err := s.scratch.Commit(need.Commit)
			if err == nil && !t.Failed {
				err = s.pickOne(t, next, false)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if t.Failed = outcome.Result == Conflict; len(outcome.Needs) > 0 {
		outcome.Result = Needs
	}
	t.Changes = append(t.Changes, outcome)
	return nil
}

func (s *Session) tryPick(t *target, commit git.Commit) (PickOutcome, error) {
	tip, change := t.tip(), history.Name(commit)
	outcome := PickOutcome{Ref: review.RefOf(change), Result: AlreadyPicked}
	if has, err := s.scratch.IsAncestor(commit.Hash, tip.Hash); err != nil || has {
		outcome.Note = "it is in the target's history"
		return outcome, err
	}
	carrier, err := history.NewCarrier(s.scratch, []git.Commit{commit}, commit.Hash, tip.Hash)
	if err != nil {
		return outcome, err
	}
	carried, err := carrier.Carry(carrier.Patches[0], tip.Tree)
	switch outcome.Note = carried.Note; {
	case err != nil, carried.Present:
	case !carried.Clean:
		outcome.Result, outcome.Conflicts = Conflict, carried.Conflicts
	default:
		credited := []git.Commit{commit}
		if err := s.scratch.Credit(credited); err != nil {
			return outcome, err
		}
		like, committer := titled(credited[0]), ""
		like.Body = strings.TrimLeft(like.Body+"\n\n(cherry picked from commit "+commit.Hash+")", "\n")
		if t.branchTip != "" {
			committer = t.repo.Committer()
		}
		tip, err = s.scratch.Write(like, carried.Tree, tip.Hash, committer)
		outcome.Result, t.commits = Picked, append(t.commits, tip)
	}
	return outcome, err
}
