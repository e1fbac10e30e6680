package consolidate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/drain"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// advance reports whether the replacement is over. It never adds a node: one whose scale-up a crash has lost is given up.
func (c *Consolidator) advance(r *checkpoint.Replacement, pending []*demand.Pod) (over bool) {
	switch r.Phase {
	case checkpoint.ScalingUp:
		c.awaitNewNodes(r)
	case checkpoint.Draining:
		if c.followDrains(r, pending) {
			return true
		}
	}
	return r.Phase == checkpoint.RollingBack && c.isRolledBack(r)
}

// oldNodes returns those that are still there, and that Azure is not taking away.
func (c *Consolidator) oldNodes(r *checkpoint.Replacement) []*clusterstate.Node {
	return lo.FilterMap(r.Remove, func(name string, _ int) (*clusterstate.Node, bool) {
		node := c.state.Node(name)
		return node, node != nil && !node.Off() && node.State != plan.Deleting && !node.Arrived.After(r.Began)
	})
}

// fail rolls the replacement back, and leaves its nodes alone for a while.
func (c *Consolidator) fail(r *checkpoint.Replacement, cause string, failedGroups ...string) {
	c.backOff(r, cause, failedGroups)
	c.rollBack(r, cause)
}

func (c *Consolidator) rollBack(r *checkpoint.Replacement, cause string) {
	c.events = append(c.events, plan.ReplacementEvent{Reason: why.ReplacementFailed, Replacement: c.describe(r), Cause: cause})
	r.Phase = checkpoint.RollingBack
}

// isOverdue reports whether its new nodes have had all the time that any node gets.
func (c *Consolidator) isOverdue(r *checkpoint.Replacement) bool {
	return c.state.Clock.Elapsed(r.Began, c.state.Policy.Nodes.MaxProvisionTime+c.state.Policy.Nodes.MaxStartupTime)
}

// isRolledBack waits for the taints to go, and for the new nodes to come, since scale-down can delete only those that have.
func (c *Consolidator) isRolledBack(r *checkpoint.Replacement) bool {
	return !slices.ContainsFunc(c.oldNodes(r), func(node *clusterstate.Node) bool { return node.ToBeDeleted }) &&
		(c.isOverdue(r) || lo.EveryBy(r.Add, func(p checkpoint.Purchase) bool {
			g := c.group(p.Group)
			return g == nil || p.Nodes <= 0 || len(g.UpcomingZones) == 0 && !slices.ContainsFunc(g.Nodes, func(node *clusterstate.Node) bool {
				return node.Arrived.After(p.After) && node.Fit.Empty() && !node.ToBeDeleted && !node.Off()
			})
		}))
}

// claimNodes brings the purchase's nodes up to date. The node group's new nodes are all alike, so it takes any that came in time.
func (c *Consolidator) claimNodes(p *checkpoint.Purchase, g *placement.NodeGroup) (nodes []*clusterstate.Node) {
	before := p.Arrived
	p.Arrived = nil
	for _, node := range slices.Backward(g.Nodes) {
		name := node.Object.Name
		taken := slices.ContainsFunc(c.saved.Started, func(r *checkpoint.Replacement) bool {
			return r.Phase != checkpoint.RollingBack && slices.ContainsFunc(r.Add, func(other checkpoint.Purchase) bool { return slices.Contains(other.Arrived, name) })
		})
		usable := (node.State == plan.Ready || node.State == plan.Starting) && !node.ToBeDeleted && node.Arrived.After(p.After)
		if usable && !taken && len(nodes) < p.Nodes && (slices.Contains(before, name) || len(before) < p.Nodes) {
			nodes, p.Arrived = append(nodes, node), append(p.Arrived, name)
		}
	}
	return nodes
}

// awaitNewNodes starts the drains once the new nodes are ready, and all still holds. Until then it keeps the room that it needs.
func (c *Consolidator) awaitNewNodes(r *checkpoint.Replacement) {
	var arrived []*clusterstate.Node
	var coming []*placement.Zone
	for i := range r.Add {
		p := &r.Add[i]
		g := c.group(p.Group)
		if g == nil || len(g.Zones) == 0 {
			// After a restart, Azure may not have been read yet.
			if c.isOverdue(r) {
				c.fail(r, "group "+p.Group+" is gone", p.Group)
			}
			return
		}
		nodes := c.claimNodes(p, g)
		p.Accepted = p.Accepted || g.Err == nil && !c.all.NodeGroup(g.ID).Unanswered && g.Target >= p.To
		switch missing := p.Nodes - len(nodes); {
		case missing <= len(g.UpcomingZones) || g.Err != nil && !c.isOverdue(r):
			arrived, coming = append(arrived, nodes...), append(coming, slices.Repeat(g.Zones[:1], missing)...)
			continue
		case g.Backoff.Until.After(r.Began):
			c.fail(r, fmt.Sprintf("the scale-up of group %s failed with %s: %s", g.ID, g.Backoff.Code, g.Backoff.Message), g.ID)
		case p.Accepted:
			c.fail(r, "a new node of group "+g.ID+" has gone, or is not ready", g.ID)
		default:
			c.rollBack(r, "its scale-up has not reached Azure")
		}
		return
	}
	old, reason := c.oldCandidates(r)
	ready := len(coming) == 0 && lo.EveryBy(arrived, c.isReady)
	if ready && c.hasPublishedStorage(arrived, old) {
		r.Ready = cmp.Or(r.Ready, c.now())
		reason = cmp.Or(reason, c.tryDraining(r, old, arrived))
	}
	switch {
	case r.Phase == checkpoint.Draining:
	case reason != nil && !c.mayPass(reason, r):
		c.fail(r, reason.Message)
	case !ready && c.isOverdue(r):
		c.fail(r, "its new nodes did not become ready in time", lo.Map(r.Add, func(p checkpoint.Purchase, _ int) string { return p.Group })...)
	default:
		c.keepRoom(old, arrived, coming)
	}
}

// mayPass reports whether the replacement waits for the obstacle to go, since it is of a kind that comes and goes.
func (c *Consolidator) mayPass(reason *why.Reason, r *checkpoint.Replacement) bool {
	switch reason.Code {
	case why.Parallelism:
		return !c.state.Clock.Elapsed(r.Ready, c.state.Policy.Consolidation.Backoff)
	case why.PodArriving, why.BlockedByDisruptionBudget, why.NoPlaceForPod, why.GroupUnavailable, why.NotManaged:
		return lo.Ternary(r.Ready.IsZero(), !c.isOverdue(r), !c.state.Clock.Elapsed(r.Ready, c.state.Policy.ScaleDown.UnneededTime/5))
	}
	return false
}

// oldCandidates returns the nodes to remove, or says what keeps one of them now.
func (c *Consolidator) oldCandidates(r *checkpoint.Replacement) (nodes []*candidate, _ *why.Reason) {
	old, budgets := c.oldNodes(r), drain.NewSimulator(c.state, c.snapshot)
	if len(old) < len(r.Remove) {
		return nil, why.Because(why.BeingRemoved, "one of its nodes has gone")
	}
	for _, node := range old {
		found, reason := c.candidateOf(node, budgets)
		if reason != nil {
			return nil, why.Because(reason.Code, "node %s stays: %s", node.Object.Name, reason.Message)
		}
		nodes = append(nodes, found)
	}
	return nodes, nil
}

// isReady reports whether the new node is all that it was promised to be.
func (c *Consolidator) isReady(node *clusterstate.Node) bool {
	if node.State != plan.Ready || node.Upcoming != nil {
		return false
	}
	running := map[cluster.Key]bool{}
	for _, pod := range node.Fit.BoundPods() {
		if set, ok := template.DaemonSetOf(pod); ok && pod.Status.Phase != corev1.PodPending {
			running[set] = true
		}
	}
	for _, pod := range c.group(node.Group.ID).Zone(cluster.ZoneOf(node.Object)).DaemonSetPods {
		if set, ok := template.DaemonSetOf(pod.Source); ok && !running[set] {
			return false
		}
	}
	return true
}

// hasPublishedStorage is false while pods need volumes, and a new node's storage drivers and capacity are still taken on trust.
func (c *Consolidator) hasPublishedStorage(arrived []*clusterstate.Node, old []*candidate) bool {
	return !slices.ContainsFunc(old, func(from *candidate) bool {
		return slices.ContainsFunc(from.pods.Move, func(pod *cluster.Pod) bool { return fit.HasClaims(&pod.Pod) })
	}) || lo.EveryBy(arrived, func(node *clusterstate.Node) bool {
		return c.state.Clock.Elapsed(node.Arrived, c.state.Policy.LocalStorage.PublishTimeout)
	})
}

// tryDraining checks everything on the real nodes, and then hands the old ones to scale-down.
func (c *Consolidator) tryDraining(r *checkpoint.Replacement, old []*candidate, arrived []*clusterstate.Node) *why.Reason {
	if len(old) == 0 {
		return nil
	}
	free, savepoint := c.freeSlots(), c.snapshot.Savepoint()
	_, reason := checkMinima(c.minima, &replacement{remove: old})
	reason = cmp.Or(reason, c.newTrial(c.destinationsAfter(nil), old, nil).drainAll(old, (*trial).asScheduler), free.checkDrain(len(old)))
	if c.snapshot.Rollback(savepoint); reason != nil {
		return reason
	}
	if reason := c.spendBudgets(old); reason != nil {
		return reason
	}
	r.Parallelism = min(r.Parallelism, free.drains)
	c.startDrains(r, old)
	c.keepRoom(old, arrived, nil)
	for _, node := range arrived {
		c.saved.Node(node.Object.Name, node.Arrived).Added = true
	}
	return nil
}

// keepRoom empties the old nodes in the snapshot, so that scale-down leaves their pods the room, and counts them as gone.
func (c *Consolidator) keepRoom(old []*candidate, arrived []*clusterstate.Node, coming []*placement.Zone) {
	t := c.newTrial(nil, nil, coming)
	t.addDestinations(c.destinationsAfter(arrived), old)
	t.leftOver(old, (*trial).firstFit)
	for _, node := range old {
		c.minima.Remove(node.Node)
	}
}

// destinationsAfter returns the new nodes, and then the others that can take evicted pods and are not being replaced.
func (c *Consolidator) destinationsAfter(arrived []*clusterstate.Node) []*fit.Node {
	others := lo.Filter(c.drains.Destinations().Nodes(), func(node *fit.Node, _ int) bool {
		r := c.saved.Replacing(node.Name())
		return r == nil || r.Phase == checkpoint.RollingBack
	})
	return lo.Union(lo.Map(arrived, func(node *clusterstate.Node, _ int) *fit.Node { return node.Fit }), others)
}

// followDrains reports whether the replacement has succeeded.
func (c *Consolidator) followDrains(r *checkpoint.Replacement, pending []*demand.Pod) (done bool) {
	waiting := false
	for _, pod := range pending {
		if !slices.ContainsFunc(c.saved.Evicted, func(e checkpoint.EvictedPod) bool { return e.Replacement == r.ID && succeeds(pod.Source, &e) }) {
			continue
		}
		if waiting = true; pod.Outcome.Status == plan.TriggersScaleUp || pod.Outcome.Status == plan.NotTriggerScaleUp {
			c.fail(r, fmt.Sprintf("pod %s has found no room", pod.Source.Key()))
			return false
		}
	}
	old := c.oldNodes(r)
	if stopped, found := lo.Find(old, func(node *clusterstate.Node) bool { return !node.ToBeDeleted }); found {
		c.fail(r, "the drain of node "+stopped.Object.Name+" was given up; see its events")
		return false
	}
	if len(old) > 0 || waiting && !c.isOverdue(r) {
		return false
	}
	c.events = append(c.events, plan.ReplacementEvent{Reason: why.ReplacementFinished, Replacement: c.describe(r)})
	return true
}
