package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

// series is one of a gauge's.
type series struct {
	gauge  *prometheus.GaugeVec
	labels [3]string
	count  int
}

// observeCost deletes only the series that no longer apply, so that no scrape misses one that does.
func (m *Metrics) observeCost(decision *plan.Plan) {
	values := map[series]float64{}
	add := func(gauge *prometheus.GaugeVec, value float64, labels ...string) {
		key := series{gauge: gauge, count: len(labels)}
		copy(key.labels[:], labels)
		values[key] += value
	}
	quotas := sets.New[string]()
	for _, group := range decision.NodeGroups {
		if price := group.Price; price != nil {
			add(m.groupPrice, price.PerHour.Units(), group.ID, price.Currency, string(price.Source))
			add(m.groupCost, group.CostPerHour.Units(), group.ID, price.Currency)
		}
		for _, quota := range group.Quotas {
			if !quotas.Has(quota.Name) {
				quotas.Insert(quota.Name)
				add(m.freeCores, float64(quota.Free), quota.Name)
			}
		}
	}
	if cost := decision.Cost; cost != nil {
		add(m.plannedCost, cost.After.Units(), cost.Currency)
		add(m.unpriced, float64(len(cost.Unpriced)))
		if !cost.Fetched.IsZero() {
			add(m.pricesFetched, float64(cost.Fetched.Unix()))
		}
		for _, blocker := range cost.Blockers {
			add(m.blockedCost, blocker.PerHour.Units(), blocker.Code, cost.Currency)
		}
		for _, replacement := range decision.Replacements {
			add(m.replacementSaving, replacement.SavesPerHour.Units(), string(replacement.Phase), cost.Currency)
		}
	}
	for key, value := range values {
		key.gauge.WithLabelValues(key.labels[:key.count]...).Set(value)
	}
	for key := range m.costSeries {
		if _, applies := values[key]; !applies {
			key.gauge.DeleteLabelValues(key.labels[:key.count]...)
		}
	}
	m.costSeries = values
}

// Replacement counts the start or the end of one, by the reason of its event.
func (m *Metrics) Replacement(reason string) {
	m.replacements.WithLabelValues(strings.ToLower(strings.TrimPrefix(reason, "Replacement"))).Inc()
}
