package history

import (
	"maps"
	"slices"
)

// Adapted reports whether the lines that a change does not share with its counterparts are
// there in another form, and not simply left out.
func (c *Change) Adapted() bool { return c.adapted(c.left) || c.rewritten() }

func (c *Change) adapted(left map[Key]int) bool {
	return (c.HasStrongLink() || c.Coverage() >= 0.5) && likeness(left, c.theirOwnLines()) >= 0.5
}

// theirOwnLines returns the lines of the counterparts that no link accounts for.
func (c *Change) theirOwnLines() map[Key]int {
	theirs := map[Key]int{}
	for _, link := range c.Links {
		for key, count := range link.Other(c).left {
			theirs[key] += count
		}
	}
	return theirs
}

// rewritten reports whether the messages tie the change to its counterparts, and those add a fair
// amount of their own in the same places. A rewrite for another library need not look like the original.
func (c *Change) rewritten() bool {
	places := map[string]bool{}
	for file := range c.touches {
		for _, theirs := range c.CounterpartFiles(file) {
			places[theirs] = true
		}
	}
	var ours, theirs int
	for key, count := range c.left {
		if key.Sign == '+' {
			ours += count
		}
	}
	for key, count := range c.theirOwnLines() {
		if key.Sign == '+' && places[key.File] {
			theirs += count
		}
	}
	return c.HasStrongLink() && share(theirs, ours) >= 0.4
}

// CounterpartFiles returns the files in which the counterparts do what the change does in a file.
// Files go by the names that Comparison.File gives.
func (c *Change) CounterpartFiles(file string) []string {
	found := map[string]bool{}
	for _, link := range c.Links {
		other := link.Other(c)
		switch {
		case other.touches[file] != nil:
			found[file] = true
		case link.moved[file] != "":
			found[link.moved[file]] = true
		case link.Stated && len(other.touches) <= crowd:
			for theirs := range other.touches {
				if c.touches[theirs] == nil && likeness(c.leftIn(file), other.leftIn(theirs)) >= 0.5 {
					found[theirs] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// LeftOut returns the files of the change for which its counterparts have nothing.
func (c *Change) LeftOut() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.touches)), func(file string) bool { return len(c.CounterpartFiles(file)) > 0 })
}

func (c *Change) leftIn(file string) map[Key]int {
	left := map[Key]int{}
	for _, key := range c.touches[file] {
		left[key] = c.left[key]
	}
	return left
}
