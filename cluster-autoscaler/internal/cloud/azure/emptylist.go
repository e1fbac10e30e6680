package azure

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

// ARM can answer 200 and leave out of a list what exists. So what a list lacks is checked against
// the resource's own document before it is taken to be gone.

// keepUnlisted puts the managed resources that the latest list lacks back into it, and has each
// asked for by name. It is gone only once that GET says 404.
func (inv *inventory) keepUnlisted(pools bool, poolsBefore map[string]*agentPool) {
	for key, r := range inv.resources {
		if r.isPool == pools {
			r.unlisted = lo.Ternary(pools, inv.pools[key.name] == nil, inv.sets[key.name] == nil)
			r.sizeRead.wanted = r.sizeRead.wanted || r.unlisted
			inv.relist(r)
		} else if pools && r.found() {
			// A scale set of AKS takes labels and taints from its pool, and does not outlive it.
			name, _ := poolNameOf(arm.TagsOf(r.set.Tags))
			if name = strings.ToLower(name); inv.pools[name] == nil && poolsBefore[name] != nil {
				inv.pools[name] = poolsBefore[name]
			}
		}
	}
}

// relist lets an unlisted resource's own document stand in the list, which discovery reads.
func (inv *inventory) relist(r *armResource) {
	switch name := strings.ToLower(r.name); {
	case !r.unlisted:
	case r.isPool && r.found():
		inv.pools[name] = r.pool
	case r.isPool:
		delete(inv.pools, name)
	case r.found():
		inv.sets[name] = r.set
	default:
		delete(inv.sets, name)
	}
}

// emptyPoolTime is how long a pool with a count must show no VM, in its status and in the list,
// before it is taken to have none. AKS may leave the count as it is when the last VM goes.
const emptyPoolTime = 10 * time.Minute

var errNoMembers = arm.Errorf(cloud.Unreachable, "Azure lists no VM of the group, although its size is above 0")

// contradicts reports whether the list has no VM of the resource, although it should have some.
func (r *armResource) contradicts(members []member, now time.Time) bool {
	if slices.ContainsFunc(members, func(m member) bool { return !r.isPool || strings.EqualFold(m.pool, r.name) }) {
		return false
	}
	longEmpty := r.membersRead.err == errNoMembers && now.Sub(r.membersRead.failingSince) >= emptyPoolTime
	return r.any(func(f *fleet) bool {
		size := f.capacity
		if r.isPool {
			size = max(f.profile.running, lo.Ternary(longEmpty || f.profile.vacant, 0, f.profile.floor()))
		}
		if f.live > 0 {
			return size > 0
		}
		// The first VMs of a write take a moment to be listed, and those of a failed one may never be.
		return size > f.deleting+f.departed && f.owed == 0 && r.operations == 0 && r.succeeded()
	})
}

// succeeded reports whether the last operation on the resource has ended well.
func (r *armResource) succeeded() bool {
	state := lo.FromPtr(lo.FromPtr(lo.FromPtr(r.set).Properties).ProvisioningState)
	if r.isPool {
		state = lo.FromPtr(lo.FromPtr(lo.FromPtr(r.pool).Properties).ProvisioningState)
	}
	return strings.EqualFold(state, "Succeeded")
}
