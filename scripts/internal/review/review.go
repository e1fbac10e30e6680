// Package review explains the diff between two versions by the changes that it came from.
package review

import (
	"errors"
	"fmt"
	"slices"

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
	WebURL string
	// Patches are the commits that an end has from a series, and that have no page there.
	Patches  []string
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
	path, err := s.AbsentPath([]string{request.To.Commit, request.From.Commit}, request.Paths)
	if path != "" {
		err = fmt.Errorf("path %q is in neither %s nor %s; give it from the repository's root", path, request.From.Ref, request.To.Ref)
	}
	return err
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
