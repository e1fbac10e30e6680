package template

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// applyLearned lays what live nodes have shown over a node built from the configuration.
func applyLearned(l *checkpoint.Learned, node *corev1.Node, group *cloud.NodeGroup) {
	zone, mixed := cluster.ZoneOf(node), group.Template.Largest != nil
	for _, key := range l.Absent {
		delete(node.Labels, key)
	}
	for key, value := range l.Labels {
		// The next node has the pool's image, and in an instance mix it may be of any size.
		if (key != imageLabel || !lo.HasKey(node.Labels, key)) && (!mixed || !slices.Contains(sizeLabels, key)) {
			node.Labels[key] = lo.Ternary(value == zonePlaceholder, zone, value)
		}
	}
	for _, taint := range l.Taints {
		if !hasTaint(node, &taint) {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
	overlay := func(declared, learned corev1.ResourceList) corev1.ResourceList {
		merged := lo.Assign(declared)
		for name, amount := range learned {
			// A tag overrides live nodes, unless it declares more than they have. So does the least of a mix.
			configured, isConfigured := declared[name]
			overridden := slices.Contains(group.Template.Declared, name) || mixed && (isConfigured || cluster.IsGPU(name))
			if !overridden || isNative(name) && amount.Cmp(configured) < 0 {
				merged[name] = amount
			}
		}
		return merged
	}
	node.Status.Capacity = overlay(node.Status.Capacity, l.Capacity)
	node.Status.Allocatable = overlay(node.Status.Allocatable, l.Allocatable)
	dropOtherGPUs(l, node, group)
	cluster.SetDeclaredFeatures(node, l.Features)
}

// dropOtherGPUs removes the VM size's whole GPUs if live nodes advertise them in another form, such as MIG slices.
// GPUs that a tag declares stay.
func dropOtherGPUs(l *checkpoint.Learned, node *corev1.Node, group *cloud.NodeGroup) {
	advertised := cluster.GPUsIn(l.Allocatable)
	for _, name := range cluster.GPUsIn(node.Status.Allocatable) {
		if len(advertised) > 0 && !slices.Contains(advertised, name) && !slices.Contains(group.Template.Declared, name) {
			delete(node.Status.Capacity, name)
			delete(node.Status.Allocatable, name)
		}
	}
}
