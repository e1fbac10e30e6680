package fit

import (
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
)

// kin is the pods that no affinity term or spread constraint in the cluster can tell apart.
// Asking which kins concern a pod is far cheaper than asking every pod.
type kin struct {
	// id is the kin's place in the index's list.
	id          int
	key         string
	namespace   string
	labels      labels.Set
	terminating bool
	repels      []fwk.AffinityTerm
	// nodes counts the kin's pods on each node.
	nodes map[*Node]int32
}

type kinIndex struct {
	// labelKeys are the keys that any selector has ever named, sorted. Other labels, such as
	// a StatefulSet pod's own name, play no part in scheduling.
	labelKeys []string
	outdated  bool
	byKey     map[string]*kin
	all       []*kin
	// byLabel finds the kins that have a label. repelling finds those whose anti-affinity insists
	// on one, and under anyLabel those whose anti-affinity insists on none.
	byLabel, repelling map[label][]*kin
	scratch            []byte
}

// watch makes labels count, and reports whether any did not before.
func (x *kinIndex) watch(keys []string) (added bool) {
	for _, key := range keys {
		if i, found := slices.BinarySearch(x.labelKeys, key); !found {
			x.labelKeys = slices.Insert(x.labelKeys, i, key)
			x.outdated, added = true, true
		}
	}
	return added
}

func (x *kinIndex) of(pod *Pod) *kin {
	key := append(x.scratch[:0], pod.object.Namespace...)
	for _, name := range x.labelKeys {
		if value, ok := pod.object.Labels[name]; ok {
			key = append(append(append(append(key, ' '), name...), '='), value...)
		}
	}
	terminating, repels := pod.object.DeletionTimestamp != nil, pod.RequiredAntiAffinityTerms
	if terminating {
		key = append(key, " terminating"...)
	}
	if len(repels) > 0 {
		key = append(append(key, ' '), pod.Source.Shape.ID...)
	}
	x.scratch = key
	if k, ok := x.byKey[string(key)]; ok {
		return k
	}
	k := &kin{key: string(key), namespace: pod.object.Namespace, labels: pod.object.Labels, terminating: terminating, repels: repels, nodes: map[*Node]int32{}}
	x.add(k)
	return k
}

type label struct{ key, value string }

var anyLabel label

func (x *kinIndex) add(k *kin) {
	if x.byKey == nil {
		x.byKey, x.byLabel, x.repelling = map[string]*kin{}, map[label][]*kin{}, map[label][]*kin{}
	}
	k.id = len(x.all)
	x.byKey[k.key], x.all = k, append(x.all, k)
	for _, l := range x.labelsOf(k) {
		x.byLabel[l] = append(x.byLabel[l], k)
	}
	for i := range k.repels {
		l := requiredLabel(k.repels[i].Selector)
		x.repelling[l] = append(x.repelling[l], k)
	}
}

// labelsOf returns the kin's labels that count, and anyLabel.
func (x *kinIndex) labelsOf(k *kin) []label {
	list := []label{anyLabel}
	for _, key := range x.labelKeys {
		if value, ok := k.labels[key]; ok {
			list = append(list, label{key, value})
		}
	}
	return list
}

// requiredLabel returns a label that all that the selector matches must have, or anyLabel.
func requiredLabel(selector labels.Selector) label {
	needs, _ := selector.Requirements()
	for _, need := range needs {
		if value, ok := selector.RequiresExactMatch(need.Key()); ok {
			return label{need.Key(), value}
		}
	}
	return anyLabel
}

// candidates returns at least the kins that the selector matches.
func (x *kinIndex) candidates(selector labels.Selector) []*kin {
	return x.byLabel[requiredLabel(selector)]
}

// repellers yields the kins whose anti-affinity may select the kin, some perhaps twice.
func (x *kinIndex) repellers(of *kin) iter.Seq[*kin] {
	return func(yield func(*kin) bool) {
		if len(x.repelling) == 0 {
			return
		}
		for _, l := range x.labelsOf(of) {
			for _, k := range x.repelling[l] {
				if of.mayMatch(k.repels) && !yield(k) {
					return
				}
			}
		}
	}
}

// tidy drops the kins that have no pods left, and sorts all pods anew if more labels count.
func (x *kinIndex) tidy(nodes map[string]*Node) {
	if x.outdated {
		*x = kinIndex{labelKeys: x.labelKeys}
		for _, node := range nodes {
			for pod := range node.Pods {
				pod.kin = x.of(pod)
				pod.kin.nodes[node]++
			}
		}
		return
	}
	// An unused kin does no harm, so they are dropped only when they have become many.
	if used := slices.DeleteFunc(slices.Clone(x.all), func(k *kin) bool { return len(k.nodes) == 0 }); 2*len(used) < len(x.all) {
		*x = kinIndex{labelKeys: x.labelKeys}
		for _, k := range used {
			x.add(k)
		}
	}
}

// mayMatch is true if any of the terms selects the kin. It takes a namespace selector to match
// all namespaces, which errs on the side of showing the plugin too much.
func (k *kin) mayMatch(terms []fwk.AffinityTerm) bool {
	for i := range terms {
		term := &terms[i]
		if _, selectsNamespaces := term.NamespaceSelector.Requirements(); (selectsNamespaces || term.Namespaces.Has(k.namespace)) && term.Selector.Matches(k.labels) {
			return true
		}
	}
	return false
}

func affinityTerms(spec *corev1.PodSpec) (terms []corev1.PodAffinityTerm) {
	if a := spec.Affinity; a != nil && a.PodAffinity != nil {
		terms = append(terms, a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution...)
	}
	if a := spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		terms = append(terms, a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution...)
	}
	return terms
}

func selectorKeys(spec *corev1.PodSpec) (keys []string) {
	add := func(selector *metav1.LabelSelector) {
		if selector == nil {
			return
		}
		keys = slices.AppendSeq(keys, maps.Keys(selector.MatchLabels))
		for _, need := range selector.MatchExpressions {
			keys = append(keys, need.Key)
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
