package fit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"tideline.internal/cluster-autoscaler/internal/decide/labelindex"
)

// selectorGroup is a set of pods that no affinity term or spread constraint in the cluster can tell apart.
// Matching a selector against these groups is far cheaper than matching it against every pod.
type selectorGroup struct {
	// key is labelsKey and the pods' own terms.
	key, labelsKey string
	namespace      string
	labels         labels.Set
	terminating    bool
	antiAffinity   []*antiAffinityTerm
	// nodes counts the group's pods on each node.
	nodes map[*Node]int32
	// counts are those of this decision that its pods count towards.
	counts []*podCounts
}

// antiAffinityTerm is a term, with the groups whose pods have it.
type antiAffinityTerm struct {
	*fwk.AffinityTerm
	holders []*selectorGroup
	// hasUnselectedHolder is set unless the term is sure to select all of them.
	hasUnselectedHolder bool
}

// selectorIndex finds the selector groups that a selector can match, and the anti-affinity terms that can match a pod.
type selectorIndex struct {
	// labelKeys are the keys that any selector has ever named. Other labels, such as
	// a StatefulSet pod's own name, play no part in scheduling.
	labelKeys sets.Set[string]
	outdated  bool

	byKey           map[string]*selectorGroup
	byLabel         map[labelindex.Label][]*selectorGroup
	terms           map[string]*antiAffinityTerm
	termsBySelector labelindex.Selectors[*antiAffinityTerm]
	// termChanges counts the new terms, and those that have got an unselected holder.
	termChanges int

	scratch     []byte
	scratchKeys []string
}

func newSelectorIndex(labelKeys sets.Set[string]) selectorIndex {
	return selectorIndex{
		labelKeys: labelKeys, byKey: map[string]*selectorGroup{}, byLabel: map[labelindex.Label][]*selectorGroup{},
		terms: map[string]*antiAffinityTerm{}, termsBySelector: labelindex.Selectors[*antiAffinityTerm]{},
	}
}

// addLabelKeys adds to labelKeys, and reports whether any key was new.
func (x *selectorIndex) addLabelKeys(keys []string) (added bool) {
	added = !x.labelKeys.HasAll(keys...)
	x.labelKeys.Insert(keys...)
	x.outdated = x.outdated || added
	return added
}

func (x *selectorIndex) of(pod *Pod) (g *selectorGroup, isNew bool) {
	keys := x.scratchKeys[:0]
	for name := range pod.object.Labels {
		if x.labelKeys.Has(name) {
			keys = append(keys, name)
		}
	}
	slices.Sort(keys)
	key := append(x.scratch[:0], pod.object.Namespace...)
	for _, name := range keys {
		key = append(append(append(append(key, ' '), name...), '='), pod.object.Labels[name]...)
	}
	terminating, antiAffinity := pod.object.DeletionTimestamp != nil, pod.RequiredAntiAffinityTerms
	if terminating {
		key = append(key, " terminating"...)
	}
	key = append(key, pod.termsKey...)
	x.scratch, x.scratchKeys = key, keys
	if g, known := x.byKey[string(key)]; known {
		return g, false
	}
	g = &selectorGroup{key: string(key), namespace: pod.object.Namespace, labels: pod.object.Labels, terminating: terminating, nodes: map[*Node]int32{}}
	g.labelsKey = strings.TrimSuffix(g.key, pod.termsKey)
	x.add(g, lo.ToSlicePtr(antiAffinity))
	return g, true
}

func (x *selectorIndex) add(g *selectorGroup, antiAffinity []*fwk.AffinityTerm) {
	x.byKey[g.key], g.antiAffinity = g, nil
	for label := range labelindex.Of(g.namespace, g.labels) {
		if label.Key == "" || x.labelKeys.Has(label.Key) {
			x.byLabel[label] = append(x.byLabel[label], g)
		}
	}
	for _, own := range antiAffinity {
		name := own.TopologyKey + " " + describePods(own)
		if x.terms[name] == nil {
			x.terms[name] = &antiAffinityTerm{AffinityTerm: own}
			x.termsBySelector.Add(namespaceOf(own), own.Selector, x.terms[name])
			x.termChanges++
		}
		term := x.terms[name]
		term.holders, g.antiAffinity = append(term.holders, g), append(g.antiAffinity, term)
		if !term.hasUnselectedHolder && (!term.Namespaces.Has(g.namespace) || !term.Selector.Matches(g.labels)) {
			term.hasUnselectedHolder = true
			x.termChanges++
		}
	}
}

func describeTerms(info *framework.PodInfo) (text string) {
	for _, term := range info.RequiredAffinityTerms {
		text += "\nfollows " + term.TopologyKey + " " + describePods(&term)
	}
	for _, term := range info.RequiredAntiAffinityTerms {
		text += "\navoids " + term.TopologyKey + " " + describePods(&term)
	}
	return text
}

// describePods is equal for terms that select the same pods.
func describePods(term *fwk.AffinityTerm) string {
	// The selectors of everything and of nothing both print as "".
	return fmt.Sprintln(sets.List(term.Namespaces), term.NamespaceSelector.Empty(), term.NamespaceSelector, term.Selector.Empty(), term.Selector)
}

// namespaceOf returns the only namespace in which the term selects pods, or "".
func namespaceOf(term *fwk.AffinityTerm) string {
	if _, selectsNamespaces := term.NamespaceSelector.Requirements(); selectsNamespaces || term.Namespaces.Len() != 1 {
		return ""
	}
	return term.Namespaces.UnsortedList()[0]
}

// candidates returns all groups that the selector matches in the namespace, and perhaps some others.
func (x *selectorIndex) candidates(namespace string, selector labels.Selector) []*selectorGroup {
	required := labelindex.Required(namespace, selector, func(label labelindex.Label) int { return len(x.byLabel[label]) })
	return lo.FlatMap(required, func(label labelindex.Label, _ int) []*selectorGroup { return x.byLabel[label] })
}

// compact drops the groups that have no pods left, and regroups all pods if labelKeys has grown.
func (x *selectorIndex) compact(nodes map[string]*Node) {
	if x.outdated {
		*x = newSelectorIndex(x.labelKeys)
		for _, node := range nodes {
			for pod := range node.Pods {
				pod.selectorGroup, _ = x.of(pod)
				pod.selectorGroup.nodes[node]++
			}
		}
		return
	}
	// Empty groups do no harm, so they are dropped only once they are the majority.
	if used := lo.Filter(lo.Values(x.byKey), func(g *selectorGroup, _ int) bool { return len(g.nodes) > 0 }); 2*len(used) < len(x.byKey) {
		*x = newSelectorIndex(x.labelKeys)
		for _, g := range used {
			x.add(g, lo.Map(g.antiAffinity, func(term *antiAffinityTerm, _ int) *fwk.AffinityTerm { return term.AffinityTerm }))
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
	for _, term := range affinityTerms(spec) {
		keys = append(keys, keysOf(term.LabelSelector)...)
	}
	for _, constraint := range spec.TopologySpreadConstraints {
		keys = slices.Concat(keys, keysOf(constraint.LabelSelector), constraint.MatchLabelKeys)
	}
	return keys
}

func keysOf(selector *metav1.LabelSelector) []string {
	keys := lo.Keys(lo.FromPtr(selector).MatchLabels)
	for _, requirement := range lo.FromPtr(selector).MatchExpressions {
		keys = append(keys, requirement.Key)
	}
	return keys
}
