package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

func TestAKS(t *testing.T) {
	_, run := suite(t, sandbox.Config{})
	run("a deallocating group shrinks and grows again with the same VMs", deallocateAndStart)
	run("a pool loses no node while AKS upgrades it", upgradingPool)
	run("check and a metric say where a template is wrong", wrongTemplate)
}

func deallocateAndStart(r *rig) {
	r.addSet(armsim.ScaleSet{Name: "work", Capacity: 6, AKSPool: "work"})
	r.addSet(armsim.ScaleSet{Name: "other"})
	vmIDs := func() []string {
		return lo.Map(r.machines("work"), func(m armsim.Machine, _ int) string { return m.VMID })
	}
	nodes, vms := r.nodeNames("work"), vmIDs()
	flags := []string{"--nodes=1:6:Deallocate:work", "--nodes=0:1:other", "--scale-down-unready-time=1s", "--max-node-startup-time=1s"}
	autoscaler := r.start(flags...)

	r.awaitMetric(autoscaler, `nodes_count{state="suspended"}`, 5)
	r.eventually("the stopped nodes to lose the taint and the cordon", func() error {
		return want("closed nodes", lo.CountBy(nodes, func(name string) bool {
			return hasTaint(r.node(name), "ToBeDeletedByClusterAutoscaler") || r.node(name).Spec.Unschedulable
		}), 0)
	})
	r.awaitMetric(autoscaler, "cluster_safe_to_autoscale", 1)
	r.pending("elsewhere", 1, wholeNode, in("other"))
	r.awaitRunning("elsewhere", 1)

	// The next leader must know the booting VMs for what they are, although their nodes are old.
	r.Azure.SetTiming(armsim.Timing{Boot: armsim.Forever})
	r.must(r.Deploy(r.ctx, "web", 4, wholeNode, in("work")))
	r.awaitWrites(5 + 1 + 3)
	r.crash(autoscaler)
	autoscaler = r.start(flags...)
	r.awaitMetric(autoscaler, `nodes_count{state="notStarted"}`, 3)
	r.passes(autoscaler, 4)
	r.Azure.SetTiming(briskAzure)
	r.awaitRunning("web", 4)
	r.passes(autoscaler, 4)
	assert.Equal(r.t, slices.Concat(slices.Repeat([]string{"work deallocate"}, 5), []string{"other 0->1"}, slices.Repeat([]string{"work start"}, 3)), r.azureWrites())
	assert.Equal(r.t, vms, vmIDs())
	assert.Equal(r.t, nodes, r.nodeNames("work"))
}

func upgradingPool(r *rig) {
	flag := r.addSet(armsim.ScaleSet{Name: "work", Capacity: 1, AKSPool: "work"})
	r.Azure.BeginUpgrade("work")
	r.awaitSize("work", 2)
	autoscaler := r.startWith(sandbox.AutoscalerConfig{Args: []string{flag}, Env: []string{"AZURE_VMSS_CACHE_TTL=1"}})
	r.passes(autoscaler, 8)
	assert.Empty(r.t, r.azureWrites())
	explained := r.command(r.AzureEnv(), "explain", "node", r.nodeNames("work")[1], flag, "--kubeconfig="+r.Kubeconfig)
	assert.Contains(r.t, explained.stdout, "agent pool work is Upgrading", explained.stderr)

	r.Azure.EndUpgrade("work")
	r.awaitSize("work", 0)
}

func wrongTemplate(r *rig) {
	flag := r.addSet(armsim.ScaleSet{Name: "work", Capacity: 1, AKSPool: "work"})
	name := r.nodeNames("work")[0]
	r.must(r.UpdateNode(r.ctx, name, func(node *corev1.Node) { node.Labels["from-a-script"] = "yes" }))
	// A node's labels count once it has been ready for a while. A patch cannot conflict with the controllers' writes.
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","lastTransitionTime":%q}]}}`, time.Now().Add(-time.Hour).Format(time.RFC3339))
	r.created(r.Client.CoreV1().Nodes().PatchStatus(r.ctx, name, patch))

	checked := r.command(r.AzureEnv(), "check", flag, "--kubeconfig="+r.Kubeconfig)
	require.Zero(r.t, checked.code, checked.stdout)
	assert.Contains(r.t, checked.stdout, "group work: label from-a-script is yes on node "+name+", and (absent) in the template node")
	assert.Equal(r.t, 1, strings.Count(checked.stdout, "in the template node"), checked.stdout)

	autoscaler := r.start(flag, "--scale-down-enabled=false")
	const series = `node_group_template_difference{kind="label",name="from-a-script",node_group="work"}`
	r.awaitMetric(autoscaler, series, 1)
	r.Azure.SetTag("work", "k8s.io_cluster-autoscaler_node-template_label_from-a-script", "yes")
	r.stop(autoscaler)
	assert.NotContains(r.t, r.command(r.AzureEnv(), "check", flag, "--kubeconfig="+r.Kubeconfig).stdout, "in the template node")
}
