package plan

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

// podTemplate is for the example's group web, whose two nodes have 3.86 cores each.
func podTemplate(image, cpu, more string) string {
	return fmt.Sprintf("template: {metadata: {labels: {app: app}}, spec: {%snodeSelector: {role: web}, containers: [{name: c, image: %s, resources: {requests: {cpu: %s}}}]}}", more, image, cpu)
}

func workload(kind, spec string) string {
	return fmt.Sprintf("---\n{kind: %s, metadata: {name: app}, spec: {%s}}\n", kind, spec)
}

func hpa(version, kind string, least, most int) string {
	return fmt.Sprintf("---\n{apiVersion: autoscaling/%s, kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {scaleTargetRef: {kind: %s, name: app}, minReplicas: %d, maxReplicas: %d}}\n", version, kind, least, most)
}

// running returns a pod of 3 cores on each of the example's nodes.
func running(ownerKind, owner string) (pods string) {
	for i := range 2 {
		pods += fmt.Sprintf(`---
kind: Pod
metadata: {name: %[2]s-%[3]d, labels: {app: app}, ownerReferences: [{apiVersion: apps/v1, kind: %[1]s, name: %[2]s, controller: true}]}
spec: {nodeName: web00000%[3]d, nodeSelector: {role: web}, containers: [{name: c, resources: {requests: {cpu: 3}}}]}
`, ownerKind, owner, i)
	}
	return pods
}

func whatIf(t *testing.T, existing, manifests string) (decision *plan.Plan, notes string) {
	args := append([]string{"--add", file(t, manifests)}, example...)
	if existing != "" {
		args = append(args, "--cluster", file(t, existing))
	}
	return planned(t, args...)
}

func TestAddCountsThePodsThatControllersWouldCreate(t *testing.T) {
	t.Chdir(root)
	template := podTemplate("v1", "3", "")
	for name, c := range map[string]struct {
		existing, manifests string
		pods                int
	}{
		"an HPA's minimum":            {"", workload("Deployment", template) + hpa("v2", "Deployment", 5, 9), 5},
		"an HPA that comes first":     {"", hpa("v1", "StatefulSet", 4, 9) + workload("StatefulSet", "replicas: 2, "+template), 4},
		"an HPA's maximum":            {"", workload("Deployment", "replicas: 8, "+template) + hpa("v2", "Deployment", 1, 3), 3},
		"an HPA leaves zero alone":    {"", workload("Deployment", "replicas: 0, "+template) + hpa("v2", "Deployment", 2, 3), 0},
		"an HPA of another kind":      {"", workload("Deployment", template) + hpa("v2", "StatefulSet", 5, 9), 1},
		"an HPA of the cluster":       {hpa("v2", "Deployment", 5, 9), workload("Deployment", template), 5},
		"an HPA for what runs":        {running("ReplicaSet", "app-5d8f"), hpa("v2", "Deployment", 5, 9), 3},
		"a CronJob":                   {"", workload("CronJob", "schedule: '@daily', jobTemplate: {spec: {parallelism: 4, "+template+"}}"), 4},
		"a suspended CronJob":         {"", workload("CronJob", "suspend: true, jobTemplate: {spec: {"+template+"}}"), 0},
		"a ReplicationController":     {"", workload("ReplicationController", "replicas: 3, "+template), 3},
		"the later of two versions":   {"", workload("Deployment", "replicas: 6, "+template) + workload("Deployment", "replicas: 2, "+template), 2},
		"a pod of helm test":          {"", "{kind: Pod, metadata: {name: t, annotations: {helm.sh/hook: test}}, spec: {containers: [{name: c}]}}", 0},
		"a StatefulSet that is equal": {running("StatefulSet", "app"), workload("StatefulSet", "replicas: 2, "+template), 0},
		"a StatefulSet that grows":    {running("StatefulSet", "app"), workload("StatefulSet", "replicas: 2, "+podTemplate("v1", "3500m", "")), 2},
	} {
		t.Run(name, func(t *testing.T) {
			decision, _ := whatIf(t, c.existing, c.manifests)
			require.Len(t, decision.Pods, c.pods)
		})
	}
}

func TestAddAppliesPriorityClasses(t *testing.T) {
	t.Chdir(root)
	const low = "---\n{kind: PriorityClass, metadata: {name: low}, value: -100}\n"
	named := workload("Deployment", "replicas: 5, "+podTemplate("v1", "3", "priorityClassName: low, "))
	unnamed := workload("Deployment", "replicas: 5, "+podTemplate("v1", "3", ""))
	for name, c := range map[string]struct {
		existing, manifests string
		nodes               int
	}{
		"an expendable class":    {"", named + low, 0},
		"a class of the cluster": {low, named, 0},
		"the default class":      {"", unnamed + strings.Replace(low, "value", "globalDefault: true, value", 1), 0},
		"a class that is unused": {"", unnamed + low, 3},
		"the class of a pod":     {"{kind: Pod, metadata: {name: p}, spec: {nodeName: web000000, priorityClassName: low, priority: -100}}", named, 0},
	} {
		t.Run(name, func(t *testing.T) {
			decision, _ := whatIf(t, c.existing, c.manifests)
			require.Equal(t, c.nodes, increases(decision)["web"])
		})
	}
	_, notes := whatIf(t, "", named)
	require.Contains(t, notes, "PriorityClass low")
}

func TestAChangedDeploymentIsARollout(t *testing.T) {
	t.Chdir(root)
	pods, old := running("ReplicaSet", "app-5d8f"), podTemplate("v1", "3", "")
	live := pods + workload("Deployment", "replicas: 2, "+podTemplate("v1", "3", "dnsPolicy: ClusterFirst, "))
	replicaSet := pods + "---\n{kind: ReplicaSet, metadata: {name: app-5d8f}, spec: {replicas: 2, " + old + "}}"
	next := podTemplate("v2", "3", "")
	for name, c := range map[string]struct {
		existing, spec string
		nodes          int
	}{
		"nothing changes":          {live, "replicas: 2, " + old, 0},
		"only more replicas":       {live, "replicas: 4, " + old, 2},
		"a new image":              {live, "replicas: 2, " + next, 1},
		"the replicas left out":    {live, next, 1},
		"only the ReplicaSet":      {replicaSet, "replicas: 2, " + next, 1},
		"a surge of all":           {live, "replicas: 2, strategy: {rollingUpdate: {maxSurge: 100%}}, " + next, 2},
		"no surge":                 {live, "replicas: 2, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}, " + next, 0},
		"Recreate":                 {live, "replicas: 2, strategy: {type: Recreate}, " + next, 0},
		"more replicas, new image": {live, "replicas: 4, " + next, 3},
		"larger pods":              {pods, "replicas: 2, " + podTemplate("v1", "3500m", ""), 1},
		"smaller pods":             {pods, "replicas: 2, " + podTemplate("v1", "1", ""), 1},
	} {
		t.Run(name, func(t *testing.T) {
			decision, notes := whatIf(t, c.existing, workload("Deployment", c.spec))
			require.Equal(t, c.nodes, increases(decision)["web"], notes)
		})
	}
	decision, _ := whatIf(t, live, workload("Deployment", "replicas: 1, "+old))
	require.Equal(t, []string{"web000001"}, decision.UnneededNodes, "a replica less frees its node")
}

func TestAddRefusesWhatItWouldMisread(t *testing.T) {
	t.Chdir(root)
	good := workload("Deployment", podTemplate("v1", "3", ""))
	for want, manifests := range map[string]string{
		`line 2: Deployment app: unknown key "spec.template.spec.containers[0].resource"`: strings.Replace(good, "resources", "resource", 1),
		`line 2: Deployment app: unknown key "spec.replica"`:                              workload("Deployment", "replica: 3, "+podTemplate("v1", "3", "")),
		`line 2: HorizontalPodAutoscaler h: unknown key "spec.minReplica"`:                strings.Replace(hpa("v2", "Deployment", 1, 2), "minReplicas", "minReplica", 1),
		`line 1: apps/v1 has no kind "Deploymnet"`:                                        "{apiVersion: apps/v1, kind: Deploymnet}",
		`line 1: app/v1 has no kind "Deployment"`:                                         "{apiVersion: app/v1, kind: Deployment}",
		`line 3: a second "kind" in one object`:                                           "kind: Pod\nmetadata: {name: a}\nkind: Pod\nmetadata: {name: b}\n",
	} {
		path := file(t, manifests)
		_, _, err := execute(t, append([]string{"plan", "--add", path}, example...)...)
		require.ErrorContains(t, err, path+": "+want)
	}
	decision, _ := whatIf(t, "{kind: Namespace, metadata: {name: a}, ofANewerServer: 1}", strings.Replace(good, "resources", "Resources", 1))
	require.Len(t, decision.Pods, 1)
	_, notes := whatIf(t, "", "{apiVersion: v1, kind: secret}\n---\n{apiVersion: example.com/v1, kind: Deployment}")
	require.Contains(t, notes, "skipped 1 Deployment, 1 secret")
}

func pipeOf(t *testing.T, path string) *os.File {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _ = reader.Close() })
	go func() {
		_, _ = writer.Write(text)
		_ = writer.Close()
	}()
	return reader
}

func TestFilesComeFromAnywhere(t *testing.T) {
	t.Chdir(root)
	const workloads = "examples/plan/workloads.yaml"
	want := map[string]int{"batch/Standard_D8s_v3": 2, "data": 4}
	t.Run("standard input", func(t *testing.T) {
		defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
		all := append([]string{"--add=" + workloads}, example...)
		for i, arg := range all {
			flag, path, _ := strings.Cut(arg, "=")
			os.Stdin, all[i] = pipeOf(t, path), flag+"=-"
			got, _ := added(t, all...)
			require.Equal(t, want, got, arg)
			all[i] = arg
		}
		_, _, err := execute(t, append([]string{"plan", "--add", "-", "--cluster", "-"}, azureFiles...)...)
		require.ErrorContains(t, err, "standard input can be read only once")
	})
	t.Run("a pipe", func(t *testing.T) {
		got, _ := added(t, append(example, fmt.Sprint("--add=/dev/fd/", pipeOf(t, workloads).Fd()))...)
		require.Equal(t, want, got)
	})
	t.Run("a directory", func(t *testing.T) {
		dir := t.TempDir()
		_, _, err := execute(t, append([]string{"plan", "--add", dir}, example...)...)
		require.ErrorContains(t, err, "has no .yaml, .yml or .json file")
		text, err := os.ReadFile(workloads)
		require.NoError(t, err)
		for name, text := range map[string]string{"templates/ALL.YML": string(text), "README.md": "# Read me\nText", ".git/config.json": "{", "empty.yaml": ""} {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
		got, _ := added(t, append(example, "--add", dir)...)
		require.Equal(t, want, got)
	})
}
