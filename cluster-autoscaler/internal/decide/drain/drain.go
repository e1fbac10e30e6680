// Package drain simulates emptying a node: which of its pods must be evicted, whether their rules
// and PodDisruptionBudgets allow that, and where their replacements would run.
package drain

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/journal"
	"tideline.internal/cluster-autoscaler/internal/decide/labelindex"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Simulator simulates the drains of one decision. Each takes room in the snapshot, and disruptions
// from the budgets, that later ones then lack.
type Simulator struct {
	state    *clusterstate.State
	snapshot *fit.Snapshot
	// budgets is filled when it is first needed.
	budgets labelindex.Selectors[*budget]
	// draining holds the nodes being deleted that still have pods to evict.
	draining map[*clusterstate.Node]bool
}

// NewSimulator returns a simulator that has drained nothing yet.
func NewSimulator(state *clusterstate.State, snapshot *fit.Snapshot) *Simulator {
	return &Simulator{state: state, snapshot: snapshot, draining: map[*clusterstate.Node]bool{}}
}

// IsDraining reports whether ReserveOngoing has found pods left to evict on the node.
func (s *Simulator) IsDraining(node *clusterstate.Node) bool { return s.draining[node] }

// Pods is what emptying a node takes.
type Pods struct {
	// Evict are the pods to evict or to wait for, and Move those that need another place.
	Evict, Move []*cluster.Pod
	// Finishing is a pod that must be left to end by itself.
	Finishing *cluster.Pod
}

// Empty reports whether the node can go as it is.
func (p *Pods) Empty() bool { return len(p.Evict) == 0 && p.Finishing == nil }

// Relocate empties the node and places the pods' replacements, largest first, and then its placeholders.
// The node stays in the snapshot with its taint, as the real scheduler will see it during the drain: it is still a
// domain for spread constraints then.
func (s *Simulator) Relocate(node *clusterstate.Node, pods []*cluster.Pod, destinations *fit.NodeList) *why.Reason {
	return s.RelocateWith(node, pods, destinations, func(pod *fit.Pod) *fit.Node { return s.snapshot.FirstFit(pod, destinations) })
}

// Empty taints the node in the snapshot and takes its pods off. It returns the placeholders among them.
func (s *Simulator) Empty(node *clusterstate.Node) []*fit.Pod {
	tainted := *node.Object
	tainted.Spec.Taints = append(slices.Clip(tainted.Spec.Taints), corev1.Taint{Key: wellknown.ToBeDeletedTaint, Effect: corev1.TaintEffectNoSchedule})
	return slices.DeleteFunc(s.snapshot.RemovePods(node.Fit, &tainted), func(pod *fit.Pod) bool { return !pod.Placeholder })
}

// RelocateWith is Relocate with any way of choosing a destination that the pod fits.
func (s *Simulator) RelocateWith(node *clusterstate.Node, pods []*cluster.Pod, destinations *fit.NodeList, choose func(*fit.Pod) *fit.Node) *why.Reason {
	placeholders := s.Empty(node)
	left := LargestFirst(pods)
	for len(left) > 0 {
		var later []*cluster.Pod
		var refused *fit.Pod
		for _, source := range left {
			pod := s.snapshot.Replacement(source)
			if to := choose(pod); to != nil {
				s.snapshot.Place(pod, to)
			} else if refused = pod; pod.DependsOnAny(left) {
				// It may fit once the pods that it follows have moved.
				later = append(later, source)
			} else {
				return s.noPlace(pod, destinations)
			}
		}
		if len(later) == len(left) {
			return s.noPlace(refused, destinations)
		}
		left = later
	}
	for _, pod := range placeholders {
		to := choose(pod)
		if to == nil {
			return why.Because(why.NoPlaceForPod, "it holds room for %s, which fits on no other node", pod.Source.Key()).
				WithFix("that is a placeholder of a CapacityBuffer, a ProvisioningRequest or a pod to come; ask for less room, or add a node that can take it")
		}
		s.snapshot.Place(pod, to)
	}
	return nil
}

// RelocateAsPlanned is Relocate for a deletion that has begun. First fit in another order can miss the packing that the plan
// has found, and the node would then be tainted and untainted for ever. planned has a node's name for each pod.
func (s *Simulator) RelocateAsPlanned(node *clusterstate.Node, pods []*cluster.Pod, planned map[types.UID]string) *why.Reason {
	destinations, savepoint := s.Destinations(), s.snapshot.Savepoint()
	if s.Relocate(node, pods, destinations) == nil {
		return nil
	}
	s.snapshot.Rollback(savepoint)
	return s.RelocateWith(node, pods, destinations, func(pod *fit.Pod) *fit.Node {
		if to := s.snapshot.Node(planned[pod.Source.UID]); slices.Contains(destinations.Nodes(), to) && s.snapshot.Check(pod, to) == nil {
			return to
		}
		return s.snapshot.FirstFit(pod, destinations)
	})
}

// LargestFirst returns the pods in the order in which Relocate places them.
func LargestFirst(pods []*cluster.Pod) []*cluster.Pod {
	return slices.SortedStableFunc(slices.Values(pods), func(a, b *cluster.Pod) int {
		return cmp.Or(cmp.Compare(b.Shape.MilliCPU, a.Shape.MilliCPU), cmp.Compare(b.Shape.Memory, a.Shape.Memory))
	})
}

// noPlace names the obstacle on the node that comes closest to taking the pod.
func (s *Simulator) noPlace(pod *fit.Pod, destinations *fit.NodeList) *why.Reason {
	nearest, obstacle := s.snapshot.NearestMiss(pod, destinations)
	if obstacle == nil {
		return why.Because(why.NoPlaceForPod, "pod %s fits on no other node: none has room", pod.Source.Key()).WithFix("add a node that can take it")
	}
	reason := why.Because(why.NoPlaceForPod, "pod %s fits on no other node: %s", pod.Source.Key(), obstacle)
	reason.Detail = s.snapshot.Facts(pod, nearest)
	return reason.WithFix("%s", obstacle.FixAmongExisting())
}

// Destinations returns all nodes that can take evicted pods, best first.
func (s *Simulator) Destinations() *fit.NodeList {
	var nodes fit.NodeList
	for _, node := range s.state.NodesByPreference() {
		if IsDestination(node) {
			nodes.Add(node.Fit)
		}
	}
	return &nodes
}

// ReserveOngoing keeps room and disruptions for the pods of nodes that are already being drained, all
// but those named. They trigger no scale-up: a drain whose pods do not fit is aborted instead.
func (s *Simulator) ReserveOngoing(journal *journal.Journal, except ...string) {
	var destinations *fit.NodeList
	for _, node := range s.state.Nodes {
		if !node.ToBeDeleted || slices.Contains(except, node.Object.Name) {
			continue
		}
		journal.Guard("node", node.Object.Name, func() {
			found, _ := s.Classify(node.Fit.BoundPods())
			if len(found.Evict) == 0 {
				return
			}
			if destinations == nil {
				destinations = s.Destinations()
			}
			s.draining[node] = true
			s.SpendBudgets(found.Evict)
			_ = s.Relocate(node, found.Move, destinations)
		})
	}
}

// IsDestination reports whether evicted pods can be counted on to land on the node, and to stay. AKS
// needs the room of a pool that it is upgrading.
func IsDestination(node *clusterstate.Node) bool {
	return node.Schedulable() && node.Fit.Object == node.Object && (node.Group == nil || node.Group.Busy == "")
}
