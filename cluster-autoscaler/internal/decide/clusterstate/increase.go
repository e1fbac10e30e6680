package clusterstate

import (
	"cmp"
	"slices"
	"time"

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

	// shortPause is how long a group is passed over after a fault that says nothing about it. It
	// doubles with each setback in a row, and after mostPauses the group goes into backoff.
	shortPause = 10 * time.Second
	mostPauses = 3
)

// Asking records an increase before it is sent, so that it is not lost with its answer.
func (m *Memory) Asking(increase cloud.Increase, now time.Time) {
	group := m.of(increase.NodeGroupID)
	group.Target, group.Grown, group.Doubted, group.Unanswered = increase.To, now, now.Add(longestAnswer), true
	group.Unlisted = append(group.Unlisted, Slots{Count: increase.To - increase.From, Since: now})
}

// Recalled prepares a memory for a new process. Its provider does not know of the last one's
// writes, and so cannot tell a stale read from a true one.
func (m Memory) Recalled() {
	for _, group := range m {
		group.Doubted = group.Grown.Add(staleReads)
	}
}

// Answered records what became of an increase.
func (m *Memory) Answered(increase cloud.Increase, outcome cloud.Outcome, now time.Time, policy *policy.Nodes) {
	group, err := m.of(increase.NodeGroupID), outcome.Err
	group.Doubted, group.Unanswered = time.Time{}, outcome.InDoubt()
	if err == nil {
		group.Setbacks = 0
		return
	}
	// The pause starts once the pods are free to go elsewhere, or they would come straight back.
	free := now
	if outcome.InDoubt() {
		free = now.Add(max(group.Grown.Add(lateWrite).Sub(now), lateRead))
		group.Doubted = free
	} else {
		group.Target = increase.From + outcome.Added
		slots := group.latestSlots()
		slots.Count = min(slots.Count, outcome.Added)
	}

	backoff, code := &group.Backoff, cmp.Or(err.Code, string(err.Class))
	if !slices.Contains([]cloud.Class{cloud.Throttled, cloud.Conflict, cloud.Preempted, cloud.Unreachable}, err.Class) {
		backoff.Start(now, code, err.Message, policy)
		return
	}
	group.Setbacks++
	if outcome.Unsent && err.Class == cloud.Conflict {
		// Waiting for an earlier operation to end is no fault of the group.
		group.Setbacks = min(group.Setbacks, mostPauses)
	}
	if group.Setbacks > mostPauses {
		backoff.Start(now, code, err.Message, policy)
	}
	pause := shortPause << (min(group.Setbacks, mostPauses) - 1)
	if until := free.Add(max(err.RetryAfter, pause)); until.After(backoff.Until) {
		backoff.Until, backoff.Code, backoff.Message = until, code, err.Message
	}
}

// latestSlots returns what is still unlisted of the latest increase, which may be nothing.
func (m *GroupMemory) latestSlots() *Slots {
	for i, slots := range slices.Backward(m.Unlisted) {
		if slots.Since.Equal(m.Grown) {
			return &m.Unlisted[i]
		}
	}
	return &Slots{}
}
