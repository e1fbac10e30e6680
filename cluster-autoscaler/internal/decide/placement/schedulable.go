package placement

import (
	"slices"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
)

// FilterOutSchedulable places the pods that fit the existing and the upcoming nodes. It starts from
// the last decision's reservations.
func (p *Placement) FilterOutSchedulable(pods []*demand.Pod, reservations []checkpoint.Reservation) {
	if p.reservations = reservations; len(pods) > 0 {
		p.addDestinations(pods)
		// The other half is left for the pods that find no room.
		p.placeAll(pods, p.State.Clock.StartLimit("max-binpacking-time", (p.State.Policy.ScaleUp.MaxBinpackingTime+1)/2))
	}
}

// findDestinations is for placeholders, which can come without any pending pod.
func (p *Placement) findDestinations() {
	if !p.hasDestinations {
		p.addDestinations(nil)
	}
}

func (p *Placement) addDestinations(pending []*demand.Pod) {
	p.hasDestinations = true
	for _, node := range p.State.NodesByPreference() {
		if node.Upcoming == nil && !node.ToBeDeleted && !node.Object.Spec.Unschedulable && node.Running() && node.State != plan.Deleting && node.State != plan.Suspended {
			p.Destinations.Add(node.Fit)
		}
	}
	for _, g := range p.NodeGroups {
		if len(g.Zones) > 0 {
			p.guard(g, func() { p.addUpcoming(g, p.reservations) })
		}
		for _, node := range g.Upcoming {
			p.add(node)
		}
	}
	p.hideUnlistedNodes()
	if len(p.reservations) > 0 {
		p.fill(p.assignReservations(pending))
		p.awaitWithoutTemplate(pending)
	}
}

// PlaceAll gives each pod that has no place yet the first destination with room. It goes round
// again while that helps, since one pod can be what another's affinity or spread was waiting for.
func (p *Placement) PlaceAll(pods []*demand.Pod) { p.placeAll(pods, nil) }

// placeAll defers the pods that it has no time for, but never the first.
func (p *Placement) placeAll(pods []*demand.Pod, timeLimit *deadline.TimeLimit) {
	for again, begun := true, false; again; {
		progress, retry := false, false
		unschedulable := map[demand.EquivalenceKey]bool{}
		for _, pod := range pods {
			if pod.Placed || pod.Deferred {
				continue
			}
			if unschedulable[pod.EquivalenceKey()] {
				pod.Searched = true
				continue
			}
			if begun && timeLimit.Reached() {
				if !pod.Searched {
					pod.Defer()
				}
				continue
			}
			begun, pod.Searched = true, true
			var node *fit.Node
			if reason := p.Journal.Guard("pod", pod.Source.Name, func() { node = p.FirstFit(pod, &p.Destinations) }); reason != nil {
				pod.Placed, pod.Outcome.Reason = true, reason
				continue
			}
			switch {
			case node == nil:
				unschedulable[pod.EquivalenceKey()], retry = true, retry || pod.Class.DependsOnOtherPods()
			case pod.Source.IsDaemonSetPod() && p.byFit[node] != nil && !p.byFit[node].Ready:
				// An upcoming node already holds its DaemonSet pods.
				pod.Placed = true
			default:
				p.Place(pod, node)
				progress = true
			}
		}
		again = progress && retry
	}
}

// FirstFit is the snapshot's, less the nodes that the pod's restrictions exclude.
func (p *Placement) FirstFit(pod *demand.Pod, nodes *fit.NodeList) *fit.Node {
	node := p.Snapshot.FirstFit(pod.Pod, nodes)
	if !p.excludes(pod, node) {
		return node
	}
	for _, node := range nodes.Nodes() {
		if p.fits(pod, node) {
			return node
		}
	}
	return nil
}

func (p *Placement) fits(pod *demand.Pod, node *fit.Node) bool {
	return !p.excludes(pod, node) && p.Snapshot.Check(pod.Pod, node) == nil
}

// excludes also keeps a pod off the upcoming nodes of a node group that it is backed off from, if they are for placeholders. It
// would not run there either, and a request that had lost the room would give its nodes back and add others, without end.
func (p *Placement) excludes(pod *demand.Pod, node *fit.Node) bool {
	if pod.Restrictions == nil {
		return false
	}
	upcoming := p.byFit[node]
	return pod.Restrictions.Excludes(node) ||
		upcoming != nil && !pod.Placeholder && pod.Restrictions.BackedOff[upcoming.Zone.Group.ID] != nil && p.reservesForPlaceholders(upcoming.Zone.Group)
}

func (p *Placement) reservesForPlaceholders(g *NodeGroup) bool {
	return slices.ContainsFunc(p.reservations, func(r checkpoint.Reservation) bool {
		return r.Group == g.ID && slices.ContainsFunc(r.Pods, func(count checkpoint.PodCount) bool { return count.Placeholder })
	})
}
