package placement

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// addUpcoming puts the node group's upcoming nodes into the snapshot, and its young ones as they will be.
func (p *Placement) addUpcoming(g *NodeGroup, reservations []checkpoint.Reservation) {
	for _, node := range slices.Backward(g.Nodes) {
		zone := g.Zone(cluster.ZoneOf(node.Object))
		switch {
		case cmp.Or(node.Upcoming, node.Object).Spec.Unschedulable:
		case node.Upcoming != nil:
			p.completeYoungNode(node, zone)
			g.Upcoming = append(g.Upcoming, &Node{Fit: node.Fit, Zone: zone, name: node.Object.Name})
		case node.Schedulable() && p.State.Clock.Now.Before(node.StartingUntil) && node.Fit.Empty():
			// The scheduler has yet to bring the pods that this node was added for.
			g.Upcoming = append(g.Upcoming, &Node{Fit: node.Fit, Zone: zone, name: node.Object.Name, Ready: true})
		}
	}
	// An instance whose zone is not known yet is taken to come in one that a node was added for.
	var reserved []string
	for _, r := range reservations {
		if r.Group == g.ID {
			reserved = append(reserved, slices.Repeat([]string{r.Zone}, r.Nodes)...)
		}
	}
	for i, name := range g.UpcomingZones {
		zone := g.Zone(name)
		if name == "" {
			if zone = g.EmptiestZones(nil)[0]; len(reserved) > 0 {
				zone, reserved = g.Zone(reserved[len(reserved)-1]), reserved[:len(reserved)-1]
			}
			zone.instances++
		}
		g.Upcoming = append(g.Upcoming, &Node{Fit: p.Simulate(zone), Zone: zone, unconfirmed: i >= g.Created})
	}
}

// hideUnlistedNodes is for nodes that register before Azure lists their instances. Each is also in the snapshot as an upcoming
// node, and as a second host that can take no pod it would keep pods that spread over hosts at one to a node.
func (p *Placement) hideUnlistedNodes() {
	if !slices.ContainsFunc(p.NodeGroups, func(g *NodeGroup) bool { return len(g.UpcomingZones) > 0 }) {
		return
	}
	for _, node := range p.State.Nodes {
		if node.Group != nil || node.State != plan.Starting || !node.Fit.Empty() {
			continue
		}
		hidden := *node.Object
		hidden.Labels = lo.OmitByKeys(hidden.Labels, []string{corev1.LabelHostname})
		for _, pod := range p.Snapshot.RemovePods(node.Fit, &hidden) {
			p.Snapshot.Restore(pod, node.Fit)
		}
	}
}

// completeYoungNode makes the node look like its template, with the DaemonSet pods that it still lacks.
func (p *Placement) completeYoungNode(node *clusterstate.Node, zone *Zone) {
	present := map[cluster.Key]bool{}
	for _, pod := range p.Snapshot.RemovePods(node.Fit, node.Upcoming) {
		// Only the kubelet can end these, and it does so as soon as it is back.
		if node.Restarted && pod.Source.DeletionTimestamp != nil {
			continue
		}
		p.Snapshot.Restore(pod, node.Fit)
		if set, ok := template.DaemonSetOf(pod.Source); ok {
			present[set] = true
		}
	}
	if node.State != plan.Starting {
		return
	}
	for _, pod := range zone.DaemonSetPods {
		if set, ok := template.DaemonSetOf(pod.Source); ok && !present[set] {
			p.Snapshot.Place(pod, node.Fit)
		}
	}
}
