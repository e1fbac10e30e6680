package scaleup

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/localstorage"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
)

// poolLabels make two node groups alike by themselves: they are parts of one AKS pool.
var poolLabels = []string{"kubernetes.azure.com/agentpool", "agentpool"}

// incidentalLabels differ between groups that are otherwise the same.
var incidentalLabels = slices.Concat(poolLabels, localstorage.NodeLabels, []string{
	corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion,
	"topology.disk.csi.azure.com/zone", "beta.kubernetes.io/fluentd-ds-ready", "kops.k8s.io/instancegroup",
	"poolName", "creationSource", "resourceNameSuffix", "aksEngineVersion",
	"kubernetes.azure.com/node-image-version", "kubernetes.azure.com/consolidated-additional-properties", wellknown.TemplateNodeLabel,
})

// similarTo returns the node group, and the similar ones that can take all the pods that it can.
func (s *solver) similarTo(chosen *nodeGroup) []*nodeGroup {
	similar := []*nodeGroup{chosen}
	if !s.policy.Balance {
		return similar
	}
	for _, g := range s.nodeGroups {
		if g == chosen || s.headroom(g) == 0 || slices.ContainsFunc(chosen.equivalenceGroups, func(eq *equivalenceGroup) bool { return !eq.done() && eq.unsuited[g] != nil }) {
			continue
		}
		difference := s.difference(chosen, g)
		if difference == "" && s.expanders.UsesPrice() && g.price() != chosen.price() {
			difference = "their price"
		}
		if difference == "" {
			similar = append(similar, g)
		} else {
			s.proposal.Dissimilar = append(s.proposal.Dissimilar, fmt.Sprintf("%s and %s differ in %s", chosen.ID, g.ID, difference))
		}
	}
	return similar
}

// difference names the first thing in which two node groups are not alike, or returns "".
func (s *solver) difference(g, other *nodeGroup) string {
	policy := s.policy
	x, y := g.Zones[0].Template, other.Zones[0].Template
	// Live nodes have labels and reservations that no configuration predicts, so an empty group
	// can only be compared with another's configuration.
	likeWithLike := g.Template.Learned == other.Template.Learned
	if g.LocalStorage.String() != other.LocalStorage.String() {
		return "local storage"
	}
	if !maps.Equal(g.Template.Devices.Summaries(), other.Template.Devices.Summaries()) {
		return "their devices"
	}
	if len(policy.BalancingLabels) > 0 {
		for _, key := range policy.BalancingLabels {
			if !shareLabel(x, y, key) {
				return "the label " + key
			}
		}
		return ""
	}
	if slices.ContainsFunc(poolLabels, func(key string) bool { return x.Labels[key] != "" && x.Labels[key] == y.Labels[key] }) {
		return ""
	}
	if !likeWithLike {
		x, y = g.Template.Declared, other.Template.Declared
	}
	for _, name := range slices.Sorted(maps.Keys(lo.Assign(x.Status.Capacity, y.Status.Capacity))) {
		tolerance := 0.0
		if name == corev1.ResourceMemory {
			tolerance = policy.MemoryRatio
		}
		allocatableX, allocatableY := amount(x.Status.Allocatable, name), amount(y.Status.Allocatable, name)
		switch {
		case !near(amount(x.Status.Capacity, name), amount(y.Status.Capacity, name), tolerance):
			return "the capacity of " + string(name)
		case !near(allocatableX, allocatableY, policy.MaxAllocatableRatio):
			return "allocatable " + string(name)
		case likeWithLike && !near(allocatableX-overhead(g.Zones[0], name), allocatableY-overhead(other.Zones[0], name), policy.MaxFreeRatio):
			return string(name) + " left by DaemonSets"
		}
	}
	for _, key := range slices.Sorted(maps.Keys(lo.Assign(x.Labels, y.Labels))) {
		if !shareLabel(x, y, key) && !slices.Contains(incidentalLabels, key) && !slices.Contains(policy.BalancingIgnored, key) {
			return "the label " + key
		}
	}
	return ""
}

func shareLabel(x, y *corev1.Node, key string) bool {
	return lo.HasKey(x.Labels, key) && lo.HasKey(y.Labels, key) && x.Labels[key] == y.Labels[key]
}

func overhead(zone *placement.Zone, name corev1.ResourceName) float64 {
	return lo.SumBy(zone.DaemonSetPods, func(pod *fit.Pod) float64 { return amount(pod.Source.Shape.Requests, name) })
}

func amount(list corev1.ResourceList, name corev1.ResourceName) float64 {
	return list.Name(name, "").AsApproximateFloat64()
}

func near(x, y, ratio float64) bool { return math.Abs(x-y) <= ratio*max(x, y) }
