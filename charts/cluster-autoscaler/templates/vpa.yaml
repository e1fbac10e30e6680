{{- if (.Values.vpa).enabled }}
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
{{ include "tideline.metadata" (dict "root" .) }}
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "tideline.fullname" . | quote }}
  {{- with .Values.vpa.recommender }}
  recommenders:
    - name: {{ quote . }}
  {{- end }}
  updatePolicy:
    updateMode: {{ .Values.vpa.updateMode | default "Auto" | quote }}
  resourcePolicy:
    containerPolicies:
      {{- list (merge (dict "containerName" (include "tideline.name" .)) (.Values.vpa.containerPolicy | default dict)) | toYaml | nindent 6 }}
{{- end }}
