package clusterstate

import (
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// A Spot node group that loses two VMs and a fifth of its size within evictionWindow is unstable for unstableFor.
const (
	evictionWindow = 10 * time.Minute
	unstableFor    = time.Hour
)

// trackPrice stands in for a price that has yet to be read after a restart, and finds out whether a low price is worth having.
func (b *builder) trackPrice(group *NodeGroup) {
	saved := group.saved
	if !b.Policy.UsesPrices() {
		saved.Price, saved.Spot = nil, checkpoint.Spot{}
		return
	}
	if group.Price == nil && (group.PricePending || group.Err != nil) && (saved.PricedSize == group.VMSize || group.VMSize == "") {
		group.Price = saved.Price
	} else {
		saved.Price, saved.PricedSize = group.Price, group.VMSize
	}
	if b.trackEvictions(group); !b.Clock.Passed(saved.Spot.UnstableUntil) {
		group.Unstable = why.Because(why.SpotUnstable, "Azure has evicted many of its VMs").WithUntil(saved.Spot.UnstableUntil)
	} else if lo.FromPtr(group.Price).AboveMaxPrice {
		group.Unstable = why.Because(why.SpotUnstable, "its maximum price is below the Spot price").WithFix("raise its maximum price, or set it to -1")
	}
}

func (b *builder) trackEvictions(group *NodeGroup) {
	spot, now := &group.saved.Spot, b.Clock.Now
	// AKS deletes VMs too, while it is at work on a pool.
	if group.Err != nil || group.Busy != "" || len(spot.Running) == 0 {
		return
	}
	running := map[string]bool{}
	for i := range group.Instances {
		running[instanceKey(&group.Instances[i])] = group.Instances[i].State == cloud.Running
	}
	lost := lo.CountBy(spot.Running, func(key string) bool { return !running[key] })
	recent := lo.Filter(spot.Evictions, func(at time.Time, _ int) bool { return now.Sub(at) < evictionWindow })
	spot.Evictions = append(recent, slices.Repeat([]time.Time{now}, lost)...)
	if evicted := len(spot.Evictions); lost > 0 && evicted >= 2 && 5*evicted >= len(spot.Running)+len(recent) {
		if !spot.UnstableUntil.After(now) {
			b.journal.Warn(why.SpotUnstable, "Azure has evicted %d VMs of group %s within %s, so others are preferred for %s", evicted, group.ID, evictionWindow, unstableFor)
		}
		spot.UnstableUntil = now.Add(unstableFor)
	}
}

// ExpectSpotInstances records the Spot VMs that should still run at the next decision, which takes any other end for an eviction.
func (s *State) ExpectSpotInstances(deletions []plan.NodeDeletion) {
	for _, group := range s.NodeGroups {
		if !group.Spot || !s.Policy.UsesPrices() || group.Err != nil {
			continue
		}
		group.saved.Spot.Running = lo.FilterMap(group.Nodes, func(node *Node, _ int) (string, bool) {
			ours := node.ToBeDeleted || slices.ContainsFunc(deletions, func(deletion plan.NodeDeletion) bool { return deletion.Node == node.Object.Name })
			return instanceKey(node.Instance), node.Instance.State == cloud.Running && !ours
		})
	}
}
