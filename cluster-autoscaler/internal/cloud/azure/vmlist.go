package azure

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// listedVM is what we read of a VM or of a scale set's instance.
type listedVM struct {
	ID, Name, InstanceID, Location string
	Zones                          []*string
	Tags                           map[string]*string
	Properties                     struct {
		VMID, ProvisioningState, TimeCreated string
		OSProfile                            struct{ ComputerName string }
		HardwareProfile                      struct{ VMSize string }
		VirtualMachineScaleSet               *struct{ ID string }
		InstanceView                         *instanceView
	}
}

type instanceView struct {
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
	vms, wanted := req.Raw().Context().Value(vmsKey{}).(*[]*listedVM)
	if err != nil || !wanted || answer.StatusCode != http.StatusOK {
		return answer, err
	}
	var page struct {
		Value    []*listedVM
		NextLink string
	}
	payload, err := runtime.Payload(answer)
	if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(payload, []byte("\ufeff")), &page)
	}
	if err != nil {
		return nil, err
	}
	*vms = page.Value
	rest, err := json.Marshal(map[string]string{"nextLink": page.NextLink})
	answer.Body = io.NopCloser(bytes.NewReader(rest))
	return answer, err
}

// listOfVMs is list for the pages that vmReader reads.
func listOfVMs[Page any](ctx context.Context, c *client, kind call, resource string, open func(*sdkClients) *runtime.Pager[Page]) ([]*listedVM, *cloud.Error) {
	var onPage []*listedVM
	return list(context.WithValue(ctx, vmsKey{}, &onPage), c, kind, resource, open, func(Page) []*listedVM { return onPage })
}
