package drain

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/labelindex"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

type budget struct {
	name, title string
	selector    labels.Selector
	allowed     int
	left        int
	// freesUnready is set if an unready pod can be evicted without using a disruption.
	freesUnready bool
}

// newBudget reads a budget as the eviction API does.
func newBudget(pdb *policyv1.PodDisruptionBudget, selector labels.Selector) *budget {
	b, status := &budget{name: pdb.Name, title: "PodDisruptionBudget " + cluster.KeyOf(pdb).String(), selector: selector}, &pdb.Status
	if status.ObservedGeneration >= pdb.Generation {
		b.allowed, b.left = int(status.DisruptionsAllowed), int(status.DisruptionsAllowed)
	}
	b.freesUnready = ptr.Deref(pdb.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow ||
		status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	return b
}

// budgetsOf returns those that select the pod, in order of name.
func (s *Simulator) budgetsOf(pod *cluster.Pod) []*budget {
	if s.budgets == nil {
		s.budgets = labelindex.Selectors[*budget]{}
		for _, pdb := range s.state.View.PDBs {
			// The eviction API skips a budget whose selector does not parse, too.
			if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil {
				s.budgets.Add(pdb.Namespace, selector, newBudget(pdb, selector))
			}
		}
	}
	selecting := slices.DeleteFunc(s.budgets.Candidates(pod.Namespace, pod.Labels), func(b *budget) bool { return !b.selector.Matches(labels.Set(pod.Labels)) })
	slices.SortFunc(selecting, func(a, b *budget) int { return strings.Compare(a.name, b.name) })
	return selecting
}

// guarding returns the budgets that have a say in the pod's eviction.
func (s *Simulator) guarding(pod *cluster.Pod) []*budget {
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodPending {
		return nil
	}
	selecting := s.budgetsOf(pod)
	if len(selecting) == 1 && selecting[0].freesUnready && pod.IsUnready() {
		return nil
	}
	return selecting
}

// CheckBudgets says which budget forbids evicting the pods, or returns nil. One disruption is enough
// to begin: the eviction API lets the others follow as their replacements turn ready. slow
// reports that it will have to.
func (s *Simulator) CheckBudgets(pods []*cluster.Pod) (slow bool, _ *why.Reason) {
	needed := map[*budget]int{}
	for _, pod := range pods {
		selecting := s.guarding(pod)
		switch {
		case len(selecting) == 0:
			continue
		case len(selecting) > 1:
			return false, why.Because(why.BlockedByDisruptionBudget, "pod %s is under the PodDisruptionBudgets %s and %s, and Kubernetes evicts no pod that is under two",
				pod.Key(), selecting[0].name, selecting[1].name).WithFix("narrow one of their selectors").WithBlocker(selecting[0].title + " with " + selecting[1].name)
		case selecting[0].allowed <= 0:
			return false, why.Because(why.BlockedByDisruptionBudget, "pod %s is under the PodDisruptionBudget %s, which allows no disruption", pod.Key(), selecting[0].name).
				WithFix("add replicas, or loosen the budget").WithBlocker(selecting[0].title)
		case selecting[0].left <= 0:
			return false, why.Because(why.BlockedByDisruptionBudget, "pod %s is under the PodDisruptionBudget %s, whose disruptions go to other nodes first", pod.Key(), selecting[0].name).
				WithFix("wait for those nodes to go, or loosen the budget")
		}
		needed[selecting[0]]++
		slow = slow || needed[selecting[0]] > selecting[0].left
	}
	return slow, nil
}

// SpendBudgets takes a disruption for each of the pods.
func (s *Simulator) SpendBudgets(pods []*cluster.Pod) {
	for _, pod := range pods {
		for _, budget := range s.guarding(pod) {
			budget.left--
		}
	}
}
