package why

// docs/reasons.md is generated from the comments of this file and of events.go.

// Why the whole cluster, or one object, is left alone.
const (
	ClusterUnhealthy = "ClusterUnhealthy" // Too many nodes are unready, so nothing is scaled.
	ClusterEmpty     = "ClusterEmpty"     // No node is ready, and `--scale-up-from-zero` is off.
	InternalError    = "InternalError"    // Tideline panicked on this pod, node or node group, and skipped it.
	TimeLimit        = "TimeLimit"        // The decision ran out of time before it got to this pod or node. A next one carries on from there.
)

// Why a pending pod triggers no scale-up.
const (
	Expendable                = "Expendable"                // Its priority is below `--expendable-pods-priority-cutoff`.
	Nominated                 = "Nominated"                 // The scheduler has chosen a node for it, and waits for preemption or for a volume.
	Overbooked                = "Overbooked"                // The node that the scheduler chose cannot hold its volumes, so it will be scheduled again.
	Gated                     = "Gated"                     // It has a scheduling gate.
	OtherScheduler            = "OtherScheduler"            // Its scheduler is not in `--allowed-scheduler-names`.
	DaemonSetPod              = "DaemonSetPod"              // It belongs to one node, so a new node cannot help it.
	NotUnschedulable          = "NotUnschedulable"          // Its scheduler has not marked it unschedulable.
	ResourceClaims            = "ResourceClaims"            // It has resource claims, and DRA is switched off or its objects cannot be read.
	DeviceClaimInvalid        = "DeviceClaimInvalid"        // One of its resource claims is missing, being deleted or another pod's, or has a missing class or a selector that fails.
	ConsumesRequest           = "ConsumesRequest"           // It names a ProvisioningRequest, which has made room for it or is to.
	TooYoung                  = "TooYoung"                  // It is younger than `--new-pod-scale-up-delay` or its own annotation.
	Gathering                 = "Gathering"                 // The scale-up waits a few seconds for the rest of a burst of pods.
	NoGroups                  = "NoGroups"                  // There are no node groups.
	LocalVolumePinned         = "LocalVolumePinned"         // One of its local volumes ties it to a node that exists.
	LocalPersistentClaim      = "LocalPersistentClaim"      // It has a persistent TopoLVM claim, and `--local-storage-scale-up-persistent` is off.
	LocalStaticEphemeralClaim = "LocalStaticEphemeralClaim" // It has an ephemeral claim on a static class, and `--local-storage-scale-up-static-ephemeral` is off.
)

// Why a node group is not scaled up.
const (
	GroupUnavailable         = "GroupUnavailable"         // Azure does not show the group, or its agent pool is stopped or has another autoscaler. This also keeps its nodes.
	SizeUnavailable          = "SizeUnavailable"          // Azure does not offer its VM size to this subscription in this place.
	Backoff                  = "Backoff"                  // A scale-up of the group failed recently.
	DeleteUnderWay           = "DeleteUnderWay"           // A resize cancelled one of its deletes, so it waits for the next one to end.
	GroupUnhealthy           = "GroupUnhealthy"           // Too many of its nodes are unready.
	NodesMissing             = "NodesMissing"             // Most of its instances have no node in this cluster.
	NoTemplate               = "NoTemplate"               // Its configuration is not known, so there is no template node.
	UnknownSize              = "UnknownSize"              // Its VM size is not among the SKUs, and it has no node to learn from.
	MaxSize                  = "MaxSize"                  // It is at its maximum size.
	MaxNodesPerScaleUp       = "MaxNodesPerScaleUp"       // This scale-up is as large as `--max-nodes-per-scaleup` allows.
	MaxNodesTotal            = "MaxNodesTotal"            // The cluster is at `--max-nodes-total`.
	MaxCoresTotal            = "MaxCoresTotal"            // The cluster is at the maximum of `--cores-total`.
	MaxMemoryTotal           = "MaxMemoryTotal"           // The cluster is at the maximum of `--memory-total`.
	MaxGPUsTotal             = "MaxGPUsTotal"             // The cluster is at the maximum of `--gpu-total`.
	CapacityQuota            = "CapacityQuota"            // A CapacityQuota that selects its nodes is used up, or the quotas cannot be read.
	CoreQuota                = "CoreQuota"                // One of the subscription's core quotas has no room for another of its VMs.
	SpotUnstable             = "SpotUnstable"             // Azure evicts many of its Spot VMs, or its maximum price is too low, so others are preferred. This is also a Warning event on the status ConfigMap.
	ExpanderRefused          = "ExpanderRefused"          // The gRPC expander has chosen none of the node groups.
	NodesUnused              = "NodesUnused"              // Its new nodes could not run this workload, so it is in backoff for the workload.
	ZoneAttemptsSpent        = "ZoneAttemptsSpent"        // Its new nodes came in other zones than this workload needs.
	NotScheduled             = "NotScheduled"             // Its new nodes could run this workload, but the scheduler left them empty.
	OneNodeAtATime           = "OneNodeAtATime"           // It has failed this workload before, and the node that was added since has yet to be judged.
	LocalStorageNotPublished = "LocalStorageNotPublished" // Its new nodes did not publish the local storage that the pod needs.
	LocalCapacityUnknown     = "LocalCapacityUnknown"     // Its new nodes are not known to have the local storage that the pod needs.
	LocalStorageTooSmall     = "LocalStorageTooSmall"     // Its new nodes have too little local storage for the pod.
	DeviceClaimPinned        = "DeviceClaimPinned"        // The pod shares a resource claim that has its devices on another node, or has 256 pods.
	DevicesNotPublished      = "DevicesNotPublished"      // Its new nodes did not publish the devices that the pod needs. This is also a Warning event on the status ConfigMap.
	DevicesUnknown           = "DevicesUnknown"           // No node has shown which devices its new nodes have, and no tag declares them.
	DeviceSearchTooLong      = "DeviceSearchTooLong"      // The search for the pod's devices was given up after 100,000 steps.
	DevicesDoNotFit          = "DevicesDoNotFit"          // Its new nodes have too few devices that match the pod's claims.
)

// Why a node is not scaled down.
const (
	NotManaged                = "NotManaged"                // It is in no node group.
	BeingRemoved              = "BeingRemoved"              // Its deletion is already under way.
	ScaleDownOff              = "ScaleDownOff"              // `--scale-down-enabled` is off.
	ScaleDownDisabled         = "ScaleDownDisabled"         // It has the `scale-down-disabled` annotation.
	Deallocated               = "Deallocated"               // Its VM is already deallocated, and is kept for the next scale-up.
	GroupBusy                 = "GroupBusy"                 // AKS is upgrading or changing its agent pool.
	Quarantined               = "Quarantined"               // An upgrade could not drain it, and AKS has left it for you to look at.
	Starting                  = "Starting"                  // It is young and not ready yet.
	UnreadyScaleDownOff       = "UnreadyScaleDownOff"       // It is unready, and `--scale-down-unready-enabled` is off.
	MinSize                   = "MinSize"                   // Its node group would fall below its minimum size.
	MinCoresTotal             = "MinCoresTotal"             // The cluster would fall below the minimum of `--cores-total`.
	MinMemoryTotal            = "MinMemoryTotal"            // The cluster would fall below the minimum of `--memory-total`.
	MinGPUsTotal              = "MinGPUsTotal"              // The cluster would fall below the minimum of `--gpu-total`.
	UtilizationTooHigh        = "UtilizationTooHigh"        // Its pods request more than the utilization threshold.
	RemovalFailedRecently     = "RemovalFailedRecently"     // Its last deletion failed less than `--unremovable-node-recheck-timeout` ago.
	PodArriving               = "PodArriving"               // A pending pod, or a pod of another unneeded node, is expected to run on it.
	BlockedByPod              = "BlockedByPod"              // One of its pods must not be evicted.
	BlockedByDisruptionBudget = "BlockedByDisruptionBudget" // A PodDisruptionBudget does not allow one of its pods to be evicted.
	LocalPersistentVolume     = "LocalPersistentVolume"     // It holds the data of a local volume.
	DevicesInUse              = "DevicesInUse"              // A resource claim has devices on it, and cannot be moved.
	NoPlaceForPod             = "NoPlaceForPod"             // One of its pods fits on no other node.
	NotExamined               = "NotExamined"               // So many other nodes are to be drained first that it was not simulated.
	UnneededTimer             = "UnneededTimer"             // It has been unneeded for less than `--scale-down-unneeded-time`.
	UnreadyTimer              = "UnreadyTimer"              // It is unready, and has been unneeded for less than `--scale-down-unready-time`.
	PodToComplete             = "PodToComplete"             // A pod with `safe-to-evict: on-completion` still runs on it.
	Cooldown                  = "Cooldown"                  // One of the `--scale-down-delay-after-*` delays is running, or new pods are arriving.
	Parallelism               = "Parallelism"               // As many nodes are being deleted or drained as the flags allow.
)

// Why a node is not replaced. Most of the reasons that keep it from scale-down apply too.
const (
	BeingReplaced             = "BeingReplaced"             // It is an old or a new node of a replacement that is under way.
	NoPrice                   = "NoPrice"                   // Its node group has no price.
	SavingTooSmall            = "SavingTooSmall"            // The cheapest other nodes for its pods save less than `--consolidate-min-saving`.
	PreferenceLost            = "PreferenceLost"            // Pods that prefer to be spread would be in fewer zones, or on one node.
	ReplacedBefore            = "ReplacedBefore"            // It has replaced other nodes, or one of its pods has been moved twice.
	ReplacementFailedRecently = "ReplacementFailedRecently" // Its last replacement failed less than `--consolidate-backoff-duration` ago, or a multiple of that.
	QuietHours                = "QuietHours"                // It is within `--consolidate-quiet-hours`.
	ConsolidationBudget       = "ConsolidationBudget"       // As many nodes are unready or on their way out as `--consolidate-budget` allows.
)
