// Package demand says which pods need room. Placement and scale-up work on a Demand and do not
// know where its pods come from, so every source of them takes the same path.
package demand

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Demand is the pods that need room in one decision.
type Demand struct {
	// Pods are in the order in which they get room.
	Pods []*Pod
	// Outcomes has an entry for each pending pod, in order of name, also for those that need none.
	Outcomes []*plan.PodOutcome

	// newestUnprocessed is when the last pod was created that the scheduler has yet to look at.
	newestUnprocessed time.Time
}

// Pod is a pod that needs room.
type Pod struct {
	*fit.Pod
	Workload checkpoint.Workload
	// MayScaleUp is set if the pod is to get a new node when it finds no room.
	MayScaleUp bool
	// Restrictions is nil unless new nodes have failed the pod's workload.
	Restrictions *Restrictions

	// Placed is set once the pod has its room. Node and Outcome say where, or why not.
	Placed  bool
	Node    *fit.Node
	Outcome *plan.PodOutcome
	// Searched is set once the existing nodes have been searched for the pod, and Deferred if time has run out for it.
	Searched, Deferred bool

	// order is what Add has read of the pod to sort it by.
	order order
}

// Add appends a pod, whose result will be written to outcome.
func (d *Demand) Add(pod *fit.Pod, mayScaleUp bool, outcome *plan.PodOutcome) {
	added := &Pod{Pod: pod, Workload: WorkloadOf(pod.Source), MayScaleUp: mayScaleUp, Outcome: outcome}
	added.order, d.Pods = orderOf(added, rankOf(added)), append(d.Pods, added)
}

// order puts pods of a lower rank first, then those of higher priority, and then the larger ones.
type order [4]int64

func orderOf(pod *Pod, rank int64) order {
	return order{rank, -int64(pod.Source.Priority()), -pod.Source.Shape.MilliCPU, -pod.Source.Shape.Memory}
}

// CompareSizes puts pods of higher priority first, and then the larger ones.
func CompareSizes(a, b *Pod) int { return orderOf(a, 0).compare(orderOf(b, 0)) }

func (o order) compare(other order) int { return slices.Compare(o[:], other[:]) }

// EquivalenceKey is equal for pods that can use the same nodes.
type EquivalenceKey struct {
	Class        *fit.EquivalenceClass
	Restrictions *Restrictions
}

// EquivalenceKey returns the pod's.
func (p *Pod) EquivalenceKey() EquivalenceKey { return EquivalenceKey{p.Class, p.Restrictions} }

// Restrictions are what earlier scale-ups mean for the pods of one class of one workload.
type Restrictions struct {
	// BackedOff says, by ID, why a node group may add no node for the pods, and OneNodeAtATime why it
	// may add only one.
	BackedOff, OneNodeAtATime map[string]*why.Reason
	// AwaitingNode is set while one of the pods is expected on such a single node.
	AwaitingNode bool
	// LeftEmpty holds the nodes that the pods fit, and that their scheduler does not use.
	LeftEmpty map[*fit.Node]bool
}

// Excludes reports whether the pods must not be counted on to land on the node.
func (r *Restrictions) Excludes(node *fit.Node) bool { return r != nil && r.LeftEmpty[node] }

// WorkloadOf returns what the pod is a replica of.
func WorkloadOf(pod *cluster.Pod) checkpoint.Workload {
	if owner := pod.Controller(); owner != nil {
		switch owner.Kind {
		case "ReplicaSet":
			if hash, ok := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; ok {
				return checkpoint.Workload{Namespace: pod.Namespace, Kind: "Deployment", Name: strings.TrimSuffix(strings.TrimSuffix(owner.Name, hash), "-")}
			}
			fallthrough
		case "StatefulSet", "ReplicationController", BufferKind:
			return checkpoint.Workload{Namespace: pod.Namespace, Kind: owner.Kind, Name: owner.Name}
		}
	}
	return checkpoint.Workload{Namespace: pod.Namespace, Name: pod.Shape.ID}
}

// A burst of pods is served with one write: scale-up waits until none has come for batchIdle, but
// no pod waits longer than batchMax for that. Creation times are whole seconds, so the real pause
// is up to a second shorter.
const (
	batchIdle = 2 * time.Second
	batchMax  = 6 * time.Second
)

// Triggering returns those of the pods that have found no room and trigger a scale-up, and tells the others why they do not.
func Triggering(all []*Pod, state *clusterstate.State) (pods []*Pod) {
	for _, pod := range all {
		switch outcome, volumes := pod.Outcome, pod.LocalVolumes; {
		case pod.Placed || !pod.MayScaleUp:
		case state.NotSafeToAutoscale != nil:
			outcome.Reason = state.NotSafeToAutoscale
		case volumes != nil && volumes.NoScaleUp != nil:
			outcome.Status, outcome.Reason, outcome.Claims = plan.NotTriggerScaleUp, volumes.NoScaleUp, volumes.Claims()
		default:
			pods = append(pods, pod)
		}
	}
	return pods
}

// NeedingNodes returns the pending pods that trigger a scale-up now. Unless immediate, it returns none while it is
// batching a burst of pods.
func (d *Demand) NeedingNodes(state *clusterstate.State, immediate bool) (pods []*Pod, batching bool) {
	pods = Triggering(d.Pods, state)
	if len(pods) == 0 || len(state.Policy.Pods.BypassedSchedulers) > 0 {
		return pods, false
	}
	until := d.endOfBatch(pods, state.Clock)
	if until.IsZero() || immediate {
		return pods, false
	}
	reason := why.Because(why.Gathering, "it waits a moment for pods that may follow it").WithUntil(until)
	for _, pod := range pods {
		pod.Outcome.Reason = reason
	}
	return nil, true
}

// endOfBatch returns until when to wait for more pods, or the zero time.
func (d *Demand) endOfBatch(pods []*Pod, clock *deadline.Clock) time.Time {
	oldest, newest := clock.Now, d.newestUnprocessed
	for _, pod := range pods {
		created := pod.Source.CreationTimestamp.Time
		oldest, newest = lo.Earliest(oldest, created), lo.Latest(newest, created)
	}
	until := lo.Earliest(newest.Add(batchIdle), oldest.Add(batchMax))
	// A creation time in the future comes from a clock that is off, and would stall us.
	if newest.After(clock.Now.Add(batchIdle)) || clock.Passed(until) {
		return time.Time{}
	}
	return until
}
