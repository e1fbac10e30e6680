- alert: ClusterAutoscalerHasNoLeader
  expr: absent(cluster_autoscaler_last_activity{activity="main"})
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: No replica of the autoscaler is leading, or none is scraped.
- alert: ClusterAutoscalerIsFailing
  expr: time() - max(cluster_autoscaler_last_activity{activity="mainSuccessful"}) > 600
  for: 1m
  labels: {severity: critical}
  annotations:
    summary: No pass has succeeded for ten minutes. The leader's log says why.
- alert: ClusterAutoscalerIsPaused
  expr: max(cluster_autoscaler_cluster_safe_to_autoscale) == 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Scaling is paused because too many nodes are unready.
- alert: ClusterAutoscalerPodsAreWaiting
  expr: max(cluster_autoscaler_unschedulable_pods_count{type="unschedulable"}) > 0
  for: 30m
  labels: {severity: warning}
  annotations:
    summary: There have been pods without a node for 30 minutes. `cluster-autoscaler plan` says why.
- alert: ClusterAutoscalerScaleUpsAreFailing
  expr: sum by (reason) (increase(cluster_autoscaler_failed_scale_ups_total[30m])) > 2
  labels: {severity: warning}
  annotations:
    summary: Scale-ups keep failing with {{ $labels.reason }}.
- alert: ClusterAutoscalerMachinesDoNotRegister
  expr: max(cluster_autoscaler_nodes_count{state="longUnregistered"}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Some machines run in Azure but have not joined the cluster.
- alert: ClusterAutoscalerIsThrottled
  expr: sum(rate(cluster_autoscaler_azure_throttled_requests_total[10m])) > 0
  for: 20m
  labels: {severity: warning}
  annotations:
    summary: Azure keeps throttling the autoscaler's requests.
- alert: ClusterAutoscalerRecoveredFromAPanic
  expr: sum(increase(cluster_autoscaler_recovered_panics_total[15m])) > 0
  labels: {severity: warning}
  annotations:
    summary: A pod, node or group was set aside after a panic. The leader's log has the stack.
