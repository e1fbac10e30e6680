// Package expander chooses among the node groups that could take pending pods, as --expander says.
package expander

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Option is what one node group alone would do for the pods that still need a node.
type Option struct {
	NodeGroup string
	Estimate
	// LastFailure is when a scale-up of the node group last failed.
	LastFailure time.Time
	// Price is that of one node for an hour, or 0 if it is unknown.
	Price cloud.Money
	// Random is the option's draw for the random expander.
	Random uint64
}

// Estimate is the result of binpacking pods onto new nodes of one node group.
type Estimate struct {
	Nodes, Pods int
	// Waste is the idle share of the nodes' CPU plus that of their memory.
	Waste float64
	// PodPriority is the highest among the pods, and PodCreated their earliest creation.
	PodPriority int32
	PodCreated  time.Time
	// Sampled is set if all this is worked out from some of the pods.
	Sampled bool
	// Taken are the pods themselves, if the gRPC expander is to be told.
	Taken []*cluster.Pod
}

// Chain is the expanders in order. Each leaves its ties to the next.
type Chain struct {
	names      []string
	priorities map[string]int
}

// NewChain returns the chain for a choice among those node groups, and what is wrong with the
// priority expander's ConfigMap.
func NewChain(names []string, view *cluster.View, groups []string) (chain Chain, notices []why.Notice) {
	chain.names = names
	if slices.Contains(names, "priority") && len(view.ConfigMaps) > 0 {
		chain.priorities, notices = readPriorities(view.ConfigMaps.Sorted()[0], groups)
	}
	return chain, notices
}

// Rank puts the option to carry out first.
func (c Chain) Rank(options []*Option) {
	slices.SortStableFunc(options, func(a, b *Option) int {
		return cmp.Or(
			cmp.Compare(min(b.Pods, 1), min(a.Pods, 1)),
			// The best of the sampled options have since got a full estimate.
			cmp.Compare(lo.Ternary(a.Sampled, 1, 0), lo.Ternary(b.Sampled, 1, 0)),
			// Where limits leave room for only some pods, the important ones get it.
			cmp.Compare(b.PodPriority, a.PodPriority),
			c.compare(a, b))
	})
}

// ByPreference orders the options by the expanders alone, also those that take no pod just now.
func (c Chain) ByPreference(options []*Option) []*Option {
	return slices.SortedStableFunc(slices.Values(options), c.compare)
}

func (c Chain) compare(a, b *Option) int {
	return cmp.Or(c.order(a, b), cmp.Compare(a.NodeGroup, b.NodeGroup))
}

// order is 0 for options between which the expanders do not choose.
func (c Chain) order(a, b *Option) int {
	// Groups that have not failed these pods come first, and then the one that failed longest
	// ago. Otherwise a few preferred groups can fail in turns for ever.
	order := a.failedAt().Compare(b.failedAt())
	for _, name := range c.names {
		if order != 0 {
			break
		}
		switch name {
		case "least-waste":
			order = cmp.Compare(a.roundedWaste(), b.roundedWaste())
		case "least-nodes":
			order = cmp.Compare(a.Nodes, b.Nodes)
		case "most-pods":
			order = cmp.Compare(b.Pods, a.Pods)
		case "priority":
			order = cmp.Compare(c.PriorityOf(b.NodeGroup), c.PriorityOf(a.NodeGroup))
		case Price:
			// Least-waste follows it, unless another expander does.
			if order = comparePrices(a, b); order == 0 && name == c.names[len(c.names)-1] {
				order = cmp.Compare(a.roundedWaste(), b.roundedWaste())
			}
		case "random":
			order = cmp.Compare(a.Random, b.Random)
		}
	}
	return order
}

// failedAt returns when the node group last failed, if its pods were already pending then.
func (o *Option) failedAt() time.Time {
	if o.LastFailure.Before(o.PodCreated) {
		return time.Time{}
	}
	return o.LastFailure
}

// roundedWaste makes equal waste a tie, for the next expander to break.
func (o *Option) roundedWaste() float64 {
	if o.Pods == 0 {
		return math.Inf(1)
	}
	return math.Round(o.Waste * 1e9)
}

// PriorityOf returns the node group's with the priority expander. Without that expander, all have the same.
func (c Chain) PriorityOf(group string) int { return lo.ValueOr(c.priorities, group, math.MinInt) }
