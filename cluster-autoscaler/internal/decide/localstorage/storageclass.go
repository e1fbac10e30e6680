// Package localstorage schedules node-local volumes: TopoLVM, Azure's local NVMe driver and static local volumes.
// kube-scheduler checks each such claim on its own, and only against nodes that exist. This package adds claims
// up, and predicts the capacity of a new node.
package localstorage

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

const (
	topoLVM       = "topolvm.io"
	legacyTopoLVM = "topolvm.cybozu.com"
	azureNVMe     = "localdisk.csi.acstor.io"

	defaultPool      = "00default"
	azureDefaultPool = "containerstorage"
	capacityPrefix   = "capacity."

	mebibyte = int64(1) << 20
	gibibyte = int64(1) << 30
	// extent is the unit in which LVM allocates.
	extent           = 4 * mebibyte
	minimumBlockSize = 8 * mebibyte
	// unlimited is larger than any real size, yet small enough to add up without overflow.
	unlimited = int64(1) << 56
)

var drivers = []string{topoLVM, legacyTopoLVM, azureNVMe}

// minimumSize is the least that TopoLVM creates, by file system.
var minimumSize = map[string]int64{"ext4": 32 * mebibyte, "btrfs": 200 * mebibyte, "xfs": 300 * mebibyte}

// WebhookResources are requested by pods that TopoLVM's webhook has seen. No node has them.
var WebhookResources = []string{topoLVM + "/capacity", legacyTopoLVM + "/capacity"}

// NodeLabels are the labels by which a volume is tied to one node. Each holds the node's name.
var NodeLabels = []string{corev1.LabelHostname, "topology." + topoLVM + "/node", "topology." + legacyTopoLVM + "/node", "topology." + azureNVMe + "/node"}

// Pool is a device class or volume group.
type Pool = checkpoint.Pool

func poolOf(driver, name string) Pool {
	if name == "" || driver == azureNVMe && name == azureDefaultPool {
		name = defaultPool
	}
	return Pool(driver + "/" + name)
}

// parsePool reads a key of the form capacity.DRIVER/NAME.
func parsePool(key string) (Pool, bool) {
	rest, ok := strings.CutPrefix(key, capacityPrefix)
	driver, name, _ := strings.Cut(rest, "/")
	if !ok || name == "" || !slices.Contains(drivers, driver) {
		return "", false
	}
	return poolOf(driver, name), true
}

func driverOf(p Pool) string {
	driver, _, _ := strings.Cut(string(p), "/")
	return driver
}

func isDefault(p Pool) bool { return strings.HasSuffix(string(p), "/"+defaultPool) }

// localClass is a StorageClass whose volumes are local to a node.
type localClass struct {
	*storagev1.StorageClass
	// pool is empty for a static class.
	pool Pool
}

func (c *localClass) static() bool { return c.pool == "" }
func (c *localClass) topoLVM() bool {
	return c.Provisioner == topoLVM || c.Provisioner == legacyTopoLVM
}

// waitsForFirstConsumer reports whether the pod's node decides where the volume goes. Other claims bind before
// their pod is scheduled.
func (c *localClass) waitsForFirstConsumer() bool {
	return ptr.Deref(c.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
}

func localClasses(view *cluster.View) map[string]*localClass {
	classes := map[string]*localClass{}
	for _, sc := range view.StorageClasses {
		switch sc.Provisioner {
		case topoLVM, legacyTopoLVM:
			classes[sc.Name] = &localClass{sc, poolOf(sc.Provisioner, sc.Parameters[sc.Provisioner+"/device-class"])}
		case azureNVMe:
			classes[sc.Name] = &localClass{sc, poolOf(azureNVMe, sc.Parameters["volumeGroup"])}
		case volumehelper.NotSupportedProvisioner:
			classes[sc.Name] = &localClass{StorageClass: sc}
		}
	}
	return classes
}

// allocatedSize returns the bytes that a volume for the claim takes from its pool.
func (c *localClass) allocatedSize(spec *corev1.PersistentVolumeClaimSpec) int64 {
	size := bytesOf(spec.Resources.Requests[corev1.ResourceStorage])
	if c.static() {
		return size
	}
	if c.topoLVM() {
		least := minimumSize[c.Parameters["csi.storage.k8s.io/fstype"]]
		if volumeMode(spec.VolumeMode) == corev1.PersistentVolumeBlock {
			least = minimumBlockSize
		}
		size = max(cmp.Or(size, gibibyte), least)
	}
	return roundUp(size)
}

func roundUp(size int64) int64 { return (size + extent - 1) / extent * extent }

func bytesOf(quantity resource.Quantity) int64 {
	if quantity.CmpInt64(unlimited) > 0 {
		return unlimited
	}
	return max(quantity.Value(), 0)
}

func volumeMode(mode *corev1.PersistentVolumeMode) corev1.PersistentVolumeMode {
	return ptr.Deref(mode, corev1.PersistentVolumeFilesystem)
}

func formatBytes(n int64) string { return resource.NewQuantity(n, resource.BinarySI).String() }
