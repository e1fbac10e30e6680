package backend

import (
	"cmp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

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
	if view := vm.Properties.InstanceView; view != nil {
		i.addView(view)
	}
	return i
}

func (i *Instance) addView(view *arm.InstanceView) {
	i.HasView = true
	for _, status := range view.Statuses {
		const failed = "ProvisioningState/failed/"
		if power, ok := strings.CutPrefix(strings.ToLower(status.Code), "powerstate/"); ok {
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
