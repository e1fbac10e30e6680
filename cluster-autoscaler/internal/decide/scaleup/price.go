package scaleup

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/expander"
)

// chooseByPrice buys the cheapest mix. The search for that works on a model of the pods, and knows no priorities. Where that
// may matter, other ways are tried too, and the one wins that serves the most important pods, and then costs least.
func (s *solver) chooseByPrice() {
	start, options := s.savepoint(), s.options()
	ways := []func(){func() { s.packTiers(options) }}
	s.inexact = false
	ways[0]()
	best := s.result(start)
	stranded := slices.ContainsFunc(options, func(o *expander.Option) bool { return s.byID[o.NodeGroup].hasPodsLeft() })
	if s.refused || !stranded && !s.inexact || s.isOutOfTime() {
		return
	}
	if stranded && len(best.served) > 1 {
		ways = append(ways, func() { s.packByPriority(options) })
	}
	// The gRPC expander would be asked once for each way.
	if !s.expanders.UsesServer() {
		ways = append(ways, func() { s.chooseAndPack(options) })
	}
	winner := 0
	for i := 1; i < len(ways); i++ {
		s.restart(start)
		ways[i]()
		if result := s.result(start); result.compare(best) < 0 {
			best, winner = result, i
		}
	}
	if winner < len(ways)-1 {
		s.restart(start)
		ways[winner]()
	}
}

// restart takes back all since the savepoint, and what was concluded from it.
func (s *solver) restart(from savepoint) {
	s.rollback(from)
	s.outOfTime = false
	for _, g := range s.nodeGroups {
		g.capped, g.estimateKey = false, estimateKey{}
	}
}

// result is what one way of choosing has come to.
type result struct {
	// served counts the placed pods of each priority, highest first.
	served []int
	// byTier is the price of the new nodes in each tier of the earlier expanders, worst first. A node without one counts as dearest.
	byTier []cloud.Money
}

func (r result) compare(other result) int {
	return cmp.Or(slices.Compare(other.served, r.served), slices.Compare(r.byTier, other.byTier))
}

func (s *solver) result(since savepoint) result {
	priorities := s.priorities()
	r := result{served: make([]int, len(priorities)), byTier: make([]cloud.Money, s.tiers+1)}
	for _, eq := range s.equivalenceGroups {
		r.served[slices.Index(priorities, eq.priority)] += eq.next
	}
	for _, node := range s.newNodes[since.newNodes:] {
		r.byTier[s.tiers-node.group.tier] += cmp.Or(node.group.price(), cloud.MoneyOf(cloud.MaxPrice))
	}
	return r
}

// priorities returns those of the pods, highest first.
func (s *solver) priorities() []int32 {
	priorities := lo.Uniq(lo.Map(s.equivalenceGroups, func(eq *equivalenceGroup, _ int) int32 { return eq.priority }))
	return slices.SortedFunc(slices.Values(priorities), func(a, b int32) int { return cmp.Compare(b, a) })
}

// packByPriority lets the more important pods have the limits first.
func (s *solver) packByPriority(options []*expander.Option) {
	start := s.savepoint()
	for _, priority := range s.priorities() {
		s.only(func(eq *equivalenceGroup) bool { return eq.priority >= priority }, func() {
			s.offerNewNodes(start)
			s.packTiers(options)
		})
	}
}

// only does the work as if there were no other pods.
func (s *solver) only(wanted func(*equivalenceGroup) bool, work func()) {
	others := lo.Filter(s.equivalenceGroups, func(eq *equivalenceGroup, _ int) bool { return !eq.held && !wanted(eq) })
	for _, eq := range others {
		eq.held = true
	}
	work()
	for _, eq := range others {
		eq.held = false
	}
}

// packTiers gives each tier of the earlier expanders all the pods that it can take, and the next tier the rest.
func (s *solver) packTiers(options []*expander.Option) {
	chain := s.expanders
	defer func() { s.expanders = chain }()
	for rest, number := options, 1; ; number++ {
		s.expanders = chain
		tier := s.bestTier(s.usable(rest))
		if len(tier) == 0 {
			break
		}
		if chain.AsksServerFirst() {
			s.expanders = chain.WithoutServer()
		}
		if s.tiers < number {
			s.tiers = number
			for _, o := range rest {
				s.byID[o.NodeGroup].tier = number
			}
		}
		s.packMix(tier)
		s.chooseAndPack(tier)
		rest = lo.Without(rest, tier...)
	}
	// A spread may allow more pods, now that other tiers have nodes in other zones.
	if !s.refused && s.tiers > 1 {
		s.chooseAndPack(options)
	}
}

// bestTier returns none if no option takes a pod, or if the gRPC expander refuses them all.
func (s *solver) bestTier(options []*expander.Option) []*expander.Option {
	if !s.expanders.TierNeedsEstimates() {
		oldest := map[*nodeGroup]*equivalenceGroup{}
		for _, o := range options {
			g := s.byID[o.NodeGroup]
			if oldest[g.like] == nil {
				oldest[g.like] = lo.MinBy(g.equivalenceGroups, func(a, b *equivalenceGroup) bool { return a.oldest.Before(b.oldest) })
			}
			g.estimateKey, o.Estimate = estimateKey{}, expander.Estimate{PodCreated: oldest[g.like].oldest}
		}
	} else {
		s.estimateAll(options)
		s.expanders.Rank(options)
		options = slices.DeleteFunc(options, func(o *expander.Option) bool { return o.Pods == 0 })
	}
	if len(options) > 0 && s.expanders.AsksServerFirst() {
		options = s.expanders.Narrow(options, s.server, s.expanderRequest)
		s.refused = len(options) == 0
	}
	if len(options) == 0 {
		return nil
	}
	return s.expanders.BestTier(options)
}
