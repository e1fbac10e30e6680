package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// Link says that two changes on different sides are the same, wholly or in part.
type Link struct {
	A, B     *Change
	Evidence []string
	// Exact is an equal patch id. Stated is any evidence from the messages.
	Exact, Stated bool
	// Shared counts the meaningful lines that the link accounts for.
	Shared int
	// moved leads from a file of either change to the file in which the other has its lines, where the two differ.
	moved map[string]string
}

// named reports whether the messages say more than that the titles are the same.
func (l *Link) named() bool { return l.Stated && l.Evidence[0] != sameTitle }

// Other returns the change at the other end.
func (l *Link) Other(c *Change) *Change {
	if c == l.A {
		return l.B
	}
	return l.A
}

// crowd is the number of changes with the same line, title or patch id beyond which that tells
// nothing. It also keeps pairing from taking quadratic time.
const crowd = 50

// Pair links the changes of side a to those of side b, after Compare. Strong links come first
// and use up their lines, so a line is never the evidence for two.
func Pair(a, b []*Change) {
	links := candidates(a, b)
	rank := func(l *Link) int {
		return map[[2]bool]int{{true, true}: 0, {true, false}: 1, {false, true}: 2, {false, false}: 3}[[2]bool{l.Exact, l.Stated}]
	}
	slices.SortFunc(links, func(x, y *Link) int {
		return cmp.Or(rank(x)-rank(y), y.Shared-x.Shared, x.A.Order-y.A.Order, x.B.Order-y.B.Order)
	})
	for _, link := range links {
		matches := link.matches()
		if link.Shared = total(matches); !link.holds() {
			continue
		}
		link.moved = map[string]string{}
		for match, count := range matches {
			link.A.left[match[0]] -= count
			link.B.left[match[1]] -= count
			if from, to := match[0].File, match[1].File; from != to {
				link.moved[from], link.moved[to] = max(link.moved[from], to), max(link.moved[to], from)
			}
		}
		if link.Exact {
			link.Evidence = append(link.Evidence, "equal patch id")
		} else {
			link.Evidence = append(link.Evidence, fmt.Sprintf("%d shared lines, of %d and %d", link.Shared, link.A.size, link.B.size))
		}
		link.A.Links, link.B.Links = append(link.A.Links, link), append(link.B.Links, link)
	}
}

// matches counts the lines that the two changes still have in common. If their messages tie them
// together, a file that only one of them touches may have its lines in a file that only the other does.
func (l *Link) matches() map[[2]Key]int {
	matches := map[[2]Key]int{}
	for key, count := range l.A.left {
		if shared := min(count, l.B.left[key]); shared > 0 {
			matches[[2]Key{key, key}] = shared
		}
	}
	if !l.Stated {
		return matches
	}
	elsewhere, spare := map[Key][]Key{}, maps.Clone(l.B.left)
	for _, key := range l.B.linesApartFrom(l.A) {
		anywhere := Key{Sign: key.Sign, Text: key.Text}
		elsewhere[anywhere] = append(elsewhere[anywhere], key)
	}
	for _, key := range l.A.linesApartFrom(l.B) {
		count := l.A.left[key]
		for _, theirs := range elsewhere[Key{Sign: key.Sign, Text: key.Text}] {
			if shared := min(count, spare[theirs]); shared > 0 {
				matches[[2]Key{key, theirs}], count, spare[theirs] = shared, count-shared, spare[theirs]-shared
			}
		}
	}
	return matches
}

// linesApartFrom returns the change's unpaired lines in the files that the other does not touch, by file.
func (c *Change) linesApartFrom(other *Change) (keys []Key) {
	for key, count := range c.left {
		if count > 0 && other.touches[key.File] == nil {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b Key) int { return cmp.Compare(a.File, b.File) })
	return keys
}

// holds judges a link by the lines that stronger ones have left.
func (l *Link) holds() bool {
	ofA, ofB := share(l.Shared, l.A.size), share(l.Shared, l.B.size)
	switch {
	case l.A.exactlyLinked() || l.B.exactlyLinked():
		return false
	case l.Exact:
		return l.Shared == l.A.size
	case l.Stated:
		// A message alone is not believed. A rewrite that names its source may keep less of it than one with only its title.
		return max(ofA, ofB) >= 0.25 || l.named() && max(ofA, ofB) >= 0.15 && (l.Shared >= 2 || len(l.Evidence) >= 2) ||
			min(likeness(l.A.left, l.B.left), likeness(l.B.left, l.A.left)) >= 0.6
	}
	return l.Shared >= 2 && ofA == 1 ||
		l.Shared >= 3 && max(ofA, ofB) >= 0.75 ||
		l.Shared >= 4 && ofA >= 0.4 && (ofB >= 0.6 || len(l.B.Links) > 0) ||
		l.Shared >= 8 && ofA >= 0.3
}

func (c *Change) exactlyLinked() bool { return len(c.Links) > 0 && c.Links[0].Exact }

// A matchKey is something that two changes can have in common.
type matchKey struct{ evidence, value string }

// matchKeys returns what a change offers to the other side, and what it looks for there.
func (c *Change) matchKeys() (offers, seeks []matchKey) {
	both := func(evidence, value string) {
		offers, seeks = append(offers, matchKey{evidence, value}), append(seeks, matchKey{evidence, value})
	}
	both("same author, time and subject", fmt.Sprint(c.Email, c.Date.Unix(), c.Subject))
	identities, sources := []string{c.Hash[:7]}, []string(nil)
	if c.PR != 0 {
		identities = append(identities, "#"+strconv.Itoa(c.PR))
	}
	for _, pr := range c.sourcePRs {
		sources = append(sources, "#"+strconv.Itoa(pr))
	}
	for _, hash := range c.sourceCommits {
		sources = append(sources, hash[:7])
	}
	for _, identity := range identities {
		offers, seeks = append(offers, matchKey{stated, "is " + identity}), append(seeks, matchKey{stated, "picks " + identity})
	}
	for _, source := range sources {
		offers, seeks = append(offers, matchKey{stated, "picks " + source}), append(seeks, matchKey{stated, "is " + source})
		both("same stated source", source)
	}
	// The weakest comes last, so it is a link's first evidence only if there is no other.
	if title := c.plainTitle(); title != "" {
		both(sameTitle, title)
	}
	return offers, seeks
}

const (
	stated    = "stated source"
	sameTitle = "same title"
)

func candidates(a, b []*Change) (links []*Link) {
	byKey, byLine, byID := map[matchKey][]*Change{}, map[Key][]*Change{}, map[uint64][]*Change{}
	for _, change := range b {
		offers, _ := change.matchKeys()
		for _, offer := range offers {
			byKey[offer] = append(byKey[offer], change)
		}
		for key := range change.lines {
			byLine[key] = append(byLine[key], change)
		}
		byID[change.id] = append(byID[change.id], change)
	}
	for _, change := range a {
		found := map[*Change]*Link{}
		visit := func(others []*Change, note func(*Link)) {
			for _, other := range others[:min(len(others), crowd)] {
				if found[other] == nil {
					found[other] = &Link{A: change, B: other}
				}
				note(found[other])
			}
		}
		_, seeks := change.matchKeys()
		for _, seek := range seeks {
			visit(byKey[seek], func(l *Link) {
				if l.Stated = true; !slices.Contains(l.Evidence, seek.evidence) {
					l.Evidence = append(l.Evidence, seek.evidence)
				}
			})
		}
		visit(byID[change.id], func(l *Link) { l.Exact = true })
		for key, count := range change.lines {
			visit(byLine[key], func(l *Link) { l.Shared += min(count, l.B.lines[key]) })
		}
		maps.DeleteFunc(found, func(_ *Change, l *Link) bool { return !l.Exact && !l.Stated && l.Shared < 2 })
		links = slices.AppendSeq(links, maps.Values(found))
	}
	return links
}

// Coverage is the share of a change that its links account for.
func (c *Change) Coverage() float64 {
	if c.exactlyLinked() {
		return 1
	}
	return share(c.size-total(c.left), c.size)
}

// HasStrongLink reports whether more than shared lines speaks for one of its links.
func (c *Change) HasStrongLink() bool {
	return slices.ContainsFunc(c.Links, func(l *Link) bool { return l.Exact || l.Stated })
}
