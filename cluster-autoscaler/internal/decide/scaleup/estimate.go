package scaleup

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"unique"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"tideline.internal/cluster-autoscaler/internal/decide/expander"
)

// assignEquivalenceGroups tells each node group which pods it can take, and which other node group has the same estimates.
func (s *solver) assignEquivalenceGroups() {
	matches := lo.Uniq(lo.Map(s.equivalenceGroups, func(eq *equivalenceGroup, _ int) *match { return eq.match }))
	domainKeys := sets.List(sets.New(lo.FlatMap(s.equivalenceGroups, func(eq *equivalenceGroup, _ int) []string { return eq.domainKeys })...))
	restricted := slices.ContainsFunc(s.equivalenceGroups, func(eq *equivalenceGroup) bool { return eq.Restrictions != nil || len(eq.unproven) > 0 })
	first := map[string]*nodeGroup{}
	for _, g := range s.nodeGroups {
		if !g.usable {
			continue
		}
		s.guardNodeGroup(g, func() {
			key := []byte(g.describeNodes())
			for _, zone := range g.Zones {
				key = fmt.Appendln(key, lo.PickByKeys(zone.Template.Labels, domainKeys))
				for _, m := range matches {
					key = append(key, lo.Ternary[byte](m.suits[zone], 'y', 'n'))
				}
			}
			if restricted && s.isRestricted(g) {
				key = append(key, g.ID...)
			}
			if g.like = first[string(key)]; g.like != nil {
				g.equivalenceGroups = g.like.equivalenceGroups
				return
			}
			g.equivalenceGroups = lo.Filter(s.equivalenceGroups, func(eq *equivalenceGroup, _ int) bool { return eq.suitsAnyZone(g) })
			g.sortForBinpacking()
			g.like, first[string(key)] = g, g
		})
	}
}

// isRestricted reports whether the node group may add only one node for some pods.
func (s *solver) isRestricted(g *nodeGroup) bool {
	return slices.ContainsFunc(s.equivalenceGroups, func(eq *equivalenceGroup) bool {
		return eq.unproven[g] != nil || eq.Restrictions != nil && eq.Restrictions.OneNodeAtATime[g.ID] != nil
	})
}

// estimateKey names all that a node group's estimate depends on.
type estimateKey struct {
	like     *nodeGroup
	progress unique.Handle[string]
	headroom int
}

// estimateKeyOf returns the key of a node group with unlimited headroom, which is how many pods it has left.
func (s *solver) estimateKeyOf(g *nodeGroup) estimateKey {
	var progress []byte
	pods := 0
	for _, eq := range g.equivalenceGroups {
		if eq.done() {
			continue
		}
		pods += len(eq.pods) - eq.next
		progress = binary.AppendUvarint(binary.AppendUvarint(progress, uint64(eq.id)), uint64(eq.next))
		if eq.Class.DependsOnOtherPods() {
			progress = binary.AppendUvarint(progress, uint64(len(s.placed)))
		}
		if eq.Restrictions != nil || eq.unproven[g] != nil {
			progress = strconv.AppendBool(progress, s.awaitsSingleNode(eq, g) != nil)
		}
	}
	return estimateKey{g.like, unique.Make(string(progress)), pods}
}

// estimateAll brings the options up to date. Once time is up and one takes a pod, it leaves out those that would take more.
func (s *solver) estimateAll(options []*expander.Option) {
	unlimited, estimates, anyTakesPods := map[*nodeGroup]estimateKey{}, map[estimateKey]expander.Estimate{}, false
	for _, o := range options {
		g := s.byID[o.NodeGroup]
		s.guardNodeGroup(g, func() {
			if !lo.HasKey(unlimited, g.like) {
				unlimited[g.like] = s.estimateKeyOf(g)
			}
			key := unlimited[g.like]
			if key.headroom = min(key.headroom, s.headroom(g)); key == g.estimateKey {
				return
			}
			g.estimateKey, o.Estimate = estimateKey{}, expander.Estimate{}
			if !lo.HasKey(estimates, key) {
				if anyTakesPods && s.placement.TimeLimit.Reached() {
					return
				}
				estimates[key] = s.estimate(g)
			}
			g.estimateKey, o.Estimate = key, estimates[key]
		})
		anyTakesPods = anyTakesPods || o.Pods > 0
	}
}

// estimate packs the pods onto new nodes of the node group alone, and takes that back.
func (s *solver) estimate(g *nodeGroup) expander.Estimate {
	before := s.savepoint()
	defer s.rollback(before)
	s.newPacker([]*nodeGroup{g}, nil).pack(g.equivalenceGroups)
	e := expander.Estimate{Nodes: len(s.newNodes) - before.newNodes, Pods: len(s.placed) - before.placed, PodPriority: math.MinInt32, PodCreated: s.placement.State.Clock.Now}
	var milliCPU, memory float64
	for _, placed := range s.placed[before.placed:] {
		milliCPU, memory = milliCPU+float64(placed.pod.Source.Shape.MilliCPU), memory+float64(placed.pod.Source.Shape.Memory)
		e.PodPriority = max(e.PodPriority, placed.pod.Source.Priority())
		e.PodCreated = lo.Earliest(e.PodCreated, placed.of.oldest())
		if s.expanders.UsesServer() {
			e.Taken = append(e.Taken, placed.pod.Source)
		}
	}
	if capacity, nodes := g.Zones[0].Template.Status.Capacity, float64(e.Nodes); nodes > 0 {
		e.Waste = 2 - milliCPU/(nodes*float64(max(capacity.Cpu().MilliValue(), 1))) - memory/(nodes*float64(max(capacity.Memory().Value(), 1)))
	}
	return e
}

// describeNodes is equal for node groups whose new nodes hold equally much.
func (g *nodeGroup) describeNodes() string {
	if g.nodeKey != "" {
		return g.nodeKey
	}
	status := g.Zones[0].Template.Status
	text := fmt.Append(nil, g.LocalStorage, g.Template.Drivers.Spec.String(), g.Template.Devices.Signature(), status.Capacity.Cpu(), status.Capacity.Memory())
	for _, name := range slices.Sorted(maps.Keys(status.Allocatable)) {
		text = fmt.Append(text, name, status.Allocatable.Name(name, "").MilliValue())
	}
	for _, pod := range g.Zones[0].DaemonSetPods {
		text = append(append(text, pod.Source.Shape.ID...), pod.Devices.Signature()...)
	}
	g.nodeKey = string(text)
	return g.nodeKey
}
