package arm

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// Call is a kind of ARM request. Its name is the "operation" label of the metrics.
type Call struct {
	name string
	// client names the rate limit that applies. Polls have none.
	client string
	write  bool
}

// The kinds of call.
var (
	ListScaleSets   = Call{"list_scale_sets", "sets", false}
	GetScaleSet     = Call{"get_scale_set", "sets", false}
	ResizeScaleSet  = Call{"resize_scale_set", "sets", true}
	DeleteInstances = Call{"delete_instances", "sets", true}
	ListInstances   = Call{"list_instances", "instances", false}
	ListVMs         = Call{"list_vms", "vms", false}
	ListSKUs        = Call{"list_skus", "skus", false}
	ListPools       = Call{"list_pools", "pools", false}
	GetPool         = Call{"get_pool", "pools", false}
	ResizePool      = Call{"resize_pool", "pools", true}
	DeleteMachines  = Call{"delete_machines", "pools", true}
	pollOperation   = Call{"poll_operation", "", false}
)

// RateLimit is a pair of token buckets, for reads and for writes.
type RateLimit struct {
	Enabled               bool
	ReadQPS, WriteQPS     float64
	ReadBurst, WriteBurst int
}

// pacer refuses calls that Azure has asked us not to make yet, or that pass our own limits.
// It never waits.
type pacer struct {
	opts     *Options
	mu       sync.Mutex
	holds    map[holdKey]hold
	limiters map[Call]*rate.Limiter
}

// holdKey is one call on one resource or, with neither named, all reads or all writes.
type holdKey struct {
	call     Call
	resource string
}

type hold struct {
	until time.Time
	cause cloud.Error
}

func (p *pacer) admit(c Call, resource string, now time.Time) *cloud.Error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, key := range []holdKey{{call: Call{write: c.write}}, {c, resource}} {
		if held := p.holds[key]; now.Before(held.until) {
			held.cause.RetryAfter = held.until.Sub(now)
			return &held.cause
		}
	}
	if limiter := p.limiter(c); limiter != nil && !limiter.AllowN(now, 1) {
		refusal := Errorf(cloud.Throttled, "the call would pass the rate limit that cloudProviderRateLimit sets")
		refusal.RetryAfter = time.Duration((1 - limiter.TokensAt(now)) / float64(limiter.Limit()) * float64(time.Second))
		return refusal
	}
	return nil
}

func (p *pacer) limiter(c Call) *rate.Limiter {
	limit := p.opts.RateLimit
	switch c.client {
	case "sets", "instances":
		limit = p.opts.ScaleSetRateLimit
	case "vms":
		limit = p.opts.VMRateLimit
	}
	if !limit.Enabled || c.client == "" {
		return nil
	}
	c.name = ""
	if p.limiters[c] == nil {
		qps, burst := limit.ReadQPS, limit.ReadBurst
		if c.write {
			qps, burst = limit.WriteQPS, limit.WriteBurst
		}
		// Files often spell out a zero, which would refuse every call.
		p.limiters[c] = rate.NewLimiter(rate.Limit(cmp.Or(qps, 1)), cmp.Or(burst, 5))
	}
	return p.limiters[c]
}

// remember holds back the calls that a Retry-After covers.
func (p *pacer) remember(c Call, resource string, cause *cloud.Error, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.holds, func(_ holdKey, held hold) bool { return !now.Before(held.until) })
	key := holdKey{c, resource}
	if cause.Code == "SubscriptionRequestsThrottled" {
		key = holdKey{call: Call{write: c.write}}
	}
	p.holds[key] = hold{now.Add(cause.RetryAfter), *cause}
}
