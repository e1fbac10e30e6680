{{/* The fields of the container that runs Tideline, in either mode. Only it sees Azure's settings. */}}
{{- define "tideline.ourContainer" -}}
image: {{ printf "%s:%s" .Values.image.repository (include "tideline.text" (.Values.image.tag | default .Chart.AppVersion)) | quote }}
env: {{- include "tideline.env" . | fromJsonArray | toYaml | nindent 2 }}
{{- if or .Values.envFromSecret .Values.envFromConfigMap }}
envFrom:
  {{- with .Values.envFromSecret }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
  {{- with .Values.envFromConfigMap }}
  - configMapRef: {name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- $mounts := list }}
{{- range $name, $secret := .Values.extraVolumeSecrets }}
  {{- $mounts = append $mounts (dict "name" $name "mountPath" $secret.mountPath "readOnly" true) }}
{{- end }}
{{- with concat $mounts (.Values.extraVolumeMounts | default list) }}
volumeMounts: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* The fields that all containers share. Takes root, port, resources and defaultResources. */}}
{{- define "tideline.anyContainer" -}}
{{- $values := .root.Values -}}
imagePullPolicy: {{ $values.image.pullPolicy | default "IfNotPresent" | quote }}
ports:
  - containerPort: {{ .port }}
    protocol: TCP
{{- /* Merged with defaults, a user's request could exceed a limit that the user never set. */}}
resources: {{- .resources | default .defaultResources | toYaml | nindent 2 }}
{{- $security := $values.containerSecurityContext | default dict }}
{{- /* Nor may a default contradict a context that worked without it. */}}
{{- if eq (toJson (hasKey $security "runAsUser" | ternary $security.runAsUser ($values.securityContext).runAsUser)) "0" }}
  {{- $security = omit $security "runAsNonRoot" }}
{{- end }}
{{- if $security.privileged }}
  {{- $security = omit $security "allowPrivilegeEscalation" }}
{{- end }}
{{- with $security }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* The container that decides: Tideline, or upstream in provider mode. */}}
{{- define "tideline.autoscaler" -}}
{{- $port := include "tideline.port" . | atoi -}}
name: {{ include "tideline.name" . | quote }}
{{- if (.Values.providerMode).enabled }}
{{- $mode := .Values.providerMode }}
image: {{ printf "%s:%s" $mode.upstreamImage.repository $mode.upstreamImage.tag | quote }}
command:
  - ./cluster-autoscaler
  - --cloud-provider=externalgrpc
  - --cloud-config=/etc/provider/provider.yaml
  {{- range include "tideline.plainArgs" . | fromJsonArray }}
  {{- if not (regexMatch "^--(cloud-provider|nodes|node-group-auto-discovery|cloud-config|azure-sku-file)=" .) }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
env: {{- concat (include "tideline.podEnv" . | fromJsonArray) ($mode.upstreamEnv | default list) | toYaml | nindent 2 }}
{{- $mount := dict "name" "provider-address" "mountPath" "/etc/provider" "readOnly" true }}
volumeMounts: {{- prepend ($mode.upstreamVolumeMounts | default list) $mount | toYaml | nindent 2 }}
{{- else }}
command: {{- prepend (include "tideline.args" . | fromJsonArray) "./cluster-autoscaler" | toYaml | nindent 2 }}
{{ include "tideline.ourContainer" . }}
{{- end }}
{{- $resources := dict "requests" (dict "cpu" "100m" "memory" "256Mi") "limits" (dict "memory" "1Gi") }}
{{ include "tideline.anyContainer" (dict "root" . "port" $port "resources" .Values.resources "defaultResources" $resources) }}
{{- range $kind, $onByDefault := dict "livenessProbe" true "readinessProbe" false "startupProbe" false }}
{{- $probe := get $.Values $kind | default dict }}
{{- if dig "enabled" $onByDefault $probe }}
{{- $probe = omit $probe "enabled" | deepCopy }}
{{- if not (or $probe.exec $probe.tcpSocket $probe.grpc) }}
  {{- $probe = merge $probe (dict "httpGet" (dict "path" "/health-check" "port" $port)) }}
{{- end }}
{{ $kind }}: {{- toYaml $probe | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A native sidecar: it listens before upstream starts, and until upstream has stopped. */}}
{{- define "tideline.provider" -}}
name: azure-provider
restartPolicy: Always
command:
  - ./cluster-autoscaler
  - serve-provider
  - --listen=127.0.0.1:8086
  - --address=:8087
  {{- range include "tideline.plainArgs" . | fromJsonArray }}
  {{- if regexMatch "^--(nodes|node-group-auto-discovery|cloud-config|azure-sku-file|v|logging-format)=" . }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
{{ include "tideline.ourContainer" . }}
{{- $resources := dict "requests" (dict "cpu" "50m" "memory" "64Mi") "limits" (dict "memory" "512Mi") }}
{{ include "tideline.anyContainer" (dict "root" . "port" 8087 "resources" .Values.providerMode.resources "defaultResources" $resources) }}
startupProbe:
  httpGet: {path: /health-check, port: 8087}
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /health-check, port: 8087}
  timeoutSeconds: 5
{{- end -}}
