package fit

import (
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
	// repelling are the kins with anti-affinity, which concern pods without any constraint too.
	repelling []*kin
	scratch   []byte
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
	for _, label := range x.labelKeys {
		if value, ok := pod.object.Labels[label]; ok {
			key = append(append(append(append(key, ' '), label...), '='), value...)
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
	if x.byKey == nil {
		x.byKey = map[string]*kin{}
	}
	x.byKey[k.key], x.all = k, append(x.all, k)
	if len(repels) > 0 {
		x.repelling = append(x.repelling, k)
	}
	return k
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
	unused := func(k *kin) bool { return len(k.nodes) == 0 }
	maps.DeleteFunc(x.byKey, func(_ string, k *kin) bool { return unused(k) })
	x.all, x.repelling = slices.DeleteFunc(x.all, unused), slices.DeleteFunc(x.repelling, unused)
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
