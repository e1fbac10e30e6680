package cluster

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DeviceTaintRule taints the devices that it selects. Kubernetes' own Go type is in v1 only from 1.37.
type DeviceTaintRule struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		// DeviceSelector selects nothing if it is absent, and any value of a field that it leaves out.
		DeviceSelector *DeviceSelector        `json:"deviceSelector,omitempty"`
		Taint          resourcev1.DeviceTaint `json:"taint"`
	} `json:"spec"`
}

// DeviceSelector names devices.
type DeviceSelector struct {
	Driver *string `json:"driver,omitempty"`
	Pool   *string `json:"pool,omitempty"`
	Device *string `json:"device,omitempty"`
}

// HasResourceClaims reports whether the pod has claims of its spec, or one that the scheduler made for its extended resources.
func (p *Pod) HasResourceClaims() bool {
	return len(p.Spec.ResourceClaims) > 0 || p.Status.ExtendedResourceClaimStatus != nil
}

// ResourceClaimName returns the name of one of the pod's claims. If it has none, awaited says whether one is still to be made.
func (p *Pod) ResourceClaimName(entry *corev1.PodResourceClaim) (name string, awaited bool) {
	if entry.ResourceClaimName != nil {
		return *entry.ResourceClaimName, false
	}
	for _, status := range p.Status.ResourceClaimStatuses {
		if status.Name == entry.Name {
			return lo.FromPtr(status.ResourceClaimName), false
		}
	}
	return "", true
}

// UsesDRAOn reports whether the pod uses devices that DRA allocated on the node: it has a resource claim, or
// requests GPUs that no device plugin there advertises. DaemonSet pods do not count, since their claims are
// usually for monitoring.
func (p *Pod) UsesDRAOn(node *corev1.Node) bool {
	return !p.IsDaemonSetPod() && (p.HasResourceClaims() || slices.ContainsFunc(GPUsIn(p.Shape.Requests), func(name corev1.ResourceName) bool {
		_, advertised := node.Status.Capacity[name]
		return !advertised
	}))
}

func trimResourceSlice(slice *resourcev1.ResourceSlice) *resourcev1.ResourceSlice {
	trimmed := &resourcev1.ResourceSlice{ObjectMeta: trimMeta(slice), Spec: slice.Spec}
	// A hand-written slice is the whole of its pool unless it says otherwise.
	trimmed.Spec.Pool.ResourceSliceCount = cmp.Or(slice.Spec.Pool.ResourceSliceCount, 1)
	return trimmed
}

// trimDeviceClass drops the configuration, which is the driver's own and can hold credentials.
func trimDeviceClass(class *resourcev1.DeviceClass) *resourcev1.DeviceClass {
	return &resourcev1.DeviceClass{
		ObjectMeta: trimMeta(class),
		Spec:       resourcev1.DeviceClassSpec{Selectors: class.Spec.Selectors, ExtendedResourceName: class.Spec.ExtendedResourceName},
	}
}

// trimResourceClaim drops the configuration too, and the binding conditions, which the scheduler's plugin
// would judge by the real clock.
func trimResourceClaim(claim *resourcev1.ResourceClaim) *resourcev1.ResourceClaim {
	trimmed := &resourcev1.ResourceClaim{ObjectMeta: trimMeta(claim)}
	trimmed.OwnerReferences, trimmed.Status.ReservedFor = claim.OwnerReferences, claim.Status.ReservedFor
	trimmed.Spec.Devices.Constraints = claim.Spec.Devices.Constraints
	for _, request := range claim.Spec.Devices.Requests {
		trimmed.Spec.Devices.Requests = append(trimmed.Spec.Devices.Requests, withDefaults(request))
	}
	if allocation := claim.Status.Allocation; allocation != nil {
		trimmed.Status.Allocation = &resourcev1.AllocationResult{NodeSelector: allocation.NodeSelector}
		for _, result := range allocation.Devices.Results {
			trimmed.Status.Allocation.Devices.Results = append(trimmed.Status.Allocation.Devices.Results, resourcev1.DeviceRequestAllocationResult{
				Request: intern(result.Request), Driver: intern(result.Driver), Pool: intern(result.Pool), Device: intern(result.Device),
				AdminAccess: result.AdminAccess, ShareID: result.ShareID, ConsumedCapacity: result.ConsumedCapacity,
			})
		}
	}
	return trimmed
}

// withDefaults fills in what the API server would, since the allocator takes a hand-written request as it is.
func withDefaults(request resourcev1.DeviceRequest) resourcev1.DeviceRequest {
	fill := func(mode *resourcev1.DeviceAllocationMode, count *int64, tolerations []resourcev1.DeviceToleration) {
		if *mode = cmp.Or(*mode, resourcev1.DeviceAllocationModeExactCount); *mode == resourcev1.DeviceAllocationModeExactCount {
			*count = cmp.Or(*count, 1)
		}
		for i := range tolerations {
			tolerations[i].Operator = cmp.Or(tolerations[i].Operator, resourcev1.DeviceTolerationOpEqual)
		}
	}
	request = *request.DeepCopy()
	if exact := request.Exactly; exact != nil {
		fill(&exact.AllocationMode, &exact.Count, exact.Tolerations)
	}
	for i := range request.FirstAvailable {
		alternative := &request.FirstAvailable[i]
		fill(&alternative.AllocationMode, &alternative.Count, alternative.Tolerations)
	}
	return request
}
