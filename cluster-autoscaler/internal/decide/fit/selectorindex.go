package fit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
)

// selectorGroup is a set of pods that no affinity term or spread constraint in the cluster can tell apart.
// Matching a selector against these groups is far cheaper than matching it against every pod.
type selectorGroup struct {
	// id is the group's position in selectorIndex.all.
	id           int
	key          string
	namespace    string
	labels       labels.Set
	terminating  bool
	antiAffinity []fwk.AffinityTerm
	// nodes counts the group's pods on each node.
	nodes map[*Node]int32
}

// selectorIndex finds the selector groups that an affinity term or spread constraint can match.
type selectorIndex struct {
	// labelKeys are the keys that any selector has ever named, sorted. Other labels, such as
	// a StatefulSet pod's own name, play no part in scheduling.
	labelKeys []string
	outdated  bool
	byKey     map[string]*selectorGroup
	all       []*selectorGroup
	// byLabel finds the groups that have a label. byAntiAffinity finds the groups whose anti-affinity selector
	// requires a label, and under anyLabel those whose selector requires none.
	byLabel, byAntiAffinity map[label][]*selectorGroup
	scratch                 []byte
}

// addLabelKeys adds to labelKeys, and reports whether any key was new.
func (x *selectorIndex) addLabelKeys(keys []string) (added bool) {
	for _, key := range keys {
		if i, found := slices.BinarySearch(x.labelKeys, key); !found {
			x.labelKeys = slices.Insert(x.labelKeys, i, key)
			x.outdated, added = true, true
		}
	}
	return added
}

func (x *selectorIndex) of(pod *Pod) *selectorGroup {
	key := append(x.scratch[:0], pod.object.Namespace...)
	for _, name := range x.labelKeys {
		if value, ok := pod.object.Labels[name]; ok {
			key = append(append(append(append(key, ' '), name...), '='), value...)
		}
	}
	terminating, antiAffinity := pod.object.DeletionTimestamp != nil, pod.RequiredAntiAffinityTerms
	if terminating {
		key = append(key, " terminating"...)
	}
	if len(antiAffinity) > 0 {
		key = append(append(key, ' '), pod.Source.Shape.ID...)
	}
	x.scratch = key
	if g, ok := x.byKey[string(key)]; ok {
		return g
	}
	g := &selectorGroup{key: string(key), namespace: pod.object.Namespace, labels: pod.object.Labels, terminating: terminating, antiAffinity: antiAffinity, nodes: map[*Node]int32{}}
	x.add(g)
	return g
}

type label struct{ key, value string }

var anyLabel label

func (x *selectorIndex) add(g *selectorGroup) {
	if x.byKey == nil {
		x.byKey, x.byLabel, x.byAntiAffinity = map[string]*selectorGroup{}, map[label][]*selectorGroup{}, map[label][]*selectorGroup{}
	}
	g.id = len(x.all)
	x.byKey[g.key], x.all = g, append(x.all, g)
	for _, l := range x.labelsOf(g) {
		x.byLabel[l] = append(x.byLabel[l], g)
	}
	for i := range g.antiAffinity {
		l := requiredLabel(g.antiAffinity[i].Selector)
		x.byAntiAffinity[l] = append(x.byAntiAffinity[l], g)
	}
}

// labelsOf returns anyLabel and those of the group's labels that are in labelKeys.
func (x *selectorIndex) labelsOf(g *selectorGroup) []label {
	list := []label{anyLabel}
	for _, key := range x.labelKeys {
		if value, ok := g.labels[key]; ok {
			list = append(list, label{key, value})
		}
	}
	return list
}

// requiredLabel returns a label that every pod matching the selector must have, or anyLabel.
func requiredLabel(selector labels.Selector) label {
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if value, ok := selector.RequiresExactMatch(requirement.Key()); ok {
			return label{requirement.Key(), value}
		}
	}
	return anyLabel
}

// candidates returns a superset of the groups that the selector matches.
func (x *selectorIndex) candidates(selector labels.Selector) []*selectorGroup {
	return x.byLabel[requiredLabel(selector)]
}

// antiAffinityTo returns the groups whose anti-affinity may select the target. A group can appear twice.
func (x *selectorIndex) antiAffinityTo(target *selectorGroup) (groups []*selectorGroup) {
	if len(x.byAntiAffinity) == 0 {
		return nil
	}
	for _, l := range x.labelsOf(target) {
		for _, g := range x.byAntiAffinity[l] {
			if target.mayMatch(g.antiAffinity) {
				groups = append(groups, g)
			}
		}
	}
	return groups
}

// compact drops the groups that have no pods left, and regroups all pods if labelKeys has grown.
func (x *selectorIndex) compact(nodes map[string]*Node) {
	if x.outdated {
		*x = selectorIndex{labelKeys: x.labelKeys}
		for _, node := range nodes {
			for pod := range node.Pods {
				pod.selectorGroup = x.of(pod)
				pod.selectorGroup.nodes[node]++
			}
		}
		return
	}
	// Empty groups do no harm, so they are dropped only once they are the majority.
	if used := slices.DeleteFunc(slices.Clone(x.all), func(g *selectorGroup) bool { return len(g.nodes) == 0 }); 2*len(used) < len(x.all) {
		*x = selectorIndex{labelKeys: x.labelKeys}
		for _, g := range used {
			x.add(g)
		}
	}
}

// mayMatch reports whether any of the terms may select the group. A namespace selector is assumed to match every
// namespace: showing the plugin too many pods is safe, and too few is not.
func (g *selectorGroup) mayMatch(terms []fwk.AffinityTerm) bool {
	for i := range terms {
		term := &terms[i]
		if _, selectsNamespaces := term.NamespaceSelector.Requirements(); (selectsNamespaces || term.Namespaces.Has(g.namespace)) && term.Selector.Matches(g.labels) {
			return true
		}
	}
	return false
}

// affinityTerms returns the required affinity and anti-affinity terms.
func affinityTerms(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	return slices.Concat(fwk.GetPodAffinityTerms(spec.Affinity), fwk.GetPodAntiAffinityTerms(spec.Affinity))
}

func selectorKeys(spec *corev1.PodSpec) (keys []string) {
	add := func(selector *metav1.LabelSelector) {
		if selector == nil {
			return
		}
		keys = slices.AppendSeq(keys, maps.Keys(selector.MatchLabels))
		for _, requirement := range selector.MatchExpressions {
			keys = append(keys, requirement.Key)
		}
	}
	for _, term := range affinityTerms(spec) {
		add(term.LabelSelector)
	}
	for _, constraint := range spec.TopologySpreadConstraints {
		add(constraint.LabelSelector)
		keys = append(keys, constraint.MatchLabelKeys...)
	}
	return keys
}
