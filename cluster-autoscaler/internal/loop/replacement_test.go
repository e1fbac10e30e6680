package loop_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/test/scene"
)

func pricedGroup(r *rig, id string, cores int, price float64) *scene.Group {
	g := r.Group(id, scene.Cores(cores))
	g.Price = &cloud.Price{PerHour: cloud.MoneyOf(price), Currency: "USD"}
	return g
}

func TestAReplacementLeavesAControllerAReadyPod(t *testing.T) {
	with(t, func(r *rig) {
		g := pricedGroup(r, "a", 8, 1)
		r.Pods("web", 2, scene.CPU("1"), scene.On(g.Node("old").Name))
		r.Pods("db", 2, scene.CPU("2"), scene.On(g.Node("other").Name))
		r.exitTime = 19 * time.Second
		r.run(10*time.Minute + 30*time.Second)
		require.Equal(t, []string{"10m0s close old", "10m5s evict web-0 30"}, r.actions())
		r.Pod("web", scene.CPU("1"), scene.On("other"))
		r.run(time.Minute)
		require.Equal(t, []string{"10m30.5s evict web-1 30", "10m50.5s delete a-0"}, r.actions()[2:])
		require.Subset(t, r.events(), []string{"Node old ReplacementStarted", "ConfigMap cluster-autoscaler-status ReplacementFinished"})
		require.Contains(t, r.metrics(), `cluster_autoscaler_replacements_total{event="finished"} 1`)
		require.Contains(t, r.metrics(), `cluster_autoscaler_node_group_cost_per_hour{currency="USD",node_group="a"} 1`)
	}, "--consolidate", "--scale-down-utilization-threshold=0")
}

func TestAReplacementThatCannotBeRecordedBuysNothing(t *testing.T) {
	with(t, func(r *rig) {
		pricedGroup(r, "small", 4, 0.1)
		r.Pods("web", 2, scene.CPU("1"), scene.On(pricedGroup(r, "large", 16, 1).Node("old").Name))
		r.run(time.Minute)
		r.react("*", "configmaps", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("etcd is full") })
		r.run(15 * time.Minute)
		require.Empty(t, r.actions())
		require.Contains(t, r.events(), "Node old ReplacementFailed")
		require.Empty(t, r.node("old").Spec.Taints)
	}, "--consolidate")
}

func TestADryRunReplacesNothing(t *testing.T) {
	with(t, func(r *rig) {
		pricedGroup(r, "small", 4, 0.1)
		r.Pods("web", 2, scene.CPU("1"), scene.On(pricedGroup(r, "large", 16, 1).Node("old").Name))
		r.run(15 * time.Minute)
		require.Empty(t, r.actions())
		require.Contains(t, r.metrics(), `cluster_autoscaler_dry_run_actions_total{action="replace"} 1`)
	}, "--consolidate", "--dry-run")
}
