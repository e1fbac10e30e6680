package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/test/armsim"
	"tideline.internal/cluster-autoscaler/test/sandbox"
)

func TestCost(t *testing.T) {
	box, run := suite(t, sandbox.Config{BeforeRegister: sandbox.WithBetaLabels})
	box.Azure.SetPrices(armsim.Price{Size: "Standard_D4s_v3", Linux: 0.192}, armsim.Price{Size: "Standard_D8s_v3", Linux: 0.35}, armsim.Price{Size: "Standard_D16s_v3", Linux: 0.768})
	run("the cheapest mix is bought within the quota", cheapestMix)
	run("a node is replaced once, although the leader is killed", replacementAcrossACrash)
}

func cheapestMix(r *rig) {
	small, large := r.addSet(armsim.ScaleSet{Name: "small", Size: "Standard_D4s_v3"}), r.addSet(armsim.ScaleSet{Name: "large", Size: "Standard_D8s_v3"})
	r.Azure.SetQuota(armsim.RegionalQuota, 20)
	defer r.Azure.SetQuota(armsim.RegionalQuota, -1)
	autoscaler := r.start(small, large, "--expander=price")
	r.awaitMetric(autoscaler, `node_group_price_per_hour{currency="USD",node_group="large",source="api"}`, 0.35)
	r.must(r.Deploy(r.ctx, "web", 6, "3"))
	r.awaitSize("large", 2)
	r.awaitSize("small", 1)
	r.awaitMetric(autoscaler, `azure_quota_free_cores{quota="cores"}`, 0)
	assert.Contains(r.t, r.awaitEvent("NotTriggerScaleUp", ""), "quota cores of 20 cores")
	for _, call := range r.azureCalls() {
		assert.Less(r.t, call.Status, 400, "%s %s", call.Method, call.URL)
	}
}

func replacementAcrossACrash(r *rig) {
	flags := []string{
		r.addSet(armsim.ScaleSet{Name: "small", AKSPool: "small", Size: "Standard_D4s_v3"}),
		r.addSet(armsim.ScaleSet{Name: "large", AKSPool: "large", Size: "Standard_D16s_v3", Capacity: 1}),
		"--consolidate",
	}
	r.must(r.Deploy(r.ctx, "web", 3, "1"))
	r.eventually("the pods to run", func() error { return r.CheckRunning(r.ctx, "web", 3) })
	timing := briskAzure
	timing.Boot = armsim.Forever
	r.Azure.SetTiming(timing)
	first := r.start(flags...)
	r.awaitWrites(1)
	r.passes(first, 3)
	require.NoError(r.t, r.CheckRunning(r.ctx, "web", 3), "nothing is drained before the new node is ready")
	r.crash(first)

	r.Azure.SetTiming(briskAzure)
	second := r.start(flags...)
	r.awaitSize("large", 0)
	r.eventually("the pods to run", func() error { return r.CheckRunning(r.ctx, "web", 3) })
	r.awaitMetric(second, `replacements_total{event="finished"}`, 1)
	r.passes(second, 5)
	assert.Len(r.t, r.azureWrites(), 2)
	assert.Empty(r.t, r.node(r.nodeNames("small")[0]).Spec.Taints)
}
