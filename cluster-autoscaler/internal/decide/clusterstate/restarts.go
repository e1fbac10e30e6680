package clusterstate

import (
	"slices"
	"time"

	"github.com/samber/lo"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// trackRestarts follows the instances of a node group that deallocates. One that is started again comes
// back under its old Node, which must get the time and the trust of a new one.
func (b *builder) trackRestarts(group *NodeGroup, deleting map[string]plan.NodeDeletion) {
	if len(group.Instances) == 0 && group.Err != nil || !group.Deallocates && group.Declared().Incomplete {
		return
	}
	before, now := group.saved.Restarted, b.Clock.Now
	if group.saved.Restarted = nil; !group.Deallocates {
		return
	}
	restarted := map[string]time.Time{}
	nodes := lo.KeyBy(group.Nodes, func(node *Node) *cloud.Instance { return node.Instance })
	for i := range group.Instances {
		instance := &group.Instances[i]
		key, node := instanceKey(instance), nodes[instance]
		at, known := before[key]
		switch {
		case instance.State.Off():
			if node != nil && !at.IsZero() && now.Sub(at) < b.Policy.Nodes.MaxProvisionTime && instance.Err != nil {
				group.failedStarts = append(group.failedStarts, instance)
			}
			restarted[key] = time.Time{}
		case known && !at.IsZero():
			restarted[key] = at
		case node != nil && node.ToBeDeleted && instance.State != cloud.Creating && group.DeleteFailure != nil && slices.Contains(group.DeleteFailure.ProviderIDs, instance.ProviderID):
			// Its deallocation has failed, so it never stopped.
		case known && instance.State.InTarget(), node != nil && instance.State == cloud.Creating && cluster.LooksShutDown(node.Object):
			restarted[key] = now
			if node != nil {
				// This reports it if the node does not become ready.
				group.saved.Unregistered = lo.Assign(group.saved.Unregistered, map[string]checkpoint.UnregisteredInstance{key: {Since: now}})
			}
		}
		if node != nil {
			_, underWay := deleting[node.Object.Name]
			b.noteRestart(node, restarted[key], underWay)
		}
	}
	group.saved.Restarted = restarted
}

func (b *builder) noteRestart(node *Node, restarted time.Time, beingDeleted bool) {
	if node.Restarted = restarted.After(node.Arrived); node.Restarted {
		node.Arrived, node.StartingUntil = restarted, restarted.Add(b.Policy.Nodes.MaxProvisionTime)
	}
	over := node.Instance.State == cloud.Deallocated || node.Restarted && !cluster.TaintTime(node.Object, wellknown.ToBeDeletedTaint).After(restarted)
	if node.ToBeDeleted && over && !beingDeleted {
		node.ToBeDeleted, node.LeftoverTaint = false, true
	}
}

// failedWhileOff reports whether the instance has failed to start, or has never run. Azure shows both alike.
func failedWhileOff(instance *cloud.Instance) bool {
	return instance.State == cloud.Deallocated && instance.Err != nil
}

// NotWorthStarting returns the provider IDs of the deallocated instances that would give no pod a place:
// those that have failed and have no node, and those whose nodes someone else has cordoned.
func (g *NodeGroup) NotWorthStarting() (providerIDs []string) {
	for _, instance := range g.unregistered {
		if failedWhileOff(instance) {
			providerIDs = append(providerIDs, instance.ProviderID)
		}
	}
	for _, node := range g.Nodes {
		if node.Off() && node.Object.Spec.Unschedulable && node.Object.Annotations[wellknown.DeletionAnnotation] != wellknown.DeletionWithCordon {
			providerIDs = append(providerIDs, node.Instance.ProviderID)
		}
	}
	return providerIDs
}

// FailedToRestart reports whether the node's instance was started again, and the node did not come back.
func (n *Node) FailedToRestart() bool {
	changed := cluster.FindCondition(n.Object, corev1.NodeReady).LastTransitionTime.Time
	// Our own taint makes a node unready too, and so does a deallocation that has begun.
	byUs := n.LeftoverTaint && n.Running() || n.ToBeDeleted && changed.After(cluster.TaintTime(n.Object, wellknown.ToBeDeletedTaint))
	return n.Restarted && n.State == plan.Unready && changed.Before(n.StartingUntil) && !byUs
}
