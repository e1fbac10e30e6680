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
}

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
		if link.Shared = overlap(link.A.left, link.B.left); !link.holds() {
			continue
		}
		for key, count := range link.A.left {
			if used := min(count, link.B.left[key]); used > 0 {
				link.A.left[key] -= used
				link.B.left[key] -= used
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

// holds judges a link by the lines that stronger ones have left.
func (l *Link) holds() bool {
	ofA, ofB := share(l.Shared, l.A.size), share(l.Shared, l.B.size)
	switch {
	case l.A.exactlyLinked() || l.B.exactlyLinked():
		return false
	case l.Exact:
		return l.Shared == l.A.size
	case l.Stated:
		// A message alone is not believed.
		return max(ofA, ofB) >= 0.25 || min(likeness(l.A.left, l.B.left), likeness(l.B.left, l.A.left)) >= 0.6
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

// Adapted reports whether the lines that a change does not share with its counterparts are
// there in another form, and not simply left out.
func (c *Change) Adapted() bool { return c.adapted(c.left) }

func (c *Change) adapted(left map[Key]int) bool {
	theirs := map[Key]int{}
	for _, link := range c.Links {
		for key, count := range link.Other(c).left {
			theirs[key] += count
		}
	}
	return (c.HasStrongLink() || c.Coverage() >= 0.5) && likeness(left, theirs) >= 0.5
}
