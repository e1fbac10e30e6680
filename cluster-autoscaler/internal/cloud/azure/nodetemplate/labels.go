package nodetemplate

import (
	"cmp"
	"strconv"
	"strings"

	azarm "github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/sku"
)

const (
	diskZoneLabel = "topology.disk.csi.azure.com/zone"
	spotLabel     = wellknown.AKSPrefix + "scalesetpriority"
)

// labelSet leaves out a label whose value is not known.
type labelSet map[string]string

func (l labelSet) set(text string, keys ...string) {
	for _, key := range keys {
		if text != "" {
			l[key] = text
		}
	}
}

func (m Model) nodeLabels(zone string, tagged map[string]string, predict bool) map[string]string {
	labels := labelSet{wellknown.TemplateNodeLabel: "true"}
	// Upstream takes a scale set's plain tags for labels, and some clusters rely on that.
	for name, text := range m.Tags {
		bookkeeping := strings.EqualFold(name, "min") || strings.EqualFold(name, "max") || arm.HasPrefixFold(name, "aks-managed-") || arm.HasPrefixFold(name, cloud.TemplateTagPrefix)
		if m.Kind != cloud.VMsPool && !bookkeeping && CheckLabel(name, text) == nil {
			labels[name] = text
		}
	}
	labels.set(cmp.Or(lo.FromPtr(m.SKU).Architecture, "amd64"), corev1.LabelArchStable, "beta.kubernetes.io/arch")
	labels.set(lo.Ternary(m.Windows, "windows", "linux"), corev1.LabelOSStable, "beta.kubernetes.io/os")
	labels.set(lo.Ternary(m.VMSize == sku.Mix, "", m.VMSize), corev1.LabelInstanceTypeStable, corev1.LabelInstanceType)
	labels.set(m.Location, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion)
	labels[diskZoneLabel] = arm.ZoneLabel(m.Location, zone)
	// Outside zones, the cloud controller writes the fault domain.
	labels.set(cmp.Or(labels[diskZoneLabel], "0"), corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone)

	if predict || m.Kind == cloud.VMsPool {
		labels.set(m.PoolName, wellknown.AKSPrefix+"agentpool", "agentpool")
	}
	if predict {
		labels.set(lo.Ternary(m.EphemeralDisk, "ephemeral", "managed"), wellknown.AKSPrefix+"storageprofile", "storageprofile")
		labels.set(m.storageTier(), wellknown.AKSPrefix+"storagetier", "storagetier")
		labels.set(map[corev1.ResourceName]string{nvidiaGPU: "nvidia", amdGPU: lo.Ternary(m.AKS, "amd", "")}[m.accelerator()], wellknown.GPULabel, "accelerator")
	}
	if predict && m.AKS {
		for name, text := range lo.Assign(m.aksLabels(), m.poolLabels(), m.subnetLabels()) {
			labels.set(text, wellknown.AKSPrefix+name)
		}
		labels.set(windowsBuilds[lo.FromPtr(m.Pool).OSSKU], corev1.LabelWindowsBuild)
	}
	return lo.Assign(labels, lo.FromPtr(m.Pool).Labels, tagged)
}

var windowsBuilds = map[string]string{"Windows2019": "10.0.17763", "Windows2022": "10.0.20348", "Windows2025": "10.0.26100"}

// storageTier is that of the OS disk. A VMs pool does not show it, but AKS takes the best that the size allows.
func (m Model) storageTier() string {
	if premium := lo.FromPtr(m.SKU).PremiumIO; m.Kind == cloud.VMsPool && !m.EphemeralDisk && premium != nil {
		return lo.Ternary(*premium, "Premium_LRS", "Standard_LRS")
	}
	return m.StorageTier
}

// aksLabels are those of AKS's labels that need no agent pool, without their prefix.
func (m Model) aksLabels() map[string]string {
	labels := map[string]string{
		"cluster":                    clusterLabel(m.ResourceGroup),
		"role":                       "agent",
		"nodepool-type":              lo.Ternary(m.Kind == cloud.VMsPool, "VirtualMachines", "VirtualMachineScaleSets"),
		"priority":                   lo.Ternary(m.Spot, "spot", "regular"),
		"scalesetpriority":           lo.Ternary(m.Spot, "spot", ""),
		"security-type":              lo.Ternary(m.Confidential, "ConfidentialVM", ""),
		"kubelet-identity-client-id": m.KubeletIdentity,
	}
	if m.SKU != nil && len(m.Mix) == 0 {
		labels["sku-cpu"], labels["sku-memory"] = strconv.Itoa(cmp.Or(m.SKU.QuotaVCPUs, m.SKU.VCPUs)), strconv.Itoa(int(m.SKU.MemoryGiB*1024))
	}
	return labels
}

// clusterLabel makes a label value of the node resource group's name, as AKS does.
func clusterLabel(resourceGroup string) string {
	const longest = 63
	text := lo.Substring(strings.NewReplacer("(", "-", ")", "-").Replace(resourceGroup), 0, longest)
	if strings.TrimRight(text, "-_.") != text {
		return lo.Substring(text, 0, longest-1) + "z"
	}
	return text
}

func (m Model) poolLabels() map[string]string {
	pool := m.Pool
	if pool == nil {
		return nil
	}
	requested := cmp.Or(pool.OSSKU, lo.Ternary(m.Windows, "", "Ubuntu"))
	family, effective := requested, requested
	switch {
	case strings.HasPrefix(requested, "Ubuntu"):
		family = "Ubuntu"
	case strings.HasPrefix(requested, "AzureLinux"):
		family = "AzureLinux"
	}
	switch {
	case requested != "Ubuntu" && requested != "AzureLinux":
	case m.KubernetesVersion == "":
		effective = ""
	case requested == "Ubuntu":
		effective = lo.Ternary(m.olderThan(35), "Ubuntu2204", "Ubuntu2404")
	default:
		effective = lo.Ternary(m.olderThan(32), "AzureLinux2", "AzureLinux3")
	}
	return map[string]string{
		"mode": pool.Mode, "node-image-version": pool.NodeImageVersion, "localdns-state": pool.LocalDNS,
		"os-sku": family, "os-sku-requested": requested, "os-sku-effective": effective,
		"fips_enabled":           lo.Ternary(pool.FIPS, "true", ""),
		"kata-vm-isolation":      lo.Ternary(arm.Is(&pool.WorkloadRuntime, "KataVmIsolation"), "true", ""),
		"kata-mshv-vm-isolation": lo.Ternary(arm.Is(&pool.WorkloadRuntime, "KataMshvVmIsolation"), "true", ""),
	}
}

func (m Model) subnetLabels() map[string]string {
	subnet, err := azarm.ParseResourceID(m.SubnetID)
	if err != nil {
		return nil
	}
	return map[string]string{
		"network-subnet": subnet.Name, "network-name": subnet.Parent.Name,
		"network-resourcegroup": subnet.ResourceGroupName, "network-subscription": subnet.SubscriptionID,
	}
}
