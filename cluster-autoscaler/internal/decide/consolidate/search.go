package consolidate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/drain"
	"tideline.internal/cluster-autoscaler/internal/decide/expander"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
)

// search looks for replacements that can all be made together: each stays in the snapshot, so no two share a node or its room.
type search struct {
	*Consolidator
	expanders expander.Chain
	// targets are the node groups that may add nodes, cheapest first.
	targets []*placement.NodeGroup
	// candidates are emptiest first, after those that were in the last plan.
	candidates []*candidate
	// trials is how many more sets of nodes may be evaluated.
	trials int

	// The rest changes as replacements are found.
	place        placer
	destinations []*fit.Node
	minima       *scaledown.Minima
	added        []*placement.Zone
	found        []*replacement
}

// maxTrials keeps a search within about a second. Each trial costs more the more nodes there are.
func maxTrials(nodes int) int { return lo.Clamp(100_000/max(nodes, 1), 40, 600) }

// findReplacements returns them in the order in which to make them. The nodes that scale-down removes play no part.
func (c *Consolidator) findReplacements(down *scaledown.Result) []*replacement {
	s := c.newSearch(down)
	start, all := c.snapshot.Savepoint(), s.destinations

	// The scheduler would spread the first node's pods over all the others, none of which could then go without moving a pod
	// twice. So packing first finds the nodes that can go together. The scheduler avoids those once they are tainted.
	s.place = (*trial).firstFit
	s.explore()
	packed := s.found
	c.snapshot.Rollback(start)

	leaving := lo.FlatMap(packed, func(r *replacement, _ int) []*candidate { return r.remove })
	s.place, s.minima, s.added, s.found = (*trial).asScheduler, c.minima, nil, nil
	s.destinations = lo.Without(all, lo.Map(leaving, func(node *candidate, _ int) *fit.Node { return node.Fit })...)
	for _, r := range packed {
		if e := s.evaluate(r.remove); e.replacement != nil {
			s.accept(e.replacement)
			continue
		}
		for _, node := range r.remove {
			s.destinations = append(s.destinations, node.Fit)
		}
	}
	if len(s.found) < len(packed) {
		s.trials = maxTrials(len(c.state.Nodes)) / 2
		s.explore()
	}
	return s.found
}

func (c *Consolidator) newSearch(down *scaledown.Result) *search {
	s := &search{Consolidator: c, trials: maxTrials(len(c.state.Nodes)), minima: c.minima}
	s.expanders, _ = expander.NewChain(c.state.Policy.ScaleUp.Expanders, c.state.View, lo.Map(c.placement.NodeGroups, func(g *placement.NodeGroup, _ int) string { return g.ID }))
	// The size of an instance mix, and so its price, is not certain.
	s.targets = lo.Filter(c.placement.NodeGroups, func(g *placement.NodeGroup, _ int) bool {
		return g.Price != nil && len(g.Zones) > 0 && cmp.Or(g.Skipped, g.Blocked, g.Unstable) == nil && g.Busy == "" && g.Declared().Largest == nil
	})
	slices.SortStableFunc(s.targets, func(a, b *placement.NodeGroup) int { return cmp.Compare(a.Price.PerHour, b.Price.PerHour) })

	// A budget that other drains have spent for now is no reason to plan nothing.
	budgets := drain.NewSimulator(c.state, c.snapshot)
	for i, node := range c.state.Nodes {
		outcome := down.Nodes[i]
		if outcome.Unneeded() || node.Fit.Object != node.Object && node.Upcoming == nil {
			continue
		}
		var found *candidate
		if node.Group != nil && !node.ToBeDeleted && lo.FromPtr(outcome.Reason).Code != why.BeingReplaced {
			var reason *why.Reason
			found, reason = c.candidateOf(node, budgets)
			if reason = cmp.Or(reason, c.checkHistory(node)); reason != nil {
				found, c.notReplaced[outcome.Name] = nil, reason
			}
		}
		if found != nil {
			s.candidates = append(s.candidates, found)
		} else if drain.IsDestination(node) {
			s.destinations = append(s.destinations, node.Fit)
		}
	}
	// Those that were in the last plan keep their turn, or else their waits would start over whenever utilization shifts.
	planned := lo.Keyify(lo.FlatMap(c.saved.Planned, func(r *checkpoint.Replacement, _ int) []string { return r.Remove }))
	last := func(node *candidate) int { return lo.Ternary(lo.HasKey(planned, node.name()), 0, 1) }
	slices.SortStableFunc(s.candidates, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(last(a), last(b)), cmp.Compare(a.used(), b.used()))
	})
	// Pods go first to nodes that stay in any case, and then to those least likely to go.
	for _, node := range slices.Backward(s.candidates) {
		if drain.IsDestination(node.Node) {
			s.destinations = append(s.destinations, node.Fit)
		}
	}
	s.shorten(len(planned))
	return s
}

// shorten leaves the candidates that the trials suffice for. Besides the first, each search takes the next few by name, so that
// all get their turn.
func (s *search) shorten(planned int) {
	after, share := s.saved.SearchAfter, s.trials/4
	if s.saved.SearchAfter = ""; len(s.candidates) <= 2*share {
		return
	}
	first := min(max(planned, share), share*3/2)
	rest := slices.SortedFunc(slices.Values(s.candidates[first:]), func(a, b *candidate) int { return strings.Compare(a.name(), b.name()) })
	rest = slices.Concat(lo.FilterReject(rest, func(node *candidate, _ int) bool { return node.name() > after }))
	for _, node := range rest[2*share-first:] {
		s.notReplaced[node.name()] = why.Because(why.NotExamined, "other nodes have had their turn first").WithFix("wait for a later search")
	}
	s.candidates = slices.Concat(s.candidates[:first], rest[:2*share-first])
	s.saved.SearchAfter = s.candidates[len(s.candidates)-1].name()
}

// isFree reports whether the node is neither going nor taking the pods of one that is.
func (s *search) isFree(node *candidate) bool {
	return !node.Fit.HasArrivals() && !slices.ContainsFunc(s.found, func(r *replacement) bool { return slices.Contains(r.remove, node) })
}

// explore accepts replacements, the largest saving for each evicted pod first, until a round finds no more.
func (s *search) explore() {
	for before := -1; before < len(s.found) && s.trials > 0; {
		before = len(s.found)
		queue := s.evaluateAll(lo.Filter(s.candidates, func(node *candidate, _ int) bool { return s.isFree(node) }))
		// fresh holds those that have been evaluated since the last was accepted.
		fresh := lo.Keyify(queue)
		for len(queue) > 0 {
			best := lo.MaxBy(queue, func(a, b *replacement) bool { return a.savingPerPod() > b.savingPerPod() })
			switch queue = lo.Without(queue, best); {
			case !lo.EveryBy(best.remove, s.isFree):
			case lo.HasKey(fresh, best):
				s.accept(best)
				clear(fresh)
			case s.trials > 0:
				if again := s.evaluate(best.remove).replacement; again != nil {
					queue, fresh[again] = append(queue, again), struct{}{}
				}
			}
		}
	}
	for _, node := range s.candidates {
		if s.notReplaced[node.name()] == nil && node.Fit.HasArrivals() {
			s.notReplaced[node.name()] = why.Because(why.PodArriving, "it is to take the pods of another node").WithFix("wait until that node has gone")
		}
	}
}

// evaluateAll tries each node alone, and then the first few together: of all nodes, and of each node group's.
func (s *search) evaluateAll(nodes []*candidate) (found []*replacement) {
	tried := map[string]bool{}
	var try func(set []*candidate) evaluation
	try = func(set []*candidate) (e evaluation) {
		if key := strings.Join(namesOf(set), " "); !tried[key] && s.trials > 0 {
			tried[key], e = true, s.evaluate(set)
		}
		if e.replacement != nil {
			found = append(found, e.replacement)
		}
		for _, part := range e.parts {
			try(part)
		}
		return e
	}
	movable := lo.Filter(nodes, func(node *candidate, _ int) bool {
		e := try([]*candidate{node})
		s.notReplaced[node.name()] = e.reason
		return e.replacement != nil || e.movable
	})
	// All of a replacement's nodes are being deleted at once.
	most := min(s.state.Policy.ScaleDown.MaxParallelism, maxNodesAtOnce)
	lists := append([][]*candidate{movable}, lo.PartitionBy(movable, func(node *candidate) string { return node.Group.ID })...)
	for size := 2; size <= most; size++ {
		for _, list := range lists {
			if size <= len(list) {
				try(list[:size])
			}
		}
	}
	// Among a few nodes, any two may be the ones that go well together.
	for i := range min(len(movable), maxPaired) {
		for j := range lo.Ternary(most >= 2, i, 0) {
			try([]*candidate{movable[j], movable[i]})
		}
	}
	return found
}

const maxNodesAtOnce, maxPaired = 10, 8

// accept makes the replacement in the snapshot. Its new nodes are no destinations for others, which may come before it.
func (s *search) accept(r *replacement) {
	// This is the trial that evaluate has seen succeed.
	_ = s.newTrial(s.destinations, r.remove, r.add).drainAll(r.remove, s.place)
	s.minima, _ = checkMinima(s.minima, r)
	s.added, s.found = append(s.added, r.add...), append(s.found, r)
	for _, node := range r.remove {
		s.destinations = lo.Without(s.destinations, node.Fit)
		delete(s.notReplaced, node.name())
	}
}
