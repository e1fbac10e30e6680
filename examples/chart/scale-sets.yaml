# Two scale sets, of which the Spot one is preferred, with a service principal.
image:
  repository: registry.example/tideline
autoscalingGroups:
  - {name: regular, minSize: 1, maxSize: 10}
  - {name: spot, minSize: 0, maxSize: 50}
# Your own Secret, with the keys SubscriptionID, ResourceGroup, TenantID, ClientID and ClientSecret.
secretKeyRefNameOverride: azure-credentials
azureSizeRefreshPeriod: 15s
extraArgs:
  expander: priority,least-waste
expanderPriorities:
  20: ["^spot$"]
  10: [".*"]
