package azure

import (
	"cmp"
	"context"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v8"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

type client struct{ *arm.Client }

type (
	scaleSet  = armcompute.VirtualMachineScaleSet
	agentPool = armcontainerservice.AgentPool
)

func (c *client) scaleSets(ctx context.Context) ([]*scaleSet, *cloud.Error) {
	type page = armcompute.VirtualMachineScaleSetsClientListResponse
	return arm.List(ctx, c.Client, arm.ListScaleSets, "",
		func(sdk *arm.SDK) *runtime.Pager[page] {
			return sdk.ScaleSets.NewListPager(c.ListedResourceGroup(), nil)
		},
		func(p page) []*scaleSet { return p.Value })
}

func (c *client) scaleSet(ctx context.Context, name string) (set *scaleSet, failure *cloud.Error) {
	failure = c.Do(ctx, arm.GetScaleSet, name, func(ctx context.Context, sdk *arm.SDK) error {
		answer, err := sdk.ScaleSets.Get(ctx, c.ResourceGroup, name, nil)
		set = &answer.VirtualMachineScaleSet
		return cmp.Or(err, lo.Ternary(set.Name == nil, arm.ErrEmptyReply, nil))
	})
	return set, failure
}

func (c *client) agentPools(ctx context.Context) ([]*agentPool, *cloud.Error) {
	type page = armcontainerservice.AgentPoolsClientListResponse
	return arm.List(ctx, c.Client, arm.ListPools, "",
		func(sdk *arm.SDK) *runtime.Pager[page] {
			return sdk.Pools.NewListPager(c.ClusterResourceGroup, c.ClusterName, nil)
		},
		func(p page) []*agentPool { return p.Value })
}

func (c *client) agentPool(ctx context.Context, name string) (pool *agentPool, failure *cloud.Error) {
	failure = c.Do(ctx, arm.GetPool, name, func(ctx context.Context, sdk *arm.SDK) error {
		answer, err := sdk.Pools.Get(ctx, c.ClusterResourceGroup, c.ClusterName, name, nil)
		pool = &answer.AgentPool
		return cmp.Or(err, lo.Ternary(pool.Name == nil, arm.ErrEmptyReply, nil))
	})
	return pool, failure
}
