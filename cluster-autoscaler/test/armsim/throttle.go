package armsim

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// limit is a token bucket's size and its refill per minute.
type limit struct {
	name         string
	size, refill float64
	perResource  bool
}

type bucket struct {
	tokens  float64
	updated time.Time
}

// providerLimits are Azure's documented buckets. It documents none for the instance list or
// the batch delete, which here get those of their nearest relatives.
var providerLimits = map[Route][]limit{
	PutScaleSet:     {{"UpdateVMScaleSetResource", 12, 4, true}, {"UpdateVMScaleSetSubscriptionMaximum", 1500, 500, false}},
	GetScaleSet:     {{"GetVMScaleSetResource", 36, 12, true}, {"GetVMScaleSetSubscriptionMaximum", 2400, 800, false}},
	ListScaleSets:   {{"HighCostGetVMScaleSetSubscriptionMaximum", 1080, 360, false}},
	ListInstances:   {{"HighCostGetVMScaleSetSubscriptionMaximum", 1080, 360, false}},
	ListVMs:         {{"HighCostGetVMSubscriptionMaximum", 900, 300, false}},
	DeleteInstances: {{"DeleteVMScaleSetVMResource", 12, 4, true}, {"DeleteVMScaleSetVMSubscriptionMaximum", 1500, 500, false}},
	DeleteVM:        {{"DeleteVMResource", 12, 4, true}, {"DeleteVMSubscriptionMaximum", 1500, 500, false}},
	GetOperation:    {{"GetOperationResource", 45, 15, true}, {"GetOperationSubscriptionMaximum", 15000, 5000, false}},
	PutPool:         {{"PutAgentPool", 20, 1, true}},
	GetPool:         {aksLimit},
	ListPools:       {aksLimit},
	DeleteMachines:  {aksLimit},

	DeallocateInstances: {{"DeleteVMScaleSetVMResource", 12, 4, true}, {"DeleteVMScaleSetVMSubscriptionMaximum", 1500, 500, false}},
	StartInstances:      {{"UpdateVMScaleSetVMResource", 12, 4, true}, {"UpdateVMScaleSetVMSubscriptionMaximum", 1500, 500, false}},
	GetInstanceView:     {{"LowCostGetVMResource", 36, 12, true}, {"LowCostGetVMSubscriptionMaximum", 24000, 8000, false}},
}

var aksLimit = limit{"AKS", 60, 60, false}

// throttle charges the request to ARM's bucket and then to the provider's.
func (s *Sim) throttle(r *request, header http.Header) *Error {
	front := limit{"reads", 250, 25 * 60, false}
	if r.Method != http.MethodGet {
		front = limit{choose(r.Method == http.MethodDelete, "deletes", "writes"), 200, 10 * 60, false}
	}
	left, wait := s.take(front, r)
	header.Set("x-ms-ratelimit-remaining-subscription-"+front.name, strconv.Itoa(left))
	if wait > 0 {
		refusal := Throttled(wait)
		return &refusal
	}
	limits := providerLimits[r.route]
	if r.aks && r.route == GetOperation {
		limits = []limit{{"AKSOperation", 200, 120, false}}
	}
	for _, l := range limits {
		left, wait := s.take(l, r)
		if !r.aks {
			header.Set("x-ms-request-charge", "1")
			header.Add("x-ms-ratelimit-remaining-resource", fmt.Sprintf("Microsoft.Compute/%s;%d", l.name, left))
		}
		if wait > 0 {
			return &Error{
				Status: http.StatusTooManyRequests, Code: choose(r.aks, "Throttled", "OperationNotAllowed"),
				Message: "Too many requests have been received.", RetryAfter: wait, Bucket: choose(r.aks, "", l.name),
			}
		}
	}
	return nil
}

func (s *Sim) take(l limit, r *request) (left int, wait time.Duration) {
	key := l.name + choose(l.perResource, "/"+strings.ToLower(r.name), "")
	b := s.buckets[key]
	if b == nil {
		b = &bucket{tokens: l.size, updated: s.now}
		s.buckets[key] = b
	}
	b.tokens, b.updated = min(l.size, b.tokens+s.now.Sub(b.updated).Minutes()*l.refill), s.now
	if b.tokens < 1-1e-9 {
		return 0, time.Duration(math.Ceil((1-b.tokens)/l.refill*60)) * time.Second
	}
	b.tokens--
	return int(b.tokens), 0
}
