package localstorage

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"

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
