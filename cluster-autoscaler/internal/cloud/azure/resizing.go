package azure

import (
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

// Reads are rationed for the whole subscription. One list shows all scale sets, so it stands in for the reads of each wherever
// it can.

const (
	// resizingListInterval keeps the list young enough to stand in for polls, which maxListAge bounds.
	resizingListInterval = 5 * time.Second
	maxListAge           = arm.PollDelay - 2*time.Second
	// resizingInstancesInterval is the least time between two lists of the VMs that a resize is creating, until a node shows up.
	resizingInstancesInterval = 20 * time.Second
	// fewResizes are polled from their start, since a list would save little and show a failure later.
	fewResizes = 3
)

// WatchNodes implements cloud.Provider.
func (p *Provider) WatchNodes(providerIDs []string) {
	names := sets.New[string]()
	for _, id := range providerIDs {
		_, below, _ := strings.Cut(strings.ToLower(id), "/virtualmachinescalesets/")
		name, _, _ := strings.Cut(below, "/")
		names.Insert(name)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchesNodes = true
	for key, r := range p.resources {
		has := key.list == p.scaleSets && names.Has(key.name)
		if has && !r.hasUnlistedNodes {
			r.instancesRead.wanted = true
			p.signal()
		}
		r.hasUnlistedNodes = has
	}
}

// hasOwnList reports whether a list of the resource's VMs is a call for it alone, and its document has an ETag that guards a write.
func (r *armResource) hasOwnList() bool {
	return r.found() && r.doc.ExactCount && !r.doc.SharedInstanceList && r.etag != ""
}

// isEmpty reports whether the scale set's document leaves no room for a VM, so that there is nothing to list.
func (p *Provider) isEmpty(r *armResource) bool {
	return r.hasOwnList() && r.doc.Succeeded && r.stateOf("").capacity == 0 && len(r.stateOf("").instances) == 0 &&
		!r.changing() && !r.hasUnlistedNodes && r.instancesRead.err == nil
}

// onlyResizes reports whether all that the scale set is known to be doing is to create the VMs of our resizes.
func (r *armResource) onlyResizes() bool {
	if !r.hasOwnList() {
		return false
	}
	s := r.stateOf("")
	return s.resizes > 0 && s.resizes == r.operations && r.unconfirmedWrite == nil && s.deleting+len(s.deletes)+len(s.powerChanges) == 0 && s.capacity == r.resizedTo
}

// awaitsNodes reports whether a list of the scale set's VMs can wait: it would only show that they are still being created.
func (p *Provider) awaitsNodes(r *armResource, now time.Time) bool {
	return p.watchesNodes && r.onlyResizes() && !r.hasUnlistedNodes && r.isUpdating() && r.instancesRead.err == nil &&
		now.Sub(lo.Latest(r.instancesRead.at, r.resizedAt)) < max(resizingInstancesInterval, r.instancesRead.at.Sub(r.resizedAt))
}

// isUpdating reports whether the newest that is known of the scale set is that an operation is under way.
func (r *armResource) isUpdating() bool {
	return r.doc.ETag != r.etag || !r.doc.Succeeded && !r.doc.Failed
}

// hasAllItsVMs reports whether the lists have shown that our resizes have given all that they were for.
func (r *armResource) hasAllItsVMs() bool {
	return r.onlyResizes() && !r.isUpdating() && r.doc.Succeeded && r.stateOf("").live == r.resizedTo &&
		lo.EveryBy(r.stateOf("").instances, func(vm instance) bool { return vm.Provisioning == "succeeded" })
}

// progressOfResize says what the lists show of the resize that was accepted at that time.
func (p *Provider) progressOfResize(r *armResource, accepted time.Time) arm.Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !r.onlyResizes() || r.operations > 1 {
		return arm.Unknown
	}
	if r.hasAllItsVMs() {
		return arm.Succeeded
	}
	listed := r.observed.After(accepted) || lo.CountBy(lo.Values(p.resources), (*armResource).onlyResizes) > fewResizes
	return lo.Ternary(listed && r.isUpdating() && p.deps.Clock.Since(r.observed) < maxListAge, arm.UnderWay, arm.Unknown)
}
