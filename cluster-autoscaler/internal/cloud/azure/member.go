package azure

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
)

// member is a listed VM with its history. Its State and Err are set by judge.
type member struct {
	backend.Instance
	// newborn VMs appeared while we watched, and have not been seen to succeed.
	newborn bool
}

// identity tells apart two VMs that had the same name.
type identity struct{ name, vmID string }

func (m *member) identity() identity { return identity{strings.ToLower(m.Name), m.VMID} }

var errProvisioningFailed = &cloud.Error{Class: cloud.NoCapacity, Code: "provisioning-state-failed", Message: "the VM failed to provision and is not running"}

// judge sets the state. before is the same VM in the previous list, if it was there, and
// shortage is why the latest increase found no room, if it did not.
func (m *member) judge(before *member, shortage *cloud.Error, cfg *config.Config) {
	m.State, m.Err = cloud.Running, nil
	switch {
	case m.Provisioning == "deleting":
		m.State = cloud.Deleting
	case cfg.ExtensionErrors && m.ExtensionErr != nil:
		m.State, m.Err = cloud.Failed, m.ExtensionErr
	case m.Provisioning == "creating":
		m.State = cloud.Creating
	case m.Provisioning == "failed":
		m.Err = m.creationError(before, shortage, cfg)
		m.State = lo.Ternary(m.Err != nil, cloud.Failed, cloud.Running)
	case before != nil && (m.Provisioning == "updating" || m.Provisioning == "") && before.State == cloud.Creating:
		m.State = cloud.Creating
	}
	if m.State == cloud.Running && strings.HasPrefix(m.Power, "deallocat") {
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
	case m.Power == "running" || m.Power == "starting":
		return nil
	case isShortage(m.StatusErr):
		return m.StatusErr
	case before != nil && before.Err != nil:
		return before.Err
	case m.newborn && shortage != nil:
		return shortage
	case cfg.FastDelete && (m.HasView || m.newborn):
		return cmp.Or(m.StatusErr, errProvisioningFailed)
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
