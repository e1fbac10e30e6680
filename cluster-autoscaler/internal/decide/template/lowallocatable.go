package template

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// unconfirmedLifetime is how long a single node with far less than its node group declares lowers the template.
const unconfirmedLifetime = time.Hour

// expireUnconfirmed forgets, after a while, a far lower amount that only one node has shown. That node may be
// broken, and a node group that looks too small would never get another node to correct it.
func (b *Builder) expireUnconfirmed(group *cloud.NodeGroup, nodes []Node, saved *checkpoint.Template) {
	if saved.Learned == nil {
		return
	}
	learned, lows := saved.Learned, map[corev1.ResourceName]checkpoint.LowAllocatable{}
	for name, declared := range group.Template.Nodes[0].Status.Allocatable {
		farLess := func(list corev1.ResourceList) bool {
			amount := list[name]
			return !amount.IsZero() && amount.AsApproximateFloat64() < 0.75*declared.AsApproximateFloat64()
		}
		low, known := saved.LowAllocatable[name]
		_, isLearned := learned.Allocatable[name]
		// The declared number of pods is often only a default.
		if name == corev1.ResourcePods || !farLess(learned.Allocatable) && (isLearned || !known) {
			continue
		}
		shows := func(n Node) bool { return n.Working && n.Name != low.Node && farLess(n.Status.Allocatable) }
		if !known {
			low.Since = b.Clock.Now
			if i := slices.IndexFunc(nodes, shows); i >= 0 {
				low.Node = nodes[i].Name
			}
		}
		low.Confirmed = low.Confirmed || slices.ContainsFunc(nodes, shows)
		if lows[name] = low; !low.Confirmed && b.Clock.Elapsed(low.Since, unconfirmedLifetime) {
			delete(learned.Capacity, name)
			delete(learned.Allocatable, name)
		}
	}
	saved.LowAllocatable = lows
}
