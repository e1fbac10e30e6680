package sandbox

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/ptr"
)

// StopTimeAnnotation says how long a pod takes to stop, such as "30s". Its grace period
// cuts that short. Other pods stop at once.
const StopTimeAnnotation = "sandbox.tideline.internal/stop-time"

// podRunner is the part of every kubelet that starts and ends pods. Once a pod runs, its status
// is left alone, so a test can make it unready or let it finish.
type podRunner struct {
	sandbox *Sandbox
	pods    corelisters.PodLister
	// handled holds the version of each pod that was acted on, while the cache still shows it.
	handled map[types.UID]string
}

func (r *podRunner) sync(ctx context.Context) error {
	pods, err := r.pods.List(labels.Everything())
	if err != nil {
		return err
	}
	handled := map[types.UID]string{}
	var steps []func() error
	var stepPods []types.UID
	for _, pod := range pods {
		if r.handled[pod.UID] == pod.ResourceVersion {
			handled[pod.UID] = pod.ResourceVersion
		} else if step := r.nextStep(ctx, pod); step != nil {
			handled[pod.UID] = pod.ResourceVersion
			steps, stepPods = append(steps, step), append(stepPods, pod.UID)
		}
	}
	r.handled = handled
	err = InParallel(len(steps), func(i int) error {
		// Either error means that a newer version is on its way.
		if err := steps[i](); !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
		return nil
	})
	if err != nil {
		for _, uid := range stepPods {
			delete(handled, uid)
		}
	}
	return err
}

func (r *podRunner) nextStep(ctx context.Context, pod *corev1.Pod) func() error {
	api := r.sandbox.Client.CoreV1().Pods(pod.Namespace)
	state := r.sandbox.kubelets.state(pod.Spec.NodeName)
	switch {
	// Kubernetes collects the pods of a deleted node itself, but only after a minute.
	case state == kubeletGone, state == kubeletRunning && pod.DeletionTimestamp != nil && hasStopped(pod):
		return func() error {
			return api.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
		}
	case state == kubeletRunning && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodPending:
		return func() error { return errorOf(api.UpdateStatus(ctx, AsRunning(pod), metav1.UpdateOptions{})) }
	}
	return nil
}

func hasStopped(pod *corev1.Pod) bool {
	grace := time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
	stopTime, _ := time.ParseDuration(pod.Annotations[StopTimeAnnotation])
	asked := pod.DeletionTimestamp.Add(-grace)
	return time.Since(asked) >= min(stopTime, grace)
}

// AsRunning returns a copy of the pod with the status that a kubelet gives it once it is ready.
func AsRunning(original *corev1.Pod) *corev1.Pod {
	pod, now := original.DeepCopy(), metav1.Now()
	status := &pod.Status
	status.Phase, status.StartTime = corev1.PodRunning, &now
	hash := crc32.ChecksumIEEE([]byte(pod.UID))
	status.PodIP = fmt.Sprintf("10.%d.%d.%d", 128|byte(hash>>16), byte(hash>>8), byte(hash))
	for _, kind := range []corev1.PodConditionType{
		corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady,
	} {
		status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: true, Started: ptr.To(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
	return pod
}
