apiVersion: tideline.internal/v1alpha1
kind: NodeGroupInstance
metadata:
  creationTimestamp: "2026-12-26T16:50:06Z"
  generation: 2
  name: web-0
  resourceVersion: "602"
  uid: 599ff396-3a09-40d9-b5bd-eccb690b94eb
spec:
  remove: true
status:
  conditions:
  - lastTransitionTime: "2026-12-26T16:50:06Z"
    message: ""
    observedGeneration: 2
    reason: Ready
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-26T16:50:06Z"
    message: pod default/database-6d644cbff9-m282m is annotated cluster-autoscaler.kubernetes.io/safe-to-evict=false;
      remove the annotation
    observedGeneration: 2
    reason: BlockedByPod
    status: "False"
    type: Removing
  group: web
  nodeName: web000000
  observedGeneration: 2
  phase: Ready
  providerID: azure:///subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/mc_sandbox_nodes/providers/Microsoft.Compute/virtualMachineScaleSets/web/virtualMachines/0
  vmID: aaaaaaaa-0000-4000-8000-000000000002
  zone: eastus-1
