package report

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// Metrics are upstream's series under upstream's names, and a few of our own.
type Metrics struct {
	options *options.Options

	safe, nodes, groups, pending, maxNodes, cores, memory, taints *prometheus.GaugeVec
	unneeded, unremovable, cooldown, deletions, activity          *prometheus.GaugeVec
	groupMin, groupMax, groupTarget, groupHealthy, groupBackoff   *prometheus.GaugeVec

	errors, evictions, unregisteredRemoved, skipped, panics, dryRun *prometheus.CounterVec
	added, addedGPU, failed, failedGPU, failedNodes                 *prometheus.CounterVec
	removed, removedGPU                                             *prometheus.CounterVec

	durations *prometheus.HistogramVec
	quantiles *prometheus.SummaryVec

	// These are the label values that must go back to 0 when they no longer apply.
	taintTypes     map[string]int
	backoffReasons map[string]map[string]bool
}

// NewMetrics registers the series. A standby exports none, so call it once the election is won.
func NewMetrics(registry prometheus.Registerer, opts *options.Options) *Metrics {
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
		options: opts, taintTypes: map[string]int{}, backoffReasons: map[string]map[string]bool{},

		safe:        gauge("cluster_safe_to_autoscale", "1 unless too many nodes are unready."),
		nodes:       gauge("nodes_count", "Nodes in each state.", "state"),
		groups:      gauge("node_groups_count", "Node groups.", "node_group_type"),
		pending:     gauge("unschedulable_pods_count", "Pods that wait for a node.", "type"),
		maxNodes:    gauge("max_nodes_count", "The most nodes that the groups and limits allow."),
		cores:       gauge("cluster_cpu_current_cores", "Cores of the nodes that stay."),
		memory:      gauge("cluster_memory_current_bytes", "Memory of the nodes that stay."),
		taints:      gauge("node_taints_count", "Taints on nodes.", "type"),
		unneeded:    gauge("unneeded_nodes_count", "Nodes that can go once their timers have run."),
		unremovable: gauge("unremovable_nodes_count", "Nodes kept, by upstream's number for the cause.", "reason"),
		cooldown:    gauge("scale_down_in_cooldown", "1 while a delay holds all removals."),
		deletions:   gauge("pending_node_deletions", "Removals under way."),
		activity:    gauge("last_activity", "When each activity last began, in Unix seconds.", "activity"),

		groupMin:     gauge("node_group_min_count", "The group's minimum size.", "node_group"),
		groupMax:     gauge("node_group_max_count", "The group's maximum size.", "node_group"),
		groupTarget:  gauge("node_group_target_count", "The group's size in Azure.", "node_group"),
		groupHealthy: gauge("node_group_healthiness", "1 unless the group is unreadable or has too many unready nodes.", "node_group"),
		groupBackoff: gauge("node_group_backoff_status", "1 for the error that keeps the group in backoff.", "node_group", "reason"),

		errors:              counter("errors_total", "Passes that failed.", "type"),
		evictions:           counter("evicted_pods_total", "Evictions.", "eviction_result"),
		unregisteredRemoved: counter("old_unregistered_nodes_removed_count", "Machines deleted for never registering."),
		skipped:             counter("skipped_scale_events_count", "Decisions held back by a limit on cores or memory.", "direction", "reason"),
		added:               counter("scaled_up_nodes_total", "Nodes asked of Azure.", gpuResource, gpuName, draDrivers),
		addedGPU:            counter("scaled_up_gpu_nodes_total", "GPU nodes asked of Azure.", gpuResource, gpuName),
		failed:              counter("failed_scale_ups_total", "Scale-ups that failed.", "reason", gpuResource, gpuName, draDrivers),
		failedGPU:           counter("failed_gpu_scale_ups_total", "Scale-ups of GPU groups that failed.", "reason", gpuResource, gpuName),
		failedNodes:         counter("failed_node_creations_total", "Nodes that failed scale-ups did not give.", "reason"),
		removed:             counter("scaled_down_nodes_total", "Nodes removed.", "reason", gpuResource, gpuName, draDrivers),
		removedGPU:          counter("scaled_down_gpu_nodes_total", "GPU nodes removed.", "reason", gpuResource, gpuName),
		panics:              counter("recovered_panics_total", "Pods, nodes and groups set aside after a panic."),
		dryRun:              counter("dry_run_actions_total", "What a dry run would have done.", "action"),

		durations: factory.NewHistogramVec(prometheus.HistogramOpts{
			Namespace: namespace, Name: "function_duration_seconds", Help: "Time taken by each part of a pass.", Buckets: durationBuckets(),
		}, []string{"function"}),
		quantiles: factory.NewSummaryVec(prometheus.SummaryOpts{
			Namespace: namespace, Name: "function_duration_quantile_seconds", Help: "Quantiles of the time taken by each part of a pass.",
			MaxAge: time.Hour, Objectives: map[float64]float64{0.5: 0.05, 0.9: 0.01, 0.99: 0.001},
		}, []string{"function"}),
	}

	bounds := opts.Policy.Limits
	for name, limit := range map[string]policy.Range{"cpu_limits_cores": bounds.Cores, "memory_limits_bytes": bounds.MemoryBytes} {
		series := gauge(name, "The bounds on the cluster's total.", "direction")
		series.WithLabelValues("minimum").Set(float64(limit.Min))
		series.WithLabelValues("maximum").Set(float64(limit.Max))
	}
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
	for _, direction := range []string{"up", "down"} {
		m.skipped.WithLabelValues(direction, "CpuResourceLimit")
		m.skipped.WithLabelValues(direction, "MemoryResourceLimit")
	}
	m.evictions.WithLabelValues("succeeded")
	m.evictions.WithLabelValues("failed")
	m.added.WithLabelValues("", "", "")
	m.unregisteredRemoved.WithLabelValues()
	m.panics.WithLabelValues()
	m.deletions.WithLabelValues()
}

// Took records how long a part of a pass took.
func (m *Metrics) Took(function string, d time.Duration) {
	m.durations.WithLabelValues(function).Observe(d.Seconds())
	m.quantiles.WithLabelValues(function).Observe(d.Seconds())
}

// Began records that the activities begin now.
func (m *Metrics) Began(activities ...string) {
	for _, activity := range activities {
		m.activity.WithLabelValues(activity).Set(float64(time.Now().Unix()))
	}
}

// Failed counts a pass that ended in an error of that type.
func (m *Metrics) Failed(kind string) { m.errors.WithLabelValues(kind).Inc() }

// SetPendingDeletions records how many removals are under way.
func (m *Metrics) SetPendingDeletions(n int) { m.deletions.WithLabelValues().Set(float64(n)) }
