package cluster

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
)

func trimStorage(object any) metav1.Object {
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		meta := storageMeta(o)
		meta.OwnerReferences = o.OwnerReferences
		return &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: o.Spec, Status: corev1.PersistentVolumeClaimStatus{Phase: o.Status.Phase}}
	case *corev1.PersistentVolume:
		volume := &corev1.PersistentVolume{ObjectMeta: storageMeta(o), Spec: o.Spec, Status: corev1.PersistentVolumeStatus{Phase: o.Status.Phase}}
		volume.Labels = internMap(o.Labels)
		// Mount options and driver attributes can hold credentials.
		volume.Spec.MountOptions = nil
		volume.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: o.Spec.Local, HostPath: o.Spec.HostPath, AzureDisk: o.Spec.AzureDisk}
		if csi := o.Spec.CSI; csi != nil {
			volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{
				Driver: intern(csi.Driver), VolumeHandle: csi.VolumeHandle, VolumeAttributes: keepKeys(csi.VolumeAttributes, NamesNode),
			}
		}
		return volume
	case *storagev1.StorageClass:
		return &storagev1.StorageClass{
			ObjectMeta: storageMeta(o), Provisioner: o.Provisioner, VolumeBindingMode: o.VolumeBindingMode, AllowedTopologies: o.AllowedTopologies,
			Parameters: keepKeys(o.Parameters, func(key string) bool {
				return strings.HasSuffix(key, "/device-class") || key == "csi.storage.k8s.io/fstype" || key == "volumeGroup"
			}),
		}
	case *storagev1.CSINode:
		return &storagev1.CSINode{ObjectMeta: storageMeta(o), Spec: o.Spec}
	case *storagev1.CSIDriver:
		return &storagev1.CSIDriver{ObjectMeta: trimMeta(o), Spec: o.Spec}
	case *storagev1.CSIStorageCapacity:
		return &storagev1.CSIStorageCapacity{
			ObjectMeta: trimMeta(o), NodeTopology: o.NodeTopology, StorageClassName: o.StorageClassName,
			Capacity: o.Capacity, MaximumVolumeSize: o.MaximumVolumeSize,
		}
	case *storagev1.VolumeAttachment:
		return &storagev1.VolumeAttachment{ObjectMeta: trimMeta(o), Spec: storagev1.VolumeAttachmentSpec{
			Attacher: o.Spec.Attacher, NodeName: o.Spec.NodeName,
			Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: o.Spec.Source.PersistentVolumeName},
		}}
	}
	return nil
}

func storageMeta(o metav1.Object) metav1.ObjectMeta {
	meta := trimMeta(o)
	meta.Annotations = internMap(keepKeys(o.GetAnnotations(), func(key string) bool {
		domain, _, _ := strings.Cut(key, "/")
		return key == wellknown.SafeToEvict || NamesNode(key) || strings.HasSuffix(domain, ".kubernetes.io") &&
			(strings.HasPrefix(domain, "volume.") || strings.HasPrefix(domain, "pv.") || strings.HasPrefix(domain, "storage"))
	}))
	return meta
}

var nodeSuffixes = []string{"node", "nodename", "node-name", "nodeid", "node-id", "hostname"}

// NamesNode reports whether a label, annotation or volume attribute is named like one whose value
// stands for one node. Each storage driver has a key of its own for that.
func NamesNode(key string) bool {
	key = strings.ToLower(key)
	return slices.ContainsFunc(nodeSuffixes, func(suffix string) bool { return strings.HasSuffix(key, suffix) })
}
