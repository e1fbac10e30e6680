package scene

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
)

func newMeta(name string, created time.Time) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, UID: types.UID(name), Generation: 1, CreationTimestamp: metav1.NewTime(created)}
}

// NewPodTemplate returns a template of NewPod's pods.
func NewPodTemplate(name string, options ...PodOption) *corev1.PodTemplate {
	pod := NewPod(name, name, time.Time{}, options...)
	return &corev1.PodTemplate{ObjectMeta: newMeta(name, time.Time{}), Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}}
}

// NewRequest returns a ProvisioningRequest for pods of the PodTemplate that has its name.
func NewRequest(name, class string, count int, created time.Time) *autoscaling.ProvisioningRequest {
	request := &autoscaling.ProvisioningRequest{
		TypeMeta: metav1.TypeMeta{APIVersion: autoscaling.Group + "/v1", Kind: "ProvisioningRequest"}, ObjectMeta: newMeta(name, created),
	}
	request.Spec.ProvisioningClassName = class
	request.Spec.PodSets = []autoscaling.PodSet{{PodTemplateRef: autoscaling.Reference{Name: name}, Count: int32(count)}}
	return request
}

// NewBuffer returns a CapacityBuffer that has been resolved to the PodTemplate that has its name.
func NewBuffer(name string, replicas int) *autoscaling.CapacityBuffer {
	buffer := &autoscaling.CapacityBuffer{TypeMeta: metav1.TypeMeta{APIVersion: autoscaling.Group + "/v1beta1", Kind: "CapacityBuffer"}, ObjectMeta: newMeta(name, time.Time{})}
	buffer.Spec = autoscaling.CapacityBufferSpec{PodTemplateRef: &autoscaling.Reference{Name: name}, Replicas: new(int32(replicas))}
	buffer.Status = autoscaling.CapacityBufferStatus{
		PodTemplateRef: buffer.Spec.PodTemplateRef, Replicas: buffer.Spec.Replicas, PodTemplateGeneration: new(int64(1)),
		Conditions: []metav1.Condition{{Type: autoscaling.ReadyForProvisioning, Status: metav1.ConditionTrue}},
	}
	return buffer
}

// NewQuota returns a CapacityQuota on one resource of the nodes with those labels.
func NewQuota(name string, labels map[string]string, of corev1.ResourceName, limit string) *autoscaling.CapacityQuota {
	quota := &autoscaling.CapacityQuota{TypeMeta: metav1.TypeMeta{APIVersion: autoscaling.Group + "/v1beta1", Kind: "CapacityQuota"}, ObjectMeta: newMeta(name, time.Time{})}
	quota.Namespace, quota.Spec.Limits.Resources = "", corev1.ResourceList{of: resource.MustParse(limit)}
	if labels != nil {
		quota.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
	}
	return quota
}
