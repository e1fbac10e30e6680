package capacitybuffer

import (
	"maps"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
)

// RegisterMetrics exports how far behind the controller is.
func (c *Controller) RegisterMetrics(registry prometheus.Registerer) {
	for _, isNew := range []bool{false, true} {
		promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
			Name: "cluster_autoscaler_capacity_buffer_oldest_reconciliation_timestamp_seconds", ConstLabels: prometheus.Labels{"new_buffer": strconv.FormatBool(isNew)},
			Help: "The earliest last reconciliation of a CapacityBuffer or, for new buffers, the earliest creation of one that has had none.",
		}, func() float64 { return float64(c.oldest(isNew).Unix()) })
	}
}

func (c *Controller) oldest(isNew bool) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	oldest := time.Now()
	if c.buffers == nil {
		return oldest
	}
	for _, buffer := range served(c.buffers.GetStore().List()) {
		if last, known := c.reconciled[buffer.UID]; known != isNew {
			oldest = lo.Earliest(oldest, lo.Ternary(isNew, buffer.CreationTimestamp.Time, last))
		}
	}
	return oldest
}

func (c *Controller) markReconciled(uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reconciled[uid] = time.Now()
	// Every buffer that still exists is reconciled far more often.
	maps.DeleteFunc(c.reconciled, func(_ types.UID, last time.Time) bool { return time.Since(last) > 24*time.Hour })
}
