package git

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Merged is the outcome of a three-way merge. The tree is of use only if it is clean.
type Merged struct {
	Tree      string
	Clean     bool
	Conflicts []string
}

// Pick merges what a commit changes against its first parent into a tree.
func (s *Scratch) Pick(tree string, commit Commit) (Merged, error) {
	if commit = commit.Content(); commit.Parent() == "" {
		return Merged{}, fmt.Errorf("%s has no parent here: it is a root, or the edge of a shallow clone", Short(commit.Hash))
	}
	merged, err := s.mergeOnto(tree, commit.Parent(), commit.Hash)
	if !lacksObject(err) {
		return merged, err
	}
	base, err := s.Commit(commit.Parent())
	if err != nil {
		return Merged{}, err
	}
	return s.mergeAroundAbsentFiles(base.Tree, tree, commit.Tree)
}

// PickWithMarkers is Pick for a conflict. Its tree has conflict markers whose labels are always the same.
func (s *Scratch) PickWithMarkers(tree string, commit Commit) (Merged, error) {
	ours, err := s.Write(Commit{}, tree, commit.Content().Parent(), "")
	if err == nil {
		_, err = s.pipe(fmt.Sprintf("update refs/heads/ours %s\nupdate refs/heads/theirs %s\n", ours.Hash, commit.Content().Hash), "update-ref", "--stdin")
	}
	if err != nil {
		return Merged{}, err
	}
	return s.mergeTree("ours", "theirs", len(ours.Hash))
}

// Merge applies the difference between the trees base and theirs to the tree ours.
func (s *Scratch) Merge(base, ours, theirs string) (Merged, error) {
	commit, err := s.commitPair(base, theirs)
	if err != nil {
		return Merged{}, err
	}
	return s.Pick(ours, commit)
}

// MergeCommits merges two commits as git merge would.
func (s *Scratch) MergeCommits(ours, theirs string) (Merged, error) {
	return s.mergeTree(ours, theirs, len(ours))
}

func (s *Scratch) commitPair(parentTree, tree string) (Commit, error) {
	parent, err := s.Write(Commit{}, parentTree, "", "")
	if err != nil {
		return Commit{}, err
	}
	return s.Write(Commit{Subject: "theirs"}, tree, parent.Hash, "")
}

// mergeOnto makes base the merge base by giving the tree a commit on it, as git 2.39 has no
// option to name one.
func (s *Scratch) mergeOnto(tree, base, theirs string) (Merged, error) {
	ours, err := s.Write(Commit{Subject: "ours"}, tree, base, "")
	if err != nil {
		return Merged{}, err
	}
	return s.mergeTree(ours.Hash, theirs, len(ours.Hash))
}

func (s *Scratch) mergeTree(ours, theirs string, hashLength int) (Merged, error) {
	output, err := s.pipe("", "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs)
	fields := splitNUL(output)
	// Some failures exit with 1 too, but only a conflict prints a tree.
	if len(fields) == 0 || len(fields[0]) != hashLength || err != nil && (exitCode(err) != 1 || lacksObject(err)) {
		if err == nil {
			err = fmt.Errorf("git merge-tree printed %q", output)
		}
		return Merged{}, err
	}
	return Merged{Tree: fields[0], Clean: err == nil, Conflicts: fields[1:]}, nil
}

// mergeAroundAbsentFiles keeps git's search for renames away from files that the clone lacks,
// by pretending that the new ones among them were there all along.
func (s *Scratch) mergeAroundAbsentFiles(base, ours, theirs string) (Merged, error) {
	mine, err := s.commitPair(base, ours)
	if err != nil {
		return Merged{}, err
	}
	commit, err := s.commitPair(base, theirs)
	if err != nil {
		return Merged{}, err
	}
	files, err := s.Files([]Commit{mine, commit}, nil, false)
	if err != nil {
		return Merged{}, err
	}
	theirPaths := map[string]bool{}
	for _, file := range files[1] {
		theirPaths[file.Path] = true
	}
	added := slices.DeleteFunc(files[0], func(file File) bool { return file.OldBlob != "" || theirPaths[file.Path] })
	var blobs []string
	for _, file := range added {
		blobs = append(blobs, file.Blob)
	}
	present, err := s.Lookup(blobs)
	if err != nil {
		return Merged{}, err
	}
	var entries strings.Builder
	for _, file := range added {
		if present[file.Blob] == "" {
			fmt.Fprintf(&entries, "%s %s\t%s\x00", file.Mode, file.Blob, file.Path)
		}
	}
	for _, tree := range []*string{&base, &theirs} {
		if *tree, err = s.withEntries(*tree, entries.String()); err != nil {
			return Merged{}, err
		}
	}
	if commit, err = s.commitPair(base, theirs); err != nil {
		return Merged{}, err
	}
	return s.mergeOnto(ours, commit.Parent(), commit.Hash)
}

func (s *Scratch) withEntries(tree, entries string) (string, error) {
	i, err := s.newIndex(tree)
	if err != nil {
		return "", err
	}
	if _, err := i.pipe(entries, "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	return i.tree()
}

// Versions are three blobs of one file.
type Versions struct{ Base, Ours, Theirs string }

// MergeBlobs merges many files at once. It returns the merged blob of each, or "" for a
// conflict, and leaves out those for which the clone lacks a blob.
func (s *Scratch) MergeBlobs(files []Versions) (map[Versions]string, error) {
	var all, base, ours, theirs []string
	for _, file := range files {
		all = append(all, file.Base, file.Ours, file.Theirs)
	}
	present, err := s.Lookup(all)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if present[file.Base] != "" && present[file.Ours] != "" && present[file.Theirs] != "" {
			base, ours, theirs = append(base, file.Base), append(ours, file.Ours), append(theirs, file.Theirs)
		}
	}
	results := map[Versions]string{}
	if len(base) == 0 {
		return results, nil
	}
	trees, err := s.flatTrees(base, ours, theirs)
	if err != nil {
		return nil, err
	}
	merged, err := s.Merge(trees[0], trees[1], trees[2])
	if err != nil {
		return nil, err
	}
	blobs, err := s.Blobs(merged.Tree, nil)
	for _, name := range merged.Conflicts {
		delete(blobs, name)
	}
	for i := range base {
		results[Versions{base[i], ours[i], theirs[i]}] = blobs[strconv.Itoa(i)]
	}
	return results, err
}
