package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cluster"
	"tideline.internal/cluster-autoscaler/internal/fit"
	"tideline.internal/cluster-autoscaler/internal/scaleup"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

const (
	gpu        = "nvidia.com/gpu"
	diskDriver = DiskDriver
	balance    = "--balance-similar-node-groups"
)

var nodeSized = CPU("7")

func zonalGroups(s *Scene, count int) (groups []*Group) {
	for i := range count {
		groups = append(groups, s.Group(string(rune('a'+i)), Label("group", ""), Label(Zone, fmt.Sprint("z", i+1))).Sized(0, 100))
	}
	return groups
}

func setPriorities(s *Scene, priorities string) {
	s.Put(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: cluster.PriorityConfigMap}, Data: map[string]string{"priorities": priorities}})
}

func smallAndLarge(s *Scene) {
	s.Group("large", Cores(32))
	s.Group("small", Cores(4))
	s.Pods("web", 3, CPU("4"))
}

func busyNode(s *Scene, g *Group, name string, options ...NodeOption) *corev1.Node {
	s.Pod("busy", On(name), CPU("8"))
	return g.Node(name, options...)
}

type growthCase struct {
	name  string
	flags []string
	build func(*Scene)
	want  Added
	// why is the code of the reason of the pod web-0, or else of its first group.
	why string
}

// run also checks that the plain path agrees, and that nothing more is bought while the nodes
// boot, with or without a restart.
func (c growthCase) run(t *testing.T) {
	for _, plain := range []bool{false, true} {
		s := New(t, c.flags...)
		s.Config.Plain = plain
		c.build(s)
		result := s.Grow()
		require.Equal(t, c.want, result.Added(), "plain: %v", plain)
		if c.why != "" {
			require.Equal(t, c.why, codeOf(result.Pod("web-0")))
		}
		require.Empty(t, s.After(10*time.Second).Added(), "bought again")
		s.Restart(true)
		require.Empty(t, s.After(10*time.Second).Added(), "bought again after a restart")
	}
}

func codeOf(pod *scaleup.PodOutcome) string {
	switch {
	case pod.Reason != nil:
		return pod.Reason.Code
	case len(pod.Groups) > 0:
		return pod.Groups[0].Code
	}
	return string(pod.Status)
}

func runGrowth(t *testing.T, cases []growthCase) {
	for _, c := range cases {
		t.Run(c.name, c.run)
	}
}

func TestWhichPodsAsk(t *testing.T) {
	one := func(options ...PodOption) func(*Scene) {
		return func(s *Scene) { s.Group("a"); s.Pod("web", options...) }
	}
	untried := func(p *corev1.Pod) { p.Status.Conditions = nil }
	other := func(p *corev1.Pod) { p.Spec.SchedulerName = "other" }
	runGrowth(t, []growthCase{
		{name: "unschedulable", build: one(), want: Added{"a": 1}},
		{name: "not tried yet", build: one(untried), want: Added{}, why: "NotUnschedulable"},
		{name: "not tried, scheduler bypassed", flags: []string{"--bypassed-scheduler-names=default-scheduler"}, build: one(untried), want: Added{"a": 1}},
		{name: "gated, scheduler bypassed", flags: []string{"--bypassed-scheduler-names=default-scheduler"}, want: Added{}, why: "Gated",
			build: one(untried, func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "g"}} })},
		{name: "another scheduler", build: one(other), want: Added{"a": 1}},
		{name: "a scheduler that is not allowed", flags: []string{"--allowed-scheduler-names=default-scheduler"}, build: one(other), want: Added{}, why: "OtherScheduler"},
		{name: "at the cut-off", build: one(Priority(-10)), want: Added{"a": 1}},
		{name: "below the cut-off", build: one(Priority(-11)), want: Added{}, why: "Expendable"},
		{name: "a DaemonSet's", build: one(OwnedBy("DaemonSet")), want: Added{}, why: "DaemonSetPod"},
		{name: "annotated as a DaemonSet's", build: one(Annotated(cluster.DaemonSetPod, "true")), want: Added{}, why: "DaemonSetPod"},
		{name: "being deleted", build: one(Terminating(time.Now())), want: Added{}},
		{name: "failed", build: one(func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }), want: Added{}},
		{name: "younger than the delay", flags: []string{"--new-pod-scale-up-delay=2h"}, build: one(), want: Added{}, why: "TooYoung"},
		{name: "younger than its own delay", build: one(Annotated(cluster.PodScaleUpDelay, "2h")), want: Added{}, why: "TooYoung"},
		{name: "its own delay is shorter", flags: []string{"--new-pod-scale-up-delay=2h"}, build: one(Annotated(cluster.PodScaleUpDelay, "1s")), want: Added{}},
		{name: "its own delay is malformed", build: one(Annotated(cluster.PodScaleUpDelay, "soon")), want: Added{"a": 1}},
		{name: "with resource claims", want: Added{}, why: "ResourceClaims",
			build: one(func(p *corev1.Pod) { p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} })},
		{name: "nominated for a node that is gone", build: one(func(p *corev1.Pod) { p.Status.NominatedNodeName = "gone" }), want: Added{"a": 1}},
		{name: "nominated, and its room is taken", want: Added{"a": 1}, why: "Nominated", build: func(s *Scene) {
			s.Group("a").Node("n1")
			s.Pod("web", nodeSized, func(p *corev1.Pod) { p.Status.NominatedNodeName = "n1" })
			s.Pod("other", nodeSized, Priority(100))
		}},
		{name: "waiting for a volume, and its room is taken", want: Added{"a": 1}, why: "Nominated", build: func(s *Scene) {
			s.Group("a").Node("n1")
			claim := NewClaim("data", "disk", "1Gi")
			claim.Annotations = map[string]string{cluster.SelectedNode: "n1"}
			s.Put(NewClass("disk", diskDriver), claim)
			s.Pod("web", nodeSized, Uses("data"), untried)
			s.Pod("other", nodeSized)
		}},
		{name: "the whole cluster is empty", flags: []string{"--scale-up-from-zero=false"}, build: one(), want: Added{}, why: "ClusterEmpty"},
	})
}

func TestExistingRoomComesFirst(t *testing.T) {
	withNode := func(node []NodeOption, running []PodOption, pending ...PodOption) func(*Scene) {
		return func(s *Scene) {
			s.Group("a").Node("n1", node...)
			if running != nil {
				s.Pod("running", append(running, On("n1"))...)
			}
			s.Pod("web", append(pending, CPU("4"))...)
		}
	}
	runGrowth(t, []growthCase{
		{name: "free node", build: withNode(nil, nil), want: Added{}, why: "FitsExisting"},
		{name: "full node", build: withNode(nil, []PodOption{CPU("5")}), want: Added{"a": 1}},
		{name: "cordoned node", build: withNode([]NodeOption{Cordoned}, nil, Tolerates(corev1.TaintNodeUnschedulable)), want: Added{"a": 1}},
		{name: "unready node", build: withNode([]NodeOption{NotReady}, nil), want: Added{"a": 1}},
		{name: "draining node", build: withNode([]NodeOption{Taint(cluster.DeletionTaint, "1")}, nil, Tolerates(cluster.DeletionTaint)), want: Added{"a": 1}},
		{name: "status taint", flags: []string{"--status-taint=busy"}, build: withNode([]NodeOption{Taint("busy", "")}, nil), want: Added{"a": 1}},
		{name: "expendable pods make way", build: withNode(nil, []PodOption{CPU("8"), Priority(-100)}), want: Added{}},
		{name: "but not for a pod that never preempts", build: withNode(nil, []PodOption{CPU("8"), Priority(-100)}, NeverPreempts), want: Added{"a": 1}},
		{name: "a resize still holds its old room", want: Added{"a": 1}, build: func(s *Scene) {
			s.Group("a").Node("n1")
			held := NewPod("", "", s.Now, CPU("6")).Spec.Containers[0].Resources
			s.Pod("shrinking", CPU("1"), On("n1"), func(p *corev1.Pod) {
				p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", Resources: &held}}
			})
			s.Pod("web", CPU("4"))
		}},
		{name: "another scheduler's running pods count", flags: []string{"--allowed-scheduler-names=default-scheduler"}, want: Added{"a": 1},
			build: withNode(nil, []PodOption{CPU("8"), func(p *corev1.Pod) { p.Spec.SchedulerName = "other" }})},
		{name: "a node in no group", want: Added{}, build: func(s *Scene) {
			g := s.Group("a")
			g.Node("n1")
			g.Instances, g.Target = nil, 0
			s.Pod("web")
		}},
		{name: "machines that someone else asked for", want: Added{"a": 1}, build: func(s *Scene) {
			s.Group("a").Create(2)
			s.Pods("web", 3, nodeSized)
		}},
		{name: "a starting node", flags: []string{"--startup-taint=cni"}, want: Added{}, why: "FitsUpcoming", build: func(s *Scene) {
			s.Group("a").Node("n1", Born(s.Now), Taint("cni", ""))
			s.Pod("web")
		}},
		{name: "a node without a provider ID yet", want: Added{"a": 1}, build: func(s *Scene) {
			s.Group("a").Node("n1", Born(s.Now), Taint("node.cloudprovider.kubernetes.io/uninitialized", "true"), Label("group", ""),
				func(n *corev1.Node) { n.Spec.ProviderID = "" })
			s.Pods("web", 2, nodeSized, Selects("group", "a"))
		}},
	})
}

func TestPacking(t *testing.T) {
	inA := func(count int, options ...PodOption) func(*Scene) {
		return func(s *Scene) { s.Group("a"); s.Pods("web", count, options...) }
	}
	runGrowth(t, []growthCase{
		{name: "by CPU", want: Added{"a": 5}, build: func(s *Scene) { s.Group("a", Cores(16)); s.Pods("web", 50, CPU("1500m")) }},
		{name: "by memory", build: inA(5, Request("memory", "15Gi")), want: Added{"a": 3}},
		{name: "by pod count", build: inA(111, CPU("1m")), want: Added{"a": 2}},
		{name: "by host port", build: inA(3, HostPort(80)), want: Added{"a": 3}},
		{name: "by anti-affinity", build: inA(4, Avoids("web", Host)), want: Added{"a": 4}},
		{name: "one pod to a zone", build: inA(4, Avoids("web", Zone)), want: Added{"a": 1}},
		{name: "too large", build: inA(1, CPU("9")), want: Added{}, why: "NodeResourcesFit"},
		{name: "wrong label", build: inA(1, Selects("group", "b")), want: Added{}, why: "NodeAffinity"},
		{name: "missing claim", build: inA(1, Uses("nothing")), want: Added{}, why: "VolumeRestrictions"},
		{name: "largest first", want: Added{"a": 3}, build: func(s *Scene) { inA(3, CPU("3"))(s); s.Pods("zebra", 3, CPU("5")) }},
		{name: "taints", want: Added{"a": 1, "b": 1}, build: func(s *Scene) {
			s.Group("a", Taint("special", ""))
			s.Group("b")
			s.Pod("web", Selects("group", "a"), Tolerates("special"))
			s.Pod("other")
		}},
		{name: "DaemonSets that the node admits take room", want: Added{"a": 4}, build: func(s *Scene) {
			s.Put(NewDaemonSet("agent", CPU("1")), NewDaemonSet("elsewhere", CPU("7"), Selects("group", "b")))
			inA(4, CPU("4"))(s)
		}},
		{name: "a DaemonSet's host port", want: Added{}, why: "NodePorts", build: func(s *Scene) {
			s.Put(NewDaemonSet("proxy", HostPort(80)))
			inA(1, HostPort(80))(s)
		}},
		{name: "affinity to a pod that is waiting too", want: Added{"a": 1, "b": 1}, build: func(s *Scene) {
			s.Group("0")
			s.Group("a", Label(Zone, "z2"))
			s.Group("b", Label(Zone, "z2")).Sized(0, 1)
			s.Pod("db", Selects("group", "b"), CPU("8"))
			s.Pod("web", Follows("db", Zone))
		}},
		{name: "hostname spread beside a full node", want: Added{"a": 3}, build: func(s *Scene) {
			busyNode(s, s.Group("a"), "n1")
			s.Pods("web", 3, Spreads(Host))
		}},
		{name: "pods that any group takes leave pinned ones their nodes", want: Added{"a": 2, "b": 2}, build: func(s *Scene) {
			s.Group("a").Sized(0, 2)
			s.Group("b", Cores(4))
			s.Pods("pinned", 2, Selects("group", "a"), CPU("5"))
			s.Pods("web", 4, CPU("3"))
		}},
		{name: "a disk in one zone", want: Added{"b": 1}, build: func(s *Scene) {
			zonalGroups(s, 3)
			s.Bind(NewClaim("data", "disk", "1Gi"), diskDriver, Zone, "z2")
			s.Pod("web", Uses("data"))
		}},
		{name: "a claim that admits one pod", want: Added{"a": 1}, build: func(s *Scene) {
			claim := NewClaim("data", "disk", "1Gi")
			claim.Spec.AccessModes[0] = corev1.ReadWriteOncePod
			s.Bind(claim, diskDriver, Zone, "z1")
			inA(3, nodeSized, Uses("data"))(s)
		}},
	})
}

func TestExpanders(t *testing.T) {
	prioritised := func(priorities string) func(*Scene) {
		return func(s *Scene) { smallAndLarge(s); setPriorities(s, priorities) }
	}
	priority := []string{"--expander=priority,least-waste"}
	runGrowth(t, []growthCase{
		{name: "least waste", build: smallAndLarge, want: Added{"small": 3}},
		{name: "least nodes", flags: []string{"--expander=least-nodes"}, build: smallAndLarge, want: Added{"large": 1}},
		{name: "most pods", flags: []string{"--expander=most-pods,least-waste"}, want: Added{"large": 1},
			build: func(s *Scene) { smallAndLarge(s); s.Pod("big", CPU("5")) }},
		{name: "a tie goes to the next", flags: []string{"--expander=most-pods,least-waste"}, build: smallAndLarge, want: Added{"small": 3}},
		{name: "priority", flags: priority, build: prioritised("10: [small]\n20: ['^lar']"), want: Added{"large": 1}},
		{name: "unmatched groups lose", flags: priority, build: prioritised("\ufeff0:\r\n- arg\r\n"), want: Added{"large": 1}},
		{name: "below -1 never wins", flags: priority, build: prioritised("-5: [large]"), want: Added{"small": 3}},
		{name: "a bad expression voids all", flags: priority, build: prioritised("10: [large]\n1: ['(']"), want: Added{"small": 3}},
		{name: "no ConfigMap", flags: priority, build: smallAndLarge, want: Added{"small": 3}},
		{name: "a lower tier takes what is left", flags: priority, want: Added{"a": 2, "b": 3}, build: func(s *Scene) {
			s.Group("a")
			s.Group("b").Sized(0, 3)
			setPriorities(s, "2: [b]\n1: [a]")
			s.Pods("web", 5, nodeSized)
		}},
	})
}

func TestRandomExpanderReachesEveryGroupAndReplays(t *testing.T) {
	chosen := func(second int) Added {
		s := New(t, "--expander=random")
		smallAndLarge(s)
		return s.After(time.Duration(second) * time.Second).Added()
	}
	seen := map[string]bool{}
	for second := range 20 {
		require.Equal(t, chosen(second), chosen(second))
		seen[fmt.Sprint(chosen(second))] = true
	}
	require.Len(t, seen, 2)
}

func TestPriorityNotices(t *testing.T) {
	for priorities, want := range map[string][]string{
		"1: [.*]":    nil,
		"1: [small]": {"PriorityConfigMapNotMatchedGroup"},
		"1: [none]":  {"PriorityConfigMapNotMatchedGroup", "PriorityConfigMapNotMatchedGroup", "PriorityConfigMapNoGroupMatched"},
		"high: [a]":  {"PriorityConfigMapInvalid"},
		"":           {"PriorityConfigMapInvalid"},
	} {
		s := New(t, "--expander=priority")
		smallAndLarge(s)
		setPriorities(s, priorities)
		var got []string
		for _, notice := range s.Decide().PriorityNotices {
			got = append(got, notice.Reason)
		}
		require.Equal(t, want, got, priorities)
	}
}

func TestLimits(t *testing.T) {
	// Each of two groups has a full node and a booting one, and would like five more.
	two := func(s *Scene) {
		for _, id := range []string{"a", "b"} {
			g := s.Group(id, Has(gpu, "2"), Label(cluster.GPULabel, "nvidia"))
			busyNode(s, g, "full-"+id)
			g.Create(1)
			s.Pods("to-"+id, 6, nodeSized, Selects("group", id))
		}
	}
	runGrowth(t, []growthCase{
		{name: "none", build: two, want: Added{"a": 5, "b": 5}},
		{name: "nodes", flags: []string{"--max-nodes-total=11"}, build: two, want: Added{"a": 5, "b": 2}},
		{name: "cores", flags: []string{"--cores-total=0:63"}, build: two, want: Added{"a": 3}},
		{name: "memory", flags: []string{"--memory-total=0:160"}, build: two, want: Added{"a": 1}},
		{name: "GPUs", flags: []string{"--gpu-total=nvidia:0:20"}, build: two, want: Added{"a": 5, "b": 1}},
		{name: "already above", flags: []string{"--max-nodes-total=1"}, build: two, want: Added{}},
		{name: "the group's maximum", want: Added{}, why: "MaxSize", build: func(s *Scene) { s.Group("a").Sized(0, 0); s.Pod("web") }},
		{name: "virtual nodes have no cores", flags: []string{"--cores-total=0:8"}, want: Added{"a": 1}, build: func(s *Scene) {
			s.Group("a")
			s.Group("virtual", Cores(1000), Label("type", "virtual-kubelet"), Taint("virtual", "")).Sized(1, 1).Node("aci")
			s.Pod("web")
		}},
		{name: "the last node goes to the important pod", flags: []string{"--max-nodes-total=1"}, want: Added{"b": 1}, why: "MaxNodesTotal", build: func(s *Scene) {
			s.Group("a")
			s.Group("b")
			s.Pod("web", CPU("8"), Selects("group", "a"))
			s.Pod("urgent", Priority(10), Selects("group", "b"))
		}},
		{name: "below the minimum", want: Added{}, build: func(s *Scene) { s.Group("a").Sized(2, 5) }},
		{name: "the minimum, enforced", flags: []string{"--enforce-node-group-min-size", "--max-nodes-total=3"}, want: Added{"a": 2, "b": 1},
			build: func(s *Scene) { s.Group("a").Sized(2, 5); s.Group("b").Sized(2, 5) }},
		{name: "pods use the nodes of the minimum", flags: []string{"--enforce-node-group-min-size"}, want: Added{"b": 2},
			build: func(s *Scene) { s.Group("a"); s.Group("b").Sized(2, 5); s.Pods("web", 2, nodeSized) }},
	})
}

func TestMaxNodesPerScaleUpOnlyPutsPodsOff(t *testing.T) {
	s := New(t, "--max-nodes-per-scaleup=3")
	s.Group("a")
	s.Pods("web", 5, nodeSized)
	first := s.Grow()
	require.Equal(t, Added{"a": 3}, first.Added())
	require.Equal(t, scaleup.NotAsking, first.Pod("web-4").Status)
	require.Equal(t, Added{"a": 2}, s.Grow().Added())
}

func TestBalancingAndZones(t *testing.T) {
	differing := func(options ...NodeOption) func(*Scene) {
		return func(s *Scene) { zonalGroups(s, 2)[1].Configure(options...); s.Pods("web", 4, nodeSized) }
	}
	on := []string{balance}
	runGrowth(t, []growthCase{
		{name: "off", build: differing(), want: Added{"a": 4}},
		{name: "on", flags: on, build: differing(), want: Added{"a": 2, "b": 2}},
		{name: "smallest first", flags: on, want: Added{"a": 4, "b": 2}, build: func(s *Scene) {
			for i, g := range zonalGroups(s, 3) {
				for n := range 2*i + 1 {
					busyNode(s, g, fmt.Sprint(g.ID, n))
				}
			}
			s.Pods("web", 6, nodeSized)
		}},
		{name: "memory within the ratio", flags: on, build: differing(Has("memory", "32500Mi")), want: Added{"a": 2, "b": 2}},
		{name: "another size", flags: on, build: differing(Cores(9)), want: Added{"a": 4}},
		{name: "another label", flags: on, build: differing(Label("team", "x")), want: Added{"a": 4}},
		{name: "an ignored label", flags: []string{balance, "--balancing-ignore-label=team"}, build: differing(Label("team", "x")), want: Added{"a": 2, "b": 2}},
		{name: "by label alone", flags: []string{balance, "--balancing-label=team"}, want: Added{"a": 2, "b": 2}, build: func(s *Scene) {
			s.Group("a", Label("team", "x"))
			s.Group("b", Label("team", "x"), Cores(9))
			s.Pods("web", 4, nodeSized)
		}},
		{name: "one AKS pool", flags: on, want: Added{"a": 2, "b": 2}, build: func(s *Scene) {
			s.Group("a", Label("agentpool", "p"))
			s.Group("b", Label("agentpool", "p"), Cores(9))
			s.Pods("web", 4, nodeSized)
		}},
		{name: "a peer must fit the pods", flags: on, want: Added{"a": 4}, build: func(s *Scene) { zonalGroups(s, 2); s.Pods("web", 4, nodeSized, Selects(Zone, "z1")) }},
		{name: "spread over three zones", flags: on, want: Added{"a": 20, "b": 20, "c": 20}, build: func(s *Scene) { zonalGroups(s, 3); s.Pods("web", 60, nodeSized, Spreads(Zone)) }},
		{name: "spread without balancing", want: Added{"a": 4, "b": 4, "c": 4}, build: func(s *Scene) {
			for _, g := range zonalGroups(s, 3) {
				busyNode(s, g, "full-"+g.ID)
			}
			s.Pods("web", 12, nodeSized, Spreads(Zone))
		}},
		{name: "spread that insists on three zones", want: Added{"a": 2, "b": 2, "c": 2}, build: func(s *Scene) {
			zonalGroups(s, 3)
			s.Pods("web", 6, nodeSized, Spreads(Zone, func(c *corev1.TopologySpreadConstraint) { c.MinDomains = new(int32(3)) }))
		}},
		{name: "spread stops at a zone that cannot grow", want: Added{"a": 1}, build: func(s *Scene) {
			busyNode(s, zonalGroups(s, 2)[1].Sized(0, 1), "full")
			s.Pods("web", 6, nodeSized, Spreads(Zone))
		}},
		{name: "a zone that another pod opens counts for spread", want: Added{"a": 3, "b": 4}, build: func(s *Scene) {
			zonalGroups(s, 2)
			s.Pods("web", 6, CPU("8"), Spreads(Zone), Priority(5))
			s.Pod("pinned", Selects(Zone, "z2"))
		}},
		{name: "one pod to each zone", want: Added{"a": 1, "b": 1, "c": 1}, build: func(s *Scene) { zonalGroups(s, 3); s.Pods("web", 5, Avoids("web", Zone)) }},
		{name: "a zone that a running pod forbids", want: Added{"b": 1}, build: func(s *Scene) {
			zonalGroups(s, 2)[0].Node("n1")
			s.Pod("db", On("n1"), Avoids("web", Zone))
			s.Pod("web")
		}},
	})
}

func TestAMultiZoneSetGetsOneAttemptPerZone(t *testing.T) {
	s := New(t)
	g := s.Group("a").Zones("z1", "z2", "z3")
	busyNode(s, g, "n1")
	s.Bind(NewClaim("data", "disk", "1Gi"), diskDriver, Zone, "z3")
	s.Pod("web", Uses("data"))
	for range 3 {
		require.Equal(t, Added{"a": 1}, s.Grow().Added())
		require.Empty(t, s.Decide().Added(), "the zone of the machine is still open")
		g.Boot(Label(Zone, "z2"))
	}
	result := s.Grow()
	require.Empty(t, result.Added())
	require.Equal(t, "ZoneAttemptsSpent", codeOf(result.Pod("web-0")))
}

func TestABurstOfPodsGetsOneWrite(t *testing.T) {
	s := New(t)
	s.Group("a")
	s.Pod("web", nodeSized, Created(s.Now))
	require.Equal(t, s.Now.Add(2*time.Second), s.Decide().ValidUntil)
	s.Now = s.Now.Add(time.Second)
	s.Pod("web", nodeSized, Created(s.Now))
	require.Empty(t, s.After(time.Second).Added())
	require.Equal(t, Added{"a": 2}, s.After(time.Second).Added())

	// A steady stream does not put the first pod off for ever.
	s = New(t)
	s.Group("a")
	for range 6 {
		s.Pod("web", nodeSized, Created(s.Now))
		require.Empty(t, s.Decide().Added())
		s.Now = s.Now.Add(time.Second)
	}
	require.Equal(t, Added{"a": 6}, s.Decide().Added())
}

func TestTemplatesLearnFromLiveNodes(t *testing.T) {
	agent := func(flags ...string) growthCase {
		return growthCase{flags: flags, build: func(s *Scene) {
			busyNode(s, s.Group("a"), "n1")
			s.Put(NewDaemonSet("agent", CPU("1")))
			s.Pods("web", 2, CPU("4"))
		}}
	}
	absent, forced := agent(), agent("--force-ds")
	absent.name, absent.want, forced.name, forced.want = "a DaemonSet that does not run here", Added{"a": 1}, "unless forced", Added{"a": 2}
	runGrowth(t, []growthCase{absent, forced,
		{name: "allocatable", want: Added{"a": 2}, build: func(s *Scene) { busyNode(s, s.Group("a"), "n1", Has("cpu", "7800m")); s.Pods("web", 2, CPU("4")) }},
		{name: "labels", want: Added{"a": 1}, build: func(s *Scene) {
			busyNode(s, s.Group("a"), "n1", Label("disk", "ssd"))
			s.Pod("web", Selects("disk", "ssd"))
		}},
		{name: "taints", want: Added{}, why: "TaintToleration", build: func(s *Scene) { busyNode(s, s.Group("a"), "n1", Taint("special", "")); s.Pod("web") }},
		{name: "not its name", want: Added{}, build: func(s *Scene) {
			busyNode(s, s.Group("a"), "n1", Label("own", "n1"))
			s.Pod("web", Selects("own", "n1"))
		}},
		{name: "not what kubectl set", want: Added{"a": 1}, why: "NodeAffinity", build: func(s *Scene) {
			busyNode(s, s.Group("a"), "n1", Label("pet", "yes"), Taint("debugging", ""), func(n *corev1.Node) {
				n.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubectl-edit", FieldsV1: &metav1.FieldsV1{}}}
				require.NoError(t, n.ManagedFields[0].FieldsV1.UnmarshalJSON([]byte(`{"f:metadata":{"f:labels":{"f:pet":{}}},"f:spec":{"f:taints":{}}}`)))
			})
			s.Pod("web", Selects("pet", "yes"))
			s.Pod("other")
		}},
		{name: "a DaemonSet's real requests, and static pods", want: Added{"a": 2}, build: func(s *Scene) {
			busyNode(s, s.Group("a"), "n1")
			s.Put(NewDaemonSet("agent"))
			s.Pod("agent", OwnedBy("DaemonSet"), On("n1"), CPU("1"))
			s.Pod("proxy", Annotated(corev1.MirrorPodAnnotationKey, ""), On("n1"), CPU("1"))
			s.Pods("web", 2, CPU("3100m"))
		}},
		{name: "a size that Azure does not list", want: Added{"a": 1}, why: "UnknownSize", build: func(s *Scene) {
			for _, g := range []*Group{s.Group("a"), s.Group("0")} {
				if g.ID == "a" {
					busyNode(s, g, "n1")
				}
				g.Configure(Cores(0)).Template.SizeErr = &cloud.Error{Message: "unknown size"}
			}
			s.Pod("web", Selects("group", "0"))
			s.Pod("other")
		}},
		{name: "attach limits", want: Added{"a": 3}, build: func(s *Scene) {
			g := s.Group("a")
			g.Template.MaxDataDisks = 8
			busyNode(s, g, "n1")
			s.Put(NewClass("disk", diskDriver), NewCSINode("n1", 2))
			s.Pods("web", 6, Ephemeral("disk", "1Gi"))
		}},
	})
}

func TestANewNodeThatIsNotAsPromisedEndsThePurchases(t *testing.T) {
	for name, surprise := range map[string]NodeOption{"label": Label("group", ""), "taint": Taint("surprise", ""), "size": Cores(6), "cordon": Cordoned} {
		s := New(t)
		g := s.Group("a")
		s.Pod("web", nodeSized, Selects("group", "a"))
		require.Equal(t, Added{"a": 1}, s.Grow().Added())
		s.Now = s.Now.Add(time.Minute)
		g.Boot(surprise)
		for range 20 {
			require.Empty(t, s.After(10*time.Second).Added(), name)
		}
		require.Equal(t, scaleup.Unhelped, s.Decide().Pod("web-0").Status, name)
	}
}

func TestWhatWasLearnedOutlivesTheNodesUntilItExpires(t *testing.T) {
	s := New(t, "--node-info-cache-expire-time=1h")
	g := s.Group("a")
	node := g.Node("n1", Label("disk", "ssd"))
	s.Decide()
	g.Drop(node)
	s.Restart(true)
	s.Pod("web", Selects("disk", "ssd"))
	require.Equal(t, Added{"a": 1}, s.Decide().Added())
	require.Empty(t, s.After(time.Hour).Added())
}

func TestSchedulerConfiguration(t *testing.T) {
	const head = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
	with := func(config string, build func(*Scene)) func(*Scene) {
		return func(s *Scene) {
			var err error
			s.Config.Profile, err = fit.ParseProfile(head + config)
			require.NoError(t, err)
			build(s)
		}
	}
	runGrowth(t, []growthCase{
		{name: "a disabled filter", want: Added{"a": 1}, build: with("profiles: [{plugins: {multiPoint: {disabled: [{name: NodeResourcesFit}]}}}]",
			func(s *Scene) { s.Group("a"); s.Pods("web", 5, CPU("100")) })},
		{name: "an extender's resource", want: Added{"a": 1},
			build: with("extenders: [{urlPrefix: 'http://127.0.0.1', managedResources: [{name: a.io/b, ignoredByScheduler: true}]}]",
				func(s *Scene) { s.Group("a"); s.Pod("web", Request("a.io/b", "1")) })},
		{name: "a default spread", want: Added{"a": 3},
			build: with("profiles: [{pluginConfig: [{name: PodTopologySpread, args: {defaultingType: List, defaultConstraints: "+
				"[{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule}]}}]}]", func(s *Scene) {
				busyNode(s, s.Group("a"), "n1")
				s.Put(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}, Spec: corev1.ServiceSpec{Selector: App("web").MatchLabels}})
				s.Pods("web", 3)
			})},
	})
	for config, want := range map[string]string{
		head + "profiles: [{schedulerName: a}, {schedulerName: b}]":        "exactly one",
		head + "profiles: [{plugins: {filter: {enabled: [{name: Own}]}}}]": "plugin Own",
		head + "parallelism: -1": "parallelism",
		"kind: Pod":              "not a valid KubeSchedulerConfiguration",
	} {
		_, err := fit.ParseProfile(config)
		require.ErrorContains(t, err, want)
	}
}
