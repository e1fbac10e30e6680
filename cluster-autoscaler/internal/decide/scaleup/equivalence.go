package scaleup

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/workloadbackoff"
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
	// resources are those that the pods request, sorted.
	resources []corev1.ResourceName

	// suits holds the zones whose template node can hold one pod. unsuited says why not, for
	// each node group that has none.
	suits    map[*placement.Zone]bool
	unsuited map[*nodeGroup]*why.Reason
	// deviceShares is how much of a node group's devices one pod takes. unproven says why a node group may add only one
	// node for them.
	deviceShares map[*nodeGroup]float64
	unproven     map[*nodeGroup]*why.Reason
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
				suits: map[*placement.Zone]bool{}, unsuited: map[*nodeGroup]*why.Reason{},
			}
			if pod.Devices != nil {
				eq.deviceShares, eq.unproven = map[*nodeGroup]float64{}, map[*nodeGroup]*why.Reason{}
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

// matchNodeGroups tries one pod of each equivalence group on each template node. Node groups that
// cannot scale up are tried too, so that the explanation can say which of them would have helped.
func (s *solver) matchNodeGroups(attempts *workloadbackoff.Tracker) {
	reasons := map[string]*why.Reason{}
	for _, g := range s.nodeGroups {
		if !g.usable {
			continue
		}
		s.guardNodeGroup(g, func() {
			for _, zone := range g.Zones {
				savepoint := s.snapshot.Savepoint()
				node := s.placement.Simulate(zone)
				for _, eq := range s.equivalenceGroups {
					s.guardPods(eq, func() { s.matchZone(eq, g, zone, node, reasons) })
				}
				s.snapshot.Rollback(savepoint)
			}
			for _, eq := range s.equivalenceGroups {
				suits := slices.ContainsFunc(g.Zones, func(zone *placement.Zone) bool { return eq.suits[zone] })
				backoff := lo.FromPtr(eq.Restrictions).BackedOff[g.ID]
				if backoff == nil && suits {
					backoff = attempts.CheckZones(g.NodeGroup, eq.pods[0].Workload, eq.suits)
				}
				if backoff != nil {
					eq.unsuited[g] = backoff
					maps.DeleteFunc(eq.suits, func(zone *placement.Zone, _ bool) bool { return zone.Group == g.NodeGroup })
				} else if suits {
					delete(eq.unsuited, g)
					g.equivalenceGroups = append(g.equivalenceGroups, eq)
				}
			}
			g.sortForBinpacking()
		})
	}
}

func (s *solver) matchZone(eq *equivalenceGroup, g *nodeGroup, zone *placement.Zone, node *fit.Node, reasons map[string]*why.Reason) {
	pod := eq.pods[0].Pod
	rejected := s.snapshot.CheckAlone(pod, node)
	var reason *why.Reason
	if rejected == nil || rejected.ByLocalStorage() {
		reason = s.snapshot.Storage().CheckTemplate(pod.LocalVolumes, g.LocalStorage, node.Object, len(g.UpcomingZones) > 0)
	}
	if reason == nil && rejected != nil {
		text := rejected.String() + rejected.Fix()
		if reasons[text] == nil {
			reasons[text] = reasonOf(rejected)
		}
		reason = reasons[text]
	}
	if reason == nil && pod.Devices != nil {
		reason = s.matchDevices(eq, g, node)
	}
	if reason == nil {
		eq.suits[zone] = true
	} else if eq.unsuited[g] == nil {
		eq.unsuited[g] = reason
	}
}

// matchDevices says why the devices that the template node promises the pods cannot be counted on, or returns nil.
func (s *solver) matchDevices(eq *equivalenceGroup, g *nodeGroup, node *fit.Node) *why.Reason {
	var drivers []string
	drivers, eq.deviceShares[g] = s.snapshot.Devices().Needs(eq.pods[0].Devices, node.Object)
	for _, driver := range drivers {
		if reason := g.UnpublishedDrivers[driver]; reason != nil && reason.Until.IsZero() {
			eq.unproven[g] = reason
		} else if reason != nil {
			return reason
		}
	}
	return nil
}

func reasonOf(rejected *fit.FilterStatus) *why.Reason {
	return &why.Reason{Code: cmp.Or(lo.FromPtr(rejected.Explained).Code, rejected.Plugin), Message: rejected.String(), Fix: rejected.Fix()}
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
