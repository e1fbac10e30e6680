package dra

import (
	"slices"

	"github.com/samber/lo"
	resourcev1 "k8s.io/api/resource/v1"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// GPUUtilization returns the used share of the node's fullest pool of GPUs, leaving out what only the uncounted
// pods hold. known is false if the node has no such pool.
func (a *Allocator) GPUUtilization(node string, uncounted []*cluster.Pod) (share float64, known bool) {
	var held []holding
	for _, p := range a.layouts[node].all() {
		if !p.complete || !cluster.IsGPUDriver(p.id.driver) {
			continue
		}
		held = held[:0]
		for _, h := range a.held[p.id] {
			if h.by.active() && !h.by.onlyFor(uncounted) {
				held = append(held, h)
			}
		}
		share, known = max(share, p.shareOf(held)), true
	}
	return share, known
}

func (a *allocation) onlyFor(pods []*cluster.Pod) bool {
	return len(pods) > 0 && lo.CountBy(pods, func(pod *cluster.Pod) bool { return pod == a.pod || a.reservedFor(pod) }) >= a.consumers
}

// shareOf is the mean use of the pool's units. A plain device is used or not. A shared device, and a counter set
// with the devices that draw on it, count as their fullest capacity or counter.
func (c *contents) shareOf(held []holding) float64 {
	units, used := 0, 0.0
	drawn := map[[2]string]float64{}
	for _, device := range c.devices {
		var taken bool
		var consumed map[resourcev1.QualifiedName]float64
		for _, h := range held {
			if h.device != device.Name {
				continue
			}
			if taken = true; h.share && consumed == nil {
				consumed = map[resourcev1.QualifiedName]float64{}
			}
			for name, amount := range h.consumed {
				consumed[name] += amount.AsApproximateFloat64() / new(device.Capacity[name].Value).AsApproximateFloat64()
			}
		}
		if len(device.ConsumesCounters) == 0 {
			if units++; len(consumed) > 0 {
				used += min(lo.Max(lo.Values(consumed)), 1)
			} else if taken {
				used++
			}
		}
		for _, consumption := range lo.Ternary(taken, device.ConsumesCounters, nil) {
			for name, counter := range consumption.Counters {
				drawn[[2]string{consumption.CounterSet, name}] += counter.Value.AsApproximateFloat64()
			}
		}
	}
	for _, slice := range c.slices {
		for _, set := range slice.Spec.SharedCounters {
			fullest := slices.Max(append(lo.MapToSlice(set.Counters, func(name string, counter resourcev1.Counter) float64 {
				return drawn[[2]string{set.Name, name}] / max(counter.Value.AsApproximateFloat64(), 1e-9)
			}), 0))
			units, used = units+1, used+min(fullest, 1)
		}
	}
	return used / float64(max(units, 1))
}
