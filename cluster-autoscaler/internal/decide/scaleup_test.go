package decide_test

import (
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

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
		{name: "annotated as a DaemonSet's", build: one(Annotated(wellknown.DaemonSetPod, "true")), want: Added{}, why: "DaemonSetPod"},
		{name: "being deleted", build: one(Terminating(time.Now())), want: Added{}},
		{name: "failed", build: one(func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }), want: Added{}},
		{name: "younger than the delay", flags: []string{"--new-pod-scale-up-delay=2h"}, build: one(), want: Added{}, why: "TooYoung"},
		{name: "younger than its own delay", build: one(Annotated(wellknown.PodScaleUpDelay, "2h")), want: Added{}, why: "TooYoung"},
		{name: "its own delay is shorter", flags: []string{"--new-pod-scale-up-delay=2h"}, build: one(Annotated(wellknown.PodScaleUpDelay, "1s")), want: Added{}},
		{name: "its own delay is malformed", build: one(Annotated(wellknown.PodScaleUpDelay, "soon")), want: Added{"a": 1}},
		{name: "with resource claims that are not simulated", flags: []string{"--enable-dynamic-resource-allocation=false"}, want: Added{}, why: "ResourceClaims",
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
			claim.Annotations = map[string]string{wellknown.SelectedNode: "n1"}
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
		{name: "draining node", build: withNode([]NodeOption{Taint(wellknown.ToBeDeletedTaint, "1")}, nil, Tolerates(wellknown.ToBeDeletedTaint)), want: Added{"a": 1}},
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

func TestLimits(t *testing.T) {
	// Each of two groups has a full node and a booting one, and would like five more.
	two := func(s *Scene) {
		for _, id := range []string{"a", "b"} {
			g := s.Group(id, Has(gpu, "2"), Label(wellknown.GPULabel, "nvidia"))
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
	require.Equal(t, plan.NotConsidered, first.Pod("web-4").Status)
	require.Equal(t, Added{"a": 2}, s.Grow().Added())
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

// Packed last, each of them would find the nodes of the larger pods full.
func TestPodsThatNeedANodeEachArePackedFirst(t *testing.T) {
	s := New(t)
	s.Group("a")
	s.Pods("large", 4, CPU("4"))
	s.Pods("apart", 4, CPU("1"), Avoids("apart", Host))
	require.Equal(t, Added{"a": 4}, s.Decide().Added())
}

func onlyInGroupB(s *Scene) {
	s.Config.Profile = lo.Must(fit.ParseProfile(`
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- pluginConfig:
  - name: NodeAffinity
    args: {addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: group, operator: In, values: [b]}]}]}}}
`))
}

func TestTheProfilesAddedAffinityTellsGroupsApart(t *testing.T) {
	s := New(t)
	onlyInGroupB(s)
	s.Group("a")
	s.Group("b")
	s.Pod("web")
	require.Equal(t, Added{"b": 1}, s.Decide().Added())
}
