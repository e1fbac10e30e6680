package scaleup

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"
)

// option is what one group alone would do for the pods that still need a node.
type option struct {
	group *group
	estimate
	// basis is what the estimate was made from. It stands until that changes.
	basis string
	// lottery is the option's draw for the random expander.
	lottery uint64
}

type estimate struct {
	nodes, pods int
	waste       float64
	// urgency is the highest priority among the pods, and oldest their earliest creation.
	urgency int32
	oldest  time.Time
}

func (p *Planner) solve() {
	p.priorities = p.readPriorities()
	start := p.savepoint()
	p.chooseAndPack()
	late := p.lateDomains(start)
	if len(late) == 0 {
		return
	}
	p.restore(start)
	for _, g := range p.groups {
		g.capped = false
	}
	for _, s := range late {
		if p.room(s.group) > 0 {
			p.buy(s, p.simulate(s))
		}
	}
	p.absorb(start)
	p.chooseAndPack()
}

// chooseAndPack lets the expanders choose a group, gives it all the pods that it can take, and
// repeats that for the pods that are left.
func (p *Planner) chooseAndPack() {
	var options []*option
	for _, g := range p.groups {
		if len(g.batches) > 0 {
			options = append(options, &option{group: g, lottery: p.random.Uint64()})
		}
	}
	for {
		options = slices.DeleteFunc(options, func(o *option) bool {
			return p.room(o.group) == 0 || !slices.ContainsFunc(o.group.batches, func(b *batch) bool { return !b.done() })
		})
		shared := map[string]estimate{}
		for _, o := range options {
			p.guardGroup(o.group, func() { p.revise(o, shared) })
		}
		p.rank(options)
		if len(options) == 0 || options[0].pods == 0 {
			return
		}

		best, before := options[0], p.savepoint()
		team := p.peersOf(best.group)
		var partners []*group
		for _, o := range p.byPreference(options) {
			if !slices.Contains(team, o.group) {
				partners = append(partners, o.group)
			}
		}
		p.guardGroup(best.group, func() {
			k := p.newPacker(team, partners)
			k.pack(best.group.batches)
			for _, g := range team {
				g.capped = k.budget <= 0
			}
			p.absorb(before)
		})
		if len(p.placements) == before.placements {
			// The estimate was another group's, or older than a placement that rules it out.
			best.estimate = estimate{}
			if best.basis = p.basisOf(best.group); best.group.Blocked != nil {
				options = options[1:]
			}
		}
	}
}

// basisOf names all that a group's estimate depends on, besides what its nodes look like.
func (p *Planner) basisOf(g *group) string {
	var basis []byte
	pods := 0
	for _, b := range g.batches {
		if b.done() {
			continue
		}
		pods += len(b.pods) - b.next
		basis = strconv.AppendInt(append(strconv.AppendInt(append(basis, ' '), int64(b.id), 10), ':'), int64(b.next), 10)
		if b.class.DependsOnOtherPods() {
			basis = strconv.AppendInt(append(basis, '@'), int64(len(p.placements)), 10)
		}
		if r := b.restrictions; r != nil {
			basis = strconv.AppendBool(strconv.AppendBool(basis, r.probing[g] != nil), p.awaitsProbe(b, g) != nil)
		}
		for _, s := range g.sites {
			basis = strconv.AppendBool(basis, b.suits[s])
			for _, key := range b.keys {
				basis = append(basis, s.template.Labels[key]...)
			}
		}
	}
	return string(strconv.AppendInt(append(basis, ' '), int64(min(p.room(g), pods)), 10))
}

// revise brings an option up to date. Groups that are alike share one estimate.
func (p *Planner) revise(o *option, shared map[string]estimate) {
	g := o.group
	basis := p.basisOf(g)
	if basis == o.basis {
		return
	}
	o.basis, o.estimate = basis, estimate{}
	key := g.describeNodes() + basis
	if known, ok := shared[key]; ok {
		o.estimate = known
		return
	}

	before := p.savepoint()
	k := p.newPacker([]*group{g}, nil)
	k.pack(g.batches)
	e := estimate{nodes: len(p.bought) - before.bought, pods: len(p.placements) - before.placements, urgency: math.MinInt32, oldest: p.Clock.Now}
	var milliCPU, memory float64
	for _, placed := range p.placements[before.placements:] {
		milliCPU, memory = milliCPU+float64(placed.Source.Shape.MilliCPU), memory+float64(placed.Source.Shape.Memory)
		e.urgency = max(e.urgency, placed.Source.Priority())
		if placed.batch.oldest().Before(e.oldest) {
			e.oldest = placed.batch.oldest()
		}
	}
	if capacity, nodes := g.sites[0].template.Status.Capacity, float64(e.nodes); nodes > 0 {
		e.waste = 2 - milliCPU/(nodes*float64(max(capacity.Cpu().MilliValue(), 1))) - memory/(nodes*float64(max(capacity.Memory().Value(), 1)))
	}
	p.restore(before)
	// Where other pods stood in the way, a like group in another zone may do better.
	if o.estimate = e; !k.blocked {
		shared[key] = e
	}
}

func (g *group) describeNodes() string {
	if g.likeness != "" {
		return g.likeness
	}
	status := g.sites[0].template.Status
	text := fmt.Append(nil, g.LocalStorage, g.Template.Drivers.Spec.String(), status.Capacity.Cpu(), status.Capacity.Memory())
	for _, name := range slices.Sorted(maps.Keys(status.Allocatable)) {
		text = fmt.Append(text, name, status.Allocatable.Name(name, "").MilliValue())
	}
	for _, daemon := range g.sites[0].daemons {
		text = append(text, daemon.Source.Shape.ID...)
	}
	g.likeness = string(text)
	return g.likeness
}
