package clusterstate

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// isBeingCreated judges an instance that is seen without a node for the first time. Any other may
// have lost its Node object, or have one in another cluster, and run pods all the same.
func (b *builder) isBeingCreated(group *NodeGroup, instance *cloud.Instance) bool {
	switch newest := group.saved.Newest; {
	case instance.State == cloud.Creating:
		return true
	case instance.Created.IsZero():
		return group.saved.PlaceholderCount() > 0
	default:
		// An instance can come up, or fail, between two lists. If it came with our increase, the gap may be any length.
		ours := slices.ContainsFunc(group.saved.Placeholders, func(p checkpoint.Placeholders) bool {
			return p.Requested && p.Count > 0 && instance.Created.Sub(p.Since).Abs() < b.Policy.Nodes.MaxProvisionTime
		}) || slices.ContainsFunc(group.saved.GivenUp, func(sent time.Time) bool { return instance.Created.Sub(sent).Abs() < unreadableWait })
		return !newest.IsZero() && instance.Created.After(newest) && (ours || !b.Clock.Elapsed(instance.Created, b.Policy.Nodes.MaxProvisionTime))
	}
}

func (b *builder) trackUnregistered(group *NodeGroup, instance *cloud.Instance, entry *checkpoint.UnregisteredInstance, isNew bool, failures *failures) {
	policy := &b.Policy.Nodes
	giveUp := func(cause plan.DeletionCause) {
		group.deletable = append(group.deletable, plan.InstanceDeletion{Group: group.ID, Instance: *instance, Cause: cause})
	}
	switch {
	case instance.State == cloud.Failed, failedWhileOff(instance):
		if !entry.Reported {
			failures.failed(instance.Err, 1)
		}
		entry.Reported = true
		giveUp(plan.FailedToStart)
		return
	case instance.State == cloud.Stopped && group.Spot:
		giveUp(plan.Evicted)
		return
	}

	// An instance that was old when first seen is not coming, although it is given its full time
	// before it is deleted.
	old := !instance.Created.IsZero() && b.Clock.Now.Sub(instance.Created) >= policy.MaxProvisionTime &&
		b.Clock.Now.Sub(group.saved.LastIncrease) >= policy.MaxProvisionTime
	if isNew && (old || instance.State == cloud.Stopped) {
		entry.Reported = true
	}
	if !entry.SeenCreated {
		group.missing++
	}
	late := b.Clock.Elapsed(entry.Since, policy.MaxProvisionTime)
	if !late {
		group.Counts.Unregistered++
		if !entry.Reported {
			group.UpcomingZones = append(group.UpcomingZones, instance.Zone)
			group.Created += lo.Ternary(instance.State == cloud.Running, 1, 0)
		} else {
			group.overdue++
		}
		return
	}
	group.Counts.LongUnregistered++
	group.overdue++
	if !entry.Reported {
		failures.timedOut(1, "machine %s did not register within %s", instance.Name, policy.MaxProvisionTime)
	}
	entry.Reported = true
	giveUp(plan.Unregistered)
}

// mostlyMissing reports whether the node group looks like another cluster's.
func (g *NodeGroup) mostlyMissing() bool { return g.missing > len(g.Nodes) }

// chooseInstanceDeletions picks the instances to delete from those that have been given up. None of them gets
// a drain, so a wrong idea of which instances have nodes must cost little.
func (b *builder) chooseInstanceDeletions() {
	// Then even an instance that we saw being created has probably joined some other cluster.
	wrongCluster := slices.ContainsFunc(b.NodeGroups, (*NodeGroup).mostlyMissing) &&
		!slices.ContainsFunc(b.NodeGroups, func(g *NodeGroup) bool { return len(g.Nodes) > 0 })
	budget := b.Policy.Nodes.MaxUnregisteredDeletions
	for _, group := range b.NodeGroups {
		saved := group.saved
		saved.UnregisteredDeletions = slices.DeleteFunc(saved.UnregisteredDeletions, func(at time.Time) bool { return b.Clock.Elapsed(at, time.Hour) })
		budget -= len(saved.UnregisteredDeletions)
	}
	for _, group := range b.NodeGroups {
		if group.Err != nil {
			continue
		}
		doubtful := wrongCluster || group.mostlyMissing()
		if doubtful && group.overdue > 0 {
			b.reportMissing(group)
		}
		for _, deletion := range group.deletable {
			if group.Busy == "" && b.mayDelete(group, deletion, doubtful) && b.spendBudget(group, deletion, &budget) {
				group.instanceDeletions += lo.Ternary(deletion.Instance.State.Off(), 0, 1)
				b.InstanceDeletions = append(b.InstanceDeletions, deletion)
			}
		}
	}
}

func (b *builder) reportMissing(group *NodeGroup) {
	const fix = "check that --kubeconfig, --nodes and --node-group-auto-discovery mean the same cluster; if they do, repair the machines or delete them yourself"
	without := len(group.unregistered)
	reason := why.Because(why.NodesMissing, "%d of the %d machines of group %s have no node in this cluster, so none is deleted for that", without, without+len(group.Nodes), group.ID).WithFix(fix)
	b.journal.Warn(why.NodesMissing, "%s", reason)
	// Its new instances would be kept too, so each attempt would add to the bill.
	if group.overdue > b.Policy.Nodes.OKUnreadyCount {
		group.Healthy, group.Blocked = false, reason
	}
}

func (b *builder) mayDelete(group *NodeGroup, deletion plan.InstanceDeletion, doubtful bool) bool {
	instance, belowMinimum := &deletion.Instance, b.Policy.Nodes.ForceDeleteFailed
	if deletion.Cause == plan.Unregistered {
		belowMinimum = b.Policy.Nodes.ForceDeleteUnregistered
	}
	// Instances that are on their way may never come.
	present := min(group.listed(), group.Target-len(group.UpcomingZones)) - group.stopped
	atMinimum := present-group.toBeDeleted-group.instanceDeletions <= group.Min
	if instance.State.Off() {
		atMinimum = group.KeepsStopped(instance)
	}
	switch {
	case b.NotSafeToAutoscale != nil, doubtful && (deletion.Cause == plan.Unregistered || !group.saved.Unregistered[instanceKey(instance)].SeenCreated):
		return false
	case !belowMinimum && atMinimum, !b.Clock.Passed(group.saved.RetryDeleteAt):
		return false
	// Volumes outlive a deleted Node object, and so does their data.
	case deletion.Cause == plan.Unregistered && instance.Hostname != "" && b.snapshot.Storage().HoldsData(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: instance.Hostname}}) != nil:
		b.journal.Warn(why.DeleteUnregisteredFailed, "machine %s of group %s has no node, but is kept for its local volumes", instance.Name, group.ID)
		return false
	}
	return true
}

// spendBudget reports whether the budget allows the deletion, and counts it once if it does.
func (b *builder) spendBudget(group *NodeGroup, deletion plan.InstanceDeletion, budget *int) bool {
	saved, key := group.saved, instanceKey(&deletion.Instance)
	entry := saved.Unregistered[key]
	if deletion.Cause != plan.Unregistered || entry.SeenCreated || entry.Counted {
		return true
	}
	if *budget <= 0 {
		b.journal.Warn(why.DeleteUnregisteredFailed, "group %s has machines without a node that are kept for now: --max-unregistered-deletions-per-hour=%d is used up",
			group.ID, b.Policy.Nodes.MaxUnregisteredDeletions)
		return false
	}
	*budget--
	entry.Counted = true
	saved.Unregistered[key], saved.UnregisteredDeletions = entry, append(saved.UnregisteredDeletions, b.Clock.Now)
	return true
}
