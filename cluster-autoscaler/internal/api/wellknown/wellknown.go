// Package wellknown holds the names of the labels, annotations and taints that users and other
// tools rely on.
package wellknown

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
	GPULabel            = "kubernetes.azure.com/accelerator"
	SelectedNode        = "volume.kubernetes.io/selected-node"
)

// Domain is the API group of our resources and the prefix of our annotations.
const Domain = "tideline.internal"

// DeletionAnnotation is on a Node while we delete it. Its value says whether the cordon is ours,
// so that whoever leads next can finish or undo the deletion.
const DeletionAnnotation = Domain + "/removal"

// PriorityConfigMap is the fixed name of the priority expander's ConfigMap.
const PriorityConfigMap = "cluster-autoscaler-priority-expander"
