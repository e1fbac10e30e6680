package nodetemplate

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

// Template predicts the node that the next instance registers.
func (m Model) Template(name string, predictLabels bool, warn func(string)) (cloud.Template, cloud.Overrides) {
	tagged := parseTags(m.Tags, lo.FromPtr(m.SKU).GPUs, warn)
	tagged.labels, tagged.taints = lo.CoalesceMapOrEmpty(m.FlagLabels, tagged.labels), lo.CoalesceSliceOrEmpty(m.FlagTaints, tagged.taints)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: strings.ToLower(strings.NewReplacer("/", "-", "_", "-").Replace(name)) + "-template"},
		Spec:       corev1.NodeSpec{Taints: m.nodeTaints(tagged.taints, warn)},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	node.Status.Capacity, node.Status.Allocatable = m.resources(tagged.resources, m.accelerators(tagged, warn))

	t := cloud.Template{Declared: slices.Sorted(maps.Keys(tagged.resources)), LocalStorage: tagged.localStorage, Devices: tagged.devices, AllTaints: m.Pool != nil}
	if node.Status.Capacity.Cpu().IsZero() || node.Status.Capacity.Memory().IsZero() {
		t.SizeErr = arm.Errorf(cloud.NotFound, "the CPU and memory of size %q are unknown: it is in neither Azure's SKU list nor --azure-sku-file, and no resource tags give them", strings.Join(m.Sizes(), " or "))
	}
	if m.SKU != nil {
		t.MaxDataDisks, t.GPUs = m.SKU.MaxDataDisks, m.SKU.GPUs
		if !m.OSDiskOnNVMe {
			t.NVMeBytes = int64(m.SKU.NVMeMiB) << 20
		}
	}
	if largest := m; m.Largest != nil {
		largest.SKU = m.Largest
		t.Largest = lo.Assign(largest.capacity(), largest.accelerators(tagged, warn))
	}
	m.warnOfPitfalls(warn)
	var zones []string
	zones, t.Unavailable = m.usableZones()
	for _, zone := range zones {
		inZone := node.DeepCopy()
		inZone.Labels = m.nodeLabels(zone, tagged.labels, predictLabels)
		// Label tags may pin the zone, which leaves nothing to choose between.
		if !slices.ContainsFunc(t.Nodes, func(other *corev1.Node) bool { return maps.Equal(other.Labels, inZone.Labels) }) {
			t.Nodes = append(t.Nodes, inZone)
		}
	}
	return t, tagged.overrides
}

func (m Model) warnOfPitfalls(warn func(string)) {
	if m.Spot && lo.FromPtr(m.SKU).NoSpot {
		warn("Azure does not offer size " + m.VMSize + " as Spot VMs, so each scale-up will fail: choose another size")
	}
	if m.Overprovision {
		warn("overprovision is on, so a spare VM may join the cluster and then vanish with its pods: turn it off with `az vmss update --set overprovision=false`")
	}
}

// usableZones returns where Azure may put an instance; "" is outside zones. If there is no such
// place, it says why and returns the configured ones.
func (m Model) usableZones() ([]string, *cloud.Error) {
	zones, size := m.Zones, lo.FromPtr(m.SKU)
	usable := slices.DeleteFunc(slices.Clone(zones), func(zone string) bool { return !size.OffersZone(zone) })
	if len(zones) == 0 {
		zones, usable = []string{""}, []string{""}
	}
	var refusal *cloud.Error
	switch {
	case size.Restricted != "":
		refusal = arm.Errorf(cloud.NoCapacity, "size %s is closed to this subscription in %s (%s)", m.VMSize, m.Location, size.Restricted)
	case len(usable) == 0:
		refusal = arm.Errorf(cloud.NoCapacity, "size %s is not offered to this subscription in zone %s of %s", m.VMSize, strings.Join(zones, ", "), m.Location)
	default:
		return usable, nil
	}
	refusal.Code = "SkuNotAvailable"
	return zones, refusal
}

func (m Model) nodeTaints(tagged []corev1.Taint, warn func(string)) []corev1.Taint {
	var taints []corev1.Taint
	add := func(taint corev1.Taint) {
		taints = append(slices.DeleteFunc(taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) }), taint)
	}
	if m.AKS && m.Spot {
		add(corev1.Taint{Key: spotLabel, Value: "spot", Effect: corev1.TaintEffectNoSchedule})
	}
	for _, text := range lo.FromPtr(m.Pool).Taints {
		if taint, err := ParseTaint(text); err == nil {
			add(taint)
		} else {
			warn("a taint of the agent pool is skipped: " + err.Error())
		}
	}
	for _, taint := range tagged {
		add(taint)
	}
	return taints
}
