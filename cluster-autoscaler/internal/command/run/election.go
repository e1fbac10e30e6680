package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/report"
)

// whileLeading wins the Lease, runs lead until ctx ends or the Lease is lost, and gives the Lease
// up only after lead has returned.
func (a *autoscaler) whileLeading(ctx context.Context, lead func(context.Context) error) error {
	hostname, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("read the host name: %w", err)
	}
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	// Under hostNetwork an old and a new pod share a host name, and would both think they lead.
	identity := resourcelock.ResourceLockConfig{Identity: hostname + "_" + string(uuid.NewUUID()), EventRecorder: report.NewRecorder(election, a.direct)}
	settings := a.opts.Election
	lock, err := resourcelock.New(resourcelock.LeasesResourceLock, a.opts.Kube.Namespace, settings.LeaseName, a.direct.CoreV1(), a.direct.CoordinationV1(), identity)
	if err != nil {
		return err
	}
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: settings.LeaseDuration, RenewDeadline: settings.RenewDeadline, RetryPeriod: settings.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { won <- term }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return fmt.Errorf("--leader-elect-lease-duration, --leader-elect-renew-deadline and --leader-elect-retry-period: %w", err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		elector.Run(election)
	}()

	select {
	case <-ctx.Done():
	case term := <-won:
		work, stop := context.WithCancel(term)
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		if err = lead(work); term.Err() != nil {
			return errors.New("lost the Lease")
		}
	}
	resign()
	<-ended
	if err := release(ctx, lock); err != nil {
		klog.FromContext(ctx).Error(err, "Could not release the Lease; the next leader waits for it to run out")
	}
	return err
}

// release lets a successor in at once. client-go can do this too, but after a failed renewal it
// tries before it cancels the leader's work, which would then run on without a Lease.
func release(ctx context.Context, lock resourcelock.Interface) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	record, _, err := lock.Get(ctx)
	if err != nil || record.HolderIdentity != lock.Identity() {
		return err
	}
	record.HolderIdentity, record.LeaseDurationSeconds = "", 1
	return lock.Update(ctx, *record)
}
