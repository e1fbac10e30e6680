package autoscaling

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CapacityQuota bounds what the nodes that it selects may add up to.
type CapacityQuota struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		// Selector selects every node if it is absent.
		Selector *metav1.LabelSelector `json:"selector,omitempty"`
		Limits   Resources             `json:"limits"`
	} `json:"spec"`
	Status CapacityQuotaStatus `json:"status,omitzero"`
}

// Resources are amounts of node capacity, of ResourceNodes, and of GPUs by their type.
type Resources struct {
	Resources corev1.ResourceList `json:"resources"`
}

// ResourceNodes is the number of nodes.
const ResourceNodes corev1.ResourceName = "nodes"

// CapacityQuotaStatus is what the registered nodes use.
type CapacityQuotaStatus struct {
	Used       *Resources         `json:"used,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// ObservedGeneration is not part of v1alpha1.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// The conditions of a quota. Valid has the long name from v1beta1 on.
const (
	Valid         = "Valid"
	ValidLongName = "cluster-autoscaler.kubernetes.io/valid"
	Reconciled    = "Reconciled"
)

// The reasons of those conditions.
const (
	ValidationSucceeded     = "ValidationSucceeded"
	ValidationFailed        = "ValidationFailed"
	ReconciliationSucceeded = "ReconciliationSucceeded"
	ReconciliationFailed    = "ReconciliationFailed"
)
