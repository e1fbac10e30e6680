package checkpoint

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const (
	// longestAnswer is more than the provider takes to answer an increase or to give up on it.
	longestAnswer = 2 * time.Minute
	// lateWrite is how long after it was asked for an increase with no clear answer is still
	// expected. Its pods then get another group. However slow the answer, it leaves lateRead.
	lateWrite = 20 * time.Second
	lateRead  = 5 * time.Second
	// staleReads is how long Azure may show a size from before a write.
	staleReads = 30 * time.Second

	// shortBackoff is how long a node group is passed over after a fault that says nothing about it. It
	// doubles with each such fault in a row, and after maxShortBackoffs the ordinary backoff begins.
	shortBackoff     = 10 * time.Second
	maxShortBackoffs = 3
)

// RecordIncreaseSent records an increase before it is sent, so that it is not lost with its answer.
func (c *Checkpoint) RecordIncreaseSent(increase cloud.Increase, now time.Time) {
	group := c.NodeGroup(increase.NodeGroupID)
	group.Target, group.LastIncrease, group.StaleUntil, group.Unanswered = increase.To, now, now.Add(longestAnswer), true
	group.Placeholders = append(group.Placeholders, Placeholders{Count: increase.To - increase.From, Since: now, Requested: true})
}

// RecordIncreaseCut corrects RecordIncreaseSent for an increase that is sent only in part, or not at all.
func (c *Checkpoint) RecordIncreaseCut(increase cloud.Increase) {
	group := c.NodeGroup(increase.NodeGroupID)
	if group.Target, group.LatestPlaceholders().Count = increase.To, increase.To-increase.From; increase.To == increase.From {
		group.StaleUntil, group.Unanswered = time.Time{}, false
	}
}

// RecordIncreaseOutcome records what became of an increase of the plan that was made at planned.
func (c *Checkpoint) RecordIncreaseOutcome(increase cloud.Increase, outcome cloud.Outcome, planned, now time.Time, policy *policy.Nodes) {
	if outcome.Err == nil || outcome.Added > 0 || outcome.InDoubt() {
		c.ScaleDown.RecordScaleUp(increase.NodeGroupID, now)
	} else {
		c.ScaleUp.CancelAttempts(increase.NodeGroupID, planned)
	}
	group, err := c.NodeGroup(increase.NodeGroupID), outcome.Err
	group.StaleUntil, group.Unanswered = time.Time{}, outcome.InDoubt()
	if err == nil {
		group.TransientFailures = 0
		return
	}
	// The backoff starts once the pods are free to go elsewhere, or they would come straight back.
	free := now
	if outcome.InDoubt() {
		free = now.Add(max(group.LastIncrease.Add(lateWrite).Sub(now), lateRead))
		group.StaleUntil = free
	} else {
		group.Target = increase.From + outcome.Added
		placeholders := group.LatestPlaceholders()
		placeholders.Count = min(placeholders.Count, outcome.Added)
	}

	backoff, code := &group.Backoff, cmp.Or(err.Code, string(err.Class))
	if !slices.Contains([]cloud.Class{cloud.Throttled, cloud.Conflict, cloud.Preempted, cloud.Unreachable}, err.Class) {
		backoff.Start(now, code, err.Message, policy)
		return
	}
	group.TransientFailures++
	if outcome.Unsent && err.Class == cloud.Conflict {
		// Waiting for an earlier operation to end is no fault of the node group.
		group.TransientFailures = min(group.TransientFailures, maxShortBackoffs)
	}
	if group.TransientFailures > maxShortBackoffs {
		backoff.Start(now, code, err.Message, policy)
	}
	length := shortBackoff << (min(group.TransientFailures, maxShortBackoffs) - 1)
	if until := free.Add(max(err.RetryAfter, length)); until.After(backoff.Until) {
		backoff.Until, backoff.Code, backoff.Message = until, code, err.Message
	}
}

// Placeholders stand for instances that were asked for at one time, and that Azure does not list yet.
type Placeholders struct {
	Count int       `json:"count"`
	Since time.Time `json:"since"`
	// Requested is set if we asked for them.
	Requested bool `json:"requested,omitempty"`
	// Failed is when its operation was seen to fail, and Lost is set once it is given up.
	Failed time.Time `json:"failed,omitzero"`
	Lost   bool      `json:"lost,omitempty"`
}

// GiveUpIncrease records that the latest increase, which got no answer, is no longer expected.
func (g *NodeGroup) GiveUpIncrease() {
	const remembered = 4
	g.GivenUp, g.Unanswered = append(slices.Clone(g.GivenUp[max(len(g.GivenUp)-remembered+1, 0):]), g.LastIncrease), false
}

// PlaceholderCount returns how much of the target size has no instance yet.
func (g *NodeGroup) PlaceholderCount() int {
	return lo.SumBy(g.Placeholders, func(placeholders Placeholders) int { return placeholders.Count })
}

// ResizePlaceholders sets their number. New instances replace the oldest that are still expected.
func (g *NodeGroup) ResizePlaceholders(count int, now time.Time) {
	excess := g.PlaceholderCount() - count
	if excess < 0 {
		g.Placeholders = append(g.Placeholders, Placeholders{Count: -excess, Since: now})
	}
	for _, lost := range []bool{false, true} {
		for i := range g.Placeholders {
			if placeholders := &g.Placeholders[i]; placeholders.Lost == lost && excess > 0 {
				filled := min(excess, placeholders.Count)
				placeholders.Count, excess = placeholders.Count-filled, excess-filled
			}
		}
	}
	g.Placeholders = slices.DeleteFunc(g.Placeholders, func(placeholders Placeholders) bool { return placeholders.Count == 0 })
}

// LatestPlaceholders returns those of the latest increase, which may be none.
func (g *NodeGroup) LatestPlaceholders() *Placeholders {
	for i, placeholders := range slices.Backward(g.Placeholders) {
		if placeholders.Since.Equal(g.LastIncrease) {
			return &g.Placeholders[i]
		}
	}
	return &Placeholders{}
}
