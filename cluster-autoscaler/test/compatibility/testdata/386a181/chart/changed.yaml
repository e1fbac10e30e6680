image: {repository: registry.example/tideline, tag: v1, pullPolicy: Always, pullSecrets: [pull]}
autoscalingGroups: [{name: web, minSize: 1, maxSize: 5}]
vmsPools: {enabled: true, clusterName: aks, clusterResourceGroup: aks-group}
localStorage: {scaleUpPersistent: true, scaleUpStaticEphemeral: true, protectVolumes: false, publishTimeout: 7m}
nodeGroupAPI: {enabled: true}
expanderPriorities: {10: [web]}
priorityConfigMapAnnotations: {of: priorities}
azureSubscriptionID: subscription
azureResourceGroup: nodes
azureTenantID: tenant
azureClientID: client
azureClientSecret: made-up
azureEnableForceDelete: true
azureEnableVMSSEtag: true
azureSizeRefreshPeriod: 45s
extraArgs: {v: 2, expander: priority}
customArgs: [--scan-interval=20s]
extraEnv: {LOCATION: eastus}
extraEnvConfigMaps: {FROM_MAP: {name: map, key: a}}
extraEnvSecrets: {FROM_SECRET: {name: secret, key: b}}
envFromSecret: all-secret
envFromConfigMap: all-map
extraVolumes: [{name: scratch, emptyDir: {}}]
extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
extraVolumeSecrets: {certificate: {name: certificate, mountPath: /certificate}}
fullnameOverride: scaler
additionalLabels: {of: all}
podLabels: {pod: label}
podAnnotations: {of: pod}
deployment: {annotations: {of: deployment}}
replicaCount: 2
revisionHistoryLimit: 3
updateStrategy: {type: Recreate}
resources: {requests: {cpu: 100m}}
securityContext: {runAsUser: 1000}
containerSecurityContext: {runAsGroup: 1000}
livenessProbe: {timeoutSeconds: 9}
readinessProbe: {enabled: true}
startupProbe: {enabled: true}
initContainers: [{name: first, image: registry.example/first}]
affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname}]}}
nodeSelector: {pool: system}
tolerations: [{operator: Exists}]
topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}]
priorityClassName: high
dnsPolicy: Default
dnsConfig: {searches: [example.com]}
hostNetwork: true
podDisruptionBudget: {maxUnavailable: null, minAvailable: 1, annotations: {of: budget}}
vpa: {enabled: true, updateMode: Initial, recommender: other, containerPolicy: {maxAllowed: {cpu: "1"}}}
rbac:
  annotations: {of: roles}
  additionalRules: [{apiGroups: [example.com], resources: [things], verbs: [get]}]
  serviceAccount: {name: account, annotations: {of: account}, automountServiceAccountToken: false}
service:
  type: LoadBalancer
  servicePort: 9000
  portName: metrics
  annotations: {of: service}
  labels: {service: label}
  clusterIP: 192.0.2.1
  loadBalancerIP: 192.0.2.2
  externalIPs: [192.0.2.3]
  loadBalancerSourceRanges: [192.0.2.0/24]
serviceMonitor:
  enabled: true
  namespace: monitors
  interval: 30s
  path: /other
  selector: {release: other}
  annotations: {of: monitor}
  relabelings: [{action: labeldrop, regex: a}]
  metricRelabelings: [{action: labeldrop, regex: b}]
prometheusRule: {enabled: true, namespace: rules, interval: 1m, rules: [{alert: Down, expr: up == 0}], additionalLabels: {rule: label}}
grafanaDashboard: {enabled: true, namespace: dashboards, labels: {dashboard: label}, annotations: {of: dashboard}}
extraObjects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-extra"}}]
