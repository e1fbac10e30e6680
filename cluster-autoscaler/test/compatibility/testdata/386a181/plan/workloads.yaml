# Try these with `cluster-autoscaler plan --add`.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache, namespace: shop}
spec:
  replicas: 10
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      containers:
        - name: cache
          image: registry.example/cache
          resources: {requests: {cpu: 500m}}
      volumes:
        - name: scratch
          ephemeral:
            volumeClaimTemplate:
              spec:
                storageClassName: topolvm-provisioner
                accessModes: [ReadWriteOnce]
                resources: {requests: {storage: 30Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: report, namespace: shop}
spec:
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      nodeSelector: {role: batch}
      tolerations: [{key: role, value: batch}]
      containers:
        - name: report
          image: registry.example/report
          resources: {requests: {cpu: "3"}}
---
apiVersion: v1
kind: Pod
metadata: {name: train, namespace: shop}
spec:
  containers:
    - name: train
      image: registry.example/train
      resources: {requests: {cpu: "16"}}
