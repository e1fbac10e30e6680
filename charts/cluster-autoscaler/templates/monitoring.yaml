{{- if (.Values.serviceMonitor).enabled }}
{{- $monitor := .Values.serviceMonitor }}
{{- $ports := list ((.Values.service).portName | default "http") }}
{{- if (.Values.providerMode).enabled }}{{ $ports = append $ports "provider" }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "tideline.metadata" (dict "root" . "namespace" $monitor.namespace "ownLabelsOnly" true "labels" $monitor.selector "annotations" $monitor.annotations) }}
spec:
  namespaceSelector:
    matchNames: [{{ .Release.Namespace | quote }}]
  selector:
    matchLabels: {{- include "tideline.baseLabels" . | fromJson | toYaml | nindent 6 }}
  endpoints:
    {{- range $ports }}
    - port: {{ quote . }}
      {{- range $field, $value := pick $monitor "interval" "path" "relabelings" "metricRelabelings" }}
      {{- if $value }}
      {{- tpl (dict $field $value | toYaml) $ | nindent 6 }}
      {{- end }}
      {{- end }}
    {{- end }}
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
{{- $rule := .Values.prometheusRule }}
{{- $rules := tpl ($rule.rules | default list | toYaml) . | fromYamlArray }}
{{- if $rule.defaultRules }}{{ $rules = concat (.Files.Get "files/alerts.yaml" | fromYamlArray) $rules }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "tideline.metadata" (dict "root" . "namespace" $rule.namespace "ownLabelsOnly" true "labels" $rule.additionalLabels) }}
spec:
  groups:
    - name: {{ include "tideline.fullname" . | quote }}
      {{- with $rule.interval }}
      interval: {{ quote . }}
      {{- end }}
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
{{- if (.Values.grafanaDashboard).enabled }}
{{- $dashboard := .Values.grafanaDashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "tideline.metadata" (dict "root" . "name" (printf "%s-dashboard" (include "tideline.fullname" .)) "namespace" $dashboard.namespace
  "labels" ($dashboard.labels | default (dict "grafana_dashboard" "1")) "annotations" $dashboard.annotations) }}
data:
  tideline.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
