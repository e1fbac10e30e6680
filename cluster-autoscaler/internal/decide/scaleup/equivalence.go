package scaleup

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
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
	// These are the oldest pod's. Each estimate reads them, and thousands of pods would be slow to reach.
	podName          string
	requests         []cluster.Amount
	milliCPU, memory int64
	priority         int32
	oldest           time.Time
	// rank puts the pods before or after those of any size, when packing.
	rank float64

	*match
	// skipped is set after a panic.
	skipped *why.Reason
	// held is set while other pods go first.
	held bool
}

func (eq *equivalenceGroup) done() bool {
	return eq.next == len(eq.pods) || eq.skipped != nil || eq.held
}

func groupByEquivalence(pods []*demand.Pod) (groups []*equivalenceGroup) {
	byKey, noMatch := map[demand.EquivalenceKey]*equivalenceGroup{}, &match{}
	for _, pod := range pods {
		eq := byKey[pod.EquivalenceKey()]
		if eq == nil {
			eq = &equivalenceGroup{EquivalenceKey: pod.EquivalenceKey(), id: len(groups), keys: pod.Class.TopologyKeys(), match: noMatch}
			byKey[eq.EquivalenceKey], groups = eq, append(groups, eq)
		}
		eq.pods = append(eq.pods, pod)
	}
	for _, eq := range groups {
		slices.SortStableFunc(eq.pods, func(x, y *demand.Pod) int { return x.Source.CreationTimestamp.Compare(y.Source.CreationTimestamp.Time) })
		first := eq.pods[0].Source
		eq.podName, eq.priority, eq.oldest = first.Name, first.Priority(), first.CreationTimestamp.Time
		eq.requests, eq.milliCPU, eq.memory = first.Shape.Amounts, first.Shape.MilliCPU, first.Shape.Memory
		if eq.Class.HasPodAffinity() {
			eq.rank = -100
		} else if eq.Class.NeedsOwnNode() {
			eq.rank = 100
		}
	}
	return groups
}

// sortForBinpacking puts large pods first, which packs best. Before them go pods that need a node
// each, whose nodes the others then fill, and pods that follow others go last.
func (g *nodeGroup) sortForBinpacking() {
	allocatable := lo.SliceToMap(cluster.AmountsOf(g.Zones[0].Template.Status.Allocatable), func(a cluster.Amount) (corev1.ResourceName, float64) {
		return a.Resource, float64(a.Value)
	})
	delete(allocatable, corev1.ResourcePods)
	sized := lo.Map(g.equivalenceGroups, func(eq *equivalenceGroup, _ int) lo.Entry[float64, *equivalenceGroup] {
		size := g.LocalStorage.Share(eq.pods[0].LocalVolumes) + eq.deviceShares[g]
		for _, r := range eq.requests {
			if all := allocatable[r.Resource]; all > 0 {
				size += float64(r.Value) / all
			}
		}
		return lo.Entry[float64, *equivalenceGroup]{Key: size + eq.rank, Value: eq}
	})
	slices.SortStableFunc(sized, func(x, y lo.Entry[float64, *equivalenceGroup]) int { return cmp.Compare(y.Key, x.Key) })
	for i := range sized {
		g.equivalenceGroups[i] = sized[i].Value
	}
}
