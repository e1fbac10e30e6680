package azure

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
)

// In a node group that deallocates, a stopped VM stays in Azure's capacity, which is what every write
// counts. Only the target that decisions see leaves it out.

// powerChange is one deallocation or start of ours, remembered for each of its VMs until it has settled.
type powerChange struct {
	// to is Deallocating or Creating.
	to     cloud.InstanceState
	ended  time.Time
	failed bool
}

var (
	errStartFailed          = &cloud.Error{Class: cloud.NoCapacity, Code: cloud.StartFailedCode, Message: "the VM has failed and is not running"}
	errSurvivedDeallocation = arm.Errorf(cloud.Other, "Azure accepted the deallocation, but the VM still runs")
)

// asStartFailure makes the failure of a start count as a lack of resources, unless it may just pass.
func asStartFailure(err *cloud.Error) *cloud.Error {
	if err == nil || err.Class != cloud.Other && !isShortage(err) {
		return err
	}
	return &cloud.Error{Class: cloud.NoCapacity, Code: cloud.StartFailedCode, Message: err.Error()}
}

// powerState is the state of a VM that is not being deleted.
func (s *nodeGroupState) powerState(vm *instance) (state cloud.InstanceState, err *cloud.Error) {
	switch state, err = vm.State, vm.Err; {
	case vm.isNew && state != cloud.Stopped:
		// It has never run, so there is nothing to keep.
	case vm.Power == "deallocating":
		state, err = cloud.Deallocating, nil
	case vm.Power == "starting":
		state, err = cloud.Creating, nil
	case vm.Provisioning == "failed" && vm.HasView && vm.Power != "running":
		state, err = cloud.Deallocated, errStartFailed
	case vm.isOff():
		state, err = cloud.Deallocated, nil
	}
	// A list can lag behind our write.
	change := s.powerChanges[vm.identity()]
	if change != nil && !change.failed && (change.to == cloud.Creating && state.Off() || change.to == cloud.Deallocating && state != cloud.Deallocated) {
		return change.to, nil
	}
	return state, err
}

func (s *nodeGroupState) recordPowerChange(instances []instance, to cloud.InstanceState) *powerChange {
	change := &powerChange{to: to}
	for i := range instances {
		s.powerChanges[instances[i].identity()] = change
	}
	s.recount()
	return change
}

// settlePowerChanges forgets those that a list made at listedAt must have caught up with.
func (s *nodeGroupState) settlePowerChanges(listedAt time.Time) {
	settled := func(_ identity, c *powerChange) bool { return !c.ended.IsZero() && listedAt.Sub(c.ended) >= settleTime }
	survivors := lo.Filter(s.instances, func(vm instance, _ int) bool {
		c := s.powerChanges[vm.identity()]
		return c != nil && settled(vm.identity(), c) && !c.failed && c.to == cloud.Deallocating && vm.Power == "running"
	})
	if len(survivors) > 0 {
		s.deleteFailure = &cloud.Failure{At: listedAt, Err: errSurvivedDeallocation, ProviderIDs: providerIDsOf(survivors)}
	}
	before := len(s.powerChanges)
	if maps.DeleteFunc(s.powerChanges, settled); len(s.powerChanges) != before {
		s.recount()
	}
}

// chooseToStart returns up to count deallocated VMs. Those whose last start failed come last. Among the
// others it evens out the zones, and takes turns, so that one broken VM is not tried again and again.
func (s *nodeGroupState) chooseToStart(count int, unusable []string) (chosen []instance) {
	var candidates []instance
	inZone := map[string]int{}
	for i, vm := range s.instances {
		if vm.Instance.Instance = s.published[i]; vm.State == cloud.Deallocated && !slices.Contains(unusable, vm.ProviderID) {
			candidates = append(candidates, vm)
		} else if vm.State.InTarget() {
			inZone[vm.Zone]++
		}
	}
	for len(chosen) < count && len(candidates) > 0 {
		best, i := lo.MinIndexBy(candidates, func(a, b instance) bool {
			return cmp.Or(lo.Ternary(a.Err != nil, 1, 0)-lo.Ternary(b.Err != nil, 1, 0), inZone[a.Zone]-inZone[b.Zone], a.started.Compare(b.started)) < 0
		})
		chosen, candidates = append(chosen, best), slices.Delete(candidates, i, i+1)
		inZone[best.Zone]++
	}
	return chosen
}

// startDeallocated meets as much of the increase as it can by starting VMs, and leaves the rest to a resize.
func (p *Provider) startDeallocated(ctx context.Context, inc *increase) *cloud.Error {
	g, s, r := inc.nodeGroup, inc.nodeGroup.state, inc.nodeGroup.resource
	var toStart []instance
	var doc *backend.Resource
	p.locked(func() {
		if p.writeError(g) == nil {
			doc, toStart = r.doc, s.chooseToStart(min(inc.To+s.deallocated-s.target(), inc.maxDelta), inc.Unusable)
		}
	})
	if len(toStart) == 0 {
		return nil
	}
	op, err := r.list.backend.(backend.Deallocator).Start(ctx, doc, namesOf(toStart))
	if err != nil && (err.Class != cloud.Unreachable || !p.wereStarted(ctx, g, toStart, err)) {
		return asStartFailure(err)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	klog.FromContext(ctx).V(1).Info("Azure accepted a start", "group", g.ID, "count", len(toStart))
	inc.outcome.Added, inc.maxDelta = inc.outcome.Added+len(toStart), inc.maxDelta-len(toStart)
	change := s.recordPowerChange(toStart, cloud.Creating)
	for i := range s.instances {
		if vm := &s.instances[i]; s.powerChanges[vm.identity()] == change {
			vm.started = p.deps.Clock.Now()
		}
	}
	p.trackOperation(ctx, r, func(ctx context.Context) *cloud.Error { return asStartFailure(p.awaitIncrease(ctx, op)) }, func(failure *cloud.Error, now time.Time) {
		if change.ended, change.failed = now, failure != nil; failure != nil {
			s.increaseFailure = &cloud.Failure{At: now, Err: failure}
		}
		s.recount()
	})
	return nil
}

// wereStarted looks for the effect of a start that got no answer.
func (p *Provider) wereStarted(ctx context.Context, g *nodeGroup, toStart []instance, cause *cloud.Error) bool {
	p.markUnconfirmed(g.resource, cause)
	p.locked(func() {
		// Their deallocation has been seen to end, and its record would hide that they are starting.
		for i := range toStart {
			delete(g.state.powerChanges, toStart[i].identity())
		}
	})
	if p.readFresh(ctx, g.resource) != nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return !slices.ContainsFunc(g.state.published, func(vm cloud.Instance) bool {
		return vm.State.Off() && slices.Contains(providerIDsOf(toStart), vm.ProviderID)
	})
}
