// Package lease elects the leader, and tells every write whether this process still is it.
//
// client-go ends a leader's work only once it has tried to renew for a while. A process that was
// paused past its Lease would use that while to write beside its successor.
package lease

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"tideline.internal/cluster-autoscaler/internal/options"
)

var (
	// ErrLost ends a leader's work for good: what it knows may be older than a successor's writes.
	ErrLost       = errors.New("lost the Lease")
	errNotRenewed = errors.New("the Lease has not been renewed in time")
)

// Lease is one process's hold on the lock, for one term. It is safe for concurrent use.
type Lease struct {
	lock     resourcelock.Interface
	settings options.Election
	// term ends when the Lease is lost or given up.
	term context.Context
	end  context.CancelFunc

	mu sync.Mutex
	// renewed is when the last renewal that succeeded was sent. No standby saw it any earlier.
	renewed time.Time
}

// New returns a Lease that is not held yet.
func New(lock resourcelock.Interface, settings options.Election) *Lease {
	l := &Lease{lock: lock, settings: settings}
	l.term, l.end = context.WithCancel(context.Background())
	return l
}

// Check returns nil while a write may go out. That stops at the renew deadline, which leaves a
// write the rest of the Lease to arrive in.
func (l *Lease) Check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.renewed.IsZero() {
		return errNotRenewed
	}
	// The monotonic clock stands still while the whole machine is suspended.
	age := max(time.Since(l.renewed), time.Since(l.renewed.Round(0)))
	// Standbys read the duration from the Lease, in whole seconds.
	if age >= max(l.settings.LeaseDuration.Truncate(time.Second), time.Second) {
		l.end()
	}
	switch {
	case l.term.Err() != nil:
		return ErrLost
	case age >= l.settings.RenewDeadline:
		return errNotRenewed
	}
	return nil
}

// Fence wraps the transport of an API client, so that it reads at any time and writes only while
// Check allows. There it comes after the wait for the client's rate limit.
func (l *Lease) Fence(next http.RoundTripper) http.RoundTripper { return fence{l, next} }

type fence struct {
	lease *Lease
	next  http.RoundTripper
}

func (f fence) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		if err := f.lease.Check(); err != nil {
			if request.Body != nil {
				_ = request.Body.Close()
			}
			return nil, err
		}
	}
	return f.next.RoundTrip(request)
}

// observedLock is the lock as the elector uses it. It tells the Lease what became of each request.
type observedLock struct {
	resourcelock.Interface
	lease *Lease
}

func (o observedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := o.Interface.Get(ctx)
	o.lease.mu.Lock()
	defer o.lease.mu.Unlock()
	if err == nil && record.HolderIdentity != o.Identity() && !o.lease.renewed.IsZero() {
		o.lease.end()
	}
	return record, raw, err
}

func (o observedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return o.lease.renew(func() error { return o.Interface.Create(ctx, record) })
}

func (o observedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return o.lease.renew(func() error { return o.Interface.Update(ctx, record) })
}

func (l *Lease) renew(write func() error) error {
	sent := time.Now()
	if err := l.Check(); errors.Is(err, ErrLost) {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewed = sent
	return nil
}
