package series

import (
	"path/filepath"
	"slices"
	"strings"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/history"
	"tideline.internal/scripts/internal/review"
)

// VerdictsName is the file in a series' folder that says why it lacks a change.
const VerdictsName = "verdicts.yaml"

// Gated is what a series lacks of a branch.
type Gated struct {
	Series  string         `json:"series"`
	Against review.End     `json:"against"`
	Changes []LackedChange `json:"changes"`
	Modules []OlderModule  `json:"modules"`
	// Failed means that some change or module has no reason.
	Failed bool `json:"failed"`
}

// LackedChange is a change that a series has not, or has only in part.
type LackedChange struct {
	review.Ref
	// LeftOut are the files that a partial pick has nothing for.
	LeftOut []string `json:"leftOut,omitempty"`
	Reason  string   `json:"reason,omitempty"`
}

// Gate finds the changes of a branch that a series lacks, and the Go modules in which it is older.
// What the branch does under the ignored paths does not count.
func (s *Session) Gate(dir, against string, ignored []string) (*Gated, error) {
	l, err := s.pinned(dir)
	if err != nil {
		return nil, err
	}
	report := &Gated{Series: dir, Against: review.End{Ref: against}}
	if report.Against.Commit, err = l.repo.Resolve(against); err != nil {
		return nil, err
	}
	// A series that lives in its upstream moves the branch on with each of its own changes.
	if own, err := pathFrom(l.repo.Root(), dir); err == nil && filepath.IsLocal(own) && own != "." {
		ignored = append(slices.Clone(ignored), filepath.ToSlash(own))
	}
	under := git.Under(ignored)
	counts := func(path string) bool { return len(ignored) == 0 || !under(path) }
	if report.Changes, err = s.lackedChanges(l, report.Against.Commit, counts); err != nil {
		return nil, err
	}
	if report.Modules, err = s.olderModules(l, report.Against.Commit, counts); err != nil {
		return nil, err
	}
	report.Failed = slices.ContainsFunc(report.Changes, func(c LackedChange) bool { return c.Reason == "" }) ||
		slices.ContainsFunc(report.Modules, func(m OlderModule) bool { return m.Reason == "" })
	return report, nil
}

func (s *Session) lackedChanges(l *line, tip string, counts func(path string) bool) ([]LackedChange, error) {
	verdicts, err := review.ReadVerdicts(filepath.Join(l.Dir, VerdictsName))
	if err != nil {
		return nil, err
	}
	commits, err := s.changesSince(l.base, tip, counts)
	if err != nil {
		return nil, err
	}
	carrier, err := history.NewCarrier(s.scratch, commits, tip, l.tip().Hash)
	if err != nil {
		return nil, err
	}
	// A change that the branch has taken back is of no use to the series, and then neither is the revert.
	reverts, lacked := history.Reverts(carrier.Patches), []LackedChange{}
	for _, change := range carrier.Patches {
		if undone := reverts[change]; undone != nil {
			if at := slices.IndexFunc(lacked, func(c LackedChange) bool { return c.Commit == undone.Hash && c.LeftOut == nil }); at >= 0 {
				lacked = slices.Delete(lacked, at, at+1)
				continue
			}
		}
		carried, err := carrier.Carry(change, l.tip().Tree)
		if err != nil {
			return nil, err
		}
		if carried.Present && len(carried.LeftOut) == 0 {
			continue
		}
		entry := LackedChange{Ref: review.RefOf(change)}
		if len(carried.LeftOut) > 0 {
			entry.LeftOut = carried.LeftOut
		}
		if verdict := verdicts.Of(entry.Ref); verdict.Verdict == "never" || verdict.Verdict == "later" {
			entry.Reason = strings.TrimSpace(verdict.Comment)
		}
		lacked = append(lacked, entry)
	}
	return lacked, nil
}

// changesSince returns the steps from base to tip, each without what base has or what does not count.
func (s *Session) changesSince(base git.Commit, tip string, counts func(path string) bool) (changes []git.Commit, err error) {
	if _, err := s.scratch.MergeBases(base.Hash, tip); err != nil {
		return nil, err
	}
	steps, err := s.scratch.Steps(base.Hash, tip, nil)
	if err != nil {
		return nil, err
	}
	for _, step := range steps {
		if step, err = s.withoutBase(step, base); err != nil {
			return nil, err
		}
		step, touches, err := s.scratch.Narrow(step, counts)
		if err != nil {
			return nil, err
		}
		if touches {
			changes = append(changes, step)
		}
	}
	return changes, nil
}

// withoutBase leaves out of a merge what it brings of the base. A series is pinned to a commit
// inside a pull request when that pull request has rebased it.
func (s *Session) withoutBase(step, base git.Commit) (git.Commit, error) {
	if len(step.Parents) < 2 {
		return step, nil
	}
	shared, err := s.scratch.MergeBases(base.Hash, step.Parents[1])
	if err != nil || len(shared) != 1 {
		return step, err
	}
	if old, err := s.scratch.IsAncestor(shared[0], step.Parent()); err != nil || old {
		return step, err
	}
	merged, err := s.scratch.MergeCommits(step.Parent(), shared[0])
	if err != nil || !merged.Clean {
		return step, err
	}
	return s.scratch.ChangeFrom(merged.Tree, step)
}
