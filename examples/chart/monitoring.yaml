# An add-on to another example: scraping, alerts and a dashboard, for the Prometheus operator.
extraArgs:
  emit-per-nodegroup-metrics: true
serviceMonitor:
  enabled: true
prometheusRule:
  enabled: true
  defaultRules: true
  additionalLabels:
    release: prometheus-operator
grafanaDashboard:
  enabled: true
  namespace: monitoring
