package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/decide/dra"
	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Pod is a pod of the snapshot, or one that a decision wants to place.
type Pod struct {
	Source *cluster.Pod
	// Class, LocalVolumes and Devices are nil for a pod that is already bound.
	Class        *EquivalenceClass
	LocalVolumes *localstorage.Request
	Devices      *dra.Request
	// Placeholder is set for a pod that exists only in this decision.
	Placeholder bool

	*sharedInfo
	// object is the pod as kube-scheduler's plugins see it.
	object        *corev1.Pod
	selectorGroup *selectorGroup
}

// GetPod completes the scheduler's PodInfo interface.
func (p *Pod) GetPod() *corev1.Pod { return p.object }

type infoKey struct {
	shape     *cluster.Shape
	namespace string
}

// sharedInfo is what replicas share: the scheduler's parsed terms and summed requests.
type sharedInfo struct {
	framework.PodInfo
	// termsKey is equal for pods with the same required affinity and anti-affinity.
	termsKey string
	// invalid is set if a term does not parse. Like the scheduler's cache, the PodInfo has those that do.
	invalid bool
	// pods counts those in the view.
	pods int
}

func (s *Snapshot) infoOf(pod *cluster.Pod) *sharedInfo {
	key := infoKey{pod.Shape, pod.Namespace}
	if info, known := s.infos[key]; known {
		return info
	}
	info, err := framework.NewPodInfo(&pod.Pod)
	if s.infos[key] = (&sharedInfo{PodInfo: *info, termsKey: describeTerms(info), invalid: err != nil}); s.storage != nil {
		s.simulatedInfos = append(s.simulatedInfos, key)
	}
	if s.selectors.addLabelKeys(selectorKeys(&pod.Spec)) && s.storage != nil {
		// This decision's equivalence classes ignored these labels, so their cached state is unsafe.
		s.plain = true
	}
	return s.infos[key]
}

// Pending prepares a pod without a node for placing.
func (s *Snapshot) Pending(source *cluster.Pod) *Pod {
	return s.prepare(&Pod{Source: source, LocalVolumes: s.storage.Request(source), Devices: s.devices.Request(source)}, false)
}

// Replacement prepares the pod that the controller would create if this one were evicted.
func (s *Snapshot) Replacement(source *cluster.Pod) *Pod {
	return s.prepare(s.replacementOf(source), true)
}

func (s *Snapshot) replacementOf(source *cluster.Pod) *Pod {
	return &Pod{Source: source, LocalVolumes: s.storage.ReplacementRequest(source), Devices: s.devices.ReplacementRequest(source)}
}

// Placeholder prepares a pod that does not exist, and so has no claims of its own yet.
func (s *Snapshot) Placeholder(source *cluster.Pod) *Pod {
	pod := s.replacementOf(source)
	pod.Placeholder = true
	return s.prepare(pod, true)
}

func (s *Snapshot) prepare(pod *Pod, replacement bool) *Pod {
	source, request := pod.Source, pod.LocalVolumes
	pod.sharedInfo, pod.object = s.infoOf(source), &source.Pod
	if replacement || request.NeedsSpace() {
		pod.object = new(source.Pod)
		pod.object.Spec.NodeName, pod.object.DeletionTimestamp = "", nil
		if request.NeedsSpace() {
			pod.object.Spec.Volumes = nil
			for i := range source.Spec.Volumes {
				if !request.Handles(source.Spec.Volumes[i].Name) {
					pod.object.Spec.Volumes = append(pod.object.Spec.Volumes, source.Spec.Volumes[i])
				}
			}
		}
		if replacement {
			pod.object.Spec.Volumes = s.replaceEphemeralClaims(source, pod.object.Spec.Volumes)
		}
	}
	if s.config.Profile.SpreadsByDefault && len(source.Spec.TopologySpreadConstraints) == 0 && source.Preferences().SpreadConstraint {
		// Trimming has dropped its own constraints, and any of those keeps the default ones away.
		pod.object = new(*pod.object)
		pod.object.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.ScheduleAnyway}}
	}
	pod.selectorGroup = s.selectorGroupOf(pod)
	pod.Class = s.classOf(pod)
	return pod
}

// IsArriving reports whether a pod on a node is one that this decision expects there, and that would have to be moved again.
func (p *Pod) IsArriving() bool {
	return p.Class != nil && !p.Placeholder && !p.Source.IsDaemonSetPod()
}

// Claims returns the names of the pod's local volume claims and resource claims.
func (p *Pod) Claims() []string { return append(p.LocalVolumes.Claims(), p.Devices.Claims()...) }

// HasClaims reports whether the pod has a volume that is backed by a claim.
func HasClaims(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil })
}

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

func (s *Snapshot) dropNewClaims() {
	for _, claim := range s.newClaims {
		_ = s.scheduler.storeOf(claim, false).Delete(claim)
	}
}
