package loop

import (
	"cmp"
	"context"
	"sync"

	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/report"
)

// publisher writes the status in the background, so that a slow API server holds up no decision. What is published during a
// write goes out with the next, of which there is only one.
type publisher struct {
	report  *report.Reporter
	running sync.WaitGroup

	mu              sync.Mutex
	next            *statusWrite
	writing, failed bool
}

// statusWrite implements actuate.Write.
type statusWrite struct {
	plan       *plan.Plan
	checkpoint *checkpoint.Checkpoint
	// stored is set before done is closed.
	done   chan struct{}
	stored bool
}

func (w *statusWrite) Stored(ctx context.Context) bool {
	select {
	case <-w.done:
		return w.stored
	case <-ctx.Done():
		return false
	}
}

func (p *publisher) publish(ctx context.Context, decision *plan.Plan, saved *checkpoint.Checkpoint) *statusWrite {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.next = cmp.Or(p.next, &statusWrite{done: make(chan struct{})})
	p.next.plan, p.next.checkpoint = decision, saved
	if !p.writing {
		p.writing = true
		p.running.Go(func() { p.writeAll(ctx) })
	}
	return p.next
}

func (p *publisher) writeAll(ctx context.Context) {
	for w := p.take(nil); w != nil; w = p.take(w) {
		err := p.report.WriteStatus(ctx, w.plan, w.checkpoint)
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not write the status")
			p.report.Metrics.Failed("apiCallError")
		}
		w.stored = err == nil
	}
}

// take ends the last write, if there was one, and returns the next, if there is one.
func (p *publisher) take(last *statusWrite) (next *statusWrite) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last != nil {
		p.failed = !last.stored
		close(last.done)
	}
	next, p.next, p.writing = p.next, nil, p.next != nil
	return next
}

// inDoubt reports whether the last write has failed, or has yet to end.
func (p *publisher) inDoubt() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failed || p.writing
}
