package fit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"tideline.internal/cluster-autoscaler/internal/decide/dra"
)

// devicesPlugin takes the place of kube-scheduler's DynamicResources among the filters. That plugin's PreFilter
// state is stale after any placement, so it cannot be cached for a class. It runs in searchDevices instead,
// whenever the allocator meets a case that is new to it.
type devicesPlugin struct{ snapshot *Snapshot }

func (devicesPlugin) Name() string { return names.DynamicResources }

func (devicesPlugin) PreFilter(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if pod := podOf(state); pod == nil || pod.Devices == nil {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	return nil, nil
}

func (devicesPlugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

func (p devicesPlugin) Filter(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	if refusal := p.snapshot.devices.Check(podOf(state).Devices, node.Node()); refusal != nil {
		return fwk.NewStatus(fwk.Unschedulable).WithError(explained{refusal})
	}
	return nil
}

// allocatingPlugin is the part of DynamicResources that calls no API server.
type allocatingPlugin interface {
	fwk.PreFilterPlugin
	fwk.FilterPlugin
	fwk.ReservePlugin
}

// searchDevices runs the real plugin for one pod on one node.
func (s *scheduler) searchDevices(scope *dra.Scope) dra.Found {
	if s.dynamicResources == nil {
		// Without arguments it has no time-out, which would read the real clock.
		plugin, err := plugins.NewInTreeRegistry()[names.DynamicResources](s.ctx, &config.DynamicResourcesArgs{}, s.framework)
		if err != nil {
			panic(fmt.Errorf("build the scheduler's plugin for devices: %w", err))
		}
		s.dynamicResources = plugin.(allocatingPlugin)
	}
	s.manager.scope, s.manager.reserved = scope, nil
	state, node, ctx := framework.NewCycleState(), framework.NewNodeInfo(), &stepCounter{Context: s.ctx}
	node.SetNode(scope.Node)
	_, status := s.dynamicResources.PreFilter(s.ctx, state, scope.Pod, nil)
	if status.IsSuccess() {
		status = s.dynamicResources.Filter(ctx, state, scope.Pod, node)
	}
	if status.IsSuccess() {
		status = s.dynamicResources.Reserve(s.ctx, state, scope.Pod, scope.Node.Name)
	}
	switch {
	case ctx.steps > dra.MaxSearchSteps:
		return dra.Found{TooLong: true}
	case status.Code() == fwk.Error:
		return dra.Found{Err: errors.New(status.Message())}
	case !status.IsSuccess():
		return dra.Found{}
	}
	// The claim for extended resources is none of the scope's, and goes last.
	allocations := make([]*resourcev1.AllocationResult, len(scope.Claims))
	for _, claim := range s.manager.reserved {
		if i := slices.IndexFunc(scope.Claims, func(c *resourcev1.ResourceClaim) bool { return c.UID == claim.UID }); i >= 0 {
			allocations[i] = claim.Status.Allocation
		} else {
			allocations = append(allocations, claim.Status.Allocation)
		}
	}
	return dra.Found{Allocations: allocations}
}

// stepCounter ends a search by its length and not by the clock. The allocator asks it at every step.
type stepCounter struct {
	context.Context
	steps int
}

func (c *stepCounter) Err() error {
	if c.steps++; c.steps > dra.MaxSearchSteps {
		return context.Canceled
	}
	return nil
}
