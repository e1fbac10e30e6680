package fit

import (
	"slices"

	fwk "k8s.io/kube-scheduler/framework"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// affinityPods is the pods of one shape that have required affinity to other pods.
type affinityPods struct {
	terms []fwk.AffinityTerm
	count int
}

// placement is a pod on a node.
type placement struct {
	pod  *Pod
	node *Node
}

func (s *Snapshot) countAffinityPod(pod *cluster.Pod, delta int) {
	if affinity := pod.Spec.Affinity; affinity == nil || affinity.PodAffinity == nil || pod.IsExpendable(s.config.ExpendableCutoff) {
		return
	}
	// The shape's ID, unlike its address, is the same for as long as the pod lives.
	key := cluster.Key{Namespace: pod.Namespace, Name: pod.Shape.ID}
	f := affinityPods{s.infoOf(pod).RequiredAffinityTerms, s.affinityPods[key].count + delta}
	if s.affinityPods[key] = f; f.count == 0 {
		delete(s.affinityPods, key)
	}
}

// Expendable reports whether the pod's room counts as free: its priority is below the cut-off,
// and no pod above it has required affinity to it.
func (s *Snapshot) Expendable(pod *cluster.Pod) bool {
	like := selectorGroup{namespace: pod.Namespace, labels: pod.Labels}
	for _, f := range s.affinityPods {
		if like.mayMatch(f.terms) {
			return false
		}
	}
	return pod.IsExpendable(s.config.ExpendableCutoff)
}

// addAffinityTargets makes ordinary pods, for one decision, of the expendable ones that others follow.
// The affinity filter must see them, and their followers cannot take their room.
func (s *Snapshot) addAffinityTargets() {
	if len(s.affinityPods) == 0 {
		return
	}
	for _, node := range s.ordered {
		node.Expendable = slices.DeleteFunc(node.Expendable, func(pod *Pod) bool {
			if s.Expendable(pod.Source) {
				return false
			}
			pod.selectorGroup = s.selectors.of(pod)
			node.add(pod)
			s.affinityTargets = append(s.affinityTargets, placement{pod, node})
			return true
		})
	}
}

func (s *Snapshot) removeAffinityTargets() {
	for _, shown := range s.affinityTargets {
		shown.node.remove(shown.pod)
		shown.node.Expendable = append(shown.node.Expendable, shown.pod)
	}
}
