package scaledown

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// load is what emptying a node takes.
type load struct {
	// evict are the pods to evict or to wait for, and move those that need another place.
	evict, move []*cluster.Pod
	// finishing is a pod that must be left to end by itself.
	finishing *cluster.Pod
}

func (l *load) empty() bool { return len(l.evict) == 0 && l.finishing == nil }

// PodsOn returns the pods that are bound to the node, in order.
func PodsOn(node *fit.Node) (pods []*cluster.Pod) {
	for pod := range node.Pods {
		if pod.Class == nil {
			pods = append(pods, pod.Source)
		}
	}
	for _, pod := range node.Expendable {
		pods = append(pods, pod.Source)
	}
	slices.SortFunc(pods, func(a, b *cluster.Pod) int { return cluster.CompareKeys(a.Key(), b.Key()) })
	return pods
}

// weigh sorts the node's pods by what must happen to them, and says why if one keeps the node.
func (p *Planner) weigh(pods []*cluster.Pod) (l load, blocked *why.Reason) {
	for _, pod := range pods {
		if pod.IsMirror() || p.isStuck(pod) {
			continue
		}
		expendable := pod.IsExpendable(p.Policy.Pods.ExpendableCutoff)
		if blocked == nil {
			blocked = p.blocker(pod, expendable)
		}
		switch owner := pod.Controller(); {
		case pod.IsDaemonSetPod():
		case pod.Annotations[wellknown.SafeToEvict] == "on-completion":
			l.finishing = pod
		case expendable:
			// It dies with the machine, unless a budget wants a say in that.
			if len(p.budgets.of(pod)) > 0 {
				l.evict = append(l.evict, pod)
			}
		default:
			l.evict = append(l.evict, pod)
			// A terminating pod has been replaced already, except in a StatefulSet or a Job.
			if pod.DeletionTimestamp == nil || owner != nil && (owner.Kind == "StatefulSet" || owner.Kind == "Job") {
				l.move = append(l.move, pod)
			}
		}
	}
	return l, blocked
}

const allowEviction = "annotate it " + wellknown.SafeToEvict + "=true"

func blockedBy(pod *cluster.Pod, format string, args ...any) *why.Reason {
	return why.Because(why.BlockedByPod, "pod %s "+format, append([]any{pod.Key()}, args...)...)
}

// blocker says why the pod must not be evicted, budgets aside, or returns nil.
func (p *Planner) blocker(pod *cluster.Pod, expendable bool) *why.Reason {
	policy, wish := &p.Policy.ScaleDown, pod.Annotations[wellknown.SafeToEvict]
	if policy.SkipCustomControllers && !expendable && pod.DeletionTimestamp == nil {
		if reason := p.checkController(pod); reason != nil {
			return reason
		}
	}
	switch {
	case pod.IsDaemonSetPod(), wish == "on-completion":
		return nil
	case wish == "false":
		return blockedBy(pod, "is annotated %s=false", wellknown.SafeToEvict).WithFix("remove the annotation")
	case expendable:
		return nil
	case len(pod.Spec.ResourceClaims) > 0:
		return blockedBy(pod, "has resource claims, and dynamic resource allocation is not simulated").WithFix("move the pod yourself")
	case wish == "true":
		return nil
	}

	switch owner := pod.Controller(); {
	case owner == nil:
		return blockedBy(pod, "has no controller to recreate it").WithFix(allowEviction)
	case policy.SkipCustomControllers && !slices.Contains([]string{"ReplicaSet", "ReplicationController", "Job", "StatefulSet"}, owner.Kind):
		return blockedBy(pod, "is controlled by a %s", owner.Kind).WithFix(allowEviction + ", or set --skip-nodes-with-custom-controller-pods=false")
	}
	if policy.SkipSystemPods && pod.Namespace == metav1.NamespaceSystem && len(p.budgets.of(pod)) == 0 {
		if until := pod.CreationTimestamp.Add(policy.SystemPodTimeout); !p.Clock.Passed(until) {
			return blockedBy(pod, "is a system pod without a disruption budget").WithUntil(until).
				WithFix("give it a PodDisruptionBudget, or set --skip-nodes-with-system-pods=false")
		}
	}
	if volume := p.localVolume(pod); volume != "" && policy.SkipLocalStorage {
		return blockedBy(pod, "keeps data on the node in volume %s", volume).
			WithFix("list the volume in its annotation %s, or set --skip-nodes-with-local-storage=false", wellknown.SafeToEvictVolumes)
	}
	return nil
}

// checkController says why the pod would not come back, or returns nil.
func (p *Planner) checkController(pod *cluster.Pod) *why.Reason {
	owner := pod.Controller()
	if owner == nil {
		return nil
	}
	key := cluster.Key{Namespace: pod.Namespace, Name: owner.Name}
	exists, replicas := true, -1
	// Other projects use these kinds' names in API groups of their own.
	switch group, _, _ := strings.Cut(owner.APIVersion, "/"); {
	case !slices.Contains([]string{"", "v1", "apps", "batch", "extensions"}, group):
	case owner.Kind == "ReplicaSet":
		if set := p.View.ReplicaSets[key]; set != nil {
			replicas = int(ptr.Deref(set.Spec.Replicas, 1))
		}
		exists = replicas >= 0
	case owner.Kind == "ReplicationController":
		if controller := p.View.ReplicationControllers[key]; controller != nil {
			replicas = int(ptr.Deref(controller.Spec.Replicas, 1))
		}
		exists = replicas >= 0
	case owner.Kind == "StatefulSet":
		exists = p.View.StatefulSets[key] != nil
	case owner.Kind == "Job":
		exists = p.View.Jobs[key] != nil
	case owner.Kind == "DaemonSet":
		exists = p.View.DaemonSets[key] != nil
	}
	switch least := p.Policy.ScaleDown.MinReplicaCount; {
	case !exists:
		return blockedBy(pod, "belongs to %s %s, which no longer exists", owner.Kind, owner.Name).WithFix("delete the pod")
	case replicas >= 0 && replicas < least:
		return blockedBy(pod, "is one of only %d replicas", replicas).WithFix("add replicas, or lower --min-replica-count from %d", least)
	}
	return nil
}

// localVolume returns a volume whose data the pod would lose and has not agreed to, or "".
func (p *Planner) localVolume(pod *cluster.Pod) string {
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		local := volume.HostPath != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory ||
			volume.Ephemeral != nil && p.Ledger.IsLocal(pod, volume)
		if local && !slices.Contains(strings.Split(pod.Annotations[wellknown.SafeToEvictVolumes], ","), volume.Name) {
			return volume.Name
		}
	}
	return ""
}
