{{- with .Values.service }}
{{- if .create }}
apiVersion: v1
kind: Service
{{ include "tideline.metadata" (dict "root" $ "labels" .labels "annotations" .annotations) }}
spec:
  selector: {{- include "tideline.strings" (list (.selector | default (include "tideline.baseLabels" $ | fromJson))) | fromJson | toYaml | nindent 4 }}
  ports:
    - name: {{ .portName | default "http" | quote }}
      port: {{ .servicePort | default 8085 | int }}
      protocol: TCP
      targetPort: {{ include "tideline.port" $ }}
    {{- if ($.Values.providerMode).enabled }}
    - name: provider
      port: 8087
      protocol: TCP
      targetPort: 8087
    {{- end }}
  {{- range $field, $value := pick . "type" "clusterIP" "loadBalancerIP" "externalIPs" "loadBalancerSourceRanges" }}
  {{- if $value }}
  {{ $field }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
