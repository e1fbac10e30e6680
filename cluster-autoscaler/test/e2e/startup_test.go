package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

func TestStartUp(t *testing.T) {
	_, run := suite(t, sandbox.Config{APIOnly: true})
	run("bad settings stop it with one message", badSettings)
	run("the version is printed and logged first", versionLines)
	run("logs can be JSON", jsonLogs)
	run("a missing permission is named", missingPermission)
	run("profiling and snapshots are off unless asked for", optionalEndpoints)
	run("the health check fails while no loop iteration succeeds", failingHealthCheck)
	run("an unreachable API server is retried", apiServerUnreachable)
}

func badSettings(r *rig) {
	kubeconfig, err := r.KubeconfigFor(r.ctx, r.account("misconfigured", sandbox.ExamplesRBAC()))
	r.must(err)
	for _, c := range []struct {
		flag, variable string
		code           int
		words          []string
	}{
		{flag: "--no-such-flag", code: 2, words: []string{"--no-such-flag"}},
		{flag: "--scan-interval=often", code: 2, words: []string{"--scan-interval", "a duration with a unit"}},
		{flag: "--nodes=5:web", code: 255, words: []string{"--nodes", "MIN:MAX:SCALESET"}},
		{flag: "--cores-total=8", code: 255, words: []string{"--cores-total", "MIN:MAX"}},
		{flag: "--expander=cheapest", code: 255, words: []string{"--expander", "least-waste"}},
		{flag: "--cloud-provider=aws", code: 255, words: []string{"--cloud-provider", "azure"}},
		{flag: "--cloud-config=" + r.file("azure.json", "{\n\"vmType\": }"), code: 255, words: []string{"azure.json", "line 2"}},
		{flag: "--scheduler-config-file=" + r.file("scheduler.yaml", "kind: Pod"), code: 255, words: []string{"scheduler.yaml", "KubeSchedulerConfiguration"}},
		{flag: "--v=0", variable: "AZURE_GET_VMSS_SIZE_REFRESH_PERIOD=soon", code: 255, words: []string{"AZURE_GET_VMSS_SIZE_REFRESH_PERIOD", "seconds"}},
	} {
		env := append(r.AzureEnv(), strings.Fields(c.variable)...)
		result := r.command(env, "--kubeconfig="+kubeconfig, "--address=127.0.0.1:0", "--nodes=0:1:web", c.flag)
		assert.Equal(r.t, c.code, result.code, "%s %s: %s", c.flag, c.variable, result.stderr)
		messages := slices.DeleteFunc(slices.Collect(strings.Lines(result.stderr)), func(line string) bool { return strings.Contains(line, "Starting Tideline") })
		if assert.Len(r.t, messages, 1, c.flag) {
			for _, word := range c.words {
				assert.Contains(r.t, messages[0], word)
			}
		}
	}
	assert.Empty(r.t, r.requests(sandbox.Account{Namespace: "kube-system", Name: "misconfigured"}), "no Lease, and nothing else")
	assert.Empty(r.t, r.azureCalls())
}

func versionLines(r *rig) {
	result := r.command(nil, "version")
	require.Zero(r.t, result.code)
	require.Regexp(r.t, `^Tideline \S+, commit \S+, built \S+, Kubernetes v1\.\d+\.\d+\n$`, result.stdout)
	words := strings.Fields(strings.ReplaceAll(result.stdout, ",", ""))

	autoscaler := r.start(r.addSet(armsim.ScaleSet{Name: "web"}))
	r.awaitLog(autoscaler, "\n")
	first, _, _ := strings.Cut(autoscaler.Log(), "\n")
	for key, value := range map[string]string{"version": words[1], "commit": words[3], "built": words[5], "kubernetes": words[7]} {
		assert.Contains(r.t, first, key+`="`+value+`"`)
	}
}

func jsonLogs(r *rig) {
	autoscaler := r.start(r.addSet(armsim.ScaleSet{Name: "web"}), "--nodes=0:1:ghost", "--logging-format=json", "--v=4")
	r.passes(autoscaler, 1)
	r.stop(autoscaler)
	var messages []string
	for line := range strings.Lines(autoscaler.Log()) {
		var entry struct {
			Ts  float64
			Msg string
		}
		require.NoError(r.t, json.Unmarshal([]byte(line), &entry), line)
		assert.Positive(r.t, entry.Ts, line)
		messages = append(messages, entry.Msg)
	}
	assert.Subset(r.t, messages, []string{"Starting Tideline", "Node group is not scaled", "Decided"})
}

func missingPermission(r *rig) {
	account := r.account("no-budgets", sandbox.ExamplesRBAC().Without("poddisruptionbudgets"))
	autoscaler := r.startWith(sandbox.AutoscalerConfig{Account: account, Args: []string{r.addSet(armsim.ScaleSet{Name: "web"})}})
	assert.Equal(r.t, 255, r.exitCode(autoscaler))
	assert.Contains(r.t, autoscaler.Tail(1), "list poddisruptionbudgets.policy")
	assert.Empty(r.t, r.requests(account).Writes())
}

func optionalEndpoints(r *rig) {
	flag := r.addSet(armsim.ScaleSet{Name: "web"})
	plain := r.start(flag)
	r.passes(plain, 1)
	for _, path := range []string{"/debug/pprof/", "/snapshotz"} {
		_, err := plain.Get(r.ctx, path)
		assert.ErrorContains(r.t, err, "404")
	}

	profiled := r.start(flag, "--profiling")
	r.awaitHealthy(profiled)
	heap, err := profiled.Get(r.ctx, "/debug/pprof/heap?debug=1")
	r.must(err)
	assert.Contains(r.t, heap, "heap profile")
}

func (r *rig) awaitHealthy(autoscaler *sandbox.Autoscaler) {
	r.t.Helper()
	r.eventually("the health check to pass", func() error {
		body, err := autoscaler.Get(r.ctx, "/health-check")
		if err != nil {
			return err
		}
		return want("body", body, "OK")
	})
}

func failingHealthCheck(r *rig) {
	r.Azure.Inject(armsim.Fault{Error: armsim.Forbidden})
	autoscaler := r.start(r.addSet(armsim.ScaleSet{Name: "web"}), "--max-failing-time=2s", "--max-inactivity=2s", "--max-startup-time=2s")
	r.eventually("the health check to fail", func() error {
		body, _ := autoscaler.Get(r.ctx, "/health-check")
		return wantText(body, "Error: no loop iteration has succeeded")
	})
	r.Azure.ClearFaults()
	r.awaitHealthy(autoscaler)
}

func apiServerUnreachable(r *rig) {
	// An empty node, which a working autoscaler removes.
	flag := r.addSet(armsim.ScaleSet{Name: "idle", Capacity: 1})
	account := r.account("early", sandbox.ExamplesRBAC())
	kubeconfig, err := r.KubeconfigFor(r.ctx, account)
	r.must(err)
	r.StopAPIServer()
	autoscaler := r.startWith(sandbox.AutoscalerConfig{Account: account, Kubeconfig: kubeconfig, Args: []string{flag}})
	r.eventually("retries", func() error {
		return want("retried twice", strings.Count(autoscaler.Log(), "The API server does not answer") >= 2, true)
	})
	r.awaitHealthy(autoscaler)
	assert.Empty(r.t, r.azureWrites())

	r.restartAPIServer()
	r.awaitSize("idle", 0)
}
