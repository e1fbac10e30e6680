package sandbox

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
)

// WaitFor calls check until it returns nil. It gives up, with check's last error, when the
// time is over or the control plane has failed.
func (s *Sandbox) WaitFor(ctx context.Context, timeout time.Duration, what string, check func() error) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last error
	err := wait.Backoff{Duration: pollInterval}.DelayFunc().Until(limited, true, true, func(context.Context) (bool, error) {
		if last = check(); last == nil {
			return true, nil
		}
		return false, s.Err()
	})
	switch {
	case err == nil:
		return nil
	case !wait.Interrupted(err):
		return fmt.Errorf("wait for %s: %w", what, err)
	case ctx.Err() != nil:
		return fmt.Errorf("wait for %s: %w", what, context.Cause(ctx))
	}
	return fmt.Errorf("waited %v for %s: %w", timeout, what, last)
}

// InParallel calls work for 0 to count-1, enough at a time to keep the API server busy, and
// returns the first error.
func InParallel(count int, work func(i int) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(16)
	for i := 0; i < count && failed.Err() == nil; i++ {
		group.Go(func() error { return work(i) })
	}
	return group.Wait()
}
