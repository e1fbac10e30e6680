// Package metrics declares and updates the Prometheus metrics. docs/metrics.md is generated from it.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"k8s.io/apimachinery/pkg/util/sets"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// Metrics are upstream's series under upstream's names, and a few of our own.
type Metrics struct {
	options *options.Options

	safe, nodes, groups, pending, maxNodes, cores, memory, taints *prometheus.GaugeVec
	unneeded, unremovable, cooldown, deletions, activity          *prometheus.GaugeVec
	groupMin, groupMax, groupTarget, groupHealthy, groupBackoff   *prometheus.GaugeVec
	groupPrice, groupCost, plannedCost, blockedCost, unpriced     *prometheus.GaugeVec
	pricesFetched, replacementSaving, freeCores                   *prometheus.GaugeVec
	templateDifferences, deviceMismatches, skippedPods            *prometheus.GaugeVec

	errors, evictions, unregisteredRemoved, skipped, panics, dryRun *prometheus.CounterVec
	added, addedGPU, failed, failedGPU, failedNodes                 *prometheus.CounterVec
	removed, removedGPU, replacements, timeLimits                   *prometheus.CounterVec

	durations, removalLatency *prometheus.HistogramVec
	quantiles                 *prometheus.SummaryVec

	// These are the label values that must go back to 0 when they no longer apply.
	taintTypes     map[string]int
	backoffReasons map[string]map[string]bool
	removable      map[string]removableNode
	mismatching    map[plan.DeviceMismatch]int
	costSeries     map[series]float64
	differing      sets.Set[[3]string]
}

// New registers the series. A standby exports none, so call it once the election is won.
func New(registry prometheus.Registerer, opts *options.Options) *Metrics {
	const namespace = "cluster_autoscaler"
	factory := promauto.With(registry)
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help}, labels)
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
	}
	const gpuResource, gpuName, draDrivers = "gpu_resource_name", "gpu_name", "dra_drivers"
	m := &Metrics{
		options: opts, taintTypes: map[string]int{}, mismatching: map[plan.DeviceMismatch]int{}, backoffReasons: map[string]map[string]bool{},

		safe:        gauge("cluster_safe_to_autoscale", "1 unless too many nodes are unready."),
		nodes:       gauge("nodes_count", "Nodes in each state.", "state"),
		groups:      gauge("node_groups_count", "Node groups that are autoscaled.", "node_group_type"),
		pending:     gauge("unschedulable_pods_count", "Pending pods that the scheduler found unschedulable, or has not yet seen, and those that proactive scale-up expects.", "type"),
		maxNodes:    gauge("max_nodes_count", "The most nodes that the node groups and limits allow."),
		cores:       gauge("cluster_cpu_current_cores", "Cores of the nodes that are not being deleted."),
		memory:      gauge("cluster_memory_current_bytes", "Memory of the nodes that are not being deleted."),
		taints:      gauge("node_taints_count", "Taints on nodes, by type.", "type"),
		unneeded:    gauge("unneeded_nodes_count", "Unneeded nodes, which are deleted once they have been unneeded for long enough."),
		unremovable: gauge("unremovable_nodes_count", "Nodes that cannot be removed, by Cluster Autoscaler's number for the reason.", "reason"),
		cooldown:    gauge("scale_down_in_cooldown", "1 while a scale-down delay holds back every node deletion."),
		deletions:   gauge("pending_node_deletions", "Node deletions in progress."),
		activity:    gauge("last_activity", "When each activity last began, in Unix seconds.", "activity"),

		groupMin:     gauge("node_group_min_count", "The node group's minimum size.", "node_group"),
		groupMax:     gauge("node_group_max_count", "The node group's maximum size.", "node_group"),
		groupTarget:  gauge("node_group_target_count", "The node group's size in Azure.", "node_group"),
		groupHealthy: gauge("node_group_healthiness", "1 unless the node group is unreadable or has too many unready nodes.", "node_group"),
		groupBackoff: gauge("node_group_backoff_status", "1 for the error that keeps the node group in backoff.", "node_group", "reason"),

		templateDifferences: gauge("node_group_template_difference", "1 for each label, taint or resource in which the node group's newest node is not as its configuration predicts. It needs no flag.", "node_group", "kind", "name"),
		deviceMismatches:    gauge("dra_node_template_resources_mismatch", "Ready nodes whose pools of a DRA driver are missing, extra or a mismatch, against their template node.", "driver", "mismatch_type"),

		groupPrice:        gauge("node_group_price_per_hour", "The price of the node group's next VM, if it has one. It needs no flag.", "node_group", "currency", "source"),
		groupCost:         gauge("node_group_cost_per_hour", "What the node group's VMs cost, if it has a price. It needs no flag.", "node_group", "currency"),
		plannedCost:       gauge("planned_cost_per_hour", "What all node groups will cost once the scale-ups, the unneeded nodes and the replacements are dealt with.", "currency"),
		blockedCost:       gauge("blocked_cost_per_hour", "What the nodes cost that could go but for a blocker, by its reason code.", "reason", "currency"),
		unpriced:          gauge("unpriced_node_groups_count", "Node groups that have VMs and no price, while others have one."),
		pricesFetched:     gauge("prices_fetched_timestamp_seconds", "When the Retail Prices API listed the oldest price in use."),
		replacementSaving: gauge("replacement_saving_per_hour", "What the replacements in each phase will save.", "phase", "currency"),
		freeCores:         gauge("azure_quota_free_cores", "What is left of each core quota that a node group draws on.", "quota"),
		replacements:      counter("replacements_total", "Replacements of nodes that have started, finished or failed.", "event"),

		errors:              counter("errors_total", "Loop iterations that failed.", "type"),
		evictions:           counter("evicted_pods_total", "Pod evictions, by result.", "eviction_result"),
		unregisteredRemoved: counter("old_unregistered_nodes_removed_count", "Instances deleted because they never registered as nodes."),
		skipped:             counter("skipped_scale_events_count", "Decisions held back by a limit on cores or memory.", "direction", "reason"),
		added:               counter("scaled_up_nodes_total", "Nodes that scale-ups have requested from Azure.", gpuResource, gpuName, draDrivers),
		addedGPU:            counter("scaled_up_gpu_nodes_total", "GPU nodes that scale-ups have requested from Azure.", gpuResource, gpuName),
		failed:              counter("failed_scale_ups_total", "Scale-ups that failed.", "reason", gpuResource, gpuName, draDrivers),
		failedGPU:           counter("failed_gpu_scale_ups_total", "Scale-ups of GPU node groups that failed.", "reason", gpuResource, gpuName),
		failedNodes:         counter("failed_node_creations_total", "Nodes that were requested but not created.", "reason"),
		removed:             counter("scaled_down_nodes_total", "Nodes deleted by scale-down.", "reason", gpuResource, gpuName, draDrivers),
		removedGPU:          counter("scaled_down_gpu_nodes_total", "GPU nodes deleted by scale-down.", "reason", gpuResource, gpuName),
		panics:              counter("recovered_panics_total", "Pods, nodes and node groups skipped because deciding on them panicked."),
		dryRun:              counter("dry_run_actions_total", "Actions that a dry run would have taken.", "action"),

		durations: factory.NewHistogramVec(prometheus.HistogramOpts{
			Namespace: namespace, Name: "function_duration_seconds", Help: "Time taken by each part of a loop iteration.", Buckets: durationBuckets(),
		}, []string{"function"}),
		removalLatency: factory.NewHistogramVec(prometheus.HistogramOpts{
			Namespace: namespace, Name: "node_removal_latency_seconds", Buckets: prometheus.ExponentialBuckets(1, 1.5, 19),
			Help: "Time from the end of an unneeded node's timer until its deletion starts, or it is needed again. It needs --node-removal-latency-tracking-enabled.",
		}, []string{"deleted", "delay_reason"}),
		quantiles: factory.NewSummaryVec(prometheus.SummaryOpts{
			Namespace: namespace, Name: "function_duration_quantile_seconds", Help: "Quantiles of the time taken by each part of a loop iteration.",
			MaxAge: time.Hour, Objectives: map[float64]float64{0.5: 0.05, 0.9: 0.01, 0.99: 0.001},
		}, []string{"function"}),
	}

	bounds := opts.Policy.Limits
	for name, limit := range map[string]policy.Range{"cpu_limits_cores": bounds.Cores, "memory_limits_bytes": bounds.MemoryBytes} {
		series := gauge(name, "The lower and upper limit on the cluster's total.", "direction")
		series.WithLabelValues("minimum").Set(float64(limit.Min))
		series.WithLabelValues("maximum").Set(float64(limit.Max))
	}
	m.skippedPods = gauge("skipped_pods_count", "Pending pods that the last decision has left to the next, for lack of time.", "requestor")
	m.timeLimits = counter("time_limit_reached_total", "Decisions that were cut short, by the flag that set the limit.", "flag")
	m.startAtZero()
	return m
}

func durationBuckets() []float64 {
	if options.UpstreamMinor < 36 {
		return prometheus.ExponentialBuckets(0.01, 1.5, 30)
	}
	return prometheus.ExponentialBucketsRange(0.1, 1800, 150)
}

// startAtZero creates the series that alerts compute a rate of, so that the first event shows.
func (m *Metrics) startAtZero() {
	for _, kind := range []string{"cloudProviderError", "apiCallError", "internalError", "transientError", "configurationError", "nodeGroupDoesNotExistError", "unexpectedScaleDownStateError"} {
		m.errors.WithLabelValues(kind)
	}
	for _, reason := range []string{"cloudProviderError", "apiCallError", "timeout"} {
		m.failed.WithLabelValues(reason, "", "", "")
		m.failedNodes.WithLabelValues(reason)
	}
	for _, reason := range []string{"underutilized", "empty", "unready"} {
		m.removed.WithLabelValues(reason, "", "", "")
	}
	if m.options.Policy.Consolidation.Enabled {
		for _, event := range []string{"started", "finished", "failed"} {
			m.replacements.WithLabelValues(event)
		}
	}
	for _, direction := range []string{"up", "down"} {
		m.skipped.WithLabelValues(direction, "CpuResourceLimit")
		m.skipped.WithLabelValues(direction, "MemoryResourceLimit")
	}
	for _, flag := range options.TimeLimitFlags {
		m.timeLimits.WithLabelValues(flag)
	}
	m.skippedPods.WithLabelValues(skippedPodsRequestor)
	m.evictions.WithLabelValues("succeeded")
	m.evictions.WithLabelValues("failed")
	m.added.WithLabelValues("", "", "")
	m.unregisteredRemoved.WithLabelValues()
	m.panics.WithLabelValues()
	m.deletions.WithLabelValues()
}
