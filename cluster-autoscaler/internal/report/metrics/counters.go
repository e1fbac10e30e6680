package metrics

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Took records how long a part of a loop iteration took.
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

// Failed counts a loop iteration that ended in an error of that type.
func (m *Metrics) Failed(kind string) { m.errors.WithLabelValues(kind).Inc() }

// SetPendingDeletions records how many node deletions are in progress.
func (m *Metrics) SetPendingDeletions(n int) { m.deletions.WithLabelValues().Set(float64(n)) }

// Evicted counts an eviction as "succeeded" or "failed".
func (m *Metrics) Evicted(result string) { m.evictions.WithLabelValues(result).Inc() }

// DeletedUnregistered counts an instance that was deleted because it never registered.
func (m *Metrics) DeletedUnregistered() { m.unregisteredRemoved.WithLabelValues().Inc() }

// DryRun counts an action that a dry run has left out.
func (m *Metrics) DryRun(action string) { m.dryRun.WithLabelValues(action).Inc() }

// gpuLabels returns a node's GPU resource and the name of its type, or two empty strings.
func gpuLabels(node *corev1.Node) (resource, name string) {
	if node == nil {
		return "", ""
	}
	found, count := cluster.GPUs(node.Status.Capacity)
	switch label, labelled := node.Labels[wellknown.GPULabel]; {
	case !labelled && count == 0:
		return "", ""
	case count == 0:
		return string(cluster.GPUResources[0]), "missing-gpu"
	case label == "":
		return string(found), "generic"
	case slices.Contains([]string{"nvidia-tesla-a100", "nvidia-tesla-k80", "nvidia-tesla-p100", "nvidia-tesla-v100"}, label):
		return string(found), label
	}
	return string(found), "not-listed"
}

// driverLabel bounds the number of series, by giving all drivers that are not well known one name.
func driverLabel(driver string) string {
	return lo.Ternary(slices.Contains([]string{"compute-domain.nvidia.com", "dra.net", "gpu.nvidia.com", "tpu.google.com"}, driver), driver, "custom.driver")
}

func driversLabel(drivers []string) string {
	return strings.Join(sets.List(sets.New(lo.Map(drivers, func(driver string, _ int) string { return driverLabel(driver) })...)), ",")
}

// ScaledUp counts nodes that Azure has agreed to create.
func (m *Metrics) ScaledUp(group *plan.NodeGroupStatus, nodes int) {
	resource, name := gpuLabels(group.Template)
	m.added.WithLabelValues(resource, name, driversLabel(group.DeviceDrivers)).Add(float64(nodes))
	if resource != "" {
		m.addedGPU.WithLabelValues(resource, name).Add(float64(nodes))
	}
}

// FailedScaleUp counts a failed scale-up, and the nodes that it did not bring.
func (m *Metrics) FailedScaleUp(group *plan.NodeGroupStatus, reason string, nodes int) {
	resource, name := gpuLabels(group.Template)
	m.failed.WithLabelValues(reason, resource, name, driversLabel(group.DeviceDrivers)).Inc()
	m.failedNodes.WithLabelValues(reason).Add(float64(max(nodes, 0)))
	if resource != "" {
		m.failedGPU.WithLabelValues(reason, resource, name).Inc()
	}
}

// ScaledDown counts a deleted node.
func (m *Metrics) ScaledDown(deletion plan.NodeDeletion, node *corev1.Node) {
	reason := "underutilized"
	if deletion.Unready {
		reason = "unready"
	} else if deletion.Empty {
		reason = "empty"
	}
	resource, name := gpuLabels(node)
	m.removed.WithLabelValues(reason, resource, name, driversLabel(deletion.DeviceDrivers)).Inc()
	if resource != "" {
		m.removedGPU.WithLabelValues(reason, resource, name).Inc()
	}
}
