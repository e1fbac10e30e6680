package placement

import (
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
)

// Reservations says which pods are expected on the upcoming and new nodes, for the next decision.
func (p *Placement) Reservations() (reservations []checkpoint.Reservation) {
	reservations, ids := slices.Clone(p.withoutTemplate), map[*fit.EquivalenceClass]string{}
	for _, node := range p.Upcoming {
		if len(node.Pods) == 0 {
			continue
		}
		next := checkpoint.Reservation{Group: node.Zone.Group.ID, Zone: node.Zone.Name, Nodes: 1}
		for _, pod := range node.Pods {
			if ids[pod.Class] == "" {
				ids[pod.Class] = pod.Class.ID()
			}
			if i := slices.IndexFunc(next.Pods, func(s checkpoint.PodCount) bool { return s.Class == ids[pod.Class] && s.Placeholder == pod.Placeholder }); i >= 0 {
				next.Pods[i].Count++
			} else {
				next.Pods = append(next.Pods, checkpoint.PodCount{Class: ids[pod.Class], Count: 1, Placeholder: pod.Placeholder})
			}
		}
		// Balanced groups take turns, so a similar reservation is among the last few.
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

// room is what one node keeps for pods of one class.
type room struct {
	node  *fit.Node
	queue *[]*demand.Pod
	count int
}

// reservedRoom is room for placeholders, which are made only once the pending pods have been placed.
type reservedRoom struct {
	node  *fit.Node
	class string
	count int
}

// fill puts pods back where the last decision had them, as far as they still fit.
func (p *Placement) fill(rooms []room) {
	for len(rooms) > 0 {
		progress := false
		for i := range rooms {
			for r := &rooms[i]; r.count > 0 && len(*r.queue) > 0; r.count-- {
				pod := (*r.queue)[0]
				fits := false
				if p.Journal.Guard("pod", pod.Source.Name, func() { fits = p.fits(pod, r.node) }); !fits {
					break
				}
				p.Place(pod, r.node)
				*r.queue, progress = (*r.queue)[1:], true
			}
		}
		// Spread and affinity let pods in only as others are placed.
		rooms = slices.DeleteFunc(rooms, func(r room) bool {
			return r.count == 0 || !progress || len(*r.queue) == 0 || !(*r.queue)[0].Class.DependsOnOtherPods()
		})
	}
}

func queuesByClass(pods []*demand.Pod) map[string]*[]*demand.Pod {
	byClass, queues := map[*fit.EquivalenceClass]*[]*demand.Pod{}, map[string]*[]*demand.Pod{}
	for _, pod := range pods {
		if byClass[pod.Class] == nil {
			byClass[pod.Class] = new([]*demand.Pod)
			queues[pod.Class.ID()] = byClass[pod.Class]
		}
		*byClass[pod.Class] = append(*byClass[pod.Class], pod)
	}
	return queues
}

// assignReservations gives a node to each reservation whose pods are all still pending.
func (p *Placement) assignReservations(pods []*demand.Pod) (rooms []room) {
	queues, free := queuesByClass(pods), map[[2]string][]*fit.Node{}
	for _, node := range p.Upcoming {
		key := [2]string{node.Zone.Group.ID, node.Zone.Name}
		free[key] = append(free[key], node.Fit)
	}
	taken := map[string]int{}
	unmet := func(s checkpoint.PodCount) bool {
		return !s.Placeholder && (queues[s.Class] == nil || s.Count < 1 || len(*queues[s.Class])-taken[s.Class] < s.Count)
	}
	// Placeholders are never scheduled, so only the number of nodes shows that the oldest of theirs have come.
	surplus := lo.MapValues(free, func(nodes []*fit.Node, _ [2]string) int { return -len(nodes) })
	for _, r := range p.reservations {
		if !slices.ContainsFunc(r.Pods, unmet) {
			surplus[[2]string{r.Group, r.Zone}] += r.Nodes
		}
	}
	for _, r := range p.reservations {
		key, come := [2]string{r.Group, r.Zone}, 0
		if lo.EveryBy(r.Pods, func(count checkpoint.PodCount) bool { return count.Placeholder }) {
			come = lo.Clamp(surplus[key], 0, r.Nodes)
			surplus[key] -= come
		}
		for n := come; n < r.Nodes && len(free[key]) > 0 && !slices.ContainsFunc(r.Pods, unmet); n++ {
			for _, count := range r.Pods {
				if count.Placeholder {
					p.reserved = append(p.reserved, reservedRoom{free[key][0], count.Class, count.Count})
					continue
				}
				rooms = append(rooms, room{node: free[key][0], queue: queues[count.Class], count: count.Count})
				taken[count.Class] += count.Count
			}
			free[key] = free[key][1:]
		}
	}
	return rooms
}

// awaitWithoutTemplate leaves pods waiting for the nodes that were added for them, although those cannot be simulated. A new leader
// has no template node of an empty node group until it has read it, and the pods would get other nodes as well.
func (p *Placement) awaitWithoutTemplate(pods []*demand.Pod) {
	for _, g := range p.NodeGroups {
		if g.Template != nil || len(g.UpcomingZones) == 0 {
			continue
		}
		queues, upcoming := queuesByClass(lo.Reject(pods, func(pod *demand.Pod, _ int) bool { return pod.Placed })), len(g.UpcomingZones)
		for _, r := range p.reservations {
			if r.Nodes = min(r.Nodes, upcoming); r.Group != g.ID || r.Nodes <= 0 {
				continue
			}
			upcoming, p.withoutTemplate = upcoming-r.Nodes, append(p.withoutTemplate, r)
			for _, count := range r.Pods {
				queue := queues[count.Class]
				for n := 0; n < r.Nodes*count.Count && !count.Placeholder && queue != nil && len(*queue) > 0; n++ {
					pod := (*queue)[0]
					pod.Placed, pod.Outcome.Status, pod.Outcome.Group, pod.Outcome.Reason, *queue = true, plan.FitsUpcoming, g.ID, nil, (*queue)[1:]
				}
			}
		}
	}
}
