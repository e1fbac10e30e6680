package arm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// VM is what we read of a VM or of a scale set's instance.
type VM struct {
	ID, Name, InstanceID, Location string
	Zones                          []*string
	Tags                           map[string]*string
	Properties                     struct {
		VMID, ProvisioningState, TimeCreated string
		OSProfile                            struct{ ComputerName string }
		HardwareProfile                      struct{ VMSize string }
		VirtualMachineScaleSet               *struct{ ID string }
		InstanceView                         *InstanceView
		// PowerState, such as "VM running", is what `az vm list -d` has in place of a view.
		PowerState string
	}
}

// InstanceView is the state of a VM and of its extensions.
type InstanceView struct {
	Statuses   []viewStatus
	Extensions []struct {
		Name     string
		Statuses []viewStatus
	}
}

type viewStatus struct{ Code, Level, Message string }

// vmsKey carries, in a request's context, where vmReader puts the VMs of the page.
type vmsKey struct{}

// vmReader takes the VMs out of each page, and leaves the SDK only the link to the next. The
// SDK's models parse a document again at each level of nesting, which in a large group would
// cost more than all deciding.
type vmReader struct{}

// Do implements policy.Policy.
func (vmReader) Do(req *policy.Request) (*http.Response, error) {
	answer, err := req.Next()
	vms, wanted := req.Raw().Context().Value(vmsKey{}).(*[]*VM)
	if err != nil || !wanted || answer.StatusCode != http.StatusOK {
		return answer, err
	}
	var page struct {
		Value    []*VM
		NextLink string
	}
	if err := runtime.UnmarshalAsJSON(answer, &page); err != nil {
		return nil, err
	}
	*vms = page.Value
	rest, err := json.Marshal(map[string]string{"nextLink": page.NextLink})
	answer.Body = io.NopCloser(bytes.NewReader(rest))
	return answer, err
}

// listOfVMs is List for the pages that vmReader reads.
func listOfVMs[Page any](ctx context.Context, c *Client, kind Call, resource string, open func(*SDK) *runtime.Pager[Page]) ([]*VM, *cloud.Error) {
	var onPage []*VM
	return List(context.WithValue(ctx, vmsKey{}, &onPage), c, kind, resource, open, func(Page) []*VM { return onPage })
}

// ScaleSetVMs lists the VMs of a Uniform scale set, with their instance views.
func (c *Client) ScaleSetVMs(ctx context.Context, set string) ([]*VM, *cloud.Error) {
	type page = armcompute.VirtualMachineScaleSetVMsClientListResponse
	opts := &armcompute.VirtualMachineScaleSetVMsClientListOptions{Expand: new("instanceView")}
	return listOfVMs(ctx, c, ListInstances, set, func(sdk *SDK) *runtime.Pager[page] {
		return sdk.Instances.NewListPager(c.ResourceGroup, set, opts)
	})
}

// VMs lists the VMs of one Flexible scale set, with their instance views, or else all VMs of
// the resource group, which Azure gives only without them.
func (c *Client) VMs(ctx context.Context, flexibleSetID string) ([]*VM, *cloud.Error) {
	type page = armcompute.VirtualMachinesClientListResponse
	group, opts := c.ListedResourceGroup(), &armcompute.VirtualMachinesClientListOptions{}
	if flexibleSetID != "" {
		group = c.ResourceGroup
		opts.Filter = new("'virtualMachineScaleSet/id' eq '" + flexibleSetID + "'")
		opts.Expand = new(armcompute.ExpandTypeForListVMsInstanceView)
	}
	return listOfVMs(ctx, c, ListVMs, "", func(sdk *SDK) *runtime.Pager[page] { return sdk.VMs.NewListPager(group, opts) })
}

// PowerState reads the instance view of one VM outside a scale set, and returns a state such as "running".
func (c *Client) PowerState(ctx context.Context, vm string) (power string, _ *cloud.Error) {
	err := c.Do(ctx, getInstanceView, vm, func(ctx context.Context, sdk *SDK) error {
		view, err := sdk.VMs.InstanceView(ctx, c.ListedResourceGroup(), vm, nil)
		for _, status := range lo.Compact(view.Statuses) {
			power = cmp.Or(PowerOf(lo.FromPtr(status.Code)), power)
		}
		return cmp.Or(err, lo.Ternary(view.Statuses == nil, ErrEmptyReply, nil))
	})
	return power, err
}

// PowerOf returns the lower-case power state that a status code names, or "" for another code.
func PowerOf(code string) string {
	_, power, _ := strings.Cut(strings.ToLower(code), "powerstate/")
	return power
}
