# A made-up cluster of two nodes, cut down from the form that `kubectl get -o yaml` writes.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: web000000
    labels: {kubernetes.io/hostname: web000000, role: web}
  spec:
    providerID: azure:///subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/shop-nodes/providers/Microsoft.Compute/virtualMachineScaleSets/web/virtualMachines/0
  status:
    capacity: {cpu: "4", memory: 16Gi, pods: "110"}
    allocatable: {cpu: 3860m, memory: 14Gi, pods: "110"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: web000001
    labels: {kubernetes.io/hostname: web000001, role: web}
  spec:
    providerID: azure:///subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/shop-nodes/providers/Microsoft.Compute/virtualMachineScaleSets/web/virtualMachines/1
  status:
    capacity: {cpu: "4", memory: 16Gi, pods: "110"}
    allocatable: {cpu: 3860m, memory: 14Gi, pods: "110"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Pod
  metadata: {name: debug, namespace: shop}
  spec:
    nodeName: web000000
    containers: [{name: shell, resources: {requests: {cpu: 100m}}}]
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: topolvm-provisioner}
  provisioner: topolvm.io
  volumeBindingMode: WaitForFirstConsumer
  parameters: {csi.storage.k8s.io/fstype: xfs}
