package armsim

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// kubelet is the configuration that a node group's machines boot with.
type kubelet struct {
	aksPool  string
	system   bool
	windows  bool
	maxPods  int
	osDiskGB int
	labels   map[string]string
	taints   []string
	tags     map[string]string
	// pool is the rest of an AKS agent pool's properties.
	pool agentPool
	// osDiskOn is where an ephemeral OS disk lives, or "" for a managed one.
	osDiskOn string
}

const templateTag = "k8s.io_cluster-autoscaler_node-template_"

// describe fills in what the machine's kubelet would register.
func (s *Sim) describe(m *Machine, g *nodeGroup, sku SKU) {
	k := g.kubelet
	m.Group, m.Size, m.Tags = g.id, sku.Name, k.tags
	m.CPU, m.MemoryBytes = cmp.Or(sku.VCPUsAvailable, sku.VCPUs), int64(sku.MemoryGiB*(1<<30))
	m.GPUs, m.Arch = sku.GPUs, choose(sku.Arm64, "arm64", "amd64")
	m.MaxDataDisks, m.NVMeBytes, m.MaxPods = sku.MaxDataDisks, int64(sku.NVMeMiB)<<20, cmp.Or(k.maxPods, 110)

	m.Labels = map[string]string{
		corev1.LabelHostname:               m.Hostname,
		corev1.LabelArchStable:             m.Arch,
		corev1.LabelOSStable:               choose(k.windows, "windows", "linux"),
		corev1.LabelInstanceTypeStable:     sku.Name,
		corev1.LabelTopologyRegion:         s.opts.Location,
		corev1.LabelTopologyZone:           cmp.Or(m.Zone, "0"),
		"topology.disk.csi.azure.com/zone": m.Zone,
	}
	m.Capacity = corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewQuantity(int64(m.CPU), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(guestMemory(m.MemoryBytes), resource.BinarySI),
		corev1.ResourcePods:             *resource.NewQuantity(int64(m.MaxPods), resource.DecimalSI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(int64(k.osDiskGB)<<30, resource.BinarySI),
	}
	if m.GPUs > 0 {
		m.Capacity["nvidia.com/gpu"] = *resource.NewQuantity(int64(m.GPUs), resource.DecimalSI)
		m.Labels["kubernetes.azure.com/accelerator"], m.Labels["accelerator"] = "nvidia", "nvidia"
	}
	m.Allocatable = maps.Clone(m.Capacity)
	maps.Copy(m.Labels, k.labels)
	for _, taint := range k.taints {
		m.addTaint(taint)
	}
	if k.aksPool != "" {
		s.joinAKS(m, g, sku)
	}
	m.applyTags()
}

// guestMemory is what the kernel leaves of a size's nominal memory. It interpolates between the
// capacities that real nodes of 8, 16, 32 and 112 GiB have reported.
func guestMemory(nominal int64) int64 {
	seen := [][2]int64{{8 << 20, 8130044}, {16 << 20, 16374260}, {32 << 20, 32863116}, {112 << 20, 115397144}}
	for len(seen) > 2 && nominal>>10 > seen[1][0] {
		seen = seen[1:]
	}
	low, high := seen[0], seen[1]
	return (low[1] + (nominal>>10-low[0])*(high[1]-low[1])/(high[0]-low[0])) << 10
}

// applyTags makes the machine keep the promises of its node-template tags.
func (m *Machine) applyTags() {
	decode := strings.NewReplacer("_", "/", "~2", "_")
	for _, name := range sortedKeys(m.Tags) {
		value := m.Tags[name]
		if key, ok := strings.CutPrefix(name, templateTag+"label_"); ok {
			m.Labels[decode.Replace(key)] = value
		} else if key, ok := strings.CutPrefix(name, templateTag+"taint_"); ok {
			m.addTaint(decode.Replace(key) + "=" + value)
		} else if key, ok := strings.CutPrefix(name, templateTag+"resources_"); ok && !strings.HasPrefix(key, "capacity.") {
			if quantity, err := resource.ParseQuantity(value); err == nil {
				name := corev1.ResourceName(strings.NewReplacer("_", "/", "~2", "/").Replace(key))
				m.Capacity[name], m.Allocatable[name] = quantity, quantity
				if memory := m.Allocatable.Memory(); strings.HasPrefix(key, "hugepages-") {
					memory.Sub(quantity)
					m.Allocatable[corev1.ResourceMemory] = *memory
				}
			}
		}
	}
	m.MaxPods = int(m.Capacity.Pods().Value())
}

func (m *Machine) addTaint(text string) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
	if slices.Contains([]string{"NoSchedule", "NoExecute", "PreferNoSchedule"}, effect) && !slices.Contains(m.Taints, taint) {
		m.Taints = append(m.Taints, taint)
	}
}
