package template

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// The prefixes by which a taint declares its own kind.
const (
	IgnorePrefix  = "ignore-taint." + wellknown.AnnotationPrefix
	startupPrefix = "startup-taint." + wellknown.AnnotationPrefix
	statusPrefix  = "status-taint." + wellknown.AnnotationPrefix
)

// UninitializedTaint is on a node until its cloud controller has filled it in.
const UninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// ConditionTaints say what state a node is in, and nothing about its group.
var ConditionTaints = []string{
	wellknown.ToBeDeletedTaint, wellknown.DeletionCandidateTaint,
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeMemoryPressure,
	corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeNetworkUnavailable, corev1.TaintNodeOutOfService,
	UninitializedTaint, "node.cloudprovider.kubernetes.io/shutdown",
	"cloud.google.com/impending-node-termination", "NodeWithImpairedVolumes",
}

// IsStartupTaint reports whether a node with that taint is still starting.
func IsStartupTaint(key string, policy *policy.Nodes) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	return hasPrefix(startupPrefix) || hasPrefix(IgnorePrefix) ||
		slices.Contains(policy.StartupTaints, key) || slices.ContainsFunc(policy.StartupTaintPrefixes, hasPrefix)
}

// IsStatusTaint reports whether the taint concerns one ready node only.
func IsStatusTaint(key string, policy *policy.Nodes) bool {
	return strings.HasPrefix(key, statusPrefix) || slices.Contains(policy.StatusTaints, key)
}

// lastingTaints returns those that a new node would keep once it has started.
func (b *Builder) lastingTaints(taints []corev1.Taint) (lasting []corev1.Taint) {
	for _, taint := range taints {
		if !slices.Contains(ConditionTaints, taint.Key) && !IsStartupTaint(taint.Key, &b.Policy.Nodes) && !IsStatusTaint(taint.Key, &b.Policy.Nodes) {
			lasting = append(lasting, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	return lasting
}
