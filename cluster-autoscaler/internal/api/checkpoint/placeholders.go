package checkpoint

import (
	"slices"
	"time"

	"github.com/samber/lo"
)

// Placeholders stand for instances that were asked for at one time, and that Azure does not list yet.
type Placeholders struct {
	Count int       `json:"count"`
	Since time.Time `json:"since"`
	// Failed is when its operation was seen to fail, and Lost is set once it is given up.
	Failed time.Time `json:"failed,omitzero"`
	Lost   bool      `json:"lost,omitempty"`
}

// PlaceholderCount returns how much of the target size has no instance yet.
func (g *NodeGroup) PlaceholderCount() int {
	return lo.SumBy(g.Placeholders, func(placeholders Placeholders) int { return placeholders.Count })
}

// ResizePlaceholders sets their number. New instances replace the oldest that are still expected.
func (g *NodeGroup) ResizePlaceholders(count int, now time.Time) {
	excess := g.PlaceholderCount() - count
	if excess < 0 {
		g.Placeholders = append(g.Placeholders, Placeholders{Count: -excess, Since: now})
	}
	for _, lost := range []bool{false, true} {
		for i := range g.Placeholders {
			if placeholders := &g.Placeholders[i]; placeholders.Lost == lost && excess > 0 {
				filled := min(excess, placeholders.Count)
				placeholders.Count, excess = placeholders.Count-filled, excess-filled
			}
		}
	}
	g.Placeholders = slices.DeleteFunc(g.Placeholders, func(placeholders Placeholders) bool { return placeholders.Count == 0 })
}

// LatestPlaceholders returns those of the latest increase, which may be none.
func (g *NodeGroup) LatestPlaceholders() *Placeholders {
	for i, placeholders := range slices.Backward(g.Placeholders) {
		if placeholders.Since.Equal(g.LastIncrease) {
			return &g.Placeholders[i]
		}
	}
	return &Placeholders{}
}
