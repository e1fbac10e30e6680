package series

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tideline.internal/scripts/internal/files"
	"tideline.internal/scripts/internal/git"
)

// Diff is a file that git apply turns from one tree into another.
type Diff struct {
	File string `json:"file"`
	// From is a base commit or a series' name, and To is a series' name.
	From  string   `json:"from"`
	To    string   `json:"to"`
	Files []string `json:"files"`
	// Patches compares the patches of two series.
	Patches []PatchPair `json:"patches,omitempty"`
	// RangeDiff lists those patches, and shows how each edited one differs. It is also written to RangeDiffFile.
	RangeDiff     string `json:"rangeDiff,omitempty"`
	RangeDiffFile string `json:"rangeDiffFile,omitempty"`
}

// WriteDiffs writes NAME.diff for each series against its base, and A..B.diff and A..B.range-diff
// for each series against the one before it in the list. With paths, it keeps to them.
func (s *Session) WriteDiffs(dirs []string, out string, paths []string, regenerate bool) (diffs []Diff, err error) {
	var lines []*line
	var tips []git.Commit
	for _, dir := range dirs {
		l, err := s.pinnedOrStored(dir)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(lines, func(other *line) bool { return other.Name == l.Name }) {
			return nil, fmt.Errorf("two of the series are named %s, so their diffs would overwrite each other", l.Name)
		}
		if !regenerate {
			l.Pin.Regenerate = ""
		}
		tip, err := s.finish(l, false)
		if err != nil {
			return nil, err
		}
		lines, tips = append(lines, l), append(tips, tip)
	}
	var ends []string
	for i, l := range lines {
		ends = append(ends, tips[i].Hash, l.base.Hash)
	}
	if path, err := s.scratch.AbsentPath(ends, paths); err != nil {
		return nil, err
	} else if path != "" {
		return nil, fmt.Errorf("--path %s is in none of the series; give it from the repository's root", path)
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return nil, err
	}
	for i, l := range lines {
		diff := Diff{File: filepath.Join(out, l.Name+".diff"), From: l.base.Hash, To: l.Name}
		if err := s.writeDiff(&diff, l.base, tips[i], paths); err != nil {
			return nil, err
		}
		diffs = append(diffs, diff)
	}
	for i := 1; i < len(lines); i++ {
		from, to := lines[i-1], lines[i]
		diff := Diff{File: filepath.Join(out, from.Name+".."+to.Name+".diff"), From: from.Name, To: to.Name}
		if err := s.writeDiff(&diff, tips[i-1], tips[i], paths); err != nil {
			return nil, err
		}
		if diff.Patches, diff.RangeDiff, err = s.rangeDiff(from, to, paths); err != nil {
			return nil, err
		}
		diff.RangeDiffFile = strings.TrimSuffix(diff.File, "diff") + "range-diff"
		if err := files.Write(diff.RangeDiffFile, diff.RangeDiff); err != nil {
			return nil, err
		}
		diffs = append(diffs, diff)
	}
	return diffs, nil
}

func (s *Session) writeDiff(diff *Diff, from, to git.Commit, paths []string) error {
	text, err := s.scratch.Patch(from.Tree, to.Tree, paths...)
	if err != nil {
		return err
	}
	changed, err := s.scratch.Files([]git.Commit{{Hash: to.Hash, Parents: []string{from.Hash}}}, paths, true)
	if err != nil {
		return err
	}
	diff.Files = []string{}
	for _, file := range changed[0] {
		diff.Files = append(diff.Files, file.Path)
	}
	return files.Write(diff.File, text)
}
