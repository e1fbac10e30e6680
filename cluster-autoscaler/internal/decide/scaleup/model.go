package scaleup

import (
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/decide/binpack"
	"tideline.internal/cluster-autoscaler/internal/decide/expander"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/quota"
)

// model is the pods and the node groups as numbers. It only proposes: the scheduler's plugins check every pod.
type model struct {
	problem binpack.Problem
	// classes and groups stand behind the problem's classes and types.
	classes []class
	groups  []*nodeGroup
	// similar caches, by type, those that it is balanced with.
	similar map[int][]int
}

// class is pods of one equivalence group. Those that depend on the zone have a class for each.
type class struct {
	eq *equivalenceGroup
	domain
}

// domain is how many pods go to the nodes that their constraints cannot tell from those of the zone.
type domain struct {
	zone *placement.Zone
	pods int
}

// The resources of the model. The last two each stand for several, which can only make a node seem fuller.
const (
	cpuShare = iota
	memoryShare
	podsShare
	ephemeralStorageShare
	devicesShare
	localStorageShare
)

var shareOf = map[corev1.ResourceName]int{
	corev1.ResourceCPU: cpuShare, corev1.ResourceMemory: memoryShare, corev1.ResourcePods: podsShare, corev1.ResourceEphemeralStorage: ephemeralStorageShare,
}

func (s *solver) newModel(options []*expander.Option, domains map[*equivalenceGroup][]domain) *model {
	m := &model{similar: map[int][]int{}, problem: binpack.Problem{Steps: s.searchSteps}}
	var milliCPU, memory float64
	for _, eq := range s.equivalenceGroups {
		if eq.done() {
			continue
		}
		left, shape := len(eq.pods)-eq.next, eq.pods[0].Source.Shape
		milliCPU, memory = milliCPU+float64(left)*float64(shape.MilliCPU), memory+float64(left)*float64(shape.Memory)
		for _, d := range lo.Ternary(len(eq.keys) > 0, domains[eq], []domain{{pods: left}}) {
			m.classes, m.problem.Pods = append(m.classes, class{eq, d}), append(m.problem.Pods, d.pods)
		}
	}
	limits := map[quota.Limit]int{}
	options = slices.SortedFunc(slices.Values(options), func(a, b *expander.Option) int { return strings.Compare(a.NodeGroup, b.NodeGroup) })
	for i, o := range options {
		g := s.byID[o.NodeGroup]
		capacity := g.Zones[0].Template.Status.Capacity
		ties := s.expanders.Ties(o, float64(capacity.Cpu().MilliValue())/max(milliCPU, 1)+float64(capacity.Memory().Value())/max(memory, 1))
		// After the expanders, fewer nodes win, and then the earlier name.
		t := binpack.NodeType{Price: int64(o.Price), Ties: append(ties, 1, float64(i)), Needs: make([]binpack.Shares, len(m.classes)), Most: make([]int, len(m.classes))}
		s.guardNodeGroup(g, func() { s.describe(&t, g, m.classes) })

		t.Uses, m.problem.Limits = append(t.Uses, binpack.Use{Limit: len(m.problem.Limits), Amount: 1}), append(m.problem.Limits, int64(s.headroom(g)))
		s.sharedBounds(g, func(bound quota.Bound) {
			if !lo.HasKey(limits, bound.Limit) {
				limits[bound.Limit], m.problem.Limits = len(m.problem.Limits), append(m.problem.Limits, bound.Left)
			}
			t.Uses = append(t.Uses, binpack.Use{Limit: limits[bound.Limit], Amount: bound.PerNode})
		})
		m.groups, m.problem.Types = append(m.groups, g), append(m.problem.Types, t)
	}
	return m
}

// describe fills in what each class takes of one of the node group's nodes.
func (s *solver) describe(t *binpack.NodeType, g *nodeGroup, classes []class) {
	zone, free := g.Zones[0], map[corev1.ResourceName]float64{}
	for name := range zone.Template.Status.Allocatable {
		free[name] = amount(zone.Template.Status.Allocatable, name) - overhead(zone, name)
	}
	for i, c := range classes {
		if !c.mayGoTo(g) {
			continue
		}
		pod, needs := c.eq.pods[0], &t.Needs[i]
		needs[podsShare] = 1 / max(amount(zone.Template.Status.Allocatable, corev1.ResourcePods)-float64(len(zone.DaemonSetPods)), 1)
		needs[devicesShare], needs[localStorageShare] = min(c.eq.deviceShares[g], 1), min(g.LocalStorage.Share(pod.LocalVolumes), 1)
		for _, request := range c.eq.requests {
			name := request.Resource
			// A resource that the node lacks comes through DRA, or is one that the scheduler ignores.
			if share := lo.ValueOr(shareOf, name, devicesShare); free[name] > 0 {
				needs[share] = max(needs[share], min(amount(pod.Source.Shape.Requests, name)/free[name], 1))
			}
		}
		t.Most[i] = s.mostPerNode(c, zone)
	}
}

// mayGoTo leaves out the node groups that may add only one node for the pods, or a node in a zone that is of no use to them.
func (c class) mayGoTo(g *nodeGroup) bool {
	eq := c.eq
	return lo.EveryBy(g.Zones, func(zone *placement.Zone) bool {
		return eq.suits[zone] && (c.zone == nil || eq.sameDomain(zone, c.zone))
	}) &&
		eq.unproven[g] == nil && lo.FromPtr(eq.Restrictions).OneNodeAtATime[g.ID] == nil && !g.LocalStorage.OneNodeAtATime(eq.pods[0].LocalVolumes)
}

// mostPerNode asks the scheduler how many of the pods one node takes, if anything but their requests can limit that.
func (s *solver) mostPerNode(c class, zone *placement.Zone) (most int) {
	eq, pod := c.eq, c.eq.pods[0]
	hasHostPort := func(container corev1.Container) bool { return len(container.Ports) > 0 }
	switch spec := &pod.Source.Spec; {
	case eq.Class.NeedsOwnNode():
		return 1
	case len(eq.keys) > 0, !eq.Class.DependsOnOtherPods() && pod.Devices == nil && !fit.HasClaims(&pod.Source.Pod) &&
		!slices.ContainsFunc(slices.Concat(spec.Containers, spec.InitContainers), hasHostPort):
		return math.MaxInt32
	}
	s.inexact = true
	defer s.snapshot.Rollback(s.snapshot.Savepoint())
	node := s.placement.Simulate(zone)
	for _, next := range eq.pods[eq.next:] {
		if s.snapshot.Check(next.Pod, node) != nil {
			return most
		}
		s.snapshot.Place(next.Pod, node)
		most++
	}
	return math.MaxInt32
}
