package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Pod is a pod of the snapshot, or one that a decision wants to place.
type Pod struct {
	Source *cluster.Pod
	// Class and LocalVolumes are nil for a pod that is already bound.
	Class        *EquivalenceClass
	LocalVolumes *localstorage.Request

	*podInfo
	// object is the pod as kube-scheduler's plugins see it.
	object        *corev1.Pod
	selectorGroup *selectorGroup
	// placed counts the nodes that the pod is on. The simulated pod of a DaemonSet is on many.
	placed int
}

// GetPod completes the scheduler's PodInfo interface.
func (p *Pod) GetPod() *corev1.Pod { return p.object }

// podInfo is the scheduler's parsed terms and summed requests, which replicas share.
type podInfo struct {
	*framework.PodInfo
	// selectorKeys are the label keys by which the pod picks out other pods.
	selectorKeys []string
}

var _ fwk.PodInfo = (*Pod)(nil)

type infoKey struct {
	shape     *cluster.Shape
	namespace string
}

// maxInfos bounds the table of podInfos. Starting afresh only costs parsing each once more.
const maxInfos = 20_000

func (s *Snapshot) infoOf(pod *cluster.Pod) *podInfo {
	key := infoKey{pod.Shape, pod.Namespace}
	if info, ok := s.infos[key]; ok {
		return info
	}
	// Like the scheduler's cache, use the terms that parse. PreFilter rejects a pod that has invalid ones.
	parsed, _ := framework.NewPodInfo(&pod.Pod)
	info := &podInfo{PodInfo: parsed, selectorKeys: selectorKeys(&pod.Spec)}
	if s.selectors.addLabelKeys(info.selectorKeys) && s.storage != nil {
		// This decision's equivalence classes ignored these labels, so their cached state is unsafe.
		s.plain = true
	}
	if len(s.infos) >= maxInfos {
		clear(s.infos)
	}
	s.infos[key] = info
	return info
}

// Pending prepares a pod without a node for placing.
func (s *Snapshot) Pending(source *cluster.Pod) *Pod {
	return s.prepare(source, s.storage.Request(source), false)
}

// Replacement prepares the pod that the controller would create if this one were evicted.
func (s *Snapshot) Replacement(source *cluster.Pod) *Pod {
	return s.prepare(source, s.storage.ReplacementRequest(source), true)
}

func (s *Snapshot) prepare(source *cluster.Pod, request *localstorage.Request, replacement bool) *Pod {
	pod := &Pod{Source: source, LocalVolumes: request, podInfo: s.infoOf(source), object: &source.Pod}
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
	pod.selectorGroup = s.selectors.of(pod)
	pod.Class = s.classOf(pod)
	return pod
}

// HasClaims reports whether the pod has a volume that is backed by a claim.
func HasClaims(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil })
}
