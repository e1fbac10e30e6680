{{- if not .Values.secretKeyRefNameOverride }}
apiVersion: v1
kind: Secret
{{ include "tideline.metadata" (dict "root" .) }}
data: {{- include "tideline.secretData" . | nindent 2 }}
{{- end }}
