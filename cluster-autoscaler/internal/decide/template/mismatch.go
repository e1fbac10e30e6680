package template

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// unpredictableLabels are not worth reporting: they are the node's own, or deprecated, or opaque.
var unpredictableLabels = []string{
	corev1.LabelHostname, wellknown.TemplateNodeLabel, computeDomainLabel, wellknown.AKSPrefix + "consolidated-additional-properties",
	"beta.kubernetes.io/arch", "beta.kubernetes.io/os", corev1.LabelInstanceType, corev1.LabelFailureDomainBetaRegion, corev1.LabelFailureDomainBetaZone,
}

// resourceMargin is how much less than a node has may be predicted for it. Any more than it has is reported.
const resourceMargin = 0.1

// mismatches compares a node with what would be predicted for its node group if that were empty.
func (b *Builder) mismatches(group *cloud.NodeGroup, node *corev1.Node) (found []plan.TemplateDifference) {
	declared, mixed := inZone(group.Template.Nodes, cluster.ZoneOf(node)), group.Template.Largest != nil
	compare := func(kind string, predicted, actual map[string]string, ignore func(name string) bool) {
		start := len(found)
		for _, name := range lo.UniqKeys(predicted, actual) {
			d := plan.TemplateDifference{Node: node.Name, Kind: kind, Name: name, Predicted: lo.ValueOr(predicted, name, plan.Absent), Actual: lo.ValueOr(actual, name, plan.Absent)}
			if d.Predicted != d.Actual && !ignore(name) {
				found = append(found, d)
			}
		}
		slices.SortFunc(found[start:], func(x, y plan.TemplateDifference) int { return strings.Compare(x.Name, y.Name) })
	}

	editedLabels, editedTaints := cluster.ManualEdits(node)
	compare("label", b.predictedLabels(declared), node.Labels, func(key string) bool {
		// Outside zones, the zone label holds a fault domain.
		faultDomain := key == corev1.LabelTopologyZone && declared.Labels[key] == "0"
		return faultDomain || node.Labels[key] == node.Name || slices.Contains(unpredictableLabels, key) || slices.Contains(editedLabels, key) ||
			mixed && slices.Contains(sizeLabels, key)
	})
	taintsOf := func(n *corev1.Node) map[string]string {
		return lo.SliceToMap(b.permanentTaints(n.Spec.Taints), func(t corev1.Taint) (string, string) { return t.Key, t.Value + ":" + string(t.Effect) })
	}
	compare("taint", taintsOf(declared), taintsOf(node), func(key string) bool { return editedTaints || repairTaints.MatchString(key) })
	compare("resource", amountsOf(declared), amountsOf(node), func(name string) bool {
		predicted, actual := declared.Status.Allocatable[corev1.ResourceName(name)], node.Status.Allocatable[corev1.ResourceName(name)]
		if cluster.IsGPU(corev1.ResourceName(name)) && actual.IsZero() && group.Template.DeclaresGPUDevices() {
			return true
		}
		return predicted.Cmp(actual) <= 0 && (mixed || predicted.AsApproximateFloat64() >= (1-resourceMargin)*actual.AsApproximateFloat64())
	})
	return found
}

func amountsOf(node *corev1.Node) map[string]string {
	return lo.MapEntries(node.Status.Allocatable, func(name corev1.ResourceName, amount resource.Quantity) (string, string) {
		return string(name), amount.String()
	})
}
