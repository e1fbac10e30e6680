# An add-on to another example: upstream decides, and Tideline is its Azure provider.
providerMode:
  enabled: true
  upstreamImage:
    repository: registry.example/upstream/cluster-autoscaler
    tag: v1.35.0
