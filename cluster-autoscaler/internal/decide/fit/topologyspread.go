package fit

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// spreadCounts mirrors PodTopologySpread's pod counts for one constraint. The plugin tracks only its two least
// used domains, which is enough for preemption but not for placing many pods in a row. These counts say which
// domain is really the least used, so that touchDomain can tell the plugin.
type spreadCounts struct {
	namespace string
	index     *domainIndex
	selector  labels.Selector
	// selectsOwnPod is set if the constraint selects its own pod, which touchDomain relies on. Otherwise the state
	// is rebuilt after each change.
	selectsOwnPod bool

	// domains is indexed by domain ID, and nil where a domain never had a node.
	domains []*domain
	list    []*domain
	// No domain has fewer pods than minPods, and those in list[:next] have more.
	minPods, next int
	changed       bool
}

type domain struct {
	nodes, pods int
	// sampleNode is an eligible node of the domain. It need not be in the cluster any more.
	sampleNode *corev1.Node
}

// newSpreadCounts counts pods for the pod's i-th constraint. It adds to nodes the ones that PreFilter needs to
// reach the same counts: those with a selected pod, and one per domain. It adds the selected pods' groups to
// selected.
func newSpreadCounts(snapshot *Snapshot, pod *Pod, i int, nodes nodeSet, selected *bitSet) *spreadCounts {
	s := &spreadCounts{
		namespace: pod.object.Namespace, index: snapshot.domainIndexFor(pod.object, i),
		selector: spreadSelector(&pod.object.Spec.TopologySpreadConstraints[i], pod.object.Labels),
	}
	s.selectsOwnPod = s.selects(pod.selectorGroup)
	for _, node := range snapshot.ordered {
		if s.addNode(s.index.cachedDomainID(node), node.Object) {
			nodes[node] = struct{}{}
		}
	}
	for _, g := range snapshot.selectors.candidates(s.selector) {
		if !s.selects(g) || g.terminating {
			continue
		}
		selected.add(g.id)
		nodes.addNodesOf(g)
		for node, pods := range g.nodes {
			if d := s.domainOf(node.Object); d != nil {
				d.pods += int(pods)
			}
		}
	}
	return s
}

func spreadSelector(constraint *corev1.TopologySpreadConstraint, podLabels map[string]string) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(constraint.LabelSelector)
	if err != nil {
		return labels.Nothing()
	}
	for _, key := range constraint.MatchLabelKeys {
		if value, ok := podLabels[key]; ok {
			if same, err := labels.NewRequirement(key, selection.Equals, []string{value}); err == nil {
				selector = selector.Add(*same)
			}
		}
	}
	return selector
}

func (s *spreadCounts) selects(g *selectorGroup) bool {
	return g.namespace == s.namespace && s.selector.Matches(g.labels)
}

func (s *spreadCounts) domainOf(node *corev1.Node) *domain {
	if id := s.index.domainID(node); id < len(s.domains) {
		return s.domains[id]
	}
	return nil
}

// addNode counts a node in a domain, and reports whether the domain is new.
func (s *spreadCounts) addNode(id int, node *corev1.Node) bool {
	if id == ineligible {
		return false
	}
	s.domains = extend(s.domains, id+1)
	if d := s.domains[id]; d != nil {
		d.nodes++
		return false
	}
	d := &domain{nodes: 1, sampleNode: node}
	s.domains[id], s.list = d, append(s.list, d)
	if s.minPods > 0 {
		s.minPods, s.next = 0, len(s.list)-1
	}
	return true
}

// replaceNode records the change of an empty node; either side can be nil. It returns the added node if its domain
// is new, and false if a domain has lost its last node, which the plugin cannot be told.
func (s *spreadCounts) replaceNode(removed, added *corev1.Node) (opened *corev1.Node, kept bool) {
	if s.addNode(s.index.domainID(added), added) {
		opened = added
	}
	if d := s.domainOf(removed); d != nil {
		d.nodes--
		return opened, d.nodes > 0
	}
	return opened, true
}

// count records an added or removed pod, and reports whether the plugin's state can be updated in place.
func (s *spreadCounts) count(g *selectorGroup, node *corev1.Node, sign int) bool {
	if !s.selects(g) {
		return true
	}
	if d := s.domainOf(node); d != nil {
		d.pods += sign
		s.changed = true
		if sign < 0 && d.pods <= s.minPods {
			s.minPods, s.next = d.pods, 0
		}
	}
	// The plugin counts nothing for an empty selector at first, yet counts each pod added.
	return s.selectsOwnPod && !s.selector.Empty()
}

// leastUsed returns a node of the domain with the fewest pods, if any count has changed.
func (s *spreadCounts) leastUsed() *corev1.Node {
	if !s.changed {
		return nil
	}
	s.changed = false
	for {
		for ; s.next < len(s.list); s.next++ {
			if d := s.list[s.next]; d.pods <= s.minPods {
				return d.sampleNode
			}
		}
		s.minPods, s.next = s.minPods+1, 0
	}
}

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
	return append(s, make(S, max(length-len(s), 0))...)
}
