package render

import (
	"fmt"
	"strings"

	"tideline.internal/scripts/internal/review"
)

// numbered is a line of a diff with its numbers in the two versions. A number is 0 where the line is absent.
type numbered struct {
	Old, New    int
	Text, Cause string
	// First marks the first line of a run with one cause.
	First bool
	// oldAt and newAt count the lines before it.
	oldAt, newAt int
}

func number(hunk review.Hunk) (lines []numbered) {
	oldAt, newAt := hunk.OldAt, hunk.NewAt
	for _, run := range hunk.Runs {
		for i, text := range run.Lines {
			line := numbered{Text: text, Cause: run.Cause, First: i == 0, oldAt: oldAt, newAt: newAt}
			if text[0] == ' ' || text[0] == '-' {
				oldAt++
				line.Old = oldAt
			}
			if text[0] == ' ' || text[0] == '+' {
				newAt++
				line.New = newAt
			}
			lines = append(lines, line)
		}
	}
	return lines
}

// contextLines is how much context an excerpt has on each side.
const contextLines = 3

// excerpt cuts a file's diff down to the lines with a cause to keep, and their context. Its hunks
// end where another change's lines begin.
func excerpt(file review.FileDiff, keep func(cause string) bool) review.FileDiff {
	part := review.FileDiff{Path: file.Path, Kind: file.Kind}
	for _, fact := range file.Facts {
		if keep(fact.Cause) {
			part.Facts = append(part.Facts, fact)
		}
	}
	for _, hunk := range file.Hunks {
		lines := number(hunk)
		shown := make([]bool, len(lines)+1)
		for at, line := range lines {
			if line.Cause == "" || !keep(line.Cause) {
				continue
			}
			shown[at] = true
			for _, step := range []int{-1, 1} {
				for i, n := at+step, 0; n < contextLines && i >= 0 && i < len(lines) && lines[i].Cause == ""; i, n = i+step, n+1 {
					shown[i] = true
				}
			}
		}
		_, function, _ := strings.Cut(hunk.Header, " @@")
		start := 0
		for at := range shown {
			if !shown[at] {
				if start < at {
					part.Hunks = append(part.Hunks, hunkOf(lines[start:at], function))
				}
				start = at + 1
			}
		}
	}
	return part
}

func hunkOf(lines []numbered, function string) review.Hunk {
	hunk := review.Hunk{OldAt: lines[0].oldAt, NewAt: lines[0].newAt}
	var old, now int
	for i, line := range lines {
		old, now = old+min(1, line.Old), now+min(1, line.New)
		if i == 0 || line.First {
			hunk.Runs = append(hunk.Runs, review.Run{Cause: line.Cause})
		}
		run := &hunk.Runs[len(hunk.Runs)-1]
		run.Lines = append(run.Lines, line.Text)
	}
	// As in git, an empty range names the line before it.
	hunk.Header = fmt.Sprintf("@@ -%d,%d +%d,%d @@%s", hunk.OldAt+min(1, old), old, hunk.NewAt+min(1, now), now, function)
	return hunk
}

// drifts reports whether a change has drift that needs action. The verdict never says that it needs none.
func drifts(e *review.Entry) bool { return e.Status == review.PickedWithDrift && e.Verdict != "never" }
