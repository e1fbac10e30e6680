package fit

import (
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"
)

// spreadConstraint is one of a pod's own or of the profile's, with the selector that the scheduler would use.
type spreadConstraint struct {
	*corev1.TopologySpreadConstraint
	selector labels.Selector
}

func ownSpreadConstraints(pod *corev1.Pod) (constraints []spreadConstraint, valid bool) {
	for i := range pod.Spec.TopologySpreadConstraints {
		constraint := &pod.Spec.TopologySpreadConstraints[i]
		if constraint.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(constraint.LabelSelector)
		if err != nil {
			return nil, false
		}
		same, _ := labels.SelectorFromValidatedSet(lo.PickByKeys(pod.Labels, constraint.MatchLabelKeys)).Requirements()
		constraints = append(constraints, spreadConstraint{constraint, selector.Add(same...)})
	}
	return constraints, true
}

// spreadRule is a spread constraint of one equivalence class.
type spreadRule struct {
	*podCounts
	maxSkew, minDomains int
	selectsItself       bool
}

// limit returns the number of pods at which a domain takes no more of the class.
func (r *spreadRule) limit() int {
	limit := r.maxSkew + lo.Ternary(r.selectsItself, 0, 1)
	if domains := r.eligible.count(); domains >= r.minDomains {
		limit += r.fewest(domains)
	}
	return limit
}

func (s *Snapshot) spreadRulesOf(pod *Pod) []spreadRule {
	if !s.scheduler.has(names.PodTopologySpread) {
		return nil
	}
	return lo.Map(pod.Class.spread, func(constraint spreadConstraint, _ int) spreadRule { return s.spreadRuleOf(pod, constraint) })
}

func (s *Snapshot) spreadRuleOf(pod *Pod, constraint spreadConstraint) spreadRule {
	namespace := pod.object.Namespace
	// The plugin counts no pod for an empty selector.
	selector := lo.Ternary(constraint.selector.Empty(), labels.Nothing(), constraint.selector)
	key := countsKey{constraint.TopologyKey, namespace + " " + selector.String(), s.spreadDomainsOf(pod, constraint)}
	return spreadRule{
		podCounts: s.countsOf(key, namespace, selector, func(g *selectorGroup) bool {
			return !g.terminating && g.namespace == namespace && selector.Matches(g.labels)
		}),
		maxSkew: int(constraint.MaxSkew), minDomains: int(max(ptr.Deref(constraint.MinDomains, 1), 1)), selectsItself: constraint.selector.Matches(labels.Set(pod.object.Labels)),
	}
}

// spreadDomains are the domains of a spread constraint. Workloads that agree on which nodes are eligible share them.
type spreadDomains struct {
	snapshot *Snapshot
	key      string
	// keys are those of all the pod's constraints, which a node must have.
	keys         []string
	affinity     nodeaffinity.RequiredNodeAffinity
	honorsTaints bool
	tolerations  []corev1.Toleration
	// nodes counts the eligible ones by domain, after so many of the snapshot's node changes.
	nodes   map[string]int
	changes int
}

func (s *Snapshot) spreadDomainsOf(pod *Pod, target spreadConstraint) *spreadDomains {
	d := &spreadDomains{snapshot: s, key: target.TopologyKey, honorsTaints: ptr.Deref(target.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor}
	d.keys = lo.Map(pod.Class.spread, func(c spreadConstraint, _ int) string { return c.TopologyKey })
	var eligibility corev1.PodSpec
	if d.honorsTaints {
		d.tolerations, eligibility.Tolerations = pod.object.Spec.Tolerations, pod.object.Spec.Tolerations
	}
	if ptr.Deref(target.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		eligibility.NodeSelector = pod.object.Spec.NodeSelector
		eligibility.Affinity = &corev1.Affinity{NodeAffinity: lo.FromPtr(pod.object.Spec.Affinity).NodeAffinity}
	}
	// Generated encoders cannot fail, and sort maps.
	encoded, _ := eligibility.Marshal()
	name := fmt.Sprintln(d.key, d.keys, d.honorsTaints, string(encoded))
	if s.spreadDomains[name] == nil {
		d.affinity, d.nodes, d.changes = nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: eligibility}), map[string]int{}, len(s.nodeChanges)
		for block, positions := range s.indexOf(&s.existing).mayMatch(ownNodeSelectors(&eligibility)) {
			for i := range positionsIn(block, positions) {
				d.add(s.ordered[i].Object, 1)
			}
		}
		for _, node := range s.ordered[len(s.existing.nodes):] {
			d.add(node.Object, 1)
		}
		s.spreadDomains[name] = d
	}
	return s.spreadDomains[name]
}

func (d *spreadDomains) includes(node *corev1.Node) bool {
	matches, _ := d.affinity.Match(node)
	return matches && lo.EveryBy(d.keys, func(key string) bool { return lo.HasKey(node.Labels, key) }) && (!d.honorsTaints || Tolerates(d.tolerations, node.Spec.Taints))
}

func (d *spreadDomains) add(node *corev1.Node, nodes int) {
	if node == nil || !d.includes(node) {
		return
	}
	domain := node.Labels[d.key]
	if d.nodes[domain] += nodes; d.nodes[domain] == 0 {
		delete(d.nodes, domain)
	}
}

// count catches up with the snapshot only now, since most simulated nodes are gone again before anyone asks.
func (d *spreadDomains) count() int {
	for _, change := range d.snapshot.nodeChanges[d.changes:] {
		d.add(change.before, -1)
		d.add(change.after, 1)
	}
	d.changes = len(d.snapshot.nodeChanges)
	return len(d.nodes)
}

// rollBack forgets all but the first so many node changes.
func (d *spreadDomains) rollBack(changes int) {
	for ; d.changes > changes; d.changes-- {
		change := d.snapshot.nodeChanges[d.changes-1]
		d.add(change.after, -1)
		d.add(change.before, 1)
	}
}

// Tolerates reports whether none of the taints keeps such a pod from being scheduled.
func Tolerates(tolerations []corev1.Toleration, taints []corev1.Taint) bool {
	_, untolerated := schedulinghelper.FindMatchingUntoleratedTaint(klog.Logger{}, taints, tolerations,
		func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, false)
	return !untolerated
}
