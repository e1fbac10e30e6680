package fit

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// labelledNodes has the positions of the nodes that have one label key.
type labelledNodes struct {
	all     bitSet
	byValue map[string]sparseSet
	covered int
}

// nameKey stands for a node's name among its labels. No real key has brackets.
const nameKey = "(name)"

func (x *nodeIndex) labelled(key string) *labelledNodes {
	l := x.byLabel[key]
	if l == nil {
		// Each key costs a pass over the nodes, and every pod may name another that no node has.
		if len(x.byLabel) >= 16 && key != nameKey && !x.hasLabelKey(key) {
			return &labelledNodes{}
		}
		l = &labelledNodes{byValue: map[string]sparseSet{}}
		x.byLabel[key] = l
	}
	for ; l.covered < len(x.nodes); l.covered++ {
		node := x.nodes[l.covered]
		if value, has := node.label(key); has || key == nameKey {
			if !has {
				value = node.Name()
			}
			l.byValue[value] = l.byValue[value].with(l.covered)
			l.all.add(l.covered)
		}
	}
	return l
}

func (x *nodeIndex) hasLabelKey(key string) bool {
	for x.labelKeys = lo.CoalesceMapOrEmpty(x.labelKeys); x.nodesWithKnownKeys < len(x.nodes); x.nodesWithKnownKeys++ {
		x.labelKeys.Insert(lo.Keys(x.nodes[x.nodesWithKnownKeys].Object.Labels)...)
	}
	return x.labelKeys.Has(key)
}

// mayMatch returns all nodes that match each of the selectors, and perhaps some others: it does not read Gt and Lt.
func (x *nodeIndex) mayMatch(selectors [][]corev1.NodeSelectorTerm) bitSet {
	all := allPositions(len(x.nodes))
	for _, terms := range selectors {
		byAnyTerm := make(bitSet, len(all))
		for _, term := range terms {
			byTerm := slices.Clone(all)
			for _, requirement := range term.MatchExpressions {
				x.narrow(byTerm, requirement.Key, requirement)
			}
			for _, requirement := range term.MatchFields {
				if requirement.Key == metav1.ObjectNameField {
					x.narrow(byTerm, nameKey, requirement)
				}
			}
			for block, positions := range byTerm {
				byAnyTerm[block] |= positions
			}
		}
		all = byAnyTerm
	}
	return all
}

func (x *nodeIndex) narrow(nodes bitSet, key string, requirement corev1.NodeSelectorRequirement) {
	switch labelled := x.labelled(key); requirement.Operator {
	case corev1.NodeSelectorOpIn:
		matching := make(bitSet, len(nodes))
		for _, value := range requirement.Values {
			labelled.byValue[value].addTo(matching)
		}
		nodes.intersect(matching)
	case corev1.NodeSelectorOpNotIn:
		for _, value := range requirement.Values {
			labelled.byValue[value].removeFrom(nodes)
		}
	case corev1.NodeSelectorOpExists:
		nodes.intersect(labelled.all)
	case corev1.NodeSelectorOpDoesNotExist:
		nodes.subtract(labelled.all)
	default:
	}
}

// taintedNodes has the positions of the nodes that have each taint.
type taintedNodes struct {
	byTaint map[corev1.Taint]sparseSet
	covered int
}

// untolerated returns the nodes whose taints kept such a pod off when the index first saw them. One that has changed since is among
// the freed ones, which refusals forget.
func (x *nodeIndex) untolerated(tolerations []corev1.Toleration) bitSet {
	t := &x.tainted
	for t.byTaint = lo.CoalesceMapOrEmpty(t.byTaint); t.covered < len(x.nodes); t.covered++ {
		for _, taint := range x.nodes[t.covered].Object.Spec.Taints {
			if taint.TimeAdded = nil; taint.Effect != corev1.TaintEffectPreferNoSchedule {
				t.byTaint[taint] = t.byTaint[taint].with(t.covered)
			}
		}
	}
	// Whether Gt and Lt tolerate anything depends on a feature gate.
	if len(t.byTaint) == 0 || slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool { return t.Operator == "Gt" || t.Operator == "Lt" }) {
		return nil
	}
	nodes := make(bitSet, blocksFor(len(x.nodes)))
	for taint, positions := range t.byTaint {
		if !Tolerates(tolerations, []corev1.Taint{taint}) {
			positions.addTo(nodes)
		}
	}
	return nodes
}
