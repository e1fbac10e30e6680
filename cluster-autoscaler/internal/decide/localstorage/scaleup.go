package localstorage

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// backoffUntil reports whether the claim needs something that new nodes failed to publish.
func (t *TemplateCapacity) backoffUntil(c claim) (time.Time, bool) {
	for _, name := range slices.Sorted(maps.Keys(t.unpublished)) {
		slots := t.storage.slotsByPool[Pool(name)]
		if c.class.static() && name == c.class.Name || len(slots) > 0 && slices.Equal(slots, t.storage.slotsByPool[c.class.pool]) {
			return t.unpublished[name], true
		}
	}
	return time.Time{}, false
}

// OneNodeAtATime reports whether the request may add only one node at a time, because the last nodes did not
// publish what it needs, or had too little.
func (t *TemplateCapacity) OneNodeAtATime(request *Request) bool {
	return t.exceedsObserved(request) || len(t.unpublished) > 0 && request.NeedsSpace() &&
		slices.ContainsFunc(request.claims, func(c claim) bool { _, ok := t.backoffUntil(c); return ok })
}

func (t *TemplateCapacity) exceedsObserved(request *Request) bool {
	return t.observed != nil && request.NeedsSpace() && !t.observed.fits(request)
}

// CheckTemplate says why a new node of the node group cannot hold the request, or returns nil. The node must have
// been through AddTemplateNode, and have its DaemonSet pods placed.
func (a *Allocator) CheckTemplate(request *Request, template *TemplateCapacity, node *corev1.Node, hasUpcomingNode bool) *why.Reason {
	if !request.NeedsSpace() {
		return nil
	}
	for _, c := range request.claims {
		if until, ok := template.backoffUntil(c); ok {
			reason := why.Because(why.LocalStorageNotPublished, "%s: new nodes did not publish storage of class %s", why.LocalStorageNotPublished, c.class.Name).
				WithFix("check the storage driver on this group's nodes, or raise --local-storage-publish-timeout")
			if !a.clock.Passed(until) {
				return reason.WithUntil(until)
			}
			if hasUpcomingNode || template.awaitingPublish {
				return reason
			}
		}
	}
	if template.exceedsObserved(request) && (hasUpcomingNode || template.awaitingPublish) {
		return why.Because(why.LocalStorageTooSmall, "%s: the group's last node had only %s", why.LocalStorageTooSmall, template.observed).WithFix("wait for the one node that is being tried")
	}
	rejected := a.Check(request, node)
	if rejected == "" {
		return nil
	}
	storage := a.storageOf(node)
	for _, c := range request.claims {
		if reason := unknownCapacity(c, storage); reason != nil {
			return reason
		}
	}
	return a.tooSmall(request, storage, node)
}

func unknownCapacity(c claim, s *nodeStorage) *why.Reason {
	if c.class.static() {
		if slices.ContainsFunc(s.disks, func(d *staticVolume) bool { return d.Class == c.class.Name }) {
			return nil
		}
		return why.Because(why.LocalCapacityUnknown, "%s: a new node is not known to bring a volume of class %s", why.LocalCapacityUnknown, c.class.Name).
			WithFix("keep one node in the group until its volumes have been seen%s", lo.Ternary(c.class.Name == dataDogStaticClass, ", or label it "+dataDogStatic+"=true", ""))
	}
	if _, ok := s.freeIn(c.class.pool); ok {
		return nil
	}
	return why.Because(why.LocalCapacityUnknown, "%s: a new node is not known to have pool %s", why.LocalCapacityUnknown, c.class.pool).
		WithFix("set the tag %s to its size, or set the node label %s%s to its size", cloud.ResourceTag(corev1.ResourceName(capacityPrefix+c.class.pool)), capacityPrefix, c.class.pool)
}

func (a *Allocator) tooSmall(request *Request, s *nodeStorage, node *corev1.Node) *why.Reason {
	const fix = "ask for less, or add a group with more local storage"
	for _, c := range request.claims {
		if c.class.static() {
			continue
		}
		if !matchesTopologies(c.class.AllowedTopologies, node) {
			return nil // Not a matter of size; the filter's own words say it better.
		}
		total := lo.SumBy(request.claims, func(other claim) int64 {
			return lo.Ternary(slices.Equal(s.slotsByPool[other.class.pool], s.slotsByPool[c.class.pool]), other.bytes, 0)
		})
		if free, _ := s.freeIn(c.class.pool); total > free {
			return why.Because(why.LocalStorageTooSmall, "%s: the pod needs %s in pool %s, and a new node has %s", why.LocalStorageTooSmall, formatBytes(total), c.class.pool, formatBytes(free)).WithFix(fix)
		}
	}
	total := lo.SumBy(request.claims, func(c claim) int64 { return c.bytes })
	return why.Because(why.LocalStorageTooSmall, "%s: the pod needs %s, and a new node has %s", why.LocalStorageTooSmall, formatBytes(total), s).WithFix(fix)
}

// Share returns the largest fraction of any one pool of a new node that the request takes.
func (t *TemplateCapacity) Share(request *Request) (share float64) {
	if !request.NeedsSpace() {
		return 0
	}
	used := t.storage.clone()
	for _, c := range request.claims {
		if c.class.static() {
			share += 1 / float64(max(len(t.storage.disks), 1))
		}
		used.subtract(c.class.pool, c.bytes)
	}
	for slot, size := range t.storage.free {
		share = max(share, float64(size-used.free[slot])/float64(size))
	}
	return share
}
