package fit

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// spread shadows the plugin's counts for one constraint. The plugin remembers only its two
// least used domains, which is enough for preemption but not for placing pod after pod. The
// shadow knows which domain is really least used, so that the plugin can be reminded of it.
type spread struct {
	namespace string
	index     *domainIndex
	selector  labels.Selector
	// selectsOwnPod is what lets us remind the plugin, by adding and removing that pod. Without
	// it, the state is built again after each change.
	selectsOwnPod bool

	// domains is indexed by the census' numbers, and nil where a domain never had a node.
	domains []*domain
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
		namespace: pod.object.Namespace, index: snapshot.domainIndexFor(pod.object, i),
		selector: spreadSelector(&pod.object.Spec.TopologySpreadConstraints[i], pod.object.Labels),
	}
	s.selectsOwnPod = s.selects(pod.selectorGroup)
	for _, node := range snapshot.ordered {
		if s.addNode(s.index.cachedNumber(node), node.Object) {
			shown[node] = struct{}{}
		}
	}
	for _, g := range snapshot.selectors.candidates(s.selector) {
		if !s.selects(g) || g.terminating {
			continue
		}
		selected.add(g.id)
		shown.addNodesOf(g)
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

func (s *spread) selects(g *selectorGroup) bool {
	return g.namespace == s.namespace && s.selector.Matches(g.labels)
}

func (s *spread) domainOf(node *corev1.Node) *domain {
	if number := s.index.number(node); number < len(s.domains) {
		return s.domains[number]
	}
	return nil
}

// addNode counts a node in the domain of that number, and reports whether it opens the domain.
func (s *spread) addNode(number int, node *corev1.Node) bool {
	if number == ineligible {
		return false
	}
	s.domains = extend(s.domains, number+1)
	if d := s.domains[number]; d != nil {
		d.nodes++
		return false
	}
	d := &domain{nodes: 1, anchor: node}
	s.domains[number], s.list = d, append(s.list, d)
	if s.floor > 0 {
		s.floor, s.next = 0, len(s.list)-1
	}
	return true
}

// replaceNode follows the change of an empty node; either side can be nil. It returns the node
// if that opens a domain, and false if a domain has gone, which the plugin cannot be told.
func (s *spread) replaceNode(goes, comes *corev1.Node) (opened *corev1.Node, kept bool) {
	if s.addNode(s.index.number(comes), comes) {
		opened = comes
	}
	if d := s.domainOf(goes); d != nil {
		d.nodes--
		return opened, d.nodes > 0
	}
	return opened, true
}

// count follows a pod that comes or goes, and reports whether the plugin can follow it too.
func (s *spread) count(g *selectorGroup, node *corev1.Node, sign int) bool {
	if !s.selects(g) {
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
