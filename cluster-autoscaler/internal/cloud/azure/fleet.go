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

// fleet counts the machines of one group. It sets what Azure last said against what we have
// written since: a read can lag behind a write, and Azure does not promise whether capacity
// drops when a delete begins or when it ends.
type fleet struct {
	capacity int
	members  []member
	listed   bool
	// profile is used only for a size of a VMs pool.
	profile poolCount

	// owed is how many VMs were bought and have not been listed yet.
	owed    int
	deletes map[identity]deletion
	// unconfirmed is a capacity whose write got no answer and had no ETag to guard the next one.
	// It stands until unconfirmedUntil.
	unconfirmed      int
	unconfirmedUntil time.Time
	// resizes is how many of our resizes are being polled. One that fails can take its capacity
	// back before a poll tells why, and the same VMs would be bought again. So the target from
	// before a drop is still shown until the resize ends, or until heldUntil.
	resizes   int
	held      int
	heldUntil time.Time
	// shortage is why the latest increase found no room, if it did not.
	shortage                   *cloud.Error
	growFailure, deleteFailure *cloud.Failure

	// The rest follows from the above; see recount.
	instances                []cloud.Instance
	live, creating, deleting int
	// departed VMs were deleted lately and restored ones failed to be. A lagging capacity may
	// still include the first and lack the second.
	departed, restored int
}

// deletion is our delete of one VM, remembered until it has settled.
type deletion struct {
	ended  time.Time
	failed bool
}

// target is the best estimate of the group's size.
func (f *fleet) target() int {
	lowest := f.capacity - f.deleting - f.departed
	return max(f.live, min(max(f.live+f.owed, lowest), f.capacity))
}

// shownTarget is the size that decisions see. No write is computed from it.
func (f *fleet) shownTarget() int { return max(f.target(), f.held) }

// lowestSafeCapacity is the least that can be written with no risk that Azure picks VMs to
// destroy. It counts those being deleted, because a write can preempt their delete.
func (f *fleet) lowestSafeCapacity() int {
	return max(f.capacity+f.restored, f.live, f.unconfirmed) + f.deleting
}

func (f *fleet) changing() bool {
	return f.capacity != f.live || f.creating+f.deleting > 0
}

// observe takes a new list of members and reports whether it shows a change.
func (f *fleet) observe(members []member, cfg *config.Config) bool {
	previous := make(map[identity]*member, len(f.members))
	for i := range f.members {
		previous[f.members[i].identity()] = &f.members[i]
	}
	members = sortMembers(members)
	for i := range members {
		m := &members[i]
		before := previous[m.identity()]
		if before == nil {
			f.owed = max(f.owed-1, 0)
			m.newborn = f.listed || m.Provisioning == "creating"
		} else {
			m.newborn = before.newborn
		}
		m.newborn = m.newborn && m.Provisioning != "succeeded"
		m.judge(before, f.shortage, cfg)
	}
	f.members, f.listed = members, true
	return f.recount()
}

// recount lays our deletes over the members. It keeps the old slice of instances unless they
// differ, and reports whether they do.
func (f *fleet) recount() bool {
	f.live, f.creating, f.deleting, f.restored = 0, 0, 0, 0
	f.departed = lo.CountBy(lo.Values(f.deletes), func(d deletion) bool { return !d.failed })
	instances := make([]cloud.Instance, len(f.members))
	for i := range f.members {
		instance := f.members[i].Instance.Instance
		d, named := f.deletes[f.members[i].identity()]
		if named && !d.failed {
			instance.State, instance.Err = cloud.Deleting, nil
			f.departed--
		}
		instances[i] = instance
		if instance.State == cloud.Deleting {
			f.deleting++
			continue
		}
		f.live++
		f.creating += lo.Ternary(instance.State == cloud.Creating, 1, 0)
		f.restored += lo.Ternary(named, 1, 0)
	}
	if slices.Equal(instances, f.instances) {
		return false
	}
	f.instances = instances
	return true
}

func (f *fleet) recordGrowth(to int) {
	f.capacity, f.owed, f.shortage, f.held = to, to-f.live, nil, 0
	f.resizes++
}

func (f *fleet) recordDeletes(victims []member, d deletion) {
	f.held = 0
	for i := range victims {
		f.deletes[victims[i].identity()] = d
	}
	f.recount()
	if d.ended.IsZero() {
		f.profile.surplus += len(victims)
	}
	f.profile.reconcile(f.live, f.owed)
}

// still returns those of the victims that Azure still lists and is not deleting.
func (f *fleet) still(victims []member) []member {
	standing := lo.SliceToMap(f.members, func(m member) (identity, bool) { return m.identity(), m.State != cloud.Deleting })
	return slices.DeleteFunc(slices.Clone(victims), func(m member) bool { return !standing[m.identity()] })
}

var errSurvivedDelete = arm.Errorf(cloud.Other, "Azure accepted the delete, but the VM is still there")

// settle forgets the deletes that a list made at listedAt must have caught up with. A VM that
// outlived a delete with no reported failure counts as a failure now.
func (f *fleet) settle(listedAt time.Time) {
	if !listedAt.Before(f.unconfirmedUntil) {
		f.unconfirmed = 0
	}
	if !listedAt.Before(f.heldUntil) {
		f.held = 0
	}
	settled := func(d deletion) bool { return !d.ended.IsZero() && listedAt.Sub(d.ended) >= settleTime }
	survivors := lo.Filter(f.members, func(m member, _ int) bool {
		d := f.deletes[m.identity()]
		return settled(d) && !d.failed && m.State != cloud.Deleting
	})
	if len(survivors) > 0 {
		f.deleteFailure = &cloud.Failure{At: listedAt, Err: errSurvivedDelete, ProviderIDs: providerIDsOf(survivors)}
	}
	before := len(f.deletes)
	maps.DeleteFunc(f.deletes, func(_ identity, d deletion) bool { return settled(d) })
	if len(f.deletes) != before {
		f.recount()
	}
}

func providerIDsOf(members []member) []string {
	return lo.Map(members, func(m member, _ int) string { return m.ProviderID })
}

// isDeleting reports whether Azure or we have begun to delete the VM.
func (f *fleet) isDeleting(m member) bool {
	d, named := f.deletes[m.identity()]
	return m.State == cloud.Deleting || named && !d.failed
}
