package scaleup

import (
	"maps"
	"slices"
)

// lateDomains returns the sites whose first node opened a zone only after pods that spread over
// zones had been packed. The real scheduler will see all the new nodes at once, and would leave
// some of those pods pending beside nodes that it may not use.
func (p *Planner) lateDomains(since savepoint) (late []*site) {
	firstPlaced := map[string]int{}
	for i, placed := range p.placements {
		for _, key := range placed.batch.keys {
			if _, ok := firstPlaced[key]; !ok && placed.batch.class.HasTopologySpread() {
				firstPlaced[key] = i
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(firstPlaced)) {
		known := map[string]bool{}
		for _, node := range p.existing.Nodes()[:since.existing] {
			known[node.Object.Labels[key]] = true
		}
		for i, placed := range p.placements {
			if value := placed.node.Object.Labels[key]; !known[value] {
				known[value] = true
				if s := p.bins[placed.node].site; i > firstPlaced[key] && !slices.Contains(late, s) {
					late = append(late, s)
				}
			}
		}
	}
	return late
}
