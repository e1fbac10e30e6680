package plan

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

const root = "../../../.."

var (
	azureFiles = []string{"--azure=examples/plan/vmss.json", "--azure=examples/plan/pools.json", "--azure=examples/plan/skus.json"}
	example    = append([]string{"--cluster=examples/plan/cluster.yaml"}, azureFiles...)
)

func execute(t *testing.T, args ...string) (stdout, stderr string, err error) {
	var out, notes bytes.Buffer
	run := Run
	if args[0] == "explain" {
		run = Explain
	}
	err = run(t.Context(), args[1:], &out, &notes)
	return out.String(), notes.String(), err
}

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func planned(t *testing.T, args ...string) (decision *plan.Plan, stderr string) {
	stdout, stderr, err := execute(t, append([]string{"plan", "-o", "json"}, args...)...)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(stdout), &decision))
	return decision, stderr
}

func increases(decision *plan.Plan) map[string]int {
	nodes := map[string]int{}
	for _, up := range decision.ScaleUp {
		nodes[up.Group] = up.To - up.From
	}
	return nodes
}

func added(t *testing.T, args ...string) (map[string]int, string) {
	decision, stderr := planned(t, args...)
	return increases(decision), stderr
}

func TestTheREADMEShowsWhatItsCommandPrints(t *testing.T) {
	t.Chdir(root)
	readme, err := os.ReadFile("README.md")
	require.NoError(t, err)
	match := regexp.MustCompile("(?s)bin/cluster-autoscaler (plan .*?)\n```\n\n```text\n(.*?)```").FindSubmatch(readme)
	require.NotNil(t, match)
	stdout, stderr, err := execute(t, strings.Fields(strings.ReplaceAll(string(match[1]), "\\", ""))...)
	require.NoError(t, err)
	require.Empty(t, stderr)
	require.Equal(t, string(match[2]), stdout)
}

func TestJSONHasItsFixedKeys(t *testing.T) {
	t.Chdir(root)
	stdout, _, err := execute(t, append([]string{"plan", "-o=json"}, example...)...)
	require.NoError(t, err)
	var decision map[string]any
	require.NoError(t, json.Unmarshal([]byte(stdout), &decision))
	require.Equal(t, []any{}, decision["scaleUp"])
	require.Equal(t, []any{"web000001"}, decision["unneededNodes"])
}

func TestWhatIf(t *testing.T) {
	t.Chdir(root)
	const template = "template: {spec: {nodeSelector: {role: data}, containers: [{name: c, resources: {limits: {cpu: 5}}}]}}"
	const claims = "volumeClaimTemplates: [{metadata: {name: d}, spec: {storageClassName: topolvm-provisioner, resources: {requests: {storage: 60Gi}}}}]"
	for manifest, want := range map[string]int{
		"kind: Deployment\nspec: {" + template + "}":                               1,
		"kind: Deployment\nspec: {replicas: 0, " + template + "}":                  0,
		"kind: Job\nspec: {parallelism: 5, completions: 3, " + template + "}":      3,
		"kind: Job\nspec: {suspend: true, " + template + "}":                       0,
		"kind: StatefulSet\nspec: {replicas: 2, " + template + "}":                 2,
		"kind: StatefulSet\nspec: {replicas: 2, " + claims + ", " + template + "}": 0,
	} {
		got, _ := added(t, append(example, "--add", file(t, "metadata: {name: app}\n"+manifest))...)
		require.Equal(t, want, got["data"], manifest)
	}
	got, _ := added(t, append(example, "--add=examples/local-storage/deployment.yaml", "--add=examples/local-storage/storageclass.yaml")...)
	require.Equal(t, map[string]int{"data": 4}, got)
}

func TestWhatIfAJobAskedForCapacity(t *testing.T) {
	t.Chdir(root)
	got, _ := added(t, append(example, "--enable-provisioning-requests", "--add=examples/capacity/request.yaml")...)
	require.Equal(t, map[string]int{"data": 4}, got)
}

func TestObjectsThatCountForNothingAreNamed(t *testing.T) {
	t.Chdir(root)
	const api = "apiVersion: autoscaling.x-k8s.io/v1beta1, "
	buffer := "--add=" + file(t, "{"+api+"kind: CapacityBuffer, metadata: {name: spare}, spec: {replicas: 2, podTemplateRef: {name: p}}}")
	for want, args := range map[string][]string{
		"without --enable-provisioning-requests":          {"--add=examples/capacity/request.yaml"},
		"without --capacity-quotas-enabled":               {"--add=" + file(t, "{"+api+"kind: CapacityQuota, metadata: {name: all}}")},
		"without --capacity-buffer-pod-injection-enabled": {buffer},
		"CapacityBuffer default/spare has no status":      {buffer, "--capacity-buffer-pod-injection-enabled"},
	} {
		_, stderr := added(t, append(example, args...)...)
		require.Contains(t, stderr, want)
	}
}

func TestAPlanWithPricesShowsMoney(t *testing.T) {
	t.Chdir(root)
	args := append(example, "--azure=examples/plan/prices.json", "--add=examples/plan/workloads.yaml")
	stdout, _, err := execute(t, append([]string{"plan"}, args...)...)
	require.NoError(t, err)
	require.Regexp(t, `Now +\$0.384 +\$280\n +After this plan +\$3.744 +\$2,733\n`, stdout)

	stdout, _, err = execute(t, append([]string{"plan", "-o=json", "--consolidate"}, args...)...)
	require.NoError(t, err)
	require.Contains(t, stdout, `"replacements": []`)

	_, _, err = execute(t, append([]string{"plan", "--price-currency=EUR"}, args...)...)
	require.ErrorContains(t, err, "the file of prices is in USD")
}

func TestAPlanKeepsWithinSavedUsages(t *testing.T) {
	t.Chdir(root)
	usages := file(t, `[{"currentValue": "8", "limit": "24", "localName": "Total Regional vCPUs", "name": {"value": "cores"}}]`)
	args := append(example, "--add=examples/local-storage/deployment.yaml", "--add=examples/local-storage/storageclass.yaml", "--azure", usages)
	got, stderr := added(t, args...)
	require.Equal(t, map[string]int{"data": 4}, got)
	require.Contains(t, stderr, "ignored without --azure-check-quota")
	got, _ = added(t, append(args, "--azure-check-quota")...)
	require.Equal(t, map[string]int{"data": 2}, got)
}

func TestWhatIfPodsHadClaims(t *testing.T) {
	const folder = "testdata/cases/dra-pool-grows/"
	args := []string{"--cluster=" + folder + "cluster.yaml", "--azure=" + folder + "azure.json", "--nodes=0:20:gpu"}
	before, _ := added(t, args...)
	deployment := file(t, `{kind: Deployment, metadata: {name: more}, spec: {replicas: 3, template: {spec: {
		tolerations: [{operator: Exists}], containers: [{name: c}], resourceClaims: [{name: gpu, resourceClaimTemplateName: new}]}}}}`)
	got, stderr := added(t, append(args, "--add", deployment)...)
	require.Equal(t, before, got)
	require.Contains(t, stderr, "ResourceClaimTemplate new is in no file")

	template := file(t, `{kind: ResourceClaimTemplate, metadata: {name: new}, spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com, allocationMode: All}}]}}}}`)
	got, _ = added(t, append(args, "--add", deployment, "--add", template)...)
	require.Equal(t, map[string]int{"gpu": before["gpu"] + 3}, got)
}

func TestFilesFromPowerShell(t *testing.T) {
	t.Chdir(root)
	var args []string
	for _, arg := range append(example, "--add=examples/plan/workloads.yaml") {
		flag, path, _ := strings.Cut(arg, "=")
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(string(text), "\n", "\r\n"))
		require.NoError(t, err)
		args = append(args, flag, file(t, wide))
	}
	got, _ := added(t, args...)
	require.Equal(t, map[string]int{"batch/Standard_D8s_v3": 2, "data": 4}, got)
}

func TestWhatTheFilesLackIsNamedWithItsCommand(t *testing.T) {
	t.Chdir(root)
	pod := file(t, `kind: Secret
---
kind: Pod
metadata: {name: p, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: r, controller: true}]}
spec: {nodeName: web000001, containers: [{name: c}]}`)
	stdout, stderr, err := execute(t, append([]string{"explain", "node", "web000001", "--cluster", pod}, example...)...)
	require.NoError(t, err)
	require.Contains(t, stdout, "has been unneeded")
	require.Contains(t, stderr, "kubectl get replicasets -A -o json")
	require.Contains(t, stderr, "skipped 1 Secret")
}

func TestASnapshotTakesFlags(t *testing.T) {
	got, _ := added(t, "--snapshot=../../report/debugsnapshot/testdata/v1.json")
	require.Equal(t, map[string]int{"b": 2}, got)
	got, _ = added(t, "--snapshot=../../report/debugsnapshot/testdata/v1.json", "--max-nodes-total=2")
	require.Equal(t, map[string]int{"b": 1}, got)
}

func TestExplain(t *testing.T) {
	t.Chdir(root)
	for subject, want := range map[string]string{
		"pod shop/cache-new-0": "gets a new node: group data grows from 0 to 4",
		"pod shop/train":       "but also: Insufficient cpu",
		"pods shop/debug":      "is on node web000000",
		"node WEB000000":       "pod shop/debug has no controller",
	} {
		stdout, _, err := execute(t, append(strings.Fields("explain "+subject+" --add=examples/plan/workloads.yaml"), example...)...)
		require.NoError(t, err)
		require.Contains(t, stdout, want)
	}
}

func TestBadInput(t *testing.T) {
	t.Chdir(root)
	broken := file(t, "{\"kind\":\n\"TidelineSnapshot\",\n\"version\": }")
	for want, args := range map[string][]string{
		"az vmss list":                       {"plan", example[0]},
		"kubectl get -A":                     {"plan", example[1]},
		"--cluster: " + broken + ": line 3":  append([]string{"plan", "--cluster", broken}, azureFiles...),
		"--snapshot: " + broken + ": line 3": {"plan", "--snapshot", broken},
		"not a snapshot":                     {"plan", "--snapshot", file(t, "{}")},
		"leave out --cluster":                {"plan", "--snapshot", broken, example[0]},
		"no such file":                       append([]string{"plan", "--add=nothing.yaml"}, example...),
		"the limit is 0 to 150000":           append([]string{"plan", "--add", file(t, "kind: Deployment\nmetadata: {name: a}\nspec: {replicas: 2000000000}")}, example...),
		"must be table or json":              {"plan", "-o", "xml"},
		`unexpected argument "a.yaml"`:       {"plan", "a.yaml"},
		"explain pod NAMESPACE/NAME":         {"explain", "service", "a"},
		"pod default/a does not exist":       append([]string{"explain", "pod", "a"}, example...),
	} {
		_, _, err := execute(t, args...)
		require.ErrorContains(t, err, want)
	}
}
