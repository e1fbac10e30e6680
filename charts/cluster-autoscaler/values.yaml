# values.schema.json and docs/chart-values.md are generated from this file: run `make chart-docs`.
# A key's type is that of its default, unless an @schema line says more.

## Image

image:
  # Required. Where you pushed Tideline's image.
  repository: ""
  # If empty, the chart's `appVersion`.
  # @schema {type: [string, integer]}
  tag: ""
  # The pull policy of every image.
  # @schema {enum: [Always, IfNotPresent, Never, null]}
  pullPolicy: IfNotPresent
  # Names of pull Secrets.
  # @schema {items: {type: string}}
  pullSecrets: []

## Node groups

# Only `azure` is accepted.
# @schema {enum: [azure, null]}
cloudProvider: azure
# Groups as `{name, minSize, maxSize}`. A name is a scale set, or `POOL/SIZE` for a VMs pool.
# @schema {items: {type: object, required: [name, minSize, maxSize], properties: {name: {type: string, minLength: 1},
# @schema minSize: {type: [integer, string], minimum: 0, pattern: '^[0-9]+$'}, maxSize: {type: [integer, string], minimum: 0, pattern: '^[0-9]+$'}}}}
autoscalingGroups: []
autoDiscovery:
  # Manage the groups tagged `cluster-autoscaler-enabled=true` and `cluster-autoscaler-name` with this value. Templated.
  clusterName: ""
vmsPools:
  # Allow AKS VMs pools. It needs the next two values.
  enabled: false
  # The AKS cluster. With its resource group, it also makes the templates of AKS scale sets exact.
  clusterName: ""
  # The resource group of the AKS cluster itself, not of its nodes.
  clusterResourceGroup: ""
localStorage:
  # Add nodes for pods with a persistent TopoLVM claim.
  scaleUpPersistent: false
  # Add nodes for pods with an ephemeral claim on a static local class.
  scaleUpStaticEphemeral: false
  # Keep a node that holds a persistent local volume.
  protectVolumes: true
  # Time that a new node has to publish its storage capacity. If empty, `10m`.
  # @schema {pattern: '^([0-9.]+(ns|us|ms|s|m|h))*$'}
  publishTimeout: ""
provisioningRequests:
  # Serve ProvisioningRequests, such as Kueue's.
  enabled: false
  # Install their definition, unless the cluster has one.
  installCRD: false
capacityBuffers:
  # Resolve CapacityBuffers, and hold their room. This allows creating pods, which is only ever a dry run.
  enabled: false
  # Install their definition, unless the cluster has one.
  installCRD: false
capacityQuotas:
  # Keep scale-ups within CapacityQuotas.
  enabled: false
  # Install their definition, unless the cluster has one.
  installCRD: false
nodeGroupAPI:
  # Install the NodeGroup and NodeGroupInstance resources, and use them.
  enabled: false
# For the `priority` expander: each priority with its list of name patterns, as a map or as YAML text.
# @schema {type: [object, string], propertyNames: {pattern: '^-?[0-9]+$'}, additionalProperties: {type: array, items: {type: string}}}
expanderPriorities: null
# Annotations of the priority ConfigMap.
priorityConfigMapAnnotations: {}

## Azure

# The subscription of the nodes.
azureSubscriptionID: ""
# The resource group of the nodes: `MC_...` on AKS.
azureResourceGroup: ""
# Only `vmss` is supported. It covers VMs pools too.
# @schema {pattern: '^([Vv][Mm][Ss][Ss])?$'}
azureVMType: vmss
# Use workload identity. It wins over the other identities.
azureUseWorkloadIdentityExtension: false
# Use the node's managed identity.
azureUseManagedIdentityExtension: false
# Client ID or resource ID of a user-assigned managed identity.
azureUserAssignedIdentityID: ""
# Tenant of the service principal, which is used if both switches above are off.
azureTenantID: ""
# Client ID of the service principal.
azureClientID: ""
# Secret of the service principal.
azureClientSecret: ""
# Read the values above from this Secret, and create none. Its keys are `SubscriptionID`, `ResourceGroup`, `VMType`,
# `UserAssignedIdentityID`, `TenantID`, `ClientID` and `ClientSecret`.
secretKeyRefNameOverride: ""
# Force the deletion of scale set VMs.
azureEnableForceDelete: false
# Passed on without effect: every resize carries an ETag.
azureEnableVMSSEtag: false
# How often a Spot group's size is read, in seconds or as a duration. If empty, 30 s, or the VMSS cache TTL if you set one.
# @schema {type: [string, integer], minimum: 0, pattern: '^([0-9]+|([0-9.]+(ns|us|ms|s|m|h))*)$'}
azureSizeRefreshPeriod: ""

## Arguments, variables and files

# Flags, as `--KEY=VALUE`. A key is cut at its first `_`, so that a flag can repeat. A null value gives a bare flag.
# @schema {additionalProperties: {type: [string, number, boolean, "null"]}}
extraArgs:
  logtostderr: true
  stderrthreshold: info
  v: 4
# Arguments as written, placed last.
# @schema {items: {type: [string, number, boolean]}}
customArgs: []
# Variables. One that the chart also sets replaces the chart's.
# @schema {additionalProperties: {type: [string, number, boolean, "null"]}}
extraEnv: {}
# Variables from ConfigMaps, as `NAME: {name, key}`. `name` defaults to the full name.
# @schema {additionalProperties: {type: object, required: [key]}}
extraEnvConfigMaps: {}
# Variables from Secrets, in the same form.
# @schema {additionalProperties: {type: object, required: [key]}}
extraEnvSecrets: {}
# A Secret whose keys all become variables.
envFromSecret: ""
# A ConfigMap whose keys all become variables.
envFromConfigMap: ""
# Volumes of the pod.
extraVolumes: []
# Mounts of Tideline's container.
extraVolumeMounts: []
# Secrets to mount read-only, as `VOLUME: {mountPath, name, items}`. `name` defaults to the full name.
# @schema {additionalProperties: {type: object, required: [mountPath]}}
extraVolumeSecrets: {}

## Provider mode

providerMode:
  # Run an upstream autoscaler, with Tideline beside it as its Azure provider.
  enabled: false
  upstreamImage:
    # Required in this mode.
    repository: ""
    # Required in this mode.
    tag: ""
  # Variables of upstream's container, as a list. `extraEnv` and its kin go to Tideline's only.
  upstreamEnv: []
  # Mounts of upstream's container, from `extraVolumes`.
  upstreamVolumeMounts: []
  # Resources of the provider. If empty, it requests 50m CPU and 64Mi, and is limited to 512Mi.
  resources: {}

## Names and labels

# Replaces `azure-cluster-autoscaler` in names and labels.
nameOverride: ""
# Replaces the full name, `RELEASE-azure-cluster-autoscaler`.
fullnameOverride: ""
# Labels of the objects and the pods. They can change at any time.
additionalLabels: {}
# Labels of the pods. They join the Deployment's selector, which cannot change: prefer `additionalLabels`.
podLabels: {}
# Annotations of the pods.
podAnnotations: {}
deployment:
  # Annotations of the Deployment.
  annotations: {}
  # Labels that replace its selector. The pods must have them.
  selector: {}

## The pod

# Replicas. One leads and the others stand by.
# @schema {minimum: 0}
replicaCount: 1
# Old ReplicaSets to keep.
# @schema {minimum: 0}
revisionHistoryLimit: 10
# The Deployment's `strategy`.
updateStrategy: {}
# Resources of the autoscaler, as written. If empty, it requests 100m CPU and 256Mi, and is limited to 1Gi.
resources: {}
# The pod's security context.
securityContext:
  seccompProfile: {type: RuntimeDefault}
# The containers' security context. `runAsUser: 0`, here or above, lifts `runAsNonRoot`.
containerSecurityContext:
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
# `enabled`, and any field of a probe. With no handler, it gets `/health-check` on the port of `--address`.
# @schema {properties: {enabled: {type: boolean}}}
livenessProbe: {enabled: true, timeoutSeconds: 5}
# The same, for readiness.
# @schema {properties: {enabled: {type: boolean}}}
readinessProbe: {enabled: false}
# The same, for start-up.
# @schema {properties: {enabled: {type: boolean}}}
startupProbe: {enabled: false}
# Init containers.
initContainers: []
# The pod's affinity.
affinity: {}
# The pod's node selector.
nodeSelector: {}
# The pod's tolerations.
tolerations: []
# The pod's spread constraints, as written: give each its `labelSelector`.
topologySpreadConstraints: []
# The pod's priority class.
priorityClassName: system-cluster-critical
# The pod's DNS policy.
dnsPolicy: ClusterFirst
# The pod's DNS settings.
dnsConfig: {}
# Run on the node's network. Refused in provider mode.
hostNetwork: false
podDisruptionBudget:
  # Create a disruption budget.
  enabled: true
  # A number or a percentage.
  # @schema {type: [integer, string]}
  maxUnavailable: 1
  # A number or a percentage. Unless it is 0, it wins over `maxUnavailable`.
  # @schema {type: [integer, string]}
  minAvailable: null
  # Annotations of the budget.
  annotations: {}
  # Labels that replace its selector.
  selector: {}
vpa:
  # Create a VerticalPodAutoscaler.
  enabled: false
  # Its update mode.
  updateMode: Auto
  # Its recommender.
  recommender: default
  # Its policy for the autoscaler's container.
  containerPolicy: {}

## Permissions

rbac:
  # Create the roles, their bindings and the ServiceAccount.
  create: true
  # Create the ClusterRole. Without it, grant its permissions yourself.
  clusterScoped: true
  # Annotations of the roles and bindings. Templated.
  annotations: {}
  # Rules to add to both roles.
  additionalRules: []
  serviceAccount:
    # Create the ServiceAccount.
    create: true
    # If empty, the full name, or `default` when `create` is false.
    name: ""
    # Its annotations, such as `azure.workload.identity/client-id`. Templated.
    annotations: {}
    # Mount its token.
    automountServiceAccountToken: true

## Monitoring

service:
  # Create a Service for the metrics.
  create: true
  # Its type.
  type: ClusterIP
  # Its port.
  # @schema {minimum: 1, maximum: 65535}
  servicePort: 8085
  # The name of that port.
  portName: http
  # Its annotations.
  annotations: {}
  # More labels.
  labels: {}
  # Labels that replace its selector.
  selector: {}
  # Its cluster address.
  clusterIP: ""
  # Its load balancer's address.
  loadBalancerIP: ""
  # Its external addresses.
  externalIPs: []
  # Who may reach its load balancer.
  loadBalancerSourceRanges: []
serviceMonitor:
  # Create a ServiceMonitor.
  enabled: false
  # Its namespace. If empty, the release's.
  namespace: monitoring
  # Time between scrapes.
  interval: 10s
  # The path to scrape.
  path: /metrics
  # Its own labels, by which Prometheus selects it.
  selector:
    release: prometheus-operator
  # Its annotations.
  annotations: {}
  # Relabelings of the target. Templated.
  # @schema {type: [array, object], maxProperties: 0}
  relabelings: []
  # Relabelings of the samples. Templated.
  # @schema {type: [array, object], maxProperties: 0}
  metricRelabelings: []
prometheusRule:
  # Create a PrometheusRule.
  enabled: false
  # Include the chart's own alerts.
  defaultRules: false
  # Its namespace. If empty, the release's.
  namespace: monitoring
  # Time between evaluations.
  interval: ""
  # Your own rules. Templated.
  rules: []
  # Its labels.
  additionalLabels: {}
grafanaDashboard:
  # Create a ConfigMap with a dashboard.
  enabled: false
  # Its namespace. If empty, the release's.
  namespace: ""
  # The labels by which Grafana's sidecar finds it.
  labels:
    grafana_dashboard: "1"
  # Its annotations.
  annotations: {}

## Other objects

# More manifests, as maps or as text. Templated.
# @schema {items: {type: [object, string]}}
extraObjects: []
