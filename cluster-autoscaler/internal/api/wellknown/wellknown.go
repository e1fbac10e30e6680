// Package wellknown holds the names of the labels, annotations and taints that users and other
// tools rely on.
package wellknown

import (
	corev1 "k8s.io/api/core/v1"
)

// AnnotationPrefix starts the annotations that upstream Cluster Autoscaler defined.
const AnnotationPrefix = "cluster-autoscaler.kubernetes.io/"

// Annotations and labels.
const (
	SafeToEvict         = AnnotationPrefix + "safe-to-evict"
	SafeToEvictVolumes  = AnnotationPrefix + "safe-to-evict-local-volumes"
	EvictDaemonSetPod   = AnnotationPrefix + "enable-ds-eviction"
	DaemonSetPod        = AnnotationPrefix + "daemonset-pod"
	PodScaleUpDelay     = AnnotationPrefix + "pod-scale-up-delay"
	ScaleDownDisabled   = AnnotationPrefix + "scale-down-disabled"
	TemplateNodeLabel   = AnnotationPrefix + "template-node"
	DelayDeletionPrefix = "delay-deletion." + AnnotationPrefix
	GPULabel            = AKSPrefix + "accelerator"
	DoNotDisrupt        = "karpenter.sh/do-not-disrupt"
	SelectedNode        = "volume.kubernetes.io/selected-node"
)

// Domain is the API group of our resources and the prefix of our annotations.
const Domain = "tideline.internal"

// DeletionAnnotation is on a Node while we delete it. Its value says whether the cordon is ours,
// so that whoever leads next can finish or undo the deletion.
const DeletionAnnotation = Domain + "/removal"

// The values of DeletionAnnotation.
const (
	DeletionWithCordon    = "cordoned"
	DeletionWithoutCordon = "tainted"
)

// PriorityConfigMap is the fixed name of the priority expander's ConfigMap.
const PriorityConfigMap = "cluster-autoscaler-priority-expander"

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

// ShutdownTaint is on a node whose VM the cloud controller has found to be shut down.
const ShutdownTaint = "node.cloudprovider.kubernetes.io/shutdown"

// ConditionTaints say what state a node is in, and nothing about its node group.
var ConditionTaints = []string{
	ToBeDeletedTaint, DeletionCandidateTaint,
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeMemoryPressure,
	corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeNetworkUnavailable, corev1.TaintNodeOutOfService,
	UninitializedTaint, ShutdownTaint,
	"cloud.google.com/impending-node-termination", "NodeWithImpairedVolumes",
}
