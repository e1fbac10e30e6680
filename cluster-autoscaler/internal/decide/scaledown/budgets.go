package scaledown

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// budgets is what the PodDisruptionBudgets have left during one decision.
type budgets struct {
	view        *cluster.View
	byNamespace map[string][]*budget
}

type budget struct {
	name     string
	selector labels.Selector
	allowed  int
	left     int
	// freesUnready is set if an unready pod can be evicted without using a disruption.
	freesUnready bool
}

// newBudget reads a budget as the eviction API does.
func newBudget(pdb *policyv1.PodDisruptionBudget, selector labels.Selector) *budget {
	b, status := &budget{name: pdb.Name, selector: selector}, &pdb.Status
	if status.ObservedGeneration >= pdb.Generation {
		b.allowed, b.left = int(status.DisruptionsAllowed), int(status.DisruptionsAllowed)
	}
	b.freesUnready = ptr.Deref(pdb.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow ||
		status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	return b
}

func newBudgets(view *cluster.View) *budgets { return &budgets{view: view} }

func (b *budgets) of(pod *cluster.Pod) (selecting []*budget) {
	if b.byNamespace == nil {
		b.byNamespace = map[string][]*budget{}
		for _, pdb := range b.view.PDBs.Sorted() {
			// The eviction API skips a budget whose selector does not parse, too.
			if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil {
				b.byNamespace[pdb.Namespace] = append(b.byNamespace[pdb.Namespace], newBudget(pdb, selector))
			}
		}
	}
	for _, budget := range b.byNamespace[pod.Namespace] {
		if budget.selector.Matches(labels.Set(pod.Labels)) {
			selecting = append(selecting, budget)
		}
	}
	return selecting
}

// guarding returns the budgets that have a say in the pod's eviction.
func (b *budgets) guarding(pod *cluster.Pod) []*budget {
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodPending {
		return nil
	}
	selecting := b.of(pod)
	if len(selecting) == 1 && selecting[0].freesUnready && pod.IsUnready() {
		return nil
	}
	return selecting
}

// check says which budget forbids evicting the pods, or returns nil. One disruption is enough
// to begin: the eviction API lets the others follow as their replacements turn ready. slow
// reports that it will have to.
func (b *budgets) check(pods []*cluster.Pod) (slow bool, _ *why.Reason) {
	needed := map[*budget]int{}
	for _, pod := range pods {
		selecting := b.guarding(pod)
		switch {
		case len(selecting) == 0:
			continue
		case len(selecting) > 1:
			return false, why.Because(why.BlockedByDisruptionBudget, "pod %s is under the PodDisruptionBudgets %s and %s, and Kubernetes evicts no pod that is under two",
				pod.Key(), selecting[0].name, selecting[1].name).WithFix("narrow one of their selectors")
		case selecting[0].allowed <= 0:
			return false, why.Because(why.BlockedByDisruptionBudget, "pod %s is under the PodDisruptionBudget %s, which allows no disruption", pod.Key(), selecting[0].name).
				WithFix("add replicas, or loosen the budget")
		case selecting[0].left <= 0:
			return false, why.Because(why.BlockedByDisruptionBudget, "pod %s is under the PodDisruptionBudget %s, whose disruptions go to other nodes first", pod.Key(), selecting[0].name).
				WithFix("wait for those nodes to go, or loosen the budget")
		}
		needed[selecting[0]]++
		slow = slow || needed[selecting[0]] > selecting[0].left
	}
	return slow, nil
}

func (b *budgets) spend(pods []*cluster.Pod) {
	for _, pod := range pods {
		for _, budget := range b.guarding(pod) {
			budget.left--
		}
	}
}

// checkAlone is check for a drain that has been planned: what other drains have spent is theirs
// to settle with the eviction API.
func (b *budgets) checkAlone(pods []*cluster.Pod) (bool, *why.Reason) {
	return newBudgets(b.view).check(pods)
}
