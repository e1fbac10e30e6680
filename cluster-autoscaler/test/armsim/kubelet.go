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
}

const templateTag = "k8s.io_cluster-autoscaler_node-template_"

// describe fills in what the machine's kubelet would register.
func (s *Sim) describe(m *Machine, g *nodeGroup) {
	k, sku := g.kubelet, g.sku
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
		corev1.ResourceMemory:           *resource.NewQuantity(m.MemoryBytes, resource.BinarySI),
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
		m.joinAKS(g)
	}
	m.applyTags()
}

func (m *Machine) joinAKS(g *nodeGroup) {
	m.Labels["agentpool"], m.Labels["kubernetes.azure.com/agentpool"] = g.kubelet.aksPool, g.kubelet.aksPool
	m.Labels["kubernetes.azure.com/mode"] = choose(g.kubelet.system, "system", "user")
	m.Labels["kubernetes.azure.com/priority"] = choose(g.spot, "spot", "regular")
	if g.spot {
		m.Labels["kubernetes.azure.com/scalesetpriority"] = "spot"
		m.addTaint("kubernetes.azure.com/scalesetpriority=spot:NoSchedule")
	}
	milli := int64(60)
	for core := 2; core <= m.CPU; core++ {
		milli += map[int]int64{2: 30, 3: 10, 4: 10}[core] + 10
	}
	memory := min(int64(20*m.MaxPods+50)<<20, m.MemoryBytes/4) + 100<<20
	if g.kubelet.windows {
		memory += 2 << 30
	}
	m.Allocatable[corev1.ResourceCPU] = *resource.NewMilliQuantity(int64(m.CPU)*1000-milli, resource.DecimalSI)
	m.Allocatable[corev1.ResourceMemory] = *resource.NewQuantity(m.MemoryBytes-memory, resource.BinarySI)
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
