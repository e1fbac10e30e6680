package arm

import (
	"cmp"
	"maps"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// Call is a kind of ARM request. Its name is the "operation" label of the metrics.
type Call struct {
	name string
	// client names the rate limit that applies, if any.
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

	DeallocateInstances = Call{"deallocate_instances", "sets", true}
	StartInstances      = Call{"start_instances", "sets", true}
	listUsages          = Call{"list_usages", "usages", false}
	getInstanceView     = Call{"get_instance_view", "vms", false}
	getResourceGroup    = Call{"get_resource_group", "groups", false}
	pollOperation       = Call{"poll_operation", "", false}
	pollPoolOperation   = Call{"poll_operation", "pool polls", false}
)

// bucket returns the call that stands for all that draw on the same bucket of the subscription.
func (c Call) bucket() Call { return lo.Ternary(c == GetPool || c == DeleteMachines, ListPools, c) }

// poolPollLimit keeps the polls of AKS's operations inside their bucket, which refills by two a second
// and serves the whole subscription.
var poolPollLimit = RateLimit{Enabled: true, ReadQPS: 1.5, ReadBurst: 100}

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

// holdKey is one call on one resource, or on all if none is named. A call without a name is all reads or all writes.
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
	for _, key := range []holdKey{{call: Call{write: c.write}}, {call: c.bucket()}, {c, resource}} {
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
	case pollPoolOperation.client:
		limit = poolPollLimit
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

// remember holds back the calls that a Retry-After covers. Most buckets are the subscription's, so
// one is taken to be the resource's own only for a resize, or if its name says so.
func (p *pacer) remember(c Call, resource, bucket string, cause *cloud.Error, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.holds, func(_ holdKey, held hold) bool { return !now.Before(held.until) })
	key := holdKey{c, resource}
	switch own := c == ResizeScaleSet || c == ResizePool || strings.HasSuffix(bucket, "Resource"); {
	case cause.Code == "SubscriptionRequestsThrottled":
		key = holdKey{call: Call{write: c.write}}
	case cause.Class == cloud.Throttled && (!own || strings.HasSuffix(bucket, "SubscriptionMaximum")):
		key = holdKey{call: c.bucket()}
	}
	p.holds[key] = hold{now.Add(cause.RetryAfter), *cause}
}
