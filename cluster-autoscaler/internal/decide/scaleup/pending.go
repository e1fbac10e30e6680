package scaleup

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

const (
	// A burst of pods is served with one write: the plan waits until none has come for
	// quietTime, but no pod waits longer than maxGathering for that. Creation times are whole
	// seconds, so the real pause is up to a second shorter.
	quietTime    = 2 * time.Second
	maxGathering = 6 * time.Second
	// schedulerLag is how long a pod that the scheduler has not looked at is expected to land.
	schedulerLag = time.Minute
)

// waiter is a pod without a node that takes up room.
type waiter struct {
	*fit.Pod
	outcome      *plan.PodOutcome
	workload     checkpoint.Workload
	restrictions *restrictions
	// asks is set if the pod is to get a new node when it finds no room.
	asks   bool
	placed bool
	turn   int
}

// collect sorts the pods without a node into those that ask for one, those that only take up
// room, and those that do neither.
func (p *Planner) collect() {
	var owner any
	var workload string
	for _, pod := range p.View.Unscheduled.Sorted() {
		if pod.DeletionTimestamp != nil {
			continue
		}
		if controller := pod.Controller(); controller == nil || owner != any(controller) {
			owner, workload = controller, pod.Workload()
		}
		outcome := &plan.PodOutcome{Namespace: pod.Namespace, Name: pod.Name, Workload: workload, Status: plan.NotConsidered, Source: pod}
		p.plan.Pods = append(p.plan.Pods, outcome)
		if reason := p.Journal.Guard("pod", pod.Name, func() { p.admit(pod, outcome) }); reason != nil {
			outcome.Reason = reason
		}
	}
	slices.SortStableFunc(p.waiting, func(a, b *waiter) int {
		return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(b.Source.Priority(), a.Source.Priority()),
			cmp.Compare(b.Source.Shape.MilliCPU, a.Source.Shape.MilliCPU), cmp.Compare(b.Source.Shape.Memory, a.Source.Shape.Memory))
	})
}

// rank lets DaemonSets' pods go first, and those that may not need their room at all last.
func (w *waiter) rank() int {
	switch {
	case w.Source.IsDaemonSetPod():
		return 0
	case w.LocalVolumes != nil && w.LocalVolumes.Overbooked:
	case w.outcome.Unschedulable || w.outcome.Unprocessed:
		return 1
	}
	return 2
}

// isOverbooked also covers a pod that is still nominated after its claim has been handed back.
func (p *Planner) isOverbooked(pod *cluster.Pod, held *clusterstate.Node) bool {
	demand := p.Ledger.Request(pod)
	return demand != nil && (demand.Overbooked || p.Ledger.Check(demand, held.Object) != "")
}

func (p *Planner) admit(pod *cluster.Pod, outcome *plan.PodOutcome) {
	policy := &p.Policy.Pods
	scheduler := cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName)
	var condition corev1.PodCondition
	if len(pod.Status.Conditions) > 0 {
		condition = pod.Status.Conditions[0]
	}
	gated := len(pod.Spec.SchedulingGates) > 0
	outcome.Unschedulable = condition.Status == corev1.ConditionFalse && condition.Reason == corev1.PodReasonUnschedulable
	outcome.Unprocessed = !gated && condition.Status != corev1.ConditionTrue && condition.Reason == "" && slices.Contains(policy.BypassedSchedulers, scheduler)

	takesRoom, asks := false, false
	switch held := p.heldNode(pod); {
	case pod.IsExpendable(policy.ExpendableCutoff) && (!pod.IsDaemonSetPod() || p.Snapshot.Expendable(pod)):
		outcome.Reason = why.Because(why.Expendable, "its priority %d is below the cut-off of %d", pod.Priority(), policy.ExpendableCutoff).
			WithFix("raise its priority, or lower --expendable-pods-priority-cutoff")
	case held != nil && p.isOverbooked(pod, held):
		outcome.Reason, takesRoom = why.Because(why.Overbooked, "node %s cannot hold its volumes, so it will be scheduled again", held.Object.Name), true
	case held != nil:
		p.Snapshot.Place(p.Snapshot.Pending(pod), held.Fit)
		outcome.Status, outcome.Node = plan.FitsExisting, held.Object.Name
		outcome.Reason = why.Because(why.Nominated, "the scheduler has chosen node %s, and waits for preemption or for a volume", outcome.Node)
	case gated:
		outcome.Reason = why.Because(why.Gated, "it is held by the scheduling gate %s", pod.Spec.SchedulingGates[0].Name).WithFix("remove the gate")
	case len(policy.AllowedSchedulers) > 0 && !slices.Contains(policy.AllowedSchedulers, scheduler):
		outcome.Reason = why.Because(why.OtherScheduler, "its scheduler %s is not served", scheduler).WithFix("add it to --allowed-scheduler-names")
	case pod.IsDaemonSetPod():
		outcome.Reason, takesRoom = why.Because(why.DaemonSetPod, "a DaemonSet's pod belongs to one node").WithFix("make room on that node"), true
	case !outcome.Unschedulable && !outcome.Unprocessed:
		outcome.Reason = why.Because(why.NotUnschedulable, "scheduler %s has not marked it unschedulable", scheduler).
			WithFix("check that the scheduler runs, or add it to --bypassed-scheduler-names")
		takesRoom = condition.Reason == corev1.PodReasonSchedulerError || !p.Clock.Elapsed(pod.CreationTimestamp.Time, schedulerLag)
		if takesRoom && pod.CreationTimestamp.After(p.newest) {
			p.newest = pod.CreationTimestamp.Time
		}
	case len(pod.Spec.ResourceClaims) > 0:
		outcome.Status = plan.NotTriggerScaleUp
		outcome.Reason = why.Because(why.ResourceClaims, "it has resource claims, and dynamic resource allocation is not simulated").
			WithFix("request the device as an extended resource, or add the node yourself")
	default:
		takesRoom, asks = true, true
		if until := pod.CreationTimestamp.Add(p.delayOf(pod)); p.delayOf(pod) > 0 && !p.Clock.Passed(until) {
			asks = false
			outcome.Reason = why.Because(why.TooYoung, "it is too young to ask for a node").WithUntil(until).
				WithFix("shorten --new-pod-scale-up-delay or its annotation %s", wellknown.PodScaleUpDelay)
		}
	}
	if takesRoom {
		w := &waiter{Pod: p.Snapshot.Pending(pod), outcome: outcome, workload: workloadOf(pod), asks: asks}
		w.turn, p.waiting = w.rank(), append(p.waiting, w)
	}
}

// heldNode returns the node on which the scheduler already keeps room for the pod, if it stays.
func (p *Planner) heldNode(pod *cluster.Pod) *clusterstate.Node {
	name := pod.Status.NominatedNodeName
	for i := range pod.Spec.Volumes {
		key, ok := pod.ClaimOf(&pod.Spec.Volumes[i])
		// A volume that is being made is no promise while the pod is refused for another reason,
		// but then no new node helps either.
		if claim := p.View.Claims[key]; ok && name == "" && claim != nil && claim.Spec.VolumeName == "" {
			name = claim.Annotations[wellknown.SelectedNode]
		}
	}
	if name == "" {
		return nil
	}
	if node := p.Node(name); node != nil && node.State != plan.Deleting {
		return node
	}
	return nil
}

func (p *Planner) delayOf(pod *cluster.Pod) time.Duration {
	value, ok := pod.Annotations[wellknown.PodScaleUpDelay]
	if !ok {
		return p.Policy.Pods.NewPodDelay
	}
	// A value that does not parse gives 0, and so is ignored.
	own, _ := time.ParseDuration(value)
	return max(own, p.Policy.Pods.NewPodDelay)
}

// gatherUntil returns until when to wait for more pods, or the zero time.
func (p *Planner) gatherUntil(asking []*waiter) time.Time {
	if len(p.Policy.Pods.BypassedSchedulers) > 0 {
		return time.Time{}
	}
	oldest, newest := p.Clock.Now, p.newest
	for _, w := range asking {
		created := w.Source.CreationTimestamp.Time
		if created.Before(oldest) {
			oldest = created
		}
		if created.After(newest) {
			newest = created
		}
	}
	until := newest.Add(quietTime)
	if latest := oldest.Add(maxGathering); latest.Before(until) {
		until = latest
	}
	// A creation time in the future comes from a clock that is off, and would stall us.
	if newest.After(p.Clock.Now.Add(quietTime)) || p.Clock.Passed(until) {
		return time.Time{}
	}
	return until
}
