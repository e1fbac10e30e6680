package decide

import (
	"reflect"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

// Cache saves an idle cluster from being decided on again and again. The zero value is empty.
type Cache struct {
	plan       *plan.Plan
	generation int
	input      Input
	checkpoint *checkpoint.Checkpoint

	// Expander, if set, answers for the gRPC expander.
	Expander AskExpander
}

// Decide is the function of that name. If the last plan had nothing to do, and nothing that it
// depended on has changed, time included, it is returned again and fresh is false.
func (last *Cache) Decide(c *Cluster, input Input, saved *checkpoint.Checkpoint, now time.Time) (_ *plan.Plan, _ *checkpoint.Checkpoint, fresh bool) {
	if last.plan != nil && !last.plan.HasActions() && (last.plan.ValidUntil.IsZero() || now.Before(last.plan.ValidUntil)) &&
		last.generation == c.generation && last.checkpoint == saved && reflect.DeepEqual(input, last.input) {
		return last.plan, saved, false
	}
	// The input keeps the responses, so that a plan that rests on any is not given again.
	last.generation, last.input = c.generation, input
	last.plan, last.checkpoint = last.Expander.Decide(c, &last.input, saved, now)
	return last.plan, last.checkpoint, true
}
