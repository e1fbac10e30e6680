package actuate

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
)

const (
	pollInterval  = 2 * time.Second
	evictionRetry = 10 * time.Second
	// exitSlack is how long past its grace period a pod may take to go.
	exitSlack = 30 * time.Second
)

// drain evicts the pods, and the node's DaemonSet pods if that is wanted, one priority group after another.
func (a *Actuator) drain(ctx context.Context, deletion plan.NodeDeletion, evict, all []*cluster.Pod) error {
	daemonSetPods := slices.DeleteFunc(slices.Clone(all), func(pod *cluster.Pod) bool { return !a.evictsDaemonSetPod(pod, deletion.Empty) })
	// The kubelet needs a DRA driver, which is one of these, until the pods with claims have gone.
	var last []*cluster.Pod
	if slices.ContainsFunc(evict, (*cluster.Pod).HasResourceClaims) {
		last, daemonSetPods = daemonSetPods, nil
	}
	priorities := a.Drain.Priorities
	if len(priorities) > 0 && !deletion.Empty {
		evict, daemonSetPods = slices.Concat(evict, daemonSetPods), nil
	}
	if len(priorities) == 0 {
		priorities = []options.DrainPriority{{GraceSeconds: a.Drain.MaxGracefulSeconds}}
	}
	for i, priority := range priorities {
		outside := func(pod *cluster.Pod) bool {
			return i > 0 && pod.Priority() < priority.Priority || i+1 < len(priorities) && pod.Priority() >= priorities[i+1].Priority
		}
		pods := slices.DeleteFunc(slices.Clone(evict), outside)
		if err := a.evictAll(ctx, deletion, pods, priority.GraceSeconds); err != nil {
			return err
		}
		// These follow the others, which would be left without their agents if a budget stopped
		// the drain. The node goes whether or not they do.
		for _, pod := range slices.DeleteFunc(slices.Clone(daemonSetPods), outside) {
			a.Report.Evicted(pod, a.evict(ctx, pod, priority.GraceSeconds))
		}
		if err := a.awaitExit(ctx, deletion.Node, pods, priority.GraceSeconds); err != nil {
			return err
		}
	}
	for _, pod := range last {
		a.Report.Evicted(pod, a.evict(ctx, pod, priorities[len(priorities)-1].GraceSeconds))
	}
	return nil
}

func (a *Actuator) evictsDaemonSetPod(pod *cluster.Pod, emptyNode bool) bool {
	if !pod.IsDaemonSetPod() || pod.IsMirror() || pod.DeletionTimestamp != nil {
		return false
	}
	if wish, ok := pod.Annotations[wellknown.EvictDaemonSetPod]; ok {
		return wish == "true"
	}
	return emptyNode && a.Drain.EvictDaemonSetsEmpty || !emptyNode && a.Drain.EvictDaemonSetsOccupied
}

// evictAll evicts the pods in order, and keeps asking for those that are refused.
func (a *Actuator) evictAll(ctx context.Context, deletion plan.NodeDeletion, pods []*cluster.Pod, graceCap int) error {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *cluster.Pod) bool { return pod.DeletionTimestamp != nil })
	for _, pod := range pods {
		a.Report.Evicting(pod)
	}
	deadline := time.Now().Add(a.Drain.MaxEvictionTime)
	err := pollUntil(ctx, evictionRetry, a.Drain.MaxEvictionTime, func() (refusal error) {
		pods = slices.DeleteFunc(pods, func(pod *cluster.Pod) bool {
			var err error
			if deletion.Replacement == "" || pod.IsDaemonSetPod() {
				err = a.evict(ctx, pod, graceCap)
			} else {
				err = a.evictUnlessLast(ctx, pod, graceCap, deadline)
			}
			if err != nil {
				refusal = fmt.Errorf("evict pod %s: %w", pod.Key(), err)
			} else {
				a.Report.Evicted(pod, nil)
			}
			return err == nil
		})
		return refusal
	})
	if ctx.Err() == nil {
		for _, pod := range pods {
			a.Report.Evicted(pod, err)
		}
	}
	return err
}

func (a *Actuator) evict(ctx context.Context, pod *cluster.Pod, graceCap int) error {
	// The UID spares a StatefulSet's new pod of the same name.
	eviction := &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{
			GracePeriodSeconds: new(graceOf(pod, graceCap)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		},
	}
	err := a.Client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, eviction)
	if apierrors.IsConflict(err) {
		current, getErr := a.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(getErr) || getErr == nil && current.UID != pod.UID {
			return nil
		}
	}
	return utilerrors.FilterOut(err, apierrors.IsNotFound)
}

// graceOf caps the pod's grace period. A cap of 0 is none: a period of 0 would drop the pod from
// the API while its containers still run.
func graceOf(pod *cluster.Pod, graceCap int) int64 {
	if graceCap <= 0 {
		return pod.GraceSeconds()
	}
	return min(pod.GraceSeconds(), int64(graceCap))
}

func (a *Actuator) awaitExit(ctx context.Context, node string, pods []*cluster.Pod, graceCap int) error {
	if len(pods) == 0 {
		return nil
	}
	longest := int64(graceCap)
	for _, pod := range pods {
		longest = max(longest, graceOf(pod, graceCap))
	}
	return pollUntil(ctx, pollInterval, time.Duration(longest)*time.Second+exitSlack, func() error {
		remaining, err := a.podsOn(ctx, node)
		for _, left := range remaining {
			if slices.ContainsFunc(pods, func(pod *cluster.Pod) bool { return pod.UID == left.UID }) {
				return fmt.Errorf("pod %s did not stop in time", left.Key())
			}
		}
		return err
	})
}

// podsOn asks the API server, not the view: a watch can lag, and a pod that it has not shown
// yet would die undrained.
func (a *Actuator) podsOn(ctx context.Context, node string) (pods []*cluster.Pod, err error) {
	var list *corev1.PodList
	err = retry(ctx, wait.Backoff{Duration: time.Second, Steps: 4}, func() (_ bool, err error) {
		list, err = a.Unlimited.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
		})
		return err == nil, err
	})
	if err != nil {
		return nil, fmt.Errorf("list the node's pods: %w", err)
	}
	for i := range list.Items {
		if pod := &list.Items[i]; pod.Spec.NodeName == node && !cluster.Finished(pod) {
			pods = append(pods, a.trimmer.Pod(pod))
		}
	}
	return pods, nil
}
