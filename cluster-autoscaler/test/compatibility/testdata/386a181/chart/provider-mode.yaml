image: {repository: registry.example/tideline, tag: v1}
autoDiscovery: {clusterName: aks}
azureUseManagedIdentityExtension: true
azureUserAssignedIdentityID: identity
secretKeyRefNameOverride: own-secret
nameOverride: scaler
deployment: {selector: {own: deployment}}
podDisruptionBudget: {selector: {own: budget}}
service: {selector: {own: service}}
rbac: {clusterScoped: false}
providerMode:
  enabled: true
  upstreamImage: {repository: registry.example/upstream, tag: v1.35.0}
  upstreamEnv: [{name: GOGC, value: "50"}]
  upstreamVolumeMounts: [{name: scratch, mountPath: /scratch}]
  resources: {requests: {cpu: 50m}}
extraVolumes: [{name: scratch, emptyDir: {}}]
