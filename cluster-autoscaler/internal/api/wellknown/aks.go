package wellknown

// AKSPrefix starts the labels that AKS gives its nodes.
const AKSPrefix = "kubernetes.azure.com/"

const (
	// AKSClusterLabel is on every node of AKS, whose own DaemonSets require it.
	AKSClusterLabel = AKSPrefix + "cluster"
	// UpgradeStatusLabel is Quarantined on a node that an upgrade could not drain, and has left for a person to look at.
	UpgradeStatusLabel = AKSPrefix + "upgrade-status"
)

// AKSClusterWideLabels are the same on all nodes of a cluster.
var AKSClusterWideLabels = []string{
	AKSClusterLabel, AKSPrefix + "ebpf-dataplane", AKSPrefix + "network-policy", AKSPrefix + "azure-cni-overlay", AKSPrefix + "podnetwork-type",
	AKSPrefix + "nodenetwork-vnetguid", AKSPrefix + "kubelet-serving-ca", AKSPrefix + "kubelet-identity-client-id",
}

// AKSSubnetLabels name a node's subnet, but only under some kinds of network.
var AKSSubnetLabels = []string{AKSPrefix + "network-name", AKSPrefix + "network-subnet", AKSPrefix + "network-resourcegroup", AKSPrefix + "network-subscription"}
