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
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
)

// deleteRetries is how often a delete is sent again after a later write preempted it.
const deleteRetries = 3

// DeleteInstances implements cloud.Provider.
func (p *Provider) DeleteInstances(ctx context.Context, nodeGroupID string, providerIDs []string, confirm cloud.Confirm) error {
	var g *nodeGroup
	var toDelete []instance
	var err *cloud.Error
	p.locked(func() { g, toDelete, err = p.findInstances(nodeGroupID, providerIDs) })
	if err != nil || len(toDelete) == 0 {
		return asError(err)
	}
	return asError(p.asWriter(ctx, g.resource, writeTimeout, func(ctx context.Context) *cloud.Error {
		// Another caller may have got there while this one waited for the lock.
		p.locked(func() { toDelete = slices.DeleteFunc(toDelete, g.state.isDeleting) })
		op, named, err := p.sendDelete(ctx, g, toDelete, confirm)
		if len(named) > 0 {
			p.locked(func() { p.acceptDelete(ctx, g, named, op, confirm) })
		}
		return err
	}))
}

// findInstances returns the VMs that the caller knows by these IDs.
func (p *Provider) findInstances(nodeGroupID string, providerIDs []string) (*nodeGroup, []instance, *cloud.Error) {
	g := p.nodeGroup(nodeGroupID)
	if g == nil {
		return nil, nil, arm.Errorf(cloud.NotFound, "%s is not a managed group", nodeGroupID)
	}
	if now := p.deps.Clock.Now(); !g.state.listed {
		return nil, nil, p.nodeGroupError(g, now)
	} else if now.Before(g.state.unconfirmedUntil) {
		return nil, nil, arm.Errorf(cloud.Conflict, "a resize of %s got no answer, and would create the VMs again if it landed after their delete", g.ID)
	}
	wanted := lo.SliceToMap(providerIDs, func(id string) (string, bool) { return cloud.Key(id), true })
	var toDelete []instance
	for _, vm := range g.state.instances {
		if key := cloud.Key(vm.ProviderID); wanted[key] {
			toDelete = append(toDelete, vm)
			delete(wanted, key)
		}
	}
	for _, other := range p.nodeGroups {
		for i := 0; len(wanted) > 0 && i < len(other.state.instances); i++ {
			if id := other.state.instances[i].ProviderID; wanted[cloud.Key(id)] {
				return nil, nil, arm.Errorf(cloud.Invalid, "%s belongs to %s, not to %s", id, other.ID, g.ID)
			}
		}
	}
	return g, slices.DeleteFunc(toDelete, g.state.isDeleting), nil
}

// relistInstances lists the instances afresh and returns the VMs that are left. Azure refuses a
// whole batch for one VM that has gone, and may have given its name to a new one.
func (p *Provider) relistInstances(ctx context.Context, g *nodeGroup, toDelete []instance) (left []instance, err *cloud.Error) {
	if len(toDelete) == 0 {
		return nil, nil
	}
	if err = p.readInstances(ctx, []*armResource{g.resource}, p.deps.Clock.Now(), true); err == nil {
		p.locked(func() { left = g.state.stillListed(toDelete) })
	}
	return left, err
}

// confirmed returns the VMs that the caller still wants deleted.
func confirmed(ctx context.Context, toDelete []instance, confirm cloud.Confirm) []instance {
	if confirm == nil {
		return toDelete
	}
	ids := confirm(ctx, providerIDsOf(toDelete))
	return slices.DeleteFunc(slices.Clone(toDelete), func(vm instance) bool { return !slices.Contains(ids, vm.ProviderID) })
}

// sendDelete deletes the VMs that are still there and confirmed, and returns them if Azure
// accepted. The operation is nil if the answer was lost.
func (p *Provider) sendDelete(ctx context.Context, g *nodeGroup, toDelete []instance, confirm cloud.Confirm) (*arm.Operation, []instance, *cloud.Error) {
	toDelete, err := p.relistInstances(ctx, g, toDelete)
	if len(toDelete) == 0 {
		return nil, nil, err
	}
	var doc *backend.Resource
	p.locked(func() { doc = g.resource.doc })
	force := p.cfg.ForceDelete && !p.cfg.OldAPIs && doc.CanForceDelete
	post := func(force bool) (*arm.Operation, *cloud.Error) {
		if toDelete = confirmed(ctx, toDelete, confirm); len(toDelete) == 0 {
			return nil, nil
		}
		return g.resource.list.backend.Delete(ctx, doc, lo.Map(toDelete, func(vm instance, _ int) *string { return &vm.Name }), force)
	}
	op, err := post(force)
	if err != nil && force && err.Code == "OperationNotAllowed" && err.Class == cloud.Invalid {
		op, err = post(false)
	}
	switch {
	case err == nil:
		return op, toDelete, nil
	case err.Class == cloud.Unreachable:
		p.markUnconfirmed(g.resource, err)
		if left, readErr := p.relistInstances(ctx, g, toDelete); readErr == nil && len(left) == 0 {
			_ = p.readFresh(ctx, g.resource)
			return nil, toDelete, nil
		}
	case err.Class == cloud.Invalid:
		// One of them may have gone since the list. Each round has fewer, so this ends.
		if left, readErr := p.relistInstances(ctx, g, toDelete); readErr == nil && len(left) < len(toDelete) {
			return p.sendDelete(ctx, g, left, confirm)
		}
	}
	return nil, nil, err
}

// acceptDelete records the write. The caller holds mu.
func (p *Provider) acceptDelete(ctx context.Context, g *nodeGroup, toDelete []instance, op *arm.Operation, confirm cloud.Confirm) {
	klog.FromContext(ctx).V(1).Info("Azure accepted a delete", "group", g.ID, "count", len(toDelete))
	g.state.recordDeletes(toDelete, deletion{})
	p.trackOperation(ctx, g.resource, func(ctx context.Context) *cloud.Error {
		return p.awaitDelete(ctx, g, toDelete, op, confirm)
	}, func(failure *cloud.Error, now time.Time) {
		g.state.recordDeletes(toDelete, deletion{ended: now, failed: failure != nil})
		if failure != nil {
			g.state.deleteFailure = &cloud.Failure{At: now, Err: failure, ProviderIDs: providerIDsOf(toDelete)}
		}
	})
}

// awaitDelete sends a preempted delete again: its nodes are drained, and should not be paid for.
// An operation fails as a whole, so if one of them is needed again, all are reported as not deleted.
func (p *Provider) awaitDelete(ctx context.Context, g *nodeGroup, toDelete []instance, op *arm.Operation, confirm cloud.Confirm) *cloud.Error {
	var calledOff *cloud.Error
	allOrNone := func(ctx context.Context, ids []string) []string {
		if confirm != nil && len(confirm(ctx, ids)) < len(ids) {
			calledOff = arm.Errorf(cloud.Other, "a later operation preempted the delete, and one of its VMs may no longer go")
			return nil
		}
		return ids
	}
	failure := p.client.Await(ctx, op)
	for retries := 0; failure != nil && failure.Class == cloud.Preempted && retries < deleteRetries; retries++ {
		failure = p.asWriter(ctx, g.resource, writeTimeout, func(ctx context.Context) (err *cloud.Error) {
			op, _, err = p.sendDelete(ctx, g, toDelete, allOrNone)
			return cmp.Or(calledOff, err)
		})
		switch {
		case failure == nil:
			failure = p.client.Await(ctx, op)
		case failure.Class == cloud.Unreachable:
			// It may still land, so its nodes must stay tainted. The lists will tell.
			return nil
		}
	}
	return failure
}
