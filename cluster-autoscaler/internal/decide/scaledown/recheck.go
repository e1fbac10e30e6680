package scaledown

import (
	"cmp"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/drain"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Recheck says why a drain must not start, or else returns the pods to evict. pods are the
// node's, freshly read. The other ongoing drains must have been reserved, and relocate finds the pods their places.
func Recheck(state *clusterstate.State, snapshot *fit.Snapshot, drains *drain.Simulator, deletion plan.NodeDeletion, pods []*cluster.Pod,
	relocate func(*clusterstate.Node, []*cluster.Pod) *why.Reason) ([]*cluster.Pod, *why.Reason) {
	node, reason := nodeOf(state, deletion)
	if reason != nil || node.State == plan.Deleting && !node.Instance.State.InTarget() {
		return nil, reason
	}
	found, reason := checkDeletion(state, snapshot, drains, node, pods, deletion.Empty)
	if reason = cmp.Or(reason, snapshot.Devices().KeepsNode(deletion.Node, deletion.Resumed)); reason != nil {
		return nil, reason
	}
	// What other drains have spent is theirs to settle with the eviction API.
	if _, reason := drain.NewSimulator(state, snapshot).CheckBudgets(found.Evict); reason != nil {
		return nil, reason
	}
	// Evicted in the order in which they were placed, the pods are likelier to land as planned.
	return drain.LargestFirst(found.Evict), relocate(node, found.Move)
}

// RecheckDrained says why the node's instance must not be deleted, or returns nil. The instance
// already counts as deleting if Azure dropped an earlier request, and that excuses nothing.
func RecheckDrained(state *clusterstate.State, snapshot *fit.Snapshot, drains *drain.Simulator, drained plan.Drained) *why.Reason {
	node, reason := nodeOf(state, drained.NodeDeletion)
	if reason == nil {
		_, reason = checkDeletion(state, snapshot, drains, node, drained.Pods, true)
	}
	return cmp.Or(reason, snapshot.Devices().KeepsNode(drained.Node, true))
}

func nodeOf(state *clusterstate.State, deletion plan.NodeDeletion) (*clusterstate.Node, *why.Reason) {
	node := state.Node(deletion.Node)
	if node == nil || node.Group == nil || node.Instance.ProviderID != deletion.ProviderID || node.Instance.VMID != deletion.VMID {
		return nil, why.Because(why.NotManaged, "the node or its machine is gone")
	}
	if meantToDelete := !deletion.Deallocate && (deletion.Requested || deletion.Unready && node.Restarted); !meantToDelete && deletion.Deallocate != node.Group.Deallocates {
		return nil, why.Because(why.GroupUnavailable, "the scale-down mode of its group has changed")
	}
	return node, nil
}

// checkDeletion says what keeps a node whose deletion has begun, or else what emptying it takes.
func checkDeletion(state *clusterstate.State, snapshot *fit.Snapshot, drains *drain.Simulator, node *clusterstate.Node, pods []*cluster.Pod, mustBeEmpty bool) (drain.Pods, *why.Reason) {
	found, blocked := drains.Classify(pods)
	switch {
	case node.Object.DeletionTimestamp != nil:
		return found, why.Because(why.BeingRemoved, "someone else is deleting the Node object")
	case node.Group.Err != nil:
		return found, node.Group.Blocked
	// The node already counts as gone.
	case isAtMinimum(node, node.Group.AboveMinimum()+1):
		return found, atMinimum(node.Group)
	}
	switch reason := cmp.Or(forbidden(state, snapshot, node), blocked, checkMinimumWithout(state, node)); {
	case reason != nil:
		return found, reason
	case found.Finishing != nil:
		return found, toComplete(found.Finishing)
	case len(found.Evict) > 0 && mustBeEmpty:
		return found, drain.BlockedBy(found.Evict[0], "is on the node")
	}
	return found, nil
}

// checkMinimumWithout checks the cluster's minima for a node that no longer counts towards them.
func checkMinimumWithout(state *clusterstate.State, node *clusterstate.Node) *why.Reason {
	remaining, size := state.UsageAfterDeletions(), node.Size()
	remaining.Add(size, 1)
	return remaining.CheckMinimum(size)
}
