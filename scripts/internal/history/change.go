// Package history names the changes of a branch, and finds the same change on another branch.
// A change is one step of the first-parent line; its content is its diff against that parent.
package history

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tideline.internal/scripts/internal/git"
)

// Change is a merged pull request, a squash or a direct commit.
type Change struct {
	git.Commit
	// PR is its own number, or 0.
	PR    int
	Title string
	// Files are those under the paths that were asked for, with hunks that have no context.
	Files []git.File
	// Order is its place on its side, oldest first.
	Order int
	// Links are set by Pair, strongest first.
	Links []*Link

	// sources are the pull requests and commits that its message says it picks.
	sourcePRs     []int
	sourceCommits []string
	content
}

// Label is "#123", or else the short hash.
func (c *Change) Label() string {
	if c.PR != 0 {
		return "#" + strconv.Itoa(c.PR)
	}
	return git.Short(c.Hash)
}

// Paths returns the files that the changes touch, under their old and new names.
func Paths(changes ...*Change) []string {
	var paths []string
	for _, change := range changes {
		for _, file := range change.Files {
			paths = append(paths, file.OldPath, file.Path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Side returns the changes that tip has and other lacks, and that touch the paths.
func Side(s *git.Scratch, other, tip string, paths []string) ([]*Change, error) {
	changes, err := listSide(s, other, tip, paths)
	if err != nil {
		return nil, err
	}
	return changes, addHunks(s, changes)
}

func listSide(s *git.Scratch, other, tip string, paths []string) ([]*Change, error) {
	commits, err := s.Steps(other, tip, paths)
	if err != nil {
		return nil, err
	}
	changes, err := List(s, commits, paths)
	if err != nil {
		return nil, err
	}
	changes = slices.DeleteFunc(changes, func(c *Change) bool { return len(c.Files) == 0 })
	return changes, addMergedSources(s, changes, other, tip)
}

// addMergedSources gives each merge the sources that the commits of its branch state.
func addMergedSources(s *git.Scratch, changes []*Change, other, tip string) error {
	if !slices.ContainsFunc(changes, func(c *Change) bool { return len(c.Parents) > 1 }) {
		return nil
	}
	merged, err := s.MergedCommits(other, tip)
	for _, change := range changes {
		for _, commit := range merged[change.Hash] {
			change.readSources(commit)
		}
	}
	return err
}

// List names the commits and lists the files that they change under the paths, without hunks.
func List(s *git.Scratch, commits []git.Commit, paths []string) ([]*Change, error) {
	files, err := s.Files(commits, paths, true)
	if err != nil {
		return nil, err
	}
	if err := s.Credit(commits); err != nil {
		return nil, err
	}
	changes := make([]*Change, len(commits))
	for i, commit := range commits {
		changes[i] = Name(commit)
		changes[i].Files, changes[i].Order = files[i], i
	}
	return changes, nil
}

func addHunks(s *git.Scratch, changes []*Change) error {
	var lists [][]git.File
	for _, change := range changes {
		lists = append(lists, change.Files)
	}
	return s.AddHunks(lists, 0)
}

var (
	githubMerge = regexp.MustCompile(`^Merge pull request #(\d+)\b`)
	azureMerge  = regexp.MustCompile(`^Merged PR (\d+): *(.*)`)
	gitlabMerge = regexp.MustCompile(`(?m)^See merge request \S*!(\d+)\s*$`)
	bracketed   = regexp.MustCompile(`\s*\(#(\d+)\)`)

	pickWord     = regexp.MustCompile(`(?i)cherry|back-?port|forward-?port|\bpick`)
	pickBranch   = regexp.MustCompile(`(?i)(?:cherry-?pick|backport)[-/_](?:of-|pr-)?(\d+)(?:[-/_\s]|$)`)
	anyNumber    = regexp.MustCompile(`(?:#|/pull/)(\d+)`)
	pullRequest  = regexp.MustCompile(`(?i)\bPR ?#?(\d+)`)
	commitHash   = regexp.MustCompile(`\b[0-9a-f]{7,64}\b`)
	titlePrefix  = regexp.MustCompile(`(?i)^(\s*(\[[^\]]*\]|(automated )?(cherry.?pick|backport)( of)?( #\d+)*:?))+`)
	issueClosing = regexp.MustCompile(`(?i)\b(fix(es|ed)?|close[sd]?|resolve[sd]?|issue):? #\d+`)
)

// Name reads a commit's number, title and stated sources from its message.
func Name(commit git.Commit) *Change {
	c := &Change{Commit: commit, Title: commit.Subject}
	bodyTitle, _, _ := strings.Cut(commit.Body, "\n")
	bodyTitle = cmp.Or(strings.TrimSpace(bodyTitle), commit.Subject)
	if m := githubMerge.FindStringSubmatch(commit.Subject); m != nil {
		c.PR, c.Title = number(m[1]), bodyTitle
	} else if m := azureMerge.FindStringSubmatch(commit.Subject); m != nil {
		c.PR, c.Title = number(m[1]), m[2]
	} else if m := gitlabMerge.FindStringSubmatch(commit.Body); m != nil && len(commit.Parents) > 1 {
		c.PR, c.Title = number(m[1]), bodyTitle
	} else if all := bracketed.FindAllStringSubmatchIndex(commit.Subject, -1); all != nil {
		// In `Revert "Fix (#5)"` the number belongs to the quoted change.
		if last := all[len(all)-1]; strings.Count(commit.Subject[:last[0]], `"`)%2 == 0 || last[1] == len(commit.Subject) {
			c.PR, c.Title = number(commit.Subject[last[2]:last[3]]), commit.Subject[:last[0]]+commit.Subject[last[1]:]
		}
	}

	c.addSources(bracketed, c.Title)
	c.readSources(commit)
	return c
}

func (c *Change) readSources(commit git.Commit) {
	for line := range strings.Lines(commit.Subject + "\n" + commit.Body) {
		c.addSources(pullRequest, line)
		if pickWord.MatchString(line) {
			c.addSources(pickBranch, line)
			c.addSources(anyNumber, issueClosing.ReplaceAllString(line, ""))
			c.sourceCommits = append(c.sourceCommits, commitHash.FindAllString(line, -1)...)
		}
	}
}

func (c *Change) addSources(pattern *regexp.Regexp, text string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		if n := number(match[1]); n != 0 && n != c.PR && !slices.Contains(c.sourcePRs, n) {
			c.sourcePRs = append(c.sourcePRs, n)
		}
	}
}

// number returns 0 for digits that are too many to be a pull request.
func number(digits string) int {
	n, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		return 0
	}
	return int(n)
}

// plainTitle is the title without what a backport adds to it.
func (c *Change) plainTitle() string {
	return strings.ToLower(strings.TrimSpace(bracketed.ReplaceAllString(titlePrefix.ReplaceAllString(c.Title, ""), "")))
}
