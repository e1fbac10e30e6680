package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

func TestExplain(t *testing.T) {
	_, run := suite(t, sandbox.Config{BeforeRegister: func(machine armsim.Machine, _ *corev1.Node) bool { return machine.Group != "foreign" }})
	run("a plan from files is what the loop then does", planFromFiles)
	run("a dry run writes nothing", dryRun)
	run("a snapshot and the live cluster give the running plan", snapshotAndLive)
	run("check", checkSettings)
	run("check looks at writes and at whose VMs they are", checkWritesAndNodes)
}

// printedPlan is the part of `plan -o json` that these tests rely on, as a script would.
type printedPlan struct {
	ScaleUp []struct {
		Group    string
		From, To int
	}
	UnneededNodes []string
	Pods          []struct{ Name, Status string }
	Nodes         []struct {
		Name          string
		UnneededSince time.Time
		Reason        struct{ Code, Message string }
	}
}

func (p printedPlan) increases() (increases []string) {
	for _, up := range p.ScaleUp {
		increases = append(increases, fmt.Sprintf("%s %d->%d", up.Group, up.From, up.To))
	}
	return increases
}

func (r *rig) plan(env []string, args ...string) (plan printedPlan) {
	r.t.Helper()
	result := r.command(env, append([]string{"plan", "-o", "json"}, args...)...)
	require.Zero(r.t, result.code, result.stderr)
	r.must(json.Unmarshal([]byte(result.stdout), &plan))
	return plan
}

// saveCluster returns a --cluster flag for each of the API server's own lists.
func (r *rig) saveCluster() (flags []string) {
	for _, list := range []string{
		"api/v1/nodes", "api/v1/pods", "api/v1/namespaces", "apis/apps/v1/replicasets", "apis/apps/v1/daemonsets",
		"apis/policy/v1/poddisruptionbudgets", "apis/storage.k8s.io/v1/csinodes",
	} {
		body, err := r.Client.Discovery().RESTClient().Get().AbsPath(list).SetHeader("Accept", "application/json").DoRaw(r.ctx)
		r.must(err)
		flags = append(flags, "--cluster="+r.file(path.Base(list)+".json", string(body)))
	}
	return flags
}

// saveAzure returns an --azure flag for each of ARM's own lists.
func (r *rig) saveAzure() (flags []string) {
	o := r.Azure.Options()
	for _, list := range []string{
		"resourceGroups/" + o.ResourceGroup + "/providers/Microsoft.Compute/virtualMachineScaleSets",
		"resourceGroups/" + o.ClusterResourceGroup + "/providers/Microsoft.ContainerService/managedClusters/" + o.ClusterName + "/agentPools",
		"providers/Microsoft.Compute/skus",
	} {
		url := "https://" + o.ARMHost + "/subscriptions/" + o.Subscription + "/" + list + "?api-version=2025-04-01"
		for url != "" {
			request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, url, nil)
			r.must(err)
			request.Header.Set("Authorization", "Bearer "+armsim.Token)
			// The simulator answers in-process.
			response, err := r.Azure.RoundTrip(request)
			r.must(err)
			body, err := io.ReadAll(response.Body)
			r.must(err)
			r.must(response.Body.Close())
			require.Equal(r.t, http.StatusOK, response.StatusCode, "%s", body)
			var page struct{ NextLink string }
			r.must(json.Unmarshal(body, &page))
			url, flags = page.NextLink, append(flags, "--azure="+r.file(path.Base(list)+".json", string(body)))
		}
	}
	return flags
}

func planFromFiles(r *rig) {
	groups := append(r.addPool("pool", "Standard_D8s_v3"), r.addSet(armsim.ScaleSet{Name: "web"}), r.addSet(armsim.ScaleSet{Name: "old", Capacity: 2}))
	old := r.nodeNames("old")
	r.runOn(old[0], "guarded")
	r.forbidDisruption("budget", "guarded")
	r.pending("web", 5, "1500m", in("web"))
	r.pending("batch", 4, wholeNode, in("pool"))

	plan := r.plan(nil, slices.Concat(groups, r.saveCluster(), r.saveAzure())...)
	require.ElementsMatch(r.t, []string{"web 0->3", "pool/Standard_D8s_v3 0->2"}, plan.increases())
	require.Equal(r.t, old[1:], plan.UnneededNodes)

	r.start(groups...)
	r.awaitRunning("web", 5)
	r.awaitRunning("batch", 4)
	r.awaitSize("old", 1)
	assert.Equal(r.t, old[:1], r.nodeNames("old"))
	assert.ElementsMatch(r.t, append(plan.increases(), "old -1"), r.azureWrites())
}

func dryRun(r *rig) {
	// A scale-up that is never carried out would otherwise hold removals back for good.
	groups := []string{"--scale-down-delay-after-add=0s", r.addSet(armsim.ScaleSet{Name: "web"}), r.addSet(armsim.ScaleSet{Name: "idle", Capacity: 1})}
	r.pending("web", 2, wholeNode, in("web"))
	// It has every permission to write, so only the flag holds it back.
	dry := r.startWith(sandbox.AutoscalerConfig{Account: r.account("dry", sandbox.ChartRBAC()), Args: append(groups, "--dry-run")})
	r.awaitLog(dry, "would remove node")
	r.passes(dry, 4)
	r.awaitMetric(dry, `dry_run_actions_total{action="scale_up"}`, 1)
	r.awaitMetric(dry, `dry_run_actions_total{action="scale_down"}`, 1)
	assert.Contains(r.t, dry.Log(), `would scale up" group="web" from=0 to=2`)
	for _, call := range r.azureCalls() {
		assert.Equal(r.t, http.MethodGet, call.Method, call.URL)
	}

	r.start(groups...)
	r.awaitRunning("web", 2)
	r.awaitSize("idle", 0)
	r.passes(dry, 2)
	r.stop(dry)
	assert.ElementsMatch(r.t, []string{"web 0->2", "idle -1"}, r.azureWrites())
	requests := r.requests(dry.Account)
	assert.NotEmpty(r.t, requests)
	assert.Empty(r.t, requests.Writes())
	assert.Empty(r.t, requests.Where(func(request sandbox.Request) bool { return request.Resource == "leases" }))
}

func snapshotAndLive(r *rig) {
	const secret = "a-password-in-a-variable"
	flags := []string{
		"--scale-down-unneeded-time=1h", "--scale-down-delay-after-add=0s",
		r.addSet(armsim.ScaleSet{Name: "idle", Capacity: 1}), r.addSet(armsim.ScaleSet{Name: "full"}),
	}
	idle := r.nodeNames("idle")[0]
	r.Azure.FailOperations(armsim.OperationFailure{Group: "full", Error: armsim.AllocationFailed, LeaveNothing: true})
	r.pending("stuck", 1, wholeNode, in("full"), annotated("note", secret), func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: secret}}
		pod.Spec.Containers[0].Args = []string{"--password=" + secret}
	})
	autoscaler := r.start(append(flags, "--debugging-snapshot-enabled")...)
	r.awaitStatus("AllocationFailed")
	r.awaitStatus("CandidatesPresent")
	r.awaitMetric(autoscaler, `nodes_count{state="unregistered"}`, 0)
	r.passes(autoscaler, 2)

	asked := time.Now()
	snapshot, err := autoscaler.Get(r.ctx, "/snapshotz")
	r.must(err)
	assert.NotContains(r.t, snapshot, secret)
	assert.NotContains(r.t, snapshot, armsim.ClientSecret)
	file := "--snapshot=" + r.file("snapshot.json", snapshot)
	replayed := r.plan(nil, file)
	assert.Empty(r.t, replayed.ScaleUp, "the group is in backoff")
	require.Equal(r.t, []string{idle}, replayed.UnneededNodes)
	assert.True(r.t, replayed.Nodes[0].UnneededSince.Before(asked), "the timer is the running autoscaler's")

	reader := r.account("reader", sandbox.ExamplesRBAC())
	kubeconfig, err := r.KubeconfigFor(r.ctx, reader)
	r.must(err)
	flags = append(flags, "--kubeconfig="+kubeconfig)
	live := r.plan(r.AzureEnv(), flags...)
	assert.WithinDuration(r.t, replayed.Nodes[0].UnneededSince, live.Nodes[0].UnneededSince, 0)
	live.Nodes[0].UnneededSince = replayed.Nodes[0].UnneededSince
	assert.Equal(r.t, replayed, live)

	pod := r.command(r.AzureEnv(), append([]string{"explain", "pod", "default/" + live.Pods[0].Name}, flags...)...)
	assert.Zero(r.t, pod.code, pod.stderr)
	assert.Regexp(r.t, `(?s)full.*in backoff.*AllocationFailed`, pod.stdout)
	node := r.command(r.AzureEnv(), append([]string{"explain", "node", idle}, flags...)...)
	assert.Zero(r.t, node.code, node.stderr)
	assert.Regexp(r.t, `(?s)has been unneeded for.*--scale-down-unneeded-time`, node.stdout)

	assert.Empty(r.t, r.requests(reader).Writes())
	assert.Empty(r.t, r.requests(reader).Forbidden())
	assert.Equal(r.t, []string{"full 0->1"}, r.azureWrites())
}

func checkSettings(r *rig) {
	r.Azure.AddSKU(armsim.SKU{Name: "Standard_Unlisted", Family: "unlisted", VCPUs: 2, MemoryGiB: 8, Unlisted: true})
	web, odd := r.addSet(armsim.ScaleSet{Name: "web"}), r.addSet(armsim.ScaleSet{Name: "odd", Size: "Standard_Unlisted"})
	full, narrow := r.account("full", sandbox.ExamplesRBAC()), r.account("narrow", sandbox.ExamplesRBAC().Without("pods/eviction"))
	expect := func(code int, pattern string, args ...string) {
		r.t.Helper()
		result := r.command(r.AzureEnv(), append([]string{"check", "--kubeconfig=" + r.Kubeconfig}, args...)...)
		assert.Equal(r.t, code, result.code, "%v: %s%s", args, result.stdout, result.stderr)
		assert.Regexp(r.t, pattern, result.stdout)
	}
	expect(0, `(?s)all Kubernetes permissions are granted.*ok +group web`, web, "--as", full.User())
	expect(1, `PROBLEM +no permission to create pods/eviction`, web, "--as="+narrow.User())
	expect(1, `PROBLEM .*--cloud-provider`, web, "--cloud-provider=aws")
	expect(1, `(?s)PROBLEM +group ghost.*ok +group web`, web, "--nodes=0:1:ghost")
	expect(1, `PROBLEM +group odd .*Standard_Unlisted`, odd)
	expect(0, `ok +group web: 0 of Standard_D4s_v3, within 0 to 7`, "--deployment", r.file("deployment.yaml", `
apiVersion: apps/v1
kind: Deployment
metadata: {name: cluster-autoscaler}
spec:
  template:
    spec:
      containers:
      - name: autoscaler
        command: [./cluster-autoscaler, "--nodes=0:7:$(GROUP)"]
        env: [{name: GROUP, value: web}]
`))
	r.Azure.Inject(armsim.Fault{Routes: []armsim.Route{armsim.ListInstances}, Error: armsim.Forbidden})
	expect(1, `PROBLEM +no Azure permission Microsoft.Compute/virtualMachineScaleSets/virtualMachines/read`, web)

	assert.Empty(r.t, r.azureWrites())
	assert.Empty(r.t, r.requests(full).Writes())
}

func checkWritesAndNodes(r *rig) {
	web, pool := r.addSet(armsim.ScaleSet{Name: "web", Capacity: 1}), r.addPool("pool", "Standard_D8s_v3")[0]
	expect := func(code int, pattern string, args ...string) {
		r.t.Helper()
		result := r.command(r.AzureEnv(), append([]string{"check", "--kubeconfig=" + r.Kubeconfig}, args...)...)
		assert.Equal(r.t, code, result.code, "%v: %s%s", args, result.stdout, result.stderr)
		assert.Regexp(r.t, pattern, result.stdout)
	}
	expect(0, `(?s)ok +Azure allows the writes to 2 node groups.*ok +group web: its VMs are nodes of this cluster`, web, pool)

	r.account("read-only", sandbox.ExamplesRBAC().Without("pods/eviction"))
	expect(1, `PROBLEM +no permission to create pods/eviction`, web, "--deployment", r.file("deployment.yaml", `
kind: Deployment
metadata: {name: cluster-autoscaler, namespace: kube-system}
spec: {template: {spec: {serviceAccountName: read-only, containers: [{name: c, command: [./cluster-autoscaler]}]}}}
`))

	r.Azure.AddScaleSet(armsim.ScaleSet{Name: "foreign", Size: "Standard_D4s_v3", Capacity: 2})
	r.resources = append(r.resources, "foreign")
	expect(1, `PROBLEM +group foreign: none of its 2 running VMs is a node of this cluster`, web, "--nodes=0:5:foreign")

	r.Azure.Inject(armsim.Fault{Routes: []armsim.Route{armsim.DeleteInstances, armsim.PutPool}, Error: armsim.Forbidden})
	expect(1, `(?s)PROBLEM +no Azure permission \S+/virtualMachineScaleSets/delete/action on group web.*PROBLEM +no Azure permission \S+/agentPools/write on group pool/`, web, pool)
	expect(0, `ok +group web`, web, "--scale-down-enabled=false")
	expect(0, `ok +group web`, web, pool, "--dry-run")
	assert.Empty(r.t, r.azureWrites())
}
