package azure

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

// beginRead returns the tick for outdated. The caller holds mu.
func (p *Provider) beginRead() uint64 {
	p.tick++
	return p.tick
}

// outdated reports whether a write may have overtaken the read that began at the tick.
func (r *armResource) outdated(tick uint64) bool { return r.writing || r.touched > tick }

// failRead notes a failure, and logs the first of a run. The caller holds mu.
func (p *Provider) failRead(ctx context.Context, read *reading, err *cloud.Error, what, name string) {
	read.fail(err, p.deps.Clock.Now(), p.cfg.Backoff, p.deps.Rand.Float64())
	klog.FromContext(ctx).V(lo.Ternary(read.failures == 1, 0, 2)).Info("Cannot read from Azure; will retry", "what", what, "of", name, "class", err.Class, "err", err)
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
		if i := slices.IndexFunc(sets, func(set *scaleSet) bool { return lo.FromPtr(set.Name) == name }); i >= 0 {
			set, err = sets[i], nil
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !asWriter && (r.outdated(tick) || r.sized > tick):
		return nil
	case err != nil && err.Class == cloud.NotFound:
		r.missing = true
	case err != nil:
		p.failRead(ctx, &r.sizeRead, err, "size", name)
		return err
	case r.isPool:
		r.observePool(pool, began)
	default:
		p.seenLocation = cmp.Or(p.seenLocation, arm.RegionName(lo.FromPtr(set.Location)))
		r.observeSet(set, began)
	}
	r.sized = tick
	r.sizeRead.succeed(began)
	if r.unlisted {
		p.relist(r)
		p.regroup(began)
	}
	return err
}

// readMembers lists the VMs of one scale set or of any number of pools.
func (p *Provider) readMembers(ctx context.Context, resources []*armResource, began time.Time, asWriter bool) *cloud.Error {
	var set *scaleSet
	var tick uint64
	p.locked(func() { set, tick = resources[0].set, p.beginRead() })
	start := p.deps.Clock.Now()
	members, err := p.listMembers(ctx, set)
	took := p.deps.Clock.Since(start)
	for _, r := range resources {
		var contradicted bool
		if p.locked(func() { contradicted = err == nil && r.contradicts(members, began) }); contradicted {
			// Its last VM may have gone since its size was read.
			_ = p.readSize(ctx, r, began, asWriter)
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if len(members) > 0 {
		p.seenLocation = cmp.Or(p.seenLocation, members[0].location)
	}
	failure := err
	for _, r := range resources {
		switch {
		case !asWriter && r.outdated(tick):
		case err != nil:
			p.failRead(ctx, &r.membersRead, err, "VMs", r.name)
		case r.contradicts(members, began):
			failure = errNoMembers
			p.failRead(ctx, &r.membersRead, failure, "VMs", r.name)
		default:
			r.observeMembers(members, began, p.cfg)
			r.listTook = took
			r.early = time.Duration(p.deps.Rand.Float64() * float64(min(p.cfg.InstancesJitter, p.cfg.InstancesTTL)))
			if !r.sizeRead.wanted && r.sizeRead.err == nil {
				r.doubt = nil
			}
		}
	}
	return failure
}

// listMembers lists the VMs of the scale set or, if it is nil, those of the resource group.
func (p *Provider) listMembers(ctx context.Context, set *scaleSet) (members []member, _ *cloud.Error) {
	if set != nil && kindOf(set) == cloud.UniformScaleSet {
		vms, err := p.client.ScaleSetVMs(ctx, lo.FromPtr(set.Name))
		for _, vm := range vms {
			members = append(members, uniformMember(set, vm))
		}
		return members, err
	}
	vms, err := p.client.VMs(ctx, lo.FromPtr(lo.FromPtr(set).ID))
	for _, vm := range vms {
		members = append(members, vmMember(vm))
	}
	return members, err
}
