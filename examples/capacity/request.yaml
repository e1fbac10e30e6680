# Asks for room for four pods at once, or for none.
apiVersion: v1
kind: PodTemplate
metadata: {name: worker, namespace: shop}
template:
  spec:
    containers:
      - name: worker
        image: registry.example/worker
        resources:
          requests: {cpu: "6", memory: 8Gi}
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: training, namespace: shop}
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  podSets:
    - podTemplateRef: {name: worker}
      count: 4
