package scaleup

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
)

// equivalenceGroup is the equivalent pods that need new nodes, oldest first.
type equivalenceGroup struct {
	demand.EquivalenceKey
	id   int
	pods []*demand.Pod
	// next is the first pod that has not been placed.
	next int
	// keys are the node labels, such as the zone, that the pods' constraints compare.
	keys []string
	// domainKeys are those too, with the hostname and the keys of other pods' rules that select these.
	domainKeys []string
	// resources are those that the pods request, sorted.
	resources []corev1.ResourceName

	*match
	// skipped is set after a panic.
	skipped *why.Reason
	// held is set while other pods go first.
	held bool
}

func (eq *equivalenceGroup) done() bool {
	return eq.next == len(eq.pods) || eq.skipped != nil || eq.held
}
func (eq *equivalenceGroup) priority() int32   { return eq.pods[0].Source.Priority() }
func (eq *equivalenceGroup) oldest() time.Time { return eq.pods[0].Source.CreationTimestamp.Time }

func groupByEquivalence(pods []*demand.Pod) (groups []*equivalenceGroup) {
	byKey := map[demand.EquivalenceKey]*equivalenceGroup{}
	for _, pod := range pods {
		eq := byKey[pod.EquivalenceKey()]
		if eq == nil {
			eq = &equivalenceGroup{
				EquivalenceKey: pod.EquivalenceKey(), id: len(groups), keys: pod.Class.TopologyKeys(), resources: slices.Sorted(maps.Keys(pod.Source.Shape.Requests)),
				match: &match{},
			}
			byKey[eq.EquivalenceKey], groups = eq, append(groups, eq)
		}
		eq.pods = append(eq.pods, pod)
	}
	for _, eq := range groups {
		slices.SortStableFunc(eq.pods, func(x, y *demand.Pod) int { return x.Source.CreationTimestamp.Compare(y.Source.CreationTimestamp.Time) })
	}
	return groups
}

// sortForBinpacking puts large pods first, which packs best. Before them go pods that need a node
// each, whose nodes the others then fill, and pods that follow others go last.
func (g *nodeGroup) sortForBinpacking() {
	allocatable := g.Zones[0].Template.Status.Allocatable
	sizes := make(map[*equivalenceGroup]float64, len(g.equivalenceGroups))
	for _, eq := range g.equivalenceGroups {
		size := g.LocalStorage.Share(eq.pods[0].LocalVolumes) + eq.deviceShares[g]
		requests := eq.pods[0].Source.Shape.Requests
		for _, name := range eq.resources {
			if amount, all := requests[name], allocatable[name]; !all.IsZero() && name != corev1.ResourcePods {
				size += amount.AsApproximateFloat64() / all.AsApproximateFloat64()
			}
		}
		if eq.Class.HasPodAffinity() {
			size -= 100
		} else if eq.Class.NeedsOwnNode() {
			size += 100
		}
		sizes[eq] = size
	}
	slices.SortStableFunc(g.equivalenceGroups, func(x, y *equivalenceGroup) int { return cmp.Compare(sizes[y], sizes[x]) })
}
