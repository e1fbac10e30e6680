// Package vmspool is the backend for AKS VMs pools, in which each VM size is a node group. It lists
// the other agent pools too, since they describe the nodes of AKS's scale sets.
package vmspool

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/nodetemplate"
)

type pools struct{ client *arm.Client }

// New returns the backend.
func New(client *arm.Client) backend.Backend { return pools{client} }

func (b pools) List(ctx context.Context) ([]*backend.Resource, *cloud.Error) {
	type page = armcontainerservice.AgentPoolsClientListResponse
	open := func(sdk *arm.SDK) *runtime.Pager[page] {
		return sdk.Pools.NewListPager(b.client.Cluster().ResourceGroup, b.client.Cluster().Name, nil)
	}
	listed, err := arm.List(ctx, b.client, arm.ListPools, "", open, func(p page) []*agentPool { return p.Value })
	return Describe(listed), err
}

func (b pools) Get(ctx context.Context, name string, _ bool) (r *backend.Resource, err *cloud.Error) {
	err = b.client.Do(ctx, arm.GetPool, name, func(ctx context.Context, sdk *arm.SDK) error {
		answer, err := sdk.Pools.Get(ctx, b.client.Cluster().ResourceGroup, b.client.Cluster().Name, name, nil)
		r = describe(&answer.AgentPool)
		return cmp.Or(err, lo.Ternary(answer.Name == nil, arm.ErrEmptyReply, nil))
	})
	return r, err
}

func (b pools) Instances(ctx context.Context, r *backend.Resource) ([]backend.Instance, *cloud.Error) {
	vms, err := b.client.VMs(ctx, "")
	return b.InstancesAmong(r, nil, vms), err
}

// InstancesAmong reads the VMs of a resource group. Those of a scale set belong to no pool.
func (pools) InstancesAmong(_ *backend.Resource, _, vms []*arm.VM) []backend.Instance {
	return lo.Map(vms, func(vm *arm.VM, _ int) backend.Instance {
		pool, _ := arm.TagsOf(vm.Tags).PoolName()
		instance := backend.NewInstance(vm, lo.Ternary(vm.Properties.VirtualMachineScaleSet == nil, pool, ""), vm.Location)
		instance.VMSize = strings.ToLower(vm.Properties.HardwareProfile.VMSize)
		return instance
	})
}

// Resize sends the whole pool as it was read, since AKS may drop what a PUT leaves out.
func (b pools) Resize(ctx context.Context, r *backend.Resource, counts map[string]int, ifMatch *string) (*arm.Operation, *cloud.Error) {
	pool, left := r.Document.(*agentPool), maps.Clone(counts)
	var scale armcontainerservice.ScaleProfile
	for _, profile := range lo.Compact(scaleOf(pool).Manual) {
		size := strings.ToLower(lo.FromPtr(profile.Size))
		scale.Manual = append(scale.Manual, &armcontainerservice.ManualScaleProfile{Size: profile.Size, Count: new(int32(left[size]))})
		left[size] = 0
	}
	properties := *pool.Properties
	properties.VirtualMachinesProfile = &armcontainerservice.VirtualMachinesProfile{Scale: &scale}
	// These describe the pool and do not configure it.
	properties.Count, properties.VirtualMachineNodesStatus, properties.Status = nil, nil, nil
	properties.ProvisioningState, properties.ETag, properties.CurrentOrchestratorVersion = nil, nil, nil
	// These would start or stop the pool, upgrade it, and roll its image back.
	properties.PowerState, properties.OrchestratorVersion, properties.NodeImageVersion = nil, nil, nil
	opts := &armcontainerservice.AgentPoolsClientBeginCreateOrUpdateOptions{IfMatch: ifMatch}
	return arm.Begin(ctx, b.client, arm.ResizePool, r.Name, func(ctx context.Context, sdk *arm.SDK) (*runtime.Poller[armcontainerservice.AgentPoolsClientCreateOrUpdateResponse], error) {
		return sdk.Pools.BeginCreateOrUpdate(ctx, b.client.Cluster().ResourceGroup, b.client.Cluster().Name, r.Name, agentPool{Properties: &properties}, opts)
	})
}

func (b pools) Delete(ctx context.Context, r *backend.Resource, names []*string, _ bool) (*arm.Operation, *cloud.Error) {
	return arm.Begin(ctx, b.client, arm.DeleteMachines, r.Name, func(ctx context.Context, sdk *arm.SDK) (*runtime.Poller[armcontainerservice.AgentPoolsClientDeleteMachinesResponse], error) {
		return sdk.Pools.BeginDeleteMachines(ctx, b.client.Cluster().ResourceGroup, b.client.Cluster().Name, r.Name, armcontainerservice.AgentPoolDeleteMachinesParameter{MachineNames: names}, nil)
	})
}

func (pools) Model(r *backend.Resource, vmSize, location string, _ *backend.Resource) nodetemplate.Model {
	m := r.Model
	m.Location = location
	m.VMSize = lo.FindOrElse(r.VMSizes, vmSize, func(spelling string) bool { return strings.EqualFold(spelling, vmSize) })
	m.Confidential = confidentialSizes.MatchString(vmSize)
	return m
}

// confidentialSizes are those that exist only as confidential VMs. A pool does not show its security type.
var confidentialSizes = regexp.MustCompile(`(?i)^Standard_[DE]C\d+i?[ae]d?s_v\d`)
