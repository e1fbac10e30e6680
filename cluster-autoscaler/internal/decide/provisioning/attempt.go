package provisioning

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/scaleup"
)

// maxScaleUps bounds those of one attempt. Pending pods can take some of its room while it waits, but so can nodes
// that are not as their template says.
const maxScaleUps = 3

// Solver proposes new nodes for pods.
type Solver func([]*demand.Pod) *scaleup.Proposal

// Try goes on with the requests that wait for their instances, and then makes an attempt for each that is due.
func (r *Requests) Try(solve Solver) {
	r.each(func(q *request) bool { return q.isWaiting() && q.pods != nil }, func(q *request) { r.provision(q, solve) })
	r.each(r.isDue, func(q *request) {
		var valid bool
		if q.pods, valid = r.placeholders(q); !valid {
			return
		}
		q.set(autoscaling.Accepted, true, autoscaling.Accepted, "The autoscaler is looking for capacity")
		savepoint := r.placement.Savepoint()
		if r.placement.PlacePlaceholders(q.pods); !r.provision(q, solve) {
			r.placement.Unplace(q.pods, savepoint)
		}
	})
}

func (r *Requests) isDue(q *request) bool {
	if q.isOver() || q.isWaiting() || !q.CreationTimestamp.IsZero() && r.state.Clock.Elapsed(q.CreationTimestamp.Time, lifetime) {
		return false
	}
	policy := &r.state.Policy.Demand
	backoff := policy.InitialRequestBackoff
	for i := 1; i < q.saved.Failures && backoff < policy.MaxRequestBackoff; i++ {
		backoff *= 2
	}
	// A condition's time is in whole seconds, and two attempts must differ in it.
	return r.state.Clock.Elapsed(q.since(autoscaling.Provisioned), max(min(backoff, policy.MaxRequestBackoff), time.Second))
}

// provision goes on from the placeholders that have found room, and reports whether the request keeps that room.
func (r *Requests) provision(q *request, solve Solver) bool {
	rest := lo.Reject(q.pods, func(pod *demand.Pod, _ int) bool { return pod.Placed })
	var obstacle string
	switch {
	case len(rest) > 0 && q.class == autoscaling.CheckCapacityClass:
		obstacle = fmt.Sprintf("%d of its %d pods fit no node that exists or is on its way", len(rest), len(q.pods))
	case len(rest) > 0:
		obstacle = r.scaleUp(q, rest, solve)
	}
	switch {
	case obstacle != "" && q.class == autoscaling.CheckCapacityClass && q.Spec.Parameters[autoscaling.NoRetryParameter] == "true":
		q.fail(autoscaling.CapacityIsNotFound, obstacle)
	case obstacle != "":
		q.retryLater(autoscaling.CapacityIsNotFound, obstacle)
	case q.class == autoscaling.AtomicScaleUpClass && r.placement.AwaitsAzure(q.pods):
		q.saved.WaitingSince = cmp.Or(q.saved.WaitingSince, r.state.Clock.Now)
	default:
		reason := lo.Ternary(q.saved.ScaleUps > 0, autoscaling.CapacityIsProvisioned, autoscaling.CapacityIsFound)
		q.set(autoscaling.Provisioned, true, reason, fmt.Sprintf("There is room for its %d pods", len(q.pods)))
		q.stopWaiting()
		q.saved.Increases = nil
	}
	return obstacle == ""
}

// scaleUp adds nodes for all of the pods, or else for none and says why.
func (r *Requests) scaleUp(q *request, pods []*demand.Pod, solve Solver) (obstacle string) {
	for _, g := range r.placement.NodeGroups {
		failed := func(increase checkpoint.RequestIncrease) bool {
			return increase.Group == g.ID && g.Backoff.Until.After(increase.At)
		}
		if q.isWaiting() && slices.ContainsFunc(q.saved.Increases, failed) {
			return fmt.Sprintf("the scale-up of group %s failed with %s: %s", g.ID, g.Backoff.Code, g.Backoff.Message)
		}
	}
	switch invalid := lo.FromPtr(pods[0].Devices).Invalid; {
	case r.state.NotSafeToAutoscale != nil:
		return r.state.NotSafeToAutoscale.String()
	case invalid != nil:
		return invalid.String()
	case q.saved.ScaleUps >= maxScaleUps:
		return fmt.Sprintf("%d of its pods have no room after %d scale-ups", len(pods), q.saved.ScaleUps)
	}
	proposal := solve(pods)
	if len(proposal.Placed) < len(pods) {
		return fmt.Sprintf("%d of its %d pods can get no node%s", len(pods)-len(proposal.Placed), len(q.pods), explain(proposal.Unplaced))
	}
	proposal.Commit(r.placement)
	q.saved.ScaleUps++
	// Nodes of an earlier attempt that are still there count as this one's, and its failure is over.
	for i := range q.saved.Increases {
		q.saved.Increases[i].At = r.state.Clock.Now
	}
	added := lo.CountValuesBy(proposal.NewNodes, func(zone *placement.Zone) *placement.NodeGroup { return zone.Group })
	for _, g := range r.placement.NodeGroups {
		if g.IfStored += added[g]; added[g] > 0 {
			after := lo.FromPtr(lo.FirstOrEmpty(g.Nodes)).Arrived.UTC()
			q.saved.Increases = append(q.saved.Increases, checkpoint.RequestIncrease{Group: g.ID, Nodes: added[g], At: r.state.Clock.Now, After: after})
		}
	}
	return ""
}

func explain(unplaced []scaleup.Unplaced) string {
	first := lo.FirstOrEmpty(unplaced)
	if first.Reason != nil {
		return ": " + first.Reason.String()
	}
	return strings.Join(lo.Map(first.Groups, func(g plan.GroupReason, _ int) string { return fmt.Sprintf(" [%s: %s]", g.Group, g.Reason) }), "")
}
