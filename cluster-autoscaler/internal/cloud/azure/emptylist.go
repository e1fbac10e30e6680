package azure

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
)

// ARM can answer 200 and leave out of a list what exists. So what a list lacks is checked against
// the resource's own document before it is taken to be gone.

// keepUnlisted puts the managed resources that the latest list lacks back into it, and has each
// asked for by name. It is gone only once that GET says 404.
func (inv *inventory) keepUnlisted(list *resourceList, before map[string]*backend.Resource) {
	for key, r := range inv.resources {
		if r.list == list {
			r.unlisted = list.docs[key.name] == nil
			r.sizeRead.wanted = r.sizeRead.wanted || r.unlisted
			r.relist()
		} else if list == inv.pools && r.found() {
			// A scale set of AKS takes labels and taints from its pool, and does not outlive it.
			if name := strings.ToLower(r.doc.Model.PoolName); list.docs[name] == nil && before[name] != nil {
				list.docs[name] = before[name]
			}
		}
	}
}

// relist lets an unlisted resource's own document stand in the list, which discovery reads.
func (r *armResource) relist() {
	if name := strings.ToLower(r.name); r.unlisted && r.found() {
		r.list.docs[name] = r.doc
	} else if r.unlisted {
		delete(r.list.docs, name)
	}
}

// emptyPoolTime is how long a pool with a count must show no VM, in its status and in the list,
// before it is taken to have none. AKS may leave the count as it is when the last VM goes.
const emptyPoolTime = 10 * time.Minute

var errNoInstances = arm.Errorf(cloud.Unreachable, "Azure lists no VM of the group, although its size is above 0")

// contradicts reports whether the list has no VM of the resource, although it should have some.
func (r *armResource) contradicts(listed []backend.Instance, now time.Time) bool {
	if slices.ContainsFunc(listed, r.owns) {
		return false
	}
	longEmpty := r.instancesRead.err == errNoInstances && now.Sub(r.instancesRead.failingSince) >= emptyPoolTime
	return r.anyState(func(s *nodeGroupState) bool {
		size := s.capacity
		if !r.doc.ExactCount {
			size = max(s.profile.existing, lo.Ternary(longEmpty || s.profile.vacant, 0, s.profile.floor()))
		}
		if s.live > 0 {
			return size > 0
		}
		// The first VMs of a write take a moment to be listed, and those of a failed one may never be.
		return size > s.deleting+s.recentlyDeleted && s.upcoming == 0 && r.operations == 0 && r.doc.Succeeded
	})
}
