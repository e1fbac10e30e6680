{{- /* Helm applies a crds/ folder only on install, and most releases get this chart by an upgrade. */}}
{{- if (.Values.nodeGroupAPI).enabled }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{ $.Files.Get $path | trimPrefix "---" | trim }}
{{- end }}
{{- end }}
{{- /* An installed definition is never overwritten. One of our own that drops out of the release here is kept. */}}
{{- range $key, $plural := dict "provisioningRequests" "provisioningrequests" "capacityBuffers" "capacitybuffers" "capacityQuotas" "capacityquotas" }}
{{- if (get $.Values $key | default dict).installCRD }}
{{- if not (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (print $plural ".autoscaling.x-k8s.io")) }}
---
{{ $.Files.Get (printf "files/autoscaling-crds/%s.yaml" $plural) | trim }}
{{- end }}
{{- end }}
{{- end }}
