package actuate

import (
	"cmp"
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// sleep reports whether it slept to the end.
func sleep(ctx context.Context, d time.Duration) bool {
	return wait.PollUntilContextCancel(ctx, d, false, func(context.Context) (bool, error) { return true, nil }) == nil
}

// pollUntil calls try, with a pause in between, until it succeeds. The last call comes when the time
// is up, since a disruption budget or a pod may need all of it.
func pollUntil(ctx context.Context, pause, timeout time.Duration, try func() error) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := wait.ExponentialBackoffWithContext(limited, wait.Backoff{Duration: pause, Steps: math.MaxInt}, func(context.Context) (bool, error) {
		return try() == nil, nil
	})
	if err == nil || ctx.Err() != nil {
		return err
	}
	return try()
}

// retry calls try until its result is final or the backoff has no steps left, and returns its last error.
func retry(ctx context.Context, backoff wait.Backoff, try func() (final bool, err error)) error {
	var last error
	err := wait.ExponentialBackoffWithContext(ctx, backoff, func(context.Context) (final bool, _ error) {
		final, last = try()
		return final, nil
	})
	return cmp.Or(last, err)
}
