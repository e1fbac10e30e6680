// Package backend makes scale sets and AKS VMs pools look alike to the provider.
package backend

import (
	"context"

	"cmp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/nodetemplate"
)

// Backend reads and writes one kind of Azure resource. It keeps no state and makes each call as it
// is told: the provider above it decides what is safe to write.
type Backend interface {
	List(ctx context.Context) ([]*Resource, *cloud.Error)
	// Get reads one resource. Before a write it may spend a second call to get an answer.
	Get(ctx context.Context, name string, beforeWrite bool) (*Resource, *cloud.Error)
	// Instances lists the VMs of r, and those of other resources if r.SharedInstanceList is set.
	Instances(ctx context.Context, r *Resource) ([]Instance, *cloud.Error)
	// InstancesAmong is Instances on lists from files, which may cover other resources. r may be nil.
	InstancesAmong(r *Resource, scaleSetVMs, vms []*arm.VM) []Instance
	// Resize sets the count of every lower-case VM size. The counts are absolute.
	Resize(ctx context.Context, r *Resource, counts map[string]int, ifMatch *string) (*arm.Operation, *cloud.Error)
	Delete(ctx context.Context, r *Resource, names []*string, force bool) (*arm.Operation, *cloud.Error)
	// Model completes r.Model for one node group. pool is the agent pool behind r, or nil.
	Model(r *Resource, vmSize, location string, pool *Resource) nodetemplate.Model
}

// Deallocator is a Backend whose VMs can be stopped and started. Neither changes a count.
type Deallocator interface {
	Deallocate(ctx context.Context, r *Resource, names []*string) (*arm.Operation, *cloud.Error)
	Start(ctx context.Context, r *Resource, names []*string) (*arm.Operation, *cloud.Error)
}

// Resource is a scale set or an agent pool as one read showed it. It is never modified.
type Resource struct {
	Name, ETag string
	// UniqueID tells it from an earlier resource of the same name, if it has one.
	UniqueID string
	// Document is the SDK's own model, from which the backend builds a write.
	Document any
	Model    nodetemplate.Model
	// VMSizes has one entry for each node group. A scale set is a single one, whose entry is "".
	VMSizes []string
	// Requested and Existing count the VMs that are asked for and that a status reports, by
	// lower-case entry of VMSizes.
	Requested, Existing map[string]int
	// ExactCount is true if Requested drops when a VM is deleted. Existing is then not needed.
	ExactCount bool
	// Unsupported says why the resource cannot be managed as it is configured.
	Unsupported *cloud.Error
	// LeftToAKS says why an agent pool and its scale set must not be written for now.
	LeftToAKS *cloud.Error

	// State is the provisioning state. Succeeded and Failed say how the last operation has ended, if it has.
	State             string
	Succeeded, Failed bool
	// Exclusive is true if Azure runs one operation on it at a time, and Busy while it runs one.
	Exclusive, Busy bool
	// EvictsInPlace is true if an eviction leaves the count alone, so that only a list shows it.
	EvictsInPlace                      bool
	SharedInstanceList, CanForceDelete bool
}

// Instance is a VM as Azure listed it. The provider sets its State and Err.
type Instance struct {
	cloud.Instance
	// Resource and the lower-case VMSize name its node group.
	Resource, VMSize, Location string
	Provisioning, Power        string
	HasView                    bool
	// StatusErr and ExtensionErr are the failures that its instance view reports.
	StatusErr, ExtensionErr *cloud.Error
}

// NewInstance reads a VM of the named scale set or pool.
func NewInstance(vm *arm.VM, resource, location string) Instance {
	i := Instance{Resource: resource, Location: arm.RegionName(location), Provisioning: strings.ToLower(vm.Properties.ProvisioningState), Instance: cloud.Instance{
		Name:     vm.Name,
		VMID:     vm.Properties.VMID,
		Hostname: strings.ToLower(vm.Properties.OSProfile.ComputerName),
		Created:  arm.ParseTime(vm.Properties.TimeCreated),
	}}
	if path := arm.ComputePath(vm.ID); path != "" {
		i.ProviderID = "azure://" + path + "/virtualMachines/" + vm.Name
	}
	i.Zone = arm.ZoneLabel(i.Location, lo.FromPtr(lo.FirstOrEmpty(vm.Zones)))
	i.Power = strings.TrimPrefix(strings.ToLower(vm.Properties.PowerState), "vm ")
	if view := vm.Properties.InstanceView; view != nil {
		i.addView(view)
	}
	return i
}

func (i *Instance) addView(view *arm.InstanceView) {
	i.HasView = true
	for _, status := range view.Statuses {
		const failed = "ProvisioningState/failed/"
		if power := arm.PowerOf(status.Code); power != "" {
			i.Power = power
		} else if arm.HasPrefixFold(status.Code, failed) {
			code, message := status.Code[len(failed):], arm.OneLine(cmp.Or(status.Message, "the VM failed to provision"))
			i.StatusErr = &cloud.Error{Class: arm.ClassOf(0, code, message), Code: code, Message: message}
		}
	}
	for _, extension := range view.Extensions {
		for _, status := range extension.Statuses {
			if strings.EqualFold(extension.Name, "vmssCSE") && status.Level == string(armcompute.StatusLevelTypesError) {
				i.ExtensionErr = &cloud.Error{Class: cloud.Other, Code: "VMExtensionProvisioningFailed", Message: arm.OneLine(status.Message)}
			}
		}
	}
}
