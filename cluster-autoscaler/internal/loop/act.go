package loop

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/actuate"
	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

// act carries a plan out. Growth comes first, since pods are waiting for it.
func (l *Loop) act(ctx context.Context, decision *plan.Plan) {
	start := time.Now()
	if len(decision.ScaleUp) > 0 {
		l.grow(ctx, decision)
	}
	l.Report.Metrics.Took("scaleUp", time.Since(start))

	start = time.Now()
	l.startDiscards(ctx, decision.InstanceDeletions)
	for _, node := range decision.Untaint {
		if reopened, err := l.actuator.Untaint(ctx, node); reopened || err != nil {
			l.Report.Untainted(ctx, node, err)
		}
	}
	l.startRemovals(ctx, decision.NodeDeletions)
	if len(decision.AddSoftTaint)+len(decision.RemoveSoftTaint) > 0 && l.marking.TryLock() {
		l.background.Go(func() {
			defer l.marking.Unlock()
			l.mark(ctx, decision)
		})
	}
	l.Report.Metrics.Took("scaleDown", time.Since(start))
}

func (l *Loop) mark(ctx context.Context, decision *plan.Plan) {
	start := time.Now()
	for i, node := range slices.Concat(decision.RemoveSoftTaint, decision.AddSoftTaint) {
		if err := l.actuator.SetSoftTaint(ctx, node, i >= len(decision.RemoveSoftTaint)); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not change the candidate taint", "node", node)
		}
	}
	l.Report.Metrics.Took("scaleDown:softTaintUnneeded", time.Since(start))
}

func (l *Loop) startRemovals(ctx context.Context, removals []plan.NodeDeletion) {
	if len(removals) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	start := time.Now()
	runs := make([]func(context.Context) error, len(removals))
	for i, removal := range removals {
		l.running[removal.Node], runs[i] = removal, l.actuator.Begin(removal)
		l.record(func(m *checkpoint.Checkpoint) { m.ScaleDown.RecordDeletionStarted(removal.Group, start) })
	}
	l.Report.Metrics.SetPendingDeletions(len(l.running))
	for i, removal := range removals {
		node := l.Cluster.View.Nodes.Named(removal.Node)
		l.background.Go(func() {
			err := runs[i](ctx)
			if ctx.Err() == nil {
				l.Report.NodeDeletionEnded(ctx, removal, node, time.Since(start), err)
				l.endRemoval(removal, err)
			}
		})
	}
}

func (l *Loop) endRemoval(removal plan.NodeDeletion, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.running, removal.Node)
	l.Report.Metrics.SetPendingDeletions(len(l.running))
	if errors.Is(err, actuate.ErrUnconfirmed) {
		// The next pass takes it up again, but need not hurry to a server that did not answer.
		return
	}
	if err != nil {
		_, calledOff := errors.AsType[actuate.Aborted](err)
		l.record(func(m *checkpoint.Checkpoint) {
			m.ScaleDown.RecordDeletionFailed(removal.Node, removal.Group, calledOff, time.Now())
		})
	}
	if err != nil && removal.Resumed {
		// A lagging watch may show its taint a while longer, and each pass would take it up again.
		return
	}
	l.wake()
}

// wake asks for a pass without waiting for the scan interval.
func (l *Loop) wake() {
	select {
	case l.ended <- struct{}{}:
	default:
	}
}

// pretend is act for a dry run.
func (l *Loop) pretend(ctx context.Context, decision *plan.Plan) {
	l.Report.DryRun(ctx, decision)
	for _, increase := range decision.ScaleUp {
		l.remember(func(m *checkpoint.Checkpoint) { m.ScaleUp.CancelAttempts(increase.Group, decision.Time) })
	}
}
