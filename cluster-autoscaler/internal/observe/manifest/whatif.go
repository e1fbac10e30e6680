package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// MaxReplicas is Kubernetes' own limit on the pods of a cluster.
const MaxReplicas = 150_000

// WhatIf works out what Kubernetes' controllers would create if manifests were applied.
type WhatIf struct {
	// View is the cluster as it is.
	View *cluster.View
	// Put receives each new object, and Warn what the result leaves out.
	Put  func(metav1.Object)
	Warn func(format string, args ...any)
	// ClaimTemplates are the ResourceClaimTemplates of the files, since a view holds none.
	ClaimTemplates map[cluster.Key]*resourcev1.ResourceClaimTemplate
}

// Apply adds an object, with the pods and claims that would follow from it.
func (w *WhatIf) Apply(object metav1.Object) error {
	if object.GetUID() == "" {
		object.SetUID(types.UID(fmt.Sprintf("%T %s/%s", object, object.GetNamespace(), object.GetName())))
	}
	switch o := object.(type) {
	case *corev1.Pod:
		if o.Spec.NodeName == "" {
			w.addPod(o.DeepCopy(), nil)
			return nil
		}
	case *appsv1.Deployment:
		set := &appsv1.ReplicaSet{ObjectMeta: o.ObjectMeta, Spec: appsv1.ReplicaSetSpec{Replicas: o.Spec.Replicas, Selector: o.Spec.Selector}}
		w.Put(set)
		return w.addReplicas(set, "ReplicaSet", &o.Spec.Template, w.missingReplicas(o, "Deployment", o.Spec.Replicas), nil)
	case *appsv1.ReplicaSet:
		w.Put(o)
		return w.addReplicas(o, "ReplicaSet", &o.Spec.Template, w.missingReplicas(o, "ReplicaSet", o.Spec.Replicas), nil)
	case *appsv1.StatefulSet:
		w.Put(o)
		return w.addReplicas(o, "StatefulSet", &o.Spec.Template, ptr.Deref(o.Spec.Replicas, 1), o.Spec.VolumeClaimTemplates)
	case *batchv1.Job:
		w.Put(o)
		pods := ptr.Deref(o.Spec.Parallelism, 1)
		if pods = min(pods, ptr.Deref(o.Spec.Completions, pods)); ptr.Deref(o.Spec.Suspend, false) {
			pods = 0
		}
		return w.addReplicas(o, "Job", &o.Spec.Template, pods, nil)
	case *corev1.PersistentVolumeClaim:
		w.addClaim(o.ObjectMeta, o.Spec)
		return nil
	}
	w.Put(object)
	return nil
}

// missingReplicas returns how many replicas are not running already.
func (w *WhatIf) missingReplicas(workload metav1.Object, kind string, replicas *int32) int32 {
	var running int32
	for _, pod := range w.View.Pods {
		owner := pod.Controller()
		if owner == nil || owner.Kind != "ReplicaSet" || pod.Namespace != workload.GetNamespace() || pod.DeletionTimestamp != nil {
			continue
		}
		if hash, ok := strings.CutPrefix(owner.Name, workload.GetName()+"-"); owner.Name == workload.GetName() || kind == "Deployment" && ok && !strings.Contains(hash, "-") {
			running++
		}
	}
	wanted := ptr.Deref(replicas, 1)
	if running == 0 {
		return wanted
	}
	w.Warn("%s %s already has %d pods; they are left as they are", kind, workload.GetName(), running)
	// A negative count is passed on, for addReplicas to reject.
	return max(wanted-running, min(wanted, 0))
}

func (w *WhatIf) addReplicas(owner metav1.Object, kind string, template *corev1.PodTemplateSpec, count int32, claims []corev1.PersistentVolumeClaim) error {
	if count < 0 || count > MaxReplicas {
		return fmt.Errorf("%s asks for %d pods, and the limit is 0 to %d", owner.GetName(), count, MaxReplicas)
	}
	if len(template.Spec.Containers) == 0 {
		return fmt.Errorf("%s has no spec.template.spec.containers", owner.GetName())
	}
	group := lo.Ternary(kind == "Job", batchv1.GroupName, appsv1.GroupName)
	infix := lo.Ternary(kind == "StatefulSet", "-", "-new-")
	controller := metav1.NewControllerRef(owner, schema.GroupVersionKind{Group: group, Version: "v1", Kind: kind})
	for i := range int(count) {
		pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
		pod.Name, pod.Namespace, pod.OwnerReferences = owner.GetName()+infix+strconv.Itoa(i), owner.GetNamespace(), []metav1.OwnerReference{*controller}
		if w.View.Pods[cluster.Key{Namespace: pod.Namespace, Name: pod.Name}] == nil {
			w.addPod(pod, claims)
		}
	}
	return nil
}

func (w *WhatIf) addPod(pod *corev1.Pod, claims []corev1.PersistentVolumeClaim) {
	pod.UID, pod.CreationTimestamp = types.UID(pod.Namespace+"/"+pod.Name), metav1.Time{}
	MarkUnschedulable(pod)
	if class := pod.Spec.PriorityClassName; class != "" && pod.Spec.Priority == nil {
		w.Warn("priority class %s cannot be looked up, so its pods have priority 0; set spec.priority to try another", class)
	}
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
	w.Put(pod)
}

func (w *WhatIf) addResourceClaim(pod *corev1.Pod, entry corev1.PodResourceClaim) {
	template := w.claimTemplate(cluster.Key{Namespace: pod.Namespace, Name: *entry.ResourceClaimTemplateName})
	if template == nil {
		w.Warn("ResourceClaimTemplate %s is in no file, and no pod has a claim from it; give it with --add", *entry.ResourceClaimTemplateName)
		return
	}
	claim := &resourcev1.ResourceClaim{Spec: template.Spec.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: pod.Name + "-" + entry.Name,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
	}}
	pod.Status.ResourceClaimStatuses = append(pod.Status.ResourceClaimStatuses, corev1.PodResourceClaimStatus{Name: entry.Name, ResourceClaimName: &claim.Name})
	w.Put(claim)
}

// claimTemplate falls back on the claim of a pod that uses the template.
func (w *WhatIf) claimTemplate(key cluster.Key) *resourcev1.ResourceClaimTemplate {
	if template, known := w.ClaimTemplates[key]; known {
		return template
	}
	w.ClaimTemplates[key] = nil
	for _, pod := range w.View.Pods.Sorted() {
		for i, entry := range pod.Spec.ResourceClaims {
			name, _ := pod.ResourceClaimName(&pod.Spec.ResourceClaims[i])
			if claim := w.View.ResourceClaims[cluster.Key{Namespace: pod.Namespace, Name: name}]; claim != nil && pod.Namespace == key.Namespace && lo.FromPtr(entry.ResourceClaimTemplateName) == key.Name {
				w.ClaimTemplates[key] = &resourcev1.ResourceClaimTemplate{Spec: resourcev1.ResourceClaimTemplateSpec{Spec: claim.Spec}}
			}
		}
	}
	return w.ClaimTemplates[key]
}

func (w *WhatIf) addClaim(meta metav1.ObjectMeta, spec corev1.PersistentVolumeClaimSpec) {
	if w.View.Claims[cluster.Key{Namespace: meta.Namespace, Name: meta.Name}] != nil {
		return
	}
	spec.StorageClassName = cmp.Or(spec.StorageClassName, new(w.View.DefaultStorageClass()))
	if class := *spec.StorageClassName; w.View.StorageClasses.Named(class) == nil {
		w.Warn("storage class %q is not in the cluster, so its claims cannot be bound", class)
	}
	w.Put(&corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: spec})
}

// MarkUnschedulable makes a pod look as if the scheduler had tried it. If it fits a node after
// all, the plan finds that out.
func MarkUnschedulable(pod *corev1.Pod) {
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, ResourceClaimStatuses: pod.Status.ResourceClaimStatuses, Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
	}}
}
