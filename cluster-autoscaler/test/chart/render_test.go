package chart

import (
	"maps"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

func TestArguments(t *testing.T) {
	r := render(t, `
autoDiscovery: {clusterName: "{{ .Release.Name }}"}
localStorage: {scaleUpPersistent: true, scaleUpStaticEphemeral: true, protectVolumes: false, publishTimeout: 5m}
extraArgs: {balancing-label_1: a, balancing-label_2: "b: #c", max-nodes-total: 1000000, profiling: null, scale-down-enabled: false, v: 2}
customArgs: [--scan-interval, 5s]`)
	assert.Equal(t, []string{
		"./cluster-autoscaler", "--cloud-provider=azure", "--namespace=scaling", "--nodes=0:5:web",
		"--node-group-auto-discovery=label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=ca",
		"--local-storage-scale-up-persistent=true", "--local-storage-scale-up-static-ephemeral=true",
		"--local-storage-protect-volumes=false", "--local-storage-publish-timeout=5m",
		"--balancing-label=a", "--balancing-label=b: #c", "--logtostderr=true", "--max-nodes-total=1000000", "--profiling",
		"--scale-down-enabled=false", "--stderrthreshold=info", "--v=2", "--scan-interval", "5s",
	}, r.container().Command)
}

func TestGroupsMayComeFromFlags(t *testing.T) {
	for _, values := range []string{`{extraArgs: {nodes_a: "0:1:a"}}`, `{customArgs: [--nodes, "0:1:a"]}`, `{customArgs: ["--node_group_auto_discovery=label:a=b"]}`} {
		assert.Contains(t, render(t, "{autoscalingGroups: []}", values).objects, "Deployment", values)
	}
}

func TestIdentities(t *testing.T) {
	for values, identity := range map[string]map[string]string{
		"{}": {"ARM_TENANT_ID": "mine/TenantID", "ARM_CLIENT_ID": "mine/ClientID", "ARM_CLIENT_SECRET": "mine/ClientSecret"},
		"{azureUseManagedIdentityExtension: true}": {
			"ARM_USE_MANAGED_IDENTITY_EXTENSION": "true", "ARM_USER_ASSIGNED_IDENTITY_ID": "mine/UserAssignedIdentityID?",
		},
		"{azureUseManagedIdentityExtension: true, azureUseWorkloadIdentityExtension: true}": {"ARM_USE_WORKLOAD_IDENTITY_EXTENSION": "true"},
	} {
		want := map[string]string{
			"POD_NAMESPACE": "metadata.namespace", "SERVICE_ACCOUNT": "spec.serviceAccountName",
			"ARM_SUBSCRIPTION_ID": "mine/SubscriptionID", "ARM_RESOURCE_GROUP": "mine/ResourceGroup", "ARM_VM_TYPE": "mine/VMType?",
			"AZURE_ENABLE_FORCE_DELETE": "false", "AZURE_ENABLE_VMSS_ETAG": "false",
		}
		maps.Copy(want, identity)
		r := render(t, "{secretKeyRefNameOverride: mine}", values)
		assert.Equal(t, want, variables(t, r.container()), values)
		assert.NotContains(t, r.objects, "Secret")
	}
}

func TestNewCredentialsRestartThePod(t *testing.T) {
	before, after := render(t, "{azureClientSecret: one}"), render(t, `{azureClientSecret: "two: '#\n"}`)
	assert.NotEqual(t, before.pod().Annotations, after.pod().Annotations)
	data := get[corev1.Secret](after, "Secret").Data
	assert.Len(t, data, 7)
	assert.Equal(t, "two: '#\n", string(data["ClientSecret"]))
}

func TestVariablesAndFiles(t *testing.T) {
	r := render(t, `
vmsPools: {enabled: true, clusterName: shop, clusterResourceGroup: shops}
azureSizeRefreshPeriod: 15
extraEnv: {AZURE_ENABLE_FORCE_DELETE: true, NOTE: "a\n---\nb: {{ c }}"}
extraEnvConfigMaps: {LOCATION: {name: site, key: region}}
extraEnvSecrets: {ARM_CLIENT_SECRET: {key: other}}
envFromSecret: first
envFromConfigMap: second
extraVolumes: [{name: scratch, emptyDir: {}}]
extraVolumeMounts: [{name: scratch, mountPath: /tmp}]
extraVolumeSecrets: {config: {mountPath: /config, items: [{key: a, path: b}]}}`)
	container := r.container()
	assert.Subset(t, variables(t, container), map[string]string{
		"AZURE_ENABLE_VMS_AGENT_POOLS": "true", "CLUSTER_NAME": "shop", "ARM_CLUSTER_RESOURCE_GROUP": "shops",
		"AZURE_GET_VMSS_SIZE_REFRESH_PERIOD": "15", "AZURE_ENABLE_FORCE_DELETE": "true", "NOTE": "a\n---\nb: {{ c }}",
		"LOCATION": "ConfigMap site/region", "ARM_CLIENT_SECRET": fullname + "/other",
	})
	require.Len(t, container.EnvFrom, 2)
	assert.Equal(t, []string{"first", "second"}, []string{container.EnvFrom[0].SecretRef.Name, container.EnvFrom[1].ConfigMapRef.Name})
	assert.Equal(t, []corev1.VolumeMount{{Name: "config", MountPath: "/config", ReadOnly: true}, {Name: "scratch", MountPath: "/tmp"}}, container.VolumeMounts)
	r.assertField("Deployment", "spec.template.spec.volumes",
		"[{name: scratch, emptyDir: {}}, {name: config, secret: {secretName: "+fullname+", items: [{key: a, path: b}]}}]")
}

func TestPodFieldsPassThrough(t *testing.T) {
	const fields = `
affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}
dnsConfig: {searches: [example]}
dnsPolicy: Default
hostNetwork: true
initContainers: [{name: wait, image: registry.example/wait}]
nodeSelector: {role: "true"}
priorityClassName: mine
securityContext: {fsGroup: 1000000, seccompProfile: {type: RuntimeDefault}}
tolerations: [{operator: Exists}]
topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]`
	var want corev1.PodSpec
	require.NoError(t, yaml.UnmarshalStrict([]byte(fields), &want))
	r := render(t, fields, "{replicaCount: 0, updateStrategy: {type: Recreate}, image: {tag: 1234567, pullSecrets: [pull]}}")
	got := r.pod().Spec
	want.Containers, want.ServiceAccountName, want.ImagePullSecrets = got.Containers, fullname, []corev1.LocalObjectReference{{Name: "pull"}}
	assert.Equal(t, want, got)
	assert.Equal(t, "registry.example/tideline:1234567", r.container().Image)
	r.assertField("Deployment", "spec.replicas", "0")
	r.assertField("Deployment", "spec.strategy", "{type: Recreate}")
}

func TestDefaultsNeverContradictTheUser(t *testing.T) {
	standard := render(t).container()
	resources := standard.Resources
	assert.Equal(t, []string{"100m", "256Mi", "1Gi"}, []string{resources.Requests.Cpu().String(), resources.Requests.Memory().String(), resources.Limits.Memory().String()})
	assert.True(t, *standard.SecurityContext.RunAsNonRoot)

	own := render(t, "{resources: {requests: {memory: 2Gi}}, securityContext: {runAsUser: 0}, containerSecurityContext: {privileged: true}}").container()
	assert.Empty(t, own.Resources.Limits)
	assert.Nil(t, own.SecurityContext.RunAsNonRoot)
	assert.Nil(t, own.SecurityContext.AllowPrivilegeEscalation)
}

func TestProbesAndServiceFollowTheAddress(t *testing.T) {
	r := render(t, `{customArgs: [--address, "[::]:9000"], readinessProbe: {enabled: true, periodSeconds: 3}, startupProbe: {enabled: true, tcpSocket: {port: 1}}}`)
	container := r.container()
	assert.EqualValues(t, 9000, container.Ports[0].ContainerPort)
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		assert.Equal(t, "9000 /health-check", probe.HTTPGet.Port.String()+" "+probe.HTTPGet.Path)
	}
	assert.EqualValues(t, 3, container.ReadinessProbe.PeriodSeconds)
	assert.Nil(t, container.StartupProbe.HTTPGet)
	r.assertField("Service", "spec.ports", "[{name: http, port: 8085, protocol: TCP, targetPort: 9000}]")

	assert.Nil(t, render(t, "{livenessProbe: {enabled: false}}").container().LivenessProbe)
}

func TestDisruptionBudget(t *testing.T) {
	for values, want := range map[string]string{
		"":                                     "maxUnavailable: 1",
		"minAvailable: 50%":                    "minAvailable: 50%",
		"minAvailable: 0":                      "maxUnavailable: 1",
		`minAvailable: "2", maxUnavailable: 0`: "minAvailable: 2",
		"maxUnavailable: 0":                    "maxUnavailable: 0",
	} {
		render(t, "{podDisruptionBudget: {selector: {a: b}, "+values+"}}").assertField("PodDisruptionBudget", "spec", "{selector: {matchLabels: {a: b}}, "+want+"}")
	}
	for _, values := range []string{"{podDisruptionBudget: null}", "{podDisruptionBudget: {enabled: false}}"} {
		assert.NotContains(t, render(t, values).objects, "PodDisruptionBudget", values)
	}
}

func TestPermissionsFollowTheValues(t *testing.T) {
	r := render(t, `
extraArgs: {status-config-map-name: status, leader-elect-resource-name: lock}
rbac:
  clusterScoped: false
  annotations: {release: "{{ .Release.Name }}"}
  additionalRules: [{apiGroups: [a], resources: [b], verbs: [get]}]
  serviceAccount: {name: mine, automountServiceAccountToken: false}`)
	r.assertField("Role", "rules", `
- {apiGroups: [""], resources: [configmaps], verbs: [create]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [status], verbs: [get, update, delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [lock], verbs: [get, update]}
- {apiGroups: [a], resources: [b], verbs: [get]}`)
	r.assertField("RoleBinding", "metadata.annotations", "{release: ca}")
	r.assertField("ServiceAccount/mine", "automountServiceAccountToken", "false")
	assert.NotContains(t, r.objects, "ClusterRole")
	assert.NotContains(t, r.objects, "ClusterRoleBinding")

	r = render(t, "{rbac: {create: false, serviceAccount: {create: false}}}")
	assert.Len(t, r.names, 4)
	assert.Equal(t, "default", r.pod().Spec.ServiceAccountName)
}

func TestPriorities(t *testing.T) {
	const name = "ConfigMap/cluster-autoscaler-priority-expander"
	for _, values := range []string{`{expanderPriorities: {10: ["^a: .*"]}}`, `{expanderPriorities: "10: ['^a: .*']"}`} {
		r := render(t, values, `{extraArgs: {expander: "least-waste,priority"}}`)
		assert.YAMLEq(t, `10: ["^a: .*"]`, get[corev1.ConfigMap](r, name).Data["priorities"])
		assert.NotContains(t, render(t, values).objects, name)
	}
}

func TestNodeGroupAPI(t *testing.T) {
	off, on := render(t), render(t, "{nodeGroupAPI: {enabled: true}}")
	assert.Subset(t, on.names, []string{"CustomResourceDefinition/nodegroups.tideline.internal", "CustomResourceDefinition/nodegroupinstances.tideline.internal"})
	assert.Contains(t, on.container().Command, "--node-group-api=true")
	assert.Contains(t, on.objects["ClusterRole"], "nodegroups/status")
	assert.NotContains(t, off.objects["ClusterRole"], "tideline.internal")
}

func TestCapacityFeaturesGetOnlyTheirOwnRights(t *testing.T) {
	granted := func(r release) (rights []string) {
		for _, rule := range get[rbacv1.ClusterRole](r, "ClusterRole").Rules {
			rights = append(rights, lo.CrossJoinBy2(rule.Verbs, rule.Resources, func(verb, resource string) string { return verb + " " + resource })...)
		}
		return rights
	}
	const buffers = "capacityBuffers: {enabled: true}"
	special := []string{"delete provisioningrequests", "update capacitybuffers/status", "create podtemplates", "create pods", "patch capacityquotas/status"}
	for values, want := range map[string][]string{
		"":                                      nil,
		"provisioningRequests: {enabled: true}": special[:1],
		buffers:                                 special[1:4],
		buffers + ", extraArgs: {capacity-buffer-pod-dry-run-enabled: false}": special[1:3],
		"customArgs: [--capacity-buffer-pod-injection-enabled]":               special[1:2],
		"extraArgs: {capacity-quotas-enabled: true}":                          special[4:],
		"extraArgs: {capacity-quotas-enabled: false}":                         nil,
	} {
		r := render(t, "{"+values+"}")
		assert.ElementsMatch(t, want, lo.Intersect(granted(r), special), values)
		assert.NotContains(t, r.objects, "CustomResourceDefinition")
	}
	render(t, "{capacityQuotas: {installCRD: true}}").assertField("CustomResourceDefinition/capacityquotas.autoscaling.x-k8s.io", "metadata.annotations", "{helm.sh/resource-policy: keep}")
}

func TestOtherObjects(t *testing.T) {
	r := render(t, `
vpa: {enabled: true, containerPolicy: {maxAllowed: {memory: 2Gi}}}
serviceMonitor: {enabled: true, relabelings: [{targetLabel: release, replacement: "{{ .Release.Name }}"}]}
prometheusRule: {enabled: true, interval: 1m, rules: [{record: "{{ .Release.Name }}", expr: up}]}
extraObjects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-map"}}
  - "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}-text}}"`)
	r.assertField("VerticalPodAutoscaler/"+fullname, "spec.resourcePolicy.containerPolicies", "[{containerName: azure-cluster-autoscaler, maxAllowed: {memory: 2Gi}}]")
	r.assertField("ServiceMonitor", "metadata", "{name: "+fullname+", namespace: monitoring, labels: {release: prometheus-operator}}")
	r.assertField("ServiceMonitor", "spec.endpoints", "[{port: http, interval: 10s, path: /metrics, relabelings: [{targetLabel: release, replacement: ca}]}]")
	r.assertField("PrometheusRule", "spec.groups", "[{name: "+fullname+", interval: 1m, rules: [{record: ca, expr: up}]}]")
	assert.Subset(t, r.names, []string{"ConfigMap/ca-map", "ConfigMap/ca-text"})
}

func TestProviderModeKeepsAzureFromUpstream(t *testing.T) {
	r := render(t, read(t, examples+"/provider-mode.yaml"), `
extraArgs: {cloud-config: /config/azure.json, expander: random}
customArgs: [--nodes, "1:2:db"]
extraEnv: {AZURE_CLIENT_SECRET: made-up}
envFromSecret: azure
extraVolumeSecrets: {config: {mountPath: /config}}`)
	pod, upstream := r.pod(), r.container()
	assert.Equal(t, "registry.example/upstream/cluster-autoscaler:v1.35.0", upstream.Image)
	assert.Equal(t, []string{
		"./cluster-autoscaler", "--cloud-provider=externalgrpc", "--cloud-config=/etc/provider/provider.yaml", "--namespace=scaling",
		"--expander=random", "--logtostderr=true", "--stderrthreshold=info", "--v=4",
	}, upstream.Command)
	assert.Equal(t, map[string]string{"POD_NAMESPACE": "metadata.namespace", "SERVICE_ACCOUNT": "spec.serviceAccountName"}, variables(t, upstream))
	assert.Empty(t, upstream.EnvFrom)
	assert.Equal(t, []corev1.VolumeMount{{Name: "provider-address", MountPath: "/etc/provider", ReadOnly: true}}, upstream.VolumeMounts)
	assert.Equal(t, upstream.Name, pod.Annotations["azure.workload.identity/skip-containers"])
	assert.YAMLEq(t, "address: 127.0.0.1:8086", get[corev1.ConfigMap](r, "ConfigMap/"+pod.Spec.Volumes[1].ConfigMap.Name).Data["provider.yaml"])

	require.Len(t, pod.Spec.InitContainers, 1)
	ours := pod.Spec.InitContainers[0]
	assert.Equal(t, corev1.ContainerRestartPolicyAlways, *ours.RestartPolicy)
	assert.Equal(t, []string{
		"./cluster-autoscaler", "serve-provider", "--listen=127.0.0.1:8086", "--address=:8087",
		"--nodes=0:5:web", "--cloud-config=/config/azure.json", "--v=4", "--nodes=1:2:db",
	}, ours.Command)
	assert.Subset(t, variables(t, ours), map[string]string{"ARM_CLIENT_SECRET": fullname + "/ClientSecret", "AZURE_CLIENT_SECRET": "made-up"})
	assert.Len(t, ours.EnvFrom, 1)
	assert.Len(t, ours.VolumeMounts, 1)
}
