package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/report"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// These are failures that users of upstream Cluster Autoscaler have reported.

func TestABurstOverManyGroupsIsOneDecision(t *testing.T) {
	s, want := New(t), Added{}
	for i := range 30 {
		id := fmt.Sprint("g", i)
		s.Group(id)
		s.Pods(id, 100, CPU("1"), Selects("group", id))
		want[id] = 13
	}
	require.Equal(t, want, s.Decide().Added())
}

func TestThousandsOfAntiAffinityPodsGetTheirCount(t *testing.T) {
	s := New(t, "--max-nodes-per-scaleup=5000")
	s.Group("a").Sized(0, 5000).Nodes(100)
	s.Pods("web", 2000, Avoids("web", Host))
	require.Equal(t, Added{"a": 1900}, s.Decide().Added())
}

func TestZoneSpreadIsOneDecision(t *testing.T) {
	growthCase{flags: []string{balance}, want: Added{"a": 20, "b": 20}, build: func(s *Scene) {
		zonalGroups(s, 2)
		s.Pods("web", 40, nodeSized, Spreads(Zone))
	}}.run(t)
}

func TestAttachLimitsCount(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	g.Template.MaxDataDisks = 8
	s.Put(NewClass("disk", diskDriver))
	s.Pods("web", 40, Ephemeral("disk", "1Gi"))
	require.Equal(t, Added{"a": 5}, s.Grow().Added())

	// Until its driver registers, a node must not seem to have room for every disk.
	nodes := g.Boot()
	s.Pod("web", Ephemeral("disk", "1Gi"))
	require.Equal(t, Added{"a": 1}, s.Decide().Added())
	for _, node := range nodes {
		s.Put(NewCSINode(node.Name, 8))
	}
	require.Equal(t, Added{"a": 1}, s.After(time.Hour).Added())
}

func TestOneOddNodeDoesNotDefineItsGroup(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	busyNode(s, g, "n1", Taint("by-hand", ""))
	plain := busyNode(s, g, "n2")
	s.Pod("web")
	require.Equal(t, Added{"a": 1}, s.Decide().Added())
	s.Change(plain, Taint("by-hand", ""))
	require.Equal(t, Added{"a": 1}, s.Decide().Added(), "a taint that came later is not the group's")
}

func TestAChangedConfigurationAppliesAtOnce(t *testing.T) {
	for _, gone := range []bool{true, false} {
		s := New(t)
		g := s.Group("a", Taint("old", ""), Label("version", "1"))
		node := busyNode(s, g, "n1")
		s.Pod("web", Selects("version", "2"))
		require.Empty(t, s.Decide().Added())
		if gone {
			g.Drop(node)
		}
		s.Decide()
		g.Configure(Untainted, Label("version", "2"))
		require.Equal(t, Added{"a": 1}, s.Decide().Added())
	}
}

func TestBalancingIncludesEmptyGroups(t *testing.T) {
	s := New(t, balance)
	groups := zonalGroups(s, 3)
	busyNode(s, groups[0], "n1", Label("only-on-live-nodes", "x"), Has("memory", "30Gi"))
	s.Pods("web", 5, nodeSized)
	require.Equal(t, Added{"a": 1, "b": 2, "c": 2}, s.Decide().Added())

	groups[2].Configure(Label("team", "x"))
	require.Equal(t, []string{"a and c differ in the label team"}, s.Decide().Dissimilar)
}

func TestGroupsNotYetTriedComeBeforeThoseThatFailed(t *testing.T) {
	s := New(t, "--expander=priority")
	spots := []*Group{s.Group("spot1"), s.Group("spot2"), s.Group("spot3")}
	s.Group("regular")
	setPriorities(s, "2: [spot]\n1: [regular]")
	s.Pod("web")
	for _, g := range spots {
		require.Equal(t, Added{g.ID: 1}, s.Grow().Added())
		// Each failure takes longer than the backoff of the one before.
		s.Now = s.Now.Add(6 * time.Minute)
		g.Instances, g.Target, g.IncreaseFailure = nil, 0, &cloud.Failure{At: s.Now, Err: noCapacity}
	}
	require.Equal(t, Added{"regular": 1}, s.Decide().Added())
}

func TestCapacityThatWillNeverArriveIsNotWaitedFor(t *testing.T) {
	s := New(t)
	a := s.Group("a")
	s.Group("b")
	s.Pod("web")
	s.Grow()
	a.Instances, a.IncreaseFailure = nil, &cloud.Failure{At: s.Now.Add(time.Second), Err: noCapacity}
	require.Empty(t, s.After(time.Second).Added(), "a stale list may hide a machine that did come")
	require.Equal(t, Added{"b": 1}, s.After(10*time.Second).Added())
}

func TestBootingNodesCountEvenWithoutAMemory(t *testing.T) {
	s := New(t)
	s.Group("a")
	s.Pods("web", 5, CPU("3"))
	s.Grow()
	s.Restart(false)
	require.Empty(t, s.After(time.Minute).Added())
}

func TestOneBrokenGroupStopsNoOther(t *testing.T) {
	s := New(t, "--scale-down-unneeded-time=0s", "--scale-down-delay-after-add=0s")
	broken := s.Group("a")
	broken.Node("unknown", Cordoned)
	broken.Err, broken.Template = &cloud.Error{Class: cloud.NotFound, Message: "not found"}, cloud.Template{}
	s.Group("b").Node("idle", Cordoned)
	s.Pod("web")
	result := s.Decide()
	require.Equal(t, Added{"b": 1}, result.Added())
	require.Equal(t, []string{"idle"}, result.Removed())
	require.Contains(t, result.NodeGroup("a").Blocked.Fix, "not found")
}

func TestALateDevicePluginBuysNoSecondNode(t *testing.T) {
	s := New(t)
	g := s.Group("a", Has("example.com/fpga", "1"))
	s.Pod("web", Request("example.com/fpga", "1"))
	s.Grow()
	node := g.Boot(Has("example.com/fpga", "0"))[0]
	require.Empty(t, s.After(5*time.Minute).Added())
	s.Change(node, Has("example.com/fpga", "1"))
	require.Equal(t, "FitsExisting", codeOf(s.Decide().Pod("web-0")))
}

func TestGrowthInOneGroupNeedNotHoldAnother(t *testing.T) {
	for _, perGroup := range []bool{true, false} {
		s := New(t, fmt.Sprint("--scale-down-delay-type-local=", perGroup))
		s.Group("a")
		s.Group("b").Node("idle")
		var result Result
		for range 4 {
			s.Pod("web", nodeSized, Selects("group", "a"))
			result = s.Grow()
			s.Now = s.Now.Add(4 * time.Minute)
		}
		if perGroup {
			require.Equal(t, []string{"idle"}, result.Removed())
		} else {
			require.Contains(t, result.Node("idle").Reason.Fix, "--scale-down-delay-type-local")
		}
	}
}

func TestHostnameSpreadNeitherSticksNorFlaps(t *testing.T) {
	decide := func(spread PodOption) Result {
		s := New(t)
		for _, node := range s.Group("a").Nodes(3) {
			s.Pod("web", On(node), spread)
		}
		return s.Decide()
	}
	require.NotEmpty(t, decide(Spreads(Host, HonoursTaints)).UnneededNodes)
	byDefault := decide(Spreads(Host))
	require.Empty(t, byDefault.UnneededNodes)
	require.Contains(t, byDefault.Node("a-0").Reason.Message, "topology spread constraints")
}

func TestANodeIsNotBlockedByTheBudgetOfAPodThatIsNotOnIt(t *testing.T) {
	s := New(t)
	g, _ := twoNodes(s)
	g.Node("n3")
	s.Pod("guarded", On("n1"))
	s.Pod("other", On("n3"), CPU("1"))
	s.Put(NewBudget("pdb", "guarded", 1))
	require.Equal(t, []string{"n1", "n3"}, s.Decide().UnneededNodes)

	s.Pod("busy", On("n2"), CPU("3"))
	result := s.Decide()
	require.Equal(t, []string{"n1"}, result.UnneededNodes)
	require.Equal(t, "it is to take pods from node n1", result.Node("n3").Reason.Message)
}

func TestTimersSurviveRestarts(t *testing.T) {
	s := New(t)
	twoNodes(s)
	for range 5 {
		require.Empty(t, s.Decide().Removed())
		s.Now = s.Now.Add(2 * time.Minute)
		s.Restart(true)
	}
	require.Equal(t, []string{"n1"}, s.Decide().Removed())
}

func TestAnInterruptedRemovalIsFinishedOrUndone(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	tainted, ours := Taint(wellknown.ToBeDeletedTaint, fmt.Sprint(s.Now.Unix())), Annotation(wellknown.DeletionAnnotation, "cordoned")
	g.Node("ours", tainted, ours)
	g.Node("upstreams", tainted)
	refused := g.Node("refused", tainted, ours)
	g.DeleteFailure = &cloud.Failure{At: s.Now, Err: noCapacity, ProviderIDs: []string{refused.Spec.ProviderID}}
	g.Node("reused", tainted, ours)
	g.Instances[3].Created = s.Now.Add(time.Minute)
	result := s.After(2 * time.Minute)
	require.Equal(t, []plan.NodeDeletion{{Node: "ours", Group: "a", ProviderID: "azure:///a-0", Empty: true, Resumed: true}}, result.NodeDeletions)
	require.Equal(t, []string{"refused", "reused", "upstreams"}, result.Untaint)
}

func TestReasonsNameEachGroupAndWhetherItWouldHelp(t *testing.T) {
	s := New(t)
	s.Group("full").Sized(0, 0)
	s.Group("full-and-small", Cores(2)).Sized(0, 0)
	s.Group("tainted", func(n *corev1.Node) { Taint("special", "")(n) })
	s.Pod("web", CPU("4"))
	pod := s.Decide().Pod("web-0")
	require.True(t, pod.Groups[0].Suits)
	require.False(t, pod.Groups[1].Suits)
	message := report.NotTriggerScaleUpMessage(pod)
	require.Contains(t, message, "pod didn't trigger scale-up: 1 max node group size reached, 1 Insufficient cpu, 1 node(s) had untolerated taint")
	require.Contains(t, message, "; groups: [full: raise the maximum of 0] [full-and-small: lower the pod's requests")
}

func TestANodeThatRegistersBeforeAzureListsItIsNotASecondDomain(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	s.Pods("web", 6, CPU("4"), Spreads(Host))
	require.Equal(t, Added{"a": 3}, s.Grow().Added())
	early := g.Boot(NotReady)[0]
	for _, instance := range g.Instances[1:] {
		s.Queue.Remove(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: instance.Name}})
	}
	g.Instances = nil
	result := s.After(5 * time.Second)
	require.Empty(t, result.Node(early.Name).Group)
	require.Empty(t, result.Added())
}
