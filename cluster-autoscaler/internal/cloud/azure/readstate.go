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

// maxStaleness is how long the last good answer stands in for a read that keeps failing.
const maxStaleness = 2 * time.Minute

// readState is the history of one thing that is read again and again.
type readState struct {
	// at is when the last good read began.
	at time.Time
	// wanted asks for a read at the next refresh.
	wanted bool
	// underWaySince is when the read that a refresh is waiting for began.
	underWaySince time.Time

	err                   *cloud.Error
	failures              int
	failingSince, retryAt time.Time
}

func (r *readState) due(now time.Time, every time.Duration) bool {
	if r.err != nil {
		return !now.Before(r.retryAt)
	}
	return r.wanted || r.at.IsZero() || now.Sub(r.at) >= every
}

func (r *readState) succeed(began time.Time) { *r = readState{at: began} }

func (r *readState) fail(err *cloud.Error, now time.Time, b config.Backoff, random float64) {
	if r.failures++; r.failures == 1 {
		r.failingSince = now
	}
	r.retryAt = now.Add(max(err.RetryAfter, retryDelay(b, r.failures, random)))
	r.err = reuseIfEqual(r.err, err)
}

// lastError is why the latest read gave no answer, or that none has ended yet.
func (r *readState) lastError() *cloud.Error {
	return cmp.Or(r.err, lo.Ternary(r.at.IsZero(), errNotRead, nil))
}

// unknown says why there is no answer to rely on, or is nil if there is one.
func (r *readState) unknown(now time.Time) *cloud.Error {
	if r.err != nil && (r.at.IsZero() || now.Sub(r.failingSince) >= maxStaleness) {
		return r.err
	}
	return nil
}

var errReadHangs = &cloud.Error{Class: cloud.Unreachable, Message: "Azure has not answered a read yet"}

// failsOrHangs says why the last good answer is not being renewed, or is nil if it is.
func (r *readState) failsOrHangs(now time.Time) *cloud.Error {
	hangs := !r.underWaySince.IsZero() && now.Sub(r.underWaySince) >= usualWaits.read
	return cmp.Or(r.err, lo.Ternary(hangs, errReadHangs, nil))
}

// reuseIfEqual returns old if it says the same as latest, so that an unchanged node group stays identical.
func reuseIfEqual(old, latest *cloud.Error) *cloud.Error {
	if old != nil && latest != nil && *old == *latest {
		return old
	}
	return latest
}

// answered reports whether Azure has given the answer, or a refusal that asking again would not change.
func (r *readState) answered() bool { return !r.at.IsZero() || r.err != nil && isFinal(r.err) }

func isFinal(err *cloud.Error) bool {
	return err.Class == cloud.Forbidden || err.Class == cloud.NotFound || err.Class == cloud.Invalid
}
