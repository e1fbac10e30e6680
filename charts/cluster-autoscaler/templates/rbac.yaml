{{- define "tideline.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "tideline.flag" (list . "leader-elect-resource-name") | default "cluster-autoscaler" | quote }}]
  verbs: [get, update]
{{- end -}}

{{- $rbac := .Values.rbac | default dict }}
{{- if $rbac.create }}
{{- $annotations := include "tideline.templated" (list . $rbac.annotations) | fromJson }}
{{- if ($rbac.serviceAccount).create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "tideline.metadata" (dict "root" . "name" (include "tideline.serviceAccount" .)
  "annotations" (include "tideline.templated" (list . $rbac.serviceAccount.annotations) | fromJson)) }}
automountServiceAccountToken: {{ ne (toJson $rbac.serviceAccount.automountServiceAccountToken) "false" }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "tideline.metadata" (dict "root" . "annotations" $annotations) }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "tideline.flag" (list . "status-config-map-name") | default "cluster-autoscaler-status" | quote }}]
    verbs: [get, update, delete]
  {{- if include "tideline.usesPriorities" . }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-priority-expander]
    verbs: [get, list, watch]
  {{- end }}
  {{- if not $rbac.clusterScoped }}
  {{- include "tideline.leaseRules" . | nindent 2 }}
  {{- end }}
  {{- with $rbac.additionalRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- if $rbac.clusterScoped }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tideline.metadata" (dict "root" . "clusterScoped" true "annotations" $annotations) }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, services, replicationcontrollers, persistentvolumes, persistentvolumeclaims, configmaps]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, resourceclaims, deviceclasses, devicetaintrules]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- include "tideline.leaseRules" . | nindent 2 }}
  # Only upstream uses the next one: in provider mode, or once the image alone has gone back.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests, provisioningrequests/status]
    verbs: [get, list, watch, update, patch]
  {{- if include "tideline.isOn" (list . "enable-provisioning-requests") }}
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [delete]
  {{- end }}
  {{- $resolvesBuffers := include "tideline.isOn" (list . "capacity-buffer-controller-enabled") }}
  {{- if or $resolvesBuffers (include "tideline.isOn" (list . "capacity-buffer-pod-injection-enabled")) }}
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status]
    verbs: [update]
  {{- end }}
  {{- if $resolvesBuffers }}
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch]
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create, update]
  {{- if or (eq (include "tideline.flag" (list . "capacity-buffer-pod-dry-run-enabled")) "") (include "tideline.isOn" (list . "capacity-buffer-pod-dry-run-enabled")) }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  {{- end }}
  {{- end }}
  {{- if include "tideline.isOn" (list . "capacity-quotas-enabled") }}
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacityquotas]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacityquotas/status]
    verbs: [patch]
  {{- end }}
  {{- if include "tideline.isOn" (list . "enable-pod-group-support") }}
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  {{- end }}
  {{- if (.Values.nodeGroupAPI).enabled }}
  - apiGroups: [tideline.internal]
    resources: [nodegroups, nodegroupinstances]
    verbs: [list, watch, create, delete]
  - apiGroups: [tideline.internal]
    resources: [nodegroups/status, nodegroupinstances/status]
    verbs: [update]
  {{- end }}
  {{- with $rbac.additionalRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
{{- range $kind := empty $rbac.clusterScoped | ternary (list "Role") (list "Role" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "tideline.metadata" (dict "root" $ "clusterScoped" (eq $kind "ClusterRole") "annotations" $annotations) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "tideline.fullname" $ | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "tideline.serviceAccount" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
