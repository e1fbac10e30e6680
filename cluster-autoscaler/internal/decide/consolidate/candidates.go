package consolidate

import (
	"cmp"
	"strings"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/drain"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// candidate is a node that nothing keeps but the need for its room.
type candidate struct {
	*clusterstate.Node
	pods  drain.Pods
	price cloud.Money
}

func (n *candidate) name() string { return n.Object.Name }

// used returns the larger requested share of its CPU and its memory.
func (n *candidate) used() float64 { return max(n.Fit.RequestedShares(0, 0)) }

// candidateOf says what keeps the node, besides the minima and its history. budgets has the disruptions that are left.
func (c *Consolidator) candidateOf(node *clusterstate.Node, budgets *drain.Simulator) (*candidate, *why.Reason) {
	pods, reason := scaledown.CheckRemovable(c.state, c.snapshot, c.drains, &c.all.ScaleDown, node)
	switch {
	case reason != nil:
		return nil, reason
	case node.Group.Price == nil:
		return nil, why.Because(why.NoPrice, "its group has no price").WithFix("tag the group %s", cloud.PriceTag)
	}
	reason = checkAnnotation(node)
	for _, pod := range node.Fit.BoundPods() {
		reason = cmp.Or(reason, c.checkAnnotationOf(pod))
	}
	for _, pod := range pods.Move {
		reason = cmp.Or(reason, checkJob(pod), c.checkReplicas(pod))
	}
	if _, blocked := budgets.CheckBudgets(pods.Evict); cmp.Or(reason, blocked) != nil {
		return nil, cmp.Or(reason, blocked)
	}
	return &candidate{Node: node, pods: pods, price: node.Price()}, nil
}

// These keep a node from consolidation alone: a saving is less of a reason to evict than an idle node is.

func checkAnnotation(node *clusterstate.Node) *why.Reason {
	if strings.EqualFold(node.Object.Annotations[wellknown.DoNotDisrupt], "true") {
		return why.Because(why.ScaleDownDisabled, "it is annotated %s=true", wellknown.DoNotDisrupt).WithFix("remove the annotation")
	}
	return nil
}

func (c *Consolidator) checkAnnotationOf(pod *cluster.Pod) *why.Reason {
	if forever, until := pod.DoNotDisrupt(); pod.DeletionTimestamp == nil && (forever || !c.state.Clock.Passed(until)) {
		return drain.BlockedBy(pod, "is annotated %s", wellknown.DoNotDisrupt).WithUntil(until).WithFix("remove the annotation")
	}
	return nil
}

func checkJob(pod *cluster.Pod) *why.Reason {
	if pod.ControllerKey().Kind == "Job" && !pod.IsSafeToEvict() {
		return drain.BlockedBy(pod, "belongs to a Job, and would lose its work").WithFix(drain.AllowEviction)
	}
	return nil
}

func (c *Consolidator) checkReplicas(pod *cluster.Pod) *why.Reason {
	if !pod.IsSafeToEvict() && c.replicasOf(pod).running < 2 {
		return drain.BlockedBy(pod, "is the only replica of its controller").WithFix("add a replica, or " + drain.AllowEviction)
	}
	return nil
}

// replicas is where the pods of one controller run.
type replicas struct {
	running int
	onNode  map[*fit.Node]int
}

// replicasOf counts the pods that the scheduler has placed, and that are not being deleted.
func (c *Consolidator) replicasOf(pod *cluster.Pod) *replicas {
	if c.replicas == nil {
		c.replicas = map[cluster.Controller]*replicas{}
		for _, other := range c.state.View.Pods {
			node, controller := c.snapshot.Node(other.Spec.NodeName), other.ControllerKey()
			if node == nil || other.DeletionTimestamp != nil || controller.Kind == "" {
				continue
			}
			if c.replicas[controller] == nil {
				c.replicas[controller] = &replicas{onNode: map[*fit.Node]int{}}
			}
			c.replicas[controller].running++
			c.replicas[controller].onNode[node]++
		}
	}
	return cmp.Or(c.replicas[pod.ControllerKey()], &replicas{})
}

// checkMinima says which minimum the replacement would cross, or else returns the minima after it.
func checkMinima(before *scaledown.Minima, r *replacement) (*scaledown.Minima, *why.Reason) {
	after := before.Clone()
	for _, zone := range r.add {
		after.Add(zone.Group.NodeSize())
	}
	for _, node := range r.remove {
		if reason := after.Check(node.Node); reason != nil {
			return nil, reason
		}
		after.Remove(node.Node)
	}
	return after, nil
}

func namesOf(nodes []*candidate) []string {
	return lo.Map(nodes, func(node *candidate, _ int) string { return node.name() })
}
