package review

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/history"
)

func (r *reviewer) warnings(repo *git.Repo, report *Report, diff []git.File) (warnings []string, err error) {
	switch bases := len(report.MergeBases); {
	case bases == 0:
		warnings = append(warnings, "The two versions have no merge base, so there is no history to explain their diff by.")
	case bases > 1:
		warnings = append(warnings, fmt.Sprintf("There are %d merge bases. What any of them has counts as common to both sides.", bases))
	}
	absent := map[string]bool{}
	for _, change := range append(slices.Concat(r.from, r.to), &history.Change{Files: diff}) {
		for _, file := range change.Files {
			if file.Absent {
				absent[file.Path] = true
			}
		}
	}
	if names := slices.Sorted(maps.Keys(absent)); len(names) > 0 {
		warnings = append(warnings, fmt.Sprintf("This clone lacks versions of %d files, which are compared by hash only: %s.",
			len(names), strings.Join(names[:min(5, len(names))], ", ")))
	}
	for i, side := range [][]*history.Change{r.from, r.to} {
		if end := []End{r.From, r.To}[i]; len(report.MergeBases) == 0 || len(side) == 1 && len(side[0].Links) == 0 {
			source, err := r.copiedFrom(repo, end)
			if err != nil {
				return nil, err
			}
			if source != "" {
				warnings = append(warnings, fmt.Sprintf("Under the path, %s is a copy of %s with none of its history. Review against %s to see the changes.", end.Ref, source, source))
			}
		}
	}
	return warnings, nil
}

// copiedFrom returns a ref that has the same content as the end under the path, but not the
// commit that put it there.
func (r *reviewer) copiedFrom(repo *git.Repo, end End) (string, error) {
	if len(r.Paths) != 1 {
		return "", nil
	}
	names, hashes, err := repo.Refs()
	if err != nil {
		return "", err
	}
	objects := []string{end.Commit + ":" + r.Paths[0]}
	for _, hash := range hashes {
		objects = append(objects, hash+":"+r.Paths[0])
	}
	trees, err := r.scratch.Lookup(objects)
	if err != nil || trees[objects[0]] == "" {
		return "", err
	}
	last, err := r.scratch.Log("-1", end.Commit, "--", ":(literal)"+r.Paths[0])
	if err != nil || len(last) == 0 {
		return "", err
	}
	for i, name := range names {
		if trees[objects[i+1]] == trees[objects[0]] {
			if shares, err := r.scratch.IsAncestor(last[0].Hash, hashes[i]); err != nil || !shares {
				return name, err
			}
		}
	}
	return "", nil
}
