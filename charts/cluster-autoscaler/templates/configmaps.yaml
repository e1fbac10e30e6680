{{- if and .Values.expanderPriorities (include "tideline.usesPriorities" .) }}
---
apiVersion: v1
kind: ConfigMap
{{ include "tideline.metadata" (dict "root" . "name" "cluster-autoscaler-priority-expander" "annotations" .Values.priorityConfigMapAnnotations) }}
data:
  {{- if kindIs "string" .Values.expanderPriorities }}
  priorities: {{ toJson .Values.expanderPriorities }}
  {{- else }}
  {{- /* toYaml would quote the priorities, which must stay numbers. */}}
  priorities: |
    {{- range $priority, $patterns := .Values.expanderPriorities }}
    {{ atoi $priority }}: {{- toYaml $patterns | nindent 6 }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if (.Values.providerMode).enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "tideline.metadata" (dict "root" . "name" (printf "%s-provider" (include "tideline.fullname" .))) }}
data:
  provider.yaml: |
    address: 127.0.0.1:8086
{{- end }}
