package consolidate

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/scaleup"
)

// replacement is one that has been found to work.
type replacement struct {
	remove []*candidate
	add    []*placement.Zone
	saving cloud.Money
}

// savingPerPod orders replacements.
func (r *replacement) savingPerPod() float64 {
	return float64(r.saving) / float64(max(lo.SumBy(r.remove, func(node *candidate) int { return len(node.pods.Evict) }), 1))
}

func priceOf(nodes []*placement.Zone) cloud.Money {
	return lo.SumBy(nodes, func(zone *placement.Zone) cloud.Money { return zone.Group.Price.PerHour })
}

const (
	// leastSaving is for an hour. spotToSpotSaving, a percentage, keeps a cluster from sliding to the size that is evicted most.
	leastSaving      = cloud.Money(10_000)
	spotToSpotSaving = 30
	// maxPurchases bounds those that are tried in full for one set of nodes.
	maxPurchases = 5
)

// evaluation is what has come of trying to replace some nodes.
type evaluation struct {
	*replacement
	// reason is set if there is no replacement. movable then says whether their pods could run elsewhere at all.
	reason  *why.Reason
	movable bool
	// parts is set in place of either if the nodes have nothing to do with each other.
	parts [][]*candidate
}

// evaluate finds the cheapest purchase with which the nodes can go. It leaves the snapshot as it was.
func (s *search) evaluate(nodes []*candidate) evaluation {
	s.trials--
	// A node group that has failed them before is their last choice.
	failed := lo.FlatMap(nodes, func(node *candidate, _ int) []string { return lo.FromPtr(s.saved.Nodes[node.name()]).FailedGroups })
	targets := s.targetsFor(nodes)
	if preferred := lo.Reject(targets, func(g *placement.NodeGroup, _ int) bool { return slices.Contains(failed, g.ID) }); len(preferred) < len(targets) {
		if e := s.evaluateWith(nodes, preferred); e.reason == nil {
			return e
		}
	}
	return s.evaluateWith(nodes, targets)
}

// targetsFor returns the node groups that may replace the nodes, cheapest first. Their own never does: one of them could stay instead.
func (s *search) targetsFor(nodes []*candidate) []*placement.NodeGroup {
	return lo.Filter(s.targets, func(g *placement.NodeGroup, _ int) bool {
		return lo.EveryBy(nodes, func(node *candidate) bool {
			return node.Group != g.NodeGroup && s.expanders.PriorityOf(g.ID) >= s.expanders.PriorityOf(node.Group.ID)
		})
	})
}

func (s *search) evaluateWith(nodes []*candidate, targets []*placement.NodeGroup) (e evaluation) {
	price := lo.SumBy(nodes, func(node *candidate) cloud.Money { return node.price })
	var limit, obstacle, tooLittle *why.Reason
	purchases, atLeast := s.purchasesFor(nodes, targets, price)
	if len(purchases) == 0 && atLeast > 0 {
		return evaluation{reason: s.checkSaving(&replacement{saving: price - atLeast}, price), movable: true}
	}
	tried := 0
	for _, add := range purchases {
		r := &replacement{remove: nodes, add: add, saving: price - priceOf(add)}
		if reason := s.checkSaving(r, price); reason != nil {
			tooLittle = cmp.Or(tooLittle, reason)
			continue
		}
		_, reason := checkMinima(s.minima, r)
		if reason = cmp.Or(reason, scaleup.CheckLimits(s.placement, slices.Concat(lo.Ternary(len(add) > 0, s.added, nil), add))); reason != nil {
			limit = cmp.Or(limit, reason)
			continue
		}
		if tried++; tried > maxPurchases {
			break
		}
		savepoint := s.snapshot.Savepoint()
		t := s.newTrial(s.destinations, nodes, add)
		reason = t.drainAll(nodes, s.place)
		s.snapshot.Rollback(savepoint)
		if reason != nil {
			obstacle = cmp.Or(obstacle, reason)
		} else if parts := t.parts(nodes); len(parts) > 1 {
			return evaluation{parts: parts}
		} else {
			return evaluation{replacement: r}
		}
	}
	noPlace := why.Because(why.NoPlaceForPod, "its pods fit neither on the other nodes nor on those of another group that has a price").
		WithFix("add a group with a price that can take them")
	return evaluation{reason: cmp.Or(limit, obstacle, tooLittle, noPlace), movable: len(purchases) > 0}
}

// checkSaving says why the saving is not worth the disruption, or returns nil.
func (s *search) checkSaving(r *replacement, price cloud.Money) *why.Reason {
	const addCheaperGroup = "add a cheaper group that can take its pods"
	share := func(percent float64) cloud.Money { return cloud.MoneyOf(price.Units() * percent / 100) }
	// No flag lowers this one.
	floor := leastSaving
	if slices.ContainsFunc(r.remove, func(node *candidate) bool { return node.Group.Spot }) && slices.ContainsFunc(r.add, func(zone *placement.Zone) bool { return zone.Group.Spot }) {
		floor = max(floor, share(spotToSpotSaving))
	}
	switch least := max(share(s.state.Policy.Consolidation.MinSaving), floor); {
	case price <= leastSaving:
		return why.Because(why.SavingTooSmall, "it costs only %s an hour", price).WithFix("if its price is wrong, tag the group %s", cloud.PriceTag)
	case r.saving <= 0:
		return why.Because(why.SavingTooSmall, "no other nodes for its pods cost less").WithFix(addCheaperGroup)
	case r.saving < least:
		return why.Because(why.SavingTooSmall, "replacing it would save at most %s an hour, and the least is %s", r.saving, least).
			WithFix("%s", lo.Ternary(r.saving < floor, addCheaperGroup, "lower --consolidate-min-saving"))
	}
	return nil
}

// purchasesFor returns the new nodes that may do for the pods that the other nodes do not take, cheapest first: the cheapest
// mix for those pods, and one node of any node group that is large enough. If none could save enough of the price, it returns
// only what they would cost at least.
func (s *search) purchasesFor(nodes []*candidate, targets []*placement.NodeGroup, price cloud.Money) (purchases [][]*placement.Zone, atLeast cloud.Money) {
	defer s.snapshot.Rollback(s.snapshot.Savepoint())
	left := s.newTrial(s.destinations, nodes, nil).leftOver(nodes, s.place)
	if len(left) == 0 {
		purchases = append(purchases, nil)
	} else if len(targets) == 0 {
		return nil, 0
	} else if atLeast = leastPrice(left, targets); s.checkSaving(&replacement{saving: price - atLeast}, price) != nil {
		return nil, atLeast
	}
	for _, g := range targets {
		if zone := g.EmptiestZones(nil)[0]; s.holdsAll(zone, left) {
			purchases = append(purchases, []*placement.Zone{zone})
		}
	}
	pods := lo.Map(left, func(pod *fit.Pod, _ int) *demand.Pod { return &demand.Pod{Pod: pod, Outcome: &plan.PodOutcome{}} })
	if len(pods) > 1 {
		if mix := scaleup.Cheapest(s.placement, pods, s.attempts, targets); len(mix) > 1 {
			purchases = append(purchases, mix)
		}
	}
	slices.SortStableFunc(purchases, func(a, b []*placement.Zone) int { return cmp.Compare(priceOf(a), priceOf(b)) })
	return purchases, 0
}

// leastPrice is a price that no nodes for the pods can beat, found without packing them. However CPU is weighed against
// memory, they cost at least what the best node group asks for as much room.
func leastPrice(pods []*fit.Pod, groups []*placement.NodeGroup) cloud.Money {
	milliCPU, memory := requestsOf(pods)
	const steps = 16
	var least [steps + 1]float64
	for i, g := range groups {
		allocatable := g.Zones[0].Template.Status.Allocatable
		byCPU, byMemory := float64(allocatable.Cpu().MilliValue())/float64(max(milliCPU, 1)), float64(allocatable.Memory().Value())/float64(max(memory, 1))
		for step := range least {
			if price := float64(g.Price.PerHour) * steps / (float64(step)*byCPU + float64(steps-step)*byMemory); i == 0 || price < least[step] {
				least[step] = price
			}
		}
	}
	return cloud.Money(min(slices.Max(least[:]), cloud.MaxPrice*1e6))
}

func requestsOf(pods []*fit.Pod) (milliCPU, memory int64) {
	for _, pod := range pods {
		milliCPU, memory = milliCPU+pod.Source.Shape.MilliCPU, memory+pod.Source.Shape.Memory
	}
	return milliCPU, memory
}

// holdsAll reports whether one new node would take the pods.
func (s *search) holdsAll(zone *placement.Zone, pods []*fit.Pod) bool {
	allocatable := zone.Template.Status.Allocatable
	if milliCPU, memory := requestsOf(pods); milliCPU > allocatable.Cpu().MilliValue() || memory > allocatable.Memory().Value() {
		return false
	}
	defer s.snapshot.Rollback(s.snapshot.Savepoint())
	node := s.placement.Simulate(zone)
	for _, pod := range pods {
		// A spread that refuses the pod now may take it once the trial has placed the others in another order.
		if s.snapshot.CheckAlone(pod, node) != nil || !pod.Class.DependsOnOtherPods() && s.snapshot.Check(pod, node) != nil {
			return false
		}
		s.snapshot.Place(pod, node)
	}
	return true
}
