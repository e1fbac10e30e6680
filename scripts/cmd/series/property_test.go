package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"tideline.internal/scripts/internal/gittest"
	"tideline.internal/scripts/internal/review"
)

// randomEdit inserts, deletes, indents or moves some lines at a place that the tree decides.
func randomEdit(random *rand.Rand, name string) change {
	path, place, kind, count := []string{a, b}[random.IntN(2)], random.Float64(), random.IntN(6), 1+random.IntN(4)
	return func(tree gittest.Tree) {
		all := slices.Collect(strings.Lines(tree[path].Text))
		at := int(place * float64(len(all)-count))
		switch span := slices.Clone(all[at : at+count]); kind {
		case 0:
			all = slices.Delete(all, at, at+count)
		case 1:
			all[at] = "\t" + all[at]
		case 2:
			all = append(slices.Delete(all, at, at+count), span...)
		case 3:
			all = slices.Insert(all, at, function(name))
		default:
			all = slices.Insert(all, at, lines(name, count))
		}
		put(path, strings.Join(all, ""))(tree)
	}
}

// Whatever happened on two related branches, every line has a cause that is listed, and a change
// that is forecast to pick cleanly, alone or after others, does.
func TestRandomHistoriesAreExplained(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, r := rand.New(rand.NewPCG(seed, 0)), newRepo(t)
			for i := range 30 {
				edit, message := randomEdit(random, fmt.Sprintf("n%d_", i)), fmt.Sprintf("Change %d (#%d)", i, i+1)
				for _, branch := range [][]string{{"main"}, {"main"}, {"old"}, {"main", "old"}}[random.IntN(4)] {
					r.Commit(branch, message, edit)
				}
			}
			report, explained := reviewOf(t, r), 0
			for _, entry := range report.Changes {
				explained += entry.Lines
			}
			assert.Zero(t, report.UnexplainedLines)
			assert.Equal(t, report.AddedLines+report.DeletedLines, explained)

			slices.Reverse(report.Changes)
			for _, result := range []string{review.PickClean, review.PickNeeds} {
				if at := slices.IndexFunc(report.Changes, func(e *review.Entry) bool { return e.Pick != nil && e.Pick.Result == result }); at >= 0 {
					args := []string{"pick", "--repo", r.Dir(), "--onto", "old", "--dry-run"}
					for _, ref := range append(report.Changes[at].Pick.Needs, report.Changes[at].Ref) {
						args = append(args, ref.Commit)
					}
					tool(t, 0, args...)
				}
			}
		})
	}
}
