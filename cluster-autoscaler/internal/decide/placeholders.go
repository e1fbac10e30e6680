package decide

import (
	"slices"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/scaleup"
)

// placeholders is the demand of pods that do not exist, besides that of ProvisioningRequests.
type placeholders struct {
	// missing stand for the pods that controllers have yet to create, and buffers for spare room.
	missing, buffers []*demand.Pod

	injected       plan.InjectedPods
	bufferOutcomes []*plan.BufferOutcome
}

// placePlaceholders gives the placeholders the room that pending pods and bookings have left.
func (d *decision) placePlaceholders() {
	unplaced := lo.CountBy(d.demand.Pods, func(pod *demand.Pod) bool { return !pod.Placed && pod.MayScaleUp })
	d.missing, d.injected = d.placement.PlaceMissing(d.demand.MissingPods(d.state), d.state.Policy.Demand.InjectionLimit-unplaced)
	d.buffers, d.bufferOutcomes = demand.FromBuffers(d.state, d.cluster.snapshot, d.journal)
	if len(d.missing)+len(d.buffers) > 0 {
		d.attempts.Add(slices.Concat(d.missing, d.buffers))
		d.placement.PlacePlaceholders(d.buffers)
	}
}

// scaleUpForPlaceholders comes after the pending pods, which so get the limits first.
func (d *decision) scaleUpForPlaceholders() {
	scaleUpFor := func(pods []*demand.Pod) {
		d.placement.PlaceAll(pods)
		d.solve(demand.Triggering(pods, d.state), d.timeLimits).Commit(d.placement)
	}
	scaleUpFor(d.missing)
	d.requests.Try(func(pods []*demand.Pod) *scaleup.Proposal { return d.solve(pods, scaleup.TimeLimits{}) })
	scaleUpFor(d.buffers)
}

func (d *decision) countReadyPlaceholders() {
	for _, buffer := range d.bufferOutcomes {
		buffer.Ready = int32(lo.CountBy(buffer.Placeholders, func(pod *plan.PodOutcome) bool { return pod.Status == plan.FitsExisting }))
	}
}
