package consolidate

import (
	"cmp"
	"slices"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// WaitingWith returns the nodes of the deletion's replacement whose turn comes after its own. They take no room before it.
func (c *Consolidator) WaitingWith(deletion plan.NodeDeletion) []string {
	if r := c.saved.Replacing(deletion.Node); r != nil && r.ID == deletion.Replacement {
		return r.Remove[slices.Index(r.Remove, deletion.Node)+1:]
	}
	return nil
}

// Recheck takes the place of scale-down's last simulation for a node of a replacement. pods are those to move.
func (c *Consolidator) Recheck(deletion plan.NodeDeletion, node *clusterstate.Node, pods []*cluster.Pod) *why.Reason {
	r := c.saved.Replacing(deletion.Node)
	if r == nil || r.ID != deletion.Replacement || r.Phase != checkpoint.Draining ||
		slices.ContainsFunc(c.oldNodes(r), func(other *clusterstate.Node) bool { return !other.ToBeDeleted }) {
		return why.Because(why.ReplacementFailedRecently, "its replacement has been given up")
	}
	reason := checkAnnotation(node)
	for _, pod := range pods {
		reason = cmp.Or(reason, c.checkAnnotationOf(pod), checkJob(pod))
	}
	if reason != nil {
		return reason
	}
	old := &candidate{Node: node}
	old.pods.Move = pods
	return c.newTrial(c.destinationsAfter(nil), nil, nil).relocate(old, (*trial).asScheduler)
}
