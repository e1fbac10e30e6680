package history

import (
	"slices"

	"tideline.internal/scripts/internal/git"
)

const (
	// bulkBytes is the size above which a change, such as one that vendors a library, is not read whole.
	bulkBytes = 1 << 20
	// lineBytes is the usual length of a line. A file that is not read counts for as many lines as it may have.
	lineBytes = 40
)

// addHunksUnlessBulk reads the changes of two sides. Of a large change it reads only the files
// that the sides change in different ways, since a hash says all about the others.
func addHunksUnlessBulk(s *git.Scratch, a, b []*Change) error {
	type edit struct{ oldPath, oldBlob, blob string }
	edits := [2]map[string][]edit{{}, {}}
	var blobs []string
	for i, side := range [][]*Change{a, b} {
		for _, change := range side {
			for _, file := range change.Files {
				blobs = append(blobs, file.OldBlob, file.Blob)
				for _, path := range []string{file.OldPath, file.Path} {
					edits[i][path] = append(edits[i][path], edit{file.OldPath, file.OldBlob, file.Blob})
				}
			}
		}
	}
	sizes, err := s.Sizes(blobs)
	if err != nil {
		return err
	}
	contested := func(path string) bool {
		return edits[0][path] != nil && edits[1][path] != nil && !slices.Equal(edits[0][path], edits[1][path])
	}
	all, bulk := slices.Concat(a, b), map[string]bool{}
	for _, change := range all {
		var paths []string
		size := 0
		for _, file := range change.Files {
			if !contested(file.OldPath) && !contested(file.Path) {
				paths, size = append(paths, file.Path), size+max(sizes[file.OldBlob], sizes[file.Blob])
			}
		}
		for _, path := range paths {
			bulk[path] = bulk[path] || size > bulkBytes
		}
	}
	// A file is read for every change or for none, so that their lines can be compared.
	for _, change := range all {
		for i, file := range change.Files {
			if bulk[file.Path] {
				change.Files[i].Bulk = max(1, sizes[file.OldBlob], sizes[file.Blob])
			}
		}
	}
	return addHunks(s, all)
}
