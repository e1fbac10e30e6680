package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tideline.internal/scripts/internal/git"
)

// Carrier moves patches onto another branch, and leaves out those that it has already.
type Carrier struct {
	// Patches are the commits to move, in order.
	Patches []*Change

	scratch    *git.Scratch
	comparison *Comparison
	theirs     []*Change
}

// Carried is what became of a patch.
type Carried struct {
	git.Merged
	// Present means that the branch has the patch. The merge is then of no use.
	Present bool
	// As is the change of the branch that holds the patch or a part of it, if one is known.
	As *Change
	// LeftOut are the files for which the branch has nothing, although it has a part of the patch.
	LeftOut []string
	Note    string
}

// NewCarrier looks for the patches among the changes that onto has and since lacks.
func NewCarrier(s *git.Scratch, patches []git.Commit, since, onto string) (c *Carrier, err error) {
	c = &Carrier{scratch: s}
	if c.Patches, err = List(s, patches, nil); err != nil || len(patches) == 0 {
		return c, err
	}
	if _, err := s.MergeBases(since, onto); err != nil {
		return nil, err
	}
	if paths := Paths(c.Patches...); len(paths) > 0 {
		if c.theirs, err = listSide(s, since, onto, paths); err != nil {
			return nil, err
		}
	}
	if err := addHunksUnlessBulk(s, c.Patches, c.theirs); err != nil {
		return nil, err
	}
	if c.comparison, err = Compare(s, [2]string{onto, patches[len(patches)-1].Hash}, c.Patches, c.theirs); err != nil {
		return nil, err
	}
	Pair(c.Patches, c.theirs)
	return c, nil
}

// Carry merges a patch into a tree. A conflict is never settled by preferring a side, and a
// clean merge is not trusted either: a patch that was taken in another place merges cleanly.
func (c *Carrier) Carry(patch *Change, tree string) (Carried, error) {
	merged, err := c.scratch.Pick(tree, patch.Commit)
	if err != nil {
		return Carried{}, err
	}
	result := Carried{Merged: merged, Present: merged.Clean && merged.Tree == tree}
	if len(patch.Links) > 0 {
		result.As = patch.Links[0].B
	}
	if result.Present {
		return result, nil
	}
	if picks := c.picksOf(patch); len(picks) > 0 {
		return c.carryPicked(patch, picks, result), nil
	}
	if result.As == nil {
		return result, nil
	}
	if revert := c.revertOf(result.As); revert != nil {
		result.Note = fmt.Sprintf("taken as %s, but reverted by %s", result.As.Label(), revert.Label())
		return result, nil
	}

	effect := &Change{}
	if merged.Clean {
		if effect, err = c.effectOf(tree, merged.Tree); err != nil {
			return Carried{}, err
		}
	}
	// A change that moves a file deletes all of its lines, and so seems to hold a patch that deletes some.
	// If the merge finds them all still there to delete, it does not.
	if deleted := patch.deleted(); deleted > 0 && effect.deleted() >= deleted {
		return Carried{Merged: merged}, nil
	}

	lacking := c.lacking(patch)
	taken := 1 - share(total(lacking), patch.size)
	// Two small changes with one title, such as version bumps, may well disagree.
	certain := slices.ContainsFunc(patch.Links, (*Link).named) || patch.size-total(patch.left) >= 3 && (taken >= 0.6 || patch.HasStrongLink())
	// Another change may have brought the lines of a file, or a later patch may take them back.
	result.LeftOut = slices.DeleteFunc(patch.LeftOut(), func(file string) bool {
		return total(patch.leftIn(file)) > 0 && !slices.Contains(filesOf(lacking), file)
	})
	whole := len(result.LeftOut) == 0
	switch {
	case whole && (total(lacking) == 0 || certain && patch.adapted(lacking) || !merged.Clean && taken >= 0.8 && patch.HasStrongLink()):
		result.Present = true
	case merged.Clean && taken >= 0.8:
		result.Present = patch.duplicatedBy(effect)
	}
	if !result.Present {
		result.Note = fmt.Sprintf("%s took a part of it", result.As.Label())
	} else if total(lacking) > 0 {
		result.Note = fmt.Sprintf("taken in adapted form: %d of its lines differ, in %s", total(lacking), strings.Join(filesOf(lacking), ", "))
	}
	return result, nil
}

// PickedFrom is the line by which a commit says that it is a pick, as git cherry-pick -x writes it.
func PickedFrom(hash string) string { return "(cherry picked from commit " + hash + ")" }

// picksOf returns the changes of the branch that are picks of the patch, and still stand.
func (c *Carrier) picksOf(patch *Change) []*Change {
	return slices.DeleteFunc(slices.Clone(c.theirs), func(other *Change) bool {
		return !strings.Contains(other.Body, PickedFrom(patch.Hash)) || c.revertOf(other) != nil
	})
}

// carryPicked goes by files and not by lines, since whoever resolved a conflict may have kept none of the lines.
func (c *Carrier) carryPicked(patch *Change, picks []*Change, result Carried) Carried {
	result.LeftOut = slices.DeleteFunc(patch.LeftOut(), func(file string) bool {
		return slices.ContainsFunc(picks, func(pick *Change) bool { return pick.touches[file] != nil })
	})
	if result.As, result.Present = picks[0], len(result.LeftOut) == 0; !result.Present {
		result.Note = fmt.Sprintf("%s took a part of it", result.As.Label())
	}
	return result
}

// lacking returns the lines of a patch that neither its counterparts nor other changes have
// brought to the branch, and that a later patch does not take back.
func (c *Carrier) lacking(patch *Change) map[Key]int {
	lacking := maps.Clone(patch.left)
	maps.DeleteFunc(lacking, func(key Key, count int) bool {
		if count == 0 || slices.ContainsFunc(c.Patches[patch.Order+1:], func(later *Change) bool { return later.lines[key.Opposite()] > 0 }) {
			return true
		}
		there, wanted := c.comparison.counts[0][key.File][key.Text], c.comparison.counts[1][key.File][key.Text]
		return key.Text[0] != 0 && (key.Sign == '+' && there >= max(1, wanted) || key.Sign == '-' && there <= wanted)
	})
	return lacking
}

// revertOf returns the later change that undid one, unless a still later one did it again.
func (c *Carrier) revertOf(taken *Change) (revert *Change) {
	opposite := map[Key]int{}
	for key, count := range taken.lines {
		opposite[key.Opposite()] = count
	}
	for _, later := range c.theirs {
		// A rewrite deletes the same lines as a revert, but adds others.
		mostly := func(lines map[Key]int) bool {
			return share(overlap(lines, later.lines), max(taken.size, later.size)) >= 0.8
		}
		switch {
		case later.Order <= taken.Order:
		case later.Undoes(taken), mostly(opposite):
			revert = later
		case later.id == taken.id, mostly(taken.lines):
			revert = nil
		}
	}
	return revert
}

// effectOf returns what a clean merge changes.
func (c *Carrier) effectOf(before, after string) (*Change, error) {
	parent, err := c.scratch.Write(git.Commit{}, before, "", "")
	if err != nil {
		return nil, err
	}
	commit, err := c.scratch.Write(git.Commit{}, after, parent.Hash, "")
	if err != nil {
		return nil, err
	}
	effect, err := List(c.scratch, []git.Commit{commit}, nil)
	if err != nil {
		return nil, err
	}
	for i, file := range effect[0].Files {
		effect[0].Files[i].Bulk = c.comparison.bulk[file.Path]
	}
	if err := addHunks(c.scratch, effect); err != nil {
		return nil, err
	}
	c.comparison.digest(effect[0])
	return effect[0], nil
}

// deleted counts the lines that the change deletes.
func (c *Change) deleted() (count int) {
	for key, times := range c.lines {
		if key.Sign == '-' {
			count += times
		}
	}
	return count
}

// duplicatedBy reports whether a clean merge of the patch adds once more what its counterparts have added.
func (c *Change) duplicatedBy(effect *Change) bool {
	shared := map[Key]int{}
	for key, count := range c.lines {
		if key.Sign == '+' {
			shared[key] = count - c.left[key]
		}
	}
	return share(overlap(shared, effect.lines), total(shared)) >= 0.5
}

func filesOf(lines map[Key]int) []string {
	files := map[string]bool{}
	for key := range lines {
		files[key.File] = true
	}
	return slices.Sorted(maps.Keys(files))
}
