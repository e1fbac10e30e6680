package decide

import (
	"cmp"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/consolidate"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Recheck says why a drain must not start, or else returns the pods to evict. pods are the node's,
// freshly read.
func Recheck(c *Cluster, input Input, saved *checkpoint.Checkpoint, now time.Time, deletion plan.NodeDeletion, pods []*cluster.Pod) (evict []*cluster.Pod, stop *why.Reason) {
	d := begin(c, input, saved, now)
	defer d.end()
	panicked := d.journal.Guard("node", deletion.Node, func() {
		d.filterOutSchedulable(nil)
		consolidator := consolidate.New(d.placement, d.drains, d.attempts, d.next)
		d.drains.ReserveOngoing(d.journal, append([]string{deletion.Node}, consolidator.WaitingWith(deletion)...)...)
		d.requests.Book(d.demand.Pods)
		evict, stop = scaledown.Recheck(d.state, c.snapshot, d.drains, deletion, pods, func(node *clusterstate.Node, pods []*cluster.Pod) *why.Reason {
			if deletion.Replacement != "" {
				return consolidator.Recheck(deletion, node, pods)
			}
			return d.drains.RelocateAsPlanned(node, pods, deletion.Destinations)
		})
	})
	return evict, cmp.Or(panicked, stop)
}

// RecheckDrained says, by node, why the instances of drained nodes must not be deleted.
func RecheckDrained(c *Cluster, input Input, saved *checkpoint.Checkpoint, now time.Time, nodes []plan.Drained) map[string]*why.Reason {
	d, reasons := begin(c, input, saved, now), map[string]*why.Reason{}
	defer d.end()
	panicked := d.journal.Guard("node", "to be deleted", func() {
		d.filterOutSchedulable(nil)
		for _, node := range nodes {
			reasons[node.Node] = scaledown.RecheckDrained(d.state, c.snapshot, d.drains, node)
		}
	})
	for _, node := range nodes {
		reasons[node.Node] = cmp.Or(panicked, reasons[node.Node])
	}
	return reasons
}
