package scaleup

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/expander"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
)

func (s *solver) readExpanders() {
	candidates := lo.FilterMap(s.nodeGroups, func(g *nodeGroup, _ int) (string, bool) {
		return g.ID, len(g.equivalenceGroups) > 0 && s.headroom(g) > 0
	})
	s.expanders, s.proposal.PriorityNotices = expander.NewChain(s.policy.Expanders, s.placement.State.View, candidates)
}

// choose adds nodes for the pods, as the expanders say.
func (s *solver) choose() {
	if s.expanders.UsesPrice() {
		s.chooseByPrice()
	} else {
		s.chooseAndPack(s.options())
	}
}

// options returns one for each node group that suits any pod.
func (s *solver) options() (options []*expander.Option) {
	for _, g := range s.nodeGroups {
		if g.estimateKey = ""; len(g.equivalenceGroups) > 0 {
			failed := lo.Ternary(g.Unstable != nil, s.placement.State.Clock.Now, g.Backoff.LastFailure)
			options = append(options, &expander.Option{NodeGroup: g.ID, LastFailure: failed, Price: g.price(), Random: s.random.Uint64()})
		}
	}
	return options
}

// usable returns the options that can still add a node for a pod.
func (s *solver) usable(options []*expander.Option) []*expander.Option {
	return lo.Filter(options, func(o *expander.Option, _ int) bool {
		g := s.byID[o.NodeGroup]
		return s.headroom(g) > 0 && g.hasPodsLeft()
	})
}

func (s *solver) estimateAll(options []*expander.Option) {
	shared := map[string]expander.Estimate{}
	for _, o := range options {
		s.guardNodeGroup(s.byID[o.NodeGroup], func() { s.estimate(o, shared) })
	}
}

// chooseAndPack lets the expanders choose one of the options, gives it all the pods that it can take, and
// repeats that for the pods that are left.
func (s *solver) chooseAndPack(options []*expander.Option) {
	for {
		options = s.usable(options)
		// One option leaves nothing to choose, and so needs no estimate.
		if len(options) == 1 && !s.expanders.UsesServer() {
			if !s.pack(s.byID[options[0].NodeGroup], nil) {
				return
			}
			continue
		}
		s.estimateAll(options)
		s.expanders.Rank(options)
		if len(options) == 0 || options[0].Pods == 0 {
			return
		}

		narrowed := s.expanders.Narrow(options, s.server, s.expanderRequest)
		if s.refused = len(narrowed) == 0; s.refused {
			return
		}

		chosen := narrowed[0]
		preferred := lo.Map(s.expanders.ByPreference(narrowed), func(o *expander.Option, _ int) *nodeGroup { return s.byID[o.NodeGroup] })
		if best := s.byID[chosen.NodeGroup]; !s.pack(best, preferred) {
			// The estimate was another group's, or older than a placement that rules it out.
			chosen.Estimate = expander.Estimate{}
			if best.estimateKey = s.estimateKeyOf(best); best.blocked != nil {
				options = lo.Without(options, chosen)
			}
		}
	}
}

// pack gives the node group, and those like it, all the pods that it can take. It reports whether there were any.
// Pods that need another zone get their nodes from the preferred groups.
func (s *solver) pack(chosen *nodeGroup, preferred []*nodeGroup) bool {
	before, similar := s.savepoint(), s.similarTo(chosen)
	s.guardNodeGroup(chosen, func() {
		k := s.newPacker(similar, lo.Without(preferred, similar...))
		k.pack(chosen.equivalenceGroups)
		for _, g := range similar {
			g.capped = k.budget <= 0
		}
		s.fillNewNodes(before)
	})
	return len(s.placed) > before.placed
}

func (s *solver) expanderRequest(offered []*expander.Option) *plan.ExpanderRequest {
	request := &plan.ExpanderRequest{Templates: map[string]*corev1.Node{}}
	for _, o := range offered {
		request.Options = append(request.Options, plan.ExpanderOption{NodeGroup: o.NodeGroup, Nodes: o.Nodes, Pods: o.Taken})
	}
	for _, g := range s.nodeGroups {
		if g.Template != nil {
			request.Templates[g.ID] = template.Named(g.Template.Nodes[0], g.ID)
		}
	}
	return request
}

// estimateKeyOf names all that a node group's estimate depends on, besides what its nodes look like.
func (s *solver) estimateKeyOf(g *nodeGroup) string {
	var key []byte
	pods := 0
	for _, eq := range g.equivalenceGroups {
		if eq.done() {
			continue
		}
		pods += len(eq.pods) - eq.next
		key = strconv.AppendInt(append(strconv.AppendInt(append(key, ' '), int64(eq.id), 10), ':'), int64(eq.next), 10)
		if eq.Class.DependsOnOtherPods() {
			key = strconv.AppendInt(append(key, '@'), int64(len(s.placed)), 10)
		}
		if r := eq.Restrictions; r != nil {
			key = strconv.AppendBool(strconv.AppendBool(key, r.OneNodeAtATime[g.ID] != nil), s.awaitsSingleNode(eq, g) != nil)
		}
		if eq.unproven[g] != nil {
			key = strconv.AppendBool(append(key, '?'), s.awaitsSingleNode(eq, g) != nil)
		}
		for _, zone := range g.Zones {
			key = strconv.AppendBool(key, eq.suits[zone])
			for _, label := range eq.keys {
				key = append(key, zone.Template.Labels[label]...)
			}
		}
	}
	return string(strconv.AppendInt(append(key, ' '), int64(min(s.headroom(g), pods)), 10))
}

// estimate brings an option up to date. Groups that are alike share one estimate.
func (s *solver) estimate(o *expander.Option, shared map[string]expander.Estimate) {
	g := s.byID[o.NodeGroup]
	key := s.estimateKeyOf(g)
	if key == g.estimateKey {
		return
	}
	g.estimateKey, o.Estimate = key, expander.Estimate{}
	sharedKey := g.describeNodes() + key
	if known, ok := shared[sharedKey]; ok {
		o.Estimate = known
		return
	}

	before := s.savepoint()
	k := s.newPacker([]*nodeGroup{g}, nil)
	k.pack(g.equivalenceGroups)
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
	s.rollback(before)
	// Where other pods stood in the way, a similar group in another zone may do better.
	if o.Estimate = e; !k.blocked {
		shared[sharedKey] = e
	}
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
