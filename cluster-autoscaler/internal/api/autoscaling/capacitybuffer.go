package autoscaling

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CapacityBuffer asks for spare room.
type CapacityBuffer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              CapacityBufferSpec   `json:"spec"`
	Status            CapacityBufferStatus `json:"status,omitzero"`
}

// CapacityBufferSpec gives the shape of a pod, and how many of them there should be room for.
type CapacityBufferSpec struct {
	ProvisioningStrategy string              `json:"provisioningStrategy,omitempty"`
	PodTemplateRef       *Reference          `json:"podTemplateRef,omitempty"`
	ScalableRef          *ScalableRef        `json:"scalableRef,omitempty"`
	Replicas             *int32              `json:"replicas,omitempty"`
	Percentage           *int32              `json:"percentage,omitempty"`
	Limits               corev1.ResourceList `json:"limits,omitempty"`
}

// ScalableRef names a workload of the same namespace.
type ScalableRef struct {
	APIGroup string `json:"apiGroup,omitempty"`
	Kind     string `json:"kind"`
	Name     string `json:"name"`
}

// CapacityBufferStatus is the spec, resolved to a PodTemplate and a number.
type CapacityBufferStatus struct {
	PodTemplateRef        *Reference         `json:"podTemplateRef,omitempty"`
	PodTemplateGeneration *int64             `json:"podTemplateGeneration,omitempty"`
	ProvisioningStrategy  string             `json:"provisioningStrategy,omitempty"`
	Replicas              *int32             `json:"replicas,omitempty"`
	ReadyReplicas         *int32             `json:"readyReplicas,omitempty"`
	Conditions            []metav1.Condition `json:"conditions,omitempty"`
}

// ActiveCapacity is the only strategy that we serve, and the default.
const ActiveCapacity = "buffer.x-k8s.io/active-capacity"

// IsActive reports whether the buffer has that strategy. Any other is left to whoever serves it.
func (b *CapacityBuffer) IsActive() bool {
	return cmp.Or(b.Spec.ProvisioningStrategy, ActiveCapacity) == ActiveCapacity
}

// The conditions of a buffer.
const (
	ReadyForProvisioning = "ReadyForProvisioning"
	LimitedByQuotas      = "LimitedByQuotas"
	Provisioning         = "Provisioning"
)

// The reasons of those conditions.
const (
	AttributesSetSuccessfully = "AttributesSetSuccessfully"
	BufferError               = "error"
	ResourceQuotasAllocated   = "ResourceQuotasAllocated"
	FakePodsInjected          = "FakePodsInjected"
	NotReadyForProvisioning   = "NotReadyForProvisioning"
	BufferIsEmpty             = "BufferIsEmpty"
	FailedToGetPodTemplate    = "FailedToGetPodTemplate"
	FailedToMakeFakePods      = "FailedToMakeFakePods"
)
