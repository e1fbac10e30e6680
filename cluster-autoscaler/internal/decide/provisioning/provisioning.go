// Package provisioning serves ProvisioningRequests. It turns each into placeholders, holds the room of those that
// have been provisioned, and tries the others with the same placement and solver as pending pods.
package provisioning

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/autoscaling"
	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

const (
	// bookingTime is how long a provisioned request holds its room.
	bookingTime = 10 * time.Minute
	// lifetime is how long a request is tried, and how long it is kept once that is over.
	lifetime = 7 * 24 * time.Hour
)

// Requests are those that we serve, during one decision.
type Requests struct {
	placement *placement.Placement
	state     *clusterstate.State
	saved     *checkpoint.Checkpoint
	// all are in the order of their creation.
	all []*request
}

// NewRequests finds the requests. It records what becomes of them in saved.
func NewRequests(p *placement.Placement, saved *checkpoint.Checkpoint) *Requests {
	r := &Requests{placement: p, state: p.State, saved: saved}
	view := p.State.View
	if !p.State.Policy.Demand.Requests || view.Unreadable[cluster.ProvisioningRequests] || view.Unreadable[cluster.PodTemplates] {
		return r
	}
	gone := maps.Clone(saved.ProvisioningRequests)
	for _, object := range view.ProvisioningRequests.Sorted() {
		if class := r.classOf(object); class != "" && object.DeletionTimestamp == nil {
			key := cmp.Or(string(object.UID), cluster.KeyOf(object).String())
			r.all = append(r.all, newRequest(object, class, saved.ProvisioningRequest(key), p.State.Clock))
			delete(gone, key)
		}
	}
	// What was added for a request that has been deleted is given back.
	for _, entry := range gone {
		*entry = checkpoint.ProvisioningRequest{Increases: entry.Increases}
	}
	slices.SortStableFunc(r.all, func(a, b *request) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return r
}

// classOf returns the class under which we serve the request, or "".
func (r *Requests) classOf(object *autoscaling.ProvisioningRequest) string {
	class, ours, wanted := object.Spec.ProvisioningClassName, r.state.Policy.Demand.ProcessorInstance, object.Spec.Parameters[autoscaling.ProcessorInstanceParameter]
	switch {
	case class == autoscaling.CheckCapacityClass && wanted == ours, class == ours+autoscaling.CheckCapacityClass && wanted == "":
		return autoscaling.CheckCapacityClass
	case class == autoscaling.AtomicScaleUpClass && ours == "":
		return class
	}
	return ""
}

// Book places the placeholders of the requests that are provisioned, and then of those that wait for their
// instances. pending are the pods without a node, which have been placed.
func (r *Requests) Book(pending []*demand.Pod) {
	if len(r.all) == 0 {
		return
	}
	arriving := map[cluster.Key][]*cluster.Pod{}
	for _, pod := range pending {
		if key, consumes := pod.Source.ConsumedRequest(); consumes && pod.Placed {
			arriving[key] = append(arriving[key], pod.Source)
		}
	}
	// A booking that has lost its room must not take the nodes that another request has just bought, and so buy through it.
	r.each((*request).isWaiting, func(q *request) {
		q.pods, _ = r.placeholders(q)
		r.placement.PlaceReserved(q.pods)
	})
	r.each((*request).isBooked, func(q *request) { r.book(q, arriving[cluster.KeyOf(q)]) })
	r.each((*request).isWaiting, func(q *request) { r.placement.PlaceAll(q.pods) })
}

func (r *Requests) each(matches func(*request) bool, work func(*request)) {
	for _, q := range r.all {
		if !matches(q) {
			continue
		}
		if panicked := r.placement.Journal.Guard("request", q.Name, func() { work(q) }); panicked != nil && !q.isOver() {
			q.retryLater(autoscaling.FailedToCheckCapacity, panicked.String())
		}
	}
}

func (r *Requests) book(q *request, arriving []*cluster.Pod) {
	running := r.state.View.Consumers(cluster.KeyOf(q)).Sorted()
	switch {
	case len(running) >= q.size():
		q.set(autoscaling.BookingExpired, true, autoscaling.CapacityBookingConsumed, "All of its pods are on nodes")
	case r.state.Clock.Elapsed(q.since(autoscaling.Provisioned), bookingTime):
		q.set(autoscaling.BookingExpired, true, autoscaling.CapacityReservationTimeExpired, "Its room was held for "+bookingTime.String())
	default:
		pods, _ := r.placeholders(q)
		r.placement.PlacePlaceholders(withoutConsumed(pods, slices.Concat(running, arriving)))
	}
}

// withoutConsumed takes away one placeholder for each consumer: one of its size if there is any, or else the smallest.
func withoutConsumed(pods []*demand.Pod, consumers []*cluster.Pod) []*demand.Pod {
	sizeOf := func(pod *cluster.Pod) [2]int64 { return [2]int64{pod.Shape.MilliCPU, pod.Shape.Memory} }
	unmatched, left := lo.CountValuesBy(consumers, sizeOf), max(len(pods)-len(consumers), 0)
	return slices.DeleteFunc(pods, func(pod *demand.Pod) bool {
		unmatched[sizeOf(pod.Source)]--
		return unmatched[sizeOf(pod.Source)] >= 0
	})[:left]
}

// Outcomes ends the requests that have been tried for too long, and says what each one's status should be.
func (r *Requests) Outcomes() (outcomes []plan.RequestOutcome) {
	for _, q := range r.all {
		if !q.isOver() && !q.CreationTimestamp.IsZero() && r.state.Clock.Elapsed(q.CreationTimestamp.Time, lifetime) {
			q.fail(autoscaling.Expired, "It was not provisioned within 7 days")
		}
		outcomes = append(outcomes, q.outcome())
	}
	nodes := &r.state.Policy.Nodes
	maps.DeleteFunc(r.saved.ProvisioningRequests, func(_ string, entry *checkpoint.ProvisioningRequest) bool {
		entry.Increases = slices.DeleteFunc(entry.Increases, func(increase checkpoint.RequestIncrease) bool {
			// By then all of its nodes have come, and have been given back or been put to use.
			return entry.WaitingSince.IsZero() && (increase.Nodes <= 0 || r.state.Clock.Elapsed(increase.At, nodes.MaxProvisionTime+nodes.MaxStartupTime))
		})
		return entry.WaitingSince.IsZero() && entry.Failures+len(entry.Conditions)+len(entry.Increases) == 0
	})
	return outcomes
}

// ToGiveBack returns the nodes that were added for requests that did not get all of theirs. Scale-down counts them off.
func (r *Requests) ToGiveBack() (increases []*checkpoint.RequestIncrease) {
	for _, key := range slices.Sorted(maps.Keys(r.saved.ProvisioningRequests)) {
		if entry := r.saved.ProvisioningRequests[key]; entry.WaitingSince.IsZero() {
			increases = append(increases, lo.ToSlicePtr(entry.Increases)...)
		}
	}
	return increases
}
