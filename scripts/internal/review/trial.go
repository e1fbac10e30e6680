package review

import (
	"maps"
	"slices"

	"tideline.internal/scripts/internal/git"
)

// trial picks some changes, one after the other, onto FROM.
type trial struct {
	steps [][]git.File
	// blobs holds the files that the steps so far have changed.
	blobs     map[string]string
	conflicts []string
	// unknown means that the clone lacks a blob.
	unknown bool
}

func (t *trial) clean() bool { return len(t.conflicts) == 0 && !t.unknown }

// trials runs many trials side by side, file by file and with no work tree, so that the number
// of git processes depends on the longest trial and not on how many there are.
type trials struct {
	scratch *git.Scratch
	start   map[string]string
	merged  map[git.Versions]string
	absent  map[git.Versions]bool
}

func (m *trials) run(all []*trial) error {
	for {
		wanted := map[git.Versions]bool{}
		for _, t := range all {
			for len(t.steps) > 0 && t.clean() && m.step(t, wanted) {
				t.steps = t.steps[1:]
			}
		}
		if len(wanted) == 0 {
			return nil
		}
		results, err := m.scratch.MergeBlobs(slices.Collect(maps.Keys(wanted)))
		if err != nil {
			return err
		}
		maps.Copy(m.merged, results)
		for versions := range wanted {
			_, merged := results[versions]
			m.absent[versions] = !merged
		}
	}
}

// step takes the next step, or adds the merges that it waits for to wanted and returns false.
func (m *trials) step(t *trial, wanted map[git.Versions]bool) bool {
	next, waiting := map[string]string{}, false
	var conflicts []string
	for _, file := range t.steps[0] {
		ours, changed := t.blobs[file.OldPath]
		if !changed {
			ours = m.start[file.OldPath]
		}
		versions := git.Versions{Base: file.OldBlob, Ours: ours, Theirs: file.Blob}
		result, known := m.merged[versions]
		switch {
		case ours == file.OldBlob || ours == file.Blob:
			result = file.Blob
		case file.OldBlob == file.Blob && ours != "":
			result = ours
		case ours == "" || file.OldBlob == "" || file.Blob == "" || known && result == "" || file.Opaque && !file.Absent:
			conflicts = append(conflicts, file.Path)
		case m.absent[versions]:
			t.unknown = true
		case !known:
			wanted[versions], waiting = true, true
		}
		next[file.OldPath] = ""
		next[file.Path] = result
	}
	if waiting && !t.unknown {
		return false
	}
	if t.conflicts = conflicts; t.blobs == nil {
		t.blobs = map[string]string{}
	}
	maps.Copy(t.blobs, next)
	return true
}
