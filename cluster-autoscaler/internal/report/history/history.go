// Package history keeps a bounded record of the autoscaler's actions, and stores it in the status ConfigMap.
package history

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

const (
	// MaxActions is how many are kept.
	MaxActions = 1000
	maxText    = 400
	maxNodes   = 20
	maxEvicted = 4
)

// Log is safe for concurrent use. Its zero value is empty.
type Log struct {
	mu      sync.Mutex
	actions []answer.Action
	// unsaved is set if an action has begun or ended since Store.
	unsaved bool
	// restored is set once the last leader's actions have been read.
	restored bool
	// compressed is the stored form, or nil if that is out of date.
	compressed []byte
}

// Actions returns them oldest first.
func (l *Log) Actions() []answer.Action {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append([]answer.Action{}, l.actions...)
}

// Unsaved reports whether a next leader would miss something.
func (l *Log) Unsaved() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unsaved
}

// Begin records an action that takes time. One that an earlier leader has begun keeps its time and its cause.
func (l *Log) Begin(action answer.Action, resumed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	action = bounded(action)
	if earlier := l.latest(action); resumed && earlier != nil && earlier.Outcome != answer.Done {
		action.Time, action.Cause, action.Evicted = earlier.Time, earlier.Cause, earlier.Evicted
		*earlier = action
	} else {
		l.add(action)
	}
	l.unsaved, l.compressed = true, nil
}

// End records the outcome of an action, whether or not Begin was told of it, and logs it.
func (l *Log) End(ctx context.Context, action answer.Action, err error) {
	action.Ended, action.Outcome = time.Now(), answer.Done
	if err != nil {
		action.Outcome, action.Error = answer.Failed, err.Error()
	}
	action = l.end(bounded(action))
	details := []any{"action", action.Kind, "group", action.Group, "nodes", action.Nodes}
	if action.Kind == answer.ScaleUp {
		details = []any{"action", action.Kind, "group", action.Group, "from", action.From, "to", action.To}
	}
	klog.FromContext(ctx).Info("History", append(details,
		"began", action.Time.UTC().Format(time.RFC3339), "cause", action.Cause, "evicted", action.Evicted, "outcome", action.Outcome, "error", action.Error)...)
}

func (l *Log) end(action answer.Action) answer.Action {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.compressed = nil
	switch earlier := l.latest(action); {
	case earlier != nil && (earlier.Outcome == answer.UnderWay || earlier.Outcome == answer.Interrupted && action.Kind == answer.ReplaceNodes):
		earlier.Ended, earlier.Outcome, earlier.Error, l.unsaved = action.Ended, action.Outcome, action.Error, true
		return *earlier
	case earlier != nil && action.Error != "" && earlier.Error == action.Error && earlier.Cause == action.Cause:
		// A fault that lasts must not push everything else out.
		earlier.Ended, earlier.Repeats = action.Ended, earlier.Repeats+1
	default:
		l.add(action)
		l.unsaved = true
	}
	return action
}

// Evicting notes a workload that loses a pod to the removal of a node.
func (l *Log) Evicting(node, workload string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, action := range slices.Backward(l.actions) {
		if action.Outcome == answer.UnderWay && action.Kind != answer.ReplaceNodes && action.Concerns(node) {
			if len(action.Evicted) < maxEvicted && !slices.Contains(action.Evicted, workload) {
				l.actions[i].Evicted, l.compressed = append(slices.Clip(action.Evicted), workload), nil
			}
			return
		}
	}
}

// latest returns the last action of that kind on the same subject, or nil.
func (l *Log) latest(like answer.Action) *answer.Action {
	for i, action := range slices.Backward(l.actions) {
		if action.Kind == like.Kind && action.Group == like.Group && slices.Equal(action.Nodes, like.Nodes) {
			return &l.actions[i]
		}
	}
	return nil
}

func (l *Log) add(actions ...answer.Action) {
	l.actions = append(l.actions, actions...)
	l.actions = slices.Delete(l.actions, 0, max(len(l.actions)-MaxActions, 0))
}

func bounded(action answer.Action) answer.Action {
	action.Time, action.Ended = action.Time.UTC().Truncate(time.Second), action.Ended.UTC().Truncate(time.Second)
	action.Cause, action.Error = why.Truncate(action.Cause, maxText), why.Truncate(action.Error, maxText)
	action.Nodes, action.Outcome = lo.Slice(action.Nodes, 0, maxNodes), lo.CoalesceOrEmpty(action.Outcome, answer.UnderWay)
	return action
}
