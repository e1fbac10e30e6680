package fit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// maxNamedDomains is the most domains that are searched for one to name. With more, they are nodes and not zones.
const maxNamedDomains = 32

// brokenRule gives the counts of the spread or affinity rule that keeps the pod off the node, if there is one.
func (m mismatch) brokenRule() string {
	rules := m.topologyRulesOf(m.pod)
	result, counts := rules.firstBroken(m.node)
	if result.fits() {
		return ""
	}
	pods, labelled := counts.around(m.node)
	if !labelled {
		return fmt.Sprintf("it is placed by %s, and %s", counts.key, m.has(counts.key))
	}
	domain := lo.Ternary(counts.key == corev1.LabelHostname, m.nodeName(), counts.key+"="+m.node.Object.Labels[counts.key])
	switch result {
	case exceedsSkew:
		i := slices.IndexFunc(rules.spreads, func(r spreadRule) bool { return r.podCounts == counts && pods >= r.limit() })
		return m.skew(&rules.spreads[i], m.pod.Class.spread[i], domain)
	case lacksPods:
		fact := fmt.Sprintf("it must run near pods that match %s, and %s has none", selectorsOf(m.pod.RequiredAffinityTerms), domain)
		if others := len(counts.byDomain); others > 0 && others <= maxNamedDomains {
			fact += ", unlike " + strings.Join(slices.Sorted(maps.Keys(counts.byDomain)), ", ")
		}
		return fact
	case hasAvoidedPods:
		term := m.pod.RequiredAntiAffinityTerms[slices.Index(rules.avoids, counts)]
		return fmt.Sprintf("it avoids pods that match %s, and %s has %d", term.Selector, domain, pods)
	}
	return fmt.Sprintf("the anti-affinity of other pods selects it, and %s has %d of them", domain, pods)
}

func selectorsOf(terms []fwk.AffinityTerm) string {
	return strings.Join(lo.Uniq(lo.Map(terms, func(term fwk.AffinityTerm, _ int) string { return term.Selector.String() })), ",")
}

func (m mismatch) skew(rule *spreadRule, constraint spreadConstraint, domain string) string {
	pods, _ := rule.around(m.node)
	fact := fmt.Sprintf("%s has %d of the pods that match %s, ", domain, pods, constraint.selector)
	domains := rule.eligible.count()
	if domains < rule.minDomains {
		return fact + fmt.Sprintf("maxSkew is %d, and there are %d domains where minDomains is %d", rule.maxSkew, domains, rule.minDomains)
	}
	fewest, emptiest := rule.fewest(domains), "the emptiest domain"
	if domains <= maxNamedDomains {
		name, _ := lo.Find(slices.Sorted(maps.Keys(rule.eligible.nodes)), func(name string) bool { return rule.byDomain[name] == fewest })
		emptiest += fmt.Sprintf(", %s=%s,", rule.key, name)
	}
	fact += fmt.Sprintf("%s has %d, and maxSkew is %d", emptiest, fewest, rule.maxSkew)

	honoring := *constraint.TopologySpreadConstraint
	honoring.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
	alternative := m.spreadRuleOf(m.pod, spreadConstraint{&honoring, constraint.selector})
	if pods, _ := alternative.around(m.node); pods < alternative.limit() && alternative.eligible.includes(m.node.Object) {
		fact += " (nodes whose taints it does not tolerate count too: set nodeTaintsPolicy: Honor to leave them out)"
	}
	return fact
}
