package history

import (
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"unicode"

	"tideline.internal/scripts/internal/git"
)

// Key is a changed line, apart from its position and its whitespace.
type Key struct {
	File string
	Sign byte
	Text string
}

// Opposite is the same line with the other sign.
func (k Key) Opposite() Key {
	k.Sign = '+' + '-' - k.Sign
	return k
}

// content is what a change does, in a form that can be compared.
type content struct {
	// lines counts its meaningful lines, less those that it only moves. size is their sum.
	lines map[Key]int
	size  int
	// left is the part of lines that no link accounts for.
	left map[Key]int
	// touches holds all of its lines, by file.
	touches map[string][]Key
	// id is like a patch id, and undoID is that of its revert.
	id, undoID uint64
}

// Comparison holds what is needed to compare lines across two branches.
type Comparison struct {
	// renamed leads from each name of a file to one of its names.
	renamed map[string]string
	// counts holds how often each line occurs in each file, at each end.
	counts [2]map[string]map[string]int
	// bulk holds the size of each file that is not read.
	bulk map[string]int
	seed maphash.Seed
}

// Compare prepares the changes of two branches, whose tips are ends, for Pair.
func Compare(s *git.Scratch, ends [2]string, a, b []*Change) (*Comparison, error) {
	c := &Comparison{renamed: map[string]string{}, bulk: map[string]int{}, seed: maphash.MakeSeed()}
	all := slices.Concat(a, b)
	for _, change := range all {
		for _, file := range change.Files {
			if old, name := c.File(file.OldPath), c.File(file.Path); old != name {
				c.renamed[name] = old
			}
			c.bulk[file.Path] = max(c.bulk[file.Path], file.Bulk)
		}
	}
	paths := slices.DeleteFunc(Paths(all...), func(path string) bool { return c.bulk[path] > 0 })
	for i, end := range ends {
		names := make([]string, len(paths))
		for j, path := range paths {
			names[j] = end + ":" + path
		}
		texts, err := s.Read(names)
		if err != nil {
			return nil, err
		}
		c.counts[i] = map[string]map[string]int{}
		for j, path := range paths {
			if text, exists := texts[names[j]]; exists {
				counts := map[string]int{}
				for line := range strings.Lines(text) {
					counts[StripSpace(line)]++
				}
				c.counts[i][c.File(path)] = counts
			}
		}
	}
	for _, change := range all {
		c.digest(change)
	}
	return c, nil
}

// File returns one name for all the names that a file has had.
func (c *Comparison) File(path string) string {
	for c.renamed[path] != "" {
		path = c.renamed[path]
	}
	return path
}

// Key returns the key of a diff line, which starts with its sign.
func (c *Comparison) Key(path, line string) Key {
	return Key{File: c.File(path), Sign: line[0], Text: StripSpace(line[1:])}
}

// Keys returns every line that a change adds or deletes in a file. What is not a line, such as
// a binary's content or a new mode, is given as a made-up line that starts with NUL.
func (c *Comparison) Keys(file git.File) []Key {
	var keys []Key
	changed := func(old, now string) {
		for _, line := range []string{"-\x00" + old, "+\x00" + now} {
			if old != now && len(line) > 2 {
				keys = append(keys, Key{File: c.File(file.Path), Sign: line[0], Text: line[1:]})
			}
		}
	}
	changed(file.OldPath, file.Path)
	if file.OldMode != "" && file.Mode != "" {
		changed(file.OldMode, file.Mode)
	}
	if len(file.Hunks) == 0 {
		changed(file.OldBlob, file.Blob)
	}
	for _, hunk := range file.Hunks {
		for _, line := range hunk.Lines {
			if line[0] == '+' || line[0] == '-' {
				keys = append(keys, c.Key(file.Path, line))
			}
		}
	}
	return keys
}

func (c *Comparison) digest(change *Change) {
	d := content{lines: map[Key]int{}, touches: map[string][]Key{}}
	for _, file := range change.Files {
		for _, key := range c.Keys(file) {
			d.touches[key.File] = append(d.touches[key.File], key)
			// A sum does not depend on the order of the lines.
			d.id += maphash.Comparable(c.seed, key)
			d.undoID += maphash.Comparable(c.seed, key.Opposite())
			switch {
			case !c.Meaningful(key):
			case d.lines[key.Opposite()] > 0:
				d.lines[key.Opposite()]--
			default:
				d.lines[key] += 1 + file.Bulk/lineBytes
			}
		}
	}
	maps.DeleteFunc(d.lines, func(_ Key, count int) bool { return count == 0 })
	d.size, d.left = total(d.lines), maps.Clone(d.lines)
	change.content = d
}

// Meaningful is false for a line that would match anywhere: a brace, a blank, or a value that
// its file repeats.
func (c *Comparison) Meaningful(key Key) bool {
	const repeated = 3
	return IsDistinctive(key.Text) && c.counts[0][key.File][key.Text] < repeated && c.counts[1][key.File][key.Text] < repeated
}

// IsDistinctive reports whether a line without whitespace says more than the punctuation and idioms of code.
func IsDistinctive(text string) bool {
	switch text {
	case "}else{", "else", "else:", "end", "fi", "done", "break", "continue", "return", "returnnil", "returnerr", "iferr!=nil{":
		return false
	}
	return strings.ContainsFunc(text, isWordPart)
}

func isWordPart(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || r == unicode.ReplacementChar
}

// StripSpace removes whitespace, and leaves all other bytes as they are.
func StripSpace(line string) string {
	stripped := make([]byte, 0, len(line))
	for i := range len(line) {
		if b := line[i]; b != ' ' && (b < '\t' || b > '\r') {
			stripped = append(stripped, b)
		}
	}
	return string(stripped)
}

// Undoes reports whether the change is an exact revert of the other.
func (c *Change) Undoes(other *Change) bool { return c.id == other.undoID && c.id != other.id }

// Reverts maps each change to the earlier one on its side that it undoes exactly.
func Reverts(side []*Change) map[*Change]*Change {
	reverts, latest := map[*Change]*Change{}, map[uint64]*Change{}
	for _, change := range side {
		if earlier := latest[change.undoID]; earlier != nil && change.Undoes(earlier) {
			reverts[change] = earlier
		}
		latest[change.id] = change
	}
	return reverts
}

func total[K comparable](lines map[K]int) (sum int) {
	for _, count := range lines {
		sum += count
	}
	return sum
}

func overlap(a, b map[Key]int) (shared int) {
	if len(a) > len(b) {
		a, b = b, a
	}
	for key, count := range a {
		shared += min(count, b[key])
	}
	return shared
}

func share(part, whole int) float64 { return float64(part) / float64(max(1, whole)) }

// likeness is the share of a's text that b has too, in any file, counted in runs of four
// characters. It tells a line that was adapted from one that was left out.
func likeness(a, b map[Key]int) float64 {
	runs := func(lines map[Key]int) map[Key]int {
		set := map[Key]int{}
		for key, count := range lines {
			for i := 0; count > 0 && i < max(1, len(key.Text)-3); i++ {
				set[Key{Sign: key.Sign, Text: key.Text[i:min(i+4, len(key.Text))]}] = 1
			}
		}
		return set
	}
	own := runs(a)
	return share(overlap(own, runs(b)), len(own))
}
