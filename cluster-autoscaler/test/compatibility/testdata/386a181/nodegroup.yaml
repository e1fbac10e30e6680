apiVersion: tideline.internal/v1alpha1
kind: NodeGroup
metadata:
  creationTimestamp: "2026-12-26T16:50:06Z"
  generation: 2
  name: web
  resourceVersion: "601"
  uid: 0575db40-2f5f-4456-a513-cd7fe7045978
spec:
  maxSize: 3
  minSize: 0
status:
  azureID: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/mc_sandbox_nodes/providers/Microsoft.Compute/virtualMachineScaleSets/web
  conditions:
  - lastTransitionTime: "2026-12-26T16:50:06Z"
    message: ""
    observedGeneration: 2
    reason: Healthy
    status: "True"
    type: Ready
  lastReadyGeneration: 2
  maxSize: 3
  minSize: 0
  observedGeneration: 2
  readyNodes: 1
  targetSize: 1
