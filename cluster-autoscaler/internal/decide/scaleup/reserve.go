package scaleup

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
)

// bin is a node that is new, upcoming or only just ready, with the pods planned for it.
type bin struct {
	node *fit.Node
	site *site
	// name is set if the node has registered, and live if it is used just as it is.
	name string
	live *corev1.Node
	// isNew is set if this plan buys the node, and required if it does so even for no pod.
	isNew, required bool
	pods            []*waiter
	number          int
}

func (p *Planner) register(b *bin) {
	p.bins[b.node] = b
	p.binOrder = append(p.binOrder, b)
	b.number = len(p.binOrder)
}

func (p *Planner) reservations() (reservations []checkpoint.Reservation) {
	ids := map[*fit.EquivalenceClass]string{}
	for _, b := range p.binOrder {
		if len(b.pods) == 0 {
			continue
		}
		next := checkpoint.Reservation{Group: b.site.group.ID, Zone: b.site.zone, Nodes: 1}
		for _, w := range b.pods {
			if ids[w.Class] == "" {
				ids[w.Class] = w.Class.ID()
			}
			if i := slices.IndexFunc(next.Pods, func(s checkpoint.PodCount) bool { return s.Class == ids[w.Class] }); i >= 0 {
				next.Pods[i].Count++
			} else {
				next.Pods = append(next.Pods, checkpoint.PodCount{Class: ids[w.Class], Count: 1})
			}
		}
		// Balanced groups take turns, so a like reservation is among the last few.
		recent := reservations[max(len(reservations)-8, 0):]
		if i := slices.IndexFunc(recent, func(r checkpoint.Reservation) bool {
			return r.Group == next.Group && r.Zone == next.Zone && slices.Equal(r.Pods, next.Pods)
		}); i >= 0 {
			recent[i].Nodes++
		} else {
			reservations = append(reservations, next)
		}
	}
	return reservations
}

// reservedZones returns the zones that the group's nodes were bought for, oldest first.
func (p *Planner) reservedZones(g *group) (zones []string) {
	if len(g.sites) < 2 {
		return nil
	}
	for _, r := range p.memory.Reservations {
		if r.Group == g.ID {
			zones = append(zones, slices.Repeat([]string{r.Zone}, r.Nodes)...)
		}
	}
	return zones
}

// seat is room on one node that is kept for pods of one class.
type seat struct {
	node  *fit.Node
	queue *[]*waiter
	count int
}

// honourReservations puts pods back where the last decision had them, as far as they still fit.
func (p *Planner) honourReservations() {
	if len(p.memory.Reservations) == 0 {
		return
	}
	for seats := p.seats(); len(seats) > 0; {
		progress := false
		for i := range seats {
			for s := &seats[i]; s.count > 0; s.count-- {
				w := (*s.queue)[0]
				fits := false
				if p.Journal.Guard("pod", w.Source.Name, func() { fits = !w.restrictions.avoids(s.node) && p.Snapshot.Check(w.Pod, s.node) == nil }); !fits {
					break
				}
				p.settle(w, s.node)
				*s.queue, progress = (*s.queue)[1:], true
			}
		}
		// Spread and affinity let pods in only as others are placed.
		seats = slices.DeleteFunc(seats, func(s seat) bool { return s.count == 0 || !progress || !(*s.queue)[0].Class.DependsOnOtherPods() })
	}
}

// seats gives a node to each reservation whose pods are all still waiting.
func (p *Planner) seats() (seats []seat) {
	byClass, queues := map[*fit.EquivalenceClass]*[]*waiter{}, map[string]*[]*waiter{}
	for _, w := range p.waiting {
		if byClass[w.Class] == nil {
			byClass[w.Class] = new([]*waiter)
			queues[w.Class.ID()] = byClass[w.Class]
		}
		*byClass[w.Class] = append(*byClass[w.Class], w)
	}
	free := map[[2]string][]*fit.Node{}
	for _, b := range p.binOrder {
		key := [2]string{b.site.group.ID, b.site.zone}
		free[key] = append(free[key], b.node)
	}
	seated := map[string]int{}
	unmet := func(s checkpoint.PodCount) bool {
		return queues[s.Class] == nil || s.Count < 1 || len(*queues[s.Class])-seated[s.Class] < s.Count
	}
	for _, r := range p.memory.Reservations {
		key := [2]string{r.Group, r.Zone}
		for n := 0; n < r.Nodes && len(free[key]) > 0 && !slices.ContainsFunc(r.Pods, unmet); n++ {
			for _, share := range r.Pods {
				seats = append(seats, seat{node: free[key][0], queue: queues[share.Class], count: share.Count})
				seated[share.Class] += share.Count
			}
			free[key] = free[key][1:]
		}
	}
	return seats
}
