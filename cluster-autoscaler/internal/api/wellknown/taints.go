package wellknown

import corev1 "k8s.io/api/core/v1"

// The autoscaler's own taints.
const (
	ToBeDeletedTaint       = "ToBeDeletedByClusterAutoscaler"
	DeletionCandidateTaint = "DeletionCandidateOfClusterAutoscaler"
)

// The prefixes by which a taint declares its own kind.
const (
	IgnoreTaintPrefix  = "ignore-taint." + AnnotationPrefix
	StartupTaintPrefix = "startup-taint." + AnnotationPrefix
	StatusTaintPrefix  = "status-taint." + AnnotationPrefix
)

// UninitializedTaint is on a node until its cloud controller has filled it in.
const UninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// ConditionTaints say what state a node is in, and nothing about its node group.
var ConditionTaints = []string{
	ToBeDeletedTaint, DeletionCandidateTaint,
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeMemoryPressure,
	corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeNetworkUnavailable, corev1.TaintNodeOutOfService,
	UninitializedTaint, "node.cloudprovider.kubernetes.io/shutdown",
	"cloud.google.com/impending-node-termination", "NodeWithImpairedVolumes",
}
