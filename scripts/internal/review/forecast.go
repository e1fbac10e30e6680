package review

import (
	"fmt"
	"slices"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/history"
)

const (
	// maxNeeds is the most prerequisites that are tried for a change.
	maxNeeds = 25
	// shortList is the length up to which a list that follows from blame is pruned by trials too.
	shortList = 4
)

// search looks for the changes that one needs first.
type search struct {
	change   *history.Change
	forecast *Forecast
	needs    []*history.Change
	// certain are needs that no trial has to confirm.
	certain []*history.Change
}

func (s *search) trial(needs []*history.Change) *trial {
	t := &trial{}
	for _, change := range append(slices.Clone(needs), s.change) {
		t.steps = append(t.steps, change.Files)
	}
	return t
}

// forecast says for each missing change what picking it would take.
func (r *reviewer) forecast(diff []git.File) error {
	missing := slices.DeleteFunc(slices.Clone(r.to), func(c *history.Change) bool { return !r.alone(c) })
	if len(missing) == 0 {
		return nil
	}
	r.Progress(fmt.Sprintf("trying to pick %d changes", len(missing)))
	m, err := r.newTrials()
	if err != nil {
		return err
	}
	// git follows a rename, so a change to the new name applies to the old one.
	for _, file := range diff {
		if file.OldPath != file.Path && r.comparison.File(file.OldPath) == r.comparison.File(file.Path) {
			m.start[file.Path] = file.OldBlob
		}
	}
	forecasts, err := r.searchNeeds(m, missing)
	if err != nil {
		return err
	}
	for i, change := range missing {
		r.entries[change].Pick = forecasts[i]
	}
	return r.lookOutside(m, missing)
}

func (r *reviewer) newTrials() (*trials, error) {
	start, err := r.scratch.Blobs(r.From.Commit, nil)
	return &trials{scratch: r.scratch, start: start, merged: map[git.Versions]string{}, absent: map[git.Versions]bool{}}, err
}

// searchNeeds tries each change alone, then after the changes whose lines it builds on, then
// after the earlier changes to the same files, and prunes the first list that works.
func (r *reviewer) searchNeeds(m *trials, changes []*history.Change) ([]*Forecast, error) {
	var forecasts []*Forecast
	var open, solved []*search
	for _, change := range changes {
		forecasts = append(forecasts, &Forecast{Result: PickConflict})
		open = append(open, &search{change: change, forecast: forecasts[len(forecasts)-1]})
	}
	for round := range 4 {
		batch := make([]*trial, len(open))
		for i, s := range open {
			s.needs = r.guess(s, round)
			batch[i] = s.trial(s.needs)
		}
		if err := m.run(batch); err != nil {
			return nil, err
		}
		var still []*search
		for i, s := range open {
			if round == 0 {
				s.forecast.Conflicts = batch[i].conflicts
			}
			switch {
			case batch[i].clean():
				if round == 1 && len(s.needs) > shortList && len(changes) > 1 {
					s.certain = s.needs
				}
				solved = append(solved, s)
			case round == 0 && len(batch[i].conflicts) == 0:
				s.forecast.Result = PickUnknown
			default:
				still = append(still, s)
			}
		}
		open = still
	}
	if err := prune(m, solved); err != nil {
		return nil, err
	}
	for _, s := range solved {
		s.forecast.Result = PickClean
		for _, need := range s.needs {
			s.forecast.Result, s.forecast.Needs = PickNeeds, append(s.forecast.Needs, r.ref(need))
		}
	}
	return forecasts, nil
}

// guess returns a round's prerequisites in order, or none if they would be too many.
func (r *reviewer) guess(s *search, round int) []*history.Change {
	if round == 0 {
		return nil
	}
	lacking := func(c *history.Change) bool {
		return !r.inFrom[c] && !r.syncs[c] && c.Order < s.change.Order && c.Coverage() < 0.8
	}
	queue := slices.Clone(r.toBlame.builtOn[s.change])
	for _, path := range s.forecast.Conflicts {
		earlier := slices.DeleteFunc(slices.Clone(r.byPath[path]), func(c *history.Change) bool { return round < 2 || !lacking(c) })
		if round == 3 {
			// One of all those may conflict itself, so try the latest alone.
			earlier = earlier[max(0, len(earlier)-1):]
		}
		queue = append(queue, earlier...)
	}
	var needs []*history.Change
	for ; len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; lacking(next) && !slices.Contains(needs, next) {
			if needs, queue = append(needs, next), append(queue, r.toBlame.builtOn[next]...); len(needs) > maxNeeds {
				return nil
			}
		}
	}
	slices.SortFunc(needs, func(a, b *history.Change) int { return a.Order - b.Order })
	return needs
}

// prune drops each prerequisite that the pick can do without, newest first. That takes as many
// trials as there are prerequisites, where trying all subsets would double with each.
func prune(m *trials, searches []*search) error {
	for at := maxNeeds - 1; at >= 0; at-- {
		var tried []*search
		var batch []*trial
		for _, s := range searches {
			if at < len(s.needs) && len(s.needs) > 1 && !slices.Contains(s.certain, s.needs[at]) {
				tried, batch = append(tried, s), append(batch, s.trial(slices.Delete(slices.Clone(s.needs), at, at+1)))
			}
		}
		if err := m.run(batch); err != nil {
			return err
		}
		for i, s := range tried {
			if batch[i].clean() {
				s.needs = slices.Delete(s.needs, at, at+1)
			}
		}
	}
	return nil
}

func (r *reviewer) lookOutside(m *trials, missing []*history.Change) error {
	if len(r.Paths) == 0 {
		return nil
	}
	commits := make([]git.Commit, len(missing))
	for i, change := range missing {
		commits[i] = change.Commit
	}
	lists, err := r.scratch.Files(commits, nil, false)
	if err != nil {
		return err
	}
	inside := git.Under(r.Paths)
	batch := make([]*trial, len(missing))
	for i, change := range missing {
		outside := slices.DeleteFunc(lists[i], func(file git.File) bool { return inside(file.Path) })
		batch[i] = &trial{steps: [][]git.File{outside}}
		for _, file := range outside {
			r.entries[change].Pick.Outside = append(r.entries[change].Pick.Outside, file.Path)
		}
	}
	err = m.run(batch)
	for i, change := range missing {
		r.entries[change].Pick.ConflictsOutside = batch[i].conflicts
	}
	return err
}

// Prerequisites returns the changes in a commit's history that must be picked onto target before
// it, in order, when only what is under the limits is picked. It returns none if no set of them makes the pick clean.
func Prerequisites(s *git.Scratch, target string, commit git.Commit, limits []string) ([]Ref, error) {
	involved := []git.Commit{commit}
	var paths []string
	var needs []Ref
	// A prerequisite may touch other files, in which it has prerequisites of its own.
	for {
		changes, err := history.List(s, involved, limits)
		if err != nil {
			return nil, err
		}
		wider := slices.Compact(slices.Sorted(slices.Values(append(history.Paths(changes...), paths...))))
		if len(wider) == len(paths) {
			return needs, nil
		}
		paths = wider
		r, err := newReviewer(s, Request{From: End{Commit: target}, To: End{Commit: commit.Hash}, Paths: paths, Progress: func(string) {}}, true)
		if err != nil || len(r.to) == 0 {
			return nil, err
		}
		m, err := r.newTrials()
		if err != nil {
			return nil, err
		}
		forecasts, err := r.searchNeeds(m, r.to[len(r.to)-1:])
		if err != nil {
			return nil, err
		}
		needs = forecasts[0].Needs
		for _, change := range r.to {
			if slices.ContainsFunc(needs, func(need Ref) bool { return need.Commit == change.Hash }) {
				involved = append(involved, change.Commit)
			}
		}
	}
}
