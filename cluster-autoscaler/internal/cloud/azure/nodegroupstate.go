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
	profile                     scaleProfile
	deallocates, overprovisions bool

	// upcoming is how many VMs were requested and have not been listed yet.
	upcoming     int
	deletes      map[identity]deletion
	powerChanges map[identity]*powerChange
	// unconfirmed is a capacity whose write got no answer and had no ETag to guard the next one.
	// With an ETag or without, such a write may land until unconfirmedUntil.
	unconfirmed      int
	unconfirmedUntil time.Time
	// A delete that got no answer may land until deleteUnconfirmedUntil.
	deleteUnconfirmedUntil time.Time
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
	// deallocated counts those of the live VMs that decisions do not, and deallocating is a part of it.
	deallocated, deallocating int
	// A lagging capacity may still include the VMs that were deleted lately, and lack those whose
	// delete failed.
	recentlyDeleted, failedDeletes int
}

// deletion is our delete of one VM, remembered until it has settled.
type deletion struct {
	ended  time.Time
	failed bool
}

// target is the best estimate of the node group's size, with its deallocated VMs.
func (s *nodeGroupState) target() int {
	lowest := s.capacity - s.deleting - s.recentlyDeleted
	target := max(s.live, min(max(s.live+s.upcoming, lowest), s.capacity))
	if s.overprovisions && s.creating+s.resizes > 0 {
		// Azure deletes the spare VMs once enough have booted.
		return min(target, s.capacity)
	}
	return target
}

// shownTarget is the size that decisions see. No write is computed from it.
func (s *nodeGroupState) shownTarget() int {
	return max(max(s.target(), s.heldTarget)-s.deallocated, 0)
}

func (s *nodeGroupState) setMode(deallocates, overprovisions bool) {
	if s.overprovisions = overprovisions; deallocates != s.deallocates {
		s.deallocates = deallocates
		s.recount()
	}
}

// lowestSafeCapacity is the least that can be written with no risk that Azure picks VMs to
// destroy. It counts those being deleted, because a write can preempt their delete.
func (s *nodeGroupState) lowestSafeCapacity() int {
	return max(s.capacity+s.failedDeletes, s.live, s.unconfirmed) + s.deleting
}

func (s *nodeGroupState) changing() bool {
	return s.capacity != s.live || s.creating+s.deleting+s.deallocating > 0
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
			vm.isNew, vm.started, vm.powerRead = before.isNew, before.started, before.powerRead
			vm.Power = lo.Ternary(vm.HasView, vm.Power, before.Power)
		}
		vm.isNew = vm.isNew && vm.Provisioning != "succeeded"
		vm.setState(before, s.shortage, cfg)
	}
	s.instances, s.listed = instances, true
	return s.recount()
}

// recount lays our writes over the instances. It keeps the published slice unless something
// has changed, and reports whether it has.
func (s *nodeGroupState) recount() bool {
	s.live, s.creating, s.deleting, s.failedDeletes, s.deallocated, s.deallocating = 0, 0, 0, 0, 0, 0
	s.recentlyDeleted = lo.CountBy(lo.Values(s.deletes), func(d deletion) bool { return !d.failed })
	published := make([]cloud.Instance, len(s.instances))
	for i := range s.instances {
		vm := s.instances[i].Instance.Instance
		d, named := s.deletes[s.instances[i].identity()]
		if named && !d.failed {
			vm.State, vm.Err = cloud.Deleting, nil
			s.recentlyDeleted--
		}
		if s.deallocates && vm.State != cloud.Deleting {
			vm.State, vm.Err = s.powerState(&s.instances[i])
		}
		published[i] = vm
		if vm.State == cloud.Deleting {
			s.deleting++
			continue
		}
		s.live++
		s.creating += lo.Ternary(vm.State == cloud.Creating, 1, 0)
		s.deallocated += lo.Ternary(vm.State.InTarget(), 0, 1)
		s.deallocating += lo.Ternary(vm.State == cloud.Deallocating, 1, 0)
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

// recordUnconfirmedDelete holds resizes back. It leaves them gaps, in case deletes keep failing.
func (s *nodeGroupState) recordUnconfirmedDelete(now time.Time) {
	if now.After(s.deleteUnconfirmedUntil.Add(settleTime)) {
		s.deleteUnconfirmedUntil = now.Add(cloud.LateDelete)
	}
}

// runningBesides counts the VMs other than these that the minimum applies to.
func (s *nodeGroupState) runningBesides(others []instance) int {
	ids := lo.Keyify(providerIDsOf(others))
	return lo.CountBy(s.published, func(vm cloud.Instance) bool { return vm.State.InTarget() && !lo.HasKey(ids, vm.ProviderID) })
}

// stillListed returns those of the VMs that Azure still lists, and is not already taking that way.
func (s *nodeGroupState) stillListed(toDelete []instance, deallocate bool) []instance {
	present := lo.SliceToMap(s.instances, func(vm instance) (identity, bool) {
		return vm.identity(), vm.State != cloud.Deleting && (!deallocate || !vm.isOff())
	})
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
	s.settlePowerChanges(listedAt)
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

func namesOf(instances []instance) []*string {
	return lo.Map(instances, func(vm instance, _ int) *string { return &vm.Name })
}

// isDeleting reports whether Azure or we have begun to delete the VM.
func (s *nodeGroupState) isDeleting(vm instance) bool {
	d, named := s.deletes[vm.identity()]
	return vm.State == cloud.Deleting || named && !d.failed
}
