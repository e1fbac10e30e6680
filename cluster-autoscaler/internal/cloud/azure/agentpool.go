package azure

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
)

// A scale set of AKS belongs to an agent pool, and a VMs pool is one. The pool says whether the node
// group may be written at all, and whether AKS is at work on it.

// poolOf returns the latest document of the resource's agent pool, or nil.
func (inv *inventory) poolOf(r *armResource) *backend.Resource {
	switch {
	case r.list == inv.pools:
		return r.doc
	case r.doc == nil || !r.doc.Model.AKS:
		return nil
	case r.pool != nil && !r.poolRead.Before(inv.pools.read.at):
		return r.pool
	}
	return inv.pools.docs[strings.ToLower(r.doc.Model.PoolName)]
}

// awaitsPool reports whether the resource has an agent pool about which Azure has yet to answer.
func (inv *inventory) awaitsPool(r *armResource) bool {
	return r.doc != nil && r.doc.Model.AKS && inv.poolOf(r) == nil && !lo.Ternary(inv.knowsCluster, &inv.pools.read, &inv.clusterLookup).answered()
}

func (inv *inventory) warnOfUnreadPool(g *nodeGroup) {
	if m := &g.model; m.AKS && m.Pool == nil && !inv.awaitsPool(g.resource) {
		inv.warn("%s: its agent pool %s is not read, so its labels, taints, state and scale-down mode are unknown, and its nodes are taken to hold %d pods: %s",
			g.ID, m.PoolName, g.template.Nodes[0].Status.Capacity.Pods().Value(), lo.Ternary(inv.cfg.ResourceGroup == "",
				"add the output of `az aks nodepool list`", "set CLUSTER_NAME and ARM_CLUSTER_RESOURCE_GROUP, and allow the identity to read agent pools"))
	}
}

func (g *nodeGroup) deallocates() bool {
	return g.Policy == config.Deallocate || g.Policy == "" && lo.FromPtr(g.model.Pool).Deallocates
}

// writeError says why the node group must not be written, although it may be read.
func (inv *inventory) writeError(g *nodeGroup) *cloud.Error {
	inv.updateTemplate(g)
	const orDelete = "to delete its VMs instead, write --nodes=MIN:MAX:Delete:"
	switch err := cmp.Or(inv.configError(g), lo.FromPtr(inv.poolOf(g.resource)).LeftToAKS); {
	case err != nil || !g.deallocates():
		return err
	case inv.cfg.DeleteOnly:
		return arm.Errorf(cloud.Invalid, "%s scales down by Deallocate, which provider mode does not support: %s%[1]s", g.ID, orDelete)
	case g.model.Kind == cloud.VMsPool:
		return arm.Errorf(cloud.Invalid, "%s scales down by Deallocate, which only a scale set can: %s%[1]s", g.ID, orDelete)
	case g.model.EphemeralDisk:
		return arm.Errorf(cloud.Invalid, "%s scales down by Deallocate, which a VM with an ephemeral OS disk cannot: %s%[1]s", g.ID, orDelete)
	}
	return nil
}

// busy says what AKS is doing to the node group's pool, unless that is to carry out a write of ours.
func (inv *inventory) busy(g *nodeGroup) string {
	r, pool := g.resource, inv.poolOf(g.resource)
	if pool == nil || !pool.Busy {
		return ""
	}
	// The pool's state can lag behind the end of an operation.
	ours := r.operations > 0 || r.unconfirmedWrite != nil || r.observed.Before(lo.Latest(r.watchUntil, r.quietSince.Add(settleTime/2)))
	if r.list == inv.pools && ours && !arm.HasPrefixFold(pool.State, "Upgrading") {
		return ""
	}
	return fmt.Sprintf("agent pool %s is %s", pool.Name, pool.State)
}

// refreshCluster looks for the cluster's name, once, if a scale set is AKS's and the settings do not give it.
func (p *Provider) refreshCluster(ctx context.Context, now time.Time, wait time.Duration) {
	var due bool
	if p.locked(func() {
		due = !p.knowsCluster && slices.ContainsFunc(p.managed(), p.awaitsPool) && p.clusterLookup.due(now, 0)
	}); !due {
		return
	}
	p.runTask(ctx, &p.clusterLookup, wait, readTimeout, func(ctx context.Context) {
		err := p.client.FindCluster(ctx)
		p.locked(func() {
			if err != nil {
				p.failRead(ctx, &p.clusterLookup, err, "tags", p.cfg.ResourceGroup)
				return
			}
			p.clusterLookup.succeed(now)
			p.knowsCluster, p.pools.scope = p.client.Cluster().Known(), p.client.Cluster().Name
		})
	})
}

// poolTimeout keeps a scale-up of a scale set from waiting long for AKS, which it can do without.
const poolTimeout = 5 * time.Second

// readPoolOfScaleSet reads the agent pool of one of AKS's scale sets afresh, since the pools are
// listed only every few minutes. An identity that may not read it goes without.
func (p *Provider) readPoolOfScaleSet(ctx context.Context, r *armResource) (err *cloud.Error) {
	var name string
	p.locked(func() {
		switch {
		case r.list == p.pools || r.doc == nil || !r.doc.Model.AKS:
		case !p.knowsCluster && p.awaitsPool(r):
			err = p.clusterLookup.lastError()
		// A list that Azure has answered can wrongly lack the pool.
		case p.poolOf(r) != nil || p.awaitsPool(r) || p.knowsCluster && p.pools.read.err == nil:
			name = r.doc.Model.PoolName
		}
	})
	if name == "" {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, poolTimeout)
	defer cancel()
	now := p.deps.Clock.Now()
	pool, err := p.pools.backend.Get(ctx, name, true)
	if err != nil {
		return lo.Ternary(isFinal(err), nil, err)
	}
	p.update(func() { r.pool, r.poolRead = pool, now })
	return nil
}

// checkPoolAllowsDelete says why no VM of the node group may be deleted or deallocated just now.
func (p *Provider) checkPoolAllowsDelete(ctx context.Context, g *nodeGroup) (err *cloud.Error) {
	if r := g.resource; r.list == p.pools {
		err = p.readSize(ctx, r, p.deps.Clock.Now(), true)
	} else {
		err = p.readPoolOfScaleSet(ctx, r)
	}
	if err != nil {
		// Nothing has been sent, so the delete is not in doubt, and can be tried again.
		unread := arm.Errorf(lo.Ternary(isFinal(err), err.Class, cloud.Conflict), "cannot tell whether AKS is at work on %s: %v", g.resource.name, err)
		unread.RetryAfter = err.RetryAfter
		return unread
	}
	p.locked(func() {
		switch err = p.writeError(g); {
		case err != nil:
		case p.busy(g) != "":
			err = arm.Errorf(cloud.Other, "%s", p.busy(g))
		case g.resource.busy:
			err = errPoolBusy(g)
		}
	})
	return err
}

func errPoolBusy(g *nodeGroup) *cloud.Error {
	return arm.Errorf(cloud.Conflict, "another operation is in progress on agent pool %s", g.Name)
}
