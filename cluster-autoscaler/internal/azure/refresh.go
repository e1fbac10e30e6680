package azure

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

const (
	refreshTimeout = 45 * time.Second
	skuTimeout     = 2 * time.Minute
	// skuWait is how long a refresh waits for the SKU list before it leaves it to the background.
	skuWait    = 5 * time.Second
	skuTTL     = 24 * time.Hour
	skuMissTTL = 10 * time.Minute
)

// Refresh implements cloud.Provider.
func (p *Provider) Refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	if err := acquire(ctx, p.refreshing); err != nil {
		return err
	}
	defer func() { <-p.refreshing }()

	// Each step may show that the next has more to read.
	now := p.deps.Clock.Now()
	p.refreshSets(ctx, now)
	p.refreshPools(ctx, now)
	p.refreshSpotSizes(ctx, now)
	p.refreshMembers(ctx, now)
	p.refreshSKUs(ctx, now)

	var common *cloud.Error
	var warnings []string
	p.update(func() { common = p.commonFault() })
	p.locked(func() { warnings, p.warnings = p.warnings, nil })
	for _, warning := range warnings {
		klog.FromContext(ctx).Info("Check the Azure configuration", "warning", warning)
	}
	return asError(common)
}

func (p *Provider) needsSets() bool {
	return p.cfg.discovery != nil || slices.ContainsFunc(p.groups, func(g *group) bool { return !g.resource.isPool })
}

func (p *Provider) managesPools() bool {
	return slices.ContainsFunc(p.groups, func(g *group) bool { return g.resource.isPool })
}

// commonFault is the failure of every list that the groups come from.
func (p *Provider) commonFault() *cloud.Error {
	sets, pools := p.needsSets(), p.managesPools()
	if sets && p.setList.err == nil || pools && p.poolList.err == nil {
		return nil
	}
	return either(sets, p.setList.err, either(pools, p.poolList.err, nil))
}

// managed returns the resources in the order of their groups.
func (p *Provider) managed() []*armResource {
	var resources []*armResource
	for _, g := range p.groups {
		if !slices.Contains(resources, g.resource) {
			resources = append(resources, g.resource)
		}
	}
	return resources
}

// beginRead returns the tick for outdated. The caller holds mu.
func (p *Provider) beginRead() uint64 {
	p.tick++
	return p.tick
}

// outdated reports whether a write may have overtaken the read that began at the tick.
func (r *armResource) outdated(tick uint64) bool { return r.writing || r.touched > tick }

// failRead notes a failure, and logs the first of a run. The caller holds mu.
func (p *Provider) failRead(ctx context.Context, read *reading, err *cloud.Error, what, name string) {
	read.fail(err, p.deps.Clock.Now(), p.cfg.backoff, p.deps.Rand.Float64())
	klog.FromContext(ctx).V(either(read.failures == 1, 0, 2)).Info("Cannot read from Azure; will retry", "what", what, "of", name, "class", err.Class, "err", err)
}

// listInterval is short while a group changes. Its size then comes from the list as well,
// which spares the small bucket of the resource's own GET for the writes.
func (p *Provider) listInterval(pools bool, now time.Time) time.Duration {
	interval := time.Duration(p.cfg.listTTL)
	for _, r := range p.resources {
		if r.isPool == pools && r.found() && !r.membersRead.at.IsZero() && r.changing() {
			interval = min(interval, r.pace(now))
		}
	}
	return interval
}

func (p *Provider) refreshSets(ctx context.Context, now time.Time) {
	var due bool
	var tick uint64
	p.locked(func() { due, tick = p.needsSets() && p.setList.due(now, p.listInterval(false, now)), p.beginRead() })
	if due {
		sets, err := p.client.scaleSets(ctx)
		p.takeList(ctx, false, err, tick, now, func() { p.takeSets(sets) })
	}
}

func (p *Provider) refreshPools(ctx context.Context, now time.Time) {
	var due bool
	var tick uint64
	p.locked(func() {
		tick = p.beginRead()
		switch {
		case p.managesPools():
			due = p.poolList.due(now, p.listInterval(true, now))
		case p.cfg.vmsPools && p.cfg.discovery != nil, p.cfg.knowsCluster() && slices.ContainsFunc(p.groups, isAKSScaleSet):
			// The list only adds to what is known, and the identity may lack the right to it.
			slow := time.Duration(max(p.cfg.listTTL, p.cfg.membersTTL))
			refused := p.poolList.err != nil && p.poolList.err.Class == cloud.Forbidden
			due = p.poolList.due(either(refused, now.Add(-slow), now), slow)
		}
	})
	if due {
		pools, err := p.client.agentPools(ctx)
		p.takeList(ctx, true, err, tick, now, func() { p.takePools(pools) })
	}
}

func isAKSScaleSet(g *group) bool {
	if g.resource.set == nil {
		return false
	}
	_, byAKS := poolNameOf(tagsOf(g.resource.set.Tags))
	return byAKS
}

func (p *Provider) takeList(ctx context.Context, pools bool, err *cloud.Error, tick uint64, began time.Time, take func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	list := either(pools, &p.poolList, &p.setList)
	if err != nil {
		p.failRead(ctx, list, err, either(pools, "agent pools", "scale sets"), either(pools, p.cfg.clusterName, p.cfg.resourceGroup))
		return
	}
	take()
	list.succeed(began)
	for _, r := range p.resources {
		if r.isPool == pools && !r.outdated(tick) {
			p.observeListed(r, began)
		} else if r.isPool == pools {
			list.wanted = true
		}
	}
	p.regroup(began)
}

// refreshSpotSizes reads each Spot group once per period, since evictions come unannounced.
func (p *Provider) refreshSpotSizes(ctx context.Context, now time.Time) {
	var jobs []func()
	p.locked(func() {
		// Without some slack, a refresh that comes a moment early would wait for the next.
		every := time.Duration(p.cfg.spotPeriod) * 49 / 50
		for _, r := range p.managed() {
			if r.found() && !r.writing && (r.doubt != nil || r.spot()) && r.sizeRead.due(now, every) {
				jobs = append(jobs, func() { _ = p.readSize(ctx, r, now, false) })
			}
		}
	})
	p.inParallel(jobs)
}

// readSize reads one resource. A writer's own read always counts.
func (p *Provider) readSize(ctx context.Context, r *armResource, began time.Time, asWriter bool) (err *cloud.Error) {
	var name string
	var tick uint64
	p.locked(func() { name, tick = r.azureName(), p.beginRead() })
	var set *scaleSet
	var pool *agentPool
	if r.isPool {
		pool, err = p.client.agentPool(ctx, name)
	} else if set, err = p.client.scaleSet(ctx, name); asWriter && err != nil && err.Class == cloud.Throttled {
		// The list draws on a far larger bucket.
		sets, _ := p.client.scaleSets(ctx)
		if i := slices.IndexFunc(sets, func(set *scaleSet) bool { return value(set.Name) == name }); i >= 0 {
			set, err = sets[i], nil
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !asWriter && r.outdated(tick):
		return nil
	case err != nil:
		r.missing = r.missing || err.Class == cloud.NotFound
		p.failRead(ctx, &r.sizeRead, err, "size", name)
		return err
	case r.isPool:
		r.observePool(pool, began)
	default:
		r.observeSet(set, began)
	}
	r.sizeRead.succeed(began)
	return nil
}

func (p *Provider) membersInterval(r *armResource, now time.Time) time.Duration {
	interval := time.Duration(p.cfg.membersTTL) - r.early
	if r.evictsInPlace() {
		interval = min(interval, time.Duration(p.cfg.spotPeriod)*49/50)
	}
	if r.changing() {
		interval = min(interval, r.pace(now))
	}
	return interval
}

func (p *Provider) refreshMembers(ctx context.Context, now time.Time) {
	var jobs []func()
	p.locked(func() {
		var pools []*armResource
		poolsDue := false
		for _, r := range p.managed() {
			if r.writing || !slices.ContainsFunc(p.groups, func(g *group) bool { return g.resource == r && p.unfit(g) == nil }) {
				continue
			}
			due := r.membersRead.due(now, p.membersInterval(r, now))
			if r.isPool {
				pools, poolsDue = append(pools, r), poolsDue || due
			} else if due {
				jobs = append(jobs, func() { _ = p.readMembers(ctx, []*armResource{r}, now, false) })
			}
		}
		if poolsDue {
			jobs = append(jobs, func() { _ = p.readMembers(ctx, pools, now, false) })
		}
	})
	p.inParallel(jobs)
}

// readMembers lists the VMs of one scale set or of any number of pools.
func (p *Provider) readMembers(ctx context.Context, resources []*armResource, began time.Time, asWriter bool) *cloud.Error {
	var set *scaleSet
	var tick uint64
	p.locked(func() { set, tick = resources[0].set, p.beginRead() })
	members, err := p.listMembers(ctx, set)

	p.mu.Lock()
	defer p.mu.Unlock()
	if len(members) > 0 {
		p.seenLocation = cmp.Or(p.seenLocation, members[0].location)
	}
	for _, r := range resources {
		switch {
		case !asWriter && r.outdated(tick):
		case err != nil:
			p.failRead(ctx, &r.membersRead, err, "VMs", r.name)
		default:
			r.observeMembers(members, began, p.cfg)
			r.early = time.Duration(p.deps.Rand.Float64() * float64(min(p.cfg.membersJitter, p.cfg.membersTTL)))
			if !r.sizeRead.wanted && r.sizeRead.err == nil {
				r.doubt = nil
			}
		}
	}
	return err
}

// listMembers lists the VMs of the scale set or, if it is nil, those of the resource group.
func (p *Provider) listMembers(ctx context.Context, set *scaleSet) (members []member, _ *cloud.Error) {
	if set != nil && kindOf(set) == cloud.UniformScaleSet {
		vms, err := p.client.instances(ctx, value(set.Name))
		for _, vm := range vms {
			members = append(members, uniformMember(set, vm))
		}
		return members, err
	}
	vms, err := p.client.vms(ctx, value(value(set).ID))
	for _, vm := range vms {
		members = append(members, vmMember(vm))
	}
	return members, err
}

func (p *Provider) skusDue(now time.Time) bool {
	if p.fetchingSKUs || p.location() == "" || len(p.groups) == 0 {
		return false
	}
	if read := p.skuList; read.err != nil {
		// The list is large, so a lasting failure is retried ever more rarely.
		return read.due(now.Add(-min(now.Sub(read.failingSince)/2, skuMissTTL)), 0)
	}
	for _, g := range p.groups {
		p.remodel(g, p.skuList.at)
		// "Mix" is what a scale set of several sizes says, and no list will have it.
		if size := g.model.size; size != "" && size != "Mix" && p.liveSKUs.find(size, "") == nil {
			return p.skuList.due(now, skuMissTTL)
		}
	}
	return p.skuList.due(now, skuTTL)
}

// refreshSKUs keeps the last good list until there is a new one.
func (p *Provider) refreshSKUs(ctx context.Context, now time.Time) {
	var fetched chan struct{}
	waiting := true
	p.locked(func() {
		if !p.skusDue(now) || p.life.Err() != nil {
			return
		}
		location := p.location()
		p.fetchingSKUs, fetched = true, make(chan struct{})
		p.spawn(ctx, func(ctx context.Context) {
			defer close(fetched)
			ctx, cancel := context.WithTimeout(ctx, skuTimeout)
			defer cancel()
			skus, err := p.client.skus(ctx, location)
			p.locked(func() {
				if p.fetchingSKUs = false; err != nil {
					p.failRead(ctx, &p.skuList, err, "VM sizes", location)
					return
				}
				p.liveSKUs = catalogOf(skus)
				p.skuList.succeed(now)
				if !waiting {
					p.signal()
				}
			})
		})
	})
	if fetched == nil {
		return
	}
	timer := p.deps.Clock.NewTimer(skuWait)
	defer timer.Stop()
	select {
	case <-fetched:
	case <-timer.C():
	case <-ctx.Done():
	}
	p.locked(func() { waiting = false })
}
