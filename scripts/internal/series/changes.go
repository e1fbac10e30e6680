package series

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/history"
	"tideline.internal/scripts/internal/review"
)

// changesToPick returns the commits that the names and the verdicts ask for, in order.
func (s *Session) changesToPick(repo *git.Repo, names []string, options PickOptions) (hashes []string, err error) {
	commits, err := s.resolveChanges(repo, names, options.From)
	if err == nil && options.Verdicts != "" {
		commits, err = s.markedPick(repo, options.Verdicts, options.From)
	}
	if err != nil {
		return nil, err
	}
	touched, err := s.scratch.Files(commits, options.Paths, false)
	if err != nil {
		return nil, err
	}
	if len(commits) > 0 && len(options.Paths) > 0 && len(slices.Concat(touched...)) == 0 {
		return nil, fmt.Errorf("--path %s: none of the changes touches it; give it from the repository's root", strings.Join(options.Paths, ", "))
	}
	for _, commit := range commits {
		hashes = append(hashes, commit.Hash)
	}
	return hashes, nil
}

// markedPick returns the changes whose verdict is pick, in the order of their branch.
func (s *Session) markedPick(repo *git.Repo, file, from string) (commits []git.Commit, err error) {
	if _, err := os.Stat(file); err != nil {
		return nil, fmt.Errorf("--verdicts: %w", err)
	}
	verdicts, err := review.ReadVerdicts(file)
	if err != nil {
		return nil, err
	}
	depths := map[string]int{}
	for _, entry := range verdicts.All() {
		if entry.Verdict != "pick" {
			continue
		}
		found, err := s.resolveChanges(repo, []string{cmp.Or(entry.Commit, "#"+entry.PR)}, from)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		// Another entry for the same change may overrule this one.
		if commit := found[0]; depths[commit.Hash] == 0 && verdicts.Of(review.RefOf(history.Name(commit))).Verdict == "pick" {
			if depths[commit.Hash], err = s.scratch.Depth(commit.Hash); err != nil {
				return nil, err
			}
			commits = append(commits, commit)
		}
	}
	if len(commits) == 0 {
		s.Warn(file + " has no verdict that says pick")
	}
	slices.SortStableFunc(commits, func(a, b git.Commit) int { return depths[a.Hash] - depths[b.Hash] })
	return commits, nil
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
