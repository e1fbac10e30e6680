// Package scaleset is the backend for Uniform and Flexible scale sets.
package scaleset

import (
	"cmp"
	"context"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/nodetemplate"
)

type scaleSets struct{ client *arm.Client }

// New returns the backend.
func New(client *arm.Client) backend.Backend { return scaleSets{client} }

func (b scaleSets) List(ctx context.Context) ([]*backend.Resource, *cloud.Error) {
	type page = armcompute.VirtualMachineScaleSetsClientListResponse
	open := func(sdk *arm.SDK) *runtime.Pager[page] {
		return sdk.ScaleSets.NewListPager(b.client.ListedResourceGroup(), nil)
	}
	sets, err := arm.List(ctx, b.client, arm.ListScaleSets, "", open, func(p page) []*scaleSet { return p.Value })
	return Describe(sets), err
}

func (b scaleSets) Get(ctx context.Context, name string, beforeWrite bool) (r *backend.Resource, err *cloud.Error) {
	err = b.client.Do(ctx, arm.GetScaleSet, name, func(ctx context.Context, sdk *arm.SDK) error {
		answer, err := sdk.ScaleSets.Get(ctx, b.client.ResourceGroup, name, nil)
		r = describe(&answer.VirtualMachineScaleSet)
		return cmp.Or(err, lo.Ternary(answer.Name == nil, arm.ErrEmptyReply, nil))
	})
	if beforeWrite && err != nil && err.Class == cloud.Throttled {
		// The list draws on a far larger bucket.
		sets, _ := b.List(ctx)
		if listed, ok := lo.Find(sets, func(set *backend.Resource) bool { return set.Name == name }); ok {
			return listed, nil
		}
	}
	return r, err
}

func (b scaleSets) Instances(ctx context.Context, r *backend.Resource) ([]backend.Instance, *cloud.Error) {
	if r.Model.Kind == cloud.FlexibleScaleSet {
		vms, err := b.client.VMs(ctx, lo.FromPtr(r.Document.(*scaleSet).ID))
		return flexibleInstances(r, vms), err
	}
	vms, err := b.client.ScaleSetVMs(ctx, r.Name)
	return uniformInstances(r, vms), err
}

func (scaleSets) InstancesAmong(r *backend.Resource, scaleSetVMs, vms []*arm.VM) []backend.Instance {
	if r == nil {
		return nil
	}
	id := lo.FromPtr(r.Document.(*scaleSet).ID)
	scaleSetVMs = lo.Filter(scaleSetVMs, func(vm *arm.VM, _ int) bool { return id != "" && arm.HasPrefixFold(vm.ID, id+"/") })
	vms = lo.Filter(vms, func(vm *arm.VM, _ int) bool {
		return id != "" && strings.EqualFold(lo.FromPtr(vm.Properties.VirtualMachineScaleSet).ID, id)
	})
	return append(uniformInstances(r, scaleSetVMs), flexibleInstances(r, vms)...)
}

func (b scaleSets) Resize(ctx context.Context, r *backend.Resource, counts map[string]int, ifMatch *string) (*arm.Operation, *cloud.Error) {
	set := r.Document.(*scaleSet)
	// Azure keeps whatever the body leaves out.
	body := scaleSet{
		Location: set.Location, ExtendedLocation: set.ExtendedLocation,
		SKU: &armcompute.SKU{Name: set.SKU.Name, Tier: set.SKU.Tier, Capacity: new(int64(counts[""]))},
	}
	if len(r.Model.Mix) > 0 {
		// The size Mix means nothing without it.
		body.Properties = &armcompute.VirtualMachineScaleSetProperties{SKUProfile: set.Properties.SKUProfile}
	}
	return arm.Begin(ctx, b.client, arm.ResizeScaleSet, r.Name, func(ctx context.Context, sdk *arm.SDK) (*runtime.Poller[armcompute.VirtualMachineScaleSetsClientCreateOrUpdateResponse], error) {
		return sdk.ScaleSets.BeginCreateOrUpdate(ctx, b.client.ResourceGroup, r.Name, body, &armcompute.VirtualMachineScaleSetsClientBeginCreateOrUpdateOptions{IfMatch: ifMatch})
	})
}

func (b scaleSets) Delete(ctx context.Context, r *backend.Resource, names []*string, force bool) (*arm.Operation, *cloud.Error) {
	// Old API versions refuse the parameter even when it is false.
	opts := &armcompute.VirtualMachineScaleSetsClientBeginDeleteInstancesOptions{ForceDeletion: lo.EmptyableToPtr(force)}
	return arm.Begin(ctx, b.client, arm.DeleteInstances, r.Name, func(ctx context.Context, sdk *arm.SDK) (*runtime.Poller[armcompute.VirtualMachineScaleSetsClientDeleteInstancesResponse], error) {
		return sdk.ScaleSets.BeginDeleteInstances(ctx, b.client.ResourceGroup, r.Name, armcompute.VirtualMachineScaleSetVMInstanceRequiredIDs{InstanceIDs: names}, opts)
	})
}

func (b scaleSets) Deallocate(ctx context.Context, r *backend.Resource, names []*string) (*arm.Operation, *cloud.Error) {
	opts := &armcompute.VirtualMachineScaleSetsClientBeginDeallocateOptions{VMInstanceIDs: &armcompute.VirtualMachineScaleSetVMInstanceIDs{InstanceIDs: names}}
	return arm.Begin(ctx, b.client, arm.DeallocateInstances, r.Name, func(ctx context.Context, sdk *arm.SDK) (*runtime.Poller[armcompute.VirtualMachineScaleSetsClientDeallocateResponse], error) {
		if len(names) == 0 {
			return nil, errNoNames
		}
		return sdk.ScaleSets.BeginDeallocate(ctx, b.client.ResourceGroup, r.Name, opts)
	})
}

func (b scaleSets) Start(ctx context.Context, r *backend.Resource, names []*string) (*arm.Operation, *cloud.Error) {
	opts := &armcompute.VirtualMachineScaleSetsClientBeginStartOptions{VMInstanceIDs: &armcompute.VirtualMachineScaleSetVMInstanceIDs{InstanceIDs: names}}
	return arm.Begin(ctx, b.client, arm.StartInstances, r.Name, func(ctx context.Context, sdk *arm.SDK) (*runtime.Poller[armcompute.VirtualMachineScaleSetsClientStartResponse], error) {
		if len(names) == 0 {
			return nil, errNoNames
		}
		return sdk.ScaleSets.BeginStart(ctx, b.client.ResourceGroup, r.Name, opts)
	})
}

var errNoNames = arm.Errorf(cloud.Invalid, "no VM is named, which Azure would take to mean all of them")

func (scaleSets) Model(r *backend.Resource, _, _ string, pool *backend.Resource) nodetemplate.Model {
	m := r.Model
	if pool != nil {
		m.MaxPods, m.Pool = cmp.Or(pool.Model.MaxPods, m.MaxPods), pool.Model.Pool
		m.OSDiskGB, m.SubnetID = cmp.Or(m.OSDiskGB, pool.Model.OSDiskGB), cmp.Or(m.SubnetID, pool.Model.SubnetID)
		m.KubernetesVersion = cmp.Or(m.KubernetesVersion, pool.Model.KubernetesVersion)
	}
	return m
}
