// Package review explains the diff between two versions by the changes that it came from.
package review

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/history"
)

// Request says what to review. The ends' commits must be resolved.
type Request struct {
	From, To End
	// Paths are clean and relative to the repository's root. None is everything.
	Paths []string
	// WebURL is the project's page, for links, or "".
	WebURL   string
	Progress func(step string)
}

type reviewer struct {
	Request
	scratch    *git.Scratch
	comparison *history.Comparison

	from, to           []*history.Change
	fromBlame, toBlame *blame
	inFrom             map[*history.Change]bool
	// syncs merge the other side in, so their content is not their own.
	syncs map[*history.Change]bool
	// cancelled are a change and its revert, where neither has a counterpart.
	cancelled map[*history.Change]bool
	byPath    map[string][]*history.Change
	byText    map[history.Key][]*history.Change
	unused    map[use]int
	entries   map[*history.Change]*Entry
}

// Explain reviews two versions.
func Explain(repo *git.Repo, s *git.Scratch, request Request) (*Report, error) {
	report := &Report{From: request.From, To: request.To, Paths: append([]string{}, request.Paths...), Changes: []*Entry{}, Diff: []FileDiff{}}
	if err := checkPaths(s, request); err != nil {
		return nil, err
	}
	bases, err := s.MergeBases(request.From.Commit, request.To.Commit)
	if err != nil {
		return nil, err
	}
	report.MergeBases = append([]string{}, bases...)

	var diff []git.File
	var group errgroup.Group
	group.Go(func() (err error) {
		diff, err = s.Diff(request.From.Commit, request.To.Commit, request.Paths, 3)
		return err
	})
	r, err := newReviewer(s, request, len(bases) > 0)
	if err := errors.Join(err, group.Wait()); err != nil {
		return nil, err
	}
	request.Progress(fmt.Sprintf("explaining %d files", len(diff)))
	r.indexText()
	for _, file := range diff {
		report.Diff = append(report.Diff, r.annotate(report, file))
	}
	if err := r.forecast(diff); err != nil {
		return nil, err
	}
	r.list(report)
	report.Warnings, err = r.warnings(repo, report, diff)
	return report, err
}

func checkPaths(s *git.Scratch, request Request) error {
	for _, path := range request.Paths {
		found := 0
		for _, end := range []End{request.To, request.From} {
			if found == 0 {
				blobs, err := s.Blobs(end.Commit, []string{path})
				if found = len(blobs); err != nil {
					return err
				}
			}
		}
		if found == 0 {
			return fmt.Errorf("path %q is in neither %s nor %s; give it from the repository's root", path, request.From.Ref, request.To.Ref)
		}
	}
	return nil
}

// newReviewer reads and pairs both sides. Versions that are not related have no sides.
func newReviewer(s *git.Scratch, request Request, related bool) (r *reviewer, err error) {
	r = &reviewer{
		Request: request, scratch: s,
		inFrom: map[*history.Change]bool{}, syncs: map[*history.Change]bool{}, cancelled: map[*history.Change]bool{},
		byPath: map[string][]*history.Change{}, byText: map[history.Key][]*history.Change{}, unused: map[use]int{},
		entries: map[*history.Change]*Entry{},
	}
	from, to := request.From.Commit, request.To.Commit
	if related {
		request.Progress("reading both histories")
		var group errgroup.Group
		group.Go(func() (err error) { r.from, err = history.Side(s, to, from, request.Paths); return err })
		group.Go(func() (err error) { r.to, err = history.Side(s, from, to, request.Paths); return err })
		if err := group.Wait(); err != nil {
			return nil, err
		}
	}
	request.Progress(fmt.Sprintf("pairing %d changes", len(r.from)+len(r.to)))
	if err := r.findSyncs(); err != nil {
		return nil, err
	}
	if r.comparison, err = history.Compare(s, [2]string{from, to}, r.from, r.to); err != nil {
		return nil, err
	}
	own := func(side []*history.Change) []*history.Change {
		return slices.DeleteFunc(slices.Clone(side), func(c *history.Change) bool { return r.syncs[c] })
	}
	history.Pair(own(r.to), own(r.from))
	r.fromBlame, r.toBlame = replay(r.from), replay(r.to)
	for _, change := range r.from {
		r.inFrom[change] = true
	}
	for _, change := range slices.Concat(r.from, r.to) {
		for _, path := range history.Paths(change) {
			r.byPath[path] = append(r.byPath[path], change)
		}
		r.entries[change] = r.newEntry(change)
	}
	r.noteReverts(r.from)
	r.noteReverts(r.to)
	return r, nil
}

func (r *reviewer) findSyncs() error {
	merges := slices.DeleteFunc(slices.Concat(r.from, r.to), func(c *history.Change) bool { return len(c.Parents) < 2 })
	if len(merges) == 0 {
		return nil
	}
	unshared, err := r.scratch.Hashes(r.From.Commit + "..." + r.To.Commit)
	for _, merge := range merges {
		// A pull request whose branch both sides merged is an ordinary change of each.
		r.syncs[merge] = !unshared[merge.Parents[1]] && merge.PR == 0
	}
	return err
}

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
	if r.WebURL != "" {
		ref.URL = r.WebURL + page
	}
	return ref
}

func (r *reviewer) newEntry(c *history.Change) *Entry {
	entry := &Entry{Ref: r.ref(c), Author: c.Author, Date: c.Date.Format("2006-01-02"), Files: []string{}}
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

// annotate labels a file's lines, and counts them for their entries and for the report.
func (r *reviewer) annotate(report *Report, file git.File) FileDiff {
	count := func(cause *history.Change) string {
		if cause == nil {
			report.UnexplainedLines++
			return Unexplained
		}
		entry := r.entryOf(cause, file.Path)
		if entry.Lines++; len(entry.Files) == 0 || entry.Files[len(entry.Files)-1] != file.Path {
			entry.Files = append(entry.Files, file.Path)
		}
		return entry.Commit
	}
	annotated := FileDiff{Path: file.Path, Kind: kindOf(file.Path)}
	for _, f := range facts(file) {
		annotated.Facts = append(annotated.Facts, Run{Cause: count(r.causeOf(file, f)), Lines: []string{f.text}})
	}
	for _, hunk := range file.Hunks {
		annotated.Hunks = append(annotated.Hunks, Hunk{Header: hunk.Header})
	}
	for _, line := range r.explain(file) {
		cause := ""
		if line.changed() {
			if cause = count(line.cause); line.text[0] == '+' {
				report.AddedLines++
			} else {
				report.DeletedLines++
			}
		}
		runs := &annotated.Hunks[line.hunk].Runs
		if len(*runs) == 0 || (*runs)[len(*runs)-1].Cause != cause {
			*runs = append(*runs, Run{Cause: cause})
		}
		last := &(*runs)[len(*runs)-1]
		last.Lines = append(last.Lines, line.text)
	}
	return annotated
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
		case change.Coverage() >= 0.8 || change.Adapted():
			entry.Status = PickedWithDrift
		default:
			entry.Status = PartlyPicked
		}
		slices.Sort(entry.Files)
		report.Changes = append(report.Changes, entry)
	}
	slices.SortStableFunc(report.Changes, func(a, b *Entry) int { return slices.Index(Statuses, a.Status) - slices.Index(Statuses, b.Status) })
}

var kinds = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{"generated", regexp.MustCompile(`(^|/)(vendor/|zz_|go\.sum$|package-lock\.json$)|[._]generated[._]|\.pb\.go$|\.lock$`)},
	{"test", regexp.MustCompile(`(^|/)(tests?|testdata|e2e)/|[._](test|spec)\.[^/]+$|(^|/)test_[^/]+$`)},
	{"docs", regexp.MustCompile(`(^|/)docs?/|\.(md|rst|adoc)$`)},
}

func kindOf(path string) string {
	for _, kind := range kinds {
		if kind.pattern.MatchString(path) {
			return kind.name
		}
	}
	return ""
}
