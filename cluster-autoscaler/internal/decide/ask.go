package decide

import (
	"slices"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

// AskExpander sends a request to the gRPC expander. It is called between decisions, never from within one, and is told
// how many requests have come before it for the same plan. A nil one never gets an answer.
type AskExpander func(request *plan.ExpanderRequest, earlier int) plan.ExpanderResponse

// Decide decides, and again with each response that the decision has lacked. It adds the responses to the input.
func (ask AskExpander) Decide(c *Cluster, input *Input, saved *checkpoint.Checkpoint, now time.Time) (*plan.Plan, *checkpoint.Checkpoint) {
	for earlier := 0; ; earlier++ {
		decision, next := Decide(c, *input, saved, now)
		if decision.ExpanderRequest == nil {
			return decision, next
		}
		response := plan.ExpanderResponse{Failed: true}
		if ask != nil {
			response = ask(decision.ExpanderRequest, earlier)
		}
		input.ExpanderResponses = append(slices.Clip(input.ExpanderResponses), response)
	}
}
