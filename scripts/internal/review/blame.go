package review

import (
	"slices"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/history"
)

// lineHistory says which changes wrote and deleted one line on one side.
type lineHistory struct {
	// origin wrote it. It is nil for a line that is older than the side, and then old is set.
	origin *history.Change
	old    oldLine
	// movers moved or realigned it, oldest first.
	movers    []*history.Change
	deletedBy *history.Change
}

// oldLine identifies a line that both sides may have started with.
type oldLine struct {
	blob string
	at   int
}

// tracked is a file as the changes so far have left it. Its length is never read, so lines from
// before the first change are added when they are first needed.
type tracked struct {
	lines []*lineHistory
	next  oldLine
	// creator made the file, gave it its name, or replaced it with no diff to follow.
	creator, rewriter *history.Change
}

// blame replays the changes of one side. One pass over their diffs tells both who wrote each
// line and who deleted each old one, which git blame would need two runs for each file to tell.
type blame struct {
	files map[string]*tracked
	old   map[oldLine]*lineHistory
	// builtOn holds the earlier changes whose lines a change edits or borders on.
	builtOn map[*history.Change][]*history.Change
}

func replay(side []*history.Change) *blame {
	b := &blame{files: map[string]*tracked{}, old: map[oldLine]*lineHistory{}, builtOn: map[*history.Change][]*history.Change{}}
	for _, change := range side {
		for _, file := range change.Files {
			t := b.file(file.OldPath, file.OldBlob)
			b.dependOn(change, t.creator, t.rewriter)
			delete(b.files, file.OldPath)
			switch {
			case file.Opaque:
				t = &tracked{rewriter: change}
			case len(file.Hunks) > 0:
				b.apply(change, t, file.Hunks)
			}
			if file.OldBlob == "" || file.Blob == "" || file.OldPath != file.Path {
				t.creator = change
			}
			b.files[file.Path] = t
		}
	}
	return b
}

// file returns the state of a path. blob is its content, in case no change has touched it.
func (b *blame) file(path, blob string) *tracked {
	if b.files[path] == nil {
		b.files[path] = &tracked{next: oldLine{blob: blob}}
	}
	return b.files[path]
}

// line returns a line by its index.
func (b *blame) line(t *tracked, at int) *lineHistory {
	for len(t.lines) <= at {
		l := &lineHistory{origin: t.rewriter}
		if t.rewriter == nil {
			l.old = t.next
			b.old[l.old] = l
		}
		t.lines = append(t.lines, l)
		t.next.at++
	}
	return t.lines[at]
}

func (b *blame) dependOn(change *history.Change, earlier ...*history.Change) {
	for _, other := range earlier {
		if other != nil && other != change && !slices.Contains(b.builtOn[change], other) {
			b.builtOn[change] = append(b.builtOn[change], other)
		}
	}
}

func (b *blame) apply(change *history.Change, t *tracked, hunks []git.Hunk) {
	// A line that is deleted and added again was moved or realigned. A brace would match
	// anywhere, so such a line counts only within its hunk.
	type spot struct {
		text string
		hunk int
	}
	spotOf := func(line string, hunk int) spot {
		text := history.StripSpace(line[1:])
		if history.IsDistinctive(text) {
			hunk = -1
		}
		return spot{text, hunk}
	}
	deleted := map[spot][]*lineHistory{}
	ends := make([]int, len(hunks))
	for i, hunk := range hunks {
		ends[i] = hunk.OldAt
		for _, line := range hunk.Lines {
			if line[0] == '-' {
				l, at := b.line(t, ends[i]), spotOf(line, i)
				l.deletedBy, deleted[at] = change, append(deleted[at], l)
				ends[i]++
			}
		}
		for at := max(0, hunk.OldAt-1); at <= ends[i]; at++ {
			b.dependOn(change, b.line(t, at).origin)
			b.dependOn(change, b.line(t, at).movers...)
		}
	}

	lines, kept := make([]*lineHistory, 0, len(t.lines)), 0
	for i, hunk := range hunks {
		lines, kept = append(lines, t.lines[kept:hunk.OldAt]...), ends[i]
		for _, line := range hunk.Lines {
			if line[0] != '+' {
				continue
			}
			l, at := &lineHistory{origin: change}, spotOf(line, i)
			if same := deleted[at]; len(same) > 0 {
				l, deleted[at] = same[0], same[1:]
				l.deletedBy, l.movers = nil, append(l.movers, change)
			}
			lines = append(lines, l)
		}
	}
	t.lines = append(lines, t.lines[kept:]...)
}

// suspects returns the changes that can explain why only this side shows the line, likeliest first.
func (l *lineHistory) suspects(other *blame) []*history.Change {
	there := other.old[l.old]
	if there == nil {
		there = &lineHistory{}
	}
	movers := slices.Concat(there.movers, l.movers)
	slices.Reverse(movers)
	return slices.DeleteFunc(append([]*history.Change{l.origin, there.deletedBy}, movers...), func(c *history.Change) bool { return c == nil })
}
