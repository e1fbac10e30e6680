package metrics

import (
	"cmp"
	"strconv"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// removableNode is an unneeded node whose timer has run out.
type removableNode struct {
	since time.Time
	// delay is the code of what last kept it.
	delay string
}

// observeRemovalLatency measures how long such nodes wait until their deletion starts, or they are needed again.
func (m *Metrics) observeRemovalLatency(decision *plan.Plan) {
	removable := map[string]removableNode{}
	for _, node := range decision.Nodes {
		entry, known := m.removable[node.Name]
		entry.since = cmp.Or(entry.since, decision.Time)
		switch deleted := node.Reason == nil; {
		case deleted, known && !node.Unneeded():
			m.removalLatency.WithLabelValues(strconv.FormatBool(deleted), cmp.Or(entry.delay, "none")).Observe(decision.Time.Sub(entry.since).Seconds())
		case node.Unneeded() && node.Reason.Code != why.UnneededTimer && node.Reason.Code != why.UnreadyTimer:
			removable[node.Name] = removableNode{entry.since, node.Reason.Code}
		}
	}
	m.removable = removable
}
