package series

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/history"
)

// The results of moving a patch.
const (
	Clean    = "clean"
	Upstream = "upstream"
	Conflict = "conflict"
	// Blocked is a patch that needs an earlier one, which conflicts.
	Blocked = "blocked"
)

// Outcome is what a rebase does to one patch.
type Outcome struct {
	Subject string `json:"subject"`
	Result  string `json:"result"`
	// Detail is "unchanged", "context-moved" or "edited" for a patch that is kept, and "dropped"
	// or "skipped" for one that is not.
	Detail string `json:"detail,omitempty"`
	// UpstreamCommit is the change that holds the patch, or a part of it.
	UpstreamCommit string   `json:"upstreamCommit,omitempty"`
	UpstreamLabel  string   `json:"upstreamLabel,omitempty"`
	Conflicts      []string `json:"conflicts,omitempty"`
	BlockedBy      []string `json:"blockedBy,omitempty"`
	Note           string   `json:"note,omitempty"`
}

// Rebased is the report of a rebase.
type Rebased struct {
	Series  string    `json:"series,omitempty"`
	Base    string    `json:"base"`
	Onto    string    `json:"onto"`
	DryRun  bool      `json:"dryRun"`
	Patches []Outcome `json:"patches"`
	// WorkTree is where a conflict waits to be resolved.
	WorkTree string `json:"workTree,omitempty"`
	// Problem is a regenerate or check command that failed on the new base.
	Problem string `json:"problem,omitempty"`
}

// Failed reports whether the rebase needs, or would need, someone's attention.
func (r *Rebased) Failed() bool {
	return r.WorkTree != "" || r.Problem != "" || r.DryRun && slices.ContainsFunc(r.Patches, func(o Outcome) bool { return o.Result == Conflict })
}

// DryRunSeries reports what a rebase would do to every patch of a series.
func (s *Session) DryRunSeries(dir, onto string) (*Rebased, error) {
	l, err := s.load(dir)
	if err != nil {
		return nil, err
	}
	report, err := s.dryRun(l, onto)
	if err == nil {
		report.Series = dir
	}
	return report, err
}

// DryRunBranch does the same for the commits of base..tip.
func (s *Session) DryRunBranch(base, tip, onto string) (_ *Rebased, err error) {
	l := &line{}
	if l.repo, err = s.open(cmp.Or(s.RepoDir, ".")); err != nil {
		return nil, err
	}
	base, baseErr := l.repo.Resolve(base)
	tip, tipErr := l.repo.Resolve(tip)
	if err := errors.Join(baseErr, tipErr); err != nil {
		return nil, err
	}
	if l.base, err = s.scratch.Commit(base); err != nil {
		return nil, err
	}
	if l.commits, err = s.linear(l.base, tip); err != nil {
		return nil, err
	}
	return s.dryRun(l, onto)
}

// rebaser is a rebase under way.
type rebaser struct {
	*Session
	carrier *history.Carrier
	// head is the new base with the patches that have been kept so far.
	head     git.Commit
	outcomes []Outcome
}

func (s *Session) newRebaser(l *line, onto, head string) (r *rebaser, err error) {
	r = &rebaser{Session: s, outcomes: []Outcome{}}
	s.Progress("looking for the patches upstream")
	if r.carrier, err = history.NewCarrier(s.scratch, l.commits, l.base.Hash, onto); err != nil {
		return nil, err
	}
	r.head, err = s.scratch.Commit(head)
	return r, err
}

// dryRun skips each patch that conflicts and goes on, to show the whole cost at once.
func (s *Session) dryRun(l *line, ref string) (*Rebased, error) {
	onto, err := l.repo.Resolve(ref)
	if err != nil {
		return nil, err
	}
	r, err := s.newRebaser(l, onto, onto)
	if err != nil {
		return nil, err
	}
	var skipped []*history.Change
	for _, patch := range r.carrier.Patches {
		outcome, err := r.carry(patch)
		if err != nil {
			return nil, err
		}
		// The revert of a skipped patch changes nothing, and so looks as if upstream had it.
		if outcome.Result == Conflict || outcome.Result == Upstream && outcome.UpstreamCommit == "" {
			if outcome.BlockedBy, err = r.blockers(patch, skipped); err != nil {
				return nil, err
			}
		}
		if len(outcome.BlockedBy) > 0 {
			outcome.Result, outcome.Detail = Blocked, ""
		}
		if outcome.Result == Conflict || outcome.Result == Blocked {
			skipped = append(skipped, patch)
		}
		r.outcomes = append(r.outcomes, outcome)
	}
	return &Rebased{Base: l.base.Hash, Onto: onto, DryRun: true, Patches: r.outcomes}, nil
}

// carry moves one patch onto head, unless upstream has it or it conflicts.
func (r *rebaser) carry(patch *history.Change) (Outcome, error) {
	r.Progress(fmt.Sprintf("patch %d of %d", patch.Order+1, len(r.carrier.Patches)))
	carried, err := r.carrier.Carry(patch, r.head.Tree)
	if err != nil {
		return Outcome{}, fmt.Errorf("patch %q: %w", patch.Subject, err)
	}
	outcome := Outcome{Subject: patch.Subject, Note: carried.Note}
	if carried.As != nil {
		outcome.UpstreamCommit, outcome.UpstreamLabel = carried.As.Hash, carried.As.Label()
	}
	for _, other := range r.carrier.Patches[:patch.Order] {
		if patch.Undoes(other) {
			outcome.Note = strings.TrimPrefix(fmt.Sprintf("%s; reverts patch %d", outcome.Note, other.Order+1), "; ")
		}
	}
	switch {
	case carried.Present:
		outcome.Result, outcome.Detail = Upstream, "dropped"
	case !carried.Clean:
		outcome.Result, outcome.Conflicts = Conflict, carried.Conflicts
	default:
		if r.head, err = r.scratch.Write(patch.Commit, carried.Tree, r.head.Hash, ""); err != nil {
			return Outcome{}, err
		}
		outcome.Result = Clean
		outcome.Detail, err = r.compare(patch.Commit, r.head)
	}
	return outcome, err
}

// compare says how the diffs of two commits differ.
func (s *Session) compare(old, now git.Commit) (string, error) {
	lists, err := s.scratch.Files([]git.Commit{old, now}, nil, true)
	if err != nil {
		return "", err
	}
	// A file that both change alike need not be read.
	identity := func(file git.File) [4]string { return [4]string{file.OldPath, file.Path, file.OldBlob, file.Blob} }
	times := map[[4]string]int{}
	for _, file := range slices.Concat(lists...) {
		times[identity(file)]++
	}
	for i := range lists {
		lists[i] = slices.DeleteFunc(lists[i], func(file git.File) bool { return times[identity(file)] == 2 })
	}
	if err := s.scratch.AddHunks(lists, 3); err != nil {
		return "", err
	}
	var all, changed [2][]string
	for i, list := range lists {
		for _, file := range list {
			if all[i] = append(all[i], file.Path); file.Opaque {
				changed[i] = append(changed[i], file.Blob)
			}
			for _, hunk := range file.Hunks {
				all[i] = append(append(all[i], hunk.Header), hunk.Lines...)
				changed[i] = append(changed[i], slices.DeleteFunc(slices.Clone(hunk.Lines), func(line string) bool { return line[0] == ' ' })...)
			}
		}
	}
	switch {
	case !slices.Equal(slices.Sorted(slices.Values(changed[0])), slices.Sorted(slices.Values(changed[1]))):
		return "edited", nil
	case !slices.Equal(all[0], all[1]):
		return "context-moved", nil
	}
	return "unchanged", nil
}

// blockers returns the skipped patches that this one needs. A patch that applies on the old
// base without them, although it shares their files, has a conflict of its own.
func (r *rebaser) blockers(patch *history.Change, skipped []*history.Change) ([]string, error) {
	shared := git.Under(history.Paths(patch))
	var subjects []string
	parent, err := r.scratch.Commit(patch.Parent())
	without := git.Merged{Tree: parent.Tree, Clean: true}
	for _, other := range slices.Backward(skipped) {
		if !slices.ContainsFunc(history.Paths(other), shared) {
			continue
		}
		if subjects = slices.Insert(subjects, 0, other.Subject); err == nil && without.Clean {
			var before git.Commit
			if before, err = r.scratch.Commit(other.Parent()); err == nil {
				without, err = r.scratch.Merge(other.Tree, without.Tree, before.Tree)
				without.Clean = !slices.ContainsFunc(without.Conflicts, shared)
			}
		}
	}
	if err != nil || len(subjects) == 0 || !without.Clean {
		return subjects, err
	}
	alone, err := r.scratch.Pick(without.Tree, patch.Commit)
	if alone.Clean && alone.Tree != without.Tree {
		return nil, err
	}
	return subjects, err
}
