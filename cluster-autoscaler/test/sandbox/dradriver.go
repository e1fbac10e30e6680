package sandbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// GPUDriver is the name of the stand-in DRA driver, and of the class of its devices.
const GPUDriver = "gpu.example.com"

// DRADriverConfig configures the stand-in for a DRA driver.
type DRADriverConfig struct {
	// GPUs says how many devices a new node has.
	GPUs func(*corev1.Node) int
	// PublishDelay is the time from a node's registration to its slice.
	PublishDelay time.Duration
}

// StartDRADriver installs the class, and publishes a slice for each node until the sandbox stops. The real scheduler
// and controllers do the rest.
func (s *Sandbox) StartDRADriver(ctx context.Context, config DRADriverConfig) error {
	if _, err := s.Client.ResourceV1().DeviceClasses().Create(ctx, &resourcev1.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: GPUDriver},
		Spec:       resourcev1.DeviceClassSpec{Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", GPUDriver)}}}},
	}, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("install the DRA driver: %w", err)
	}
	nodes, published := s.informers.Core().V1().Nodes().Lister(), map[types.UID]bool{}
	return s.runStandIn(ctx, "dra", func(ctx context.Context) error {
		all, err := nodes.List(labels.Everything())
		for _, node := range all {
			if gpus := config.GPUs(node); gpus > 0 && !published[node.UID] && time.Since(node.CreationTimestamp.Time) >= config.PublishDelay {
				_, failed := s.Client.ResourceV1().ResourceSlices().Create(ctx, sliceOf(node, gpus), metav1.CreateOptions{})
				published[node.UID], err = failed == nil, errors.Join(err, failed)
			}
		}
		return err
	})
}

// sliceOf is owned by its node, so that the garbage collector deletes it.
func sliceOf(node *corev1.Node, gpus int) *resourcev1.ResourceSlice {
	slice := &resourcev1.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{GenerateName: node.Name + "-", OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}},
		Spec:       resourcev1.ResourceSliceSpec{Driver: GPUDriver, NodeName: &node.Name, Pool: resourcev1.ResourcePool{Name: node.Name, Generation: 1, ResourceSliceCount: 1}},
	}
	for i := range gpus {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprint("gpu-", i), Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
			"type": {StringValue: new("gpu")}, "uuid": {StringValue: new(fmt.Sprint(node.UID, "-", i))},
		}})
	}
	return slice
}
