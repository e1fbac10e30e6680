package options

import "time"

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
	pods, nodes, localStorage := &o.Policy.Pods, &o.Policy.Nodes, &o.Policy.LocalStorage
	demand, scaleUp, scaleDown := &o.Policy.Demand, &o.Policy.ScaleUp, &o.Policy.ScaleDown
	consolidation := &o.Policy.Consolidation
	return append([]topic{
		{"Azure and node groups", []flag{
			acts("cloud-provider", &u.provider, "azure", "The cloud. Any value but azure stops start-up."),
			acts("cloud-config", &o.Cloud.ConfigFile, "", "Path of an azure.json. The ARM_* and AZURE_* variables override it."),
			repeats("nodes", &o.Cloud.Nodes, "A node group, as MIN:MAX:NAME or MIN:MAX:POLICY:NAME. NAME is a scale set, or POOL/SKU for an AKS VMs pool. POLICY is Delete or Deallocate."),
			repeats("node-group-auto-discovery", &o.Cloud.AutoDiscovery, "Manage the scale sets that have these tags, as label:KEY=VALUE,... The items min= and max= size a set that has no min and max tags."),
			acts("azure-sku-file", &o.Cloud.SKUFile, "", "Path of a file from `cluster-autoscaler skus -o json`, used when Azure's SKU list cannot be read.").onlyOurs(),
			acts("node-group-api", &o.Loop.NodeGroupAPI, false, "Use the optional node group custom resources.").onlyOurs(),
		}},
		{"The loop", []flag{
			acts("scan-interval", &o.Loop.ScanInterval, 10*second, "Time from the end of one loop iteration to the start of the next."),
			acts("frequent-loops-enabled", &o.Loop.Frequent, true, "Start a loop iteration early when a pod turns unschedulable or the last iteration scaled."),
			acts("scheduler-config-file", &o.Loop.SchedulerConfigFile, "", "Path of a KubeSchedulerConfiguration. Its filter plugins decide what fits."),
			acts("dry-run", &o.Loop.DryRun, false, "Decide and log, but write nothing to Azure or to the cluster.").onlyOurs(),
		}},
		{"Pending pods", []flag{
			acts("expendable-pods-priority-cutoff", &pods.ExpendableCutoff, -10, "A pod of lower priority is expendable: it triggers no scale-up and needs no room after a scale-down. A disruption budget or a safe-to-evict annotation can still make it block one.").maybeNegative(),
			acts("new-pod-scale-up-delay", &pods.NewPodDelay, 0, "Age that a pending pod must exceed before it triggers a scale-up."),
			acts("bypassed-scheduler-names", &pods.BypassedSchedulers, nil, "Schedulers whose pods trigger a scale-up without waiting to be marked unschedulable."),
			acts("allowed-scheduler-names", &pods.AllowedSchedulers, nil, "If set, only pods of these schedulers trigger a scale-up. It must hold every bypassed scheduler."),
			acts("enable-dynamic-resource-allocation", &pods.DynamicResources, true, "Simulate resource claims. If false, nothing of resource.k8s.io is watched, and a pod with claims triggers no scale-up and keeps its node."),
		}},
		{"Requests, buffers and proactive scale-up", []flag{
			acts("enable-provisioning-requests", &demand.Requests, false, "Serve ProvisioningRequests."),
			acts("check-capacity-processor-instance", &demand.ProcessorInstance, "", "If set, only check-capacity requests for this instance are served."),
			acts("provisioning-request-initial-backoff-time", &demand.InitialRequestBackoff, minute, "Time before a request that found no capacity is tried again. It doubles with each attempt."),
			acts("provisioning-request-max-backoff-time", &demand.MaxRequestBackoff, 10*minute, "The longest that this time becomes."),
			acts("capacity-buffer-controller-enabled", &o.Buffers.Controller, false, "Resolve the spec of each CapacityBuffer to a PodTemplate and a number, in its status."),
			acts("capacity-buffer-pod-dry-run-enabled", &o.Buffers.DryRunPods, true, "Let the API server default a buffer's pod, so that LimitRanges and webhooks apply."),
			acts("capacity-buffer-pod-injection-enabled", &demand.Buffers, false, "Hold the room that the status of each CapacityBuffer asks for."),
			acts("capacity-buffer-ready-replicas-enabled", &o.Buffers.ReadyReplicas, true, "Write how much of that room exists to status.readyReplicas."),
			acts("enable-proactive-scaleup", &demand.Proactive, false, "Add nodes also for the pods that the controller of an unschedulable pod has yet to create."),
			acts("pod-injection-limit", &demand.InjectionLimit, 5000, "Such pods are counted only until so many pods in all are without room."),
		}},
		{"Scale-up", []flag{
			acts("expander", &u.expander, "least-waste", "How to choose among node groups: a comma-separated chain of least-waste, least-nodes, most-pods, priority, price, grpc and random."),
			acts("grpc-expander-url", &o.Expander.URL, "", "The gRPC expander's server, as HOST:PORT."),
			acts("grpc-expander-cert", &o.Expander.CertFile, "", "Path of a PEM file with the root certificates that vouch for that server."),
			acts("max-nodes-per-scaleup", &scaleUp.MaxNodesPerScaleUp, 1000, "Most nodes that one scale-up adds."),
			acts("max-binpacking-time", &scaleUp.MaxBinpackingTime, 5*minute, "Time that one decision may spend on the pending pods. Those that it does not get to come first in the next. 0 is no limit."),
			acts("max-nodegroup-binpacking-duration", &scaleUp.MaxNodeGroupBinpackingTime, 10*second, "Time that it may spend on packing them onto the new nodes of one node group. 0 is no limit."),
			acts("max-unused-nodes-per-workload", &scaleUp.MaxUnusedNodes, 2, "So many new nodes of a node group may fail to take the pods that they were added for. The node group is then in backoff for that workload.").onlyOurs(),
			acts("workload-backoff-duration", &scaleUp.WorkloadBackoff, 30*minute, "Length of that backoff. It doubles with each further failure, up to 16 times this value.").onlyOurs(),
			acts("enforce-node-group-min-size", &scaleUp.EnforceMinSize, false, "Scale a node group up to its minimum although no pod is pending."),
			acts("balance-similar-node-groups", &scaleUp.Balance, false, "Share new nodes among similar node groups, to keep their sizes close."),
			repeats("balancing-label", &scaleUp.BalancingLabels, "Node groups are similar when they agree on these label keys; nothing else is compared."),
			repeats("balancing-ignore-label", &scaleUp.BalancingIgnored, "A label key on which similar node groups may differ."),
			acts("memory-difference-ratio", &scaleUp.MemoryRatio, 0.015, "Share by which the memory capacity of similar node groups may differ."),
			acts("max-allocatable-difference-ratio", &scaleUp.MaxAllocatableRatio, 0.05, "Share by which the allocatable resources of similar node groups may differ."),
			acts("max-free-difference-ratio", &scaleUp.MaxFreeRatio, 0.05, "Share by which the free resources of similar node groups may differ."),
		}},
		{"Prices and consolidation", []flag{
			acts("report-cost", &o.Cloud.WantsPrices, false, "Read prices for the metrics and for plan, and change no decision. --expander=price and --consolidate read them too.").onlyOurs(),
			acts("azure-price-file", &o.Cloud.PriceFile, "", "Path of saved answers of the Retail Prices API. Its prices outrank the API's.").onlyOurs(),
			acts("price-currency", &o.Cloud.Currency, "", "The currency of all prices, such as EUR. The default is that of the file, or else USD.").onlyOurs(),
			acts("price-discount", &o.Cloud.PriceDiscount, 0, "Percentage off the list prices of regular VMs. It does not apply to Spot VMs or to a price in a tag.").onlyOurs(),
			acts("azure-check-quota", &o.Cloud.CheckQuota, false, "Read the subscription's core quotas, and keep scale-ups within them. The default is true with --expander=price or --consolidate.").onlyOurs(),
			acts("consolidate", &consolidation.Enabled, false, "Replace nodes by cheaper ones from any node group, or by none.").onlyOurs(),
			acts("consolidate-min-saving", &consolidation.MinSaving, 10, "Percentage of the removed nodes' price that a replacement must save. From Spot to Spot it is at least 30.").onlyOurs(),
			acts("consolidate-budget", &consolidation.Budget, 10, "Percentage of the nodes, rounded up, that may be unready or being replaced or removed when a replacement starts.").onlyOurs(),
			repeats("consolidate-quiet-hours", &consolidation.QuietHours, "When no replacement starts, as a cron schedule in UTC and a duration, such as '0 9 * * 1-5 8h'.").onlyOurs(),
			acts("consolidate-backoff-duration", &consolidation.Backoff, 30*minute, "Time for which the nodes of a failed replacement are left alone. It doubles with each failure, up to a day.").onlyOurs(),
		}},
		{"Cluster limits", []flag{
			acts("max-nodes-total", &o.Policy.Limits.MaxNodes, 0, "Node count at which scale-ups stop. 0 is no limit."),
			acts("cores-total", &u.cores, "0:320000", "Cores in the whole cluster, as MIN:MAX."),
			acts("memory-total", &u.memory, "0:6400000", "Memory in the whole cluster, as MIN:MAX in GiB."),
			repeats("gpu-total", &u.gpus, "GPUs of one type in the whole cluster, as TYPE:MIN:MAX. TYPE is the value of the accelerator label."),
			acts("capacity-quotas-enabled", &o.Policy.Limits.CapacityQuotas, false, "Keep scale-ups within the CapacityQuotas."),
		}},
		{"New and unhealthy nodes", []flag{
			acts("max-node-provision-time", &nodes.MaxProvisionTime, 15*minute, "Time that a new instance has to register before its scale-up has failed."),
			acts("max-node-startup-time", &nodes.MaxStartupTime, 15*minute, "Time after registering in which a node that is not ready counts as starting."),
			repeats("startup-taint", &nodes.StartupTaints, "A taint key that a node has only while it starts."),
			repeats("startup-taint-prefix", &nodes.StartupTaintPrefixes, "A prefix of such taint keys."),
			repeats("ignore-taint", &u.ignoreTaints, "The older name of --startup-taint."),
			repeats("status-taint", &nodes.StatusTaints, "A taint key that reports a passing state: the node counts as ready, and new nodes are assumed not to have it."),
			acts("ok-total-unready-count", &nodes.OKUnreadyCount, 3, "So many unready nodes never make the cluster unhealthy."),
			acts("max-total-unready-percentage", &nodes.MaxUnreadyPercentage, 45, "Percentage of unready nodes above which scaling pauses."),
			acts("scale-up-from-zero", &nodes.ScaleUpFromZero, true, "Keep working while the whole cluster has no ready node. Empty node groups scale up either way."),
			acts("initial-node-group-backoff-duration", &nodes.InitialBackoff, 5*minute, "Length of a node group's backoff after its first failed scale-up."),
			acts("max-node-group-backoff-duration", &nodes.MaxBackoff, 30*minute, "The longest that the backoff becomes with further failures."),
			acts("node-group-backoff-reset-timeout", &nodes.BackoffReset, 3*hour, "Time without a failure after which the backoff starts again from the initial value."),
			acts("force-delete-failed-nodes", &nodes.ForceDeleteFailed, false, "Delete instances that failed to be created, also below the node group's minimum."),
			acts("force-delete-unregistered-nodes", &nodes.ForceDeleteUnregistered, false, "Delete instances that never registered, also below the node group's minimum."),
			acts("max-unregistered-deletions-per-hour", &nodes.MaxUnregisteredDeletions, 3, "Most unregistered instances that are deleted in an hour, of those that were not seen being created. 0 keeps them all.").onlyOurs(),
			acts("force-ds", &nodes.ForceDaemonSets, false, "Assume that a new node runs every DaemonSet that matches it, also those that the node group's live nodes lack."),
			acts("scale-from-unschedulable", &nodes.ScaleFromUnschedulable, false, "Assume that a new node is not cordoned although the node group's live nodes are."),
			acts("node-info-cache-expire-time", &nodes.TemplateCacheLifetime, 87600*hour, "How long a node group's last live node remains its template node."),
		}},
		{"Scale-down", []flag{
			acts("scale-down-enabled", &scaleDown.Enabled, true, "Remove nodes that are not needed."),
			acts("scale-down-unready-enabled", &scaleDown.UnreadyEnabled, true, "Remove unready nodes too."),
			acts("scale-down-utilization-threshold", &scaleDown.UtilizationThreshold, 0.5, "A node may go when the requested shares of its CPU and memory are both at or below this."),
			acts("scale-down-gpu-utilization-threshold", &scaleDown.GPUUtilizationThreshold, 0.5, "A GPU node may go when the requested share of its GPUs is at or below this."),
			acts("ignore-daemonsets-utilization", &scaleDown.IgnoreDaemonSets, false, "Do not count DaemonSet pods in those shares."),
			acts("ignore-mirror-pods-utilization", &scaleDown.IgnoreMirrorPods, false, "Do not count mirror pods in those shares."),
			acts("scale-down-unneeded-time", &scaleDown.UnneededTime, 10*minute, "Time for which a ready node must be unneeded before it goes."),
			acts("scale-down-unready-time", &scaleDown.UnreadyTime, 20*minute, "Time for which an unready node must be unneeded before it goes."),
			acts("scale-down-delay-after-add", &scaleDown.DelayAfterAdd, 10*minute, "Pause in scale-down after a scale-up."),
			acts("scale-down-delay-after-delete", &scaleDown.DelayAfterDelete, 0, "Pause in scale-down after a node deletion has started."),
			acts("scale-down-delay-after-failure", &scaleDown.DelayAfterFailure, 3*minute, "Pause in scale-down after a node deletion has failed."),
			acts("scale-down-delay-type-local", &scaleDown.DelaysPerGroup, false, "Those three pauses hold only for the node group concerned."),
			acts("unremovable-node-recheck-timeout", &scaleDown.RecheckTimeout, 5*minute, "Time before a node that could not be emptied is tried again."),
			acts("node-deletion-candidate-ttl", &scaleDown.CandidateTTL, 0, "After a restart, a DeletionCandidate soft taint younger than this keeps its node's unneeded time. 0 starts all timers afresh."),
			acts("scale-down-simulation-timeout", &scaleDown.SimulationTimeout, 30*second, "Time that one decision may spend on simulating drains. The nodes that it does not get to come first in the next. 0 is no limit."),
			acts("max-scale-down-parallelism", &scaleDown.MaxParallelism, 10, "Most nodes being deleted at one time."),
			acts("max-empty-bulk-delete", &u.emptyBulkDelete, 10, "The older name of --max-scale-down-parallelism, which wins if both are given."),
			acts("max-drain-parallelism", &scaleDown.MaxDrainParallelism, 1, "Most nodes being drained at one time."),
			acts("max-bulk-soft-taint-count", &scaleDown.MaxSoftTaints, 10, "Most soft taints added or removed in one loop iteration. 0 sets none."),
			acts("skip-nodes-with-system-pods", &scaleDown.SkipSystemPods, true, "Keep a node that runs a kube-system pod with no disruption budget."),
			acts("blocking-system-pod-distruption-timeout", &scaleDown.SystemPodTimeout, hour, "Age at which such a pod no longer keeps its node. The spelling is upstream's."),
			acts("skip-nodes-with-local-storage", &scaleDown.SkipLocalStorage, true, "Keep a node that runs a pod with a hostPath, an emptyDir on disk or an ephemeral local volume."),
			acts("skip-nodes-with-custom-controller-pods", &scaleDown.SkipCustomControllers, true, "Keep a node that runs a pod whose owner is not one of Kubernetes' own workload kinds."),
			acts("min-replica-count", &scaleDown.MinReplicaCount, 0, "Keep a node that runs a pod of a ReplicaSet or ReplicationController smaller than this."),
			acts("enable-pod-group-support", &scaleDown.KeepGangs, false, "Keep a node that runs a pod of a PodGroup whose gang has a minCount above 1."),
		}},
		{"Draining", []flag{
			acts("cordon-node-before-terminating", &o.Drain.Cordon, true, "Cordon a node as well as tainting it."),
			acts("max-concurrent-nodes-tainting", &o.Drain.MaxConcurrentTainting, 5, "Most nodes that are tainted or untainted for deletion at one time."),
			acts("node-delete-delay-after-taint", &o.Drain.DelayAfterTaint, 5*second, "Time that the scheduler gets to see the taint before the drain starts."),
			acts("max-graceful-termination-sec", &o.Drain.MaxGracefulSeconds, 600, "The longest grace period of an evicted pod, in seconds."),
			acts("drain-priority-config", &u.drainPriorities, "", "Drain by priority group, lowest priority first, as PRIORITY:SECONDS,... Use it in place of --max-graceful-termination-sec."),
			acts("max-pod-eviction-time", &o.Drain.MaxEvictionTime, 2*minute, "Time for which a refused eviction is tried again."),
			acts("daemonset-eviction-for-empty-nodes", &o.Drain.EvictDaemonSetsEmpty, false, "Evict the DaemonSet pods of an empty node."),
			acts("daemonset-eviction-for-occupied-nodes", &o.Drain.EvictDaemonSetsOccupied, true, "Evict the DaemonSet pods of a node that is drained."),
			acts("node-deletion-delay-timeout", &o.Drain.DeletionDelayTimeout, 2*minute, "The longest that delay-deletion annotations hold back a drained node."),
			acts("node-deletion-batcher-interval", &o.Drain.BatchInterval, 0, "Time to gather a node group's deletions into one Azure call."),
		}},
		{"Local storage", []flag{
			acts("local-storage-scale-up-persistent", &localStorage.ScaleUpPersistent, false, "Add nodes for pods with a persistent TopoLVM claim.").onlyOurs(),
			acts("local-storage-scale-up-static-ephemeral", &localStorage.ScaleUpStaticEphemeral, false, "Add nodes for pods with an ephemeral claim on a static local class.").onlyOurs(),
			acts("local-storage-protect-volumes", &localStorage.ProtectVolumes, true, "Keep a node that holds a persistent local volume, whether or not a pod uses it.").onlyOurs(),
			acts("local-storage-publish-timeout", &localStorage.PublishTimeout, 10*minute, "Time that a new node has to publish its storage capacity.").onlyOurs(),
		}},
		{"Kubernetes API", []flag{
			acts("kubeconfig", &o.Kube.Kubeconfig, "", "Path of a kubeconfig. Without it or --kubernetes, the pod's service account is used."),
			acts("kubernetes", &o.Kube.Server, "", "URL of the API server, if there is no --kubeconfig."),
			acts("namespace", &o.Kube.Namespace, "kube-system", "Where the Lease and the status and priority ConfigMaps are."),
			acts("kube-client-qps", &o.Kube.QPS, 5, "Requests per second to the API server, for each of these: taints and evictions, soft taints, events and the status. The reads that guard a deletion are not limited. A negative value lifts the limit.").maybeNegative(),
			acts("kube-client-burst", &o.Kube.Burst, 10, "Requests that may exceed that rate at once."),
		}},
		{"Leader election", []flag{
			acts("leader-elect", &o.Election.Enabled, true, "Write only while holding the Lease, so that replicas can stand by."),
			acts("leader-elect-resource-name", &o.Election.LeaseName, "cluster-autoscaler", "The Lease's name. Another name needs its own RBAC rule."),
			acts("leader-elect-resource-lock", &u.lock, "leases", "The kind of lock. Any value but leases stops start-up."),
			acts("leader-elect-lease-duration", &o.Election.LeaseDuration, 15*second, "Time without a renewal after which a standby takes over."),
			acts("leader-elect-renew-deadline", &o.Election.RenewDeadline, 10*second, "Time without a renewal after which the leader exits."),
			acts("leader-elect-retry-period", &o.Election.RetryPeriod, 2*second, "Time between tries to take or renew the Lease."),
		}},
		{"Status, metrics and health", []flag{
			acts("address", &o.Server.Address, ":8085", "HOST:PORT on which /metrics and /health-check are served."),
			acts("max-inactivity", &o.Server.MaxInactivity, 10*minute, "Time without a loop iteration after which the health check fails."),
			acts("max-failing-time", &o.Server.MaxFailingTime, 15*minute, "Time without a successful loop iteration after which the health check fails."),
			acts("max-startup-time", &o.Server.MaxStartupTime, 20*minute, "Time that the health check allows for the first successful loop iteration. It is never less than the two above."),
			acts("write-status-configmap", &o.Report.WriteStatus, true, "Write the status ConfigMap and the events that belong to it."),
			acts("status-config-map-name", &o.Report.StatusName, "cluster-autoscaler-status", "The status ConfigMap's name. Another name needs its own RBAC rule."),
			acts("record-duplicated-events", &o.Report.DuplicateEvents, false, "Send an event again although the same one went out in the last five minutes."),
			acts("emit-per-nodegroup-metrics", &o.Report.PerGroupMetrics, false, "Export the node_group_* metrics, with a series for each node group."),
			acts("node-removal-latency-tracking-enabled", &o.Report.RemovalLatency, false, "Export node_removal_latency_seconds."),
			acts("profiling", &o.Server.Profiling, false, "Serve Go's profiles at /debug/pprof/."),
			acts("debugging-snapshot-enabled", &o.Server.Snapshots, false, "Serve a debugging snapshot, the input of a loop iteration, at /snapshotz."),
			acts("answer-questions", &o.Server.Questions, true, "Answer the kubectl plugin on --address. Only a port-forward, or a process in the pod's own network, can ask.").onlyOurs(),
		}},
		{"Logs", []flag{
			acts("v", &o.logging.verbosity, 0, "How much to log: higher is more. Also -v."),
			acts("logging-format", &o.logging.format, formatText, "Either text or json."),
			acts("logtostderr", &o.logging.toStderr, true, "Log to standard error. Set it to false to use --log-file."),
			acts("log-file", &o.logging.file, "", "Path of a file to append to, with --logtostderr=false."),
			acts("alsologtostderr", &o.logging.alsoToStderr, false, "Send all that goes to the file to standard error too."),
			acts("stderrthreshold", &u.stderrThreshold, since(36, "INFO", "ERROR"), "The lowest severity of text logs on standard error: INFO, WARNING, ERROR or FATAL."),
		}},
	}, compatibilityTopics()...)
}
