# With 100Gi on each node, these ten pods get four nodes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scratch
spec:
  replicas: 10
  selector:
    matchLabels: {app: scratch}
  template:
    metadata:
      labels: {app: scratch}
      annotations:
        # Without this, a pod with a local volume keeps its node.
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: scratch
    spec:
      containers:
        - name: app
          image: registry.example/app
          resources:
            requests: {cpu: 100m}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: scratch
          ephemeral:
            volumeClaimTemplate:
              spec:
                storageClassName: ephemeral-local-data
                accessModes: [ReadWriteOnce]
                resources:
                  requests: {storage: 30Gi}
