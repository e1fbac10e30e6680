package consolidate

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// The scheduler does not pack: it gives each pod the emptiest node, away from the pod's replicas. Pods that fit in only one
// arrangement would not all find a node, so a replacement must also work out the way that the scheduler is likely to go.

// The default scheduler's weights, and the skew of its default spread over hosts.
const (
	taintWeight, spreadWeight = 3, 2
	defaultHostSkew           = 3
)

// asScheduler returns the destination that the default scheduler's scores would choose among those that the pod fits.
func (t *trial) asScheduler(pod *fit.Pod) *fit.Node {
	type scored struct {
		node            *fit.Node
		score, crowding float64
	}
	var nodes []scored
	for _, node := range t.destinations.Nodes() {
		if node.MayHold(pod) {
			nodes = append(nodes, scored{node: node})
		}
	}
	perReplica, least, most := math.Log(float64(len(nodes)+2)), math.Inf(1), 0.0
	// Only these controllers' pods are spread by default.
	spreads := slices.Contains([]string{"ReplicaSet", "StatefulSet", "ReplicationController"}, pod.Source.ControllerKey().Kind)
	running, moved := t.replicasOf(pod.Source).onNode, t.moved[pod.Source.ControllerKey()]
	for i := range nodes {
		n := &nodes[i]
		if n.crowding = defaultHostSkew - 1; spreads {
			n.crowding += perReplica * float64(running[n.node]+moved[n.node])
		}
		least, most = min(least, n.crowding), max(most, n.crowding)
	}
	for i := range nodes {
		n := &nodes[i]
		n.score = n.node.ResourceScore(pod) + spreadWeight*(most+least-n.crowding)/most + lo.Ternary(isAvoided(n.node), 0.0, taintWeight)
	}
	// The best node usually takes the pod, which spares sorting the rest.
	if best := lo.MaxBy(nodes, func(a, b scored) bool { return a.score > b.score }).node; best == nil || t.fits(pod, best) {
		return best
	}
	slices.SortStableFunc(nodes, func(a, b scored) int { return cmp.Compare(b.score, a.score) })
	return lo.FindOrElse(nodes[1:], scored{}, func(n scored) bool { return t.fits(pod, n.node) }).node
}

func isAvoided(node *fit.Node) bool {
	return len(node.Object.Spec.Taints) > 0 && cluster.FindTaint(node.Object, wellknown.DeletionCandidateTaint) != nil
}
