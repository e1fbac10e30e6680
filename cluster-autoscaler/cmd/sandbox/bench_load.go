package main

import (
	"context"
	"fmt"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/test/sandbox"
)

// load creates the case's objects. No scheduler or controller runs, so it writes what they would.
func load(ctx context.Context, box *sandbox.Sandbox, c benchCase) error {
	for _, group := range c.groups {
		box.Azure.AddScaleSet(group)
	}
	machines := box.Azure.Machines()
	if err := box.WaitFor(ctx, 10*time.Minute, "nodes to register", func() error {
		time.Sleep(time.Second)
		return box.CheckNodes(ctx, len(machines))
	}); err != nil {
		return err
	}

	const replicas = 100
	for first := 0; first < c.running; first += replicas {
		w := workload{fmt.Sprintf("running%d", first/replicas), min(replicas, c.running-first), c.runningCPU, noEdit}
		if err := loadWorkload(ctx, box, w, func(i int) string { return machines[(first+i)%len(machines)].Hostname }); err != nil {
			return err
		}
		if done := first + w.replicas; done%10000 == 0 {
			progress("%s: loaded %d of %d pods", c.name, done, c.running)
		}
	}
	for _, w := range c.pending {
		if err := loadWorkload(ctx, box, w, func(int) string { return "" }); err != nil {
			return err
		}
	}
	return nil
}

// loadWorkload creates a ReplicaSet and its pods. A pod with no node is marked unschedulable.
func loadWorkload(ctx context.Context, box *sandbox.Sandbox, w workload, nodeOf func(i int) string) error {
	first, err := createPod(ctx, box, w, nodeOf(0))
	if err == nil {
		first, err = setStatus(ctx, box, first)
	}
	if err != nil {
		return err
	}
	return box.StorePods(ctx, lo.Times(w.replicas-1, func(i int) *corev1.Pod {
		pod := first.DeepCopy()
		pod.Name, pod.UID, pod.Spec.NodeName = fmt.Sprintf("%s-%d", w.name, i+1), uuid.NewUUID(), nodeOf(i+1)
		return pod
	}))
}

// createPod creates a ReplicaSet and its first pod.
func createPod(ctx context.Context, box *sandbox.Sandbox, w workload, node string) (*corev1.Pod, error) {
	template := sandbox.PodTemplate(w.name, w.cpu, w.edit)
	owner, err := box.Client.AppsV1().ReplicaSets(metav1.NamespaceDefault).Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: w.name},
		Spec:       appsv1.ReplicaSetSpec{Replicas: ptr.To(int32(w.replicas)), Selector: metav1.SetAsLabelSelector(template.Labels), Template: template},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	owners := []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: w.name + "-0", Labels: template.Labels, OwnerReferences: owners}, Spec: template.Spec}
	pod.Spec.NodeName = node
	return box.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, pod, metav1.CreateOptions{})
}

// setStatus writes what the kubelet or the scheduler would.
func setStatus(ctx context.Context, box *sandbox.Sandbox, pod *corev1.Pod) (*corev1.Pod, error) {
	return box.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, lo.Ternary(pod.Spec.NodeName != "", sandbox.AsRunning, asUnschedulable)(pod), metav1.UpdateOptions{})
}

func asUnschedulable(pod *corev1.Pod) *corev1.Pod {
	pod.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: metav1.Now(),
	}}
	return pod
}

func noEdit(*corev1.PodTemplateSpec) {}
