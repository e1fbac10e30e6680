package scene

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NewSlice returns the one ResourceSlice in which a DRA driver publishes a node's devices.
func NewSlice(driver, node string, devices int) *resourcev1.ResourceSlice {
	slice := &resourcev1.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: node + "-" + driver},
		Spec:       resourcev1.ResourceSliceSpec{Driver: driver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, Generation: 1, ResourceSliceCount: 1}},
	}
	for i := range devices {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprint("device-", i)})
	}
	return slice
}

// ClaimsDevice gives the pod a DRA resource claim.
func ClaimsDevice(p *corev1.Pod) {
	p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device"}}
}

// GPUDriver is NVIDIA's driver, and the name of its class of whole GPUs.
const GPUDriver = "gpu.nvidia.com"

// NewGPUSlice returns a node's 80Gi GPUs, as NVIDIA's driver publishes them.
func NewGPUSlice(node string, gpus int) *resourcev1.ResourceSlice {
	slice := NewSlice(GPUDriver, node, gpus)
	for i := range slice.Spec.Devices {
		device := &slice.Spec.Devices[i]
		device.Attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
			"type": {StringValue: new("gpu")}, "uuid": {StringValue: new(fmt.Sprint("GPU-", node, "-", i))}, "productName": {StringValue: new("NVIDIA A100 80GB PCIe")},
		}
		device.Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: resource.MustParse("80Gi")}}
	}
	return slice
}

// Selectors returns device selectors with those CEL expressions.
func Selectors(expressions ...string) (selectors []resourcev1.DeviceSelector) {
	for _, expression := range expressions {
		selectors = append(selectors, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: expression}})
	}
	return selectors
}

// NewDeviceClass returns the class of all devices of a driver, under the driver's name.
func NewDeviceClass(driver string) *resourcev1.DeviceClass {
	return &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: driver}, Spec: resourcev1.DeviceClassSpec{Selectors: Selectors(fmt.Sprintf("device.driver == %q", driver))}}
}

// Devices asks for devices of a class.
func Devices(class string, count int, changes ...func(*resourcev1.ExactDeviceRequest)) resourcev1.ResourceClaimSpec {
	exact := &resourcev1.ExactDeviceRequest{DeviceClassName: class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: int64(count)}
	for _, change := range changes {
		change(exact)
	}
	return resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "device", Exactly: exact}}}}
}

// ClaimsFromTemplate gives the pod a claim of its own, from the template that is named after its app.
func ClaimsFromTemplate(p *corev1.Pod) {
	p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimTemplateName: new(p.Labels["app"])}}
	p.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "device", ResourceClaimName: new(p.Name + "-device")}}
}

// SharesClaim makes the pod a consumer of a named claim.
func SharesClaim(name string) PodOption {
	return func(p *corev1.Pod) {
		p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimName: &name}}
	}
}

// NewResourceClaim returns the claim that ClaimsFromTemplate or SharesClaim has given the pod.
func NewResourceClaim(pod *corev1.Pod, spec resourcev1.ResourceClaimSpec) *resourcev1.ResourceClaim {
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name + "-device"}, Spec: spec}
	if shared := pod.Spec.ResourceClaims[0].ResourceClaimName; shared != nil {
		claim.Name = *shared
	} else {
		claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))}
	}
	return claim
}

// Allocated returns a copy of the claim that holds devices of NewSlice on the node of the pods, which are its consumers.
func Allocated(claim *resourcev1.ResourceClaim, driver string, devices []int, pods ...*corev1.Pod) *resourcev1.ResourceClaim {
	claim, node := claim.DeepCopy(), pods[0].Spec.NodeName
	claim.Status.Allocation = &resourcev1.AllocationResult{NodeSelector: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
	}}}}
	for _, device := range devices {
		claim.Status.Allocation.Devices.Results = append(claim.Status.Allocation.Devices.Results,
			resourcev1.DeviceRequestAllocationResult{Request: "device", Driver: driver, Pool: node, Device: fmt.Sprint("device-", device)})
	}
	for _, pod := range pods {
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID})
	}
	return claim
}
