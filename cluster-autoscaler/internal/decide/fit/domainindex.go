package fit

import (
	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// domainIndex gives an ID to each topology domain of a spread constraint. Workloads that agree on which nodes are
// eligible share one index, so each node's labels are read once per decision.
type domainIndex struct {
	// rule holds only the fields that make a node eligible. Its first constraint has the topology key.
	rule         corev1.PodSpec
	affinity     nodeaffinity.RequiredNodeAffinity
	honorsTaints bool

	idByValue map[string]int
	// idBySerial caches each node's domain ID plus one, so that zero means not cached.
	idBySerial []int32
}

// ineligible is the domain ID of a node that the constraint ignores.
const ineligible = 0

// domainIndexFor returns the index for the pod's i-th constraint.
func (s *Snapshot) domainIndexFor(pod *corev1.Pod, i int) *domainIndex {
	target := &pod.Spec.TopologySpreadConstraints[i]
	x := &domainIndex{honorsTaints: ptr.Deref(target.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor, idByValue: map[string]int{}}
	x.rule.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{TopologyKey: target.TopologyKey, NodeTaintsPolicy: target.NodeTaintsPolicy}}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		x.rule.TopologySpreadConstraints = append(x.rule.TopologySpreadConstraints, corev1.TopologySpreadConstraint{TopologyKey: constraint.TopologyKey})
	}
	if x.honorsTaints {
		x.rule.Tolerations = pod.Spec.Tolerations
	}
	if ptr.Deref(target.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		x.rule.NodeSelector = pod.Spec.NodeSelector
		if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
			x.rule.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
		}
	}
	// Generated encoders cannot fail, and sort maps.
	key, _ := x.rule.Marshal()
	if shared := s.domainIndexes[string(key)]; shared != nil {
		return shared
	}
	x.affinity = nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: x.rule})
	s.domainIndexes[string(key)] = x
	return x
}

// cachedDomainID is domainID for a node of the snapshot, whose serial changes whenever its object does.
func (x *domainIndex) cachedDomainID(node *Node) int {
	if x.idBySerial = extend(x.idBySerial, node.serial+1); x.idBySerial[node.serial] == 0 {
		x.idBySerial[node.serial] = int32(x.domainID(node.Object) + 1)
	}
	return int(x.idBySerial[node.serial] - 1)
}

// domainID returns the ID of the node's domain, or ineligible.
func (x *domainIndex) domainID(node *corev1.Node) int {
	if node == nil || !x.isEligible(node) {
		return ineligible
	}
	value := node.Labels[x.rule.TopologySpreadConstraints[0].TopologyKey]
	id, ok := x.idByValue[value]
	if !ok {
		id = len(x.idByValue) + 1
		x.idByValue[value] = id
	}
	return id
}

func (x *domainIndex) isEligible(node *corev1.Node) bool {
	for _, constraint := range x.rule.TopologySpreadConstraints[1:] {
		if _, ok := node.Labels[constraint.TopologyKey]; !ok {
			return false
		}
	}
	matches, _ := x.affinity.Match(node)
	return matches && (!x.honorsTaints || Tolerates(x.rule.Tolerations, node.Spec.Taints))
}

// Tolerates reports whether none of the taints keeps such a pod from being scheduled.
func Tolerates(tolerations []corev1.Toleration, taints []corev1.Taint) bool {
	_, untolerated := schedulinghelper.FindMatchingUntoleratedTaint(klog.Logger{}, taints, tolerations,
		func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, false)
	return !untolerated
}

// extend pads the slice with zero values to at least that length.
func extend[S ~[]E, E any](s S, length int) S {
	if missing := length - len(s); missing > 0 {
		return append(s, make(S, missing)...)
	}
	return s
}
