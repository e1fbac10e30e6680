package azure

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/backend"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
)

// instance is a listed VM with its history. setState fills in its State and Err.
type instance struct {
	backend.Instance
	// isNew is true if the VM appeared while we watched, and has not been seen to succeed.
	isNew bool
	// started is when we last started it.
	started time.Time
	// powerRead is when its power state was last asked for by itself.
	powerRead time.Time
}

// identity tells apart two VMs that had the same name.
type identity struct{ name, vmID string }

func (vm *instance) identity() identity { return identity{strings.ToLower(vm.Name), vm.VMID} }

func (vm *instance) isOff() bool { return strings.HasPrefix(vm.Power, "deallocat") }

var errProvisioningFailed = &cloud.Error{Class: cloud.NoCapacity, Code: "provisioning-state-failed", Message: "the VM failed to provision and is not running"}

// setState reads the provisioning and power states. before is the same VM in the previous list, and
// shortage is why the latest increase found no room, if it did not.
func (vm *instance) setState(before *instance, shortage *cloud.Error, cfg *config.Config) {
	vm.State, vm.Err = cloud.Running, nil
	switch {
	case vm.Provisioning == "deleting":
		vm.State = cloud.Deleting
	case cfg.ExtensionErrors && vm.ExtensionErr != nil:
		vm.State, vm.Err = cloud.Failed, vm.ExtensionErr
	case vm.Provisioning == "creating":
		vm.State = cloud.Creating
	case vm.Provisioning == "failed":
		vm.Err = vm.creationError(before, shortage, cfg)
		vm.State = lo.Ternary(vm.Err != nil, cloud.Failed, cloud.Running)
	case before != nil && (vm.Provisioning == "updating" || vm.Provisioning == "") && before.State == cloud.Creating:
		vm.State = cloud.Creating
	}
	if vm.State == cloud.Running && vm.isOff() {
		vm.State = cloud.Stopped
	}
	if before != nil {
		vm.Err = reuseIfEqual(before.Err, vm.Err)
	}
}

// creationError is nil for a VM that may well work: Failed describes its last operation, which
// can be an update of a healthy VM.
func (vm *instance) creationError(before *instance, shortage *cloud.Error, cfg *config.Config) *cloud.Error {
	switch {
	case vm.Power == "running" || vm.Power == "starting":
		return nil
	case isShortage(vm.StatusErr):
		return vm.StatusErr
	case before != nil && before.Err != nil:
		return before.Err
	case vm.isNew && shortage != nil:
		return shortage
	case cfg.FastDelete && (vm.HasView || vm.isNew):
		return cmp.Or(vm.StatusErr, errProvisioningFailed)
	}
	return nil
}

func isShortage(err *cloud.Error) bool {
	return err != nil && (err.Class == cloud.NoCapacity || err.Class == cloud.Quota)
}

// sortInstances drops entries that name no VM, and repeats, which paging can produce.
func sortInstances(instances []instance) []instance {
	instances = slices.DeleteFunc(instances, func(vm instance) bool { return vm.Name == "" || vm.ProviderID == "" })
	slices.SortStableFunc(instances, func(a, b instance) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(instances, func(a, b instance) bool { return a.Name == b.Name })
}
