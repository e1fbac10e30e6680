package decide_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/report"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

func TestAReasonGivesItsFacts(t *testing.T) {
	for obstacle, want := range map[string]string{
		"cpu":            "it asks for 12 cpu, and a new node has 8",
		"memory":         "it asks for 48Gi memory, and a new node has 32Gi",
		"other resource": "it asks for 2 example.com/dongle, and a new node has none",
		"taint":          "it does not tolerate the taint team=ml:NoSchedule; it does not tolerate the taint spot:NoSchedule",
		"label: missing": "it selects disk=ssd, and a new node has no label disk",
		"label: other":   "it selects group=h, and a new node has group=g",
		"node affinity":  "its node affinity needs tier in (gold), and a new node has no label tier",
		"host port":      "host port 80/TCP is held by DaemonSet default/agent",
		"zone: disk":     "its volume data needs " + Zone + " in (z3), and a new node has " + Zone + "=z1",
		"zone: spread":   Zone + "=z1 has 1 of the pods that match app=web, the emptiest domain, " + Zone + "=z2, has 0, and maxSkew is 1",
		"zone: tainted domain": Zone + "=z1 has 1 of the pods that match app=web, the emptiest domain, " + Zone + "=z2, has 0, and maxSkew is 1 " +
			"(nodes whose taints it does not tolerate count too: set nodeTaintsPolicy: Honor to leave them out)",
		"zone: anti-affinity": "it avoids pods that match app=db, and " + Zone + "=z1 has 1",
		"zone: affinity":      "it must run near pods that match app=cache, and " + Zone + "=z1 has none, unlike z2",
	} {
		t.Run(obstacle, func(t *testing.T) {
			require.Equal(t, want, scaleUpTrouble.with(t, obstacle).ask().Detail)
		})
	}
}

func TestFactsAreThoseOfEachGroupAndEachPod(t *testing.T) {
	s := New(t)
	s.Put(NewDaemonSet("agent", CPU("140m"), Tolerates("")))
	s.Group("large")
	s.Group("small", Cores(4), Taint("spot", ""))
	s.Pod("web", CPU("12"))
	s.Pod("db", CPU("9500m"))
	result := s.Decide()
	require.Equal(t, "it asks for 9.5 cpu, and a new node has 7.86", result.Pod("db-0").Groups[0].Detail)
	require.Contains(t, report.NotTriggerScaleUpMessage(result.Pod("web-0")), "; facts: [large: it asks for 12 cpu, and a new node has 7.86] "+
		"[small: it does not tolerate the taint spot:NoSchedule; it asks for 12 cpu, and a new node has 3.86]")
}

func TestANodeIsKeptForTheObstacleOnTheNearestMiss(t *testing.T) {
	s := New(t)
	fixed := func(name string, options ...NodeOption) { s.Put(New(t).Group("fixed").Node(name, options...)) }
	fixed("a-roomy", Cores(64))
	fixed("b-full", Label("disk", "ssd"), Has(corev1.ResourceCPU, "500m"))
	fixed("c-nearly", Label("disk", "ssd"), Has(corev1.ResourceCPU, "1500m"))
	fixed("d-roomy", Cores(64))
	s.Group("g", Label("disk", "ssd")).Node("n")
	s.Pod("web", On("n"), CPU("2"), Selects("disk", "ssd"))
	reason := s.Decide().Node("n").Reason
	require.Equal(t, "pod default/web-0 fits on no other node: Insufficient cpu", reason.Message)
	require.Equal(t, "it asks for 2 cpu, and node c-nearly has 1.5 free", reason.Detail)
	require.Equal(t, "lower its requests", reason.Fix)
}
