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
)

// growAttempts allows for a stale ETag or two, and for both quotas that an increase draws on.
const growAttempts = 4

// growth is one increase on its way to Azure.
type growth struct {
	cloud.Increase
	group   *group
	outcome *cloud.Outcome
	// most is how many VMs it may add, which a quota can lower.
	most int
	// cores is what one VM takes of a quota, or 0 if that is unknown.
	cores int
	// base and goal are the sizes before and after the write that is being tried.
	base, goal int
}

// IncreaseSize implements cloud.Provider.
func (p *Provider) IncreaseSize(ctx context.Context, increases []cloud.Increase) []cloud.Outcome {
	outcomes := make([]cloud.Outcome, len(increases))
	batches := map[*armResource][]*growth{}
	var jobs []func()
	p.locked(func() {
		for i, increase := range increases {
			g := p.group(increase.NodeGroupID)
			switch {
			case g == nil:
				outcomes[i].Err = arm.Errorf(cloud.NotFound, "%s is not a managed group", increase.NodeGroupID)
			case increase.From < 0 || increase.To <= increase.From || increase.To > math.MaxInt32:
				outcomes[i].Err = arm.Errorf(cloud.Invalid, "from %d to %d is not an increase", increase.From, increase.To)
			case slices.ContainsFunc(batches[g.resource], func(other *growth) bool { return other.group == g }):
				outcomes[i].Err = arm.Errorf(cloud.Invalid, "%s is increased twice in one call", g.ID)
			default:
				r := g.resource
				if batches[r] == nil {
					jobs = append(jobs, func() { p.growResource(ctx, r, batches[r]) })
				}
				batches[r] = append(batches[r], &growth{Increase: increase, group: g, outcome: &outcomes[i], most: increase.To - increase.From})
			}
		}
	})
	p.inParallel(jobs)
	return outcomes
}

// growResource makes one write for the batch, and fills in the outcomes.
func (p *Provider) growResource(ctx context.Context, r *armResource, batch []*growth) {
	sent := false
	err := p.asWriter(ctx, r, cmp.Or(batch[0].Timeout, writeTimeout), func(ctx context.Context) (err *cloud.Error) {
		for range growAttempts {
			sent = false
			if err = p.readFresh(ctx, r); err != nil {
				return err
			}
			var doc *backend.Resource
			var counts map[string]int
			var ifMatch *string
			p.locked(func() {
				batch = p.planGrowth(batch)
				doc, counts, ifMatch = r.doc, r.countsAfter(batch), lo.EmptyableToPtr(r.etag)
			})
			if len(batch) == 0 {
				return nil
			}
			var op *arm.Operation
			op, err = r.list.backend.Resize(ctx, doc, counts, ifMatch)
			sent = true
			switch {
			case err == nil, err.Class == cloud.Unreachable && p.wasResized(ctx, r, batch, err):
				p.locked(func() { p.acceptGrowth(ctx, r, batch, op) })
				return nil
			case err.Class == cloud.Quota && fitQuota(batch, err):
			case err.Class != cloud.Conflict:
				return err
			}
		}
		return err
	})
	if err != nil {
		for _, g := range batch {
			g.outcome.Err, g.outcome.Unsent = err, !sent
		}
	}
}

// planGrowth sets each goal from the fresh read, and returns the increases that need a write.
func (p *Provider) planGrowth(batch []*growth) []*growth {
	return slices.DeleteFunc(batch, func(g *growth) bool {
		f := g.group.fleet
		g.base, g.cores = f.target(), lo.FromPtr(g.group.model.SKU).QuotaVCPUs
		g.goal = min(g.To, g.base+g.most)
		refusal := p.unfit(g.group)
		switch {
		case refusal != nil:
		case g.goal <= g.base:
			return true
		case g.group.resource.busy:
			refusal = arm.Errorf(cloud.Conflict, "another operation is in progress on agent pool %s", g.group.Name)
		case g.goal <= f.capacity || g.goal < f.lowestSafeCapacity():
			refusal = arm.Errorf(cloud.Conflict, "waiting for earlier changes to %s to settle: until then, a capacity of %d could make Azure remove running VMs", g.group.ID, g.goal)
		default:
			g.goal = max(g.goal, f.profile.floor())
			return false
		}
		g.outcome.Err, g.outcome.Unsent = cmp.Or(g.outcome.Err, refusal), true
		return true
	})
}

// fitQuota cuts the batch down to the cores that are left, and reports whether any VM fits.
func fitQuota(batch []*growth, err *cloud.Error) (fits bool) {
	left, asked, known := arm.QuotaRoom(err)
	if !known {
		return false
	}
	for _, g := range batch {
		wanted := g.goal - g.base
		// Azure's own figure is the surest, but it covers the whole batch.
		cores := (asked + wanted - 1) / wanted
		if len(batch) > 1 && g.cores > 0 {
			cores = g.cores
		}
		g.most = min(wanted, left/cores)
		left -= g.most * cores
		if g.most < wanted {
			g.outcome.Err = err
		}
		fits = fits || g.most > 0
	}
	return fits
}

// countsAfter gives the sizes outside the batch the count that they really have, so that none gains
// or loses a VM.
func (r *armResource) countsAfter(batch []*growth) map[string]int {
	counts := lo.MapValues(r.fleets, func(f *fleet, _ string) int { return max(f.capacity, f.live, f.target(), f.profile.floor()) })
	for _, g := range batch {
		counts[strings.ToLower(g.group.VMSize)] = g.goal
	}
	return counts
}

// wasResized looks for the effect of a write that got no answer.
func (p *Provider) wasResized(ctx context.Context, r *armResource, batch []*growth, cause *cloud.Error) (resized bool) {
	p.doubt(r, cause)
	p.locked(func() {
		for _, g := range batch {
			if f := g.group.fleet; r.etag == "" {
				f.unconfirmed, f.unconfirmedUntil = g.goal, p.deps.Clock.Now().Add(settleTime)
			}
		}
	})
	if p.readFresh(ctx, r) == nil {
		p.locked(func() {
			resized = !slices.ContainsFunc(batch, func(g *growth) bool { return g.group.fleet.capacity < g.goal })
		})
	}
	return resized
}

// acceptGrowth records the write. op is nil if its answer was lost. The caller holds mu.
func (p *Provider) acceptGrowth(ctx context.Context, r *armResource, batch []*growth, op *arm.Operation) {
	if op != nil {
		r.supersede(op.ETag, p.deps.Clock.Now())
		r.busy = r.doc.Exclusive
	}
	var fleets []*fleet
	for _, g := range batch {
		f := g.group.fleet
		f.recordGrowth(max(g.goal, f.capacity))
		fleets = append(fleets, f)
		g.outcome.Added = g.goal - g.base
		klog.FromContext(ctx).V(1).Info("Azure accepted a resize", "group", g.group.ID, "from", g.base, "to", g.goal)
	}
	r.membersRead.wanted = true
	p.follow(ctx, r, func(ctx context.Context) *cloud.Error {
		// The write that preempts a resize takes over its goal.
		if failure := p.client.Await(ctx, op); failure != nil && failure.Class != cloud.Preempted {
			return failure
		}
		return nil
	}, func(failure *cloud.Error, now time.Time) {
		for _, f := range fleets {
			f.resizes, f.held = f.resizes-1, 0
			if failure != nil {
				f.growFailure = &cloud.Failure{At: now, Err: failure}
				f.shortage = lo.Ternary(isShortage(failure), failure, nil)
			}
		}
	})
}
