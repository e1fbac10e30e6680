package fit

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// Constraints is what a pod needs of one node, besides room. Pods that differ only in their requests, their labels or their rules
// about other pods have the same, and so share the verdicts of most filters.
type Constraints struct {
	// nodeSelectors must each have a term that matches the node.
	nodeSelectors [][]corev1.NodeSelectorTerm
	// sharesClaims is set if a pod on one node can take a volume or a device away from another node.
	sharesClaims bool
	// hasVolumes is set if the volume plugins have any to look at. reachable then holds the nodes that have passed the filters of
	// nodeObjectScope, which parse each volume's affinity anew.
	hasVolumes bool
	reachable  map[*corev1.Node]bool
	filters    *nodeFilters
}

// constraintsOf is given the part of the class's key that describes the pod's claims and volumes.
func (s *Snapshot) constraintsOf(pod *Pod, claims []byte, sharesRWOPClaim bool) *Constraints {
	in := &pod.object.Spec
	withoutRequests := func(c corev1.Container, _ int) corev1.Container {
		c.Name, c.Resources = "", corev1.ResourceRequirements{}
		return c
	}
	spec := *in
	spec.Containers, spec.InitContainers = lo.Map(in.Containers, withoutRequests), lo.Map(in.InitContainers, withoutRequests)
	spec.Affinity = &corev1.Affinity{NodeAffinity: lo.FromPtr(in.Affinity).NodeAffinity}
	spec.TopologySpreadConstraints, spec.Volumes, spec.ResourceClaims, spec.Overhead = nil, nil, nil, nil
	spec.Priority, spec.PriorityClassName, spec.TerminationGracePeriodSeconds = nil, "", nil
	if in.Resources != nil {
		// Only some nodes support these at all.
		spec.Resources = &corev1.ResourceRequirements{}
	}
	// Generated encoders cannot fail, and sort maps.
	key, _ := spec.Marshal()
	if len(claims) > 0 {
		key = append(append(key, pod.object.Namespace...), claims...)
	}
	if s.constraints[string(key)] == nil {
		c := &Constraints{
			nodeSelectors: s.nodeSelectorsOf(pod), hasVolumes: slices.ContainsFunc(in.Volumes, isScheduled),
			sharesClaims: sharesRWOPClaim || pod.LocalVolumes.ReachesOtherNodes() || s.devices.ReachesOtherNodes(pod.Devices),
		}
		if s.constraints[string(key)] = c; c.hasVolumes {
			c.reachable = map[*corev1.Node]bool{}
		}
	}
	return s.constraints[string(key)]
}

// isScheduled reports whether the volume can rule a node out.
func isScheduled(volume corev1.Volume) bool { return volume.EmptyDir == nil && volume.HostPath == nil }

func requiredNodeAffinity(spec *corev1.PodSpec) *corev1.NodeSelector {
	return lo.FromPtr(lo.FromPtr(spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution
}

func ownNodeSelectors(spec *corev1.PodSpec) (selectors [][]corev1.NodeSelectorTerm) {
	for key, value := range spec.NodeSelector {
		selectors = append(selectors, []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
		}})
	}
	if required := requiredNodeAffinity(spec); required != nil {
		selectors = append(selectors, required.NodeSelectorTerms)
	}
	return selectors
}

// nodeSelectorsOf returns those of the pod and of its bound volumes, as far as the profile has the plugins that enforce them.
func (s *Snapshot) nodeSelectorsOf(pod *Pod) (selectors [][]corev1.NodeSelectorTerm) {
	spec := &pod.object.Spec
	if s.scheduler.has(names.NodeAffinity) {
		selectors = ownNodeSelectors(spec)
	}
	for i := range spec.Volumes {
		key, isClaim := pod.Source.ClaimOf(&spec.Volumes[i])
		if !isClaim || !s.scheduler.has(names.VolumeBinding) {
			continue
		}
		// The plugin first translates the affinity of other kinds of volume.
		volume := s.view.Volumes.Named(lo.FromPtr(s.view.Claims[key]).Spec.VolumeName)
		if volume == nil || volume.Spec.CSI == nil && volume.Spec.Local == nil {
			continue
		}
		if required := lo.FromPtr(volume.Spec.NodeAffinity).Required; required != nil {
			selectors = append(selectors, lo.Map(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm, _ int) corev1.NodeSelectorTerm {
				return corev1.NodeSelectorTerm{MatchExpressions: term.MatchExpressions}
			}))
		}
	}
	return selectors
}
