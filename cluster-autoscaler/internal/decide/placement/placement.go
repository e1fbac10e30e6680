// Package placement keeps track of where a decision expects each pod to run: on a node that
// exists, on an upcoming one, or on one that the decision adds. What it places stays in the
// snapshot, where scale-down finds it.
package placement

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/journal"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
)

// Placement belongs to one decision.
type Placement struct {
	State      *clusterstate.State
	Snapshot   *fit.Snapshot
	Journal    *journal.Journal
	NodeGroups []*NodeGroup
	// Destinations is every node that a pod can land on, upcoming and new ones included.
	Destinations fit.NodeList
	// Upcoming are the upcoming nodes of all node groups, followed by the new ones.
	Upcoming []*Node

	byFit map[*fit.Node]*Node
	// reservations are the last decision's, and reserved the room in them that is for placeholders.
	reservations []checkpoint.Reservation
	reserved     []reservedRoom
	// withoutTemplate are the reservations whose nodes are upcoming, and cannot be simulated.
	withoutTemplate []checkpoint.Reservation
	// hasDestinations is set once they have been found, which a decision without any demand does not need.
	hasDestinations bool
	// copies numbers the copies of template nodes, so that each has its own name.
	copies int
}

// Node is a node that is new, upcoming or only just ready, with the pods that are expected on it.
type Node struct {
	Fit  *fit.Node
	Zone *Zone
	Pods []*demand.Pod
	// Ready is set if the node is used just as it is, and New if this decision adds it.
	Ready, New bool

	// name is set once the node has registered.
	name   string
	number int
	// unconfirmed is set while Azure may still refuse its instance.
	unconfirmed bool
}

// New returns a placement without any pod.
func New(state *clusterstate.State, snapshot *fit.Snapshot, journal *journal.Journal) *Placement {
	p := &Placement{State: state, Snapshot: snapshot, Journal: journal, byFit: map[*fit.Node]*Node{}}
	for _, group := range state.NodeGroups {
		g := &NodeGroup{NodeGroup: group}
		p.NodeGroups = append(p.NodeGroups, g)
		if g.Template != nil {
			p.guard(g, func() { p.addZones(g) })
		}
	}
	return p
}

// guard undoes the work and skips the node group if it panics.
func (p *Placement) guard(g *NodeGroup, work func()) {
	savepoint := p.Snapshot.Savepoint()
	if reason := p.Journal.Guard("group", g.ID, work); reason != nil {
		p.Snapshot.Rollback(savepoint)
		g.Exclude(reason)
	}
}

// Simulate puts a template node of the zone into the snapshot, with its DaemonSet pods. It is no
// part of the placement, and a rollback of the snapshot removes it.
func (p *Placement) Simulate(zone *Zone) *fit.Node {
	node := p.Snapshot.AddTemplateNode(p.unusedNodeObject(zone), zone.Template, zone.Group.Template.Drivers)
	p.Snapshot.Storage().AddTemplateNode(node.Name(), zone.Group.LocalStorage)
	p.Snapshot.Devices().Expect(node.Name(), zone.Group.Template.Devices)
	node.Expendable = zone.expendable
	for _, pod := range zone.DaemonSetPods {
		p.Snapshot.Place(pod, node)
	}
	return node
}

// unusedNodeObject returns a named copy of the zone's template node that is not in the snapshot. Most simulated
// nodes are rolled back, newest first, and their copies serve again.
func (p *Placement) unusedNodeObject(zone *Zone) *corev1.Node {
	for zone.used > 0 && p.Snapshot.Node(zone.copies[zone.used-1].Name) == nil {
		zone.used--
	}
	if zone.used == len(zone.copies) {
		p.copies++
		// No real node's name has a space.
		zone.copies = append(zone.copies, template.Named(zone.Template, "new node "+strconv.Itoa(p.copies)))
	}
	zone.used++
	return zone.copies[zone.used-1]
}

// AddNewNode makes a node of the zone part of the scale-up.
func (p *Placement) AddNewNode(zone *Zone) *fit.Node {
	node := &Node{Fit: p.Simulate(zone), Zone: zone, New: true, unconfirmed: true}
	p.add(node)
	return node.Fit
}

func (p *Placement) add(node *Node) {
	p.byFit[node.Fit], p.Upcoming = node, append(p.Upcoming, node)
	node.number = len(p.Upcoming)
	if !node.Ready {
		p.Destinations.Add(node.Fit)
	}
}

// Place puts the pod on the node, and says so in its outcome.
func (p *Placement) Place(pod *demand.Pod, on *fit.Node) {
	p.Snapshot.Place(pod.Pod, on)
	outcome, node := pod.Outcome, p.byFit[on]
	pod.Placed, pod.Node, outcome.Status, outcome.Reason = true, on, plan.FitsExisting, nil
	if node == nil {
		outcome.Node = on.Name()
		return
	}
	node.Pods = append(node.Pods, pod)
	outcome.Node, outcome.Group = node.name, node.Zone.Group.ID
	if node.New {
		outcome.Status, outcome.NewNode = plan.TriggersScaleUp, node.number
	} else if !node.Ready {
		outcome.Status = plan.FitsUpcoming
	}
}

// Increases sums the new nodes by node group.
func (p *Placement) Increases() (increases []plan.Increase) {
	nodes, pods := map[*NodeGroup]int{}, map[*NodeGroup]int{}
	for _, node := range p.Upcoming {
		if node.New {
			nodes[node.Zone.Group]++
			pods[node.Zone.Group] += len(node.Pods)
		}
	}
	for _, g := range p.NodeGroups {
		if nodes[g] > 0 {
			increases = append(increases, plan.Increase{Group: g.ID, From: g.Target, To: g.Target + nodes[g], Max: g.Max, Pods: pods[g], IfStored: g.IfStored, Unusable: g.NotWorthStarting()})
		}
	}
	return increases
}

// CheckNewNode says why the pod would not fit a new node of the zone, or returns nil.
func (p *Placement) CheckNewNode(pod *fit.Pod, zone *Zone) *fit.FilterStatus {
	defer p.Snapshot.Rollback(p.Snapshot.Savepoint())
	return p.Snapshot.Check(pod, p.Simulate(zone))
}
