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
func (p *Provider) DeleteInstances(ctx context.Context, groupID string, providerIDs []string, confirm cloud.Confirm) error {
	var g *group
	var victims []member
	var err *cloud.Error
	p.locked(func() { g, victims, err = p.findVictims(groupID, providerIDs) })
	if err != nil || len(victims) == 0 {
		return asError(err)
	}
	return asError(p.asWriter(ctx, g.resource, writeTimeout, func(ctx context.Context) *cloud.Error {
		// Another caller may have got there while this one waited for its turn.
		p.locked(func() { victims = slices.DeleteFunc(victims, g.fleet.isDeleting) })
		op, named, err := p.sendDelete(ctx, g, victims, confirm)
		if len(named) > 0 {
			p.locked(func() { p.acceptDelete(ctx, g, named, op, confirm) })
		}
		return err
	}))
}

// findVictims returns the VMs that the caller knows by these IDs.
func (p *Provider) findVictims(groupID string, providerIDs []string) (*group, []member, *cloud.Error) {
	g := p.group(groupID)
	if g == nil {
		return nil, nil, arm.Errorf(cloud.NotFound, "%s is not a managed group", groupID)
	}
	if !g.fleet.listed {
		return nil, nil, p.trouble(g, p.deps.Clock.Now())
	}
	wanted := lo.SliceToMap(providerIDs, func(id string) (string, bool) { return cloud.Key(id), true })
	var victims []member
	for _, m := range g.fleet.members {
		if key := cloud.Key(m.ProviderID); wanted[key] {
			victims = append(victims, m)
			delete(wanted, key)
		}
	}
	for _, other := range p.groups {
		for i := 0; len(wanted) > 0 && i < len(other.fleet.members); i++ {
			if id := other.fleet.members[i].ProviderID; wanted[cloud.Key(id)] {
				return nil, nil, arm.Errorf(cloud.Invalid, "%s belongs to %s, not to %s", id, other.ID, g.ID)
			}
		}
	}
	return g, slices.DeleteFunc(victims, g.fleet.isDeleting), nil
}

// standing lists the members afresh and returns the victims that are left. Azure refuses a
// whole batch for one VM that has gone, and may have given its name to a new one.
func (p *Provider) standing(ctx context.Context, g *group, victims []member) (left []member, err *cloud.Error) {
	if len(victims) == 0 {
		return nil, nil
	}
	if err = p.readMembers(ctx, []*armResource{g.resource}, p.deps.Clock.Now(), true); err == nil {
		p.locked(func() { left = g.fleet.still(victims) })
	}
	return left, err
}

// confirmed returns the victims that the caller still wants deleted.
func confirmed(ctx context.Context, victims []member, confirm cloud.Confirm) []member {
	if confirm == nil {
		return victims
	}
	ids := confirm(ctx, providerIDsOf(victims))
	return slices.DeleteFunc(slices.Clone(victims), func(m member) bool { return !slices.Contains(ids, m.ProviderID) })
}

// sendDelete deletes the victims that are still there and confirmed, and returns them if Azure
// accepted. The operation is nil if the answer was lost.
func (p *Provider) sendDelete(ctx context.Context, g *group, victims []member, confirm cloud.Confirm) (*arm.Operation, []member, *cloud.Error) {
	victims, err := p.standing(ctx, g, victims)
	if len(victims) == 0 {
		return nil, nil, err
	}
	var doc *backend.Resource
	p.locked(func() { doc = g.resource.doc })
	force := p.cfg.ForceDelete && !p.cfg.OldAPIs && doc.CanForceDelete
	post := func(force bool) (*arm.Operation, *cloud.Error) {
		if victims = confirmed(ctx, victims, confirm); len(victims) == 0 {
			return nil, nil
		}
		return g.resource.list.backend.Delete(ctx, doc, lo.Map(victims, func(m member, _ int) *string { return &m.Name }), force)
	}
	op, err := post(force)
	if err != nil && force && err.Code == "OperationNotAllowed" && err.Class == cloud.Invalid {
		op, err = post(false)
	}
	switch {
	case err == nil:
		return op, victims, nil
	case err.Class == cloud.Unreachable:
		p.doubt(g.resource, err)
		if left, readErr := p.standing(ctx, g, victims); readErr == nil && len(left) == 0 {
			_ = p.readFresh(ctx, g.resource)
			return nil, victims, nil
		}
	case err.Class == cloud.Invalid:
		// One of them may have gone since the list. Each round has fewer, so this ends.
		if left, readErr := p.standing(ctx, g, victims); readErr == nil && len(left) < len(victims) {
			return p.sendDelete(ctx, g, left, confirm)
		}
	}
	return nil, nil, err
}

// acceptDelete records the write. The caller holds mu.
func (p *Provider) acceptDelete(ctx context.Context, g *group, victims []member, op *arm.Operation, confirm cloud.Confirm) {
	klog.FromContext(ctx).V(1).Info("Azure accepted a delete", "group", g.ID, "count", len(victims))
	g.fleet.recordDeletes(victims, deletion{})
	p.follow(ctx, g.resource, func(ctx context.Context) *cloud.Error {
		return p.awaitDelete(ctx, g, victims, op, confirm)
	}, func(failure *cloud.Error, now time.Time) {
		g.fleet.recordDeletes(victims, deletion{ended: now, failed: failure != nil})
		if failure != nil {
			g.fleet.deleteFailure = &cloud.Failure{At: now, Err: failure, ProviderIDs: providerIDsOf(victims)}
		}
	})
}

// awaitDelete sends a preempted delete again: its nodes are drained, and should not be paid for.
// An operation fails as a whole, so if one of them is needed again, all are reported as not deleted.
func (p *Provider) awaitDelete(ctx context.Context, g *group, victims []member, op *arm.Operation, confirm cloud.Confirm) *cloud.Error {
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
			op, _, err = p.sendDelete(ctx, g, victims, allOrNone)
			return cmp.Or(calledOff, err)
		})
		switch {
		case failure == nil:
			failure = p.client.Await(ctx, op)
		case failure.Class == cloud.Unreachable:
			// It may still land, so its nodes must stay closed. The lists will tell.
			return nil
		}
	}
	return failure
}
