package drain

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Classify sorts the node's pods by what must happen to them, and says why if one keeps the node.
func (s *Simulator) Classify(pods []*cluster.Pod) (found Pods, blocked *why.Reason) {
	for _, pod := range pods {
		if pod.IsMirror() || s.state.IsStuck(pod) {
			continue
		}
		expendable := pod.IsExpendable(s.state.Policy.Pods.ExpendableCutoff)
		if blocked == nil {
			blocked = s.blocker(pod, expendable)
		}
		switch owner := pod.Controller(); {
		case pod.IsDaemonSetPod():
		case pod.Annotations[wellknown.SafeToEvict] == "on-completion":
			found.Finishing = pod
		case expendable:
			// It dies with the instance, unless a budget wants a say in that.
			if len(s.budgetsOf(pod)) > 0 {
				found.Evict = append(found.Evict, pod)
			}
		default:
			found.Evict = append(found.Evict, pod)
			// A terminating pod has been replaced already, except in a StatefulSet or a Job.
			if pod.DeletionTimestamp == nil || owner != nil && (owner.Kind == "StatefulSet" || owner.Kind == "Job") {
				found.Move = append(found.Move, pod)
			}
		}
	}
	return found, blocked
}

// AllowEviction is the fix for most pods that keep a node.
const AllowEviction = "annotate it " + wellknown.SafeToEvict + "=true"

// BlockedBy returns the reason for a node that this pod keeps.
func BlockedBy(pod *cluster.Pod, format string, args ...any) *why.Reason {
	what := fmt.Sprintf(format, args...)
	return why.Because(why.BlockedByPod, "pod %s %s", pod.Key(), what).WithBlocker(lo.Ternary(pod.Controller() == nil, "", "a pod of ") + pod.Workload() + " that " + what)
}

// blocker says why the pod must not be evicted, budgets aside, or returns nil.
func (s *Simulator) blocker(pod *cluster.Pod, expendable bool) *why.Reason {
	policy, devices, safeToEvict := &s.state.Policy.ScaleDown, s.snapshot.Devices(), pod.Annotations[wellknown.SafeToEvict]
	if policy.SkipCustomControllers && !expendable && pod.DeletionTimestamp == nil {
		if reason := s.checkController(pod); reason != nil {
			return reason
		}
	}
	switch {
	case pod.IsDaemonSetPod(), safeToEvict == "on-completion":
		return nil
	case safeToEvict == "false":
		return BlockedBy(pod, "is annotated %s=false", wellknown.SafeToEvict).WithFix("remove the annotation")
	case expendable:
		return nil
	case pod.HasResourceClaims() && devices.Unavailable != nil:
		return BlockedBy(pod, "has resource claims, which are not simulated").WithFix("%s", devices.Unavailable.Fix)
	case pod.HasResourceClaims() && !devices.KnowsClaims(pod):
		return BlockedBy(pod, "has a resource claim that does not exist").WithFix("delete the pod")
	case safeToEvict == "true":
		return nil
	case policy.KeepGangs && s.isInGang(pod):
		return BlockedBy(pod, "belongs to PodGroup %s, whose pods run only together", pod.PodGroupName()).WithFix(AllowEviction)
	}

	switch owner := pod.Controller(); {
	case owner == nil:
		return BlockedBy(pod, "has no controller to recreate it").WithFix(AllowEviction)
	case policy.SkipCustomControllers && !slices.Contains([]string{"ReplicaSet", "ReplicationController", "Job", "StatefulSet"}, owner.Kind):
		return BlockedBy(pod, "is controlled by a %s", owner.Kind).WithFix(AllowEviction + ", or set --skip-nodes-with-custom-controller-pods=false")
	}
	if policy.SkipSystemPods && pod.Namespace == metav1.NamespaceSystem && len(s.budgetsOf(pod)) == 0 {
		if until := pod.CreationTimestamp.Add(policy.SystemPodTimeout); !s.state.Clock.Passed(until) {
			return BlockedBy(pod, "is a system pod without a disruption budget").WithUntil(until).
				WithFix("give it a PodDisruptionBudget, or set --skip-nodes-with-system-pods=false")
		}
	}
	if volume := s.localVolume(pod); volume != "" && policy.SkipLocalStorage {
		return BlockedBy(pod, "keeps data on the node in volume %s", volume).
			WithFix("list the volume in its annotation %s, or set --skip-nodes-with-local-storage=false", wellknown.SafeToEvictVolumes)
	}
	return nil
}

// isInGang takes a PodGroup that cannot be seen for a gang.
func (s *Simulator) isInGang(pod *cluster.Pod) bool {
	group := s.state.View.PodGroups[cluster.Key{Namespace: pod.Namespace, Name: pod.PodGroupName()}]
	return pod.PodGroupName() != "" && (group == nil || group.Spec.SchedulingPolicy.Gang.MinCount > 1)
}

// checkController says why the pod would not come back, or returns nil.
func (s *Simulator) checkController(pod *cluster.Pod) *why.Reason {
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
		set := s.state.View.ReplicaSets[key]
		exists, replicas = set != nil, int(ptr.Deref(lo.FromPtr(set).Spec.Replicas, 1))
	case owner.Kind == "ReplicationController":
		controller := s.state.View.ReplicationControllers[key]
		exists, replicas = controller != nil, int(ptr.Deref(lo.FromPtr(controller).Spec.Replicas, 1))
	case owner.Kind == "StatefulSet":
		exists = s.state.View.StatefulSets[key] != nil
	case owner.Kind == "Job":
		exists = s.state.View.Jobs[key] != nil
	case owner.Kind == "DaemonSet":
		exists = s.state.View.DaemonSets[key] != nil
	}
	switch least := s.state.Policy.ScaleDown.MinReplicaCount; {
	case !exists:
		return BlockedBy(pod, "belongs to %s %s, which no longer exists", owner.Kind, owner.Name).WithFix("delete the pod")
	case replicas >= 0 && replicas < least:
		return BlockedBy(pod, "is one of only %d replicas", replicas).WithFix("add replicas, or lower --min-replica-count from %d", least)
	}
	return nil
}

// localVolume returns a volume whose data the pod would lose and has not agreed to, or "".
func (s *Simulator) localVolume(pod *cluster.Pod) string {
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		local := volume.HostPath != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory ||
			volume.Ephemeral != nil && s.snapshot.Storage().IsLocal(pod, volume)
		if local && !slices.Contains(strings.Split(pod.Annotations[wellknown.SafeToEvictVolumes], ","), volume.Name) {
			return volume.Name
		}
	}
	return ""
}
