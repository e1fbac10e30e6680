package review

import (
	"slices"

	"tideline.internal/scripts/internal/history"
)

// SideBySide sets what a change does in a file beside what its counterparts do.
type SideBySide struct {
	// CounterpartPaths is empty if they leave the file out.
	Path             string
	CounterpartPaths []string
	Rows             []Row
}

// Row holds a line of the change, one of a counterpart, or both.
type Row struct {
	Original, Counterpart Line
	Same                  bool
}

// Line is an added or deleted line with its sign, and its number after or before its change.
type Line struct {
	Number int
	Text   string
}

func (r *reviewer) sideBySide(change *history.Change) (files []SideBySide) {
	for _, file := range change.Files {
		name, compared := r.comparison.File(file.Path), SideBySide{Path: file.Path}
		original, _ := r.changedLines(change, []string{name})
		var theirs []Line
		for _, link := range change.Links {
			lines, paths := r.changedLines(link.B, change.CounterpartFiles(name))
			theirs, compared.CounterpartPaths = append(theirs, lines...), append(compared.CounterpartPaths, paths...)
		}
		compared.Rows = align(original, theirs)
		if compared.CounterpartPaths = slices.Compact(compared.CounterpartPaths); len(compared.Rows) > 0 {
			files = append(files, compared)
		}
	}
	return files
}

// changedLines returns what a change adds and deletes in some files, and its own names for them.
func (r *reviewer) changedLines(change *history.Change, names []string) (lines []Line, paths []string) {
	for _, file := range change.Files {
		if !slices.Contains(names, r.comparison.File(file.Path)) {
			continue
		}
		paths = append(paths, file.Path)
		for _, hunk := range file.Hunks {
			at := map[byte]int{'-': hunk.OldAt, '+': hunk.NewAt}
			for _, text := range hunk.Lines {
				if at[text[0]]++; text[0] != '\\' {
					lines = append(lines, Line{at[text[0]], text})
				}
			}
		}
	}
	return lines, paths
}

// align puts equal lines in one row. Only a distinctive line may match one further on, since a brace would match anywhere.
func align(left, right []Line) (rows []Row) {
	places := map[string][]int{}
	for at, line := range right {
		text := history.StripSpace(line.Text)
		places[text] = append(places[text], at)
	}
	var doneLeft, doneRight int
	fill := func(toLeft, toRight int) {
		for doneLeft < toLeft || doneRight < toRight {
			var row Row
			if doneLeft < toLeft {
				row.Original, doneLeft = left[doneLeft], doneLeft+1
			}
			if doneRight < toRight {
				row.Counterpart, doneRight = right[doneRight], doneRight+1
			}
			row.Same = history.StripSpace(row.Original.Text) == history.StripSpace(row.Counterpart.Text)
			rows = append(rows, row)
		}
	}
	for at, line := range left {
		text := history.StripSpace(line.Text)
		if next, _ := slices.BinarySearch(places[text], doneRight); next < len(places[text]) && history.IsDistinctive(text[1:]) {
			fill(at, places[text][next])
			fill(at+1, places[text][next]+1)
		}
	}
	fill(len(left), len(right))
	return rows
}
