{{- include "tideline.check" . -}}
{{- $base := include "tideline.baseLabels" . | fromJson -}}
{{- $selected := include "tideline.strings" (list $base .Values.podLabels) | fromJson -}}
{{- $annotations := include "tideline.strings" (list .Values.podAnnotations) | fromJson -}}
{{- if not .Values.secretKeyRefNameOverride -}}
  {{- /* New credentials then restart the pods. */ -}}
  {{- $_ := set $annotations "checksum/credentials" (include "tideline.secretData" . | sha256sum) -}}
{{- end -}}

{{- $initContainers := .Values.initContainers | default list -}}
{{- $volumes := .Values.extraVolumes | default list -}}
{{- range $name, $secret := .Values.extraVolumeSecrets -}}
  {{- $source := pick $secret "items" | merge (dict "secretName" ($secret.name | default (include "tideline.fullname" $))) -}}
  {{- $volumes = append $volumes (dict "name" $name "secret" $source) -}}
{{- end -}}
{{- if (.Values.providerMode).enabled -}}
  {{- $initContainers = append $initContainers (include "tideline.provider" . | fromYaml) -}}
  {{- $volumes = append $volumes (dict "name" "provider-address" "configMap" (dict "name" (printf "%s-provider" (include "tideline.fullname" .)))) -}}
  {{- /* The workload identity webhook would otherwise give upstream a token too. */ -}}
  {{- $skip := "azure.workload.identity/skip-containers" -}}
  {{- $_ := set $annotations $skip (list (get $annotations $skip) (include "tideline.name" .) | compact | join ";") -}}
{{- end -}}

apiVersion: apps/v1
kind: Deployment
{{ include "tideline.metadata" (dict "root" . "annotations" (.Values.deployment).annotations) }}
spec:
  {{- range $field, $count := dict "replicas" .Values.replicaCount "revisionHistoryLimit" .Values.revisionHistoryLimit }}
  {{- if not (kindIs "invalid" $count) }}
  {{ $field }}: {{ int $count }}
  {{- end }}
  {{- end }}
  {{- with .Values.updateStrategy }}
  strategy: {{- toYaml . | nindent 4 }}
  {{- end }}
  selector: {{- include "tideline.selector" (list (.Values.deployment).selector $selected) | fromJson | toYaml | nindent 4 }}
  template:
    metadata:
      labels: {{- include "tideline.strings" (list $base .Values.additionalLabels .Values.podLabels) | fromJson | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "tideline.serviceAccount" . | quote }}
      containers:
        - {{ include "tideline.autoscaler" . | indent 10 | trim }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- $fields := pick .Values "affinity" "dnsConfig" "dnsPolicy" "hostNetwork" "priorityClassName" "securityContext" "tolerations" "topologySpreadConstraints" }}
      {{- $_ := set $fields "nodeSelector" (include "tideline.strings" (list .Values.nodeSelector) | fromJson) }}
      {{- $_ = set $fields "initContainers" $initContainers }}
      {{- $_ = set $fields "volumes" $volumes }}
      {{- range $field, $value := $fields }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
