package clusterstate

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// Cause is why a machine is deleted without ever having been drained.
type Cause string

// The causes of strays.
const (
	Unregistered Cause = "Unregistered"
	FailedToBoot Cause = "Failed"
	Evicted      Cause = "Evicted"
)

// Stray is a machine without a node that is to be deleted.
type Stray struct {
	Group    string         `json:"group"`
	Instance cloud.Instance `json:"instance"`
	Cause    Cause          `json:"cause"`
}

// NodesMissing is the code of the reason, and the reason of the event, for a group most of whose
// machines have no node in this cluster.
const NodesMissing = "NodesMissing"

// isBeingCreated judges a machine that is seen without a node for the first time. Any other may
// have lost its Node object, or have one in another cluster, and run pods all the same.
func (w *World) isBeingCreated(group *Group, instance *cloud.Instance) bool {
	switch newest := group.Memory.Newest; {
	case instance.State == cloud.Creating:
		return true
	case instance.Created.IsZero():
		return group.Memory.unlisted() > 0
	default:
		// A machine can come up, or fail, between two lists.
		return !newest.IsZero() && instance.Created.After(newest) && !w.Clock.Elapsed(instance.Created, w.Policy.Nodes.MaxProvisionTime)
	}
}

func (w *World) trackUnregistered(group *Group, instance *cloud.Instance, wait *Wait, isNew bool, news *tally) {
	policy := &w.Policy.Nodes
	giveUp := func(cause Cause) {
		group.givenUp = append(group.givenUp, Stray{Group: group.ID, Instance: *instance, Cause: cause})
	}
	switch {
	case instance.State == cloud.Failed:
		if !wait.Reported {
			news.failed(instance.Err, 1)
		}
		wait.Reported = true
		giveUp(FailedToBoot)
		return
	case instance.State == cloud.Stopped && group.Spot:
		giveUp(Evicted)
		return
	}

	// A machine that was old when first seen is not coming, although it is given its full time
	// before it is deleted.
	old := !instance.Created.IsZero() && w.Clock.Now.Sub(instance.Created) >= policy.MaxProvisionTime &&
		w.Clock.Now.Sub(group.Memory.Grown) >= policy.MaxProvisionTime
	if isNew && (old || instance.State == cloud.Stopped) {
		wait.Reported = true
	}
	if !wait.SeenCreated {
		group.missing++
	}
	late := w.Clock.Elapsed(wait.Since, policy.MaxProvisionTime)
	if !late {
		group.Counts.Unregistered++
		if !wait.Reported {
			group.Upcoming = append(group.Upcoming, instance.Zone)
		} else {
			group.overdue++
		}
		return
	}
	group.Counts.LongUnregistered++
	group.overdue++
	if !wait.Reported {
		news.timedOut(1, "machine %s did not register within %s", instance.Name, policy.MaxProvisionTime)
	}
	wait.Reported = true
	giveUp(Unregistered)
}

// mostlyMissing reports whether the group looks like another cluster's.
func (g *Group) mostlyMissing() bool { return g.missing > len(g.Nodes) }

// chooseStrays picks the machines to delete from those that have been given up. None of them gets
// a drain, so a wrong idea of which machines have nodes must cost little.
func (w *World) chooseStrays() {
	// Then even a machine that we saw being created has probably joined some other cluster.
	wrongCluster := slices.ContainsFunc(w.Groups, (*Group).mostlyMissing) &&
		!slices.ContainsFunc(w.Groups, func(g *Group) bool { return len(g.Nodes) > 0 })
	budget := w.Policy.Nodes.MaxUnregisteredDeletions
	for _, group := range w.Groups {
		memory := group.Memory
		memory.UnregisteredDeletions = slices.DeleteFunc(memory.UnregisteredDeletions, func(at time.Time) bool { return w.Clock.Elapsed(at, time.Hour) })
		budget -= len(memory.UnregisteredDeletions)
	}
	for _, group := range w.Groups {
		if group.Err != nil {
			continue
		}
		doubtful := wrongCluster || group.mostlyMissing()
		if doubtful && group.overdue > 0 {
			w.reportMissing(group)
		}
		for _, stray := range group.givenUp {
			if w.mayDelete(group, stray, doubtful) && w.charge(group, stray, &budget) {
				group.Discarded++
				w.Strays = append(w.Strays, stray)
			}
		}
	}
}

func (w *World) reportMissing(group *Group) {
	const fix = "check that --kubeconfig, --nodes and --node-group-auto-discovery mean the same cluster; if they do, repair the machines or delete them yourself"
	without := len(group.unregistered)
	reason := why.Because(NodesMissing, "%d of the %d machines of group %s have no node in this cluster, so none is deleted for that", without, without+len(group.Nodes), group.ID).WithFix(fix)
	w.Journal.Warn(NodesMissing, "%s", reason)
	// Its new machines would be kept too, so each attempt would add to the bill.
	if group.overdue > w.Policy.Nodes.OKUnreadyCount {
		group.Healthy, group.Blocked = false, reason
	}
}

func (w *World) mayDelete(group *Group, stray Stray, doubtful bool) bool {
	instance, belowMinimum := &stray.Instance, w.Policy.Nodes.ForceDeleteFailed
	if stray.Cause == Unregistered {
		belowMinimum = w.Policy.Nodes.ForceDeleteUnjoined
	}
	switch {
	case w.Halted != nil, doubtful && (stray.Cause == Unregistered || !group.Memory.Awaited[machineKey(instance)].SeenCreated):
		return false
	case !belowMinimum && group.present()-group.Leaving-group.Discarded <= group.Min, !w.Clock.Passed(group.Memory.RetryDiscard):
		return false
	// Volumes outlive a deleted Node object, and so does their data.
	case stray.Cause == Unregistered && instance.Hostname != "" && w.Ledger.Protects(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: instance.Hostname}}) != nil:
		w.Journal.Warn("DeleteUnregisteredFailed", "machine %s of group %s has no node, but is kept for its local volumes", instance.Name, group.ID)
		return false
	}
	return true
}

// present is the group's size without the machines that are on their way, and may never come.
func (g *Group) present() (size int) {
	for i := range g.Instances {
		if g.Instances[i].State != cloud.Deleting {
			size++
		}
	}
	return min(size, g.Target-len(g.Upcoming))
}

// charge reports whether the budget allows the deletion, and counts it once if it does.
func (w *World) charge(group *Group, stray Stray, budget *int) bool {
	memory, key := group.Memory, machineKey(&stray.Instance)
	wait := memory.Awaited[key]
	if stray.Cause != Unregistered || wait.SeenCreated || wait.Charged {
		return true
	}
	if *budget <= 0 {
		w.Journal.Warn("DeleteUnregisteredFailed", "group %s has machines without a node that are kept for now: --max-unregistered-deletions-per-hour=%d is used up",
			group.ID, w.Policy.Nodes.MaxUnregisteredDeletions)
		return false
	}
	*budget--
	wait.Charged = true
	memory.Awaited[key], memory.UnregisteredDeletions = wait, append(memory.UnregisteredDeletions, w.Clock.Now)
	return true
}
