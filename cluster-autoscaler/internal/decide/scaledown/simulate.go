package scaledown

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// maxDrains bounds how many nodes with pods are kept unneeded at once. It is more than the
// drains can get through in an unneeded time, so they never wait for a timer on its account.
func (p *Planner) maxDrains() int { return max(250, 100*p.Policy.ScaleDown.MaxDrainParallelism) }

// findUnneeded empties one candidate after another. Each success stays in the snapshot, so no
// room, budget or minimum is counted twice, and any part of the result can go together.
func (p *Planner) findUnneeded(candidates []*candidate, destinations *fit.NodeList) (unneeded []*candidate) {
	var last []*candidate
	drains := 0
	notExamined := why.Because(why.NotExamined, "%d other nodes are to be drained first", p.maxDrains()).WithFix("raise --max-drain-parallelism")
	for _, c := range candidates {
		if !c.empty() && drains >= p.maxDrains() {
			c.outcome.Reason = notExamined
			continue
		}
		var slow bool
		mark := p.Snapshot.Savepoint()
		if reason := p.Journal.Guard("node", c.outcome.Name, func() { slow, c.outcome.Reason = p.tryRemoving(c, destinations) }); reason != nil {
			c.outcome.Reason = reason
		}
		if c.outcome.Reason != nil {
			if p.Snapshot.Rollback(mark); c.slot >= 0 && destinations.Nodes()[c.slot] == nil {
				destinations.Set(c.slot, c.Fit)
			}
			continue
		}
		p.spare[c.Group]--
		p.staying.Add(c.Size(), -1)
		p.budgets.spend(c.evict)
		if c.outcome.Empty = c.empty(); !c.empty() {
			drains++
		}
		if slow {
			last = append(last, c)
		} else {
			unneeded = append(unneeded, c)
		}
	}
	return append(unneeded, last...)
}

func (p *Planner) tryRemoving(c *candidate, destinations *fit.NodeList) (slow bool, _ *why.Reason) {
	if p.spare[c.Group] <= 0 {
		return false, atMinimum(c.Group)
	}
	slow, blocked := p.budgets.check(c.evict)
	// A node that has been given another's pods stays: they would be evicted twice.
	if reason := cmp.Or(blocked, p.staying.CheckMinimum(c.Size()), arrivalOn(c.Fit)); reason != nil {
		return false, reason
	}
	if c.slot >= 0 {
		destinations.Set(c.slot, nil)
	}
	return slow, p.relocate(c.Node, c.move, destinations)
}

// relocate empties the node and places the pods' successors, largest first. The node stays in
// the snapshot with its taint, as the real scheduler will see it during the drain: it is still a
// domain for spread constraints then.
func (p *Planner) relocate(node *clusterstate.Node, pods []*cluster.Pod, destinations *fit.NodeList) *why.Reason {
	tainted := *node.Object
	tainted.Spec.Taints = append(slices.Clip(tainted.Spec.Taints), corev1.Taint{Key: wellknown.ToBeDeletedTaint, Effect: corev1.TaintEffectNoSchedule})
	p.Snapshot.RemovePods(node.Fit, &tainted)

	left := largestFirst(pods)
	for len(left) > 0 {
		var later []*cluster.Pod
		var refused *fit.Pod
		for _, source := range left {
			pod := p.Snapshot.Replacement(source)
			if to := p.Snapshot.FirstFit(pod, destinations); to != nil {
				p.Snapshot.Place(pod, to)
			} else if refused = pod; pod.Class.DependsOnOtherPods() {
				// It may fit once the pods that it follows have moved.
				later = append(later, source)
			} else {
				return noPlace(pod)
			}
		}
		if len(later) == len(left) {
			return noPlace(refused)
		}
		left = later
	}
	return nil
}

func largestFirst(pods []*cluster.Pod) []*cluster.Pod {
	return slices.SortedStableFunc(slices.Values(pods), func(a, b *cluster.Pod) int {
		return cmp.Or(cmp.Compare(b.Shape.MilliCPU, a.Shape.MilliCPU), cmp.Compare(b.Shape.Memory, a.Shape.Memory))
	})
}

func noPlace(pod *fit.Pod) *why.Reason {
	if obstacle := pod.Class.Rejection(); obstacle != nil {
		return why.Because(why.NoPlaceForPod, "pod %s fits on no other node: %s", pod.Source.Key(), obstacle).WithFix("relax that constraint of the pod")
	}
	return why.Because(why.NoPlaceForPod, "pod %s fits on no other node: none has room", pod.Source.Key()).WithFix("lower its requests")
}

func (p *Planner) allDestinations() *fit.NodeList {
	var pool fit.NodeList
	for _, node := range p.NodesByPreference() {
		if isDestination(node) {
			pool.Add(node.Fit)
		}
	}
	return &pool
}

// Reserve keeps room and disruptions for the pods of nodes that are already being drained, all
// but the one named. They buy no node: a drain whose pods do not fit is called off instead.
func (p *Planner) Reserve(except string) {
	var destinations *fit.NodeList
	for _, node := range p.Nodes {
		if !node.ToBeDeleted || node.Object.Name == except {
			continue
		}
		p.Journal.Guard("node", node.Object.Name, func() {
			l, _ := p.weigh(PodsOn(node.Fit))
			if len(l.evict) == 0 {
				return
			}
			if destinations == nil {
				destinations = p.allDestinations()
			}
			p.draining[node] = true
			p.budgets.spend(l.evict)
			_ = p.relocate(node, l.move, destinations)
		})
	}
}

func toComplete(pod *cluster.Pod) *why.Reason {
	return why.Because(why.PodToComplete, "pod %s is annotated %s=on-completion and still runs", pod.Key(), wellknown.SafeToEvict).WithFix("wait for it to finish")
}
