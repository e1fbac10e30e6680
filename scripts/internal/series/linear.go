package series

import (
	"fmt"
	"slices"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/history"
)

// linear returns exactly base..tip as commits that each build on the last and end in tip's tree.
func (s *Session) linear(base git.Commit, tip string) ([]git.Commit, error) {
	if _, err := s.scratch.MergeBases(base.Hash, tip); err != nil {
		return nil, err
	}
	if descends, err := s.scratch.IsAncestor(base.Hash, tip); err != nil {
		return nil, err
	} else if !descends {
		return nil, fmt.Errorf("the base %s is not in the history of %s; `git merge-base` finds where a branch began", git.Short(base.Hash), git.Short(tip))
	}
	steps, err := s.scratch.Steps(base.Hash, tip, nil)
	if err != nil {
		return nil, err
	}
	// Where the base itself was merged in, all up to that merge is one step.
	for len(steps) > 0 && steps[0].Parent() != base.Hash {
		if merged, err := s.scratch.IsAncestor(base.Hash, steps[0].Hash); err != nil {
			return nil, err
		} else if merged {
			break
		}
		steps = steps[1:]
	}

	var commits []git.Commit
	previous := base
	for _, step := range steps {
		parts := []git.Commit{step}
		if len(step.Parents) > 1 {
			if parts, err = s.unmerge(previous, step); err != nil {
				return nil, err
			}
		} else if step.Tree == previous.Tree {
			s.Warn(fmt.Sprintf("%s changes nothing and is left out", git.Short(step.Hash)))
			parts = nil
		}
		commits, previous = append(commits, parts...), step
	}
	return commits, nil
}

// unmerge replays the commits that a merge brings. What they do not account for, such as the
// merge's own edits or a resolved conflict, becomes one more commit.
func (s *Session) unmerge(tip, merge git.Commit) (commits []git.Commit, err error) {
	inner, err := s.scratch.Log("--topo-order", "--no-merges", merge.Hash, "^"+tip.Hash, "--")
	if err != nil {
		return nil, err
	}
	for _, commit := range slices.DeleteFunc(inner, func(c git.Commit) bool { return c.Parent() == "" }) {
		merged, err := s.scratch.Pick(tip.Tree, commit)
		if err != nil {
			return nil, err
		}
		if merged.Clean && merged.Tree != tip.Tree {
			if tip, err = s.scratch.Write(commit, merged.Tree, tip.Hash, ""); err != nil {
				return nil, err
			}
			commits = append(commits, tip)
		}
	}
	if tip.Tree == merge.Tree {
		return commits, nil
	}
	rest, err := s.scratch.Write(titled(merge), merge.Tree, tip.Hash, "")
	return append(commits, rest), err
}

// titled gives a pull request's merge the message that its squash would have had.
func titled(commit git.Commit) git.Commit {
	if change := history.Name(commit); change.PR != 0 && len(commit.Parents) > 1 {
		commit.Subject, commit.Body = fmt.Sprintf("%s (#%d)", change.Title, change.PR), ""
	}
	return commit
}
