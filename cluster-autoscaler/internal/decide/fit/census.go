package fit

import (
	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// domainIndex numbers the domains of a spread constraint. Most workloads agree on which nodes count,
// so they share one, and each node's labels are read once in a decision.
type domainIndex struct {
	// rule holds only what decides whether a node counts. Its first constraint names the domain.
	rule         corev1.PodSpec
	affinity     nodeaffinity.RequiredNodeAffinity
	honorsTaints bool

	numbers map[string]int
	// known holds, by a node's serial, its domain's number plus one.
	known []int32
}

// ineligible is the number of a node that is in no domain.
const ineligible = 0

// domainIndexFor returns the census of the pod's i-th constraint.
func (s *Snapshot) domainIndexFor(pod *corev1.Pod, i int) *domainIndex {
	own := &pod.Spec.TopologySpreadConstraints[i]
	c := &domainIndex{honorsTaints: ptr.Deref(own.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor, numbers: map[string]int{}}
	c.rule.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{TopologyKey: own.TopologyKey, NodeTaintsPolicy: own.NodeTaintsPolicy}}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		c.rule.TopologySpreadConstraints = append(c.rule.TopologySpreadConstraints, corev1.TopologySpreadConstraint{TopologyKey: constraint.TopologyKey})
	}
	if c.honorsTaints {
		c.rule.Tolerations = pod.Spec.Tolerations
	}
	if ptr.Deref(own.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		c.rule.NodeSelector = pod.Spec.NodeSelector
		if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
			c.rule.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
		}
	}
	// Generated encoders cannot fail, and sort maps.
	key, _ := c.rule.Marshal()
	if shared := s.domainIndexes[string(key)]; shared != nil {
		return shared
	}
	c.affinity = nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: c.rule})
	s.domainIndexes[string(key)] = c
	return c
}

// cachedNumber is number for a node of the snapshot, whose serial changes whenever its object does.
func (c *domainIndex) cachedNumber(node *Node) int {
	if c.known = extend(c.known, node.serial+1); c.known[node.serial] == 0 {
		c.known[node.serial] = int32(c.number(node.Object) + 1)
	}
	return int(c.known[node.serial] - 1)
}

// number returns the number of the node's domain, or ineligible.
func (c *domainIndex) number(node *corev1.Node) int {
	if node == nil || !c.counts(node) {
		return ineligible
	}
	value := node.Labels[c.rule.TopologySpreadConstraints[0].TopologyKey]
	number, ok := c.numbers[value]
	if !ok {
		number = len(c.numbers) + 1
		c.numbers[value] = number
	}
	return number
}

func (c *domainIndex) counts(node *corev1.Node) bool {
	for _, constraint := range c.rule.TopologySpreadConstraints[1:] {
		if _, ok := node.Labels[constraint.TopologyKey]; !ok {
			return false
		}
	}
	matches, _ := c.affinity.Match(node)
	return matches && (!c.honorsTaints || Tolerates(c.rule.Tolerations, node.Spec.Taints))
}

// Tolerates reports whether none of the taints keeps such a pod from being scheduled.
func Tolerates(tolerations []corev1.Toleration, taints []corev1.Taint) bool {
	_, refused := schedulinghelper.FindMatchingUntoleratedTaint(klog.Logger{}, taints, tolerations,
		func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, false)
	return !refused
}

// extend pads the slice with zero values to at least that length.
func extend[S ~[]E, E any](s S, length int) S {
	if missing := length - len(s); missing > 0 {
		return append(s, make(S, missing)...)
	}
	return s
}
