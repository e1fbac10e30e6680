package fit

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// replaceEphemeralClaims gives a replacement pod an unbound claim for each ephemeral volume, since the current
// claim is deleted with its pod. A claim that would not wait for the pod to be scheduled is left as it is.
func (s *Snapshot) replaceEphemeralClaims(source *cluster.Pod, volumes []corev1.Volume) []corev1.Volume {
	volumes = slices.Clone(volumes)
	for i := range volumes {
		volume := &volumes[i]
		if volume.Ephemeral == nil {
			continue
		}
		key, _ := source.ClaimOf(volume)
		claim := s.storage.NewEphemeralClaim(volume, s.view.Claims[key])
		class := s.view.StorageClasses.Named(*claim.Spec.StorageClassName)
		if class == nil || ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer ||
			claim.Spec.VolumeName != "" || claim.Spec.DataSource != nil || claim.Spec.DataSourceRef != nil {
			continue
		}
		// No real claim's name has a space.
		claim.Namespace, claim.Name = key.Namespace, "new "+key.Name
		s.newClaims[cluster.KeyOf(claim)] = claim
		// A store fails only on an object without a name.
		_ = s.scheduler.storeOf(claim, false).Update(claim)
		volume.VolumeSource = corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
	}
	return volumes
}

func (s *Snapshot) claim(key cluster.Key) *corev1.PersistentVolumeClaim {
	return cmp.Or(s.view.Claims[key], s.newClaims[key])
}

func (s *Snapshot) dropNewClaims() {
	for _, claim := range s.newClaims {
		_ = s.scheduler.storeOf(claim, false).Delete(claim)
	}
}
