package options

// compatibilityTopics lists upstream's flags that have no effect here.
// They parse, so that an existing command line keeps working.
func compatibilityTopics() []topic {
	const (
		onePlan     = "One plan always covers all node groups."
		oneLimit    = "--max-binpacking-time bounds this work too."
		allNodes    = "Every node is considered in each loop iteration."
		noCreation  = "Node groups are never created or deleted."
		workers     = "The number of workers is not configurable."
		allRequests = "Every request that is due is tried in each loop iteration."
		cloud       = "For another cloud."
		klog        = "A detail of upstream's logging."
	)
	return []topic{
		{"Accepted and ignored", []flag{
			ignored("enable-csi-node-aware-scheduling", false, "Volume attach limits are always respected."),
			ignored("estimator", "binpacking", "There is one estimator. Any other value stops start-up."),
			ignored("fastpath-binpacking-enabled", false, "Shortcuts are taken whenever they give the same answer."),
			ignored("parallel-scale-up", false, onePlan),
			ignored("salvo-scale-up", false, onePlan),
			ignored("salvo-scale-up-budget", minute, onePlan),
			ignored("scaleup-simulation-for-skipped-node-groups-enabled", false, "A skipped node group is reported with the reason for skipping it."),
			ignored("max-bulk-soft-taint-time", 3*second, "Only --max-bulk-soft-taint-count limits soft taints."),
			ignored("scale-down-candidates-pool-min-count", 50, allNodes),
			ignored("scale-down-candidates-pool-ratio", 0.1, allNodes),
			ignored("scale-down-non-empty-candidates-count", 30, allNodes),
			ignored("dynamic-node-delete-delay-after-taint-enabled", false, "The pause is always --node-delete-delay-after-taint."),
			ignored("cluster-snapshot-parallelism", 16, workers),
			ignored("predicate-parallelism", 4, workers),
			ignored("async-node-groups", false, noCreation),
			ignored("node-autoprovisioning-enabled", false, noCreation),
			ignored("max-autoprovisioned-node-group-count", 15, noCreation),
			ignored("feature-gates", []string(nil), "The embedded scheduler runs with its release's default gates."),
			ignored("kube-api-content-type", "application/vnd.kubernetes.protobuf", "The encoding is not configurable."),
			ignored("leader-elect-resource-namespace", "", "The Lease is in --namespace, as upstream's is."),
			ignored("max-node-skip-eval-time-tracker-enabled", false, "Its metric is not exported."),

			ignored("check-capacity-batch-processing", false, allRequests),
			ignored("check-capacity-provisioning-request-batch-timebox", 10*second, allRequests),
			ignored("check-capacity-provisioning-request-max-batch-size", 10, allRequests),
			ignored("provisioning-request-max-backoff-cache-size", 1000, "Every request's backoff is remembered."),
			ignored("enable-graceful-degradation", false, oneLimit),
			ignored("pending-pods-batching-timeout", 4*minute, oneLimit),
			ignored("enable-inter-pod-affinity-hostname-fast-path", false, "Shortcuts are taken whenever they give the same answer."),
			ignored("scheduler-verbosity", -1, "The embedded scheduler does not log. Its verdicts are in the reasons."),

			ignored("aws-use-static-instance-list", false, cloud),
			ignored("bulk-mig-instances-listing-enabled", false, cloud),
			ignored("cloud-provider-gce-l7lb-src-cidrs", "130.211.0.0/22,35.191.0.0/16", cloud),
			ignored("cloud-provider-gce-lb-src-cidrs", "130.211.0.0/22,209.85.152.0/22,209.85.204.0/22,35.191.0.0/16", cloud),
			ignored("cluster-name", "", "For another cloud. On Azure, set CLUSTER_NAME."),
			ignored("clusterapi-cloud-config-authoritative", false, cloud),
			ignored("gce-concurrent-refreshes", 1, cloud),
			ignored("gce-expander-ephemeral-storage-support", true, cloud),
			ignored("gce-mig-instances-min-refresh-wait-time", 5*second, cloud),
			ignored("regional", false, cloud),
			ignored("user-agent", "cluster-autoscaler", cloud),

			ignored("add-dir-header", false, klog),
			ignored("alsologtostderrthreshold", "INFO", klog),
			ignored("legacy-stderr-threshold-behavior", false, klog),
			ignored("log-backtrace-at", ":0", klog),
			ignored("log-dir", "", klog),
			ignored("log-file-max-size", uint64(1800), klog),
			ignored("log-flush-frequency", 5*second, klog),
			ignored("log-json-info-buffer-size", "0", klog),
			ignored("log-json-split-stream", false, klog),
			ignored("log-text-info-buffer-size", "0", klog),
			ignored("log-text-split-stream", false, klog),
			ignored("one-output", false, klog),
			ignored("skip-headers", false, klog),
			ignored("skip-log-headers", false, klog),
			ignored("vmodule", "", klog),
		}},
	}
}
