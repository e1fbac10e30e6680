package localstorage

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// nodesWithData returns the nodes whose disks hold the volume's data, whatever its driver. Unlike with
// pinnedNodes, the scheduler may put the volume's pods elsewhere.
func (a *Allocator) nodesWithData(pv *corev1.PersistentVolume) []string {
	if nodes := pinnedNodes(pv); len(nodes) > 0 {
		return nodes
	}
	local := pv.Spec.Local != nil || pv.Spec.HostPath != nil || pv.Spec.CSI != nil && slices.Contains(drivers, pv.Spec.CSI.Driver)
	var nodes []string
	for requirement := range requirementsOf(pv) {
		for _, value := range requirement.Values {
			if a.view.Nodes.Named(value) != nil {
				nodes = append(nodes, value)
			} else if local || cluster.NamesNode(requirement.Key) {
				nodes = append(nodes, a.onlyNodeWith(requirement.Key, value)...)
			}
		}
	}
	// A driver that can fail over leaves the affinity out. It writes the first node into an
	// attribute, which cannot change, and any later one into an annotation.
	if len(nodes) == 0 && (local || pv.Spec.NodeAffinity == nil) {
		if nodes = nodesNamedIn(pv.Annotations); len(nodes) == 0 && pv.Spec.CSI != nil {
			nodes = nodesNamedIn(pv.Spec.CSI.VolumeAttributes)
		}
	}
	if ref := pv.Spec.ClaimRef; len(nodes) == 0 && local && ref != nil {
		if pvc := a.view.Claims[cluster.Key{Namespace: ref.Namespace, Name: ref.Name}]; pvc != nil && pvc.Spec.VolumeName == pv.Name {
			nodes = nodesNamedIn(pvc.Annotations)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func nodesNamedIn(values map[string]string) (nodes []string) {
	for key, value := range values {
		if value != "" && cluster.NamesNode(key) {
			nodes = append(nodes, value)
		}
	}
	return nodes
}

// onlyNodeWith returns the node with that label, unless there are several: they share the volume.
func (a *Allocator) onlyNodeWith(key, value string) []string {
	if a.nodesByLabel[key] == nil {
		byValue := map[string][]string{}
		for _, node := range a.view.Nodes {
			if value, ok := node.Labels[key]; ok {
				byValue[value] = append(byValue[value], node.Name)
			}
		}
		setKey(&a.nodesByLabel, key, byValue)
	}
	if nodes := a.nodesByLabel[key][value]; len(nodes) == 1 {
		return nodes
	}
	return nil
}

// IsLocal reports whether the data of one of the pod's ephemeral volumes is on its node.
func (a *Allocator) IsLocal(pod *cluster.Pod, volume *corev1.Volume) bool {
	key, _ := pod.ClaimOf(volume)
	if pvc := a.view.Claims[key]; pvc != nil {
		if pv := a.view.Volumes.Named(pvc.Spec.VolumeName); pv != nil && len(a.nodesWithData(pv)) > 0 {
			return true
		}
	}
	return a.ReplacementRequest(pod).Handles(volume.Name)
}

// requirementsOf yields the parts of the volume's node affinity that name the nodes it is on.
func requirementsOf(pv *corev1.PersistentVolume) iter.Seq[corev1.NodeSelectorRequirement] {
	return func(yield func(corev1.NodeSelectorRequirement) bool) {
		if pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
			return
		}
		for _, term := range pv.Spec.NodeAffinity.Required.NodeSelectorTerms {
			for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				if requirement.Operator == corev1.NodeSelectorOpIn && !yield(requirement) {
					return
				}
			}
		}
	}
}

// pinnedNodes returns the nodes that the volume's node affinity names.
func pinnedNodes(pv *corev1.PersistentVolume) (names []string) {
	for requirement := range requirementsOf(pv) {
		if requirement.Key == "metadata.name" || slices.Contains(NodeLabels, requirement.Key) {
			names = append(names, requirement.Values...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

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
