package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// deploymentOf goes by a ReplicaSet's name, which is its Deployment's and a hash.
func deploymentOf(set cluster.Controller) cluster.Controller {
	set.Kind, set.Name = "Deployment", set.Name[:max(strings.LastIndexByte(set.Name, '-'), 0)]
	return set
}

// podsByOwner lists each controller's pods with those last that it would delete first.
func podsByOwner(view *cluster.View) map[cluster.Controller][]*cluster.Pod {
	owned := map[cluster.Controller][]*cluster.Pod{}
	for _, pod := range slices.Concat(lo.FilterReject(view.Pods.Sorted(), func(pod *cluster.Pod, _ int) bool { return pod.Spec.NodeName != "" })) {
		if owner := pod.ControllerKey(); pod.DeletionTimestamp == nil {
			if owned[owner] = append(owned[owner], pod); owner.Kind == "ReplicaSet" {
				owned[deploymentOf(owner)] = append(owned[deploymentOf(owner)], pod)
			}
		}
	}
	return owned
}

// replicaBounds are those of a HorizontalPodAutoscaler.
type replicaBounds struct{ least, most int32 }

func boundsOf(object metav1.Object) (target cluster.Controller, _ replicaBounds, isHPA bool) {
	target.Namespace = object.GetNamespace()
	switch o := object.(type) {
	case *autoscalingv1.HorizontalPodAutoscaler:
		target.Kind, target.Name = o.Spec.ScaleTargetRef.Kind, o.Spec.ScaleTargetRef.Name
		return target, replicaBounds{ptr.Deref(o.Spec.MinReplicas, 1), o.Spec.MaxReplicas}, true
	case *autoscalingv2.HorizontalPodAutoscaler:
		target.Kind, target.Name = o.Spec.ScaleTargetRef.Kind, o.Spec.ScaleTargetRef.Name
		return target, replicaBounds{ptr.Deref(o.Spec.MinReplicas, 1), o.Spec.MaxReplicas}, true
	}
	return target, replicaBounds{}, false
}

// wanted returns how many pods the workload ends up with. A manifest without replicas leaves their number alone.
func (w *whatIf) wanted(workload metav1.Object, replicas *int32) int {
	controller := controllerOf(workload)
	count := ptr.Deref(replicas, int32(max(len(w.owned[controller]), 1)))
	// An HPA does not act on a workload that has been scaled to zero.
	if bounds, scaled := w.bounds[controller]; scaled && count > 0 {
		bounded := max(min(count, bounds.most), bounds.least)
		if bounded != count {
			w.Warn("%s %s gets %d replicas from its HPA, which allows %d to %d", controller.Kind, controller.Key, bounded, bounds.least, bounds.most)
		}
		count = bounded
	}
	return int(count)
}

// rescale applies an HPA to a workload that is not among the manifests.
func (w *whatIf) rescale(workload cluster.Controller) error {
	pods := w.owned[workload]
	if workload.Kind != "Deployment" || len(pods) == 0 {
		w.Warn("an HPA scales %s %s, which is left as it is; give it with the manifests", workload.Kind, workload.Key)
		return nil
	}
	if existing := w.deployments[workload.Key]; existing != nil {
		return w.applyDeployment(existing)
	}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: workload.Namespace, Name: workload.Name}}
	template := &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pods[0].Labels, Annotations: pods[0].Annotations}, Spec: pods[0].Spec}
	template.Spec.NodeName = ""
	wanted := w.wanted(deployment, nil)
	return w.scale(w.replicaSetOf(deployment, wanted-len(pods)), pods, template, wanted)
}

// scale adds pods to those that there are, or removes some.
func (w *whatIf) scale(owner metav1.Object, pods []*cluster.Pod, template *corev1.PodTemplateSpec, wanted int) error {
	if err := checkReplicas(template, wanted); err != nil {
		return err
	}
	w.remove(pods[min(wanted, len(pods)):])
	for i := range wanted - len(pods) {
		if err := w.addPod(replica(owner, template, "-new-"+strconv.Itoa(i)), nil); err != nil {
			return err
		}
	}
	return nil
}

func checkReplicas(template *corev1.PodTemplateSpec, count int) error {
	if count < 0 || count > MaxReplicas {
		return fmt.Errorf("it asks for %d pods, and the limit is 0 to %d", count, MaxReplicas)
	}
	if len(template.Spec.Containers) == 0 {
		return errors.New("it has no spec.template.spec.containers")
	}
	return nil
}

func replica(owner metav1.Object, template *corev1.PodTemplateSpec, suffix string) *corev1.Pod {
	kind := schema.GroupVersionKind{Group: cluster.KindOf(owner).Group, Version: "v1", Kind: kindOf(owner)}
	pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
	pod.Name, pod.Namespace, pod.OwnerReferences = owner.GetName()+suffix, owner.GetNamespace(), []metav1.OwnerReference{*metav1.NewControllerRef(owner, kind)}
	return pod
}

// remove also shrinks the pods' ReplicaSets, or proactive scale-up would expect the pods back.
func (w *whatIf) remove(pods []*cluster.Pod) {
	for _, pod := range pods {
		w.Queue.Remove(pod)
	}
	for owner, removed := range lo.CountValuesBy(pods, (*cluster.Pod).ControllerKey) {
		if set := w.View.ReplicaSets[owner.Key]; set != nil && owner.Kind == "ReplicaSet" && !w.applied[owner] {
			set = set.DeepCopy()
			set.Spec.Replicas = new(int32(len(w.owned[owner]) - removed))
			w.Queue.Put(set)
		}
	}
}

// applyStatefulSet makes no surge: a pod gives way to its successor, which has its name and its claims.
func (w *whatIf) applyStatefulSet(set *appsv1.StatefulSet) error {
	wanted := w.wanted(set, set.Spec.Replicas)
	if err := checkReplicas(&set.Spec.Template, wanted); err != nil {
		return err
	}
	set.Spec.Replicas = new(int32(wanted))
	w.Queue.Put(set)
	surplus := lo.KeyBy(w.owned[controllerOf(set)], func(pod *cluster.Pod) string { return pod.Name })
	for i := range wanted {
		pod := replica(set, &set.Spec.Template, "-"+strconv.Itoa(i+int(cmp.Or(set.Spec.Ordinals, &appsv1.StatefulSetOrdinals{}).Start)))
		delete(surplus, pod.Name)
		if old := w.View.Pods[cluster.KeyOf(pod)]; old != nil && (set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType || compareNeeds(&pod.Spec, old) == sameNeeds) {
			continue
		}
		if err := w.addPod(pod, set.Spec.VolumeClaimTemplates); err != nil {
			return err
		}
	}
	w.remove(lo.Values(surplus))
	return nil
}

func (w *whatIf) applyJob(job *batchv1.Job) error {
	w.Queue.Put(job)
	pods := ptr.Deref(job.Spec.Parallelism, 1)
	if pods = min(pods, ptr.Deref(job.Spec.Completions, pods)); ptr.Deref(job.Spec.Suspend, false) {
		pods = 0
	}
	return w.scale(job, w.owned[controllerOf(job)], &job.Spec.Template, int(pods))
}
