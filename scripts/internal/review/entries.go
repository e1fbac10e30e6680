package review

import (
	"slices"
	"strconv"

	"tideline.internal/scripts/internal/history"
)

// alone reports whether a change stands for itself, and not as half of a pair. A change in FROM
// that only happens to carry some of another's lines does.
func (r *reviewer) alone(c *history.Change) bool {
	return !r.syncs[c] && (len(c.Links) == 0 || r.inFrom[c] && !c.HasStrongLink() && c.Coverage() < 0.5)
}

// entryOf returns the entry that a change's lines in a file count for.
func (r *reviewer) entryOf(c *history.Change, path string) *Entry {
	if !r.inFrom[c] || r.alone(c) || r.syncs[c] {
		return r.entries[c]
	}
	for _, link := range c.Links {
		if slices.Contains(r.byPath[path], link.A) {
			return r.entries[link.A]
		}
	}
	return r.entries[c.Links[0].A]
}

// RefOf names a change, with no link.
func RefOf(c *history.Change) Ref {
	ref := Ref{Commit: c.Hash, Label: c.Label(), Title: c.Title}
	if c.PR != 0 {
		ref.PR = &c.PR
	}
	return ref
}

func (r *reviewer) ref(c *history.Change) Ref {
	ref, page := RefOf(c), "/commit/"+c.Hash
	if c.PR != 0 {
		page = "/pull/" + strconv.Itoa(c.PR)
	}
	if r.WebURL != "" && (c.PR != 0 || !slices.Contains(r.Patches, c.Hash)) {
		ref.URL = r.WebURL + page
	}
	return ref
}

func (r *reviewer) newEntry(c *history.Change) *Entry {
	entry := &Entry{Ref: r.ref(c), Author: c.Author, Date: c.Date.Format("2006-01-02"), Files: []string{}, Touched: history.Paths(c)}
	for _, link := range c.Links {
		entry.Counterparts = append(entry.Counterparts, Counterpart{Ref: r.ref(link.Other(c)), Evidence: link.Evidence})
	}
	if r.syncs[c] {
		entry.Notes = append(entry.Notes, "merges the other side in")
	}
	return entry
}

func (r *reviewer) noteReverts(side []*history.Change) {
	reverts := history.Reverts(side)
	for _, revert := range side {
		undone := reverts[revert]
		if undone == nil {
			continue
		}
		r.entries[revert].Notes = append(r.entries[revert].Notes, "reverts "+undone.Label())
		entry, note := r.entryOf(undone, ""), "reverted by "+revert.Label()
		if entry != r.entries[undone] {
			note = "its counterpart was " + note
		}
		entry.Notes = append(entry.Notes, note)
		if r.alone(revert) && r.alone(undone) && !r.cancelled[undone] {
			r.cancelled[revert], r.cancelled[undone] = true, true
		}
	}
}

// leavesOutAFile reports whether a file in which a change still shows is wholly absent from its
// counterparts. That does not count if they were picked before the code that it edits there.
func (r *reviewer) leavesOutAFile(c *history.Change) bool {
	leftOut := c.LeftOut()
	return slices.ContainsFunc(r.entries[c].Files, func(path string) bool {
		return slices.Contains(leftOut, r.comparison.File(path)) && !slices.ContainsFunc(r.toBlame.builtOn[c], func(earlier *history.Change) bool {
			return len(earlier.Links) > 0 && earlier.Links[0].B.Order > c.Links[0].B.Order && slices.Contains(r.byPath[path], earlier)
		})
	})
}

func (r *reviewer) list(report *Report) {
	for _, change := range slices.Concat(r.to, r.from) {
		entry := r.entries[change]
		switch {
		case r.syncs[change] && entry.Lines == 0, r.entryOf(change, "") != entry:
			continue
		case r.inFrom[change]:
			entry.Status = OnlyInFrom
		case len(change.Links) == 0:
			entry.Status = Missing
		case entry.Lines == 0:
			entry.Status = Picked
		case !r.leavesOutAFile(change) && (change.Coverage() >= 0.8 || change.Adapted()):
			entry.Status = PickedWithDrift
		default:
			entry.Status = PartlyPicked
		}
		if entry.Status == PartlyPicked || entry.Status == PickedWithDrift {
			entry.SideBySide = r.sideBySide(change)
		}
		slices.Sort(entry.Files)
		report.Changes = append(report.Changes, entry)
	}
	slices.SortStableFunc(report.Changes, func(a, b *Entry) int { return slices.Index(Statuses, a.Status) - slices.Index(Statuses, b.Status) })
}
