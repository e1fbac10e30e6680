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

// deleteRetries is how often a delete is sent again after another operation got in its way.
const deleteRetries = 3

// deleteRequest is a call of DeleteInstances or of DeallocateInstances, which take the same care.
type deleteRequest struct {
	nodeGroup  *nodeGroup
	deallocate bool
	// inDeallocateMode is the mode that the node group was in when the caller asked.
	inDeallocateMode bool
	confirm          cloud.Confirm
}

// DeleteInstances implements cloud.Provider.
func (p *Provider) DeleteInstances(ctx context.Context, nodeGroupID string, providerIDs []string, confirm cloud.Confirm) error {
	return asError(p.deleteInstances(ctx, nodeGroupID, providerIDs, deleteRequest{confirm: confirm}))
}

// DeallocateInstances implements cloud.Provider.
func (p *Provider) DeallocateInstances(ctx context.Context, nodeGroupID string, providerIDs []string, confirm cloud.Confirm) error {
	return asError(p.deleteInstances(ctx, nodeGroupID, providerIDs, deleteRequest{deallocate: true, confirm: confirm}))
}

func (p *Provider) deleteInstances(ctx context.Context, nodeGroupID string, providerIDs []string, d deleteRequest) (err *cloud.Error) {
	var toDelete []instance
	p.locked(func() {
		if d.nodeGroup, toDelete, err = p.findInstances(nodeGroupID, providerIDs); err == nil {
			toDelete, d.inDeallocateMode = slices.DeleteFunc(toDelete, d.isUnderWay), d.deallocate || d.nodeGroup.deallocates()
		}
	})
	if err != nil || len(toDelete) == 0 {
		return err
	}
	return p.asWriter(ctx, d.nodeGroup.resource, writeTimeout, func(ctx context.Context) *cloud.Error {
		// Another caller may have got there while this one waited for the lock.
		p.locked(func() { toDelete = slices.DeleteFunc(toDelete, d.isUnderWay) })
		op, named, err := p.sendDelete(ctx, d, toDelete)
		if len(named) > 0 {
			p.locked(func() { p.acceptDelete(ctx, d, named, op) })
		}
		return err
	})
}

func (d *deleteRequest) isUnderWay(vm instance) bool {
	s := d.nodeGroup.state
	state, _ := s.powerState(&vm)
	return s.isDeleting(vm) || d.deallocate && state.Off()
}

// findInstances returns the VMs that the caller knows by these IDs.
func (p *Provider) findInstances(nodeGroupID string, providerIDs []string) (*nodeGroup, []instance, *cloud.Error) {
	g := p.nodeGroup(nodeGroupID)
	if g == nil {
		return nil, nil, errNotManaged(nodeGroupID)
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
	return g, toDelete, nil
}

// relistInstances lists the instances afresh and returns the VMs that are left. Azure refuses a
// whole batch for one VM that has gone, and may have given its name to a new one.
func (p *Provider) relistInstances(ctx context.Context, d deleteRequest, toDelete []instance) (left []instance, err *cloud.Error) {
	if err = p.readInstances(ctx, []*armResource{d.nodeGroup.resource}, p.deps.Clock.Now(), true); err == nil {
		p.locked(func() { left = d.nodeGroup.state.stillListed(toDelete, d.deallocate) })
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
func (p *Provider) sendDelete(ctx context.Context, d deleteRequest, toDelete []instance) (*arm.Operation, []instance, *cloud.Error) {
	g := d.nodeGroup
	if len(toDelete) == 0 {
		return nil, nil, nil
	}
	var countedOn int
	p.locked(func() { countedOn = g.state.runningBesides(toDelete) })
	if err := p.checkPoolAllowsDelete(ctx, g); err != nil {
		return nil, nil, err
	}
	toDelete, err := p.relistInstances(ctx, d, toDelete)
	var doc *backend.Resource
	p.locked(func() {
		if doc = g.resource.doc; g.deallocates() != d.inDeallocateMode {
			err = arm.Errorf(cloud.Other, "the scale-down mode of %s is not the one that was decided on", g.ID)
		} else if left := g.state.runningBesides(toDelete); len(toDelete) > 0 && left < min(countedOn, g.Min) {
			err = arm.Errorf(cloud.Other, "%s has just lost other VMs, and would go below its minimum", g.ID)
		}
	})
	if err != nil || len(toDelete) == 0 {
		return nil, nil, err
	}
	force := !d.deallocate && p.cfg.ForceDelete && !p.cfg.OldAPIs && doc.CanForceDelete
	post := func(force bool) (*arm.Operation, *cloud.Error) {
		switch toDelete = confirmed(ctx, toDelete, d.confirm); {
		case len(toDelete) == 0:
			return nil, nil
		case d.deallocate:
			return g.resource.list.backend.(backend.Deallocator).Deallocate(ctx, doc, namesOf(toDelete))
		}
		return g.resource.list.backend.Delete(ctx, doc, namesOf(toDelete), force)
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
		if left, readErr := p.relistInstances(ctx, d, toDelete); readErr == nil && len(left) == 0 {
			_ = p.readFresh(ctx, g.resource)
			return nil, toDelete, nil
		}
		if !d.deallocate {
			p.locked(func() { g.state.recordUnconfirmedDelete(p.deps.Clock.Now()) })
		}
	case err.Class == cloud.Invalid:
		// One of them may have gone since the list. Each round has fewer, so this ends.
		if left, readErr := p.relistInstances(ctx, d, toDelete); readErr == nil && len(left) < len(toDelete) {
			return p.sendDelete(ctx, d, left)
		}
	}
	return nil, nil, err
}

// acceptDelete records the write. The caller holds mu.
func (p *Provider) acceptDelete(ctx context.Context, d deleteRequest, toDelete []instance, op *arm.Operation) {
	g, s := d.nodeGroup, d.nodeGroup.state
	klog.FromContext(ctx).V(1).Info("Azure accepted a "+lo.Ternary(d.deallocate, "deallocation", "delete"), "group", g.ID, "count", len(toDelete))
	var change *powerChange
	if d.deallocate {
		change = s.recordPowerChange(toDelete, cloud.Deallocating)
	} else {
		s.recordDeletes(toDelete, deletion{})
	}
	// A deallocated VM may be started again before the operation is seen to end.
	stillMeant := func() []instance {
		return lo.Filter(toDelete, func(vm instance, _ int) bool { return change == nil || s.powerChanges[vm.identity()] == change })
	}
	p.trackOperation(ctx, g.resource, func(ctx context.Context) *cloud.Error {
		return p.awaitDelete(ctx, d, stillMeant, op)
	}, func(failure *cloud.Error, now time.Time) {
		if d.deallocate {
			change.ended, change.failed = now, failure != nil
			s.recount()
		} else {
			s.recordDeletes(toDelete, deletion{ended: now, failed: failure != nil})
		}
		if failure != nil {
			s.deleteFailure = &cloud.Failure{At: now, Err: failure, ProviderIDs: providerIDsOf(stillMeant())}
		}
	})
}

// awaitDelete sends a delete again that another operation got in the way of: its nodes are drained, and
// should not be paid for. An operation fails as a whole, so if one of them is needed again, all are
// reported as not deleted. stillMeant needs mu.
func (p *Provider) awaitDelete(ctx context.Context, d deleteRequest, stillMeant func() []instance, op *arm.Operation) *cloud.Error {
	var calledOff *cloud.Error
	if confirm := d.confirm; confirm != nil {
		d.confirm = func(ctx context.Context, ids []string) []string {
			if len(confirm(ctx, ids)) < len(ids) {
				calledOff = arm.Errorf(cloud.Other, "a later operation preempted the delete, and one of its VMs may no longer go")
				return nil
			}
			return ids
		}
	}
	failure := p.client.Await(ctx, op)
	for retries := 0; failure != nil && (failure.Class == cloud.Preempted || failure.Class == cloud.Conflict) && retries < deleteRetries; retries++ {
		if failure.Class == cloud.Conflict && !p.sleep(ctx, max(failure.RetryAfter, 5*time.Second)) {
			break
		}
		failure = p.asWriter(ctx, d.nodeGroup.resource, writeTimeout, func(ctx context.Context) (err *cloud.Error) {
			var toDelete []instance
			p.locked(func() { toDelete = stillMeant() })
			op, _, err = p.sendDelete(ctx, d, toDelete)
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
