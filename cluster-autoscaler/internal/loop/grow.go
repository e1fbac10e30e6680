package loop

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const (
	// writeSpacing is how long a write has to itself before the next one starts.
	writeSpacing = 50 * time.Millisecond
	// stepTimeout leaves the pods of a write that hangs time to get another group within 30 s.
	stepTimeout = 15 * time.Second
)

// grow sends the plan's increases and leaves Azure's answers to the background, so that a slow
// group holds up no other. Until its answer comes, an increase counts as upcoming.
func (l *Loop) grow(ctx context.Context, decision *plan.Plan) {
	parts := l.ask(decision)
	if len(parts) == 0 {
		return
	}
	// What the nodes are for is stored first, so that a crash after the write cannot lose it.
	l.publish(ctx)

	for _, resource := range slices.Sorted(maps.Keys(parts)) {
		answered := make(chan struct{})
		l.background.Go(func() {
			defer close(answered)
			l.growResource(ctx, resource, parts[resource])
		})
		select {
		case <-answered:
		case <-time.After(writeSpacing):
		}
	}
}

// ask splits the plan by scale set or pool, and records the increases that go out now. One whose
// resource still owes an answer is left to a later plan, which will know that answer.
func (l *Loop) ask(decision *plan.Plan) map[string]*plan.Plan {
	l.mu.Lock()
	defer l.mu.Unlock()
	parts := map[string]*plan.Plan{}
	for _, increase := range decision.ScaleUp {
		// The sizes of a VMs pool, named POOL/SIZE, share one write.
		resource, _, _ := strings.Cut(strings.ToLower(increase.Group), "/")
		if l.growing[resource] {
			l.record(func(m *checkpoint.Checkpoint) { m.ScaleUp.CancelAttempts(increase.Group, decision.Time) })
			continue
		}
		if parts[resource] == nil {
			parts[resource] = new(*decision)
			parts[resource].ScaleUp = nil
		}
		parts[resource].ScaleUp = append(parts[resource].ScaleUp, increase)
	}
	for resource, part := range parts {
		l.growing[resource] = true
		for _, increase := range part.ScaleUp {
			l.record(func(c *checkpoint.Checkpoint) { c.RecordIncreaseSent(increase.Request(), part.Time) })
		}
	}
	return parts
}

func (l *Loop) growResource(ctx context.Context, resource string, part *plan.Plan) {
	l.Report.ScaleUpStarted(part)
	increases := make([]cloud.Increase, len(part.ScaleUp))
	for i := range increases {
		increases[i] = part.ScaleUp[i].Request()
		increases[i].Timeout = stepTimeout
	}
	outcomes := l.Cloud.IncreaseSize(ctx, increases)
	l.mu.Lock()
	delete(l.growing, resource)
	for i, increase := range increases {
		l.record(func(c *checkpoint.Checkpoint) {
			c.RecordIncreaseOutcome(increase, outcomes[i], part.Time, time.Now(), &l.Cluster.Policy.Nodes)
		})
	}
	l.mu.Unlock()
	l.Report.ScaleUpEnded(ctx, part, outcomes)
	l.wake()
}
