package series

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"tideline.internal/scripts/internal/files"
	"tideline.internal/scripts/internal/git"
)

// A resolution is kept as the diff from the tree with conflict markers to the resolved tree. Unlike
// git rerere, that also holds the edits which the resolution made outside the markers.

func resolutionsOf(t *target, commit git.Commit) string {
	return filepath.Join(t.repo.StateDir(), "resolutions-v1", commit.Hash)
}

func (s *Session) recordResolution(t *target, commit git.Commit, resolved string) error {
	marked, err := s.scratch.PickWithMarkers(t.tip().Tree, commit)
	if err != nil {
		return err
	}
	diff, err := s.scratch.Patch(marked.Tree, resolved)
	if err != nil {
		return err
	}
	dir := resolutionsOf(t, commit)
	earlier, _ := os.ReadDir(dir)
	if err = os.MkdirAll(dir, 0o755); err == nil {
		err = files.Write(filepath.Join(dir, fmt.Sprintf("%04d.diff", len(earlier)+1)), diff)
	}
	if err != nil {
		s.Warn(fmt.Sprintf("the resolution cannot be kept for other targets: %v", err))
	}
	return nil
}

// reuseResolution returns the tree that the latest fitting resolution of the commit gives, or "".
// One fits if it applies, edits every file that conflicts, and leaves no markers.
func (s *Session) reuseResolution(t *target, commit git.Commit) (string, error) {
	dir := resolutionsOf(t, commit)
	recorded, _ := os.ReadDir(dir)
	if len(recorded) == 0 || t.options.NoReuse {
		return "", nil
	}
	marked, err := s.scratch.PickWithMarkers(t.tip().Tree, commit)
	if err != nil {
		return "", err
	}
	for _, entry := range slices.Backward(recorded) {
		diff, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return "", err
		}
		// The lines around a conflict may differ between targets, but for the nearest.
		tree, err := s.scratch.Apply(marked.Tree, string(diff), "-C1")
		if err != nil {
			continue
		}
		before, err := s.scratch.Blobs(marked.Tree, marked.Conflicts)
		if err != nil {
			return "", err
		}
		after, err := s.scratch.Blobs(tree, marked.Conflicts)
		if err != nil {
			return "", err
		}
		markers, err := s.scratch.Marked(t.tip().Tree, tree)
		if err != nil {
			return "", err
		}
		if len(markers) == 0 && !slices.ContainsFunc(marked.Conflicts, func(path string) bool { return before[path] == after[path] }) {
			return tree, nil
		}
	}
	return "", nil
}
