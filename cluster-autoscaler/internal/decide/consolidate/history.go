package consolidate

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// This file keeps consolidation from going in circles. A node that it has added, or whose pods it has moved twice, is left
// alone until its requests fall by a fifth or a price changes by a tenth.

const (
	maxMoves    = 2
	requestFall = 0.2
	priceChange = 0.1
	// successorWait is how long after the end of its node's drain an evicted pod's successor is looked for.
	successorWait = 30 * time.Minute
	maxBackoff    = 24 * time.Hour
)

// checkHistory says why the node has been disturbed enough, or returns nil.
func (c *Consolidator) checkHistory(node *clusterstate.Node) *why.Reason {
	const until = "wait until its requests fall by a fifth, or wait until a price changes by a tenth"
	switch history := lo.FromPtr(c.saved.Nodes[node.Object.Name]); {
	case history.Added:
		return why.Because(why.ReplacedBefore, "it has itself replaced other nodes").WithFix(until)
	case lo.Max(lo.Values(history.Moved)) >= maxMoves:
		return why.Because(why.ReplacedBefore, "one of its pods has been moved twice").WithFix(until)
	}
	return nil
}

// shortID keeps the checkpoint small. It needs to tell apart only the pods of one node.
func shortID(pod *cluster.Pod) string { return string(pod.UID[max(len(pod.UID)-8, 0):]) }

// recordEvictions notes the pods of all drains that start, also those of scale-down, so that their successors inherit their count.
func (c *Consolidator) recordEvictions() {
	drains := lo.KeyBy(lo.Reject(c.deletions, func(d plan.NodeDeletion, _ int) bool { return d.Resumed || d.Empty }), func(d plan.NodeDeletion) string { return d.Node })
	if len(drains) == 0 {
		return
	}
	// An earlier drain of the node was given up.
	c.saved.Evicted = slices.DeleteFunc(c.saved.Evicted, func(e checkpoint.EvictedPod) bool { return lo.HasKey(drains, e.Node) })
	for _, pod := range c.state.View.Pods {
		if drain, starts := drains[pod.Spec.NodeName]; starts && !pod.BelongsToNode() && pod.DeletionTimestamp == nil && pod.Controller() != nil {
			moves := lo.FromPtr(c.saved.Nodes[drain.Node]).Moved[shortID(pod)] + 1
			c.saved.Evicted = append(c.saved.Evicted, checkpoint.EvictedPod{Workload: pod.Workload(), Node: drain.Node, At: c.now(), Moves: moves, Replacement: drain.Replacement})
		}
	}
	slices.SortFunc(c.saved.Evicted, func(a, b checkpoint.EvictedPod) int {
		return cmp.Or(cmp.Compare(b.Moves, a.Moves), a.At.Compare(b.At), cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Node, b.Node))
	})
}

// succeeds reports whether the pod may be the one that its controller has made for the evicted one.
func succeeds(pod *cluster.Pod, e *checkpoint.EvictedPod) bool {
	return !pod.CreationTimestamp.Time.Before(e.At.Truncate(time.Second)) && pod.Spec.NodeName != e.Node && pod.Workload() == e.Workload
}

// followPods hands each evicted pod's count to a new pod of its controller. Nothing says which pod succeeds which, so all new
// pods of one drain get the highest count.
func (c *Consolidator) followPods() {
	c.saved.Evicted = slices.DeleteFunc(c.saved.Evicted, func(e checkpoint.EvictedPod) bool {
		node := c.state.Node(e.Node)
		return (node == nil || !node.ToBeDeleted) && c.now().Sub(e.At) > successorWait
	})
	if len(c.saved.Evicted) == 0 {
		return
	}
	earliest := lo.MinBy(c.saved.Evicted, func(a, b checkpoint.EvictedPod) bool { return a.At.Before(b.At) }).At.Truncate(time.Second)
	var young []*cluster.Pod
	for _, pod := range c.state.View.Pods {
		if !pod.CreationTimestamp.Time.Before(earliest) && c.state.Node(pod.Spec.NodeName) != nil {
			young = append(young, pod)
		}
	}
	slices.SortFunc(young, func(a, b *cluster.Pod) int { return cluster.CompareKeys(a.Key(), b.Key()) })
	for _, pod := range young {
		node := c.state.Node(pod.Spec.NodeName)
		if lo.FromPtr(c.saved.Nodes[node.Object.Name]).Moved[shortID(pod)] > 0 {
			continue
		}
		var moves, last int
		for i := range c.saved.Evicted {
			if e := &c.saved.Evicted[i]; succeeds(pod, e) {
				moves, last = max(moves, e.Moves), i
			}
		}
		if moves > 0 {
			// The list has the highest counts first, so those stay for the pods to come.
			c.saved.Evicted = slices.Delete(c.saved.Evicted, last, last+1)
			history := c.saved.Node(node.Object.Name, node.Arrived)
			history.Moved = lo.Assign(history.Moved, map[string]int{shortID(pod): moves})
		}
	}
}

// forgetHistories drops what no longer says anything about a node.
func (c *Consolidator) forgetHistories() {
	pricesChanged := c.trackPrices()
	maps.DeleteFunc(c.saved.Nodes, func(name string, history *checkpoint.NodeHistory) bool {
		node := c.state.Node(name)
		if node == nil || node.Group != nil && !node.Arrived.Equal(history.Arrived) {
			return true
		}
		pods := node.Fit.BoundPods()
		if !node.ToBeDeleted {
			present := lo.Keyify(lo.Map(pods, func(pod *cluster.Pod, _ int) string { return shortID(pod) }))
			maps.DeleteFunc(history.Moved, func(id string, _ int) bool { return !lo.HasKey(present, id) })
			milliCPU := lo.SumBy(pods, func(pod *cluster.Pod) int64 { return pod.Shape.MilliCPU })
			memory := lo.SumBy(pods, func(pod *cluster.Pod) int64 { return pod.Shape.Memory })
			fallen := func(now, most int64) bool { return most > 0 && float64(now) <= (1-requestFall)*float64(most) }
			if pricesChanged || fallen(milliCPU, history.MilliCPU) || fallen(memory, history.Memory) {
				history.Added, history.Moved, history.MilliCPU, history.Memory = false, nil, 0, 0
			} else {
				history.MilliCPU, history.Memory = max(history.MilliCPU, milliCPU), max(history.Memory, memory)
			}
		}
		return !history.Added && len(history.Moved) == 0 && c.now().Sub(history.Backoff.Until) > maxBackoff
	})
}

// trackPrices reports whether a node group's price has changed enough, or a new node group has come with one.
func (c *Consolidator) trackPrices() (changed bool) {
	prices := map[string]cloud.Money{}
	for _, g := range c.state.NodeGroups {
		before, known := c.saved.Prices[g.ID]
		if g.Price != nil {
			prices[g.ID] = g.Price.PerHour
			changed = changed || !known || math.Abs(float64(g.Price.PerHour-before)) >= priceChange*float64(before)
		}
	}
	if changed {
		c.saved.Prices = lo.Assign(c.saved.Prices, prices)
	}
	return changed
}

// backOff leaves the nodes of a failed replacement alone for a while.
func (c *Consolidator) backOff(r *checkpoint.Replacement, cause string, failedGroups []string) {
	first := c.state.Policy.Consolidation.Backoff
	for _, node := range c.oldNodes(r) {
		history := c.saved.Node(node.Object.Name, node.Arrived)
		length := max(min(2*history.Backoff.Length, maxBackoff), first)
		history.Backoff = checkpoint.Backoff{Until: c.now().Add(length), Length: length, Message: why.Truncate(cause, 300)}
		history.FailedGroups = lo.Union(history.FailedGroups, failedGroups)
	}
}
