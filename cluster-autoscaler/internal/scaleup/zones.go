package scaleup

import (
	"maps"
	"slices"
	"time"

	"tideline.internal/cluster-autoscaler/internal/why"
)

// Attempts counts the scale-ups of a multi-zone group for one pod.
type Attempts struct {
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
}

// gambles reports whether the batch needs a zone that Azure may not pick for the group's next
// machine. A capacity change cannot ask for a zone.
func (b *batch) gambles(g *group) bool {
	return len(g.sites) > 1 && (len(b.keys) > 0 || slices.ContainsFunc(g.sites, func(s *site) bool { return !b.suits[s] }))
}

// The oldest pod stands for its batch: once it runs, the attempts have led somewhere.
func attemptKey(g *group, b *batch) string { return g.ID + " " + string(b.pods[0].Source.UID) }

// zoneAttemptsSpent allows one attempt per zone, within which a balanced set visits them all.
func (p *Planner) zoneAttemptsSpent(g *group, b *batch) *why.Reason {
	if !b.gambles(g) {
		return nil
	}
	attempts := p.memory.ZoneAttempts[attemptKey(g, b)]
	until := attempts.Last.Add(p.Policy.Nodes.MaxBackoff)
	if attempts.Count < len(g.sites) || p.Clock.Passed(until) {
		return nil
	}
	return why.Because("ZoneAttemptsSpent", "Azure chose another zone in %d attempts", attempts.Count).WithUntil(until).
		WithFix("use one scale set per zone")
}

func (p *Planner) countZoneAttempts() {
	now := p.Clock.Now
	maps.DeleteFunc(p.memory.ZoneAttempts, func(_ string, a Attempts) bool { return now.Sub(a.Last) >= p.Policy.Nodes.MaxBackoff })
	counted := map[string]bool{}
	for _, placed := range p.placements {
		b := p.bins[placed.node]
		if b == nil || !b.isNew || !placed.batch.gambles(b.site.group) {
			continue
		}
		if key := attemptKey(b.site.group, placed.batch); !counted[key] {
			if p.memory.ZoneAttempts == nil {
				p.memory.ZoneAttempts = map[string]Attempts{}
			}
			counted[key], p.memory.ZoneAttempts[key] = true, Attempts{Count: p.memory.ZoneAttempts[key].Count + 1, Last: now}
		}
	}
}

// Refused takes back the attempts that the last plan counted for a group that did not grow.
func (m *Memory) Refused(groupID string, planned time.Time) {
	for key, attempts := range m.ZoneAttempts {
		if len(key) > len(groupID) && key[:len(groupID)+1] == groupID+" " && attempts.Last.Equal(planned) {
			attempts.Count--
			m.ZoneAttempts[key] = attempts
		}
	}
}

// lateDomains returns the sites whose first node opened a zone only after pods that spread over
// zones had been packed. The real scheduler will see all the new nodes at once, and would leave
// some of those pods pending beside nodes that it may not use.
func (p *Planner) lateDomains(since checkpoint) (late []*site) {
	firstPlaced := map[string]int{}
	for i, placed := range p.placements {
		for _, key := range placed.batch.keys {
			if _, ok := firstPlaced[key]; !ok && placed.batch.class.Spreads() {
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
