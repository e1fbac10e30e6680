package demand

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/journal"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// schedulerLag is how long a pod that the scheduler has not looked at is expected to land.
const schedulerLag = time.Minute

// pendingPods is one call of FromPendingPods.
type pendingPods struct {
	*Demand
	state    *clusterstate.State
	snapshot *fit.Snapshot
}

// FromPendingPods sorts the pods without a node into those that may trigger a scale-up, those that
// only take up room, and those that do neither. A nominated pod goes on its node in the snapshot.
func FromPendingPods(state *clusterstate.State, snapshot *fit.Snapshot, journal *journal.Journal) *Demand {
	p := pendingPods{&Demand{}, state, snapshot}
	var owner *metav1.OwnerReference
	var workload string
	for _, pod := range state.View.Unscheduled.Sorted() {
		if pod.DeletionTimestamp != nil {
			continue
		}
		if controller := pod.Controller(); controller == nil || controller != owner {
			owner, workload = controller, pod.Workload()
		}
		outcome := &plan.PodOutcome{Namespace: pod.Namespace, Name: pod.Name, Workload: workload, Status: plan.NotConsidered, Source: pod}
		p.Outcomes = append(p.Outcomes, outcome)
		if reason := journal.Guard("pod", pod.Name, func() { p.admit(pod, outcome) }); reason != nil {
			outcome.Reason = reason
		}
	}
	slices.SortStableFunc(p.Pods, func(a, b *Pod) int { return a.order.compare(b.order) })
	return p.Demand
}

// rankOf lets DaemonSet pods go first, and those that may not need their room at all last.
func rankOf(pod *Pod) int64 {
	switch {
	case pod.Source.IsDaemonSetPod():
		return 0
	case pod.LocalVolumes != nil && pod.LocalVolumes.Overbooked:
	case pod.Outcome.Unschedulable || pod.Outcome.Unprocessed:
		return 1
	}
	return 2
}

// isOverbooked also covers a pod that is still nominated after its claim has been handed back.
func (p pendingPods) isOverbooked(pod *cluster.Pod, nominated *clusterstate.Node) bool {
	request := p.snapshot.Storage().Request(pod)
	return request != nil && (request.Overbooked || p.snapshot.Storage().Check(request, nominated.Object) != "")
}

func (p pendingPods) admit(pod *cluster.Pod, outcome *plan.PodOutcome) {
	policy := &p.state.Policy.Pods
	scheduler := cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName)
	condition := lo.FirstOrEmpty(pod.Status.Conditions)
	gated := len(pod.Spec.SchedulingGates) > 0
	outcome.Unschedulable = condition.Status == corev1.ConditionFalse && condition.Reason == corev1.PodReasonUnschedulable
	outcome.Unprocessed = !gated && condition.Status != corev1.ConditionTrue && condition.Reason == "" && slices.Contains(policy.BypassedSchedulers, scheduler)

	takesRoom, mayScaleUp := false, false
	request, consumes := pod.ConsumedRequest()
	switch nominated := p.nominatedNode(pod); {
	case pod.IsExpendable(policy.ExpendableCutoff) && (!pod.IsDaemonSetPod() || p.snapshot.Expendable(pod)):
		outcome.Reason = why.Because(why.Expendable, "its priority %d is below the cut-off of %d", pod.Priority(), policy.ExpendableCutoff).
			WithFix("raise its priority, or lower --expendable-pods-priority-cutoff")
	case nominated != nil && p.isOverbooked(pod, nominated):
		outcome.Reason, takesRoom = why.Because(why.Overbooked, "node %s cannot hold its volumes, so it will be scheduled again", nominated.Object.Name).
			WithFix("wait for it to be scheduled again"), true
	case nominated != nil:
		p.snapshot.Place(p.snapshot.Pending(pod), nominated.Fit)
		outcome.Status, outcome.Node = plan.FitsExisting, nominated.Object.Name
		outcome.Reason = why.Because(why.Nominated, "the scheduler has chosen node %s, and waits for preemption or for a volume", outcome.Node).
			WithFix("wait for it to be scheduled")
	case gated:
		outcome.Reason = why.Because(why.Gated, "it is held by the scheduling gate %s", pod.Spec.SchedulingGates[0].Name).WithFix("remove the gate")
	case len(policy.AllowedSchedulers) > 0 && !slices.Contains(policy.AllowedSchedulers, scheduler):
		outcome.Reason = why.Because(why.OtherScheduler, "its scheduler %s is not served", scheduler).WithFix("add it to --allowed-scheduler-names")
	case pod.IsDaemonSetPod():
		outcome.Reason, takesRoom = why.Because(why.DaemonSetPod, "a DaemonSet's pod belongs to one node").WithFix("make room on that node"), true
	case consumes && p.state.Policy.Demand.Requests:
		outcome.Reason, takesRoom = why.Because(why.ConsumesRequest, "it consumes ProvisioningRequest %s, and so asks for no node itself", request).
			WithFix("the request's conditions say how far it is; wait until it is provisioned, or remove its annotation %s", consumeAnnotationOf(pod)), true
	case !outcome.Unschedulable && !outcome.Unprocessed:
		outcome.Reason = why.Because(why.NotUnschedulable, "scheduler %s has not marked it unschedulable", scheduler).
			WithFix("check that the scheduler runs, or add it to --bypassed-scheduler-names")
		takesRoom = condition.Reason == corev1.PodReasonSchedulerError || !p.state.Clock.Elapsed(pod.CreationTimestamp.Time, schedulerLag)
		if takesRoom && pod.CreationTimestamp.After(p.newestUnprocessed) {
			p.newestUnprocessed = pod.CreationTimestamp.Time
		}
	default:
		takesRoom, mayScaleUp = true, true
		if until := pod.CreationTimestamp.Add(p.delayOf(pod)); p.delayOf(pod) > 0 && !p.state.Clock.Passed(until) {
			mayScaleUp = false
			outcome.Reason = why.Because(why.TooYoung, "it is too young to ask for a node").WithUntil(until).
				WithFix("shorten %s", lo.Ternary(p.delayOf(pod) > policy.NewPodDelay, "its annotation "+wellknown.PodScaleUpDelay, "--new-pod-scale-up-delay"))
		}
	}
	if !takesRoom {
		return
	}
	if pending := p.snapshot.Pending(pod); pending.Devices == nil || pending.Devices.Invalid == nil {
		p.Add(pending, mayScaleUp, outcome)
	} else if mayScaleUp {
		outcome.Status, outcome.Reason = plan.NotTriggerScaleUp, pending.Devices.Invalid
	}
}

func consumeAnnotationOf(pod *cluster.Pod) string {
	return lo.Ternary(pod.Annotations[autoscaling.ConsumeAnnotation] != "", autoscaling.ConsumeAnnotation, autoscaling.LegacyConsumeAnnotation)
}

// nominatedNode returns the node on which the scheduler already keeps room for the pod, if it stays.
func (p pendingPods) nominatedNode(pod *cluster.Pod) *clusterstate.Node {
	name := pod.Status.NominatedNodeName
	for i := range pod.Spec.Volumes {
		key, ok := pod.ClaimOf(&pod.Spec.Volumes[i])
		// A volume that is being made is no promise while the pod is refused for another reason,
		// but then no new node helps either.
		if claim := p.state.View.Claims[key]; ok && name == "" && claim != nil && claim.Spec.VolumeName == "" {
			name = claim.Annotations[wellknown.SelectedNode]
		}
	}
	if name == "" {
		return nil
	}
	if node := p.state.Node(name); node != nil && node.State != plan.Deleting {
		return node
	}
	return nil
}

func (p pendingPods) delayOf(pod *cluster.Pod) time.Duration {
	value, ok := pod.Annotations[wellknown.PodScaleUpDelay]
	if !ok {
		return p.state.Policy.Pods.NewPodDelay
	}
	// A value that does not parse gives 0, and so is ignored.
	own, _ := time.ParseDuration(value)
	return max(own, p.state.Policy.Pods.NewPodDelay)
}
