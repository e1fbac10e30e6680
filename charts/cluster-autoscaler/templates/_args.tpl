{{/*
Keys that upstream's chart lacks are read as (.Values.parent).key, and mean their default when
absent: `helm upgrade --reuse-values` leaves them out.
*/}}

{{/* The autoscaler's arguments, as a JSON list. */}}
{{- define "tideline.args" -}}
{{- $args := list "--cloud-provider=azure" (printf "--namespace=%s" .Release.Namespace) -}}
{{- range $i, $group := .Values.autoscalingGroups -}}
  {{- $min := include "tideline.text" $group.minSize | atoi -}}
  {{- $max := include "tideline.text" $group.maxSize | atoi -}}
  {{- if gt $min $max -}}
    {{- fail (printf "autoscalingGroups[%d]: minSize %d is above maxSize %d" $i $min $max) -}}
  {{- end -}}
  {{- $args = append $args (printf "--nodes=%d:%d:%s" $min $max $group.name) -}}
{{- end -}}
{{- with (.Values.autoDiscovery).clusterName -}}
  {{- $args = append $args (printf "--node-group-auto-discovery=label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=%s" (tpl . $)) -}}
{{- end -}}
{{- if (.Values.provisioningRequests).enabled }}{{ $args = append $args "--enable-provisioning-requests=true" }}{{ end -}}
{{- if (.Values.capacityBuffers).enabled -}}
  {{- $args = concat $args (list "--capacity-buffer-controller-enabled=true" "--capacity-buffer-pod-injection-enabled=true") -}}
{{- end -}}
{{- if (.Values.capacityQuotas).enabled }}{{ $args = append $args "--capacity-quotas-enabled=true" }}{{ end -}}
{{- $args = concat $args (include "tideline.ownArgs" . | fromJsonArray) -}}
{{- range $key, $value := .Values.extraArgs -}}
  {{- $flag := printf "--%s" (splitList "_" $key | first) -}}
  {{- $args = append $args (kindIs "invalid" $value | ternary $flag (printf "%s=%s" $flag (include "tideline.text" $value))) -}}
{{- end -}}
{{- range .Values.customArgs -}}
  {{- $args = append $args (include "tideline.text" .) -}}
{{- end -}}
{{- toJson $args -}}
{{- end -}}

{{/* The flags that upstream would refuse. A default gives none, so the image alone can go back. */}}
{{- define "tideline.ownArgs" -}}
{{- $storage := .Values.localStorage | default dict -}}
{{- $args := list -}}
{{- if (.Values.nodeGroupAPI).enabled }}{{ $args = append $args "--node-group-api=true" }}{{ end -}}
{{- if $storage.scaleUpPersistent }}{{ $args = append $args "--local-storage-scale-up-persistent=true" }}{{ end -}}
{{- if $storage.scaleUpStaticEphemeral }}{{ $args = append $args "--local-storage-scale-up-static-ephemeral=true" }}{{ end -}}
{{- if eq (toJson $storage.protectVolumes) "false" }}{{ $args = append $args "--local-storage-protect-volumes=false" }}{{ end -}}
{{- with $storage.publishTimeout }}{{ $args = append $args (printf "--local-storage-publish-timeout=%s" .) }}{{ end -}}
{{- toJson $args -}}
{{- end -}}

{{/* The same arguments, with each flag that the chart reads respelled as one word: --name=value. */}}
{{- define "tideline.plainArgs" -}}
{{- $read := list "--address" "--azure-sku-file" "--cloud-config" "--cloud-provider" "--expander" "--leader-elect-resource-name"
  "--logging-format" "--node-group-auto-discovery" "--nodes" "--status-config-map-name" "--v" -}}
{{- $args := list -}}
{{- $open := "" -}}
{{- range $arg := include "tideline.args" . | fromJsonArray -}}
  {{- $written := splitList "=" $arg | first -}}
  {{- $flag := eq $written "-v" | ternary "--v" (replace "_" "-" $written) -}}
  {{- if $open -}}
    {{- $args = append $args (printf "%s=%s" $open $arg) -}}
    {{- $open = "" -}}
  {{- else if not (has $flag $read) -}}
    {{- $args = append $args $arg -}}
  {{- else if eq $written $arg -}}
    {{- $open = $flag -}}
  {{- else -}}
    {{- $args = append $args (print $flag (trimPrefix $written $arg)) -}}
  {{- end -}}
{{- end -}}
{{- if $open }}{{ fail (printf "extraArgs or customArgs: %s needs a value" $open) }}{{ end -}}
{{- toJson $args -}}
{{- end -}}

{{/* Takes the root and a flag's name, and returns its last value. */}}
{{- define "tideline.flag" -}}
{{- $prefix := printf "--%s=" (last .) -}}
{{- $value := "" -}}
{{- range include "tideline.plainArgs" (first .) | fromJsonArray -}}
  {{- if hasPrefix $prefix . }}{{ $value = trimPrefix $prefix . }}{{ end -}}
{{- end -}}
{{- $value -}}
{{- end -}}

{{/* Takes the root and the name of a bool flag. Not empty if that is true. */}}
{{- define "tideline.isOn" -}}
{{- $name := last . -}}
{{- $on := "" -}}
{{- range include "tideline.plainArgs" (first .) | fromJsonArray -}}
  {{- $words := splitList "=" . -}}
  {{- if eq (first $words | replace "_" "-") (print "--" $name) -}}
    {{- $on = or (eq (len $words) 1) (has (last $words | lower) (list "true" "t" "1")) | ternary "yes" "" -}}
  {{- end -}}
{{- end -}}
{{- $on -}}
{{- end -}}

{{- define "tideline.port" -}}
{{- $address := include "tideline.flag" (list . "address") | default ":8085" -}}
{{- $port := regexFind ":[0-9]+$" $address | trimPrefix ":" | atoi -}}
{{- if or (lt $port 1) (gt $port 65535) -}}
  {{- fail (printf "extraArgs.address is %q, but must be HOST:PORT, such as :8085" $address) -}}
{{- end -}}
{{- $port -}}
{{- end -}}

{{/* Not empty if the priority expander is in use. */}}
{{- define "tideline.usesPriorities" -}}
{{- if include "tideline.flag" (list . "expander") | nospace | splitList "," | has "priority" }}yes{{ end -}}
{{- end -}}

{{/* Fails on values that could only give a release that does not scale. */}}
{{- define "tideline.check" -}}
{{- if not (or (include "tideline.flag" (list . "nodes")) (include "tideline.flag" (list . "node-group-auto-discovery"))) -}}
  {{- fail "No node group: set autoscalingGroups or autoDiscovery.clusterName, or give nodes or node-group-auto-discovery in extraArgs or customArgs" -}}
{{- end -}}
{{- if ne (include "tideline.flag" (list . "cloud-provider")) "azure" -}}
  {{- fail "extraArgs or customArgs: cloud-provider must be azure. For externalgrpc, set providerMode.enabled" -}}
{{- end -}}
{{- if not (.Values.image).repository -}}
  {{- fail "image.repository is required: build Tideline's image and push it with `make push IMAGE=...`" -}}
{{- end -}}
{{- with .Values.vmsPools -}}
  {{- if and .enabled (not (and .clusterName .clusterResourceGroup)) -}}
    {{- fail "vmsPools.enabled needs vmsPools.clusterName and vmsPools.clusterResourceGroup" -}}
  {{- end -}}
{{- end -}}
{{- if (.Values.providerMode).enabled -}}
  {{- $image := .Values.providerMode.upstreamImage | default dict -}}
  {{- if not (and $image.repository $image.tag) -}}
    {{- fail "providerMode.enabled needs providerMode.upstreamImage.repository and providerMode.upstreamImage.tag" -}}
  {{- end -}}
  {{- if .Values.hostNetwork -}}
    {{- fail "hostNetwork cannot be used with providerMode.enabled: any process on the node could reach the provider and delete VMs" -}}
  {{- end -}}
  {{- if include "tideline.ownArgs" . | fromJsonArray -}}
    {{- fail "localStorage and nodeGroupAPI belong to Tideline's core, and cannot be used with providerMode.enabled" -}}
  {{- end -}}
  {{- if has (include "tideline.port" .) (list "8086" "8087") -}}
    {{- fail "extraArgs.address: the provider uses ports 8086 and 8087" -}}
  {{- end -}}
{{- end -}}
{{- end -}}
