package azure

import (
	"cmp"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/samber/lo"
	"golang.org/x/time/rate"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// call is a kind of ARM request. Its name is the "operation" label of the metrics.
type call struct {
	name string
	// client names the rate limit that applies. Polls have none.
	client string
	write  bool
}

var (
	listScaleSets   = call{"list_scale_sets", "sets", false}
	getScaleSet     = call{"get_scale_set", "sets", false}
	resizeScaleSet  = call{"resize_scale_set", "sets", true}
	deleteInstances = call{"delete_instances", "sets", true}
	listInstances   = call{"list_instances", "instances", false}
	listVMs         = call{"list_vms", "vms", false}
	listSKUs        = call{"list_skus", "skus", false}
	listPools       = call{"list_pools", "pools", false}
	getPool         = call{"get_pool", "pools", false}
	resizePool      = call{"resize_pool", "pools", true}
	deleteMachines  = call{"delete_machines", "pools", true}
	pollOperation   = call{"poll_operation", "", false}
)

type rateLimit struct {
	enabled               bool
	readQPS, writeQPS     float64
	readBurst, writeBurst int
}

// pacer refuses calls that Azure has asked us not to make yet, or that pass our own limits.
// It never waits.
type pacer struct {
	cfg      *Config
	mu       sync.Mutex
	holds    map[holdKey]hold
	limiters map[call]*rate.Limiter
}

// holdKey is one call on one resource or, with neither named, all reads or all writes.
type holdKey struct {
	call     call
	resource string
}

type hold struct {
	until time.Time
	cause cloud.Error
}

func (p *pacer) admit(c call, resource string, now time.Time) *cloud.Error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, key := range []holdKey{{call: call{write: c.write}}, {c, resource}} {
		if held := p.holds[key]; now.Before(held.until) {
			held.cause.RetryAfter = held.until.Sub(now)
			return &held.cause
		}
	}
	if limiter := p.limiter(c); limiter != nil && !limiter.AllowN(now, 1) {
		refusal := errorf(cloud.Throttled, "the call would pass the rate limit that cloudProviderRateLimit sets")
		refusal.RetryAfter = time.Duration((1 - limiter.TokensAt(now)) / float64(limiter.Limit()) * float64(time.Second))
		return refusal
	}
	return nil
}

func (p *pacer) limiter(c call) *rate.Limiter {
	limit := p.cfg.rateLimit
	switch c.client {
	case "sets", "instances":
		limit = p.cfg.setRateLimit
	case "vms":
		limit = p.cfg.vmsRateLimit
	}
	if !limit.enabled || c.client == "" {
		return nil
	}
	c.name = ""
	if p.limiters[c] == nil {
		qps, burst := limit.readQPS, limit.readBurst
		if c.write {
			qps, burst = limit.writeQPS, limit.writeBurst
		}
		// Files often spell out a zero, which would refuse every call.
		p.limiters[c] = rate.NewLimiter(rate.Limit(cmp.Or(qps, 1)), cmp.Or(burst, 5))
	}
	return p.limiters[c]
}

// remember holds back the calls that a Retry-After covers.
func (p *pacer) remember(c call, resource string, cause *cloud.Error, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.holds, func(_ holdKey, held hold) bool { return !now.Before(held.until) })
	key := holdKey{c, resource}
	if cause.Code == "SubscriptionRequestsThrottled" {
		key = holdKey{call: call{write: c.write}}
	}
	p.holds[key] = hold{now.Add(cause.RetryAfter), *cause}
}

// backoff spaces out the retries of a failed read. They are made by later refreshes, so that
// nothing sleeps.
type backoff struct {
	enabled        bool
	steps          int
	first          seconds
	factor, jitter float64
}

func (b backoff) wait(failures int, random float64) time.Duration {
	if !b.enabled {
		b = backoff{steps: 5, first: seconds(time.Second), factor: 2}
	}
	wait := float64(b.first) * math.Pow(max(b.factor, 1), float64(min(failures, b.steps)-1)) * (1 + b.jitter*random)
	return time.Duration(min(wait, float64(longestRetryAfter)))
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

func (r *reading) fail(err *cloud.Error, now time.Time, b backoff, random float64) {
	if r.failures++; r.failures == 1 {
		r.failingSince = now
	}
	r.retryAt = now.Add(max(err.RetryAfter, b.wait(r.failures, random)))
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
