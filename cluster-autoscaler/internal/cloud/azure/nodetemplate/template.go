package nodetemplate

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

const (
	aksPrefix     = "kubernetes.azure.com/"
	diskZoneLabel = "topology.disk.csi.azure.com/zone"
	spotLabel     = aksPrefix + "scalesetpriority"

	nvidiaGPU  corev1.ResourceName = "nvidia.com/gpu"
	amdGPU     corev1.ResourceName = "amd.com/gpu"
	xilinxFPGA corev1.ResourceName = "xilinx.com/fpga-xilinx_u250_gen3x16_xdma_shell_2_1-0"

	defaultMaxPods = 110
)

// The SKU list counts every accelerator as a GPU and names no vendor.
var amdSizes = regexp.MustCompile(`(?i)^Standard_(NV\d+as_v4|NG\d|.*_(V620|V710|MI\d+X?)_)`)

func acceleratorOf(size string) corev1.ResourceName {
	switch {
	case arm.HasPrefixFold(size, "Standard_NP"):
		return xilinxFPGA
	case amdSizes.MatchString(size):
		return amdGPU
	}
	return nvidiaGPU
}

// Template predicts the node that the next instance registers.
func (m Model) Template(name string, predictLabels bool, warn func(string)) (cloud.Template, cloud.Overrides) {
	tagged := parseTags(m.Tags, warn)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: strings.ToLower(strings.NewReplacer("/", "-", "_", "-").Replace(name)) + "-template"},
		Spec:       corev1.NodeSpec{Taints: m.nodeTaints(tagged.taints, warn)},
		Status: corev1.NodeStatus{
			Capacity:   m.capacity(),
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	node.Status.Allocatable = m.allocatable(node.Status.Capacity)
	maps.Copy(node.Status.Capacity, tagged.resources)
	maps.Copy(node.Status.Allocatable, tagged.resources)

	t := cloud.Template{Declared: slices.Sorted(maps.Keys(tagged.resources)), LocalStorage: tagged.localStorage}
	if node.Status.Capacity.Cpu().IsZero() || node.Status.Capacity.Memory().IsZero() {
		t.SizeErr = arm.Errorf(cloud.NotFound, "the CPU and memory of size %q are unknown: it is in neither Azure's SKU list nor --azure-sku-file, and no resource tags give them", m.VMSize)
	}
	if m.SKU != nil {
		t.MaxDataDisks = m.SKU.MaxDataDisks
		if !m.OSDiskOnNVMe {
			t.NVMeBytes = int64(m.SKU.NVMeMiB) << 20
		}
	}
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

func (m Model) capacity() corev1.ResourceList {
	capacity := corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(cmp.Or(m.MaxPods, defaultMaxPods)), resource.DecimalSI)}
	if m.OSDiskGB > 0 {
		capacity[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(int64(m.OSDiskGB)<<30, resource.BinarySI)
	}
	if m.SKU == nil {
		return capacity
	}
	capacity[corev1.ResourceCPU] = *resource.NewQuantity(int64(cmp.Or(m.VCPUs, m.SKU.VCPUs)), resource.DecimalSI)
	capacity[corev1.ResourceMemory] = *resource.NewQuantity(int64(m.SKU.MemoryGiB*1024)<<20, resource.BinarySI)
	if m.SKU.GPUs > 0 {
		capacity[acceleratorOf(m.VMSize)] = *resource.NewQuantity(int64(m.SKU.GPUs), resource.DecimalSI)
	}
	return capacity
}

// allocatable takes off what AKS 1.29 and later reserve. Other kubelets' reservations are unknown.
func (m Model) allocatable(capacity corev1.ResourceList) corev1.ResourceList {
	allocatable := maps.Clone(capacity)
	if !m.AKS || m.SKU == nil {
		return allocatable
	}
	cores, memory := capacity.Cpu().Value(), capacity.Memory().Value()
	reservedCPU := 20 + 40*min(cores, 2) + 20*max(min(cores, 4)-2, 0) + 10*max(cores-4, 0)
	const evictionThreshold = 100 << 20
	reservedMemory := min((20*capacity.Pods().Value()+50)<<20, memory/4) + evictionThreshold
	if m.Windows {
		reservedMemory += 2 << 30
	}
	allocatable[corev1.ResourceCPU] = *resource.NewMilliQuantity(cores*1000-reservedCPU, resource.DecimalSI)
	allocatable[corev1.ResourceMemory] = *resource.NewQuantity(max(memory-reservedMemory, 0), resource.BinarySI)
	return allocatable
}

func (m Model) nodeTaints(tagged []corev1.Taint, warn func(string)) []corev1.Taint {
	var taints []corev1.Taint
	add := func(taint corev1.Taint) {
		taints = append(slices.DeleteFunc(taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) }), taint)
	}
	if m.AKS && m.Spot {
		add(corev1.Taint{Key: spotLabel, Value: "spot", Effect: corev1.TaintEffectNoSchedule})
	}
	for _, text := range m.Pool.Taints {
		if taint, err := parseTaint(text); err == nil {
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

func (m Model) nodeLabels(zone string, tagged map[string]string, predict bool) map[string]string {
	labels := map[string]string{wellknown.TemplateNodeLabel: "true"}
	set := func(text string, keys ...string) {
		for _, key := range keys {
			if text != "" {
				labels[key] = text
			}
		}
	}
	// Upstream takes a scale set's plain tags for labels, and some clusters rely on that.
	for name, text := range m.Tags {
		bookkeeping := strings.EqualFold(name, "min") || strings.EqualFold(name, "max") || arm.HasPrefixFold(name, "aks-managed-") || arm.HasPrefixFold(name, cloud.TemplateTagPrefix)
		if m.Kind != cloud.VMsPool && !bookkeeping && isLabel(name, text) {
			labels[name] = text
		}
	}
	set(cmp.Or(lo.FromPtr(m.SKU).Architecture, "amd64"), corev1.LabelArchStable, "beta.kubernetes.io/arch")
	set(lo.Ternary(m.Windows, "windows", "linux"), corev1.LabelOSStable, "beta.kubernetes.io/os")
	set(m.VMSize, corev1.LabelInstanceTypeStable, corev1.LabelInstanceType)
	set(m.Location, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion)
	labels[diskZoneLabel] = arm.ZoneLabel(m.Location, zone)
	// Outside zones, the cloud controller writes the fault domain.
	set(cmp.Or(labels[diskZoneLabel], "0"), corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone)

	if predict || m.Kind == cloud.VMsPool {
		set(m.PoolName, aksPrefix+"agentpool", "agentpool")
	}
	if predict {
		set(lo.Ternary(m.EphemeralDisk, "ephemeral", "managed"), aksPrefix+"storageprofile", "storageprofile")
		set(m.StorageTier, aksPrefix+"storagetier", "storagetier")
		set(lo.Ternary(lo.FromPtr(m.SKU).GPUs > 0 && acceleratorOf(m.VMSize) == nvidiaGPU, "nvidia", ""), wellknown.GPULabel, "accelerator")
	}
	if predict && m.AKS {
		set(lo.Ternary(m.Spot, "spot", "regular"), aksPrefix+"priority")
		set(lo.Ternary(m.Spot, "spot", ""), spotLabel)
		set(m.Pool.Mode, aksPrefix+"mode")
		set(m.Pool.OSSKU, aksPrefix+"os-sku")
		set(lo.Ternary(m.Pool.FIPS, "true", ""), aksPrefix+"fips_enabled")
	}
	maps.Copy(labels, m.Pool.Labels)
	maps.Copy(labels, tagged)
	return labels
}
