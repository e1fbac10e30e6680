package scene

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NewClass returns a StorageClass that waits for its first consumer. Parameters come in pairs.
func NewClass(name, provisioner string, parameters ...string) *storagev1.StorageClass {
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, Parameters: map[string]string{},
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	for i := 0; i < len(parameters); i += 2 {
		class.Parameters[parameters[i]] = parameters[i+1]
	}
	return class
}

// NewClaim returns an unbound claim.
func NewClaim(name, class, size string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, UID: types.UID(name)}, Spec: ClaimSpec(class, size),
	}
}

// EphemeralClaim returns the claim that Kubernetes makes for a pod's ephemeral volume.
func EphemeralClaim(pod *corev1.Pod, volume corev1.Volume) *corev1.PersistentVolumeClaim {
	name := pod.Name + "-" + volume.Name
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: name, UID: types.UID(name),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
		},
		Spec: volume.Ephemeral.VolumeClaimTemplate.Spec,
	}
}

// NewVolume returns an available volume that only nodes with the label can reach.
func NewVolume(name string, spec corev1.PersistentVolumeClaimSpec, key, value string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: *spec.StorageClassName, Capacity: spec.Resources.Requests, AccessModes: spec.AccessModes,
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
			}}}},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
	}
}

// Bind adds the claim, bound to a new volume of the driver that only nodes with the label reach.
func (s *Scene) Bind(claim *corev1.PersistentVolumeClaim, driver, key, value string) *corev1.PersistentVolume {
	volume := NewVolume("pv-"+claim.Name, claim.Spec, key, value)
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: volume.Name}
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	volume.Status.Phase = corev1.VolumeBound
	claim.Spec.VolumeName, claim.Status.Phase = volume.Name, corev1.ClaimBound
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, "pv.kubernetes.io/bind-completed", "yes")
	s.Put(claim, volume)
	return volume
}

// TopoLVMNode is the label by which TopoLVM ties a volume to a node.
const TopoLVMNode = "topology.topolvm.io/node"

// Publishes makes a node report the free space of a TopoLVM device class.
func Publishes(deviceClass, free string) NodeOption {
	return func(n *corev1.Node) {
		bytes := resource.MustParse(free)
		Annotation("capacity.topolvm.io/"+deviceClass, fmt.Sprint(bytes.Value()))(n)
		n.Labels[TopoLVMNode] = n.Name
	}
}

// DiskDriver is the CSI driver of Azure's managed disks.
const DiskDriver = "disk.csi.azure.com"

// NewCSINode says how many Azure disks a node can attach.
func NewCSINode(name string, limit int32) *storagev1.CSINode {
	return &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSINodeSpec{
		Drivers: []storagev1.CSINodeDriver{{Name: DiskDriver, Allocatable: &storagev1.VolumeNodeResources{Count: &limit}}},
	}}
}
