package cluster

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

// Trim returns the form in which a view holds the object, or nil if it holds no such object.
// Trimmed objects have no resource version and no heartbeat, so an update that changes nothing
// of interest compares equal. Trimming twice changes nothing.
func (t *Trimmer) Trim(object any) metav1.Object {
	switch o := object.(type) {
	case *Pod:
		return o
	case *DaemonSet:
		return o
	case *corev1.Pod:
		if Finished(o) {
			return nil
		}
		return t.Pod(o)
	case *corev1.Node:
		return trimNode(o)
	case *appsv1.DaemonSet:
		return t.daemonSet(o)
	case *appsv1.ReplicaSet:
		return &appsv1.ReplicaSet{ObjectMeta: trimMeta(o), Spec: appsv1.ReplicaSetSpec{Replicas: o.Spec.Replicas, Selector: o.Spec.Selector}}
	case *appsv1.StatefulSet:
		return &appsv1.StatefulSet{ObjectMeta: trimMeta(o), Spec: appsv1.StatefulSetSpec{Selector: o.Spec.Selector}}
	case *corev1.ReplicationController:
		return &corev1.ReplicationController{ObjectMeta: trimMeta(o), Spec: corev1.ReplicationControllerSpec{Replicas: o.Spec.Replicas, Selector: o.Spec.Selector}}
	case *batchv1.Job:
		return &batchv1.Job{ObjectMeta: trimMeta(o)}
	case *corev1.Service:
		return &corev1.Service{ObjectMeta: trimMeta(o), Spec: corev1.ServiceSpec{Selector: o.Spec.Selector}}
	case *corev1.Namespace:
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: o.Name, Labels: o.Labels}}
	case *corev1.ConfigMap:
		if o.Name != wellknown.PriorityConfigMap {
			return nil
		}
		return &corev1.ConfigMap{ObjectMeta: trimMeta(o), Data: keepKeys(o.Data, func(key string) bool { return key == "priorities" })}
	case *policyv1.PodDisruptionBudget:
		return trimPDB(o)
	case *resourcev1.ResourceSlice:
		if !isGPUDriver(o.Spec.Driver) {
			return nil
		}
		return trimResourceSlice(o)
	}
	return trimStorage(object)
}

// trimPDB keeps what the eviction API reads.
func trimPDB(pdb *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	trimmed := &policyv1.PodDisruptionBudget{
		ObjectMeta: trimMeta(pdb),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: pdb.Spec.Selector, UnhealthyPodEvictionPolicy: pdb.Spec.UnhealthyPodEvictionPolicy},
		Status: policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: pdb.Status.ObservedGeneration, DisruptionsAllowed: pdb.Status.DisruptionsAllowed,
			CurrentHealthy: pdb.Status.CurrentHealthy, DesiredHealthy: pdb.Status.DesiredHealthy,
		},
	}
	trimmed.Generation = pdb.Generation
	return trimmed
}

func trimMeta(o metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: o.GetName(), Namespace: intern(o.GetNamespace()), UID: o.GetUID(),
		CreationTimestamp: o.GetCreationTimestamp(), DeletionTimestamp: o.GetDeletionTimestamp(),
	}
}

func keepKeys(m map[string]string, keep func(string) bool) (kept map[string]string) {
	for key, value := range m {
		if keep(key) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

// DaemonSet is a DaemonSet reduced to the pod that it would put on a new node.
type DaemonSet struct {
	appsv1.DaemonSet
	Pod *Pod `json:"-"`
}

func (t *Trimmer) daemonSet(set *appsv1.DaemonSet) *DaemonSet {
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	pod.Name, pod.Namespace = set.Name+"-template", set.Namespace
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	trimmed := &DaemonSet{DaemonSet: appsv1.DaemonSet{ObjectMeta: trimMeta(set)}, Pod: t.Pod(pod)}
	trimmed.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: trimmed.Pod.Labels}, Spec: trimmed.Pod.Spec}
	return trimmed
}
