package localstorage

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// HoldsData says why deleting the node would lose data, or returns nil. It looks at volumes and
// not at pods, since a volume keeps its data while nothing uses it.
func (a *Allocator) HoldsData(node *corev1.Node) *why.Reason {
	if !a.policy.ProtectVolumes {
		return nil
	}
	for _, pv := range a.volumesOn(node) {
		ref := pv.Spec.ClaimRef
		if ref == nil {
			continue
		}
		key := cluster.Key{Namespace: ref.Namespace, Name: ref.Name}
		pvc := a.view.Claims[key]
		if pvc != nil && ref.UID != "" && pvc.UID != ref.UID {
			pvc = nil
		}
		switch {
		case pvc == nil && pv.Status.Phase == corev1.VolumeAvailable:
		case pvc == nil && (pv.Status.Phase == corev1.VolumeBound || pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain):
			return why.Because(why.LocalPersistentVolume, "holds the local volume %s, whose data is kept although its claim is gone", pv.Name).
				WithFix("delete the volume once its data is not needed")
		case pvc == nil, a.ephemeralOwner(pvc) != nil:
		case pvc.Annotations[wellknown.SafeToEvict] != "true" || a.view.ClaimUsers(key) > 0:
			return why.Because(why.LocalPersistentVolume, "holds the local volume of claim %s", key).
				WithFix("delete the claim, or annotate it %s=true once no pod uses it", wellknown.SafeToEvict)
		}
	}
	for _, pvc := range a.provisioningByNode[node.Name] {
		if pod := a.ephemeralOwner(pvc); pod == nil || !pod.IsDaemonSetPod() {
			return why.Because(why.LocalPersistentVolume, "the local volume of claim %s/%s is being provisioned here", pvc.Namespace, pvc.Name).
				WithFix("wait, or delete the claim")
		}
	}
	return nil
}

// ephemeralOwner returns the pod that the claim lives and dies with, or nil for a persistent
// claim. The result is an empty pod if that pod has already ended.
func (a *Allocator) ephemeralOwner(pvc *corev1.PersistentVolumeClaim) *cluster.Pod {
	owner := metav1.GetControllerOfNoCopy(pvc)
	// A StatefulSet makes a pod the owner of its persistent claim while it scales down, and any
	// pod can mount an ephemeral claim by name.
	if owner == nil || owner.Kind != "Pod" || a.view.ClaimUsers(cluster.KeyOf(pvc)) > 0 {
		return nil
	}
	if pod := a.view.Pods[cluster.Key{Namespace: pvc.Namespace, Name: owner.Name}]; pod != nil {
		return pod
	}
	return &cluster.Pod{}
}
