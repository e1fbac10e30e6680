package decide_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

var noCapacity = &cloud.Error{Class: cloud.NoCapacity, Code: "AllocationFailed", Message: "no capacity"}

func TestNodeStates(t *testing.T) {
	s := New(t, "--startup-taint=cni", "--ok-total-unready-count=20")
	g := s.Group("a")
	condition := func(kind corev1.NodeConditionType) NodeOption {
		return func(n *corev1.Node) {
			n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: kind, Status: corev1.ConditionTrue})
		}
	}
	want := map[string]plan.NodeState{}
	for i, c := range []struct {
		state   plan.NodeState
		options []NodeOption
	}{
		{plan.Ready, []NodeOption{Cordoned}},
		{plan.Ready, []NodeOption{Taint("status-taint.cluster-autoscaler.kubernetes.io/x", "")}},
		{plan.Ready, []NodeOption{func(n *corev1.Node) { n.Spec.ProviderID = strings.ToUpper(n.Spec.ProviderID) }}},
		{plan.Unready, []NodeOption{NotReady}},
		{plan.Unready, []NodeOption{condition(corev1.NodeDiskPressure)}},
		{plan.Unready, []NodeOption{Taint(corev1.TaintNodeNetworkUnavailable, "")}},
		{plan.Unready, []NodeOption{Taint("cni", "")}},
		{plan.Unready, []NodeOption{Label(wellknown.GPULabel, "nvidia")}},
		{plan.Starting, []NodeOption{Born(s.Now), Taint("startup-taint.cluster-autoscaler.kubernetes.io/x", "")}},
		{plan.Starting, []NodeOption{Born(s.Now), func(n *corev1.Node) { n.Spec.ProviderID = "" }}},
		{plan.Suspended, []NodeOption{NotReady, condition("Suspended")}},
	} {
		want[g.Node(fmt.Sprint("n", i), c.options...).Name] = c.state
	}
	want[g.Node("deleting").Name] = plan.Deleting
	g.Instances[len(g.Instances)-1].State, g.Target = cloud.Deleting, g.Target-1

	result := s.Decide()
	for name, state := range want {
		require.Equal(t, state, result.Node(name).State, name)
	}
	require.Equal(t, plan.NodeCounts{Registered: 12, Ready: 3, Starting: 2, Unready: 5, ResourceUnready: 1, Suspended: 1, Deleting: 1}, result.Counts)
}

func TestAnUnhealthyClusterIsLeftAlone(t *testing.T) {
	s := New(t, "--scale-down-unneeded-time=0s")
	a := s.Group("a")
	a.Nodes(4)
	a.Nodes(3, NotReady)
	s.Group("b")
	s.Pod("web", Selects("group", "b"))
	require.Nil(t, s.Decide().NotSafeToAutoscale)

	a.Nodes(1, NotReady)
	result := s.Decide()
	require.Equal(t, why.ClusterUnhealthy, result.NotSafeToAutoscale.Code)
	require.False(t, result.HasActions())
	require.Empty(t, result.UnneededNodes)

	// Evicted Spot machines say nothing about the cluster.
	a.Instances[7].State = cloud.Stopped
	require.Equal(t, Added{"b": 1}, s.Decide().Added())
}

func TestAnUnhealthyGroupShrinksButDoesNotGrow(t *testing.T) {
	s := New(t)
	s.Group("a").Nodes(4, NotReady)
	s.Group("b").Nodes(10)
	s.Pod("web", Selects("group", "a"))
	result := s.Decide()
	require.Equal(t, "GroupUnhealthy", codeOf(result.Pod("web-0")))
	require.True(t, result.Node("a-0").Unneeded())
}

func TestBackoffDoublesAndResets(t *testing.T) {
	s := New(t)
	s.Group("a")
	s.Pod("web")
	for _, minutes := range []time.Duration{5, 10, 20, 30, 30} {
		require.NotEmpty(t, s.GrowWith(noCapacity).Added())
		s.Restart(true)
		require.Equal(t, why.Backoff, codeOf(s.After(minutes*time.Minute-time.Second).Pod("web-0")))
		s.Now = s.Now.Add(time.Second)
	}
	s.Now = s.Now.Add(3 * time.Hour)
	s.GrowWith(noCapacity)
	require.Equal(t, s.Now.Add(5*time.Minute), s.Decide().NodeGroup("a").Backoff.Until)
}

func TestThrottlingPausesAGroupOnlyAsLongAsAzureAsks(t *testing.T) {
	s := New(t)
	s.Group("a")
	s.Pod("web")
	s.GrowWith(&cloud.Error{Class: cloud.Throttled, RetryAfter: 30 * time.Second})
	require.Empty(t, s.After(29*time.Second).Added())
	require.Equal(t, Added{"a": 1}, s.After(time.Second).Added())
}

func TestAWriteWithoutAnAnswerCountsUntilTheGroupCanBeRead(t *testing.T) {
	s := New(t)
	a := s.Group("a")
	s.Group("b")
	s.Pod("web")
	lost := &cloud.Error{Class: cloud.Unreachable}
	s.GrowWith(lost)
	a.Err = lost
	s.Restart(true)
	require.Empty(t, s.After(time.Minute).Added())
	a.Err = nil
	require.Equal(t, Added{"a": 1}, s.Decide().Added())
}

func TestAStaleReadAfterARestartBuysNothing(t *testing.T) {
	s := New(t)
	a := s.Group("a")
	s.Pod("web")
	s.Grow()
	s.Restart(true)
	a.Instances, a.Target = nil, 0
	require.Empty(t, s.After(10*time.Second).Added())
	require.Equal(t, Added{"a": 1}, s.After(20*time.Second).Added(), "the write was never sent after all")
}

func TestAGroupWhoseDeleteWasPreemptedLetsTheNextOneEnd(t *testing.T) {
	s := New(t)
	a := s.Group("a")
	a.Instances = []cloud.Instance{{ProviderID: "azure:///old", State: cloud.Deleting}}
	s.Pod("web")
	require.Equal(t, Added{"a": 1}, s.Decide().Added())
	a.DeleteFailure = &cloud.Failure{At: s.Now, Err: &cloud.Error{Class: cloud.Preempted}}
	require.Empty(t, s.Decide().Added())
	a.Instances = nil
	require.Equal(t, Added{"a": 1}, s.Decide().Added())
}

func TestAMachineThatNeverRegisters(t *testing.T) {
	for flag, deleted := range map[string]int{"": 1, "--force-delete-unregistered-nodes": 2} {
		s := New(t, flag, "--max-node-provision-time=35m")
		s.Group("a").Sized(1, 5)
		s.Group("b")
		s.Pods("web", 2, nodeSized)
		s.Grow()
		s.Decide()
		waiting := s.After(30 * time.Minute)
		require.False(t, waiting.HasActions(), "slow registration is allowed for")

		s.Restart(true)
		result := s.After(5 * time.Minute)
		require.Equal(t, Added{"b": 2}, result.Added())
		require.Len(t, result.InstanceDeletions, deleted)
		require.Equal(t, "ScaleUpTimedOut", result.FailedScaleUps[0].Event)
		require.Empty(t, s.After(time.Minute).FailedScaleUps, "it is reported once")
	}
}

func TestAFailedMachine(t *testing.T) {
	for flag, deleted := range map[string]int{"": 0, "--force-delete-failed-nodes": 1} {
		s := New(t, flag)
		a := s.Group("a").Sized(2, 5)
		s.Group("b")
		s.Pods("web", 2, nodeSized)
		s.Grow()
		a.Instances[0].State, a.Instances[0].Err = cloud.Failed, noCapacity
		result := s.Decide()
		require.Equal(t, Added{"b": 1}, result.Added(), "its sibling is still coming")
		require.Len(t, result.InstanceDeletions, deleted)
	}
}

func TestAMachineWithANodeIsNeverAStray(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	busyNode(s, g, "failed")
	g.Instances[0].State = cloud.Failed
	busyNode(s, g, "no-id", func(n *corev1.Node) { n.Spec.ProviderID = "" })
	s.Decide()
	require.Empty(t, s.After(time.Hour).InstanceDeletions)
}

func TestOfTwoNodesOfOneMachineTheDeadOneIsNotOurs(t *testing.T) {
	s := New(t, "--scale-down-unready-time=0s")
	live := busyNode(s, s.Group("a"), "renamed")
	s.Change(live, NotReady, func(n *corev1.Node) { n.Name = "old-name" })
	require.Equal(t, why.NotManaged, s.Decide().Node("old-name").Reason.Code)
}

func TestAMachineThatReusesAnIDIsNotItsPredecessorsNode(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	busyNode(s, g, "evicted")
	g.Instances[0].State, g.Instances[0].Created = cloud.Creating, s.Now
	s.Pod("web")
	require.Equal(t, "FitsUpcoming", codeOf(s.Decide().Pod("web-0")))
}

func TestAPanicSetsOnlyItsSubjectAside(t *testing.T) {
	s := New(t)
	s.Group("a").Template.Nodes[0] = nil
	s.Group("b")
	s.Pod("web")
	s.Pod("odd")
	input := s.Observe()
	s.Decider.View.Unscheduled[cluster.Key{Namespace: "default", Name: "odd-0"}].Shape = nil

	decision, _ := s.Decider.Decide(input, s.Now)
	require.Len(t, decision.Panics, 2)
	require.Equal(t, why.InternalError, decision.NodeGroup("a").Blocked.Code)
	require.Equal(t, why.InternalError, decision.Pods[0].Reason.Code)
	require.Equal(t, "b", decision.ScaleUp[0].Group)
}

func TestAPanicLeavesNothingInTheSnapshot(t *testing.T) {
	for name, panics := range map[string]func(*Scene){
		"deciding": func(s *Scene) {
			decision, _ := s.Decider.Decide(s.Observe(), s.Now)
			require.NotEmpty(t, decision.Panics)
		},
		"checking a removal": func(s *Scene) {
			s.Decider.Recheck(s.Observe(), s.Now, plan.NodeDeletion{}, nil)
		},
	} {
		s := New(t, "--max-bulk-soft-taint-count=0")
		s.Group("a").Sized(1, 1).Node("n1")
		s.Group("broken").Template.Nodes[0] = nil
		s.Pod("ghost", On("n1"), CPU("8"))
		s.Observe()
		// The snapshot now has a pod that the view lacks, as after a placement that was cut short.
		clear(s.Decider.View.Pods)
		panics(s)
		decision, _ := s.Decider.Decide(s.Observe(), s.Now)
		require.Zero(t, decision.Nodes[0].Utilization, name)
	}
}

func TestAPlanIsReusedUntilSomethingChanges(t *testing.T) {
	s := New(t, "--max-bulk-soft-taint-count=0")
	g, node := twoNodes(s)
	fresh := func(after time.Duration) bool {
		s.Now = s.Now.Add(after)
		input := s.Observe()
		_, fresh := s.Decider.Decide(input, s.Now)
		return fresh
	}
	require.True(t, fresh(0))
	require.False(t, fresh(time.Minute))
	s.Change(node, func(n *corev1.Node) { n.ResourceVersion, n.Status.Conditions[0].LastHeartbeatTime.Time = "7", s.Now })
	require.False(t, fresh(0), "a heartbeat is no change")
	s.Change(node, Label("new", "label"))
	require.True(t, fresh(0))
	g.Max++
	require.True(t, fresh(0))
	require.False(t, fresh(8*time.Minute))
	require.True(t, fresh(time.Minute), "the unneeded timer has run out")
}

func TestStoredMemory(t *testing.T) {
	// This is what version 1 wrote. It must stay readable.
	const stored = `{"version":1,"groups":{"a":{"backoff":{"until":"2026-06-01T12:05:00Z","length":300000000000,"lastFailure":"2026-06-01T12:00:00Z","code":"Quota"}}},
		"scaleDown":{"unneeded":{"n1":"2026-06-01T11:49:00Z"},"decided":true}}`
	for gap, removed := range map[time.Duration][]string{time.Minute: {"n1"}, time.Hour: nil} {
		memory, err := checkpoint.Decode([]byte(stored), gap)
		require.NoError(t, err)
		s := New(t)
		twoNodes(s)
		s.Observe()
		s.Decider.Remember(func(m *checkpoint.Checkpoint) { *m = *memory })
		result := s.Decide()
		require.Equal(t, removed, result.Removed())
		require.Equal(t, why.Backoff, result.NodeGroup("a").Blocked.Code)
	}
	_, err := checkpoint.Decode([]byte(`{"version":2}`), 0)
	require.ErrorContains(t, err, "version 2")
}
