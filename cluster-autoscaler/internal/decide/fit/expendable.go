package fit

import (
	"slices"

	fwk "k8s.io/kube-scheduler/framework"

	"tideline.internal/cluster-autoscaler/internal/decide/labelindex"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// affinityPods counts the pods of one shape that have required pod affinity.
type affinityPods struct {
	terms []fwk.AffinityTerm
	count int
}

func (s *Snapshot) countAffinityPod(pod *cluster.Pod, delta int) {
	if affinity := pod.Spec.Affinity; affinity == nil || affinity.PodAffinity == nil || pod.IsExpendable(s.config.ExpendableCutoff) {
		return
	}
	// The shape's ID, unlike its address, is the same for as long as the pod lives.
	key := cluster.Key{Namespace: pod.Namespace, Name: pod.Shape.ID}
	pods := affinityPods{s.infoOf(pod).RequiredAffinityTerms, s.affinityPods[key].count + delta}
	if s.affinityPods[key] = pods; pods.count == 0 {
		delete(s.affinityPods, key)
	}
}

// Expendable reports whether the pod's resources count as free: its priority is below the cutoff, and no pod above
// the cutoff has required affinity to it.
func (s *Snapshot) Expendable(pod *cluster.Pod) bool {
	if !pod.IsExpendable(s.config.ExpendableCutoff) {
		return false
	}
	if s.affinityTerms == nil {
		s.affinityTerms = labelindex.Selectors[fwk.AffinityTerm]{}
		for _, pods := range s.affinityPods {
			for _, term := range pods.terms {
				s.affinityTerms.Add(namespaceOf(&term), term.Selector, term)
			}
		}
	}
	group := selectorGroup{namespace: pod.Namespace, labels: pod.Labels}
	return !group.mayMatch(s.affinityTerms.Candidates(pod.Namespace, pod.Labels))
}

// addAffinityTargets treats an expendable pod as an ordinary one, for one decision, if other pods have required
// affinity to it. InterPodAffinity must see it, and those pods cannot preempt it.
func (s *Snapshot) addAffinityTargets() {
	if len(s.affinityPods) == 0 {
		return
	}
	for _, node := range s.ordered {
		node.Expendable = slices.DeleteFunc(node.Expendable, func(pod *Pod) bool {
			if s.Expendable(pod.Source) {
				return false
			}
			pod.selectorGroup = s.selectorGroupOf(pod)
			node.add(pod)
			s.affinityTargets = append(s.affinityTargets, pod)
			return true
		})
	}
}

func (s *Snapshot) removeAffinityTargets() {
	for _, pod := range s.affinityTargets {
		node := s.nodes[pod.Source.Spec.NodeName]
		node.remove(pod)
		node.Expendable = append(node.Expendable, pod)
	}
}
