package fit

import (
	"fmt"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// claimsOf returns those of the volumes' claims that exist.
func (m mismatch) claimsOf(volumes []corev1.Volume) []*corev1.PersistentVolumeClaim {
	return lo.FilterMap(volumes, func(volume corev1.Volume, _ int) (*corev1.PersistentVolumeClaim, bool) {
		key, isClaim := m.pod.Source.ClaimOf(&volume)
		return m.view.Claims[key], isClaim && m.view.Claims[key] != nil
	})
}

func (m mismatch) unreachableVolumes() (facts []string) {
	for _, claim := range m.claimsOf(m.pod.object.Spec.Volumes) {
		if volume := m.view.Volumes.Named(claim.Spec.VolumeName); volume != nil {
			facts = append(facts, m.unmetTerms("its volume "+claim.Name, lo.FromPtr(volume.Spec.NodeAffinity).Required)...)
			continue
		}
		className := lo.FromPtr(claim.Spec.StorageClassName)
		class := m.view.StorageClasses.Named(className)
		switch {
		case className == "":
			facts = append(facts, fmt.Sprintf("its claim %s has no volume and no class", claim.Name))
		case class == nil:
			facts = append(facts, fmt.Sprintf("its claim %s is of the class %s, which does not exist", claim.Name, className))
		case lo.FromPtr(class.VolumeBindingMode) != storagev1.VolumeBindingWaitForFirstConsumer:
			facts = append(facts, fmt.Sprintf("its claim %s waits for the class %s to make a volume", claim.Name, className))
		default:
			facts = append(facts, m.unmetTopologies(claim, class)...)
		}
	}
	return facts
}

func (m mismatch) volumesOfOtherZones() (facts []string) {
	for _, claim := range m.claimsOf(m.pod.object.Spec.Volumes) {
		var zones corev1.TopologySelectorTerm
		for _, key := range zoneKeys {
			if value := lo.FromPtr(m.view.Volumes.Named(claim.Spec.VolumeName)).Labels[key]; value != "" {
				// That is how a label lists several zones.
				zones.MatchLabelExpressions = append(zones.MatchLabelExpressions, corev1.TopologySelectorLabelRequirement{Key: key, Values: strings.Split(value, "__")})
			}
		}
		facts = append(facts, m.unmetTerms("its volume "+claim.Name, asNodeSelector([]corev1.TopologySelectorTerm{zones}))...)
	}
	return facts
}

// classesOfOtherZones is about the local volumes, which the scheduler's plugins do not see.
func (m mismatch) classesOfOtherZones() (facts []string) {
	local := lo.Filter(m.pod.Source.Spec.Volumes, func(volume corev1.Volume, _ int) bool { return m.pod.LocalVolumes.Handles(volume.Name) })
	for _, claim := range m.claimsOf(local) {
		if class := m.view.StorageClasses.Named(lo.FromPtr(claim.Spec.StorageClassName)); class != nil {
			facts = append(facts, m.unmetTopologies(claim, class)...)
		}
	}
	return facts
}

func (m mismatch) unmetTopologies(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) []string {
	return m.unmetTerms("the class "+class.Name+" of its claim "+claim.Name, asNodeSelector(class.AllowedTopologies))
}

func asNodeSelector(topologies []corev1.TopologySelectorTerm) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: lo.Map(topologies, func(topology corev1.TopologySelectorTerm, _ int) (term corev1.NodeSelectorTerm) {
		for _, r := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: r.Key, Operator: corev1.NodeSelectorOpIn, Values: r.Values})
		}
		return term
	})}
}
