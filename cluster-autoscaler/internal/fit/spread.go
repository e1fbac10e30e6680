package fit

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// spread shadows the plugin's counts for one constraint. The plugin remembers only its two
// least used domains, which is enough for preemption but not for placing pod after pod. The
// shadow knows which domain is really least used, so that the plugin can be reminded of it.
type spread struct {
	pod        *corev1.Pod
	constraint *corev1.TopologySpreadConstraint
	affinity   nodeaffinity.RequiredNodeAffinity
	selector   labels.Selector
	// selectsOwnPod is what lets us remind the plugin, by adding and removing that pod. Without
	// it, the state is built again after each change.
	selectsOwnPod bool

	domains map[string]*domain
	list    []*domain
	// No domain has fewer pods than floor, and those before next have more.
	floor, next int
	changed     bool
}

type domain struct {
	nodes, pods int
	// anchor is an eligible node of the domain. It need not be in the cluster any more.
	anchor *corev1.Node
}

// newSpread counts for the pod's i-th constraint, and adds to shown the nodes from which the
// plugin gets the same counts: those with a selected pod, and one of each domain. It adds
// those pods' kins to selected.
func newSpread(snapshot *Snapshot, pod *Pod, i int, shown nodeSet, selected *bitSet) *spread {
	s := &spread{
		pod: pod.object, constraint: &pod.object.Spec.TopologySpreadConstraints[i],
		affinity: nodeaffinity.GetRequiredNodeAffinity(pod.object), domains: map[string]*domain{},
	}
	s.selector = spreadSelector(s.constraint, pod.object.Labels)
	s.selectsOwnPod = s.selects(pod.kin)
	for _, node := range snapshot.ordered {
		if s.addNode(node.Object) {
			shown[node] = struct{}{}
		}
	}
	for _, k := range snapshot.kins.candidates(s.selector) {
		if !s.selects(k) || k.terminating {
			continue
		}
		selected.add(k.id)
		shown.addKin(k)
		for node, pods := range k.nodes {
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

func (s *spread) selects(k *kin) bool {
	return k.namespace == s.pod.Namespace && s.selector.Matches(k.labels)
}

func (s *spread) eligible(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	for i := range s.pod.Spec.TopologySpreadConstraints {
		if _, ok := node.Labels[s.pod.Spec.TopologySpreadConstraints[i].TopologyKey]; !ok {
			return false
		}
	}
	if policy := s.constraint.NodeAffinityPolicy; policy == nil || *policy == corev1.NodeInclusionPolicyHonor {
		if matches, _ := s.affinity.Match(node); !matches {
			return false
		}
	}
	if policy := s.constraint.NodeTaintsPolicy; policy != nil && *policy == corev1.NodeInclusionPolicyHonor {
		return Tolerates(s.pod.Spec.Tolerations, node.Spec.Taints)
	}
	return true
}

// Tolerates reports whether none of the taints keeps such a pod from being scheduled.
func Tolerates(tolerations []corev1.Toleration, taints []corev1.Taint) bool {
	_, refused := schedulinghelper.FindMatchingUntoleratedTaint(klog.Logger{}, taints, tolerations,
		func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, false)
	return !refused
}

func (s *spread) domainOf(node *corev1.Node) *domain {
	if !s.eligible(node) {
		return nil
	}
	return s.domains[node.Labels[s.constraint.TopologyKey]]
}

// addNode reports whether the node opens a domain.
func (s *spread) addNode(node *corev1.Node) bool {
	if !s.eligible(node) {
		return false
	}
	value := node.Labels[s.constraint.TopologyKey]
	if d := s.domains[value]; d != nil {
		d.nodes++
		return false
	}
	d := &domain{nodes: 1, anchor: node}
	s.domains[value], s.list = d, append(s.list, d)
	if s.floor > 0 {
		s.floor, s.next = 0, len(s.list)-1
	}
	return true
}

// replaceNode follows the change of an empty node; either side can be nil. It returns the node
// if that opens a domain, and false if a domain has gone, which the plugin cannot be told.
func (s *spread) replaceNode(goes, comes *corev1.Node) (opened *corev1.Node, kept bool) {
	if s.addNode(comes) {
		opened = comes
	}
	if d := s.domainOf(goes); d != nil {
		d.nodes--
		return opened, d.nodes > 0
	}
	return opened, true
}

// count follows a pod that comes or goes, and reports whether the plugin can follow it too.
func (s *spread) count(k *kin, node *corev1.Node, sign int) bool {
	if !s.selects(k) {
		return true
	}
	if d := s.domainOf(node); d != nil {
		d.pods += sign
		s.changed = true
		if sign < 0 && d.pods <= s.floor {
			s.floor, s.next = d.pods, 0
		}
	}
	// The plugin counts nothing for an empty selector at first, yet counts each pod added.
	return s.selectsOwnPod && !s.selector.Empty()
}

// leastUsed returns a node of the domain with the fewest pods, if any count has changed.
func (s *spread) leastUsed() *corev1.Node {
	if !s.changed {
		return nil
	}
	s.changed = false
	for {
		for ; s.next < len(s.list); s.next++ {
			if d := s.list[s.next]; d.pods <= s.floor {
				return d.anchor
			}
		}
		s.floor, s.next = s.floor+1, 0
	}
}
