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
}

// PatchPair is a patch in either or both of two series.
type PatchPair struct {
	Subject string `json:"subject"`
	// Result is "unchanged", "context-moved", "edited", "only-in-from" or "only-in-to".
	Result string `json:"result"`
}

// WriteDiffs writes NAME.diff for each series against its base, and A..B.diff for each series
// against the one before it in the list.
func (s *Session) WriteDiffs(dirs []string, out string, regenerate bool) (diffs []Diff, err error) {
	var lines []*line
	var tips []git.Commit
	for _, dir := range dirs {
		l, err := s.pinned(dir)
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
	if err := os.MkdirAll(out, 0o755); err != nil {
		return nil, err
	}
	for i, l := range lines {
		diff := Diff{File: filepath.Join(out, l.Name+".diff"), From: l.base.Hash, To: l.Name}
		if err := s.writeDiff(&diff, l.base, tips[i]); err != nil {
			return nil, err
		}
		diffs = append(diffs, diff)
	}
	for i := 1; i < len(lines); i++ {
		from, to := lines[i-1], lines[i]
		diff := Diff{File: filepath.Join(out, from.Name+".."+to.Name+".diff"), From: from.Name, To: to.Name}
		if err := s.writeDiff(&diff, tips[i-1], tips[i]); err != nil {
			return nil, err
		}
		if diff.Patches, err = s.pairPatches(from, to); err != nil {
			return nil, err
		}
		diffs = append(diffs, diff)
	}
	return diffs, nil
}

func (s *Session) writeDiff(diff *Diff, from, to git.Commit) error {
	text, err := s.scratch.Patch(from.Tree, to.Tree)
	if err != nil {
		return err
	}
	changed, err := s.scratch.Files([]git.Commit{{Hash: to.Hash, Parents: []string{from.Hash}}}, nil, true)
	if err != nil {
		return err
	}
	diff.Files = []string{}
	for _, file := range changed[0] {
		diff.Files = append(diff.Files, file.Path)
	}
	return files.Write(diff.File, text)
}

// pairPatches goes by subject, which is all that a rewritten patch keeps, or else by an equal diff.
func (s *Session) pairPatches(from, to *line) (pairs []PatchPair, err error) {
	used := make([]bool, len(from.Patches))
	for i, patch := range to.Patches {
		pair := PatchPair{Subject: patch.Subject, Result: "only-in-to"}
		for j, old := range from.Patches {
			if !used[j] && (strings.EqualFold(old.Subject, patch.Subject) || old.Diff == patch.Diff) {
				if pair.Result, err = s.compare(from.commits[j], to.commits[i]); err != nil {
					return nil, err
				}
				used[j] = true
				break
			}
		}
		pairs = append(pairs, pair)
	}
	for j, old := range from.Patches {
		if !used[j] {
			pairs = append(pairs, PatchPair{Subject: old.Subject, Result: "only-in-from"})
		}
	}
	return pairs, nil
}
