package expander

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"
)

// Price is the name of the expander that buys the cheapest mix. It chooses among many options at once, so the solver
// carries it out. In a chain it orders single options only for the pods that no mix has taken.
const Price = "price"

// Cheapest is the chain of the price expander alone.
var Cheapest = Chain{names: []string{Price}}

// UsesPrice reports whether the chain has the price expander.
func (c Chain) UsesPrice() bool { return slices.Contains(c.names, Price) }

func (c Chain) beforePrice() Chain {
	return Chain{c.names[:slices.Index(c.names, Price)], c.priorities}
}

// TierNeedsEstimates reports whether BestTier reads the options' estimates.
func (c Chain) TierNeedsEstimates() bool {
	return len(lo.Without(c.beforePrice().names, "priority")) > 0
}

// AsksServerFirst reports whether the gRPC expander comes before the price expander.
func (c Chain) AsksServerFirst() bool { return c.beforePrice().UsesServer() }

// WithoutServer returns the chain for options that the gRPC expander has chosen already.
func (c Chain) WithoutServer() Chain { return Chain{lo.Without(c.names, GRPC), c.priorities} }

// BestTier returns the options that the expanders before the price expander leave to it.
func (c Chain) BestTier(options []*Option) []*Option {
	earlier := c.beforePrice()
	best := slices.MinFunc(options, earlier.order)
	return lo.Filter(options, func(o *Option, _ int) bool { return earlier.order(o, best) == 0 })
}

// Ties returns what one node of the option counts for with each expander after the price expander. Less is better.
// capacity is the node's as a multiple of what the pods request.
func (c Chain) Ties(o *Option, capacity float64) (ties []float64) {
	for _, name := range c.names[slices.Index(c.names, Price)+1:] {
		switch name {
		case "least-waste":
			ties = append(ties, capacity)
		case "least-nodes":
			ties = append(ties, 1)
		case "priority":
			ties = append(ties, -float64(max(c.PriorityOf(o.NodeGroup), -2))*o.Price.Units())
		case "random":
			ties = append(ties, float64(o.Random>>32)*o.Price.Units())
		}
	}
	return ties
}

// pricePerPod is highest for an option without a price, or without a pod.
func (o *Option) pricePerPod() float64 {
	if o.Price == 0 || o.Pods == 0 {
		return math.Inf(1)
	}
	return float64(o.Price) * float64(o.Nodes) / float64(o.Pods)
}

func comparePrices(a, b *Option) int { return cmp.Compare(a.pricePerPod(), b.pricePerPod()) }
