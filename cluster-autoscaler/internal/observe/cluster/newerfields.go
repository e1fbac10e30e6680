package cluster

import (
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Only this file touches the fields that are new in Kubernetes 1.35, so that an older release line has one file to patch.

// DeclaredFeatures returns the features that the node's kubelet has declared.
func DeclaredFeatures(node *corev1.Node) []string { return node.Status.DeclaredFeatures }

// SetDeclaredFeatures gives the node those features.
func SetDeclaredFeatures(node *corev1.Node, features []string) {
	node.Status.DeclaredFeatures = features
}

// podLevelStatus returns the resources that the pod as a whole has been allocated, and those that it has.
func podLevelStatus(status *corev1.PodStatus) (corev1.ResourceList, *corev1.ResourceRequirements) {
	return status.AllocatedResources, status.Resources
}

func keepPodLevelStatus(in, out *corev1.PodStatus) {
	out.AllocatedResources, out.Resources = podLevelStatus(in)
}

// requestOptions count a pod's requests as the scheduler does.
var requestOptions = resourcehelper.PodResourcesOptions{UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true}
