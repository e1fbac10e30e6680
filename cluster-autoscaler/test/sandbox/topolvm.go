package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/utils/ptr"
)

// TopoLVMClass is the StorageClass that StartTopoLVM creates, like TopoLVM's chart: xfs on the
// default device class. Any other class with the same provisioner is served too.
const TopoLVMClass = "topolvm-provisioner"

const (
	defaultDeviceClass = "00default"
	capacityNamespace  = metav1.NamespaceSystem
)

// DeviceClass is one volume group or thin pool of a node.
type DeviceClass struct {
	Name string
	// Size is the usable space in bytes.
	Size    int64
	Default bool
}

// TopoLVMConfig configures the stand-in for TopoLVM.
type TopoLVMConfig struct {
	// Driver is topolvm.io if empty.
	Driver string
	// DeviceClasses says what a new node has. It returns nil where TopoLVM does not run.
	DeviceClasses func(*corev1.Node) []DeviceClass
	// PublishDelay is the time from a node's registration to the start of its plugin.
	PublishDelay time.Duration
}

// TopoLVM stands in for TopoLVM with storage capacity tracking: it publishes each node's free
// space, and provisions and frees volumes. The real scheduler and controllers do the rest.
type TopoLVM struct {
	sandbox *Sandbox
	config  TopoLVMConfig
	delay   atomic.Int64
	refused atomic.Int64

	nodes   corelisters.NodeLister
	claims  corelisters.PersistentVolumeClaimLister
	volumes corelisters.PersistentVolumeLister
	classes storagelisters.StorageClassLister
	hosts   map[string]*lvmHost
}

// lvmHost is the truth about one node's disks.
type lvmHost struct {
	name    string
	seen    time.Time
	started bool
	classes []DeviceClass
	volumes map[string]logicalVolume
	// capacities holds the published objects by StorageClass.
	capacities map[string]*storagev1.CSIStorageCapacity
}

type logicalVolume struct {
	deviceClass string
	size        int64
}

// resolve returns the device class that a name stands for, with a size of 0 if there is none.
func (h *lvmHost) resolve(name string) DeviceClass {
	for _, class := range h.classes {
		if class.Name == name || class.Default && (name == "" || name == defaultDeviceClass) {
			return class
		}
	}
	return DeviceClass{}
}

func (h *lvmHost) free(name string) int64 {
	class := h.resolve(name)
	for _, volume := range h.volumes {
		if volume.deviceClass == class.Name {
			class.Size -= volume.size
		}
	}
	return class.Size
}

// StartTopoLVM installs the driver and TopoLVMClass, and serves them until the sandbox stops.
func (s *Sandbox) StartTopoLVM(ctx context.Context, config TopoLVMConfig) (*TopoLVM, error) {
	config.Driver = cmp.Or(config.Driver, "topolvm.io")
	storage := s.Client.StorageV1()
	if err := errors.Join(
		errorOf(storage.CSIDrivers().Create(ctx, &storagev1.CSIDriver{
			ObjectMeta: metav1.ObjectMeta{Name: config.Driver},
			Spec:       storagev1.CSIDriverSpec{AttachRequired: ptr.To(false), StorageCapacity: ptr.To(true)},
		}, metav1.CreateOptions{})),
		errorOf(storage.StorageClasses().Create(ctx, &storagev1.StorageClass{
			ObjectMeta:        metav1.ObjectMeta{Name: TopoLVMClass},
			Provisioner:       config.Driver,
			Parameters:        map[string]string{fileSystemParameter: "xfs"},
			VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer),
		}, metav1.CreateOptions{})),
	); err != nil {
		return nil, fmt.Errorf("install TopoLVM: %w", err)
	}
	core := s.informers.Core().V1()
	t := &TopoLVM{
		sandbox: s, config: config, hosts: map[string]*lvmHost{},
		nodes: core.Nodes().Lister(), claims: core.PersistentVolumeClaims().Lister(), volumes: core.PersistentVolumes().Lister(),
		classes: s.informers.Storage().V1().StorageClasses().Lister(),
	}
	t.SetPublishDelay(config.PublishDelay)
	return t, s.runStandIn(ctx, "topolvm", t.sync)
}

// SetPublishDelay changes the delay for every node that has not published yet.
func (t *TopoLVM) SetPublishDelay(delay time.Duration) { t.delay.Store(int64(delay)) }

// Refusals counts the claims that were sent back to the scheduler for lack of space.
func (t *TopoLVM) Refusals() int { return int(t.refused.Load()) }

func (t *TopoLVM) topologyKey() string { return "topology." + t.config.Driver + "/node" }

func (t *TopoLVM) sync(ctx context.Context) error {
	nodes, err := t.nodes.List(labels.Everything())
	if err != nil {
		return err
	}
	problems := []error{t.freeVolumes(ctx), t.provisionClaims(ctx)}
	gone := maps.Clone(t.hosts)
	for _, node := range nodes {
		delete(gone, node.Name)
		host := t.hosts[node.Name]
		if host == nil {
			host = &lvmHost{name: node.Name, seen: time.Now(), volumes: map[string]logicalVolume{}, capacities: map[string]*storagev1.CSIStorageCapacity{}}
			t.hosts[node.Name] = host
		}
		// The cloud controller may add the labels that this depends on later.
		if host.classes == nil {
			host.classes = t.config.DeviceClasses(node)
		}
		if host.classes != nil && (host.started || time.Since(host.seen) >= time.Duration(t.delay.Load())) {
			problems = append(problems, t.publish(ctx, node, host))
		}
	}
	for _, host := range gone {
		problems = append(problems, t.forget(ctx, host))
	}
	return errors.Join(problems...)
}

// publish follows the real order: annotations and label, CSINode, then the capacity objects.
func (t *TopoLVM) publish(ctx context.Context, node *corev1.Node, host *lvmHost) error {
	client, want := t.sandbox.Client, node.DeepCopy()
	metav1.SetMetaDataLabel(&want.ObjectMeta, t.topologyKey(), node.Name)
	for _, class := range append(slices.Clone(host.classes), DeviceClass{Name: defaultDeviceClass}) {
		metav1.SetMetaDataAnnotation(&want.ObjectMeta, "capacity."+t.config.Driver+"/"+class.Name, strconv.FormatInt(host.free(class.Name), 10))
	}
	if !maps.Equal(want.Annotations, node.Annotations) || !maps.Equal(want.Labels, node.Labels) {
		if _, err := client.CoreV1().Nodes().Update(ctx, want, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	if !host.started {
		csiNode, err := client.StorageV1().CSINodes().Get(ctx, node.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		csiNode.Spec.Drivers = slices.DeleteFunc(csiNode.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == t.config.Driver })
		csiNode.Spec.Drivers = append(csiNode.Spec.Drivers, storagev1.CSINodeDriver{Name: t.config.Driver, NodeID: node.Name, TopologyKeys: []string{t.topologyKey()}})
		if _, err := client.StorageV1().CSINodes().Update(ctx, csiNode, metav1.UpdateOptions{}); err != nil {
			return err
		}
		host.started = true
	}
	classes, err := t.classes.List(labels.Everything())
	for _, class := range classes {
		if class.Provisioner == t.config.Driver && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer {
			err = errors.Join(err, t.publishCapacity(ctx, host, class))
		}
	}
	return err
}

func (t *TopoLVM) publishCapacity(ctx context.Context, host *lvmHost, class *storagev1.StorageClass) (err error) {
	api := t.sandbox.Client.StorageV1().CSIStorageCapacities(capacityNamespace)
	free := resource.NewQuantity(host.free(t.deviceClassOf(class)), resource.BinarySI)
	capacity := host.capacities[class.Name].DeepCopy()
	switch {
	case capacity == nil:
		capacity, err = api.Create(ctx, &storagev1.CSIStorageCapacity{
			ObjectMeta:       metav1.ObjectMeta{GenerateName: "csisc-", Labels: map[string]string{"csi.storage.k8s.io/drivername": t.config.Driver}},
			NodeTopology:     &metav1.LabelSelector{MatchLabels: map[string]string{t.topologyKey(): host.name}},
			StorageClassName: class.Name,
			Capacity:         free,
		}, metav1.CreateOptions{})
	case !capacity.Capacity.Equal(*free):
		capacity.Capacity = free
		capacity, err = api.Update(ctx, capacity, metav1.UpdateOptions{})
	}
	if err == nil {
		host.capacities[class.Name] = capacity
	}
	return err
}

// forget cleans up after a deleted Node. Like TopoLVM, it deletes the claims that lived there.
func (t *TopoLVM) forget(ctx context.Context, host *lvmHost) error {
	client := t.sandbox.Client
	claims, err := t.claims.List(labels.Everything())
	for _, claim := range claims {
		if claim.Annotations[selectedNodeAnnotation] == host.name && t.classOf(claim) != nil {
			err = errors.Join(err, unlessGone(client.CoreV1().PersistentVolumeClaims(claim.Namespace).Delete(ctx, claim.Name,
				*metav1.NewPreconditionDeleteOptions(string(claim.UID)))))
		}
	}
	for _, capacity := range host.capacities {
		err = errors.Join(err, unlessGone(client.StorageV1().CSIStorageCapacities(capacityNamespace).Delete(ctx, capacity.Name, metav1.DeleteOptions{})))
	}
	if err == nil {
		delete(t.hosts, host.name)
	}
	return err
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func unlessExists[T any](_ T, err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
