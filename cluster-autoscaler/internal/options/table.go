package options

import (
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
)

const (
	second = time.Second
	minute = time.Minute
	hour   = time.Hour
)

// unparsed holds the flags that reach Options only after a check or a conversion.
type unparsed struct {
	provider        string
	lock            string
	expander        string
	cores           string
	memory          string
	gpus            []string
	drainPriorities string
	ignoreTaints    []string
	emptyBulkDelete int
	stderrThreshold string
}

// table lists every flag, and sets its variable in o or u to the default.
func table(o *Options, u *unparsed) []topic {
	return append([]topic{
		{"Azure and node groups", cloudFlags(&o.Cloud, &o.Loop, u)},
		{"The loop", loopFlags(&o.Loop)},
		{"Pending pods", podFlags(&o.Policy.Pods)},
		{"Scale-up", scaleUpFlags(&o.Policy.ScaleUp, u)},
		{"Cluster limits", limitFlags(&o.Policy.Limits, u)},
		{"New and unhealthy nodes", nodeFlags(&o.Policy.Nodes, u)},
		{"Scale-down", scaleDownFlags(&o.Policy.ScaleDown, u)},
		{"Draining", drainFlags(&o.Drain, u)},
		{"Local storage", localStorageFlags(&o.Policy.LocalStorage)},
		{"Kubernetes API", kubeFlags(&o.Kube)},
		{"Leader election", electionFlags(&o.Election, u)},
		{"Status, metrics and health", reportFlags(&o.Report, &o.Server)},
		{"Logs", logFlags(&o.logging, u)},
	}, compatibilityTopics()...)
}

func cloudFlags(c *Cloud, l *Loop, u *unparsed) []flag {
	return []flag{
		acts("cloud-provider", &u.provider, "azure", "The cloud. Any value but azure stops start-up."),
		acts("cloud-config", &c.ConfigFile, "", "Path of an azure.json. The ARM_* and AZURE_* variables override it."),
		repeats("nodes", &c.Nodes, "A node group, as MIN:MAX:NAME. NAME is a scale set, or POOL/SKU for an AKS VMs pool."),
		repeats("node-group-auto-discovery", &c.AutoDiscovery, "Manage the scale sets that have these tags, as label:KEY=VALUE,... The items min= and max= size a set that has no min and max tags."),
		acts("azure-sku-file", &c.SKUFile, "", "Path of a file from `cluster-autoscaler skus -o json`, used when Azure's SKU list cannot be read.").onlyOurs(),
		acts("node-group-api", &l.NodeGroupAPI, false, "Use the optional node group custom resources.").onlyOurs(),
	}
}

func loopFlags(l *Loop) []flag {
	return []flag{
		acts("scan-interval", &l.ScanInterval, 10*second, "Time from the end of one loop iteration to the start of the next."),
		acts("frequent-loops-enabled", &l.Frequent, true, "Start a loop iteration early when a pod turns unschedulable or the last iteration scaled."),
		acts("scheduler-config-file", &l.SchedulerConfigFile, "", "Path of a KubeSchedulerConfiguration. Its filter plugins decide what fits."),
		acts("dry-run", &l.DryRun, false, "Decide and log, but write nothing to Azure or to the cluster.").onlyOurs(),
	}
}

func podFlags(p *policy.Pods) []flag {
	return []flag{
		acts("expendable-pods-priority-cutoff", &p.ExpendableCutoff, -10, "A pod of lower priority is expendable: it triggers no scale-up and needs no room after a scale-down. A disruption budget or a safe-to-evict annotation can still make it block one.").maybeNegative(),
		acts("new-pod-scale-up-delay", &p.NewPodDelay, 0, "Age that a pending pod must exceed before it triggers a scale-up."),
		acts("bypassed-scheduler-names", &p.BypassedSchedulers, nil, "Schedulers whose pods trigger a scale-up without waiting to be marked unschedulable."),
		acts("allowed-scheduler-names", &p.AllowedSchedulers, nil, "If set, only pods of these schedulers trigger a scale-up. It must hold every bypassed scheduler."),
	}
}

func scaleUpFlags(s *policy.ScaleUp, u *unparsed) []flag {
	return []flag{
		acts("expander", &u.expander, "least-waste", "How to choose among node groups: a comma-separated chain of least-waste, least-nodes, most-pods, priority and random. The names price and grpc stop start-up."),
		acts("max-nodes-per-scaleup", &s.MaxNodesPerScaleUp, 1000, "Most nodes that one scale-up adds."),
		acts("max-unused-nodes-per-workload", &s.MaxUnusedNodes, 2, "So many new nodes of a node group may fail to take the pods that they were added for. The node group is then in backoff for that workload.").onlyOurs(),
		acts("workload-backoff-duration", &s.WorkloadBackoff, 30*minute, "Length of that backoff. It doubles with each further failure, up to 16 times this value.").onlyOurs(),
		acts("enforce-node-group-min-size", &s.EnforceMinSize, false, "Scale a node group up to its minimum although no pod is pending."),
		acts("balance-similar-node-groups", &s.Balance, false, "Share new nodes among similar node groups, to keep their sizes close."),
		repeats("balancing-label", &s.BalancingLabels, "Node groups are similar when they agree on these label keys; nothing else is compared."),
		repeats("balancing-ignore-label", &s.BalancingIgnored, "A label key on which similar node groups may differ."),
		acts("memory-difference-ratio", &s.MemoryRatio, 0.015, "Share by which the memory capacity of similar node groups may differ."),
		acts("max-allocatable-difference-ratio", &s.MaxAllocatableRatio, 0.05, "Share by which the allocatable resources of similar node groups may differ."),
		acts("max-free-difference-ratio", &s.MaxFreeRatio, 0.05, "Share by which the free resources of similar node groups may differ."),
	}
}

func limitFlags(l *policy.Limits, u *unparsed) []flag {
	return []flag{
		acts("max-nodes-total", &l.MaxNodes, 0, "Node count at which scale-ups stop. 0 is no limit."),
		acts("cores-total", &u.cores, "0:320000", "Cores in the whole cluster, as MIN:MAX."),
		acts("memory-total", &u.memory, "0:6400000", "Memory in the whole cluster, as MIN:MAX in GiB."),
		repeats("gpu-total", &u.gpus, "GPUs of one type in the whole cluster, as TYPE:MIN:MAX. TYPE is the value of the accelerator label."),
	}
}

func nodeFlags(n *policy.Nodes, u *unparsed) []flag {
	return []flag{
		acts("max-node-provision-time", &n.MaxProvisionTime, 15*minute, "Time that a new instance has to register before its scale-up has failed."),
		acts("max-node-startup-time", &n.MaxStartupTime, 15*minute, "Time after registering in which a node that is not ready counts as starting."),
		repeats("startup-taint", &n.StartupTaints, "A taint key that a node has only while it starts."),
		repeats("startup-taint-prefix", &n.StartupTaintPrefixes, "A prefix of such taint keys."),
		repeats("ignore-taint", &u.ignoreTaints, "The older name of --startup-taint."),
		repeats("status-taint", &n.StatusTaints, "A taint key that reports a passing state: the node counts as ready, and new nodes are assumed not to have it."),
		acts("ok-total-unready-count", &n.OKUnreadyCount, 3, "So many unready nodes never make the cluster unhealthy."),
		acts("max-total-unready-percentage", &n.MaxUnreadyPercentage, 45, "Percentage of unready nodes above which scaling pauses."),
		acts("scale-up-from-zero", &n.ScaleUpFromZero, true, "Keep working while the whole cluster has no ready node. Empty node groups scale up either way."),
		acts("initial-node-group-backoff-duration", &n.InitialBackoff, 5*minute, "Length of a node group's backoff after its first failed scale-up."),
		acts("max-node-group-backoff-duration", &n.MaxBackoff, 30*minute, "The longest that the backoff becomes with further failures."),
		acts("node-group-backoff-reset-timeout", &n.BackoffReset, 3*hour, "Time without a failure after which the backoff starts again from the initial value."),
		acts("force-delete-failed-nodes", &n.ForceDeleteFailed, false, "Delete instances that failed to be created, also below the node group's minimum."),
		acts("force-delete-unregistered-nodes", &n.ForceDeleteUnregistered, false, "Delete instances that never registered, also below the node group's minimum."),
		acts("max-unregistered-deletions-per-hour", &n.MaxUnregisteredDeletions, 3, "Most unregistered instances that are deleted in an hour, of those that were not seen being created. 0 keeps them all.").onlyOurs(),
		acts("force-ds", &n.ForceDaemonSets, false, "Assume that a new node runs every DaemonSet that matches it, also those that the node group's live nodes lack."),
		acts("scale-from-unschedulable", &n.ScaleFromUnschedulable, false, "Assume that a new node is not cordoned although the node group's live nodes are."),
		acts("node-info-cache-expire-time", &n.TemplateCacheLifetime, 87600*hour, "How long a node group's last live node remains its template node."),
	}
}

func scaleDownFlags(s *policy.ScaleDown, u *unparsed) []flag {
	return []flag{
		acts("scale-down-enabled", &s.Enabled, true, "Remove nodes that are not needed."),
		acts("scale-down-unready-enabled", &s.UnreadyEnabled, true, "Remove unready nodes too."),
		acts("scale-down-utilization-threshold", &s.UtilizationThreshold, 0.5, "A node may go when the requested shares of its CPU and memory are both at or below this."),
		acts("scale-down-gpu-utilization-threshold", &s.GPUUtilizationThreshold, 0.5, "A GPU node may go when the requested share of its GPUs is at or below this."),
		acts("ignore-daemonsets-utilization", &s.IgnoreDaemonSets, false, "Do not count DaemonSet pods in those shares."),
		acts("ignore-mirror-pods-utilization", &s.IgnoreMirrorPods, false, "Do not count mirror pods in those shares."),
		acts("scale-down-unneeded-time", &s.UnneededTime, 10*minute, "Time for which a ready node must be unneeded before it goes."),
		acts("scale-down-unready-time", &s.UnreadyTime, 20*minute, "Time for which an unready node must be unneeded before it goes."),
		acts("scale-down-delay-after-add", &s.DelayAfterAdd, 10*minute, "Pause in scale-down after a scale-up."),
		acts("scale-down-delay-after-delete", &s.DelayAfterDelete, 0, "Pause in scale-down after a node deletion has started."),
		acts("scale-down-delay-after-failure", &s.DelayAfterFailure, 3*minute, "Pause in scale-down after a node deletion has failed."),
		acts("scale-down-delay-type-local", &s.DelaysPerGroup, false, "Those three pauses hold only for the node group concerned."),
		acts("unremovable-node-recheck-timeout", &s.RecheckTimeout, 5*minute, "Time before a node that could not be emptied is tried again."),
		acts("node-deletion-candidate-ttl", &s.CandidateTTL, 0, "After a restart, a DeletionCandidate soft taint younger than this keeps its node's unneeded time. 0 starts all timers afresh."),
		acts("max-scale-down-parallelism", &s.MaxParallelism, 10, "Most nodes being deleted at one time."),
		acts("max-empty-bulk-delete", &u.emptyBulkDelete, 10, "The older name of --max-scale-down-parallelism, which wins if both are given."),
		acts("max-drain-parallelism", &s.MaxDrainParallelism, 1, "Most nodes being drained at one time."),
		acts("max-bulk-soft-taint-count", &s.MaxSoftTaints, 10, "Most soft taints added or removed in one loop iteration. 0 sets none."),
		acts("skip-nodes-with-system-pods", &s.SkipSystemPods, true, "Keep a node that runs a kube-system pod with no disruption budget."),
		acts("blocking-system-pod-distruption-timeout", &s.SystemPodTimeout, hour, "Age at which such a pod no longer keeps its node. The spelling is upstream's."),
		acts("skip-nodes-with-local-storage", &s.SkipLocalStorage, true, "Keep a node that runs a pod with a hostPath, an emptyDir on disk or an ephemeral local volume."),
		acts("skip-nodes-with-custom-controller-pods", &s.SkipCustomControllers, true, "Keep a node that runs a pod whose owner is not one of Kubernetes' own workload kinds."),
		acts("min-replica-count", &s.MinReplicaCount, 0, "Keep a node that runs a pod of a ReplicaSet or ReplicationController smaller than this."),
	}
}

func drainFlags(d *Drain, u *unparsed) []flag {
	return []flag{
		acts("cordon-node-before-terminating", &d.Cordon, true, "Cordon a node as well as tainting it."),
		acts("node-delete-delay-after-taint", &d.DelayAfterTaint, 5*second, "Time that the scheduler gets to see the taint before the drain starts."),
		acts("max-graceful-termination-sec", &d.MaxGracefulSeconds, 600, "The longest grace period of an evicted pod, in seconds."),
		acts("drain-priority-config", &u.drainPriorities, "", "Drain by priority group, lowest priority first, as PRIORITY:SECONDS,... Use it in place of --max-graceful-termination-sec."),
		acts("max-pod-eviction-time", &d.MaxEvictionTime, 2*minute, "Time for which a refused eviction is tried again."),
		acts("daemonset-eviction-for-empty-nodes", &d.EvictDaemonSetsEmpty, false, "Evict the DaemonSet pods of an empty node."),
		acts("daemonset-eviction-for-occupied-nodes", &d.EvictDaemonSetsOccupied, true, "Evict the DaemonSet pods of a node that is drained."),
		acts("node-deletion-delay-timeout", &d.DeletionDelayTimeout, 2*minute, "The longest that delay-deletion annotations hold back a drained node."),
		acts("node-deletion-batcher-interval", &d.BatchInterval, 0, "Time to gather a node group's deletions into one Azure call."),
	}
}

func localStorageFlags(l *policy.LocalStorage) []flag {
	return []flag{
		acts("local-storage-scale-up-persistent", &l.ScaleUpPersistent, false, "Add nodes for pods with a persistent TopoLVM claim.").onlyOurs(),
		acts("local-storage-scale-up-static-ephemeral", &l.ScaleUpStaticEphemeral, false, "Add nodes for pods with an ephemeral claim on a static local class.").onlyOurs(),
		acts("local-storage-protect-volumes", &l.ProtectVolumes, true, "Keep a node that holds a persistent local volume, whether or not a pod uses it.").onlyOurs(),
		acts("local-storage-publish-timeout", &l.PublishTimeout, 10*minute, "Time that a new node has to publish its storage capacity.").onlyOurs(),
	}
}

func kubeFlags(k *Kube) []flag {
	return []flag{
		acts("kubeconfig", &k.Kubeconfig, "", "Path of a kubeconfig. Without it or --kubernetes, the pod's service account is used."),
		acts("kubernetes", &k.Server, "", "URL of the API server, if there is no --kubeconfig."),
		acts("namespace", &k.Namespace, "kube-system", "Where the Lease and the status and priority ConfigMaps are."),
		acts("kube-client-qps", &k.QPS, 5, "Requests per second to the API server. A negative value lifts the limit.").maybeNegative(),
		acts("kube-client-burst", &k.Burst, 10, "Requests that may exceed that rate at once."),
	}
}

func electionFlags(e *Election, u *unparsed) []flag {
	return []flag{
		acts("leader-elect", &e.Enabled, true, "Write only while holding the Lease, so that replicas can stand by."),
		acts("leader-elect-resource-name", &e.LeaseName, "cluster-autoscaler", "The Lease's name. Another name needs its own RBAC rule."),
		acts("leader-elect-resource-lock", &u.lock, "leases", "The kind of lock. Any value but leases stops start-up."),
		acts("leader-elect-lease-duration", &e.LeaseDuration, 15*second, "Time without a renewal after which a standby takes over."),
		acts("leader-elect-renew-deadline", &e.RenewDeadline, 10*second, "Time without a renewal after which the leader exits."),
		acts("leader-elect-retry-period", &e.RetryPeriod, 2*second, "Time between tries to take or renew the Lease."),
	}
}

func reportFlags(r *Report, s *Server) []flag {
	return []flag{
		acts("address", &s.Address, ":8085", "HOST:PORT on which /metrics and /health-check are served."),
		acts("max-inactivity", &s.MaxInactivity, 10*minute, "Time without a loop iteration after which the health check fails."),
		acts("max-failing-time", &s.MaxFailingTime, 15*minute, "Time without a successful loop iteration after which the health check fails."),
		acts("max-startup-time", &s.MaxStartupTime, 20*minute, "Time that the health check allows for the first successful loop iteration. It is never less than the two above."),
		acts("write-status-configmap", &r.WriteStatus, true, "Write the status ConfigMap and the events that belong to it."),
		acts("status-config-map-name", &r.StatusName, "cluster-autoscaler-status", "The status ConfigMap's name. Another name needs its own RBAC rule."),
		acts("record-duplicated-events", &r.DuplicateEvents, false, "Send an event again although the same one went out in the last five minutes."),
		acts("emit-per-nodegroup-metrics", &r.PerGroupMetrics, false, "Export the node_group_* metrics, with a series for each node group."),
		acts("profiling", &s.Profiling, false, "Serve Go's profiles at /debug/pprof/."),
		acts("debugging-snapshot-enabled", &s.Snapshots, false, "Serve a debugging snapshot, the input of a loop iteration, at /snapshotz."),
	}
}

func logFlags(l *logging, u *unparsed) []flag {
	return []flag{
		acts("v", &l.verbosity, 0, "How much to log: higher is more. Also -v."),
		acts("logging-format", &l.format, formatText, "Either text or json."),
		acts("logtostderr", &l.toStderr, true, "Log to standard error. Set it to false to use --log-file."),
		acts("log-file", &l.file, "", "Path of a file to append to, with --logtostderr=false."),
		acts("alsologtostderr", &l.alsoToStderr, false, "Send all that goes to the file to standard error too."),
		acts("stderrthreshold", &u.stderrThreshold, since(36, "INFO", "ERROR"), "The lowest severity of text logs on standard error: INFO, WARNING, ERROR or FATAL."),
	}
}
