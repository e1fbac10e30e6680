// Package verdict compares what a dry run would do with what happens to the cluster. A node group's size that rises, and a node
// that is tainted for deletion or goes, are taken for the work of the other autoscaler.
package verdict

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

const (
	// maxKept is how many comparisons are listed. The tally counts all.
	maxKept = 500
	// patienceScans is how many scan intervals one side has to follow the other.
	patienceScans = 12
	// lateness is how long a scale-up that we no longer ask for can still be matched, since Azure's sizes are cached.
	lateness = 10 * time.Minute
)

// Comparer is safe for concurrent use.
type Comparer struct {
	patience  time.Duration
	expanders string

	mu    sync.Mutex
	since time.Time
	last  *plan.Plan
	tally answer.Tally
	kept  []*comparison
	// scaleUps, by node group, and removals, by node, are the comparisons that can still change.
	scaleUps, removals map[string]*comparison
}

type comparison struct {
	answer.Comparison
	// moved is when either side last changed its number, and wanted when the dry run last asked for it.
	moved, wanted time.Time
}

// New returns a comparer that has seen nothing.
func New(scanInterval time.Duration, expanders []string) *Comparer {
	return &Comparer{
		patience: patienceScans * scanInterval, expanders: strings.Join(expanders, ","), since: time.Now(),
		tally:    answer.Tally{ScaleUps: map[answer.Result]int{}, Removals: map[answer.Result]int{}},
		scaleUps: map[string]*comparison{}, removals: map[string]*comparison{},
	}
}

// Observe takes the plan of each loop iteration, and logs each comparison that it settles.
func (c *Comparer) Observe(ctx context.Context, decision *plan.Plan, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last == nil {
		c.last = decision
	}
	c.compareScaleUps(ctx, decision, now)
	c.compareRemovals(ctx, decision, now)
	c.last = decision
}

// Verdict returns the comparisons so far.
func (c *Comparer) Verdict() answer.Verdict {
	c.mu.Lock()
	defer c.mu.Unlock()
	verdict := answer.Verdict{
		Version: answer.Version, Since: c.since, Comparisons: []answer.Comparison{},
		Tally: answer.Tally{ScaleUps: maps.Clone(c.tally.ScaleUps), Removals: maps.Clone(c.tally.Removals)},
	}
	for _, kept := range c.kept {
		verdict.Comparisons = append(verdict.Comparisons, kept.Comparison)
	}
	return verdict
}

func (c *Comparer) open(kind answer.ActionKind, group, node string, now time.Time) *comparison {
	opened := &comparison{Comparison: answer.Comparison{Time: now, Kind: kind, Group: group, Node: node, Result: answer.Open}, moved: now}
	c.counts(kind)[answer.Open]++
	if c.kept = append(c.kept, opened); len(c.kept) > maxKept {
		// The differences are what people read, so agreements go first.
		oldest := max(slices.IndexFunc(c.kept, func(kept *comparison) bool { return kept.Result == answer.Agreed }), 0)
		c.kept = slices.Delete(c.kept, oldest, oldest+1)
	}
	return opened
}

func (c *Comparer) counts(kind answer.ActionKind) map[answer.Result]int {
	if kind == answer.ScaleUp {
		return c.tally.ScaleUps
	}
	return c.tally.Removals
}

// settle also corrects a difference, if the other side has followed after all.
func (c *Comparer) settle(ctx context.Context, settled *comparison, result answer.Result) {
	if settled.Result == result {
		return
	}
	c.counts(settled.Kind)[settled.Result]--
	c.counts(settled.Kind)[result]++
	settled.Result = result
	klog.FromContext(ctx).Info("Dry run: verdict", "result", result, "action", settled.Kind, "group", settled.Group, "node", settled.Node,
		"ours", settled.Ours, "theirs", settled.Theirs, "reason", settled.Reason, "agreed", c.tally.Of(answer.Agreed), "differed", c.tally.Of(answer.Differed))
}
