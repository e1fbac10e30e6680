package review

import (
	"fmt"
	"slices"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/history"
)

// diffLine is a line of the diff under review.
type diffLine struct {
	text     string
	key      history.Key
	hunk     int
	suspects []*history.Change
	cause    *history.Change
}

func (l *diffLine) changed() bool { return l.text[0] == '+' || l.text[0] == '-' }

// use is a line as a change can account for it: with the sign that it has in the diff under review.
type use struct {
	key    history.Key
	change *history.Change
}

// indexText notes which changes can account for which text. What FROM's side deleted shows as
// added, so its signs are turned.
func (r *reviewer) indexText() {
	for _, change := range slices.Concat(r.from, r.to) {
		for _, file := range change.Files {
			for _, key := range r.comparison.Keys(file) {
				if r.inFrom[change] {
					key = key.Opposite()
				}
				if r.unused[use{key, change}]++; r.unused[use{key, change}] == 1 {
					r.byText[key] = append(r.byText[key], change)
				}
			}
		}
	}
	// What both halves of a pair do cancels out.
	for _, change := range r.to {
		for _, link := range change.Links {
			for _, file := range change.Files {
				for _, key := range r.comparison.Keys(file) {
					if own, theirs := (use{key, change}), (use{key.Opposite(), link.B}); r.unused[own] > 0 && r.unused[theirs] > 0 {
						r.unused[own]--
						r.unused[theirs]--
					}
				}
			}
		}
	}
}

// explain finds the cause of each line of a file. Position and text each get some lines wrong,
// so it takes the surest answers first.
func (r *reviewer) explain(file git.File) []*diffLine {
	lines := r.blameLines(file)
	inHunk := make([][]*history.Change, len(file.Hunks))
	assign := func(choose func(at int, line *diffLine) *history.Change) {
		for at, line := range lines {
			if !line.changed() || line.cause != nil {
				continue
			}
			if line.cause = choose(at, line); line.cause != nil {
				r.unused[use{line.key, line.cause}]--
				if !slices.Contains(inHunk[line.hunk], line.cause) {
					inHunk[line.hunk] = append(inHunk[line.hunk], line.cause)
				}
			}
		}
	}
	// Of the changes with this text to spare, one that is in the hunk already, or else the newest.
	byText := func(line *diffLine, anywhere bool, eligible func(*history.Change) bool) (newest *history.Change) {
		for _, change := range r.byText[line.key] {
			if r.unused[use{line.key, change}] <= 0 || !eligible(change) {
				continue
			}
			if slices.Contains(inHunk[line.hunk], change) {
				return change
			}
			if anywhere {
				newest = change
			}
		}
		return newest
	}
	standing := func(c *history.Change) bool { return r.alone(c) && !r.cancelled[c] }
	// The hunks in which each text is added or deleted.
	hunksOf := map[history.Key][]int{}
	for _, line := range lines {
		hunksOf[line.key] = append(hunksOf[line.key], line.hunk)
	}

	assign(func(_ int, line *diffLine) *history.Change { return first(line.suspects, standing) })
	assign(func(_ int, line *diffLine) *history.Change {
		return byText(line, r.comparison.Meaningful(line.key), standing)
	})
	assign(func(_ int, line *diffLine) *history.Change { return byText(line, len(line.suspects) == 0, standing) })
	// A line that both versions have shows only because the diff aligned them around another change.
	assign(func(at int, line *diffLine) *history.Change {
		if !slices.Contains(hunksOf[line.key.Opposite()], line.hunk) {
			return nil
		}
		return nearest(lines, at, func(other *diffLine) bool { return other.hunk == line.hunk })
	})
	// What remains of a pair is drift.
	anyChange := func(*history.Change) bool { return true }
	assign(func(_ int, line *diffLine) *history.Change {
		return first(line.suspects, func(c *history.Change) bool { return r.unused[use{line.key, c}] > 0 })
	})
	assign(func(_ int, line *diffLine) *history.Change { return byText(line, true, anyChange) })
	assign(func(_ int, line *diffLine) *history.Change { return first(line.suspects, anyChange) })
	assign(func(at int, line *diffLine) *history.Change {
		if len(hunksOf[line.key.Opposite()]) == 0 {
			return nil
		}
		return nearest(lines, at, func(*diffLine) bool { return true })
	})
	return lines
}

func (r *reviewer) blameLines(file git.File) (lines []*diffLine) {
	before, after := r.fromBlame.file(file.OldPath, file.OldBlob), r.toBlame.file(file.Path, file.Blob)
	for i, hunk := range file.Hunks {
		oldAt, newAt := hunk.OldAt, hunk.NewAt
		for _, text := range hunk.Lines {
			line := &diffLine{text: text, hunk: i}
			switch text[0] {
			case ' ':
				oldAt, newAt = oldAt+1, newAt+1
			case '-':
				line.key, line.suspects = r.comparison.Key(file.OldPath, text), r.fromBlame.line(before, oldAt).suspects(r.toBlame)
				oldAt++
			case '+':
				line.key, line.suspects = r.comparison.Key(file.Path, text), r.toBlame.line(after, newAt).suspects(r.fromBlame)
				newAt++
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func first(changes []*history.Change, eligible func(*history.Change) bool) *history.Change {
	if i := slices.IndexFunc(changes, eligible); i >= 0 {
		return changes[i]
	}
	return nil
}

// nearest returns the cause of the closest line that has one, within a stretch of eligible lines.
func nearest(lines []*diffLine, at int, eligible func(*diffLine) bool) *history.Change {
	for distance, inReach := 1, true; inReach; distance++ {
		inReach = false
		for _, i := range []int{at - distance, at + distance} {
			if i >= 0 && i < len(lines) && eligible(lines[i]) {
				if inReach = true; lines[i].cause != nil {
					return lines[i].cause
				}
			}
		}
	}
	return nil
}

// fact is a difference that is not a line, and a test for a change that makes such a difference.
type fact struct {
	text string
	in   func(git.File) bool
}

func facts(file git.File) (list []fact) {
	renamed := func(f git.File) bool { return f.OldPath != f.Path }
	newMode := func(f git.File) bool { return f.OldMode != f.Mode && f.OldMode != "" && f.Mode != "" }
	newContent := func(f git.File) bool { return f.OldBlob != f.Blob }
	if renamed(file) {
		// What this diff takes for a rename may have been a delete and an add.
		list = append(list, fact{"renamed from " + file.OldPath, func(f git.File) bool { return renamed(f) || f.OldBlob == "" || f.Blob == "" }})
	}
	if newMode(file) {
		list = append(list, fact{fmt.Sprintf("mode %s becomes %s", file.OldMode, file.Mode), func(f git.File) bool { return f.OldMode != f.Mode }})
	}
	switch {
	case file.Absent:
		list = append(list, fact{"content differs, and is not in this clone", newContent})
	case file.Opaque && newContent(file):
		list = append(list, fact{"binary file or submodule differs", newContent})
	case len(file.Hunks) == 0 && newContent(file):
		list = append(list, fact{"empty file added or deleted", newContent})
	}
	return list
}

// causeOf prefers the newest change that has no counterpart.
func (r *reviewer) causeOf(file git.File, f fact) (cause *history.Change) {
	for _, change := range slices.Concat(r.byPath[file.OldPath], r.byPath[file.Path]) {
		made := slices.ContainsFunc(change.Files, func(own git.File) bool {
			return (own.Path == file.Path || own.OldPath == file.Path || own.Path == file.OldPath) && f.in(own)
		})
		if made && (cause == nil || !r.alone(cause) || r.alone(change)) {
			cause = change
		}
	}
	return cause
}
