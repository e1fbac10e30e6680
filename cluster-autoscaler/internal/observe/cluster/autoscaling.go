package cluster

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
)

// PodTemplate is a PodTemplate reduced to the pod that it describes.
type PodTemplate struct {
	corev1.PodTemplate
	Pod *Pod `json:"-"`
}

func (t *Trimmer) podTemplate(template *corev1.PodTemplate) *PodTemplate {
	pod := &corev1.Pod{ObjectMeta: template.Template.ObjectMeta, Spec: template.Template.Spec}
	pod.Name, pod.Namespace, pod.OwnerReferences, pod.Spec.NodeName = template.Name, template.Namespace, nil, ""
	trimmed := &PodTemplate{PodTemplate: corev1.PodTemplate{ObjectMeta: statusMeta(template)}, Pod: t.Pod(pod)}
	trimmed.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: trimmed.Pod.Labels}, Spec: trimmed.Pod.Spec}
	return trimmed
}

// statusMeta keeps the generation too, which a status refers to.
func statusMeta(object metav1.Object) metav1.ObjectMeta {
	meta := trimMeta(object)
	meta.Generation = object.GetGeneration()
	return meta
}

// Copy returns a pod like this one that exists only in a decision.
func (p *Pod) Copy(name string, annotations map[string]string) *Pod {
	pod := *p
	// No real UID has a space.
	pod.Name, pod.UID, pod.Annotations, pod.Status = name, types.UID(p.Namespace+" "+name), annotations, corev1.PodStatus{}
	return &pod
}

// ConsumedRequest returns the ProvisioningRequest that has made room for the pod, if the pod names one.
func (p *Pod) ConsumedRequest() (_ Key, consumes bool) {
	name := cmp.Or(p.Annotations[autoscaling.ConsumeAnnotation], p.Annotations[autoscaling.LegacyConsumeAnnotation])
	return Key{Namespace: p.Namespace, Name: name}, name != ""
}

// PodGroup is a group of pods that the scheduler may have to place together. Kubernetes' own Go type differs by minor.
type PodGroup struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		SchedulingPolicy struct {
			Gang struct {
				MinCount int32 `json:"minCount,omitempty"`
			} `json:"gang,omitzero"`
		} `json:"schedulingPolicy"`
	} `json:"spec"`
}
