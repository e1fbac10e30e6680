package azure

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

const (
	readTimeout = 45 * time.Second
	// slowRead is the longest that any refresh waits for the SKU list. A list of scale sets or
	// pools that takes as long is made up for by the GET of each.
	slowRead = 5 * time.Second
)

// waits says how long a refresh waits for one read and for all of them. What takes longer goes on
// in the background. Only a caller that scales nothing waits long for prices.
type waits struct{ read, all, prices time.Duration }

var (
	usualWaits = waits{time.Second, 2 * time.Second, 0}
	// The decision that gives up on a write without an answer must have seen whether it has landed.
	unconfirmedWaits = waits{slowRead, slowRead, 0}
	// The first refresh has no earlier answers to stand in, and node groups that it leaves unread are
	// skipped.
	firstWaits = waits{slowRead, 3 * slowRead, time.Second}
	fullWaits  = waits{time.Hour, 2 * time.Minute, time.Minute}
)

// Refresh implements cloud.Provider.
func (p *Provider) Refresh(ctx context.Context) error {
	w := usualWaits
	p.locked(func() {
		if !p.refreshed {
			w = firstWaits
		} else if slices.ContainsFunc(p.managed(), func(r *armResource) bool { return p.deps.Clock.Now().Before(r.watchUntil) }) {
			w = unconfirmedWaits
		}
	})
	failure := p.refresh(ctx, w)
	p.locked(func() {
		now := p.deps.Clock.Now()
		if slices.ContainsFunc(p.nodeGroups, func(g *nodeGroup) bool { return g.err == nil && g.resource.hasRecentGet(now) }) {
			failure = nil
		}
	})
	return asError(failure)
}

// RefreshFully is Refresh for a caller that needs all node groups at once. It waits for slow reads, and
// reports a failed list even if some node groups can do without it.
func (p *Provider) RefreshFully(ctx context.Context) error { return asError(p.refresh(ctx, fullWaits)) }

func (p *Provider) refresh(ctx context.Context, w waits) (failure *cloud.Error) {
	p.runTask(ctx, p, w.all, time.Hour, func(ctx context.Context) {
		// Each step may show that the next has more to read.
		now := p.deps.Clock.Now()
		p.refreshList(ctx, p.scaleSets, p.scaleSetsDue, now, w.read)
		p.refreshCluster(ctx, now, w.read)
		p.refreshList(ctx, p.pools, p.poolsDue, now, w.read)
		p.refreshSizes(ctx, now, w.read)
		p.refreshInstances(ctx, now, w.read)
		p.refreshPower(ctx, now, w.read)
		p.refreshSKUs(ctx, now, min(w.read, slowRead))
		p.refreshUsages(ctx, now, min(w.read, slowRead))
		p.refreshPrices(ctx, now, w.prices)
	})

	var warnings []string
	p.update(func() { failure, p.refreshed = p.commonError(), true })
	p.locked(func() { warnings, p.warnings = p.warnings, nil })
	for _, warning := range warnings {
		klog.FromContext(ctx).Info("Check the Azure configuration", "warning", warning)
	}
	return failure
}

func (p *Provider) needsScaleSets() bool { return p.cfg.Discovery != nil || p.manages(p.scaleSets) }

func (p *Provider) manages(list *resourceList) bool {
	return slices.ContainsFunc(p.nodeGroups, func(g *nodeGroup) bool { return g.resource.list == list })
}

// wantsPools reports whether the agent pools could add node groups, or describe AKS's scale sets.
func (p *Provider) wantsPools() bool {
	return p.cfg.VMsPools && p.cfg.Discovery != nil ||
		p.knowsCluster && slices.ContainsFunc(p.nodeGroups, func(g *nodeGroup) bool { return g.resource.doc != nil && g.resource.doc.Model.AKS })
}

// commonError is the failure of every list that the node groups come from.
func (p *Provider) commonError() *cloud.Error {
	sets, pools := p.needsScaleSets(), p.manages(p.pools)
	if sets && p.scaleSets.read.lastError() == nil || pools && p.pools.read.lastError() == nil {
		return nil
	}
	return lo.Ternary(sets, p.scaleSets.read.lastError(), lo.Ternary(pools, p.pools.read.lastError(), nil))
}

// managed returns the resources in the order of their node groups.
func (p *Provider) managed() []*armResource {
	return lo.Uniq(lo.Map(p.nodeGroups, func(g *nodeGroup, _ int) *armResource { return g.resource }))
}

// listInterval is short while a node group changes. Its size then comes from the list as well,
// which spares the small bucket of the resource's own GET for the writes.
func (p *Provider) listInterval(list *resourceList, now time.Time) time.Duration {
	interval := p.cfg.ListTTL
	for _, r := range p.resources {
		if r.list == list && r.found() && !r.instancesRead.at.IsZero() && r.changing() {
			interval = min(interval, r.readInterval(now), lo.Ternary(r.onlyResizes(), resizingListInterval, interval))
		}
	}
	return interval
}

func (p *Provider) scaleSetsDue(now time.Time) bool {
	return p.needsScaleSets() && p.scaleSets.read.due(now, p.listInterval(p.scaleSets, now))
}

func (p *Provider) poolsDue(now time.Time) bool {
	read := &p.pools.read
	if p.manages(p.pools) {
		return read.due(now, p.listInterval(p.pools, now))
	}
	// The list only adds to what is known, and the identity may lack the right to it.
	slow := max(p.cfg.ListTTL, p.cfg.InstancesTTL)
	if slices.ContainsFunc(p.nodeGroups, func(g *nodeGroup) bool { return lo.FromPtr(p.poolOf(g.resource)).Busy }) {
		// Its scale set is waiting for AKS to finish.
		slow = p.cfg.ListTTL
	}
	refused := read.err != nil && read.err.Class == cloud.Forbidden
	return p.wantsPools() && read.due(lo.Ternary(refused, now.Add(-slow), now), slow)
}

func (p *Provider) refreshList(ctx context.Context, list *resourceList, isDue func(time.Time) bool, now time.Time, wait time.Duration) {
	var due bool
	var tick uint64
	if p.locked(func() { due, tick = isDue(now), p.nextTick() }); due {
		p.runTask(ctx, list, wait, readTimeout, func(ctx context.Context) {
			defer p.markUnderWay(&list.read, now)()
			p.readList(ctx, list, tick, now)
		})
	}
}

func (p *Provider) refreshSizes(ctx context.Context, now time.Time, wait time.Duration) {
	var jobs []func()
	p.locked(func() {
		for _, r := range p.managed() {
			if !r.writing && p.sizeDue(r, now) {
				jobs = append(jobs, func() {
					p.runTask(ctx, &r.sizeRead, wait, readTimeout, func(ctx context.Context) {
						defer p.markUnderWay(&r.sizeRead, now)()
						_ = p.readSize(ctx, r, now, false)
					})
				})
			}
		}
	})
	p.inParallel(jobs)
}

func (p *Provider) markUnderWay(read *readState, began time.Time) (done func()) {
	p.locked(func() { read.underWaySince = began })
	return func() { p.locked(func() { read.underWaySince = time.Time{} }) }
}

// minGetInterval spares the small bucket of a resource's own GET while it stands in for the list.
const minGetInterval = 10 * time.Second

// sizeDue reports whether the resource needs its own GET, since the list of all does not do.
func (p *Provider) sizeDue(r *armResource, now time.Time) bool {
	// Evictions come unannounced. Without some slack, a refresh that comes a moment early would
	// wait for the next.
	if r.found() && (r.unconfirmedWrite != nil || r.doc.Model.Spot) && r.sizeRead.due(now, p.cfg.SpotPeriod*49/50) {
		return true
	}
	every := min(p.cfg.ListTTL, maxStaleness/2)
	if r.changing() {
		every = min(every, max(r.readInterval(now), minGetInterval))
	}
	listing := p.tasks[r.list]
	slow := listing != nil && p.deps.Clock.Since(listing.began) >= slowRead
	return (r.unlisted || slow || r.list.read.err != nil) && r.sizeRead.due(now, every)
}

func (p *Provider) instancesInterval(r *armResource, now time.Time) time.Duration {
	interval := p.cfg.InstancesTTL - r.listJitter
	if r.doc.EvictsInPlace {
		interval = min(interval, p.cfg.SpotPeriod*49/50)
	}
	if r.changing() {
		interval = min(interval, r.readInterval(now))
	}
	return interval
}

func (p *Provider) refreshInstances(ctx context.Context, now time.Time, wait time.Duration) {
	var jobs []func()
	p.locked(func() {
		read := func(key any, resources ...*armResource) {
			jobs = append(jobs, func() {
				p.runTask(ctx, key, wait, readTimeout, func(ctx context.Context) { _ = p.readInstances(ctx, resources, now, false) })
			})
		}
		var shared []*armResource
		sharedDue := false
		for _, r := range p.managed() {
			if r.writing || !slices.ContainsFunc(p.nodeGroups, func(g *nodeGroup) bool { return g.resource == r && p.configError(g) == nil }) {
				continue
			}
			due := r.instancesRead.due(now, p.instancesInterval(r, now))
			switch {
			case r.doc.SharedInstanceList:
				shared, sharedDue = append(shared, r), sharedDue || due
			case !due || p.awaitsNodes(r, now):
			case p.isEmpty(r):
				r.observeInstances(nil, now, p.cfg)
			default:
				read(&r.instancesRead, r)
			}
		}
		if sharedDue {
			read(arm.ListVMs, shared...)
		}
	})
	p.inParallel(jobs)
}
