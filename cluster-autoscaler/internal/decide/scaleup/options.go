package scaleup

import (
	"slices"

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
		if g.estimateKey = (estimateKey{}); len(g.equivalenceGroups) > 0 {
			failed := lo.Ternary(g.Unstable != nil, s.placement.State.Clock.Now, g.Backoff.LastFailure)
			options = append(options, &expander.Option{NodeGroup: g.ID, LastFailure: failed, Price: g.price(), Random: s.random.Uint64()})
		}
	}
	return options
}

// usable returns the options that can still add a node for a pod.
func (s *solver) usable(options []*expander.Option) []*expander.Option {
	hasPodsLeft := map[*nodeGroup]bool{}
	return lo.Filter(options, func(o *expander.Option, _ int) bool {
		g := s.byID[o.NodeGroup]
		if s.headroom(g) == 0 {
			return false
		}
		if !lo.HasKey(hasPodsLeft, g.like) {
			hasPodsLeft[g.like] = g.hasPodsLeft()
		}
		return hasPodsLeft[g.like]
	})
}

// chooseAndPack lets the expanders choose one of the options, gives it all the pods that it can take, and
// repeats that for the pods that are left.
func (s *solver) chooseAndPack(options []*expander.Option) {
	for {
		if options = s.usable(options); len(options) > 0 && s.isOutOfTime() {
			return
		}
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
		best := s.byID[chosen.NodeGroup]
		var preferred []*nodeGroup
		if slices.ContainsFunc(best.equivalenceGroups, func(eq *equivalenceGroup) bool { return len(eq.keys) > 0 }) {
			preferred = lo.Map(s.expanders.ByPreference(narrowed), func(o *expander.Option, _ int) *nodeGroup { return s.byID[o.NodeGroup] })
		}
		if !s.pack(best, preferred) {
			// The estimate was another group's, or older than a placement that rules it out.
			chosen.Estimate, best.shortlistedFor = expander.Estimate{}, sampleKey{}
			if best.blocked != nil {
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
		s.outOfTime = s.outOfTime || k.cutShort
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
