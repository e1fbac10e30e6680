{{- with .Values.podDisruptionBudget }}
{{- if ne (toJson .enabled) "false" }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "tideline.metadata" (dict "root" $ "annotations" .annotations) }}
spec:
  selector: {{- include "tideline.selector" (list .selector (include "tideline.baseLabels" $ | fromJson)) | fromJson | toYaml | nindent 4 }}
  {{- $field := or .minAvailable (has (toJson .maxUnavailable) (list "null" "\"\"")) | empty | ternary "maxUnavailable" "minAvailable" }}
  {{- $amount := include "tideline.text" (get . $field) }}
  {{- /* The API takes a string only as a percentage. */}}
  {{- if not (regexMatch "^([0-9]+%?)?$" $amount) }}
  {{- fail (printf "podDisruptionBudget.%s is %q, but must be a whole number or a percentage" $field $amount) }}
  {{- end }}
  {{ $field }}: {{ hasSuffix "%" $amount | ternary (quote $amount) (atoi $amount) }}
{{- end }}
{{- end }}
