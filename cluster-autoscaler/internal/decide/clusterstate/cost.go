package clusterstate

import (
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// Price returns what the node's VM costs for an hour, or 0 if that is unknown or it is deallocated.
func (n *Node) Price() cloud.Money {
	if n.Group == nil || n.Group.Price == nil || n.Off() {
		return 0
	}
	return n.Group.Price.Of(n.Object.Labels[corev1.LabelInstanceTypeStable])
}

// Cost returns what the node group's VMs cost for an hour, with those that are being created and without those being deleted.
func (g *NodeGroup) Cost() (cost cloud.Money) {
	if g.Price == nil {
		return 0
	}
	withoutNode := g.Size()
	for _, node := range g.Nodes {
		if node.Instance.State.InTarget() && !node.Off() {
			cost, withoutNode = cost+node.Price(), withoutNode-1
		}
	}
	return cost + cloud.Money(max(withoutNode, 0))*g.Price.PerHour
}
