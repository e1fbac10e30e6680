package sandbox

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

const (
	selectedNodeAnnotation  = "volume.kubernetes.io/selected-node"
	provisionedByAnnotation = "pv.kubernetes.io/provisioned-by"
	fileSystemParameter     = "csi.storage.k8s.io/fstype"
)

// classOf returns the claim's StorageClass, or nil if that is not this driver's.
func (t *TopoLVM) classOf(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	class, err := t.classes.Get(ptr.Deref(claim.Spec.StorageClassName, ""))
	if err != nil || class.Provisioner != t.config.Driver {
		return nil
	}
	return class
}

func (t *TopoLVM) deviceClassOf(class *storagev1.StorageClass) string {
	return class.Parameters[t.config.Driver+"/device-class"]
}

func (t *TopoLVM) provisionClaims(ctx context.Context) error {
	claims, err := t.claims.List(labels.Everything())
	for _, claim := range claims {
		host, class := t.hosts[claim.Annotations[selectedNodeAnnotation]], t.classOf(claim)
		if claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil && class != nil && host != nil && host.started {
			err = errors.Join(err, t.provision(ctx, claim, class, host))
		}
	}
	return err
}

func (t *TopoLVM) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, host *lvmHost) error {
	core, name := t.sandbox.Client.CoreV1(), "pvc-"+string(claim.UID)
	if _, done := host.volumes[name]; done {
		return nil
	}
	size := volumeSize(claim, class)
	if size > host.free(t.deviceClassOf(class)) {
		// Dropping the annotation is how a provisioner tells the scheduler to try again.
		claim = claim.DeepCopy()
		delete(claim.Annotations, selectedNodeAnnotation)
		_, err := core.PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
		if err == nil {
			t.refused.Add(1)
		}
		return err
	}
	err := unlessExists(core.PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{provisionedByAnnotation: t.config.Driver}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(size, resource.BinarySI)},
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete),
			ClaimRef:                      &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: t.config.Driver, VolumeHandle: name}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: t.topologyKey(), Operator: corev1.NodeSelectorOpIn, Values: []string{host.name}}},
			}}}},
		},
	}, metav1.CreateOptions{}))
	if err == nil {
		host.volumes[name] = logicalVolume{deviceClass: host.resolve(t.deviceClassOf(class)).Name, size: size}
	}
	return err
}

// volumeSize raises the request to the file system's minimum, and to whole LVM extents.
func volumeSize(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) int64 {
	const extent = 4 << 20
	minimum := map[string]int64{"ext4": 32 << 20, "btrfs": 200 << 20, "xfs": 300 << 20}[class.Parameters[fileSystemParameter]]
	if ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock {
		minimum = 8 << 20
	}
	return (max(claim.Spec.Resources.Requests.Storage().Value(), minimum) + extent - 1) / extent * extent
}

func (t *TopoLVM) freeVolumes(ctx context.Context) error {
	volumes, err := t.volumes.List(labels.Everything())
	if err != nil {
		return err
	}
	for _, volume := range volumes {
		if volume.Annotations[provisionedByAnnotation] != t.config.Driver || volume.Status.Phase != corev1.VolumeReleased ||
			volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete || volume.DeletionTimestamp != nil {
			continue
		}
		for _, host := range t.hosts {
			delete(host.volumes, volume.Name)
		}
		err = errors.Join(err, unlessGone(t.sandbox.Client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{})))
	}
	return err
}
