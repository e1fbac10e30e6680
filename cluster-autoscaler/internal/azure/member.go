package azure

import (
	"cmp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"

	"tideline.internal/cluster-autoscaler/internal/cloud"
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

func uniformMember(set *scaleSet, vm *armcompute.VirtualMachineScaleSetVM) member {
	properties := value(vm.Properties)
	// The ID is built from the set's, because that of a deleting instance can be empty.
	name := cmp.Or(value(vm.InstanceID), lastSegment(value(vm.ID)))
	m := member{provisioning: strings.ToLower(value(properties.ProvisioningState)), Instance: cloud.Instance{
		ProviderID: "azure://" + computePath(value(set.ID)) + "/virtualMachineScaleSets/" + value(set.Name) + "/virtualMachines/" + name,
		Name:       name,
		VMID:       value(properties.VMID),
		Hostname:   strings.ToLower(value(value(properties.OSProfile).ComputerName)),
		Zone:       firstZone(value(set.Location), vm.Zones),
		Created:    value(properties.TimeCreated).UTC(),
	}}
	if view := properties.InstanceView; view != nil {
		m.addView(view.Statuses, view.Extensions)
	}
	return m
}

func vmMember(vm *armcompute.VirtualMachine) member {
	properties := value(vm.Properties)
	pool, _ := poolNameOf(tagsOf(vm.Tags))
	m := member{
		size:         strings.ToLower(string(value(value(properties.HardwareProfile).VMSize))),
		location:     regionName(value(vm.Location)),
		provisioning: strings.ToLower(value(properties.ProvisioningState)),
		Instance: cloud.Instance{
			Name:     value(vm.Name),
			VMID:     value(properties.VMID),
			Hostname: strings.ToLower(value(value(properties.OSProfile).ComputerName)),
			Zone:     firstZone(value(vm.Location), vm.Zones),
			Created:  value(properties.TimeCreated).UTC(),
		},
	}
	if path := computePath(value(vm.ID)); path != "" {
		m.ProviderID = "azure://" + path + "/virtualMachines/" + m.Name
	}
	if properties.VirtualMachineScaleSet == nil {
		m.pool = strings.ToLower(pool)
	}
	if view := properties.InstanceView; view != nil {
		m.addView(view.Statuses, view.Extensions)
	}
	return m
}

func (m *member) addView(statuses []*armcompute.InstanceViewStatus, extensions []*armcompute.VirtualMachineExtensionInstanceView) {
	m.hasView = true
	for _, status := range present(statuses) {
		const failed = "ProvisioningState/failed/"
		code := value(status.Code)
		if power, ok := strings.CutPrefix(strings.ToLower(code), "powerstate/"); ok {
			m.power = power
		} else if hasPrefixFold(code, failed) {
			code = code[len(failed):]
			message := oneLine(cmp.Or(value(status.Message), "the VM failed to provision"))
			m.statusErr = &cloud.Error{Class: classOf(0, code, message), Code: code, Message: message}
		}
	}
	for _, extension := range present(extensions) {
		for _, status := range present(extension.Statuses) {
			if strings.EqualFold(value(extension.Name), "vmssCSE") && value(status.Level) == armcompute.StatusLevelTypesError {
				m.extensionErr = &cloud.Error{Class: cloud.Other, Code: "VMExtensionProvisioningFailed", Message: oneLine(value(status.Message))}
			}
		}
	}
}

var errProvisioningFailed = &cloud.Error{Class: cloud.NoCapacity, Code: "provisioning-state-failed", Message: "the VM failed to provision and is not running"}

// judge sets the state. before is the same VM in the previous list, if it was there, and
// shortage is why the latest increase found no room, if it did not.
func (m *member) judge(before *member, shortage *cloud.Error, cfg *Config) {
	m.State, m.Err = cloud.Running, nil
	switch {
	case m.provisioning == "deleting":
		m.State = cloud.Deleting
	case cfg.extensionErrors && m.extensionErr != nil:
		m.State, m.Err = cloud.Failed, m.extensionErr
	case m.provisioning == "creating":
		m.State = cloud.Creating
	case m.provisioning == "failed":
		m.Err = m.creationError(before, shortage, cfg)
		m.State = either(m.Err != nil, cloud.Failed, cloud.Running)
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
func (m *member) creationError(before *member, shortage *cloud.Error, cfg *Config) *cloud.Error {
	switch {
	case m.power == "running" || m.power == "starting":
		return nil
	case isShortage(m.statusErr):
		return m.statusErr
	case before != nil && before.Err != nil:
		return before.Err
	case m.newborn && shortage != nil:
		return shortage
	case cfg.fastDelete && (m.hasView || m.newborn):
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
	return zoneLabel(regionName(location), value(zones[0]))
}

func lastSegment(id string) string { return id[strings.LastIndexByte(id, '/')+1:] }
