package metrics

import (
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/samber/lo"

	"k8s.io/apimachinery/pkg/util/sets"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// upstreamReasons gives upstream's number for each cause that keeps a node. Causes that it has
// no number for count as otherReason.
var upstreamReasons = map[string]int{
	why.ScaleDownDisabled: 1, why.UnreadyScaleDownOff: 2, why.NotManaged: 3, why.UnneededTimer: 4, why.UnreadyTimer: 5,
	why.MinSize: 6, why.Parallelism: 7, why.MinCoresTotal: 9, why.MinMemoryTotal: 9, why.MinGPUsTotal: 9,
	why.BeingRemoved: 10, why.UtilizationTooHigh: 11, why.RemovalFailedRecently: 13, why.NoPlaceForPod: 14,
	why.BlockedByPod: 15, why.BlockedByDisruptionBudget: 15, why.LocalPersistentVolume: 15, why.DevicesInUse: 15, why.InternalError: 16, why.PodToComplete: 18,
}

const otherReason, lastReason = 12, 18

// skippedPodsRequestor is the label value that upstream uses.
const skippedPodsRequestor = "filter-out-pod-list-processor"

func oneIf(condition bool) float64 { return lo.Ternary(condition, 1.0, 0) }

// Observe sets the series that describe a plan.
func (m *Metrics) Observe(decision *plan.Plan) {
	for _, phase := range decision.Phases {
		m.Took(phase.Name, phase.Duration)
	}
	counts := decision.Counts
	for state, count := range map[string]int{
		"ready": counts.Ready, "unready": counts.Unready, "notStarted": counts.Starting, "suspended": counts.Suspended,
		"unregistered": counts.Unregistered, "longUnregistered": counts.LongUnregistered,
	} {
		m.nodes.WithLabelValues(state).Set(float64(count))
	}
	m.safe.WithLabelValues().Set(oneIf(decision.NotSafeToAutoscale == nil))
	m.cooldown.WithLabelValues().Set(oneIf(decision.Cooldown != nil))
	m.unneeded.WithLabelValues().Set(float64(len(decision.UnneededNodes)))
	m.panics.WithLabelValues().Add(float64(len(decision.Panics)))

	for _, flag := range decision.TimeLimitsReached {
		m.timeLimits.WithLabelValues(flag).Inc()
	}
	var unschedulable, unprocessed, skipped float64
	for _, pod := range decision.Pods {
		skipped += oneIf(pod.Reason != nil && pod.Reason.Code == why.TimeLimit)
		unschedulable, unprocessed = unschedulable+oneIf(pod.Unschedulable), unprocessed+oneIf(pod.Unprocessed)
	}
	m.skippedPods.WithLabelValues(skippedPodsRequestor).Set(skipped)
	m.pending.WithLabelValues("unschedulable").Set(unschedulable)
	m.pending.WithLabelValues("scheduler_unprocessed").Set(unprocessed)
	if m.options.Policy.Demand.Proactive {
		m.pending.WithLabelValues("injected").Set(float64(decision.InjectedPods.Kept))
		m.pending.WithLabelValues("skipped_injection").Set(float64(decision.InjectedPods.Skipped))
	}
	if m.options.Report.RemovalLatency {
		m.observeRemovalLatency(decision)
	}
	m.skipped.WithLabelValues("up", "CpuResourceLimit").Add(oneIf(decision.Limits[why.MaxCoresTotal] || decision.Limits[why.CapacityQuota+"/cpu"]))
	m.skipped.WithLabelValues("up", "MemoryResourceLimit").Add(oneIf(decision.Limits[why.MaxMemoryTotal] || decision.Limits[why.CapacityQuota+"/memory"]))
	m.observeNodes(decision)
	m.observeNodeGroups(decision)
	m.observeCost(decision)
}

func (m *Metrics) observeNodes(decision *plan.Plan) {
	var unremovable [lastReason + 1]int
	codes := map[string]bool{}
	for kind := range m.taintTypes {
		m.taintTypes[kind] = 0
	}
	for _, node := range decision.Nodes {
		if node.Reason != nil {
			unremovable[lo.ValueOr(upstreamReasons, node.Reason.Code, otherReason)]++
			codes[node.Reason.Code] = true
		}
		for _, taint := range node.Object.Spec.Taints {
			m.taintTypes[m.taintType(taint.Key)]++
		}
	}
	for number, count := range unremovable[1:] {
		m.unremovable.WithLabelValues(strconv.Itoa(number + 1)).Set(float64(count))
	}
	for kind, count := range m.taintTypes {
		m.taints.WithLabelValues(kind).Set(float64(count))
	}
	m.cores.WithLabelValues().Set(float64(decision.Cores))
	m.memory.WithLabelValues().Set(float64(decision.MemoryBytes))
	m.skipped.WithLabelValues("down", "CpuResourceLimit").Add(oneIf(codes[why.MinCoresTotal]))
	m.skipped.WithLabelValues("down", "MemoryResourceLimit").Add(oneIf(codes[why.MinMemoryTotal]))
}

func (m *Metrics) taintType(key string) string {
	switch policy := &m.options.Policy.Nodes; {
	case slices.Contains(wellknown.ConditionTaints, key):
		return key
	case strings.HasPrefix(key, wellknown.IgnoreTaintPrefix):
		return wellknown.IgnoreTaintPrefix
	case policy.IsStartupTaint(key):
		return "startup-taint"
	case policy.IsStatusTaint(key):
		return "status-taint"
	}
	return "other"
}

func (m *Metrics) observeNodeGroups(decision *plan.Plan) {
	most := lo.SumBy(decision.NodeGroups, func(group plan.NodeGroupStatus) int { return group.Max })
	if limit := m.options.Policy.Limits.MaxNodes; limit > 0 {
		most = min(most, limit)
	}
	m.maxNodes.WithLabelValues().Set(float64(most))
	m.groups.WithLabelValues("autoscaled").Set(float64(len(decision.NodeGroups)))
	m.groups.WithLabelValues("autoprovisioned").Set(0)
	m.observeTemplates(decision)
	m.observeDevices(decision)
	if !m.options.Report.PerGroupMetrics {
		return
	}
	for id := range m.backoffReasons {
		if decision.NodeGroup(id) == nil {
			delete(m.backoffReasons, id)
			for _, series := range []*prometheus.GaugeVec{m.groupMin, m.groupMax, m.groupTarget, m.groupHealthy, m.groupBackoff} {
				series.DeletePartialMatch(prometheus.Labels{"node_group": id})
			}
		}
	}
	for _, group := range decision.NodeGroups {
		m.groupMin.WithLabelValues(group.ID).Set(float64(group.Min))
		m.groupMax.WithLabelValues(group.ID).Set(float64(group.Max))
		m.groupTarget.WithLabelValues(group.ID).Set(float64(group.Target))
		m.groupHealthy.WithLabelValues(group.ID).Set(oneIf(group.Healthy && group.Err == nil))
		if m.backoffReasons[group.ID] == nil {
			m.backoffReasons[group.ID] = map[string]bool{}
		}
		m.backoffReasons[group.ID][group.Backoff.Code] = true
		for reason := range m.backoffReasons[group.ID] {
			m.groupBackoff.WithLabelValues(group.ID, reason).Set(oneIf(reason == group.Backoff.Code && decision.Time.Before(group.Backoff.Until)))
		}
	}
}

// observeTemplates deletes only the series that no longer apply, so that no scrape misses one that does.
func (m *Metrics) observeTemplates(decision *plan.Plan) {
	current := sets.New[[3]string]()
	for _, group := range decision.NodeGroups {
		for _, difference := range group.TemplateDifferences {
			labels := [3]string{group.ID, difference.Kind, difference.Name}
			current.Insert(labels)
			m.templateDifferences.WithLabelValues(labels[:]...).Set(1)
		}
	}
	for labels := range m.differing.Difference(current) {
		m.templateDifferences.DeleteLabelValues(labels[:]...)
	}
	m.differing = current
}

func (m *Metrics) observeDevices(decision *plan.Plan) {
	for mismatch := range m.mismatching {
		m.mismatching[mismatch] = 0
	}
	for mismatch, nodes := range decision.DeviceMismatches {
		m.mismatching[mismatch] = nodes
	}
	for mismatch, nodes := range m.mismatching {
		m.deviceMismatches.WithLabelValues(mismatch.Driver, mismatch.Kind).Set(float64(nodes))
	}
}
