package loop

import (
	"context"
	"time"

	"tideline.internal/cluster-autoscaler/internal/decide"
)

func (l *Loop) grow(ctx context.Context, plan *decide.Plan) {
	// What the nodes are for is stored first, so that a crash after the write cannot lose it.
	l.mu.Lock()
	l.Decider.Asking(plan)
	l.mu.Unlock()
	l.publish(ctx)

	l.Report.Growing(plan)
	outcomes := l.Cloud.Grow(ctx, plan.Increases())
	l.mu.Lock()
	l.Decider.Answered(plan, outcomes, time.Now())
	l.mu.Unlock()
	l.Report.Grown(ctx, plan, outcomes)
}
