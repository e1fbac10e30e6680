package template

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

func labelID(key string) string         { return "label " + key }
func taintID(taint corev1.Taint) string { return "taint " + taint.ToString() }

// resetOnConfigChange forgets what was learned under another configuration.
func resetOnConfigChange(saved *checkpoint.Template, group *cloud.NodeGroup, now time.Time) {
	labels := group.Template.Nodes[0].Labels
	config, declared := describeConfig(group, labels)
	if config == saved.Config || saved.Config != "" && group.Template.Incomplete {
		return
	}
	// A release that predicts more of the labels that AKS sets has not changed the node group.
	asBefore, _ := describeConfig(group, lo.OmitBy(labels, func(key, _ string) bool {
		return !slices.Contains(saved.Declared, labelID(key)) && (strings.HasPrefix(key, wellknown.AKSPrefix) || slices.Contains(otherAKSLabels, key))
	}))
	if asBefore == saved.Config {
		saved.Config, saved.Declared = config, declared
		return
	}
	withdrawn := slices.DeleteFunc(slices.Concat(saved.Withdrawn, saved.Declared), func(id string) bool { return slices.Contains(declared, id) })
	*saved = checkpoint.Template{Config: config, Since: now, Declared: declared, Withdrawn: withdrawn, FirstSeen: saved.FirstSeen}
}

// describeConfig returns a digest of the node group's configuration with these labels, and the IDs of
// its labels and taints. The digest is stored, so how it is made must not change.
func describeConfig(group *cloud.NodeGroup, labels map[string]string) (digest string, declared []string) {
	node := group.Template.Nodes[0]
	for key := range labels {
		declared = append(declared, labelID(key))
	}
	for _, taint := range node.Spec.Taints {
		declared = append(declared, taintID(taint))
	}
	slices.Sort(declared)

	text := fmt.Append(nil, group.VMSize, declared)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if key != corev1.LabelHostname && key != imageLabel {
			text = append(append(text, 0), labels[key]...)
		}
	}
	for _, name := range slices.Concat(group.Template.Declared, []corev1.ResourceName{corev1.ResourcePods, corev1.ResourceEphemeralStorage}) {
		text = fmt.Append(text, name, node.Status.Capacity.Name(name, "").String())
	}
	for _, pool := range group.Template.Devices {
		text = append(text, pool.String()...)
	}
	return cluster.Digest(text), declared
}

// fromCurrentConfig reports whether the node was created from the current configuration.
func fromCurrentConfig(saved *checkpoint.Template, node *corev1.Node) bool {
	return node.CreationTimestamp.After(saved.Since)
}

// seenRegistering reports whether we saw the node register, and it was created from the current configuration.
func seenRegistering(saved *checkpoint.Template, node *corev1.Node) bool {
	return fromCurrentConfig(saved, node) && saved.FirstSeen[node.Name].JustRegistered
}

// registersCordoned reports whether the node group's nodes register cordoned: all are cordoned now, and none was
// first seen uncordoned, as it would be before a drain for maintenance.
func registersCordoned(saved *checkpoint.Template, nodes []Node) bool {
	for _, n := range nodes {
		seen, known := saved.FirstSeen[n.Name]
		if !n.Spec.Unschedulable || known && !seen.Cordoned {
			return false
		}
	}
	// A node that was cordoned before we started is far more likely to be under maintenance.
	return len(nodes) > 0 && seenRegistering(saved, nodes[0].Node)
}
