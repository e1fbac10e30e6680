package consolidate

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/drain"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// trial moves the pods of some nodes in the snapshot. The caller rolls that back, or keeps it.
type trial struct {
	*Consolidator
	destinations fit.NodeList
	// zones has the simulated nodes among them.
	zones map[*fit.Node]*placement.Zone

	// moves are in the order in which they were made, and moved counts them by controller and destination.
	moves []move
	moved map[cluster.Controller]map[*fit.Node]int
}

type move struct {
	pod *cluster.Pod
	to  *fit.Node
}

// placer chooses a pod's destination, or returns nil.
type placer func(*trial, *fit.Pod) *fit.Node

// newTrial has the added nodes as its last destinations. Of the existing ones, it leaves out those to remove.
func (c *Consolidator) newTrial(existing []*fit.Node, remove []*candidate, add []*placement.Zone) *trial {
	t := &trial{Consolidator: c, zones: map[*fit.Node]*placement.Zone{}, moved: map[cluster.Controller]map[*fit.Node]int{}}
	t.addDestinations(existing, remove)
	for _, zone := range add {
		node := c.placement.Simulate(zone)
		t.destinations.Add(node)
		t.zones[node] = zone
	}
	return t
}

func (t *trial) addDestinations(nodes []*fit.Node, except []*candidate) {
	for _, node := range nodes {
		if !slices.ContainsFunc(except, func(old *candidate) bool { return old.Fit == node }) {
			t.destinations.Add(node)
		}
	}
}

// drainAll empties the nodes one after another, and says why if a pod finds no place or loses what it prefers.
func (t *trial) drainAll(nodes []*candidate, place placer) *why.Reason {
	for _, node := range nodes {
		if reason := t.relocate(node, place); reason != nil {
			return reason
		}
	}
	return t.checkSpread()
}

func (t *trial) relocate(node *candidate, place placer) *why.Reason {
	return t.drains.RelocateWith(node.Node, node.pods.Move, &t.destinations, func(pod *fit.Pod) *fit.Node { return t.record(pod, place(t, pod)) })
}

// leftOver empties the nodes, and returns the pods that the destinations do not take.
func (t *trial) leftOver(nodes []*candidate, place placer) (pods []*fit.Pod) {
	var moving []*cluster.Pod
	for _, node := range nodes {
		moving = append(moving, node.pods.Move...)
		pods = append(pods, t.drains.Empty(node.Node)...)
	}
	pods = append(lo.Map(drain.LargestFirst(moving), func(pod *cluster.Pod, _ int) *fit.Pod { return t.snapshot.Replacement(pod) }), pods...)
	return slices.DeleteFunc(pods, func(pod *fit.Pod) bool {
		to := t.record(pod, place(t, pod))
		if to != nil {
			t.snapshot.Place(pod, to)
		}
		return to != nil
	})
}

func (t *trial) record(pod *fit.Pod, to *fit.Node) *fit.Node {
	if controller := pod.Source.ControllerKey(); to != nil && !pod.Placeholder {
		if t.moves = append(t.moves, move{pod.Source, to}); t.moved[controller] == nil {
			t.moved[controller] = map[*fit.Node]int{}
		}
		t.moved[controller][to]++
	}
	return to
}

// firstFit packs the pods on as few nodes as it can, which leaves the others free to go too.
func (t *trial) firstFit(pod *fit.Pod) *fit.Node {
	if node := t.snapshot.FirstFit(pod, &t.destinations); node == nil || t.suits(pod, node) {
		return node
	}
	return lo.FindOrElse(t.destinations.Nodes(), nil, func(node *fit.Node) bool { return node.MayHold(pod) && t.fits(pod, node) })
}

func (t *trial) fits(pod *fit.Pod, node *fit.Node) bool {
	return t.snapshot.Check(pod, node) == nil && t.suits(pod, node)
}

// suits adds to the scheduler's filters that the pod keeps the node affinity that it prefers and has, and that it does not
// count on a zone which Azure has yet to pick.
func (t *trial) suits(pod *fit.Pod, node *fit.Node) bool {
	preferences := pod.Source.Preferences()
	from := t.state.Node(pod.Source.Spec.NodeName)
	if from != nil && !keepsAffinity(preferences, from.Object, node.Object) {
		return false
	}
	zone := t.zones[node]
	if zone == nil || len(zone.Group.Zones) == 1 {
		return true
	}
	return len(pod.Class.TopologyKeys()) == 0 && lo.EveryBy(zone.Group.Zones, func(other *placement.Zone) bool {
		return other == zone || t.placement.CheckNewNode(pod, other) == nil && (from == nil || keepsAffinity(preferences, from.Object, other.Template))
	})
}

// parts returns the sets of old nodes that share no added node, and so can be judged alone.
func (t *trial) parts(nodes []*candidate) [][]*candidate {
	part := lo.SliceToMap(nodes, func(node *candidate) (string, string) { return node.name(), node.name() })
	firstFrom := map[*fit.Node]string{}
	for _, m := range t.moves {
		if from := m.pod.Spec.NodeName; t.zones[m.to] != nil {
			firstFrom[m.to] = cmp.Or(firstFrom[m.to], from)
			kept, merged := part[firstFrom[m.to]], part[from]
			part = lo.MapValues(part, func(name, _ string) string { return lo.Ternary(name == merged, kept, name) })
		}
	}
	return lo.PartitionBy(nodes, func(node *candidate) string { return part[node.name()] })
}
