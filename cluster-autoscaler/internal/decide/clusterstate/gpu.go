package clusterstate

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/decide/quota"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// gpuCountLabel is where NVIDIA's feature discovery counts a node's cards.
const gpuCountLabel = "nvidia.com/gpu.count"

// findDRAGPUs notes the nodes that offer GPUs through DRA. Without ResourceSlices, only the
// pods on a node can show that.
func (b *builder) findDRAGPUs() {
	blind := b.View.Unreadable[cluster.ResourceSlices]
	for _, node := range b.Nodes {
		node.draGPUs = int64(b.snapshot.Devices().GPUs(node.Object.Name))
		if blind && node.lacksGPUs() && node.RunsDRAPods() {
			node.draGPUs = 1
		}
	}
}

// RunsDRAPods reports whether pods use devices that DRA gave them on the node.
func (n *Node) RunsDRAPods() bool {
	for pod := range n.Fit.Pods {
		if pod.Source.UsesDRAOn(n.Object) {
			return true
		}
	}
	return false
}

// HasDRAGPUs reports whether the node offers GPUs through DRA.
func (n *Node) HasDRAGPUs() bool { return n.draGPUs > 0 }

// OffersGPUs reports whether the node offers GPUs in any form.
func (n *Node) OffersGPUs() bool {
	return n.HasDRAGPUs() || len(cluster.GPUsIn(n.Object.Status.Allocatable)) > 0
}

func (n *Node) lacksGPUs() bool {
	_, labelled := n.Object.Labels[wellknown.GPULabel]
	return labelled && !n.OffersGPUs()
}

// surelyUnready counts the unready nodes, less those that may offer their GPUs in ResourceSlices
// that we cannot read.
func (b *builder) surelyUnready() int {
	if b.View.Unreadable[cluster.ResourceSlices] {
		return b.Counts.Unready - b.Counts.ResourceUnready
	}
	return b.Counts.Unready
}

// Size returns what the node counts for in the cluster's limits.
func (n *Node) Size() quota.Size {
	if n.Off() {
		return quota.Size{}
	}
	return n.size
}

// upcomingSize is Size for a node that may not show its GPUs yet.
func (n *Node) upcomingSize() quota.Size {
	if n.Upcoming == nil {
		return n.size
	}
	return sizeOf(n.Upcoming, n.Group, max(n.draGPUs, n.Group.draGPUs()))
}

// NodeSize returns what a new node counts for in the cluster's limits. One of an instance mix may be of its largest size.
func (g *NodeGroup) NodeSize() quota.Size {
	node := g.Template.Nodes[0]
	if largest := g.Declared().Largest; largest != nil {
		node = new(*node)
		node.Status.Capacity = largest
	}
	size := sizeOf(node, g, g.draGPUs())
	size.Zones = g.Template.Nodes
	return size
}

func (g *NodeGroup) draGPUs() int64 {
	return int64(lo.FromPtr(g.Template).Devices.Count(cluster.IsGPUDriver))
}

// sizeOf counts the cards of a node that offers slices, shares or DRA devices, since their
// number says nothing of how many cards it has.
func sizeOf(node *corev1.Node, group *NodeGroup, draGPUs int64) quota.Size {
	size := quota.SizeOf(node)
	divided := slices.ContainsFunc(cluster.GPUsIn(node.Status.Capacity), func(name corev1.ResourceName) bool {
		return !slices.Contains(cluster.GPUResources, name)
	})
	if !divided && draGPUs == 0 {
		return size
	}
	var ofVMSize int64
	if group != nil && len(group.Declared().Nodes) > 0 {
		ofVMSize = cmp.Or(int64(group.Declared().GPUs), quota.SizeOf(group.Declared().Nodes[0]).GPUs)
	}
	labelled, _ := strconv.ParseUint(node.Labels[gpuCountLabel], 10, 8)
	size.GPUs = cmp.Or(ofVMSize, int64(labelled), max(size.GPUs, draGPUs, 1))
	return size
}
