package azure

import (
	"cmp"
	"context"
	"time"

	"github.com/samber/lo"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
)

// nextTick marks the start of a read or the end of a write. The caller holds mu.
func (p *Provider) nextTick() uint64 {
	p.tick++
	return p.tick
}

// outdated reports whether a write may have overtaken the read that began at the tick.
func (r *armResource) outdated(tick uint64) bool { return r.writing || r.writeTick > tick }

// failRead notes a failure, and logs the first of a run. The caller holds mu.
func (p *Provider) failRead(ctx context.Context, read *readState, err *cloud.Error, what, name string) {
	read.fail(err, p.deps.Clock.Now(), p.cfg.Backoff, p.deps.Rand.Float64())
	klog.FromContext(ctx).V(lo.Ternary(read.failures == 1, 0, 2)).Info("Cannot read from Azure; will retry", "what", what, "of", name, "class", err.Class, "err", err)
}

// readList lists the resources of one backend, and discovers node groups among them.
func (p *Provider) readList(ctx context.Context, list *resourceList, tick uint64, began time.Time) {
	docs, err := list.backend.List(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.failRead(ctx, &list.read, err, list.kind, list.scope)
		return
	}
	before := list.docs
	p.setList(list, docs, began)
	p.keepUnlisted(list, before)
	for key, r := range p.resources {
		switch {
		case r.list != list || r.unlisted || r.sizeTick > tick:
		case r.outdated(tick):
			list.read.wanted = true
		default:
			r.sizeTick = tick
			r.observe(list.docs[key.name], began)
		}
	}
	p.syncNodeGroups(began)
}

// readSize reads one resource. A writer's own read always counts.
func (p *Provider) readSize(ctx context.Context, r *armResource, began time.Time, asWriter bool) *cloud.Error {
	var name string
	var tick uint64
	p.locked(func() { name, tick = cmp.Or(lo.FromPtr(r.doc).Name, r.name), p.nextTick() })
	doc, err := r.list.backend.Get(ctx, name, asWriter)

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !asWriter && (r.outdated(tick) || r.sizeTick > tick):
		return nil
	case err != nil && err.Class == cloud.NotFound:
		r.missing = true
	case err != nil:
		p.failRead(ctx, &r.sizeRead, err, "size", name)
		return err
	default:
		p.seenLocation = cmp.Or(p.seenLocation, doc.Model.Location)
		r.observe(doc, began)
	}
	r.sizeTick = tick
	r.sizeRead.succeed(began)
	if r.unlisted {
		r.relist()
		p.syncNodeGroups(began)
	}
	return err
}

// readInstances lists the VMs of one resource, or of several that share a list.
func (p *Provider) readInstances(ctx context.Context, resources []*armResource, began time.Time, asWriter bool) *cloud.Error {
	var doc *backend.Resource
	var tick uint64
	p.locked(func() { doc, tick = resources[0].doc, p.nextTick() })
	start := p.deps.Clock.Now()
	instances, err := resources[0].list.backend.Instances(ctx, doc)
	took := p.deps.Clock.Since(start)
	for _, r := range resources {
		var contradicted bool
		if p.locked(func() { contradicted = err == nil && r.contradicts(instances, began) }); contradicted {
			// Its last VM may have gone since its size was read.
			_ = p.readSize(ctx, r, began, asWriter)
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.seenLocation = cmp.Or(p.seenLocation, lo.FirstOrEmpty(instances).Location)
	failure := err
	for _, r := range resources {
		switch {
		case !asWriter && r.outdated(tick):
		case err != nil:
			p.failRead(ctx, &r.instancesRead, err, "VMs", r.name)
		case r.contradicts(instances, began):
			failure = errNoInstances
			p.failRead(ctx, &r.instancesRead, failure, "VMs", r.name)
		default:
			r.observeInstances(instances, began, p.cfg)
			r.listTook = took
			r.listJitter = time.Duration(p.deps.Rand.Float64() * float64(min(p.cfg.InstancesJitter, p.cfg.InstancesTTL)))
			if !r.sizeRead.wanted && r.sizeRead.err == nil {
				r.unconfirmedWrite = nil
			}
		}
	}
	return failure
}
