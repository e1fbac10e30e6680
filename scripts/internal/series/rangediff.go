package series

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tideline.internal/scripts/internal/git"
	"tideline.internal/scripts/internal/history"
)

// PatchPair is a patch in either or both of two series.
type PatchPair struct {
	Subject string `json:"subject"`
	// Result is "unchanged", "context-moved", "edited", "only-in-from" or "only-in-to".
	Result string `json:"result"`
}

// versioned is a patch, narrowed to the paths, and its version in the other series if it has one.
type versioned struct {
	*history.Change
	number int
	diff   string
	other  *versioned
}

// rangeDiff compares the patches of two series. Its text has git range-diff's form, without the
// hashes, which change with every rebase.
func (s *Session) rangeDiff(from, to *line, paths []string) (pairs []PatchPair, _ string, err error) {
	old, err := s.patchesUnder(from, paths)
	if err != nil {
		return nil, "", err
	}
	now, err := s.patchesUnder(to, paths)
	if err != nil {
		return nil, "", err
	}
	if err := s.pairPatches(old, now); err != nil {
		return nil, "", err
	}
	var text strings.Builder
	for _, patch := range now {
		pair, left, sign, diff := PatchPair{patch.Subject, "only-in-to"}, "-", ">", ""
		if before := patch.other; before != nil {
			left = fmt.Sprint(before.number)
			if pair.Result, err = s.compare(before.Commit, patch.Commit); err == nil && (pair.Result == "edited" || before.Subject+before.Body != patch.Subject+patch.Body) {
				diff, err = s.scratch.RangeDiff(before.Commit, patch.Commit, true)
			}
			if err != nil {
				return nil, "", err
			}
			if sign = "="; diff != "" || pair.Result == "edited" {
				sign = "!"
			}
		}
		pairs = append(pairs, pair)
		fmt.Fprintf(&text, "%s: %s %d: %s\n%s", left, sign, patch.number, patch.Subject, diff)
	}
	for _, patch := range old {
		if patch.other == nil {
			pairs = append(pairs, PatchPair{patch.Subject, "only-in-from"})
			fmt.Fprintf(&text, "%d: < -: %s\n", patch.number, patch.Subject)
		}
	}
	return pairs, text.String(), nil
}

func (s *Session) patchesUnder(l *line, paths []string) (patches []*versioned, err error) {
	for i, commit := range l.commits {
		commit, touches, err := s.scratch.Narrow(commit, git.Under(paths))
		if err != nil {
			return nil, err
		}
		changes, err := history.List(s.scratch, []git.Commit{commit}, nil)
		if err != nil {
			return nil, err
		}
		if touches {
			patches = append(patches, &versioned{Change: changes[0], number: i + 1, diff: l.Patches[i].Diff})
		}
	}
	return patches, nil
}

// pairPatches goes by subject, which is all that a rewritten patch keeps, then by an equal diff, and then by git's judgement.
func (s *Session) pairPatches(old, now []*versioned) (err error) {
	for _, same := range []func(a, b *versioned) bool{
		func(a, b *versioned) bool { return strings.EqualFold(a.Subject, b.Subject) },
		func(a, b *versioned) bool { return a.diff == b.diff },
		func(a, b *versioned) bool {
			if !slices.Equal(history.Paths(a.Change), history.Paths(b.Change)) {
				return false
			}
			diff, failure := s.scratch.RangeDiff(a.Commit, b.Commit, false)
			err = cmp.Or(err, failure)
			return diff != ""
		},
	} {
		for _, patch := range now {
			for _, before := range old {
				if patch.other == nil && before.other == nil && same(before, patch) {
					patch.other, before.other = before, patch
				}
			}
		}
	}
	return err
}
