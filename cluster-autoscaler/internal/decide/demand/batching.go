package demand

import (
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/deadline"
)

// A burst of pods is served with one write: scale-up waits until none has come for batchIdle, but
// no pod waits longer than batchMax for that. Creation times are whole seconds, so the real pause
// is up to a second shorter.
const (
	batchIdle = 2 * time.Second
	batchMax  = 6 * time.Second
)

// NeedingNodes returns the pods that have found no room and trigger a scale-up now, and tells the
// others why they do not. Unless immediate, it returns none while it is batching a burst of pods.
func (d *Demand) NeedingNodes(state *clusterstate.State, immediate bool) (pods []*Pod, batching bool) {
	for _, pod := range d.Pods {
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
