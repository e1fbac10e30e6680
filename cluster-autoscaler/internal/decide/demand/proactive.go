package demand

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

var copyAnnotations = map[string]string{"podtype": "fakepod"}

// Missing is the pods that a controller has yet to create.
type Missing struct {
	// like is its newest pod that triggers a scale-up. A controller without one may be held back by a quota, for good.
	like  *Pod
	Count int
}

// MissingPods returns what the controllers of the pods that may trigger a scale-up are still going to create.
func (d *Demand) MissingPods(state *clusterstate.State) (missing []Missing) {
	if !state.Policy.Demand.Proactive {
		return nil
	}
	var controllers []cluster.Controller
	newest, notJudged := map[cluster.Controller]*Pod{}, map[cluster.Controller]int{}
	for _, pod := range d.Pods {
		switch controller, other := pod.Source.ControllerKey(), newest[pod.Source.ControllerKey()]; {
		case !pod.Outcome.Unschedulable && !pod.Outcome.Unprocessed:
			notJudged[controller]++
		case !pod.MayScaleUp:
		case other == nil:
			newest[controller], controllers = pod, append(controllers, controller)
		case pod.Source.CreationTimestamp.After(other.Source.CreationTimestamp.Time):
			newest[controller] = pod
		}
	}
	for _, controller := range controllers {
		if count := wantedPods(state.View, newest[controller].Source) - state.View.PodCount(controller); count+notJudged[controller] > 0 {
			missing = append(missing, Missing{newest[controller], max(count, 0)})
			// These would be stood in for, and take room already.
			for _, pod := range d.Pods {
				if !pod.Outcome.Unschedulable && !pod.Outcome.Unprocessed && pod.Source.ControllerKey() == controller {
					pod.MayScaleUp = true
				}
			}
		}
	}
	return missing
}

// wantedPods returns how many pods the pod's controller wants at once, or 0 if more like this one are not to be expected.
func wantedPods(view *cluster.View, pod *cluster.Pod) int {
	controller := pod.ControllerKey()
	switch set, stateful, job := view.ReplicaSets[controller.Key], view.StatefulSets[controller.Key], view.Jobs[controller.Key]; {
	case controller.Kind == "ReplicaSet" && set != nil && set.DeletionTimestamp == nil:
		return int(ptr.Deref(set.Spec.Replicas, 1))
	case controller.Kind == "StatefulSet" && stateful != nil && stateful.DeletionTimestamp == nil:
		// Its next pods get claims of their own, or find old ones whose zones we cannot know.
		hasClaims := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
		return lo.Ternary(stateful.Spec.PodManagementPolicy == appsv1.ParallelPodManagement && !hasClaims, int(ptr.Deref(stateful.Spec.Replicas, 1)), 0)
	case controller.Kind == "Job" && job != nil && job.DeletionTimestamp == nil:
		return int(wantedByJob(job))
	}
	return 0
}

func wantedByJob(job *batchv1.Job) int32 {
	switch spec := &job.Spec; {
	case ptr.Deref(spec.Suspend, false), len(job.Status.Conditions) > 0:
		return 0
	case spec.Parallelism != nil && spec.Completions == nil:
		return lo.Ternary(job.Status.Succeeded == 0, *spec.Parallelism, 0)
	default:
		return min(ptr.Deref(spec.Parallelism, 1), ptr.Deref(spec.Completions, 1)-job.Status.Succeeded)
	}
}

// Placeholder returns the i-th of the missing pods, counting from 0.
func (m Missing) Placeholder(snapshot *fit.Snapshot, i int) *Pod {
	pod := NewPlaceholder(snapshot, m.like.Source.Copy(fmt.Sprintf("%s-copy-%d", m.like.Source.Name, i+1), copyAnnotations), m.like.Outcome.Workload)
	pod.MayScaleUp, pod.Workload, pod.Restrictions = true, m.like.Workload, m.like.Restrictions
	return pod
}
