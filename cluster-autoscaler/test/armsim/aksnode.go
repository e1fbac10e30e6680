package armsim

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// agentPool is the properties of an agent pool that shape its nodes.
type agentPool struct {
	Type, OSSKU, OSDiskType, OrchestratorVersion, NodeImageVersion string
	WorkloadRuntime, KubeletDiskType, GPUInstanceProfile           string
	EnableFIPS                                                     bool
	LocalDNSProfile                                                struct{ State string }
}

func (p agentPool) minor() int {
	var minor int
	_, _ = fmt.Sscanf(p.OrchestratorVersion, "1.%d", &minor)
	return minor
}

// KubeletIdentity is the client ID of the identity that the kubelets of AKS use.
const KubeletIdentity = "33333333-3333-3333-3333-333333333333"

// joinAKS makes the machine a node as AKS's images set it up.
func (s *Sim) joinAKS(m *Machine, g *nodeGroup, sku SKU) {
	k := g.kubelet
	for name, value := range s.aksLabels(g, sku) {
		if value != "" {
			m.Labels["kubernetes.azure.com/"+name] = value
			// These are older than the prefix, and are still set without it too.
			if name == "agentpool" || strings.HasPrefix(name, "storage") {
				m.Labels[name] = value
			}
		}
	}
	if k.windows {
		m.Labels[corev1.LabelWindowsBuild] = map[string]string{"Windows2019": "10.0.17763", "Windows2022": "10.0.20348", "Windows2025": "10.0.26100"}[k.pool.OSSKU]
	}
	if g.spot {
		m.addTaint("kubernetes.azure.com/scalesetpriority=spot:NoSchedule")
	}

	milli := int64(60)
	for core := 2; core <= m.CPU; core++ {
		milli += map[int]int64{2: 30, 3: 10, 4: 10}[core] + 10
	}
	m.Allocatable[corev1.ResourceCPU] = *resource.NewMilliQuantity(int64(m.CPU)*1000-milli, resource.DecimalSI)
	m.Allocatable[corev1.ResourceMemory] = *resource.NewQuantity(m.Capacity.Memory().Value()-k.reservedMiB(m)<<20, resource.BinarySI)
	if !k.windows {
		m.mountKubeletDisk(k, sku)
	}
	if perCard := map[string]int{"MIG1g": 7, "MIG2g": 3, "MIG3g": 2}[k.pool.GPUInstanceProfile]; perCard > 0 {
		m.Capacity["nvidia.com/gpu"] = *resource.NewQuantity(int64(perCard*m.GPUs), resource.DecimalSI)
		m.Allocatable["nvidia.com/gpu"] = m.Capacity["nvidia.com/gpu"]
	}
}

func (s *Sim) aksLabels(g *nodeGroup, sku SKU) map[string]string {
	k, pool := g.kubelet, g.kubelet.pool
	family, effective := pool.OSSKU, pool.OSSKU
	switch pool.OSSKU {
	case "Ubuntu":
		effective = choose(pool.minor() < 35, "Ubuntu2204", "Ubuntu2404")
	case "AzureLinux":
		effective = choose(pool.minor() < 32, "AzureLinux2", "AzureLinux3")
	case "Ubuntu2204", "Ubuntu2404":
		family = "Ubuntu"
	case "AzureLinux3":
		family = "AzureLinux"
	}
	managed := k.osDiskOn == "" && pool.OSDiskType != "Ephemeral"
	return map[string]string{
		"agentpool": k.aksPool, "cluster": s.opts.ResourceGroup, "role": "agent", "nodepool-type": pool.Type,
		"mode": choose(k.system, "system", "user"), "priority": choose(g.spot, "spot", "regular"), "scalesetpriority": choose(g.spot, "spot", ""),
		"os-sku": family, "os-sku-requested": pool.OSSKU, "os-sku-effective": effective, "node-image-version": pool.NodeImageVersion,
		"sku-cpu": strconv.Itoa(sku.VCPUs), "sku-memory": strconv.Itoa(int(sku.MemoryGiB * 1024)),
		"storageprofile": choose(managed, "managed", "ephemeral"), "storagetier": choose(managed || g.set != nil, "Premium_LRS", ""),
		"kubelet-identity-client-id": KubeletIdentity, "fips_enabled": choose(pool.EnableFIPS, "true", ""),
		"kata-vm-isolation": choose(pool.WorkloadRuntime == "KataVmIsolation", "true", ""),
		"localdns-state":    choose(pool.LocalDNSProfile.State == "Enabled", "enabled", "disabled"),
	}
}

// reservedMiB is the kubelet's reservation together with its eviction threshold.
func (k kubelet) reservedMiB(m *Machine) int64 {
	nominal, system := m.MemoryBytes>>20, choose[int64](k.windows, 2048, 0)
	if k.pool.minor() >= 29 {
		return system + min(int64(20*m.MaxPods+50), nominal/4) + 100
	}
	// Each MiB is charged at the rate of the band that it lies in.
	var hundredths int64
	for mib := range nominal {
		switch gib := mib >> 10; {
		case gib < 4:
			hundredths += 25
		case gib < 8:
			hundredths += 20
		case gib < 16:
			hundredths += 10
		default:
			hundredths += choose[int64](gib < 128, 6, 2)
		}
	}
	return system + hundredths/100 + 750
}

func (m *Machine) mountKubeletDisk(k kubelet, sku SKU) {
	diskMiB := int64(k.osDiskGB) << 10
	if k.pool.KubeletDiskType == "Temporary" {
		diskMiB = int64(sku.TempDiskMiB) - choose(k.osDiskOn == "ResourceDisk", diskMiB, 0)
	}
	// A real node's file system has this many KiB on a disk of 128 GiB. A tenth must stay free.
	size := diskMiB * 129886128 / (128 << 10) << 10
	m.Capacity[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(size, resource.BinarySI)
	m.Allocatable[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(size-size/10, resource.BinarySI)
}
