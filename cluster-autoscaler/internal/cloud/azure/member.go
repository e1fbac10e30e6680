package azure

import (
	"cmp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
)

// member is a VM as Azure listed it. Its State and Err are set by judge.
type member struct {
	cloud.Instance
	// pool and size, in lower case, place a VM of a VMs pool.
	pool, size, location string
	provisioning, power  string
	hasView              bool
	// statusErr and extensionErr are the failures that its instance view reports.
	statusErr, extensionErr *cloud.Error
	// newborn VMs appeared while we watched, and have not been seen to succeed.
	newborn bool
}

// identity tells apart two VMs that had the same name.
type identity struct{ name, vmID string }

func (m *member) identity() identity { return identity{strings.ToLower(m.Name), m.VMID} }

// newMember fills in what scale sets' instances and other VMs have in common.
func newMember(vm *arm.VM, location string) member {
	m := member{provisioning: strings.ToLower(vm.Properties.ProvisioningState), Instance: cloud.Instance{
		VMID:     vm.Properties.VMID,
		Hostname: strings.ToLower(vm.Properties.OSProfile.ComputerName),
		Zone:     firstZone(location, vm.Zones),
		Created:  arm.ParseTime(vm.Properties.TimeCreated),
	}}
	if view := vm.Properties.InstanceView; view != nil {
		m.addView(view)
	}
	return m
}

func uniformMember(set *scaleSet, vm *arm.VM) member {
	m := newMember(vm, lo.FromPtr(set.Location))
	// The ID is built from the set's, because that of a deleting instance can be empty.
	m.Name = cmp.Or(vm.InstanceID, vm.ID[strings.LastIndexByte(vm.ID, '/')+1:])
	m.ProviderID = "azure://" + arm.ComputePath(lo.FromPtr(set.ID)) + "/virtualMachineScaleSets/" + lo.FromPtr(set.Name) + "/virtualMachines/" + m.Name
	return m
}

func vmMember(vm *arm.VM) member {
	m := newMember(vm, vm.Location)
	m.Name, m.size, m.location = vm.Name, strings.ToLower(vm.Properties.HardwareProfile.VMSize), arm.RegionName(vm.Location)
	if path := arm.ComputePath(vm.ID); path != "" {
		m.ProviderID = "azure://" + path + "/virtualMachines/" + m.Name
	}
	if vm.Properties.VirtualMachineScaleSet == nil {
		pool, _ := poolNameOf(arm.TagsOf(vm.Tags))
		m.pool = strings.ToLower(pool)
	}
	return m
}

func (m *member) addView(view *arm.InstanceView) {
	m.hasView = true
	for _, status := range view.Statuses {
		const failed = "ProvisioningState/failed/"
		if power, ok := strings.CutPrefix(strings.ToLower(status.Code), "powerstate/"); ok {
			m.power = power
		} else if arm.HasPrefixFold(status.Code, failed) {
			code, message := status.Code[len(failed):], arm.OneLine(cmp.Or(status.Message, "the VM failed to provision"))
			m.statusErr = &cloud.Error{Class: arm.ClassOf(0, code, message), Code: code, Message: message}
		}
	}
	for _, extension := range view.Extensions {
		for _, status := range extension.Statuses {
			if strings.EqualFold(extension.Name, "vmssCSE") && status.Level == string(armcompute.StatusLevelTypesError) {
				m.extensionErr = &cloud.Error{Class: cloud.Other, Code: "VMExtensionProvisioningFailed", Message: arm.OneLine(status.Message)}
			}
		}
	}
}

var errProvisioningFailed = &cloud.Error{Class: cloud.NoCapacity, Code: "provisioning-state-failed", Message: "the VM failed to provision and is not running"}

// judge sets the state. before is the same VM in the previous list, if it was there, and
// shortage is why the latest increase found no room, if it did not.
func (m *member) judge(before *member, shortage *cloud.Error, cfg *config.Config) {
	m.State, m.Err = cloud.Running, nil
	switch {
	case m.provisioning == "deleting":
		m.State = cloud.Deleting
	case cfg.ExtensionErrors && m.extensionErr != nil:
		m.State, m.Err = cloud.Failed, m.extensionErr
	case m.provisioning == "creating":
		m.State = cloud.Creating
	case m.provisioning == "failed":
		m.Err = m.creationError(before, shortage, cfg)
		m.State = lo.Ternary(m.Err != nil, cloud.Failed, cloud.Running)
	case before != nil && (m.provisioning == "updating" || m.provisioning == "") && before.State == cloud.Creating:
		m.State = cloud.Creating
	}
	if m.State == cloud.Running && strings.HasPrefix(m.power, "deallocat") {
		m.State = cloud.Stopped
	}
	if before != nil {
		m.Err = keep(before.Err, m.Err)
	}
}

// creationError is nil for a VM that may well work: Failed describes its last operation, which
// can be an update of a healthy machine.
func (m *member) creationError(before *member, shortage *cloud.Error, cfg *config.Config) *cloud.Error {
	switch {
	case m.power == "running" || m.power == "starting":
		return nil
	case isShortage(m.statusErr):
		return m.statusErr
	case before != nil && before.Err != nil:
		return before.Err
	case m.newborn && shortage != nil:
		return shortage
	case cfg.FastDelete && (m.hasView || m.newborn):
		return cmp.Or(m.statusErr, errProvisioningFailed)
	}
	return nil
}

func isShortage(err *cloud.Error) bool {
	return err != nil && (err.Class == cloud.NoCapacity || err.Class == cloud.Quota)
}

// sortMembers drops entries that name no VM, and repeats, which paging can produce.
func sortMembers(members []member) []member {
	members = slices.DeleteFunc(members, func(m member) bool { return m.Name == "" || m.ProviderID == "" })
	slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(members, func(a, b member) bool { return a.Name == b.Name })
}

func firstZone(location string, zones []*string) string {
	if len(zones) == 0 {
		return ""
	}
	return arm.ZoneLabel(arm.RegionName(location), lo.FromPtr(zones[0]))
}
