package scaleup

import (
	"cmp"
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
	firstWith := func(key []byte, g *nodeGroup) *nodeGroup {
		first[string(key)] = cmp.Or(first[string(key)], g)
		return first[string(key)]
	}
	for _, g := range s.nodeGroups {
		if !g.usable {
			continue
		}
		s.guardNodeGroup(g, func() {
			key := []byte(g.describeNodes())
			for _, zone := range g.Zones {
				key = append(key, ' ')
				for _, m := range matches {
					key = append(key, lo.Ternary[byte](m.suits[zone], 'y', 'n'))
				}
			}
			if restricted && s.isRestricted(g) {
				key = append(key, g.ID...)
			}
			if other := first[string(key)]; other != nil {
				g.equivalenceGroups, g.suitedPods = other.equivalenceGroups, other.suitedPods
			} else {
				g.equivalenceGroups = lo.Filter(s.equivalenceGroups, func(eq *equivalenceGroup, _ int) bool { return eq.suitsAnyZone(g) })
				g.suitedPods = lo.SumBy(g.equivalenceGroups, func(eq *equivalenceGroup) int { return len(eq.pods) })
				g.sortForBinpacking()
			}
			g.likeInAnyDomain = firstWith(key, g)
			for _, zone := range g.Zones {
				key = fmt.Appendln(key, lo.PickByKeys(zone.Template.Labels, domainKeys))
			}
			g.like = firstWith(key, g)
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
	// placed counts all pods that have been, if any of the node group's depend on others.
	placed int
	// priority is the highest of the pods that it has left.
	priority int32
}

// estimateKeyOf returns the key of a node group with unlimited headroom, which is how many pods it has left.
func (s *solver) estimateKeyOf(g *nodeGroup) estimateKey {
	var progress []byte
	key := estimateKey{like: g.like, priority: math.MinInt32}
	for _, eq := range g.equivalenceGroups {
		if eq.done() {
			continue
		}
		key.headroom, key.priority = key.headroom+len(eq.pods)-eq.next, max(key.priority, eq.priority)
		progress = binary.AppendUvarint(binary.AppendUvarint(progress, uint64(eq.id)), uint64(eq.next))
		if eq.Class.DependsOnOtherPods() {
			key.placed = len(s.placed)
		}
		if eq.Restrictions != nil || eq.unproven[g] != nil {
			progress = strconv.AppendBool(progress, s.awaitsSingleNode(eq, g) != nil)
		}
	}
	key.progress = unique.Make(string(progress))
	return key
}

// outdatedOption is an option whose estimate is to be made anew.
type outdatedOption struct {
	group *nodeGroup
	key   estimateKey
	// pods is how many the node group has left.
	pods int
}

// estimateAll brings the options up to date. Once time is up and one takes a pod, it leaves out those that would take more.
func (s *solver) estimateAll(options []*expander.Option) {
	outdated := s.clearOutdated(options)
	anyTakesPods := slices.ContainsFunc(options, func(o *expander.Option) bool { return o.Pods > 0 })
	estimates, shortlisted := map[estimateKey]expander.Estimate{}, 0
	for _, o := range s.sampleIfMany(options, outdated) {
		g, key := outdated[o].group, outdated[o].key
		if !lo.HasKey(estimates, key) {
			if o.Sampled && shortlisted == shortlistLength || anyTakesPods && s.timeLimit.Reached() {
				continue
			}
			if o.Sampled && g.shortlistedFor == s.sampleKeyOf(outdated[o]) {
				o.Sampled, anyTakesPods, shortlisted = false, true, shortlisted+1
				continue
			}
			s.guardNodeGroup(g, func() { estimates[key] = s.estimate(g) })
			if o.Sampled && estimates[key].Pods > 0 {
				g.shortlistedFor, g.shortlistedWith, shortlisted = s.sampleKeyOf(outdated[o]), estimates[key], shortlisted+1
			}
		}
		g.estimateKey, o.Estimate = key, estimates[key]
		anyTakesPods = anyTakesPods || o.Pods > 0
	}
}

func (s *solver) clearOutdated(options []*expander.Option) map[*expander.Option]outdatedOption {
	unlimited, outdated := map[*nodeGroup]estimateKey{}, map[*expander.Option]outdatedOption{}
	for _, o := range options {
		g := s.byID[o.NodeGroup]
		s.guardNodeGroup(g, func() {
			if !lo.HasKey(unlimited, g.like) {
				unlimited[g.like] = s.estimateKeyOf(g)
			}
			key := unlimited[g.like]
			pods := key.headroom
			if key.headroom = min(pods, s.headroom(g)); o.Pods == pods || o.Nodes == key.headroom {
				// No pod was waiting for others, so it matters little where those have gone since.
				g.estimateKey.placed = key.placed
			}
			if key != g.estimateKey {
				g.estimateKey, o.Estimate, outdated[o] = estimateKey{}, expander.Estimate{}, outdatedOption{g, key, pods}
			}
		})
	}
	return outdated
}

// estimate packs the pods onto new nodes of the node group alone, and takes that back.
func (s *solver) estimate(g *nodeGroup) expander.Estimate {
	before := s.savepoint()
	defer s.rollback(before)
	s.newPacker([]*nodeGroup{g}, nil).pack(g.equivalenceGroups)
	placed := s.placed[before.placed:]
	e := expander.Estimate{Nodes: len(s.newNodes) - before.newNodes, Pods: len(placed), PodPriority: math.MinInt32, PodCreated: s.placement.State.Clock.Now}
	for _, pod := range placed {
		e.PodPriority, e.PodCreated = max(e.PodPriority, pod.of.priority), lo.Earliest(e.PodCreated, pod.of.oldest)
		if s.expanders.UsesServer() {
			e.Taken = append(e.Taken, pod.pod.Source)
		}
	}
	if e.Nodes > 0 {
		e.Waste = 2 - g.usedBy(placed)/float64(e.Nodes)
	}
	return e
}

// usedBy returns how many of the node group's nodes the pods' CPU amounts to, plus how many their memory does.
func (g *nodeGroup) usedBy(pods []placedPod) float64 {
	var milliCPU, memory float64
	for _, pod := range pods {
		milliCPU, memory = milliCPU+float64(pod.of.milliCPU), memory+float64(pod.of.memory)
	}
	capacity := g.Zones[0].Template.Status.Capacity
	return milliCPU/float64(max(capacity.Cpu().MilliValue(), 1)) + memory/float64(max(capacity.Memory().Value(), 1))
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
