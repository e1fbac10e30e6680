package git

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const submoduleMode = "160000"

// File is what happened to one file between two trees.
type File struct {
	// OldPath differs from Path only for a rename.
	OldPath, Path string
	// The mode and the blob are empty on the side where the file does not exist.
	OldMode, Mode string
	OldBlob, Blob string
	// Opaque is set for binary files, submodules, and files that the clone lacks (Absent).
	Opaque, Absent bool
	// Bulk, if set, is the size in bytes of a file that is compared by its hash, to save reading it.
	Bulk  int
	Hunks []Hunk
}

// Hunk is one run of changed lines, with context if that was asked for.
type Hunk struct {
	Header string
	// OldAt and NewAt count the lines before the hunk.
	OldAt, NewAt int
	// Lines start with a space, +, - or, for the note on a missing newline, a backslash.
	Lines []string
}

// Files lists what each commit changes under the paths against its first parent, without hunks.
// With renames off, it reads no file.
func (s *Scratch) Files(commits []Commit, paths []string, renames bool) ([][]File, error) {
	if len(commits) == 0 {
		return nil, nil
	}
	var input strings.Builder
	for _, commit := range commits {
		input.WriteString(strings.TrimSpace(commit.Content().Hash+" "+commit.Content().Parent()) + "\n")
	}
	list := func(detection string) (string, error) {
		return s.pipe(input.String(), append([]string{"diff-tree", "--stdin", "--always", "--root", "-r", "-z", "--raw", "-l1000", detection}, pathspecs(paths)...)...)
	}
	detection := "--no-renames"
	if renames {
		detection = "-M"
	}
	output, err := list(detection)
	if lacksObject(err) {
		// Only renames of unchanged files can be found without reading them.
		output, err = list("-M100%")
	}
	if err != nil {
		return nil, err
	}

	var all [][]File
	wanted := Under(paths)
	for fields := splitNUL(output); len(fields) > 0; {
		if fields[0][0] != ':' {
			all, fields = append(all, nil), fields[1:]
			continue
		}
		raw := strings.Fields(fields[0][1:])
		file := File{OldMode: unlessZero(raw[0]), Mode: unlessZero(raw[1]), OldBlob: unlessZero(raw[2]), Blob: unlessZero(raw[3]), OldPath: fields[1]}
		if raw[4][0] == 'R' {
			fields = fields[1:]
		}
		file.Path, fields = fields[1], fields[2:]
		if wanted(file.Path) || wanted(file.OldPath) {
			all[len(all)-1] = append(all[len(all)-1], file)
		}
	}
	if len(all) != len(commits) {
		return nil, fmt.Errorf("git diff-tree answered for %d of %d commits", len(all), len(commits))
	}
	return all, nil
}

func unlessZero(text string) string {
	if strings.Trim(text, "0") == "" {
		return ""
	}
	return text
}

// Diff returns the files that differ between two commits, with their hunks.
func (s *Scratch) Diff(from, to string, paths []string, context int) ([]File, error) {
	lists, err := s.Files([]Commit{{Hash: to, Parents: []string{from}}}, paths, true)
	if err != nil {
		return nil, err
	}
	return lists[0], s.AddHunks(lists, context)
}

// AddHunks fills in the hunks of the files. A file that the clone lacks is marked, not an error.
func (s *Scratch) AddHunks(lists [][]File, context int) error {
	var files []*File
	var blobs []string
	for _, list := range lists {
		for i := range list {
			if file := &list[i]; file.OldMode == submoduleMode || file.Mode == submoduleMode {
				file.Opaque = true
			} else if file.OldBlob != file.Blob && file.Bulk == 0 {
				files, blobs = append(files, file), append(blobs, file.OldBlob, file.Blob)
			}
		}
	}
	if len(files) == 0 {
		return nil
	}
	slices.Sort(blobs)
	present, err := s.Lookup(slices.Compact(blobs))
	if err != nil {
		return err
	}
	before, after := make([]string, len(files)), make([]string, len(files))
	for i, file := range files {
		if present[file.OldBlob] != file.OldBlob || present[file.Blob] != file.Blob {
			file.Opaque, file.Absent = true, true
		} else {
			before[i], after[i] = file.OldBlob, file.Blob
		}
	}
	trees, err := s.flatTrees(before, after)
	if err != nil {
		return err
	}
	diff, err := s.pipe("", "diff-tree", "-p", "--no-renames", "--full-index", "-U"+strconv.Itoa(context), trees[0], trees[1])
	if err == nil {
		parseHunks(diff, files)
	}
	return err
}

// parseHunks reads the diff of two flat trees. Every line of content has a prefix, so none can
// be taken for a header.
func parseHunks(diff string, files []*File) {
	var file *File
	for line := range strings.Lines(diff) {
		line = strings.TrimSuffix(line, "\n")
		switch {
		case strings.HasPrefix(line, "diff --git "):
			i, _ := strconv.Atoi(line[strings.LastIndexByte(line, '/')+1:])
			file = files[i]
		case strings.HasPrefix(line, "@@ "):
			ranges := strings.SplitN(line, " ", 4)
			file.Hunks = append(file.Hunks, Hunk{Header: line, OldAt: linesBefore(ranges[1]), NewAt: linesBefore(ranges[2])})
		case len(file.Hunks) > 0:
			hunk := &file.Hunks[len(file.Hunks)-1]
			hunk.Lines = append(hunk.Lines, line)
		case strings.HasPrefix(line, "Binary files "):
			file.Opaque = true
		}
	}
}

// linesBefore reads a range such as -12,3. An empty range names the line before it.
func linesBefore(span string) int {
	start, count, _ := strings.Cut(span[1:], ",")
	line, _ := strconv.Atoi(start)
	if count == "0" {
		return line
	}
	return line - 1
}

var textIndexLine = regexp.MustCompile(`^index [0-9a-f]+\.\.[0-9a-f]+( 100[0-7]{3})?\n$`)

// Patch returns a diff that git apply turns from one tree into the other. It leaves out the
// hashes of text files, which would change whenever the base does.
func (s *Scratch) Patch(from, to string, paths ...string) (string, error) {
	// A diff may have millions of lines, so it is neither gathered piecemeal nor given to a regular expression.
	output, err := os.CreateTemp(s.dir, "diff-")
	if err != nil {
		return "", err
	}
	defer func() { _, _ = output.Close(), os.Remove(output.Name()) }()
	args := []string{"diff-tree", "-p", "-M", "-l1000", "--binary", "--full-index", "--diff-algorithm=myers", "--indent-heuristic", "--output=" + output.Name(), from, to}
	if err := s.do(append(args, pathspecs(paths)...)...); err != nil {
		return "", err
	}
	info, err := output.Stat()
	if err != nil {
		return "", err
	}
	var diff strings.Builder
	diff.Grow(int(info.Size()))
	for reader := bufio.NewReader(output); err == nil; {
		var line string
		line, err = reader.ReadString('\n')
		if next, _ := reader.Peek(4); string(next) != "--- " || !textIndexLine.MatchString(line) {
			diff.WriteString(line)
		}
	}
	if !errors.Is(err, io.EOF) {
		return "", err
	}
	return diff.String(), nil
}
