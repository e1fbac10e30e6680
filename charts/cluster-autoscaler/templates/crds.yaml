{{- /* Helm applies a crds/ folder only on install, and most releases get this chart by an upgrade. */}}
{{- if (.Values.nodeGroupAPI).enabled }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{ $.Files.Get $path | trimPrefix "---" | trim }}
{{- end }}
{{- end }}
