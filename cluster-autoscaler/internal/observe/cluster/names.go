package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// AnnotationPrefix starts the annotations that upstream Cluster Autoscaler defined.
const AnnotationPrefix = "cluster-autoscaler.kubernetes.io/"

// Annotations and labels that users and other tools rely on.
const (
	SafeToEvict         = AnnotationPrefix + "safe-to-evict"
	SafeToEvictVolumes  = AnnotationPrefix + "safe-to-evict-local-volumes"
	EvictDaemonSetPod   = AnnotationPrefix + "enable-ds-eviction"
	DaemonSetPod        = AnnotationPrefix + "daemonset-pod"
	PodScaleUpDelay     = AnnotationPrefix + "pod-scale-up-delay"
	ScaleDownDisabled   = AnnotationPrefix + "scale-down-disabled"
	TemplateNodeLabel   = AnnotationPrefix + "template-node"
	DelayDeletionPrefix = "delay-deletion." + AnnotationPrefix
	GPULabel            = "kubernetes.azure.com/accelerator"
	SelectedNode        = "volume.kubernetes.io/selected-node"
	podSource           = "kubernetes.io/config.source"
)

// The autoscaler's own taints.
const (
	DeletionTaint  = "ToBeDeletedByClusterAutoscaler"
	CandidateTaint = "DeletionCandidateOfClusterAutoscaler"
)

// Domain is the API group of our resources and the prefix of our annotations.
const Domain = "tideline.internal"

// RemovalAnnotation is on a Node while we remove it. Its value says whether the cordon is ours,
// so that whoever leads next can finish or undo the removal.
const RemovalAnnotation = Domain + "/removal"

// handEdits lists what kubectl set on a Node: label keys, and handEditedTaints. It exists only
// on trimmed objects, in place of the managed fields.
const (
	handEdits        = Domain + "/hand-edits"
	handEditedTaints = "(taints)"
)

// PriorityConfigMap is the fixed name of the priority expander's ConfigMap.
const PriorityConfigMap = "cluster-autoscaler-priority-expander"

// FindTaint returns the node's taint with that key, or nil.
func FindTaint(node *corev1.Node, key string) *corev1.Taint {
	if i := slices.IndexFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key }); i >= 0 {
		return &node.Spec.Taints[i]
	}
	return nil
}

// FindCondition returns the node's condition of that type, or one with an empty status.
func FindCondition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.NodeCondition{}
}
