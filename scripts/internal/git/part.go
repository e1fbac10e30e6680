package git

import (
	"fmt"
	"slices"
	"strings"
)

// Narrow returns the commit with its change limited to some files, and whether any of it is left.
// The commit keeps its hash and its message.
func (s *Scratch) Narrow(commit Commit, keep func(path string) bool) (_ Commit, changes bool, err error) {
	lists, err := s.Files([]Commit{commit}, nil, false)
	if err != nil {
		return commit, false, err
	}
	kept := slices.DeleteFunc(slices.Clone(lists[0]), func(file File) bool { return !keep(file.Path) })
	if len(kept) == 0 || len(kept) == len(lists[0]) || commit.Parent() == "" {
		return commit, len(kept) > 0, nil
	}
	var deleted, written strings.Builder
	for _, file := range kept {
		if file.Blob == "" {
			fmt.Fprintf(&deleted, "0 %s\t%s\x00", file.OldBlob, file.Path)
		} else {
			fmt.Fprintf(&written, "%s %s\t%s\x00", file.Mode, file.Blob, file.Path)
		}
	}
	parent := commit.Content().Parent()
	tree, err := s.withEntries(parent, deleted.String()+written.String())
	if err != nil {
		return commit, false, err
	}
	part, err := s.Write(commit, tree, parent, "")
	commit.standIn = &part
	return commit, true, err
}

// ChangeFrom returns the commit with its change counted from a tree, and not from its first parent.
func (s *Scratch) ChangeFrom(tree string, commit Commit) (Commit, error) {
	rest, err := s.commitPair(tree, commit.Tree)
	commit.standIn = &rest
	return commit, err
}

// RangeDiff returns how the messages and diffs of two commits differ, as git range-diff shows it.
// Unless paired is set, it returns "" for commits that git does not take for versions of one patch.
func (s *Scratch) RangeDiff(old, now Commit, paired bool) (string, error) {
	args := []string{"range-diff", "--no-color", "--no-notes", old.Content().Hash + "^!", now.Content().Hash + "^!"}
	if paired {
		args = slices.Insert(args, 1, "--creation-factor=10000")
	}
	output, err := s.pipe("", args...)
	// The first line only names the two commits.
	if _, diff, _ := strings.Cut(output, "\n"); strings.HasPrefix(diff, "    ") {
		return diff, err
	}
	return "", err
}

// Marked returns the files that have conflict markers in a tree, and had none in another.
func (s *Scratch) Marked(since, tree string) ([]string, error) {
	marked, err := s.run("diff-tree", "-r", "--name-only", "-z", conflictMarkers, since, tree)
	return splitNUL(marked), err
}
