package loop

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/actuate"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
)

// act carries a plan out. Growth comes first, since pods are waiting for it.
func (l *Loop) act(ctx context.Context, plan *decide.Plan) {
	start := time.Now()
	if len(plan.ScaleUp) > 0 {
		l.grow(ctx, plan)
	}
	l.Report.Metrics.Took("scaleUp", time.Since(start))

	start = time.Now()
	l.startDiscards(ctx, plan.InstanceDeletions)
	for _, node := range plan.Untaint {
		if reopened, err := l.actuator.Untaint(ctx, node); reopened || err != nil {
			l.Report.Untainted(ctx, node, err)
		}
	}
	l.startRemovals(ctx, plan.NodeDeletions)
	if len(plan.AddSoftTaint)+len(plan.RemoveSoftTaint) > 0 && l.marking.TryLock() {
		l.background.Go(func() {
			defer l.marking.Unlock()
			l.mark(ctx, plan)
		})
	}
	l.Report.Metrics.Took("scaleDown", time.Since(start))
}

func (l *Loop) mark(ctx context.Context, plan *decide.Plan) {
	start := time.Now()
	for i, node := range slices.Concat(plan.RemoveSoftTaint, plan.AddSoftTaint) {
		if err := l.actuator.SetSoftTaint(ctx, node, i >= len(plan.RemoveSoftTaint)); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not change the candidate taint", "node", node)
		}
	}
	l.Report.Metrics.Took("scaleDown:softTaintUnneeded", time.Since(start))
}

func (l *Loop) startRemovals(ctx context.Context, removals []scaledown.NodeDeletion) {
	if len(removals) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	start := time.Now()
	runs := make([]func(context.Context) error, len(removals))
	for i, removal := range removals {
		l.running[removal.Node], runs[i] = removal, l.actuator.Begin(removal)
		l.Decider.Remember(func(m *decide.Memory) { m.ScaleDown.Removing(removal.Group, start) })
	}
	l.Report.Metrics.SetPendingDeletions(len(l.running))
	for i, removal := range removals {
		node := l.Decider.View.Nodes.Named(removal.Node)
		l.background.Go(func() {
			err := runs[i](ctx)
			if ctx.Err() == nil {
				l.Report.NodeDeletionEnded(ctx, removal, node, time.Since(start), err)
				l.endRemoval(removal, err)
			}
		})
	}
}

func (l *Loop) endRemoval(removal scaledown.NodeDeletion, err error) {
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
		l.Decider.Remember(func(m *decide.Memory) { m.ScaleDown.RemovalFailed(removal, calledOff, time.Now()) })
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
func (l *Loop) pretend(ctx context.Context, plan *decide.Plan) {
	l.Report.DryRun(ctx, plan)
	for _, increase := range plan.ScaleUp {
		l.remember(func(m *decide.Memory) { m.ScaleUp.Refused(increase.Group, plan.Time) })
	}
}
