{{/* Names and selectors equal those of upstream's chart, or an upgrade from it would fail. */}}

{{- define "tideline.name" -}}
{{- .Values.nameOverride | default "azure-cluster-autoscaler" | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "tideline.fullname" -}}
{{- $name := .Values.nameOverride | default "azure-cluster-autoscaler" -}}
{{- $joined := eq .Release.Name $name | ternary $name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "tideline.serviceAccount" -}}
{{- $account := (.Values.rbac).serviceAccount | default dict -}}
{{- $account.name | default (empty $account.create | ternary "default" (include "tideline.fullname" .)) -}}
{{- end -}}

{{/* A scalar as text. JSON keeps a large number out of exponent form. */}}
{{- define "tideline.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end -}}

{{/* Merges a list of maps into one JSON map of strings. The last wins. */}}
{{- define "tideline.strings" -}}
{{- $merged := dict -}}
{{- range $map := . -}}
  {{- range $key, $value := $map -}}
    {{- $_ := set $merged $key (include "tideline.text" $value) -}}
  {{- end -}}
{{- end -}}
{{- toJson $merged -}}
{{- end -}}

{{/* Takes the root and a map, and returns the map as JSON with its values run as templates. */}}
{{- define "tideline.templated" -}}
{{- $result := dict -}}
{{- range $key, $value := last . -}}
  {{- $_ := set $result (tpl $key (first $)) (tpl (include "tideline.text" $value) (first $)) -}}
{{- end -}}
{{- toJson $result -}}
{{- end -}}

{{- define "tideline.baseLabels" -}}
{{- dict "app.kubernetes.io/name" (include "tideline.name" .) "app.kubernetes.io/instance" .Release.Name | toJson -}}
{{- end -}}

{{/* Takes the user's selector and the labels to use without one, and returns a label selector. */}}
{{- define "tideline.selector" -}}
{{- $given := first . | default dict -}}
{{- if or $given.matchLabels $given.matchExpressions -}}
  {{- toJson $given -}}
{{- else -}}
  {{- dict "matchLabels" (include "tideline.strings" (list ($given | default (last .))) | fromJson) | toJson -}}
{{- end -}}
{{- end -}}

{{/*
An object's metadata. Takes root, and optionally name, namespace, clusterScoped, labels and
annotations. With ownLabelsOnly, the common labels are left out.
*/}}
{{- define "tideline.metadata" -}}
{{- $root := .root -}}
{{- $labels := list .labels -}}
{{- if not .ownLabelsOnly -}}
  {{- $chart := printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._" -}}
  {{- $origin := dict "app.kubernetes.io/managed-by" $root.Release.Service "helm.sh/chart" $chart -}}
  {{- $labels = list (include "tideline.baseLabels" $root | fromJson) $origin $root.Values.additionalLabels .labels -}}
{{- end -}}
metadata:
  name: {{ .name | default (include "tideline.fullname" $root) | quote }}
  {{- if not .clusterScoped }}
  namespace: {{ .namespace | default $root.Release.Namespace | quote }}
  {{- end }}
  {{- with include "tideline.strings" $labels | fromJson }}
  labels: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with include "tideline.strings" (list .annotations) | fromJson }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}
