package azure

import (
	"context"
	"time"

	"k8s.io/klog/v2"
)

// spawn starts work that outlives the call. The caller holds mu.
func (p *Provider) spawn(ctx context.Context, work func(context.Context)) {
	if p.life.Err() == nil {
		ctx := klog.NewContext(p.life, klog.FromContext(ctx))
		p.background.Go(func() { work(ctx) })
	}
}

// task is background reading that callers wait for, but only until it is overdue.
type task struct {
	began, overdue time.Time
	done           chan struct{}
}

// runTask starts work unless that for the same key, which names what is read, is under way. It
// returns once the work has ended or has taken longer than wait. Changed announces a late result.
func (p *Provider) runTask(ctx context.Context, key any, wait, timeout time.Duration, work func(context.Context)) {
	clock := p.deps.Clock
	var t *task
	p.locked(func() {
		if t = p.tasks[key]; t != nil {
			return
		}
		now := clock.Now()
		t = &task{began: now, overdue: now.Add(wait), done: make(chan struct{})}
		p.tasks[key] = t
		p.spawn(ctx, func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			work(ctx)
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.tasks, key)
			close(t.done)
			if now := clock.Now(); !now.Before(t.overdue) && p.publish(now) {
				p.signal()
			}
		})
	})
	timer := clock.NewTimer(t.overdue.Sub(clock.Now()))
	defer timer.Stop()
	select {
	case <-t.done:
	case <-timer.C():
	case <-ctx.Done():
	case <-p.life.Done():
	}
}
