package template

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Differences returns the ways in which the node differs from its node group's configuration that matter to the
// pod.
func (t *Template) Differences(node *corev1.Node, pod *cluster.Pod) (found []checkpoint.Difference) {
	declared := inZone(t.group.Template.Nodes, cluster.ZoneOf(node))
	for _, name := range slices.Sorted(maps.Keys(pod.Shape.Requests)) {
		requested, has, configured := pod.Shape.Requests[name], node.Status.Allocatable[name], declared.Status.Allocatable[name]
		if has.Cmp(requested) < 0 && has.Cmp(configured) < 0 {
			found = append(found, checkpoint.Difference{Resource: name, Amount: has})
		}
	}
	for _, taint := range t.builder.permanentTaints(node.Spec.Taints) {
		if !fit.Tolerates(pod.Spec.Tolerations, []corev1.Taint{taint}) && !hasTaint(declared, &taint) {
			found = append(found, checkpoint.Difference{Taint: &taint})
		}
	}
	for _, key := range selectedLabels(pod) {
		ownValue := key == corev1.LabelHostname || slices.Contains(localstorage.NodeLabels, key)
		if !ownValue && node.Labels[key] != declared.Labels[key] {
			found = append(found, checkpoint.Difference{Label: key, Value: node.Labels[key]})
		}
	}
	return found
}

func hasTaint(node *corev1.Node, taint *corev1.Taint) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(taint) })
}

// selectedLabels returns the keys of the node labels that the pod's selector and affinity read.
func selectedLabels(pod *cluster.Pod) []string {
	keys := slices.Collect(maps.Keys(pod.Spec.NodeSelector))
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
			for _, expression := range term.MatchExpressions {
				keys = append(keys, expression.Key)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Describe says what the configuration declares, and what the node has instead.
func (t *Template) Describe(d checkpoint.Difference, node *corev1.Node) string {
	declared := inZone(t.group.Template.Nodes, cluster.ZoneOf(node))
	switch {
	case d.Taint != nil:
		return fmt.Sprintf("it has the taint %s, which the group does not declare", d.Taint.ToString())
	case d.Label != "" && d.Value == "":
		return fmt.Sprintf("it lacks the label %s=%s, which the group declares", d.Label, declared.Labels[d.Label])
	case d.Label != "":
		return fmt.Sprintf("its label %s is %q, and the group declares %q", d.Label, d.Value, declared.Labels[d.Label])
	}
	source, configured := "the VM size", declared.Status.Allocatable[d.Resource]
	if slices.Contains(t.group.Template.Declared, d.Resource) {
		source = "the tag " + cloud.ResourceTag(d.Resource)
	}
	return fmt.Sprintf("it has %s %s, and %s promises %s", &d.Amount, d.Resource, source, &configured)
}

// ShownBy reports whether the node differs in this way too.
func ShownBy(d checkpoint.Difference, node *corev1.Node) bool {
	switch {
	case d.Taint != nil:
		return hasTaint(node, d.Taint)
	case d.Label != "":
		return node.Labels[d.Label] == d.Value
	}
	return d.Amount.Cmp(node.Status.Allocatable[d.Resource]) >= 0
}

func applyDifference(d checkpoint.Difference, node *corev1.Node) {
	switch {
	case ShownBy(d, node):
	case d.Taint != nil:
		node.Spec.Taints = append(node.Spec.Taints, *d.Taint)
	case d.Label != "" && d.Value == "":
		delete(node.Labels, d.Label)
	case d.Label != "":
		node.Labels[d.Label] = d.Value
	default:
		node.Status.Allocatable = maps.Clone(node.Status.Allocatable)
		node.Status.Allocatable[d.Resource] = d.Amount
	}
}

func (b *Builder) dropExpiredCorrections(nodes []Node, saved *checkpoint.Template) {
	saved.Corrections = slices.DeleteFunc(saved.Corrections, func(c checkpoint.Correction) bool {
		return b.Clock.Passed(c.Until) || slices.ContainsFunc(nodes, func(n Node) bool {
			return n.Working && n.CreationTimestamp.After(c.After) && !ShownBy(c.Difference, n.Node) && (c.Resource != "" || b.Settled(n.Node))
		})
	})
}
