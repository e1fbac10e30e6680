package azure

import (
	"cmp"
	"math"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
)

// retryDelay spaces out the retries of a failed read. Later refreshes make them, so nothing sleeps.
func retryDelay(b config.Backoff, failures int, random float64) time.Duration {
	if !b.Enabled {
		b = config.Backoff{Steps: 5, First: time.Second, Factor: 2}
	}
	wait := float64(b.First) * math.Pow(max(b.Factor, 1), float64(min(failures, b.Steps)-1)) * (1 + b.Jitter*random)
	return time.Duration(min(wait, float64(arm.LongestRetryAfter)))
}

// patience is how long the last good answer stands in for a read that keeps failing.
const patience = 2 * time.Minute

// reading is the history of one thing that is read again and again.
type reading struct {
	// at is when the last good read began.
	at time.Time
	// wanted asks for a read at the next refresh.
	wanted bool

	err                   *cloud.Error
	failures              int
	failingSince, retryAt time.Time
}

func (r *reading) due(now time.Time, every time.Duration) bool {
	if r.err != nil {
		return !now.Before(r.retryAt)
	}
	return r.wanted || r.at.IsZero() || now.Sub(r.at) >= every
}

func (r *reading) succeed(began time.Time) { *r = reading{at: began} }

func (r *reading) fail(err *cloud.Error, now time.Time, b config.Backoff, random float64) {
	if r.failures++; r.failures == 1 {
		r.failingSince = now
	}
	r.retryAt = now.Add(max(err.RetryAfter, retryDelay(b, r.failures, random)))
	r.err = keep(r.err, err)
}

// fault is why the latest read gave no answer, or that none has ended yet.
func (r *reading) fault() *cloud.Error {
	return cmp.Or(r.err, lo.Ternary(r.at.IsZero(), errNotRead, nil))
}

// unknown says why there is no answer to rely on, or is nil if there is one.
func (r *reading) unknown(now time.Time) *cloud.Error {
	if r.err != nil && (r.at.IsZero() || now.Sub(r.failingSince) >= patience) {
		return r.err
	}
	return nil
}

// keep returns old if it says the same as latest, so that an unchanged group stays identical.
func keep(old, latest *cloud.Error) *cloud.Error {
	if old != nil && latest != nil && *old == *latest {
		return old
	}
	return latest
}
