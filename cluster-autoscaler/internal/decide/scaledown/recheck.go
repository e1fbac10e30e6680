package scaledown

import (
	"cmp"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Recheck says why a drain must not start, or else returns the pods to evict. pods are the
// node's, freshly read. Reserve must have been called for the other nodes.
func (p *Planner) Recheck(deletion plan.NodeDeletion, pods []*cluster.Pod) ([]*cluster.Pod, *why.Reason) {
	node, reason := p.nodeOf(deletion)
	if reason != nil || node.Instance.State == cloud.Deleting {
		return nil, reason
	}
	l, reason := p.keeps(node, pods, deletion.Empty)
	if reason != nil {
		return nil, reason
	}
	if _, reason := p.budgets.checkAlone(l.evict); reason != nil {
		return nil, reason
	}
	// Evicted in the order in which they were placed, the pods are likelier to land as planned.
	return largestFirst(l.evict), p.relocate(node, l.move, p.allDestinations())
}

// RecheckDrained says why the node's machine must not be deleted, or returns nil. The machine
// already counts as deleting if Azure dropped an earlier request, and that excuses nothing.
func (p *Planner) RecheckDrained(drained plan.Drained) *why.Reason {
	node, reason := p.nodeOf(drained.NodeDeletion)
	if reason == nil {
		_, reason = p.keeps(node, drained.Pods, true)
	}
	return reason
}

func (p *Planner) nodeOf(deletion plan.NodeDeletion) (*clusterstate.Node, *why.Reason) {
	node := p.Node(deletion.Node)
	if node == nil || node.Group == nil || node.Instance.ProviderID != deletion.ProviderID || node.Instance.VMID != deletion.VMID {
		return nil, why.Because(why.NotManaged, "the node or its machine is gone")
	}
	return node, nil
}

// keeps says what keeps a node whose removal has begun, or else what emptying it takes.
func (p *Planner) keeps(node *clusterstate.Node, pods []*cluster.Pod, mustBeEmpty bool) (load, *why.Reason) {
	l, blocked := p.weigh(pods)
	switch {
	case node.Object.DeletionTimestamp != nil:
		return l, why.Because(why.BeingRemoved, "someone else is deleting the Node object")
	case node.Group.Err != nil:
		return l, node.Group.Blocked
	case node.Group.AboveMinimum() < 0:
		return l, atMinimum(node.Group)
	}
	switch reason := cmp.Or(p.forbidden(node), blocked, p.holdsWithout(node)); {
	case reason != nil:
		return l, reason
	case l.finishing != nil:
		return l, toComplete(l.finishing)
	case len(l.evict) > 0 && mustBeEmpty:
		return l, blockedBy(l.evict[0], "is on the node")
	}
	return l, nil
}

// holdsWithout checks the cluster's minima for a node that no longer counts towards them.
func (p *Planner) holdsWithout(node *clusterstate.Node) *why.Reason {
	staying, size := p.UsageAfterDeletions(), node.Size()
	staying.Add(size, 1)
	return staying.CheckMinimum(size)
}
