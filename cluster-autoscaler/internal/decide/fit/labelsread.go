package fit

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// SelectorCheck returns a function that tells nodes apart by whether, and why, the pod's node selector and affinity rule them
// out. CheckAlone reads a node's labels for nothing else, besides volumes and devices.
func (s *Snapshot) SelectorCheck(pod *Pod) func(*Node) string {
	f := s.filtersFor(pod)
	filter, active := lo.Find(f.active, func(filter scopedFilter) bool { return filter.name == names.NodeAffinity })
	if !active || !f.rejected.fits() {
		return func(*Node) string { return "" }
	}
	selected := lo.Entries(pod.object.Spec.NodeSelector)
	return func(node *Node) string {
		// Most rejections are of this kind, and the plugin would allocate for each.
		if slices.ContainsFunc(selected, func(label lo.Entry[string, string]) bool { return node.Object.Labels[label.Key] != label.Value }) {
			return "nodeSelector"
		}
		return f.ask(s, filter, pod, node).Message()
	}
}

// SelectorKeys returns the node labels that SelectorCheck reads.
func (s *Snapshot) SelectorKeys(pod *Pod) []string {
	spec := &pod.object.Spec
	return slices.Concat(lo.Keys(spec.NodeSelector), nodeKeysOf(requiredNodeAffinity(spec)), nodeKeysOf(s.config.Profile.addedAffinity))
}

func nodeKeysOf(selector *corev1.NodeSelector) (keys []string) {
	for _, term := range lo.FromPtr(selector).NodeSelectorTerms {
		for _, requirement := range term.MatchExpressions {
			keys = append(keys, requirement.Key)
		}
	}
	return keys
}

// zoneKeys are the labels that VolumeZone compares.
var zoneKeys = []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion}

// VolumeKeys returns the node labels that CheckAlone reads for the pod's claims. They are known only if all are bound to CSI volumes.
func (s *Snapshot) VolumeKeys(pod *Pod) (keys []string, known bool) {
	for i := range pod.Source.Spec.Volumes {
		claim, isClaim := pod.Source.ClaimOf(&pod.Source.Spec.Volumes[i])
		if !isClaim {
			continue
		}
		// The replacement of a pod gets a new ephemeral volume.
		volume := s.view.Volumes.Named(lo.FromPtr(s.view.Claims[claim]).Spec.VolumeName)
		if volume == nil || volume.Spec.CSI == nil || pod.Source.Spec.Volumes[i].Ephemeral != nil {
			return nil, false
		}
		keys = append(keys, zoneKeys...)
		keys = append(keys, nodeKeysOf(lo.FromPtr(volume.Spec.NodeAffinity).Required)...)
	}
	return keys, !s.plain
}
