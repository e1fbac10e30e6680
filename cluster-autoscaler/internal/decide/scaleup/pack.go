package scaleup

import (
	"cmp"
	"slices"

	"tideline.internal/cluster-autoscaler/internal/decide/fit"
)

type placement struct {
	*waiter
	batch *batch
	node  *fit.Node
}

// savepoint is a state of the plan to go back to.
type savepoint struct {
	mark                                 fit.Savepoint
	placements, bought, existing, binned int
}

func (p *Planner) savepoint() savepoint {
	return savepoint{p.Snapshot.Savepoint(), len(p.placements), len(p.bought), len(p.existing.Nodes()), len(p.binOrder)}
}

func (p *Planner) restore(to savepoint) {
	p.Snapshot.Rollback(to.mark)
	for _, placed := range p.placements[to.placements:] {
		placed.batch.next--
	}
	for _, b := range p.bought[to.bought:] {
		p.usage.Add(b.site.group.size, -1)
		b.site.group.added--
		b.site.machines--
	}
	for _, b := range p.binOrder[to.binned:] {
		delete(p.bins, b.node)
	}
	p.placements, p.bought, p.binOrder = p.placements[:to.placements], p.bought[:to.bought], p.binOrder[:to.binned]
	if to.existing < len(p.existing.Nodes()) {
		p.existing.Truncate(to.existing)
	}
}

// packer packs batches onto new nodes, first fit.
type packer struct {
	*Planner
	// team is the chosen group and its peers, which share the nodes evenly.
	team []*group
	// partners, best first, give nodes to pods that need a zone that the team cannot offer.
	partners []*group
	// budget is how many nodes the team may still get.
	budget int
	nodes  fit.NodeList
	// blocked is set if pods elsewhere kept a pod off a new node.
	blocked bool
}

func (p *Planner) newPacker(team, partners []*group) *packer {
	k := &packer{Planner: p, team: team, partners: partners, budget: cmp.Or(p.Policy.ScaleUp.MaxNodesPerScaleUp, 1<<30)}
	for _, g := range team {
		k.budget -= g.added
	}
	return k
}

func (k *packer) pack(batches []*batch) {
	for again := true; again; {
		before, retry := len(k.placements), false
		for _, b := range batches {
			if !b.done() {
				k.guardBatch(b, func() { k.fill(b) })
				retry = retry || !b.done() && b.class.DependsOnOtherPods()
			}
		}
		again = retry && len(k.placements) > before
	}
}

func (k *packer) fill(b *batch) {
	for !b.done() {
		pod := b.pods[b.next].Pod
		var node *fit.Node
		// Older nodes have refused the pod before, which only affinity or spread can change.
		if b.class.DependsOnOtherPods() {
			node = k.firstFit(b.pods[b.next], &k.existing)
		}
		if node == nil {
			node = k.Snapshot.FirstFit(pod, &k.nodes)
		}
		if node == nil {
			node = k.open(b, pod)
		}
		if node == nil {
			return
		}
		k.place(b, node)
	}
}

func (p *Planner) place(b *batch, node *fit.Node) {
	w := b.pods[b.next]
	p.Snapshot.Place(w.Pod, node)
	p.placements = append(p.placements, placement{w, b, node})
	b.next++
}

// open buys a node that takes the pod, from the smallest group of the team that can give one.
func (k *packer) open(b *batch, pod *fit.Pod) *fit.Node {
	if k.budget <= 0 {
		return nil
	}
	if len(k.team) > 1 {
		slices.SortStableFunc(k.team, func(x, y *group) int {
			return cmp.Or(cmp.Compare(x.Target+x.added, y.Target+y.added), cmp.Compare(x.ID, y.ID))
		})
	}
	var refused []*site
	candidates := [][]*group{k.team}
	if len(b.keys) > 0 {
		candidates = append(candidates, k.partners)
	}
	for _, groups := range candidates {
		for _, g := range groups {
			if k.room(g) == 0 || g.added > 0 && g.LocalStorage.OneNodeAtATime(pod.LocalVolumes) || k.awaitsProbe(b, g) != nil {
				continue
			}
			for _, s := range g.emptiestSites() {
				if !b.suits[s] || slices.ContainsFunc(refused, func(other *site) bool { return b.sameDomain(s, other) }) {
					continue
				}
				mark := k.Snapshot.Savepoint()
				node := k.simulate(s)
				if k.Snapshot.Check(pod, node) == nil {
					k.buy(s, node)
					k.nodes.Add(node)
					k.budget--
					return node
				}
				k.Snapshot.Rollback(mark)
				refused, k.blocked = append(refused, s), true
			}
		}
		// Partners are for another zone. A team that is merely full leaves the choice to the
		// expanders.
		if len(refused) == 0 {
			break
		}
	}
	return nil
}

func (b *batch) sameDomain(x, y *site) bool {
	return len(b.keys) > 0 && !slices.ContainsFunc(b.keys, func(key string) bool { return x.template.Labels[key] != y.template.Labels[key] })
}

// absorb offers the nodes bought since a savepoint to all batches, and makes them part of the
// nodes that exist as far as the rest of the plan goes.
func (p *Planner) absorb(since savepoint) {
	var fresh fit.NodeList
	sites := map[*site]bool{}
	for _, b := range p.bought[since.bought:] {
		p.register(b)
		p.existing.Add(b.node)
		fresh.Add(b.node)
		sites[b.site] = true
	}
	for again := true; again; {
		before, retry := len(p.placements), false
		for _, b := range p.batches {
			pool := &fresh
			if b.done() {
				continue
			} else if b.class.DependsOnOtherPods() {
				pool, retry = &p.existing, true
			} else if !b.suitsAny(sites) {
				continue
			}
			p.guardBatch(b, func() {
				for !b.done() {
					node := p.firstFit(b.pods[b.next], pool)
					if node == nil {
						return
					}
					p.place(b, node)
				}
			})
		}
		again = retry && len(p.placements) > before
	}
}

func (b *batch) suitsAny(sites map[*site]bool) bool {
	for s := range sites {
		if b.suits[s] {
			return true
		}
	}
	return false
}
