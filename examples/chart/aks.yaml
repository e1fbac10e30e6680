# AKS with workload identity: a VMs pool, and every scale set or pool that has the discovery tags.
image:
  repository: registry.example/tideline
autoDiscovery:
  clusterName: shop
autoscalingGroups:
  - {name: batch/Standard_D8s_v3, minSize: 0, maxSize: 20}
vmsPools:
  enabled: true
  clusterName: shop
  clusterResourceGroup: shop
azureSubscriptionID: 00000000-0000-0000-0000-000000000000
azureResourceGroup: MC_shop_shop_eastus
azureUseWorkloadIdentityExtension: true
# Not podLabels, which would join the Deployment's selector.
additionalLabels:
  azure.workload.identity/use: "true"
rbac:
  serviceAccount:
    annotations:
      azure.workload.identity/client-id: 11111111-1111-1111-1111-111111111111
