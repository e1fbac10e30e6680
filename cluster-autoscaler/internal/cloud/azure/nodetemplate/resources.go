package nodetemplate

import (
	"cmp"
	"maps"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	defaultMaxPods = 110
	mib            = 1 << 20
)

func count(n int) resource.Quantity     { return *resource.NewQuantity(int64(n), resource.DecimalSI) }
func bytesOf(n int64) resource.Quantity { return *resource.NewQuantity(max(n, 0), resource.BinarySI) }

// resources returns the node's nominal capacity, and what the kubelet leaves of it for pods.
func (m Model) resources(tagged, accelerators corev1.ResourceList) (capacity, allocatable corev1.ResourceList) {
	nominal := lo.Assign(m.capacity(), accelerators)
	if m.SKU == nil && m.AKS {
		nominal = lo.Assign(nominal, lo.PickByKeys(tagged, []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}))
	}
	nominal = lo.Assign(nominal, lo.PickByKeys(tagged, []corev1.ResourceName{corev1.ResourcePods}))
	allocatable = m.allocatable(nominal)
	for name, amount := range tagged {
		// A tag that only restates the capacity does not give back what is reserved of it.
		if amount.Cmp(allocatable[name]) < 0 || amount.Cmp(nominal[name]) > 0 || !lo.HasKey(allocatable, name) {
			allocatable[name] = amount
		}
	}
	for name, amount := range tagged {
		// The kubelet takes huge pages out of the memory.
		if strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) && lo.HasKey(allocatable, corev1.ResourceMemory) {
			allocatable[corev1.ResourceMemory] = bytesOf(allocatable.Memory().Value() - amount.Value())
		}
	}
	return lo.Assign(nominal, tagged), allocatable
}

// capacity returns the resources that the kubelet finds by itself.
func (m Model) capacity() corev1.ResourceList {
	capacity := corev1.ResourceList{corev1.ResourcePods: count(cmp.Or(m.MaxPods, defaultMaxPods))}
	disk := int64(m.OSDiskGB) << 30
	if temp := int64(lo.FromPtr(m.SKU).TempDiskMiB) * mib; temp > 0 && lo.FromPtr(m.Pool).KubeletOnTempDisk {
		disk = temp - lo.Ternary(m.OSDiskOnTemp, disk, 0)
	}
	if disk > 0 {
		capacity[corev1.ResourceEphemeralStorage] = bytesOf(disk)
	}
	if m.SKU != nil {
		capacity[corev1.ResourceCPU] = count(cmp.Or(m.VCPUs, m.SKU.VCPUs))
		capacity[corev1.ResourceMemory] = bytesOf(int64(m.SKU.MemoryGiB*1024) * mib)
	}
	return capacity
}

// allocatable takes off what the guest never sees, and what AKS reserves. Other kubelets' reservations are unknown.
func (m Model) allocatable(nominal corev1.ResourceList) corev1.ResourceList {
	allocatable := maps.Clone(nominal)
	if memory := nominal.Memory().Value() / mib; memory > 0 {
		// Real nodes have reported up to 1.75% and 128 MiB less than their size. The rest is a margin.
		usable := memory*97/100 - 128
		if m.AKS {
			usable -= m.reservedMemoryMiB(memory, nominal.Pods().Value())
		}
		allocatable[corev1.ResourceMemory] = bytesOf(usable * mib)
	}
	if cores := nominal.Cpu().Value(); cores > 0 && m.AKS {
		reserved := 20 + 40*min(cores, 2) + 20*max(min(cores, 4)-2, 0) + 10*max(cores-4, 0)
		allocatable[corev1.ResourceCPU] = *resource.NewMilliQuantity(nominal.Cpu().MilliValue()-reserved, resource.DecimalSI)
	}
	if disk := nominal.StorageEphemeral().Value() / mib; disk > 0 && m.AKS && !m.Windows {
		// The file system holds 96.8% of the disk, and the kubelet keeps a tenth of that free.
		allocatable[corev1.ResourceEphemeralStorage] = bytesOf(disk * 87 / 100 * mib)
	}
	return allocatable
}

// reservedMemoryMiB includes the eviction threshold. AKS computes it from the size's nominal memory.
func (m Model) reservedMemoryMiB(memory, pods int64) int64 {
	reserved := min(20*pods+50, memory/4) + 100
	if m.olderThan(29) {
		band := func(fromGiB, toGiB int64) int64 { return max(min(memory, toGiB<<10)-fromGiB<<10, 0) }
		reserved = (25*band(0, 4)+20*band(4, 8)+10*band(8, 16)+6*band(16, 128)+2*band(128, 1<<20))/100 + 750
	}
	return reserved + lo.Ternary[int64](m.Windows, 2048, 0)
}
