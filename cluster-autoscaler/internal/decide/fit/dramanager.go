package fit

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"

	"tideline.internal/cluster-autoscaler/internal/decide/dra"
)

// draManager shows the scheduler's plugins the device classes, and the scope of the search that is under way.
type draManager struct {
	// SharedDRAManager is nil. It stands for the lister of pod groups that some Kubernetes minors have.
	fwk.SharedDRAManager
	snapshot *Snapshot
	scope    *dra.Scope
	// reserved are the claims that the search has allocated.
	reserved []*resourcev1.ResourceClaim
}

func (m *draManager) ResourceClaims() fwk.ResourceClaimTracker     { return claimTracker{manager: m} }
func (m *draManager) ResourceSlices() fwk.ResourceSliceLister      { return m }
func (m *draManager) DeviceClasses() fwk.DeviceClassLister         { return m }
func (m *draManager) DeviceClassResolver() fwk.DeviceClassResolver { return m }

func (m *draManager) ListWithDeviceTaintRules() ([]*resourcev1.ResourceSlice, error) {
	return m.scope.Slices, nil
}

func (m *draManager) List() ([]*resourcev1.DeviceClass, error) {
	return m.snapshot.view.DeviceClasses.Sorted(), nil
}

func (m *draManager) Get(name string) (*resourcev1.DeviceClass, error) {
	if class := m.snapshot.view.DeviceClasses.Named(name); class != nil {
		return class, nil
	}
	return nil, apierrors.NewNotFound(resourcev1.Resource("deviceclasses"), name)
}

// GetDeviceClass is also asked by NodeResourcesFit, which leaves a resource that has a class to the devices.
func (m *draManager) GetDeviceClass(name corev1.ResourceName) *resourcev1.DeviceClass {
	return m.snapshot.devices.ClassOf(name)
}

type claimTracker struct {
	// ResourceClaimTracker is nil. It stands for the methods that only binding calls.
	fwk.ResourceClaimTracker
	manager *draManager
}

func (t claimTracker) List() ([]*resourcev1.ResourceClaim, error) { return t.manager.scope.Claims, nil }

func (t claimTracker) Get(_, name string) (*resourcev1.ResourceClaim, error) {
	for _, claim := range t.manager.scope.Claims {
		if claim.Name == name {
			return claim, nil
		}
	}
	return nil, apierrors.NewNotFound(resourcev1.Resource("resourceclaims"), name)
}

func (t claimTracker) ListAllAllocatedDevices() (sets.Set[structured.DeviceID], error) {
	devices := sets.New[structured.DeviceID]()
	for _, held := range t.manager.scope.Held {
		devices.Insert(structured.MakeDeviceID(held.Driver, held.Pool, held.Device))
	}
	return devices, nil
}

func (t claimTracker) GatherAllocatedState() (*structured.AllocatedState, error) {
	state := &structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	for _, held := range t.manager.scope.Held {
		device := structured.MakeDeviceID(held.Driver, held.Pool, held.Device)
		if held.ShareID == nil {
			state.AllocatedDevices.Insert(device)
			continue
		}
		state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(device, held.ShareID))
		state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(device, held.ConsumedCapacity))
	}
	return state, nil
}

func (t claimTracker) SignalClaimPendingAllocation(_ types.UID, claim *resourcev1.ResourceClaim) error {
	t.manager.reserved = append(t.manager.reserved, claim)
	return nil
}

// GetPendingAllocation is what Kubernetes 1.35 calls ClaimHasPendingAllocation. No claim ever has one.
func (claimTracker) GetPendingAllocation(types.UID) *resourcev1.AllocationResult { return nil }
func (claimTracker) ClaimHasPendingAllocation(types.UID) bool                    { return false }
