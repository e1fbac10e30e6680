package manifest

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// knownPriorities returns the classes that every cluster has, and those that its pods show. The default class is under "".
func knownPriorities(view *cluster.View) map[string]*schedulingv1.PriorityClass {
	classes := map[string]*schedulingv1.PriorityClass{"system-cluster-critical": {Value: 2_000_000_000}, "system-node-critical": {Value: 2_000_001_000}}
	for _, pod := range view.Pods {
		if name := pod.Spec.PriorityClassName; name != "" && pod.Spec.Priority != nil && (classes[name] == nil || classes[name].Value < pod.Priority()) {
			classes[name] = &schedulingv1.PriorityClass{Value: pod.Priority(), PreemptionPolicy: pod.Spec.PreemptionPolicy}
		}
	}
	return classes
}

// setPriority does the API server's part.
func (w *whatIf) setPriority(spec *corev1.PodSpec) {
	switch class := w.priorities[spec.PriorityClassName]; {
	case spec.Priority != nil:
	case class != nil:
		spec.Priority, spec.PreemptionPolicy = &class.Value, cmp.Or(spec.PreemptionPolicy, class.PreemptionPolicy)
	case spec.PriorityClassName != "":
		w.Warn("PriorityClass %s was not found, so its pods have priority 0; give it with the manifests", spec.PriorityClassName)
	}
}

func (w *whatIf) addPod(pod *corev1.Pod, claims []corev1.PersistentVolumeClaim) error {
	if w.room--; w.room < 0 {
		return fmt.Errorf("the manifests make more pods than the limit of %d", w.MaxPods)
	}
	pod.UID, pod.CreationTimestamp = types.UID(pod.Namespace+"/"+pod.Name), metav1.Time{}
	MarkUnschedulable(pod)
	w.setPriority(&pod.Spec)
	for _, template := range claims {
		name := template.Name + "-" + pod.Name
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
			Name: template.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}},
		})
		w.addClaim(metav1.ObjectMeta{Namespace: pod.Namespace, Name: name, Annotations: maps.Clone(template.Annotations)}, template.Spec)
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
			w.addClaim(metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: pod.Name + "-" + volume.Name,
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
			}, volume.Ephemeral.VolumeClaimTemplate.Spec)
		}
	}
	for _, entry := range pod.Spec.ResourceClaims {
		if _, awaited := (&cluster.Pod{Pod: *pod}).ResourceClaimName(&entry); awaited && entry.ResourceClaimTemplateName != nil {
			w.addResourceClaim(pod, entry)
		}
	}
	w.Queue.Put(pod)
	return nil
}

func (w *whatIf) addResourceClaim(pod *corev1.Pod, entry corev1.PodResourceClaim) {
	template := w.claimTemplate(cluster.Key{Namespace: pod.Namespace, Name: *entry.ResourceClaimTemplateName})
	if template == nil {
		w.Warn("ResourceClaimTemplate %s is in no file, and no pod has a claim from it; give it with the manifests", *entry.ResourceClaimTemplateName)
		return
	}
	claim := &resourcev1.ResourceClaim{Spec: template.Spec.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: pod.Name + "-" + entry.Name,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
	}}
	pod.Status.ResourceClaimStatuses = append(pod.Status.ResourceClaimStatuses, corev1.PodResourceClaimStatus{Name: entry.Name, ResourceClaimName: &claim.Name})
	w.Queue.Put(claim)
}

// claimTemplate falls back on the claim of a pod that uses the template.
func (w *whatIf) claimTemplate(key cluster.Key) *resourcev1.ResourceClaimTemplate {
	if template, known := w.claimTemplates[key]; known {
		return template
	}
	w.claimTemplates[key] = nil
	for _, pod := range w.View.Pods.Sorted() {
		for i, entry := range pod.Spec.ResourceClaims {
			name, _ := pod.ResourceClaimName(&pod.Spec.ResourceClaims[i])
			if claim := w.View.ResourceClaims[cluster.Key{Namespace: pod.Namespace, Name: name}]; claim != nil && pod.Namespace == key.Namespace && lo.FromPtr(entry.ResourceClaimTemplateName) == key.Name {
				w.claimTemplates[key] = &resourcev1.ResourceClaimTemplate{Spec: resourcev1.ResourceClaimTemplateSpec{Spec: claim.Spec}}
			}
		}
	}
	return w.claimTemplates[key]
}

func (w *whatIf) addClaim(meta metav1.ObjectMeta, spec corev1.PersistentVolumeClaimSpec) {
	if w.View.Claims[cluster.Key{Namespace: meta.Namespace, Name: meta.Name}] != nil {
		return
	}
	spec.StorageClassName = cmp.Or(spec.StorageClassName, new(w.View.DefaultStorageClass()))
	if class := *spec.StorageClassName; w.View.StorageClasses.Named(class) == nil {
		w.Warn("storage class %q is not in the cluster, so its claims cannot be bound", class)
	}
	w.Queue.Put(&corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: spec})
}

// MarkUnschedulable makes a pod look as if the scheduler had tried it. If it fits a node after
// all, the plan finds that out.
func MarkUnschedulable(pod *corev1.Pod) {
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, ResourceClaimStatuses: pod.Status.ResourceClaimStatuses, Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
	}}
}
