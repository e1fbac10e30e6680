package e2e

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

const uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

func TestElection(t *testing.T) {
	_, run := suite(t, sandbox.Config{})
	run("only the leader writes, and the standby takes over", standbyTakesOver)
	run("SIGTERM releases the Lease and keeps the status", gracefulStop)
	run("a lost Lease ends the process", lostLease)
	run("it takes over from upstream", takesOverFromUpstream)
}

func (r *rig) leaseHolder() string {
	r.t.Helper()
	lease, err := r.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(r.ctx, leaseName, metav1.GetOptions{})
	r.must(err)
	return *lease.Spec.HolderIdentity
}

func (r *rig) patchLease(spec string) {
	r.t.Helper()
	r.created(r.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Patch(r.ctx, leaseName, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{}))
}

// awaitCampaign waits until a replica has found the Lease taken several times.
func (r *rig) awaitCampaign(standby *sandbox.Autoscaler) {
	r.t.Helper()
	r.eventually("looks at the Lease", func() error {
		looks := r.requests(standby.Account).Where(func(request sandbox.Request) bool { return request.Resource == "leases" })
		return want("looks to come", max(4-len(looks), 0), 0)
	})
}

func standbyTakesOver(r *rig) {
	flag := r.addSet(armsim.ScaleSet{Name: "web"})
	leader := r.start(flag)
	r.passes(leader, 1)
	first := r.leaseHolder()
	standby := r.startWith(sandbox.AutoscalerConfig{Account: r.account("standby", sandbox.ExamplesRBAC()), Args: []string{flag}})
	r.awaitCampaign(standby)

	r.must(r.Deploy(r.ctx, "app", 1, wholeNode))
	r.awaitRunning("app", 1)
	assert.Empty(r.t, r.requests(standby.Account).Writes())
	assert.NotContains(r.t, standby.Log(), "Scaled up")
	r.awaitHealthy(standby)
	metrics, err := standby.Get(r.ctx, "/metrics")
	r.must(err)
	for _, name := range []string{"go_goroutines", "go_sched_latencies_seconds", "process_cpu_seconds_total", "rest_client_requests_total", "rest_client_request_duration_seconds"} {
		assert.Contains(r.t, metrics, "# TYPE "+name+" ")
	}
	assert.NotContains(r.t, metrics, "cluster_autoscaler_")

	leader.Kill()
	r.patchLease(`{"leaseDurationSeconds":1}`)
	r.must(r.Scale(r.ctx, "app", 2))
	r.awaitRunning("app", 2)
	assert.NotEqual(r.t, first, r.leaseHolder())
	assert.Equal(r.t, []string{"web 0->1", "web 1->2"}, r.azureWrites())
	r.awaitMetric(standby, `nodes_count{state="ready"}`, 2)
}

func gracefulStop(r *rig) {
	flag := r.addSet(armsim.ScaleSet{Name: "web"})
	leader := r.start(flag)
	r.awaitStatus("autoscalerStatus: Running")
	holder := r.leaseHolder()

	standby := r.start(flag)
	r.awaitHealthy(standby)
	r.stop(standby)
	assert.Equal(r.t, holder, r.leaseHolder(), "a standby has nothing to release")

	r.stop(leader)
	assert.Empty(r.t, r.leaseHolder())
	_, err := r.status()
	assert.NoError(r.t, err, "it holds the timers")
}

func lostLease(r *rig) {
	autoscaler := r.start(r.addSet(armsim.ScaleSet{Name: "web"}), "--leader-elect-renew-deadline=3s")
	r.awaitLog(autoscaler, "scaling begins")
	r.patchLease(`{"holderIdentity":"another"}`)
	assert.Equal(r.t, 255, r.exitCode(autoscaler))
	assert.Contains(r.t, autoscaler.Tail(1), "lost the Lease")
	assert.Equal(r.t, "another", r.leaseHolder())
}

func takesOverFromUpstream(r *rig) {
	const candidateTaint = "DeletionCandidateOfClusterAutoscaler"
	flag := r.addSet(armsim.ScaleSet{Name: "web", Capacity: 2})
	r.must(r.Deploy(r.ctx, "app", 3, wholeNode))
	r.awaitUnschedulable("app", 1)
	nodes, now := r.nodeNames("web"), strconv.FormatInt(time.Now().Unix(), 10)
	r.must(r.UpdateNode(r.ctx, nodes[0], func(node *corev1.Node) {
		node.Spec.Unschedulable = true
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: deletionTaint, Value: now, Effect: corev1.TaintEffectNoSchedule})
	}))
	r.must(r.UpdateNode(r.ctx, nodes[1], func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: candidateTaint, Value: now, Effect: corev1.TaintEffectPreferNoSchedule})
	}))
	configMaps := r.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	r.created(configMaps.Create(r.ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: statusName},
		Data:       map[string]string{"status": "autoscalerStatus: Running\nnodeGroups:\n- name: former\n", "foreign": "kept"},
	}, metav1.CreateOptions{}))
	r.created(r.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Create(r.ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: leaseName},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("upstream"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())},
	}, metav1.CreateOptions{}))

	autoscaler := r.startWith(sandbox.AutoscalerConfig{Account: r.account("successor", sandbox.ChartRBAC()), Args: []string{flag, "--cordon-node-before-terminating"}})
	r.awaitCampaign(autoscaler)
	require.Empty(r.t, r.requests(autoscaler.Account).Writes())
	require.Empty(r.t, r.azureWrites())

	r.patchLease(`{"leaseDurationSeconds":1}`)
	r.awaitRunning("app", 3)
	r.awaitSize("web", 3)
	r.awaitEvent("ClusterAutoscalerCleanup", nodes[0])
	r.eventually("the candidate taint to go", func() error { return want("tainted", hasTaint(r.node(nodes[1]), candidateTaint), false) })
	assert.Equal(r.t, []string{"web 2->3"}, r.azureWrites())
	r.awaitStatus("name: web")
	status, err := configMaps.Get(r.ctx, statusName, metav1.GetOptions{})
	r.must(err)
	assert.Equal(r.t, "kept", status.Data["foreign"])
	assert.NotContains(r.t, status.Data["status"], "former")
}

func TestDropIn(t *testing.T) {
	_, run := suite(t, sandbox.Config{BeforeRegister: func(machine armsim.Machine, node *corev1.Node) bool {
		if machine.Group == "external" {
			node.Spec.ProviderID = ""
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: uninitializedTaint, Value: "true", Effect: corev1.TaintEffectNoSchedule})
		}
		return true
	}})
	run("the oldest example RBAC is enough", oldestRBAC)
	run("a scheduler configuration changes what fits", schedulerConfiguration)
	run("a node that awaits the cloud controller is starting", uninitializedNodes)
}

func oldestRBAC(r *rig) {
	account := r.account("oldest", sandbox.ExamplesRBAC().Without("volumeattachments"))
	autoscaler := r.startWith(sandbox.AutoscalerConfig{Account: account, Args: []string{r.addSet(armsim.ScaleSet{Name: "web"})}})
	r.must(r.Deploy(r.ctx, "app", 1, "100m"))
	r.awaitRunning("app", 1)
	// A second node makes the first one drainable.
	r.addSet(armsim.ScaleSet{Name: "refuge", Capacity: 1})
	r.awaitSize("web", 0)
	r.awaitRunning("app", 1)
	assert.Equal(r.t, []string{"web 0->1", "web -1"}, r.azureWrites())
	assert.Contains(r.t, autoscaler.Log(), "list volumeattachments")
	assert.Equal(r.t, 1, strings.Count(autoscaler.Log(), "resourceslices.resource.k8s.io"))
}

func schedulerConfiguration(r *rig) {
	// By waste alone the smaller size would win.
	flags := []string{noScaleDown, r.addSet(armsim.ScaleSet{Name: "small"}), r.addSet(armsim.ScaleSet{Name: "allowed", Size: "Standard_D16s_v3"})}
	r.pending("app", 1, wholeNode)
	r.start(append(flags, "--expander=least-waste", "--scheduler-config-file="+r.file("scheduler.yaml", `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- pluginConfig:
  - name: NodeAffinity
    args:
      addedAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions: [{key: group, operator: In, values: [allowed]}]
`))...)
	r.awaitRunning("app", 1)
	assert.Equal(r.t, []string{"allowed 0->1"}, r.azureWrites())
}

func uninitializedNodes(r *rig) {
	flag := r.addSet(armsim.ScaleSet{Name: "external"})
	r.pending("app", 2, wholeNode)
	autoscaler := r.start(flag)
	r.awaitSize("external", 2)
	r.awaitMetric(autoscaler, `nodes_count{state="notStarted"}`, 2)
	r.passes(autoscaler, 6)
	require.Equal(r.t, []string{"external 0->2"}, r.azureWrites())

	var problems []error
	for _, machine := range r.machines("external") {
		problems = append(problems, r.UpdateNode(r.ctx, machine.Hostname, func(node *corev1.Node) {
			node.Spec.ProviderID = machine.ProviderID
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == uninitializedTaint })
		}))
	}
	r.must(errors.Join(problems...))
	r.awaitRunning("app", 2)
	r.awaitMetric(autoscaler, `nodes_count{state="ready"}`, 2)
	assert.Equal(r.t, []string{"external 0->2"}, r.azureWrites())
}
