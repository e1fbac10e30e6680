# An add-on to another example: a leader and a standby, in different zones.
replicaCount: 2
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: DoNotSchedule
    labelSelector:
      matchLabels:
        app.kubernetes.io/name: azure-cluster-autoscaler
    # Spread each revision by itself, or a rollout can leave both replicas in one zone.
    matchLabelKeys: [pod-template-hash]
podDisruptionBudget:
  minAvailable: 1
