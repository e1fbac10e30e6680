package azure

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
)

// increaseAttempts allows for a stale ETag or two, and for both quotas that an increase draws on.
const increaseAttempts = 4

// staleETagPause is the wait before another read, while reads lag behind a change that a write has met.
const staleETagPause = 2 * time.Second

// increase is a cloud.Increase on its way to Azure.
type increase struct {
	cloud.Increase
	nodeGroup *nodeGroup
	outcome   *cloud.Outcome
	// maxDelta is how many VMs it may add, which a quota can lower.
	maxDelta int
	// size says what one VM takes of which quota. It is empty if that is unknown.
	size sku.SKU
	// vmSize is a copy, since the node group's own may be read only under the lock.
	vmSize string
	// base and goal are the sizes before and after the write that is being tried, with the deallocated VMs.
	base, goal int
}

// IncreaseSize implements cloud.Provider.
func (p *Provider) IncreaseSize(ctx context.Context, increases []cloud.Increase) []cloud.Outcome {
	outcomes := make([]cloud.Outcome, len(increases))
	defer p.takeQuota(increases)(outcomes)
	batches := map[*armResource][]*increase{}
	var jobs []func()
	p.locked(func() {
		for i, request := range increases {
			g := p.nodeGroup(request.NodeGroupID)
			switch {
			case g == nil:
				outcomes[i].Err = errNotManaged(request.NodeGroupID)
			case request.From < 0 || request.To <= request.From || request.To > math.MaxInt32:
				outcomes[i].Err = arm.Errorf(cloud.Invalid, "from %d to %d is not an increase", request.From, request.To)
			case slices.ContainsFunc(batches[g.resource], func(other *increase) bool { return other.nodeGroup == g }):
				outcomes[i].Err = arm.Errorf(cloud.Invalid, "%s is increased twice in one call", g.ID)
			default:
				r := g.resource
				if batches[r] == nil {
					jobs = append(jobs, func() { p.increaseResource(ctx, r, batches[r]) })
				}
				batches[r] = append(batches[r], &increase{Increase: request, nodeGroup: g, outcome: &outcomes[i], maxDelta: request.To - request.From, vmSize: g.VMSize})
			}
		}
	})
	p.inParallel(jobs)
	return outcomes
}

// increaseResource makes one resize for the batch, and fills in the outcomes.
func (p *Provider) increaseResource(ctx context.Context, r *armResource, batch []*increase) {
	sent := false
	err := p.asWriter(ctx, r, cmp.Or(batch[0].Timeout, writeTimeout), func(ctx context.Context) (err *cloud.Error) {
		// Pods are waiting, so what was last known of the pool will do if AKS does not answer.
		_ = p.readPoolOfScaleSet(ctx, r)
		for attempt := 1; attempt <= increaseAttempts; attempt++ {
			sent = false
			if err = p.readFresh(ctx, r); err != nil {
				return err
			}
			// Only a scale set has deallocated VMs, and it is one node group.
			if err = p.startDeallocated(ctx, batch[0]); err != nil {
				sent = true
				return err
			}
			var doc *backend.Resource
			var counts map[string]int
			var etag string
			var refused bool
			p.locked(func() {
				batch = p.planIncreases(batch)
				doc, counts, etag, refused = r.doc, r.countsAfter(batch), r.etag, r.etagIsRefused(p.deps.Clock.Now())
			})
			if len(batch) == 0 {
				return nil
			}
			if refused {
				err = &cloud.Error{Class: cloud.Conflict, Code: "PreconditionFailed", Message: r.name + " has been changed by someone else, and reads do not show that yet"}
				if attempt == increaseAttempts || !p.sleep(ctx, staleETagPause) {
					break
				}
				continue
			}
			var op *arm.Operation
			op, err = r.list.backend.Resize(ctx, doc, counts, lo.EmptyableToPtr(etag))
			sent = true
			switch {
			case err == nil, err.Class == cloud.Unreachable && p.wasResized(ctx, r, batch, err):
				p.locked(func() { p.acceptIncreases(ctx, r, batch, op) })
				return nil
			case arm.IsStaleETag(err):
				p.locked(func() { r.refusedETag, r.refusedAt = etag, p.deps.Clock.Now() })
			case !fitQuota(batch, err) && !dropRefusedSizes(batch, err):
				return err
			}
		}
		return err
	})
	if err != nil {
		for _, inc := range batch {
			inc.outcome.Err, inc.outcome.Unsent = err, !sent
		}
	}
}

// planIncreases sets each goal from the fresh read, and returns the increases that need a write.
func (p *Provider) planIncreases(batch []*increase) []*increase {
	return slices.DeleteFunc(batch, func(inc *increase) bool {
		s := inc.nodeGroup.state
		refusal := p.writeError(inc.nodeGroup)
		inc.base, inc.size = s.target(), lo.FromPtr(inc.nodeGroup.model.SKU)
		inc.goal = min(inc.To+s.deallocated, inc.base+inc.maxDelta)
		switch {
		case refusal != nil:
		case inc.goal <= inc.base:
			return true
		case inc.nodeGroup.resource.busy:
			refusal = errPoolBusy(inc.nodeGroup)
		case inc.goal <= s.capacity || inc.goal < s.lowestSafeCapacity():
			refusal = arm.Errorf(cloud.Conflict, "waiting for earlier changes to %s to settle: until then, a capacity of %d could make Azure remove running VMs", inc.nodeGroup.ID, inc.goal)
		case p.deps.Clock.Now().Before(s.deleteUnconfirmedUntil):
			refusal = arm.Errorf(cloud.Conflict, "a delete in %s got no answer: if it landed first, a resize would create its VMs again", inc.nodeGroup.ID)
		case s.deallocating > 0 && inc.goal-s.deallocated+s.deallocating > inc.nodeGroup.Max:
			refusal = arm.Errorf(cloud.Conflict, "waiting for a deallocation in %s to end: a resize could cancel it, and take the group past its maximum", inc.nodeGroup.ID)
		default:
			inc.goal = max(inc.goal, s.profile.floor())
			return false
		}
		inc.outcome.Err, inc.outcome.Unsent = cmp.Or(inc.outcome.Err, refusal), true
		return true
	})
}

// countsAfter gives the sizes outside the batch the count that they really have, so that none gains
// or loses a VM.
func (r *armResource) countsAfter(batch []*increase) map[string]int {
	counts := lo.MapValues(r.states, func(s *nodeGroupState, _ string) int { return max(s.capacity, s.live, s.target(), s.profile.floor()) })
	for _, inc := range batch {
		counts[strings.ToLower(inc.nodeGroup.VMSize)] = inc.goal
	}
	return counts
}

// wasResized looks for the effect of a write that got no answer.
func (p *Provider) wasResized(ctx context.Context, r *armResource, batch []*increase, cause *cloud.Error) (resized bool) {
	p.markUnconfirmed(r, cause)
	p.locked(func() {
		for _, inc := range batch {
			s := inc.nodeGroup.state
			s.unconfirmed, s.unconfirmedUntil = lo.Ternary(r.etag == "", inc.goal, 0), p.deps.Clock.Now().Add(settleTime)
		}
	})
	if p.readFresh(ctx, r) == nil {
		p.locked(func() {
			resized = !slices.ContainsFunc(batch, func(inc *increase) bool { return inc.nodeGroup.state.capacity < inc.goal })
		})
	}
	return resized
}

// acceptIncreases records the write. op is nil if its answer was lost. The caller holds mu.
func (p *Provider) acceptIncreases(ctx context.Context, r *armResource, batch []*increase, op *arm.Operation) {
	if op != nil {
		now := p.deps.Clock.Now()
		r.supersede(op.ETag, now)
		r.busy, r.resizedAt, r.resizedTo = r.doc.Exclusive, now, batch[0].goal
		op.Listed = func() arm.Progress { return p.progressOfResize(r, now) }
	}
	var states []*nodeGroupState
	for _, inc := range batch {
		s := inc.nodeGroup.state
		s.recordIncrease(max(inc.goal, s.capacity))
		states = append(states, s)
		inc.outcome.Added += inc.goal - inc.base
		klog.FromContext(ctx).V(1).Info("Azure accepted a resize", "group", inc.nodeGroup.ID, "from", inc.base, "to", inc.goal)
	}
	r.instancesRead.wanted = true
	p.trackOperation(ctx, r, func(ctx context.Context) *cloud.Error {
		failure := p.awaitIncrease(ctx, op)
		if failure != nil && failure.Class == cloud.Quota {
			p.takeRemainingQuota(ctx, r, batch, failure)
		}
		return failure
	}, func(failure *cloud.Error, now time.Time) {
		for _, s := range states {
			s.resizes, s.heldTarget = s.resizes-1, 0
			if failure != nil {
				s.increaseFailure = &cloud.Failure{At: now, Err: failure}
				s.shortage = lo.Ternary(isShortage(failure), failure, nil)
			}
		}
	})
}

// awaitIncrease does not count preemption as a failure: the write that preempts another takes over its goal.
func (p *Provider) awaitIncrease(ctx context.Context, op *arm.Operation) *cloud.Error {
	if failure := p.client.Await(ctx, op); failure != nil && failure.Class != cloud.Preempted {
		return failure
	}
	return nil
}
