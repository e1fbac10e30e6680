package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// NodeGroup is a node group with the nodes that it is about to have, or could have.
type NodeGroup struct {
	*clusterstate.NodeGroup
	// Zones is empty if the node group has no template node, or is skipped.
	Zones    []*Zone
	Upcoming []*Node
	// IfStored is as in plan.Increase.
	IfStored int
	// Skipped is set after a panic.
	Skipped *why.Reason
}

// Zone is a node group's template node in one of the zones that Azure may choose.
type Zone struct {
	Group         *NodeGroup
	Name          string
	Template      *corev1.Node
	DaemonSetPods []*fit.Pod

	// expendable are the DaemonSet pods whose room any pod that preempts can take.
	expendable []*fit.Pod
	instances  int
	// copies are the named copies of Template. Only the first used of them can be in the snapshot.
	copies []*corev1.Node
	used   int
}

func (p *Placement) addZones(g *NodeGroup) {
	for _, node := range g.Template.Nodes {
		zone := &Zone{Group: g, Name: cluster.ZoneOf(node), Template: node}
		for _, source := range g.Template.DaemonSetPods(node) {
			if pod := p.Snapshot.Replacement(source); p.Snapshot.Expendable(source) {
				zone.expendable = append(zone.expendable, pod)
			} else {
				zone.DaemonSetPods = append(zone.DaemonSetPods, pod)
			}
		}
		g.Zones = append(g.Zones, zone)
	}
	for i := range g.Instances {
		if instance := &g.Instances[i]; instance.Zone != "" && instance.State.InTarget() {
			g.Zone(instance.Zone).instances++
		}
	}
}

// Exclude leaves the node group out of the rest of the decision.
func (g *NodeGroup) Exclude(reason *why.Reason) { g.Skipped, g.Zones, g.Upcoming = reason, nil, nil }

// Zone returns the node group's zone of that name, or its first if there is none.
func (g *NodeGroup) Zone(name string) *Zone {
	return g.Zones[max(slices.IndexFunc(g.Zones, func(zone *Zone) bool { return zone.Name == name }), 0)]
}

// EmptiestZones orders the zones as Azure is likely to fill them, once they have got the added nodes.
func (g *NodeGroup) EmptiestZones(added map[*Zone]int) []*Zone {
	if len(g.Zones) == 1 {
		return g.Zones
	}
	return slices.SortedStableFunc(slices.Values(g.Zones), func(a, b *Zone) int { return cmp.Compare(a.instances+added[a], b.instances+added[b]) })
}
