package fit

import (
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"

	"tideline.internal/cluster-autoscaler/internal/decide/labelindex"
)

// podCounts counts some pods in each domain of a topology key, during one decision. The pods' selector groups keep it up to
// date. All classes whose rules count the same pods share one.
type podCounts struct {
	key     string
	selects func(*selectorGroup) bool
	// eligible is nil unless a spread constraint says which nodes count.
	eligible *spreadDomains

	// byDomain has only the domains with a pod.
	byDomain map[string]int
	// domainsWith is by number of pods. No entry from 1 to least-1 is above 0.
	domainsWith []int
	least       int
	// changed are the domains of the latest changes, after so many forgotten ones.
	changed   []string
	forgotten int
}

// counting holds all the podCounts of a decision.
type counting struct {
	counts map[countsKey]*podCounts
	// bySelector and byTerm find those that a new selector group may count towards.
	bySelector labelindex.Selectors[*podCounts]
	byTerm     map[*antiAffinityTerm]*podCounts
	// counted are the groups that count towards any.
	counted []*selectorGroup
}

type countsKey struct {
	key, pods string
	eligible  *spreadDomains
}

// countsOf returns the counts of the pods that selects picks, from among those that the selector matches in the namespace.
func (s *Snapshot) countsOf(key countsKey, namespace string, selector labels.Selector, selects func(*selectorGroup) bool) *podCounts {
	if s.counts[key] == nil {
		s.counts[key] = s.newCounts(key, selects, s.selectors.candidates(namespace, selector))
		s.bySelector.Add(namespace, selector, s.counts[key])
	}
	return s.counts[key]
}

// countsOfHolders returns the counts of the pods that have the term.
func (s *Snapshot) countsOfHolders(term *antiAffinityTerm) *podCounts {
	if s.byTerm[term] == nil {
		s.byTerm[term] = s.newCounts(countsKey{key: term.TopologyKey}, func(*selectorGroup) bool { return true }, term.holders)
	}
	return s.byTerm[term]
}

func (s *Snapshot) newCounts(key countsKey, selects func(*selectorGroup) bool, candidates []*selectorGroup) *podCounts {
	c := &podCounts{key: key.key, selects: selects, eligible: key.eligible, byDomain: map[string]int{}}
	for _, g := range candidates {
		s.countGroup(c, g)
	}
	return c
}

func (s *Snapshot) countGroup(c *podCounts, g *selectorGroup) {
	if c == nil || !c.selects(g) {
		return
	}
	if g.counts = append(g.counts, c); len(g.counts) == 1 {
		s.counted = append(s.counted, g)
	}
	for node, pods := range g.nodes {
		if node.Object != nil {
			c.add(node, int(pods))
		}
	}
}

// selectorGroupOf returns the pod's, which it adds to the counts if it is new.
func (s *Snapshot) selectorGroupOf(pod *Pod) *selectorGroup {
	g, isNew := s.selectors.of(pod)
	if isNew {
		for _, c := range s.bySelector.Candidates(g.namespace, g.labels) {
			s.countGroup(c, g)
		}
		for _, term := range g.antiAffinity {
			s.countGroup(s.byTerm[term], g)
		}
	}
	return g
}

func (s *Snapshot) stopCounting() {
	for _, g := range s.counted {
		g.counts = nil
	}
}

func (c *podCounts) add(node *Node, pods int) {
	domain, labelled := node.label(c.key)
	if !labelled || c.eligible != nil && !c.eligible.includes(node.Object) {
		return
	}
	before := c.byDomain[domain]
	after := before + pods
	if after == 0 {
		delete(c.byDomain, domain)
	} else {
		c.byDomain[domain], c.least = after, min(c.least, after)
	}
	c.domainsWith = extend(c.domainsWith, after+1)
	c.domainsWith[before]--
	c.domainsWith[after]++
	// Replaying more changes than there are domains would cost more than starting afresh.
	if len(c.changed) > 2*len(c.byDomain) {
		c.changed, c.forgotten = c.changed[:0], c.forgotten+len(c.changed)
	}
	c.changed = append(c.changed, domain)
}

// around returns the number of pods in the node's domain, and whether the node is in one.
func (c *podCounts) around(node *Node) (pods int, labelled bool) {
	domain, labelled := node.label(c.key)
	return lo.Ternary(labelled, c.byDomain[domain], 0), labelled
}

// fewest returns the number of pods in the emptiest of so many domains, which include all that have any.
func (c *podCounts) fewest(domains int) int {
	if len(c.byDomain) < domains {
		return 0
	}
	for c.least < 1 || c.domainsWith[c.least] == 0 {
		c.least++
	}
	return c.least
}

// crowdedNodes are the nodes of a list whose domains have at least so many pods.
type crowdedNodes struct {
	bitSet
	pods int
	// changes and covered say how many changes to the counts, and how many nodes, it reflects.
	changes, covered int
}

// maxCrowded bounds how many numbers of pods are followed for one count. A spread moves on to ever higher ones.
const maxCrowded = 8

func (x *nodeIndex) crowdedBy(c *podCounts, pods int) bitSet {
	known := x.crowded[c]
	i := slices.IndexFunc(known, func(nodes *crowdedNodes) bool { return nodes.pods == pods })
	if i < 0 {
		known = append(known[max(len(known)+1-maxCrowded, 0):], &crowdedNodes{pods: pods, changes: -1})
		i, x.crowded[c] = len(known)-1, known
	}
	nodes, changes := known[i], c.forgotten+len(c.changed)
	if nodes.changes == changes && nodes.covered == len(x.nodes) {
		return nodes.bitSet
	}
	inDomain := x.labelled(c.key).byValue
	nodes.bitSet = extend(nodes.bitSet, blocksFor(len(x.nodes)))
	update := func(domain string) {
		if c.byDomain[domain] >= pods {
			inDomain[domain].addTo(nodes.bitSet)
		} else {
			inDomain[domain].removeFrom(nodes.bitSet)
		}
	}
	if nodes.changes < c.forgotten || changes-nodes.changes+len(x.nodes)-nodes.covered > len(c.byDomain) {
		clear(nodes.bitSet)
		for domain := range c.byDomain {
			update(domain)
		}
	} else {
		for _, domain := range c.changed[nodes.changes-c.forgotten:] {
			update(domain)
		}
		for i := nodes.covered; i < len(x.nodes); i++ {
			if count, _ := c.around(x.nodes[i]); count >= pods {
				nodes.add(i)
			}
		}
	}
	nodes.changes, nodes.covered = changes, len(x.nodes)
	return nodes.bitSet
}
