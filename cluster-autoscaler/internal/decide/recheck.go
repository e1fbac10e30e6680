package decide

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/drain"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
	"tideline.internal/cluster-autoscaler/internal/decide/workloadbackoff"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Recheck says why a drain must not start, or else returns the pods to evict. pods are the node's,
// freshly read. It changes nothing.
func (d *Decider) Recheck(input Input, now time.Time, removal plan.NodeDeletion, pods []*cluster.Pod) (evict []*cluster.Pod, stop *why.Reason) {
	if panicked := d.recheck(input, now, removal.Node, func(world *clusterstate.State, drains *drain.Simulator) {
		drains.ReserveOngoing(removal.Node, world.Journal)
		evict, stop = scaledown.Recheck(world, d.snapshot, drains, removal, pods)
	}); panicked != nil {
		return nil, panicked
	}
	return evict, stop
}

// RecheckDrained says, by node, why the machines of drained nodes must not be deleted. It changes
// nothing.
func (d *Decider) RecheckDrained(input Input, now time.Time, nodes []plan.Drained) map[string]*why.Reason {
	reasons := map[string]*why.Reason{}
	if panicked := d.recheck(input, now, "to be deleted", func(world *clusterstate.State, drains *drain.Simulator) {
		for _, node := range nodes {
			reasons[node.Node] = scaledown.RecheckDrained(world, d.snapshot, drains, node)
		}
	}); panicked != nil {
		for _, node := range nodes {
			reasons[node.Node] = panicked
		}
	}
	return reasons
}

// recheck runs check once the pending pods have had their room, on a copy of the memory.
func (d *Decider) recheck(input Input, now time.Time, node string, check func(*clusterstate.State, *drain.Simulator)) (panicked *why.Reason) {
	memory := d.memory.Clone()
	world := d.begin(input, now, memory)
	defer d.end(world)
	return world.Journal.Guard("node", node, func() {
		pending := demand.FromPendingPods(world, d.snapshot, world.Journal)
		placed := placement.New(world, d.snapshot, world.Journal)
		workloadbackoff.NewTracker(placed, pending.Pods, memory)
		placed.FilterOutSchedulable(pending.Pods, memory.ScaleUp.Reservations)
		check(world, drain.NewSimulator(world, d.snapshot))
	})
}

// Node returns the view's node of that name, or nil, and its pods.
func (d *Decider) Node(name string) (*corev1.Node, []*cluster.Pod) {
	node := d.snapshot.Node(name)
	if node == nil {
		return nil, nil
	}
	return node.Object, node.BoundPods()
}
