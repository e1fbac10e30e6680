package lease

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/klog/v2"
)

// Lead wins the Lease, runs lead until ctx ends or the Lease is lost, and gives the Lease up only
// after lead has returned. It is called once.
func (l *Lease) Lead(ctx context.Context, lead func(context.Context) error) error {
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: observedLock{l.lock, l}, LeaseDuration: l.settings.LeaseDuration, RenewDeadline: l.settings.RenewDeadline, RetryPeriod: l.settings.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(elected context.Context) { won <- elected }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return fmt.Errorf("--leader-elect-lease-duration, --leader-elect-renew-deadline and --leader-elect-retry-period: %w", err)
	}
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	defer context.AfterFunc(l.term, resign)()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		elector.Run(election)
	}()

	select {
	case <-ctx.Done():
	case elected := <-won:
		work, stop := context.WithCancel(elected)
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		if err = lead(work); elected.Err() != nil {
			l.end()
			return ErrLost
		}
	}
	// The provider's background work outlives lead, and must not outlive the Lease.
	l.end()
	<-ended
	if err := l.release(ctx); err != nil {
		klog.FromContext(ctx).Error(err, "Could not release the Lease; the next leader waits for it to run out")
	}
	return err
}

// release lets a successor in at once. client-go can do this too, but after a failed renewal it
// tries before it cancels the leader's work, which would then run on without a Lease.
func (l *Lease) release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	record, _, err := l.lock.Get(ctx)
	if err != nil || record.HolderIdentity != l.lock.Identity() {
		return err
	}
	record.HolderIdentity, record.LeaseDurationSeconds = "", 1
	return l.lock.Update(ctx, *record)
}
