package placement

import (
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
)

// PlacePlaceholders gives placeholders the room that pending pods have left, starting where the last decision had them.
func (p *Placement) PlacePlaceholders(pods []*demand.Pod) {
	if len(pods) > 0 {
		p.PlaceReserved(pods)
		p.PlaceAll(pods)
	}
}

// PlaceReserved puts placeholders on the upcoming nodes that the last decision had them on.
func (p *Placement) PlaceReserved(pods []*demand.Pod) {
	p.findDestinations()
	queues := queuesByClass(lo.Reject(pods, func(pod *demand.Pod, _ int) bool { return pod.Placed }))
	var rooms []room
	left := lo.MapValues(queues, func(queue *[]*demand.Pod, _ string) int { return len(*queue) })
	for i := range p.reserved {
		// What these pods do not need is for others of their class.
		if r := &p.reserved[i]; min(r.count, left[r.class]) > 0 {
			count := min(r.count, left[r.class])
			rooms, r.count, left[r.class] = append(rooms, room{r.node, queues[r.class], count}), r.count-count, left[r.class]-count
		}
	}
	p.fill(rooms)
}

// Unplace takes back the placing of the pods, which must be all that has happened since the savepoint.
func (p *Placement) Unplace(pods []*demand.Pod, savepoint fit.Savepoint) {
	p.Snapshot.Rollback(savepoint)
	for _, pod := range pods {
		pod.Placed = false
	}
	for _, node := range p.Upcoming {
		node.Pods = slices.DeleteFunc(node.Pods, func(pod *demand.Pod) bool { return !pod.Placed })
	}
}

// Savepoint returns a position for Unplace.
func (p *Placement) Savepoint() fit.Savepoint {
	// The upcoming nodes must outlast a rollback.
	p.findDestinations()
	return p.Snapshot.Savepoint()
}

// AwaitsAzure reports whether any of the pods is placed on an instance that Azure may still refuse.
func (p *Placement) AwaitsAzure(pods []*demand.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *demand.Pod) bool { return p.byFit[pod.Node] != nil && p.byFit[pod.Node].unconfirmed })
}

// PlaceMissing returns placeholders for the pods that controllers have yet to create. They take any room that is
// left. Of those that find none, it keeps up to limit, and counts the rest as skipped.
func (p *Placement) PlaceMissing(missing []demand.Missing, limit int) (pods []*demand.Pod, counts plan.InjectedPods) {
	for _, m := range missing {
		hasRoom := true
		for i := range m.Count {
			pod := m.Placeholder(p.Snapshot, i)
			if hasRoom {
				p.PlaceAll([]*demand.Pod{pod})
			}
			if hasRoom = pod.Placed; !hasRoom && counts.Kept >= limit {
				counts.Skipped += m.Count - i
				break
			} else if pods = append(pods, pod); !hasRoom {
				counts.Kept++
			}
		}
	}
	return pods, counts
}
