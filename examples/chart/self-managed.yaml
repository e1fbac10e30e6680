# A cluster of your own with an external cloud controller, on the control plane's managed identity.
image:
  repository: registry.example/tideline
autoscalingGroups:
  - {name: workers, minSize: 0, maxSize: 20}
azureSubscriptionID: 00000000-0000-0000-0000-000000000000
azureResourceGroup: cluster
azureUseManagedIdentityExtension: true
extraArgs:
  # For machines that take up to 30 minutes to register, and as long again to become ready.
  max-node-provision-time: 40m
  max-node-startup-time: 40m
# Distributions differ in the label's name and in its value, so either name will do.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
        - matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  - {key: node-role.kubernetes.io/master, operator: Exists}
  # Add this one to start before the cloud controller has initialized the control plane's nodes.
  # - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
