package fit

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
)

// topologyRules answers for PodTopologySpread and InterPodAffinity on the fast path. Those plugins read the whole cluster for each
// pod, and can neither be told of a node that goes nor be asked about many nodes at once. Their rules are comparisons of pod
// counts, so the fast path makes them on counts that it keeps. The property tests hold it to the plugins' answers.
type topologyRules struct {
	spreads []spreadRule
	// follows counts, for each affinity term, the pods that match all of them. followsItself is set if the class's own do.
	follows       []*podCounts
	followsItself bool
	// avoids counts the pods that the class's anti-affinity selects, and avoidedBy those whose anti-affinity selects the class.
	avoids, avoidedBy []*podCounts
	// termChanges is the selector index's when avoidedBy was made.
	termChanges int
}

func refusal(plugin, reason string) filterResult {
	return filterResult{fwk.NewStatus(fwk.Unschedulable, reason), plugin, clusterScope}
}

var (
	lacksSpreadKey  = refusal(names.PodTopologySpread, podtopologyspread.ErrReasonNodeLabelNotMatch)
	exceedsSkew     = refusal(names.PodTopologySpread, podtopologyspread.ErrReasonConstraintsNotMatch)
	lacksPods       = refusal(names.InterPodAffinity, interpodaffinity.ErrReasonAffinityRulesNotMatch)
	hasAvoidedPods  = refusal(names.InterPodAffinity, interpodaffinity.ErrReasonAntiAffinityRulesNotMatch)
	hasAvoidingPods = refusal(names.InterPodAffinity, interpodaffinity.ErrReasonExistingAntiAffinityRulesNotMatch)
)

func (s *Snapshot) topologyRulesOf(pod *Pod) *topologyRules {
	class, own := pod.Class, pod.selectorGroup
	if class.topology == nil {
		class.topology = s.newTopologyRules(pod)
	}
	t := class.topology
	if t.termChanges < s.selectors.termChanges && s.scheduler.has(names.InterPodAffinity) {
		t.avoidedBy, t.termChanges = nil, s.selectors.termChanges
		for _, term := range s.selectors.termsBySelector.Candidates(own.namespace, own.labels) {
			// Mostly replicas avoid each other, and avoids then has the holders already.
			if !term.hasUnselectedHolder && slices.Contains(own.antiAffinity, term) {
				continue
			}
			if term.Matches(pod.object, lo.FromPtr(s.view.Namespaces.Named(own.namespace)).Labels) {
				t.avoidedBy = append(t.avoidedBy, s.countsOfHolders(term))
			}
		}
		slices.SortFunc(t.avoidedBy, func(a, b *podCounts) int { return strings.Compare(a.key, b.key) })
	}
	return t
}

func (s *Snapshot) newTopologyRules(pod *Pod) *topologyRules {
	spreads := pod.Class.HasTopologySpread()
	if shared := s.affinityRules[pod.selectorGroup]; shared != nil && !spreads {
		return shared
	}
	t := &topologyRules{spreads: s.spreadRulesOf(pod)}
	if s.scheduler.has(names.InterPodAffinity) {
		s.addAffinityRules(t, pod)
	}
	if !spreads {
		s.affinityRules[pod.selectorGroup] = t
	}
	return t
}

func (s *Snapshot) addAffinityRules(t *topologyRules, pod *Pod) {
	countsOf := func(key string, terms []fwk.AffinityTerm) *podCounts {
		pods := strings.Join(lo.Map(terms, func(term fwk.AffinityTerm, _ int) string { return describePods(&term) }), "&")
		return s.countsOf(countsKey{key: key, pods: pods}, namespaceOf(&terms[0]), terms[0].Selector, func(g *selectorGroup) bool { return s.selectedByAll(terms, g) })
	}
	for _, term := range pod.RequiredAffinityTerms {
		t.follows = append(t.follows, countsOf(term.TopologyKey, pod.RequiredAffinityTerms))
	}
	t.followsItself = s.selectedByAll(pod.RequiredAffinityTerms, pod.selectorGroup)
	for i, term := range pod.RequiredAntiAffinityTerms {
		t.avoids = append(t.avoids, countsOf(term.TopologyKey, pod.RequiredAntiAffinityTerms[i:i+1]))
	}
}

func (s *Snapshot) selectedByAll(terms []fwk.AffinityTerm, g *selectorGroup) bool {
	namespace := s.view.Namespaces.Named(g.namespace)
	return lo.EveryBy(terms, func(term fwk.AffinityTerm) bool {
		return term.Selector.Matches(g.labels) &&
			(term.Namespaces.Has(g.namespace) || term.NamespaceSelector.Empty() || namespace != nil && term.NamespaceSelector.Matches(labels.Set(namespace.Labels)))
	})
}

// isFirst reports whether the pod may go anywhere, as the first of those that follow each other.
func (t *topologyRules) isFirst() bool {
	return t.followsItself && lo.EveryBy(t.follows, func(c *podCounts) bool { return len(c.byDomain) == 0 })
}

func (t *topologyRules) check(node *Node) filterResult {
	result, _ := t.firstBroken(node)
	return result
}

// firstBroken also returns the counts of the rule that keeps the class off the node.
func (t *topologyRules) firstBroken(node *Node) (filterResult, *podCounts) {
	for i := range t.spreads {
		switch pods, labelled := t.spreads[i].around(node); {
		case !labelled:
			return lacksSpreadKey, t.spreads[i].podCounts
		case pods >= t.spreads[i].limit():
			return exceedsSkew, t.spreads[i].podCounts
		}
	}
	for _, c := range t.follows {
		if pods, labelled := c.around(node); !labelled || pods == 0 && !t.isFirst() {
			return lacksPods, c
		}
	}
	for _, c := range t.avoids {
		if pods, _ := c.around(node); pods > 0 {
			return hasAvoidedPods, c
		}
	}
	for _, c := range t.avoidedBy {
		if pods, _ := c.around(node); pods > 0 {
			return hasAvoidingPods, c
		}
	}
	return filterResult{}, nil
}

// topologyMasks is check for all nodes of a list: a node must be in each required set, and in no forbidden one.
type topologyMasks struct{ required, forbidden []bitSet }

// masks returns some that are valid until the next call for the list.
func (t *topologyRules) masks(x *nodeIndex) *topologyMasks {
	m := &x.masks
	m.required, m.forbidden = m.required[:0], m.forbidden[:0]
	for i := range t.spreads {
		rule := &t.spreads[i]
		m.required, m.forbidden = append(m.required, x.labelled(rule.key).all), append(m.forbidden, x.crowdedBy(rule.podCounts, max(rule.limit(), 1)))
	}
	for _, c := range t.follows {
		if t.isFirst() {
			m.required = append(m.required, x.labelled(c.key).all)
		} else {
			m.required = append(m.required, x.crowdedBy(c, 1))
		}
	}
	for _, counts := range [][]*podCounts{t.avoids, t.avoidedBy} {
		for _, c := range counts {
			m.forbidden = append(m.forbidden, x.crowdedBy(c, 1))
		}
	}
	return m
}

func (m *topologyMasks) allowed(block int, positions uint64) uint64 {
	for _, nodes := range m.required {
		positions &= nodes.block(block)
	}
	for _, nodes := range m.forbidden {
		positions &^= nodes.block(block)
	}
	return positions
}

// DomainKeys returns the node labels by which other pods can keep the pod off a node, through its rules or through theirs.
func (s *Snapshot) DomainKeys(pod *Pod) (keys []string) {
	if pod.Class.invalid {
		return nil
	}
	t := s.topologyRulesOf(pod)
	for _, rule := range t.spreads {
		keys = append(keys, rule.key)
	}
	for _, c := range slices.Concat(t.follows, t.avoids, t.avoidedBy) {
		keys = append(keys, c.key)
	}
	return keys
}
