package workloadbackoff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// use is what has become of a new node that could have run a pod.
type use int

const (
	empty use = iota
	// planned is a node that this decision expects pods on.
	planned
	// taken is one that has gone to the pod's replicas, or to other pods that were waiting too.
	taken
)

// whyUnused says what keeps the pod off the node, unless that is nothing that the next node would
// repeat, or else who has the node.
func (t *Tracker) whyUnused(g *placement.NodeGroup, node *clusterstate.Node, pod *demand.Pod) (cause string, u use) {
	// A young node stands in the snapshot as it is going to be, which gives it the benefit of the doubt.
	savepoint, inOtherZone := t.placement.Snapshot.Savepoint(), t.inOtherZone(g, node, pod)
	var newcomer *fit.Pod
	for _, other := range t.placement.Snapshot.RemovePods(node.Fit, node.Fit.Object) {
		switch source := other.Source; {
		case source.BelongsToNode():
			t.placement.Snapshot.Restore(other, node.Fit)
		case source.Spec.NodeName == "":
			// Another workload's pods may never come, and would then excuse one such node after another.
			if !inOtherZone || demand.WorkloadOf(source) == pod.Workload {
				u = max(u, planned)
			}
		case demand.WorkloadOf(source) == pod.Workload, source.CreationTimestamp.Time.Before(node.Arrived):
			u = taken
		default:
			newcomer = other
		}
	}
	alone := t.placement.Snapshot.CheckAlone(pod.Pod, node.Fit)
	rejected := cmp.Or(alone, t.placement.Snapshot.Check(pod.Pod, node.Fit))
	if alone != nil {
		cause = describe(g, node, pod.Source, alone)
	}
	t.placement.Snapshot.Rollback(savepoint)

	switch {
	case alone != nil && !alone.ByLocalStorage():
		return cause, empty
	case u != empty:
		// Taking their pods off the node has not given back the space of their volumes.
		return "", u
	case alone != nil && (g.LocalStorage.OneNodeAtATime(pod.LocalVolumes) || !t.fitsNewNode(pod, g.Zone(cluster.ZoneOf(node.Object)))):
		// Local storage has learned from this node, and has its own way of trying again.
		return "", empty
	case rejected == nil && newcomer != nil:
		return fmt.Sprintf("pods that were created after the node, such as %s, have taken its room", newcomer.Source.Key()), empty
	case rejected != nil && t.fitsAnyZone(pod, g):
		return rejected.String(), empty
	}
	return "", empty
}

// describe says how the node, which holds only its own pods, differs from what the pod needs.
func describe(g *placement.NodeGroup, node *clusterstate.Node, pod *cluster.Pod, rejected *fit.FilterStatus) string {
	parts := lo.Map(g.Template.Differences(node.Fit.Object, pod), func(d checkpoint.Difference, _ int) string { return g.Template.Describe(d, node.Object) })
	if len(parts) > 0 {
		return strings.Join(parts, "; ")
	}
	for _, name := range slices.Sorted(maps.Keys(pod.Shape.Requests)) {
		free := node.Object.Status.Allocatable[name].DeepCopy()
		for own := range node.Fit.Pods {
			free.Sub(own.Source.Shape.Requests[name])
		}
		if asked := pod.Shape.Requests[name]; free.Cmp(asked) < 0 {
			parts = append(parts, fmt.Sprintf("its DaemonSet and static pods leave %s %s, and the pod asks for %s", &free, name, &asked))
		}
	}
	return cmp.Or(strings.Join(parts, "; "), rejected.String())
}

func (t *Tracker) fitsNewNode(pod *demand.Pod, zone *placement.Zone) bool {
	return t.placement.CheckNewNode(pod.Pod, zone) == nil
}

func (t *Tracker) fitsAnyZone(pod *demand.Pod, g *placement.NodeGroup) bool {
	return slices.ContainsFunc(g.Zones, func(zone *placement.Zone) bool { return t.fitsNewNode(pod, zone) })
}

// inOtherZone reports whether the pod needs a zone of the node group that Azure did not pick for the
// node. A capacity change cannot ask for one.
func (t *Tracker) inOtherZone(g *placement.NodeGroup, node *clusterstate.Node, pod *demand.Pod) bool {
	return !t.fitsNewNode(pod, g.Zone(cluster.ZoneOf(node.Object))) && t.fitsAnyZone(pod, g)
}

// correctTemplate teaches the node group what the unused node has in common with all that have come.
func (t *Tracker) correctTemplate(a *checkpoint.Attempt, g *placement.NodeGroup, unused *clusterstate.Node, arrived []*clusterstate.Node, pod *demand.Pod) {
	saved := &t.saved.NodeGroup(g.ID).Template
	for _, difference := range g.Template.Differences(unused.Fit.Object, pod.Source) {
		if !slices.ContainsFunc(arrived, func(node *clusterstate.Node) bool {
			labels, taints := cluster.ManualEdits(node.Object)
			return !template.ShownBy(difference, node.Object) || taints && difference.Taint != nil || slices.Contains(labels, difference.Label)
		}) {
			saved.Corrections = append(saved.Corrections, checkpoint.Correction{Difference: difference, After: a.After, Until: a.Until})
		}
	}
	// This plan still has the old template, so it must not be given again.
	t.state.Clock.DecideAgainAt(t.state.Clock.Now.Add(time.Second))
}
