{{/* The variables of Tideline's container, as a JSON list. */}}
{{- define "tideline.env" -}}
{{- $fullname := include "tideline.fullname" . -}}
{{- $pools := .Values.vmsPools | default dict -}}
{{- $keys := dict "ARM_SUBSCRIPTION_ID" "SubscriptionID" "ARM_RESOURCE_GROUP" "ResourceGroup" "ARM_VM_TYPE" "VMType" -}}
{{- $literals := dict
  "AZURE_ENABLE_FORCE_DELETE" (.Values.azureEnableForceDelete | default false)
  "AZURE_ENABLE_VMSS_ETAG" (.Values.azureEnableVMSSEtag | default false) -}}
{{- if .Values.azureUseWorkloadIdentityExtension -}}
  {{- $_ := set $literals "ARM_USE_WORKLOAD_IDENTITY_EXTENSION" true -}}
{{- else if .Values.azureUseManagedIdentityExtension -}}
  {{- $_ := set $literals "ARM_USE_MANAGED_IDENTITY_EXTENSION" true -}}
  {{- $_ = set $keys "ARM_USER_ASSIGNED_IDENTITY_ID" "UserAssignedIdentityID" -}}
{{- else -}}
  {{- $keys = merge $keys (dict "ARM_TENANT_ID" "TenantID" "ARM_CLIENT_ID" "ClientID" "ARM_CLIENT_SECRET" "ClientSecret") -}}
{{- end -}}
{{- /* These appear only when set, because a variable would override envFrom and azure.json. */ -}}
{{- range $name, $value := dict
  "AZURE_ENABLE_VMS_AGENT_POOLS" $pools.enabled "CLUSTER_NAME" $pools.clusterName "ARM_CLUSTER_RESOURCE_GROUP" $pools.clusterResourceGroup
  "AZURE_GET_VMSS_SIZE_REFRESH_PERIOD" .Values.azureSizeRefreshPeriod -}}
  {{- if $value }}{{ $_ := set $literals $name $value }}{{ end -}}
{{- end -}}

{{- $all := include "tideline.podEnv" . | fromJsonArray -}}
{{- range $name, $key := $keys -}}
  {{- $ref := dict "name" ($.Values.secretKeyRefNameOverride | default $fullname) "key" $key -}}
  {{- if has $key (list "UserAssignedIdentityID" "VMType") }}{{ $_ := set $ref "optional" true }}{{ end -}}
  {{- $all = append $all (dict "name" $name "valueFrom" (dict "secretKeyRef" $ref)) -}}
{{- end -}}
{{- range $map := list $literals .Values.extraEnv -}}
  {{- range $name, $value := $map -}}
    {{- $all = append $all (dict "name" $name "value" (include "tideline.text" $value)) -}}
  {{- end -}}
{{- end -}}
{{- range $kind, $map := dict "configMapKeyRef" .Values.extraEnvConfigMaps "secretKeyRef" .Values.extraEnvSecrets -}}
  {{- range $name, $ref := $map -}}
    {{- $all = append $all (dict "name" $name "valueFrom" (dict $kind (dict "name" ($ref.name | default $fullname) "key" $ref.key))) -}}
  {{- end -}}
{{- end -}}

{{- /* Server-side apply refuses a name that repeats. The last one is what the kubelet would use. */ -}}
{{- $env := list -}}
{{- $seen := dict -}}
{{- range reverse $all -}}
  {{- if not (hasKey $seen .name) }}{{ $env = prepend $env . }}{{ end -}}
  {{- $_ := set $seen .name true -}}
{{- end -}}
{{- toJson $env -}}
{{- end -}}

{{- define "tideline.podEnv" -}}
{{- list
  (dict "name" "POD_NAMESPACE" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.namespace")))
  (dict "name" "SERVICE_ACCOUNT" "valueFrom" (dict "fieldRef" (dict "fieldPath" "spec.serviceAccountName"))) | toJson -}}
{{- end -}}

{{- define "tideline.secretData" -}}
SubscriptionID: {{ .Values.azureSubscriptionID | default "" | b64enc | quote }}
ResourceGroup: {{ .Values.azureResourceGroup | default "" | b64enc | quote }}
VMType: {{ .Values.azureVMType | default "vmss" | b64enc | quote }}
UserAssignedIdentityID: {{ .Values.azureUserAssignedIdentityID | default "" | b64enc | quote }}
TenantID: {{ .Values.azureTenantID | default "" | b64enc | quote }}
ClientID: {{ .Values.azureClientID | default "" | b64enc | quote }}
ClientSecret: {{ .Values.azureClientSecret | default "" | b64enc | quote }}
{{- end -}}
