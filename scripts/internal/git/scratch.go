package git

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Scratch is a temporary bare repository that sees the objects of others and none of their settings.
type Scratch struct {
	runner
	format     string
	alternates []string
	shallow    []string
}

// NewScratch returns a scratch repository that borrows from repo. Close it when done.
func NewScratch(repo *Repo) (*Scratch, error) {
	dir, err := os.MkdirTemp("", "series-")
	if err != nil {
		return nil, err
	}
	s := &Scratch{runner: isolatedRunner(repo.ctx, dir), format: repo.format}
	if err = s.do("init", "--quiet", "--bare", "--template=", "--object-format="+s.format); err == nil {
		err = s.Borrow(repo)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close removes the repository.
func (s *Scratch) Close() { _ = os.RemoveAll(s.dir) }

// Borrow makes another repository's objects visible too.
func (s *Scratch) Borrow(repo *Repo) error {
	if !slices.Contains(s.alternates, repo.objects) {
		s.alternates, s.shallow = append(s.alternates, repo.objects), append(s.shallow, repo.shallow...)
	}
	return s.writeAlternates(s.dir)
}

// writeAlternates lets another git folder see what the scratch repository borrows.
func (s *Scratch) writeAlternates(gitDir string) error {
	if len(s.shallow) > 0 {
		if err := os.WriteFile(filepath.Join(gitDir, "shallow"), []byte(strings.Join(s.shallow, "\n")+"\n"), 0o644); err != nil {
			return err
		}
	}
	objects := filepath.Join(gitDir, "objects")
	others := slices.DeleteFunc(slices.Clone(s.alternates), func(alternate string) bool { return alternate == objects })
	return os.WriteFile(filepath.Join(objects, "info", "alternates"), []byte(strings.Join(others, "\n")+"\n"), 0o644)
}

// Publish copies the objects that were made here for a commit into repo.
func (s *Scratch) Publish(repo *Repo, commit, base string) error {
	return s.copyObjects(repo.runner, commit, base)
}

// copyObjects copies what an object needs beyond base, unless it is borrowed.
func (r runner) copyObjects(to runner, object, base string) error {
	pack, err := r.pipe(object+"\n^"+base+"\n", "pack-objects", "--quiet", "--revs", "--local", "--window=0", "--missing=allow-any", "--stdout")
	if err == nil {
		_, err = to.pipe(pack, "unpack-objects", "-q")
	}
	return err
}

// IsAncestor reports whether the first commit is the second or in its history.
func (s *Scratch) IsAncestor(ancestor, commit string) (bool, error) {
	return s.holds("merge-base", "--is-ancestor", ancestor, commit)
}

// MergeBases returns the best common ancestors, which may be none. It fails if a shallow clone
// hides a part of either side.
func (s *Scratch) MergeBases(a, b string) ([]string, error) {
	if len(s.shallow) > 0 {
		walked, err := s.Hashes(a + "..." + b)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(s.shallow, func(cut string) bool { return walked[cut] }); i >= 0 {
			return nil, fmt.Errorf("this is a shallow clone whose history is cut off at %s: run `git fetch --unshallow`", Short(s.shallow[i]))
		}
	}
	bases, err := s.run("merge-base", "--all", a, b)
	if exitCode(err) == 1 {
		err = nil
	}
	return slices.Sorted(strings.FieldsSeq(bases)), err
}

// Hashes returns the set of commits in a range.
func (s *Scratch) Hashes(revisions string) (map[string]bool, error) {
	list, err := s.run("rev-list", revisions)
	set := map[string]bool{}
	for hash := range strings.FieldsSeq(list) {
		set[hash] = true
	}
	return set, err
}

// Depth returns the length of a commit's first-parent line.
func (s *Scratch) Depth(commit string) (int, error) {
	count, err := s.run("rev-list", "--count", "--first-parent", commit)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(count)
}

// Lookup returns the hash of each object that exists, by its name: a hash or COMMIT:PATH.
func (s *Scratch) Lookup(names []string) (map[string]string, error) {
	return s.describe(names, "%(objectname)")
}

// Sizes returns the size in bytes of each object that exists.
func (s *Scratch) Sizes(names []string) (map[string]int, error) {
	found, err := s.describe(names, "%(objectsize)")
	sizes := map[string]int{}
	for name, size := range found {
		sizes[name], _ = strconv.Atoi(size)
	}
	return sizes, err
}

func (s *Scratch) describe(names []string, format string) (map[string]string, error) {
	found := map[string]string{}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" || strings.Contains(name, "\n") })
	if len(names) == 0 {
		return found, nil
	}
	answers, err := s.pipe(strings.Join(names, "\n")+"\n", "cat-file", "--buffer", "--batch-check="+format)
	for i, answer := range strings.Split(answers, "\n") {
		if i < len(names) && !strings.Contains(answer, " ") {
			found[names[i]] = answer
		}
	}
	return found, err
}

// Read returns the content of each object that exists, by its name: a hash or COMMIT:PATH.
func (s *Scratch) Read(names []string) (map[string]string, error) {
	contents := map[string]string{}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.Contains(name, "\n") })
	if len(names) == 0 {
		return contents, nil
	}
	rest, err := s.pipe(strings.Join(names, "\n")+"\n", "cat-file", "--buffer", "--batch=%(objectsize)")
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		var header string
		header, rest, _ = strings.Cut(rest, "\n")
		if size, err := strconv.Atoi(header); err == nil && size < len(rest) {
			contents[name], rest = rest[:size], rest[size+1:]
		}
	}
	return contents, nil
}

// Blobs returns the hash of every file under the paths. It reads no file.
func (s *Scratch) Blobs(tree string, paths []string) (map[string]string, error) {
	list, err := s.run(append([]string{"ls-tree", "-r", "-z", tree}, pathspecs(paths)...)...)
	blobs := map[string]string{}
	for _, entry := range splitNUL(list) {
		about, path, _ := strings.Cut(entry, "\t")
		blobs[path] = about[strings.LastIndexByte(about, ' ')+1:]
	}
	return blobs, err
}

// AbsentPath returns the first of the paths that none of the commits has, or "".
func (s *Scratch) AbsentPath(commits, paths []string) (string, error) {
	for _, path := range paths {
		found := false
		for i := 0; i < len(commits) && !found; i++ {
			blobs, err := s.Blobs(commits[i], []string{path})
			if found = len(blobs) > 0; err != nil {
				return "", err
			}
		}
		if !found {
			return path, nil
		}
	}
	return "", nil
}

// flatTrees writes trees whose files are named by their index. An empty hash is no file. With
// such trees, one git process can diff or merge any number of unrelated blobs.
func (s *Scratch) flatTrees(lists ...[]string) ([]string, error) {
	var input strings.Builder
	for _, blobs := range lists {
		for i, blob := range blobs {
			if blob != "" {
				fmt.Fprintf(&input, "100644 blob %s\t%d\n", blob, i)
			}
		}
		input.WriteString("\n")
	}
	trees, err := s.pipe(input.String(), "mktree", "--batch", "--missing")
	return strings.Fields(trees), err
}

// index is a temporary index that starts as a tree.
type index struct{ runner }

func (s *Scratch) newIndex(tree string) (index, error) {
	dir, err := os.MkdirTemp(s.dir, "index-")
	if err != nil {
		return index{}, err
	}
	i := index{runner{s.ctx, s.dir, append(slices.Clone(s.env), "GIT_INDEX_FILE="+filepath.Join(dir, "index"))}}
	return i, i.do("read-tree", tree)
}

func (i index) tree() (string, error) { return i.run("write-tree", "--missing-ok") }

// ApplyError is a well-formed diff that does not match the tree.
type ApplyError struct{ Detail string }

func (e *ApplyError) Error() string { return "it does not apply: " + e.Detail }

// Apply returns the tree that a diff makes of another. The options are git apply's.
func (s *Scratch) Apply(tree, diff string, options ...string) (string, error) {
	i, err := s.newIndex(tree)
	if err != nil {
		return "", err
	}
	if _, err = i.pipe(diff, append([]string{"apply", "--cached", "--whitespace=nowarn"}, options...)...); err == nil {
		return i.tree()
	}
	if _, damage := s.pipe(diff, "apply", "--numstat"); exitCode(damage) > 0 {
		return "", fmt.Errorf("it is damaged: %w", damage)
	}
	if exitCode(err) == 1 && !lacksObject(err) {
		_, detail, _ := strings.Cut(err.Error(), "error: ")
		return "", &ApplyError{Detail: strings.ReplaceAll(detail, "\nerror: ", "; ")}
	}
	return "", err
}
