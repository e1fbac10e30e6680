package checkpoint

import (
	"maps"
	"time"

	"github.com/samber/lo"
)

// ScaleDown holds the timers of scale-down.
type ScaleDown struct {
	// Unneeded holds since when each node has been unneeded in every decision.
	Unneeded map[string]time.Time `json:"unneeded,omitempty"`
	// Failed holds when each node's deletion last failed.
	Failed map[string]time.Time `json:"failed,omitempty"`
	// Activity is by group. That of the whole cluster is under "".
	Activity map[string]Activity `json:"activity,omitempty"`
	// Examined has the nodes that have had their turn, while a time limit keeps others waiting.
	Examined []string `json:"examined,omitempty"`
	// Decided is set after the first decision, which may take over another autoscaler's timers.
	Decided bool `json:"decided,omitempty"`
}

// Activity is when the things last happened that hold deletions back.
type Activity struct {
	Added   time.Time `json:"added,omitzero"`
	Removed time.Time `json:"removed,omitzero"`
	Failed  time.Time `json:"failed,omitzero"`
}

func (s *ScaleDown) note(group string, change func(*Activity)) {
	if s.Activity == nil {
		s.Activity = map[string]Activity{}
	}
	for _, key := range []string{"", group} {
		activity := s.Activity[key]
		change(&activity)
		s.Activity[key] = activity
	}
}

// RecordScaleUp records a scale-up.
func (s *ScaleDown) RecordScaleUp(group string, now time.Time) {
	s.note(group, func(a *Activity) { a.Added = now })
}

// RecordDeletionStarted records that a deletion has begun.
func (s *ScaleDown) RecordDeletionStarted(group string, now time.Time) {
	s.note(group, func(a *Activity) { a.Removed = now })
}

// RecordDeletionFailed records a deletion that did not go through. One that was merely aborted,
// because the node is needed after all, holds no other node back.
func (s *ScaleDown) RecordDeletionFailed(node, group string, aborted bool, now time.Time) {
	delete(s.Unneeded, node)
	if aborted {
		return
	}
	s.Failed = lo.Assign(s.Failed, map[string]time.Time{node: now})
	s.note(group, func(a *Activity) { a.Failed = now })
}

func (s ScaleDown) clone() ScaleDown {
	s.Unneeded, s.Failed, s.Activity = maps.Clone(s.Unneeded), maps.Clone(s.Failed), maps.Clone(s.Activity)
	return s
}
