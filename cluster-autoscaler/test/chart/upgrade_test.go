package chart

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

const fullname = "ca-azure-cluster-autoscaler"

// The wanted names are worked out from the rules of upstream's chart, not recorded from it.
func TestNamesAndSelector(t *testing.T) {
	const standard = "azure-cluster-autoscaler"
	long := strings.Repeat("r", 53)
	for title, c := range map[string]struct{ release, values, name, fullname string }{
		"defaults":                   {"ca", "{}", standard, fullname},
		"nameOverride":               {"ca", "{nameOverride: mine}", "mine", "ca-mine"},
		"fullnameOverride":           {"ca", "{fullnameOverride: mine}", standard, "mine"},
		"a release equal to name":    {standard, "{}", standard, standard},
		"a release containing name":  {"my-" + standard, "{}", standard, "my-" + standard + "-" + standard},
		"a release of 53 characters": {long, "{}", standard, long + "-azure-clu"},
		"a cut that ends in a dash":  {long, "{nameOverride: abcdefgh-j}", "abcdefgh-j", long + "-abcdefgh"},
		"names like other types":     {"123", `{nameOverride: "true", fullnameOverride: "1e3"}`, "true", "1e3"},
	} {
		t.Run(title, func(t *testing.T) {
			r := renderChart(t, c.release, chartDir, least, c.values)
			var want []string
			for kind := range strings.FieldsSeq("Deployment Service ServiceAccount Secret PodDisruptionBudget Role RoleBinding ClusterRole ClusterRoleBinding") {
				want = append(want, kind+"/"+c.fullname)
			}
			assert.ElementsMatch(t, want, r.names)
			labels := `{app.kubernetes.io/name: "` + c.name + `", app.kubernetes.io/instance: "` + c.release + `"}`
			r.assertField("Deployment", "spec.selector.matchLabels", labels)
			r.assertField("PodDisruptionBudget", "spec.selector.matchLabels", labels)
			r.assertField("Service", "spec.selector", labels)
			assert.Equal(t, c.name, r.container().Name)
			assert.Equal(t, c.fullname, r.pod().Spec.ServiceAccountName)
			for _, kind := range []string{"Role", "ClusterRole"} {
				binding := get[rbacv1.RoleBinding](r, kind+"Binding")
				assert.Equal(t, rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: c.fullname}, binding.RoleRef)
				assert.Equal(t, []rbacv1.Subject{{Kind: "ServiceAccount", Name: c.fullname, Namespace: "scaling"}}, binding.Subjects)
			}
		})
	}
}

func TestOnlyPodLabelsJoinTheSelector(t *testing.T) {
	const base = "app.kubernetes.io/name: azure-cluster-autoscaler, app.kubernetes.io/instance: ca"
	const labels = "{podLabels: {team: core, critical: true}, additionalLabels: {cost: 1000000}}"
	r := render(t, labels)
	r.assertField("Deployment", "spec.selector.matchLabels", `{`+base+`, team: core, critical: "true"}`)
	r.assertField("Deployment", "spec.template.metadata.labels", `{`+base+`, team: core, critical: "true", cost: "1000000"}`)
	r.assertField("Service", "spec.selector", `{`+base+`}`)
	assert.Equal(t, "1000000", get[appsv1.Deployment](r, "Deployment").Labels["cost"])

	render(t, labels, "{deployment: {selector: {team: core}}}").assertField("Deployment", "spec.selector", "{matchLabels: {team: core}}")
}

// --reuse-values puts the old chart's defaults in place of ours.
func TestValuesWithoutOurKeys(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "chart")
	require.NoError(t, os.CopyFS(dir, os.DirFS(chartDir)))
	var values map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(read(t, chartDir+"/values.yaml")), &values))
	for key := range strings.FieldsSeq("vmsPools localStorage nodeGroupAPI providerMode grafanaDashboard azureSizeRefreshPeriod livenessProbe readinessProbe startupProbe") {
		require.Contains(t, values, key)
		delete(values, key)
	}
	delete(values["podDisruptionBudget"].(map[string]any), "enabled")
	old, err := yaml.Marshal(values)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "values.yaml"), old, 0o600))

	r := renderChart(t, "ca", dir, least, `{cloudConfigPath: "", awsRegion: us-east-1, azureClusterName: old, rbac: {pspEnabled: true},
 autoDiscovery: {clusterName: null, tags: [a], roles: [worker]}, serviceMonitor: {relabelings: {}}, expanderPriorities: {}}`)
	assert.Equal(t, render(t).names, r.names)
	assert.Equal(t, render(t).container().Command, r.container().Command)
	assert.NotNil(t, r.container().LivenessProbe)
	assert.NotContains(t, variables(t, r.container()), "CLUSTER_NAME")
}

func TestNotesWarnOfAnOldImage(t *testing.T) {
	install := []string{"install", "ca", chartDir, "--dry-run=client"}
	output, err := helm(t, install, least)
	require.NoError(t, err)
	assert.NotContains(t, output, "WARNING")

	output, err = helm(t, install, least, "{image: {repository: registry.example/autoscaling/cluster-autoscaler, tag: v1.35.0}}")
	require.NoError(t, err)
	assert.Contains(t, output, "looks like upstream's image")
	assert.Contains(t, output, "image.tag is pinned to v1.35.0")
}

func TestBadValuesNameTheirKey(t *testing.T) {
	const provider = "providerMode: {enabled: true, upstreamImage: {repository: registry.example/upstream, tag: v1}}"
	for values, want := range map[string]string{
		"{autoscalingGroups: []}":                                  "autoscalingGroups or autoDiscovery.clusterName",
		"{autoscalingGroups: [], autoDiscovery: {namespace: a}}":   "No node group",
		"{autoscalingGroups: {name: web}}":                         "/autoscalingGroups",
		"{autoscalingGroups: [{name: web, min: 1, maxSize: 2}]}":   "minSize",
		"{autoscalingGroups: [{name: a, minSize: x, maxSize: 2}]}": "/autoscalingGroups/0/minSize",
		"{autoscalingGroups: [{name: a, minSize: 3, maxSize: 2}]}": "autoscalingGroups[0]: minSize 3 is above maxSize 2",
		"{cloudProvider: aws}":                                     "/cloudProvider",
		"{extraArgs: {cloud-provider: gce}}":                       "cloud-provider must be azure",
		"{azureVMType: standard}":                                  "/azureVMType",
		`{image: {repository: ""}}`:                                "image.repository is required",
		"{replicaCount: two}":                                      "/replicaCount",
		`{azureUseManagedIdentityExtension: "false"}`:              "/azureUseManagedIdentityExtension",
		"{topologySpreadConstraints: {maxSkew: 1}}":                "/topologySpreadConstraints",
		"{azureSizeRefreshPeriod: soon}":                           "/azureSizeRefreshPeriod",
		"{extraArgs: {expander: [priority]}}":                      "/extraArgs/expander",
		"{extraArgs: {address: nowhere}}":                          "extraArgs.address",
		"{customArgs: [--nodes]}":                                  "--nodes needs a value",
		"{extraEnvSecrets: {TOKEN: {name: a}}}":                    "/extraEnvSecrets/TOKEN",
		"{extraVolumeSecrets: {config: {name: a}}}":                "mountPath",
		"{podDisruptionBudget: {minAvailable: half}}":              "podDisruptionBudget.minAvailable",
		"{vmsPools: {enabled: true}}":                              "vmsPools.clusterName",
		"{providerMode: {enabled: true}}":                          "providerMode.upstreamImage.repository",
		"{hostNetwork: true, " + provider + "}":                    "hostNetwork",
		"{nodeGroupAPI: {enabled: true}, " + provider + "}":        "nodeGroupAPI",
	} {
		_, err := helm(t, []string{"template", "ca", chartDir}, least, values)
		assert.ErrorContains(t, err, want, values)
	}
}
