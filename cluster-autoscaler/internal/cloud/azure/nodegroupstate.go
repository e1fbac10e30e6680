package azure

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
)

// settleTime is how long after a write Azure's reads may still show the time before it.
const settleTime = time.Minute

// nodeGroupState tracks the target size and the instances of one node group. It sets what Azure last
// said against what we have written since: a read can lag behind a write, and Azure does not promise
// whether capacity drops when a delete begins or when it ends.
type nodeGroupState struct {
	capacity  int
	instances []instance
	listed    bool
	// profile is used only for a size of a VMs pool.
	profile scaleProfile

	// upcoming is how many VMs were requested and have not been listed yet.
	upcoming int
	deletes  map[identity]deletion
	// unconfirmed is a capacity whose write got no answer and had no ETag to guard the next one.
	// With an ETag or without, such a write may land until unconfirmedUntil.
	unconfirmed      int
	unconfirmedUntil time.Time
	// resizes is how many of our resizes are being polled. One that fails can take its capacity
	// back before a poll tells why, and the same VMs would be requested again. So the target from
	// before a drop is still shown until the resize ends, or until heldUntil.
	resizes    int
	heldTarget int
	heldUntil  time.Time
	// shortage is why the latest increase found no room, if it did not.
	shortage                       *cloud.Error
	increaseFailure, deleteFailure *cloud.Failure

	// The rest follows from the above; see recount.
	published                []cloud.Instance
	live, creating, deleting int
	// A lagging capacity may still include the VMs that were deleted lately, and lack those whose
	// delete failed.
	recentlyDeleted, failedDeletes int
}

// deletion is our delete of one VM, remembered until it has settled.
type deletion struct {
	ended  time.Time
	failed bool
}

// target is the best estimate of the node group's size.
func (s *nodeGroupState) target() int {
	lowest := s.capacity - s.deleting - s.recentlyDeleted
	return max(s.live, min(max(s.live+s.upcoming, lowest), s.capacity))
}

// shownTarget is the size that decisions see. No write is computed from it.
func (s *nodeGroupState) shownTarget() int { return max(s.target(), s.heldTarget) }

// lowestSafeCapacity is the least that can be written with no risk that Azure picks VMs to
// destroy. It counts those being deleted, because a write can preempt their delete.
func (s *nodeGroupState) lowestSafeCapacity() int {
	return max(s.capacity+s.failedDeletes, s.live, s.unconfirmed) + s.deleting
}

func (s *nodeGroupState) changing() bool {
	return s.capacity != s.live || s.creating+s.deleting > 0
}

// observe takes a new list of instances and reports whether it shows a change.
func (s *nodeGroupState) observe(instances []instance, cfg *config.Config) bool {
	previous := make(map[identity]*instance, len(s.instances))
	for i := range s.instances {
		previous[s.instances[i].identity()] = &s.instances[i]
	}
	instances = sortInstances(instances)
	for i := range instances {
		vm := &instances[i]
		before := previous[vm.identity()]
		if before == nil {
			s.upcoming = max(s.upcoming-1, 0)
			vm.isNew = s.listed || vm.Provisioning == "creating"
		} else {
			vm.isNew = before.isNew
		}
		vm.isNew = vm.isNew && vm.Provisioning != "succeeded"
		vm.setState(before, s.shortage, cfg)
	}
	s.instances, s.listed = instances, true
	return s.recount()
}

// recount lays our deletes over the instances. It keeps the published slice unless something
// has changed, and reports whether it has.
func (s *nodeGroupState) recount() bool {
	s.live, s.creating, s.deleting, s.failedDeletes = 0, 0, 0, 0
	s.recentlyDeleted = lo.CountBy(lo.Values(s.deletes), func(d deletion) bool { return !d.failed })
	published := make([]cloud.Instance, len(s.instances))
	for i := range s.instances {
		vm := s.instances[i].Instance.Instance
		d, named := s.deletes[s.instances[i].identity()]
		if named && !d.failed {
			vm.State, vm.Err = cloud.Deleting, nil
			s.recentlyDeleted--
		}
		published[i] = vm
		if vm.State == cloud.Deleting {
			s.deleting++
			continue
		}
		s.live++
		s.creating += lo.Ternary(vm.State == cloud.Creating, 1, 0)
		s.failedDeletes += lo.Ternary(named, 1, 0)
	}
	if slices.Equal(published, s.published) {
		return false
	}
	s.published = published
	return true
}

func (s *nodeGroupState) recordIncrease(to int) {
	s.capacity, s.upcoming, s.shortage, s.heldTarget, s.unconfirmedUntil = to, to-s.live, nil, 0, time.Time{}
	s.resizes++
}

func (s *nodeGroupState) recordDeletes(toDelete []instance, d deletion) {
	s.heldTarget = 0
	for i := range toDelete {
		s.deletes[toDelete[i].identity()] = d
	}
	s.recount()
	if d.ended.IsZero() {
		s.profile.surplus += len(toDelete)
	}
	s.profile.reconcile(s.live, s.upcoming)
}

// stillListed returns those of the VMs that Azure still lists and is not deleting.
func (s *nodeGroupState) stillListed(toDelete []instance) []instance {
	present := lo.SliceToMap(s.instances, func(vm instance) (identity, bool) { return vm.identity(), vm.State != cloud.Deleting })
	return slices.DeleteFunc(slices.Clone(toDelete), func(vm instance) bool { return !present[vm.identity()] })
}

var errSurvivedDelete = arm.Errorf(cloud.Other, "Azure accepted the delete, but the VM is still there")

// settle forgets the deletes that a list made at listedAt must have caught up with. A VM that
// outlived a delete with no reported failure counts as a failure now.
func (s *nodeGroupState) settle(listedAt time.Time) {
	if !listedAt.Before(s.unconfirmedUntil) {
		s.unconfirmed = 0
	}
	if !listedAt.Before(s.heldUntil) {
		s.heldTarget = 0
	}
	settled := func(d deletion) bool { return !d.ended.IsZero() && listedAt.Sub(d.ended) >= settleTime }
	survivors := lo.Filter(s.instances, func(vm instance, _ int) bool {
		d := s.deletes[vm.identity()]
		return settled(d) && !d.failed && vm.State != cloud.Deleting
	})
	if len(survivors) > 0 {
		s.deleteFailure = &cloud.Failure{At: listedAt, Err: errSurvivedDelete, ProviderIDs: providerIDsOf(survivors)}
	}
	before := len(s.deletes)
	maps.DeleteFunc(s.deletes, func(_ identity, d deletion) bool { return settled(d) })
	if len(s.deletes) != before {
		s.recount()
	}
}

func providerIDsOf(instances []instance) []string {
	return lo.Map(instances, func(vm instance, _ int) string { return vm.ProviderID })
}

// isDeleting reports whether Azure or we have begun to delete the VM.
func (s *nodeGroupState) isDeleting(vm instance) bool {
	d, named := s.deletes[vm.identity()]
	return vm.State == cloud.Deleting || named && !d.failed
}

// scaleProfile is what a VMs pool's document says of one size. AKS may leave a profile's count alone
// when a VM is deleted, so a write that repeated it would create the VM again. But a lower count
// destroys VMs, so a write goes below it only as far as there is proof.
type scaleProfile struct {
	// requested is the count of the scale profile, and existing that of the pool's status.
	requested, existing int
	// final is true if the pool has a status, which is optional, and no operation under way.
	final bool
	// surplus is how much of requested is proven to have no VM.
	surplus int
	// vacant is true while a list without any VM of the pool is believed.
	vacant bool
}

// floor is the least that may be written.
func (c *scaleProfile) floor() int { return c.requested - c.surplus }

func (c *scaleProfile) observe(requested, existing int, final bool) {
	if requested > c.requested {
		c.surplus, c.vacant = 0, false
	}
	c.requested, c.existing, c.final = requested, existing, final
}

// reconcile takes as proof a status that agrees with the list of VMs, and else only our own deletes.
func (c *scaleProfile) reconcile(live, upcoming int) {
	most := max(c.requested-live-upcoming, 0)
	c.surplus = lo.Ternary(c.final && c.existing == live, most, min(c.surplus, most))
}
