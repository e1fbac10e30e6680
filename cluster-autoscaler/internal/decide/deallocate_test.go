package decide_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

func shutDown(n *corev1.Node) {
	NotReady(n)
	Taint(wellknown.ShutdownTaint, "")(n)
	Taint(corev1.TaintNodeUnreachable, "")(n)
}

// withStopped adds nodes whose VMs are shut down, in the state that the node group's mode gives them.
func withStopped(g *Group, count int, options ...NodeOption) (nodes []*corev1.Node) {
	for range count {
		nodes = append(nodes, g.Node(fmt.Sprint(g.ID, "-off-", len(g.Instances)), append(options, shutDown)...))
		if g.Instances[len(g.Instances)-1].State = cloud.Stopped; g.Deallocates {
			g.Instances[len(g.Instances)-1].State, g.Target = cloud.Deallocated, g.Target-1
		}
	}
	return nodes
}

func deallocating(s *Scene) *Group {
	g := s.Group("a")
	g.Deallocates = true
	return g
}

// start does what the provider does for an increase, as far as there are deallocated VMs.
func start(g *Group, count int) {
	for i := range g.Instances {
		if g.Instances[i].State == cloud.Deallocated && count > 0 {
			g.Instances[i].State, g.Target, count = cloud.Creating, g.Target+1, count-1
		}
	}
}

func drainedAt(at time.Time) NodeOption {
	return func(n *corev1.Node) {
		Taint(wellknown.ToBeDeletedTaint, fmt.Sprint(at.Unix()))(n)
		Annotation(wellknown.DeletionAnnotation, "cordoned")(n)
		Cordoned(n)
	}
}

func TestDeallocatedNodesHaltNothingAndCountTowardsNoLimit(t *testing.T) {
	s := New(t, "--max-nodes-total=3", "--cores-total=0:24")
	g := deallocating(s).Sized(0, 3)
	withStopped(g, 10)
	s.Pods("web", 4, CPU("6"))
	result := s.Decide()
	require.Nil(t, result.NotSafeToAutoscale)
	require.Equal(t, Added{"a": 3}, result.Added())

	result = s.After(24 * time.Hour)
	require.Empty(t, result.UnneededNodes)
	require.Empty(t, result.InstanceDeletions)
	require.Equal(t, why.Deallocated, result.Nodes[0].Reason.Code)
}

func TestADeallocatedVMWithoutANodeIsKept(t *testing.T) {
	s := New(t)
	g := deallocating(s)
	g.Spot = true
	g.Node("n")
	s.Queue.Remove(withStopped(g, 1)[0])
	s.Decide()
	result := s.After(time.Hour)
	require.Empty(t, result.InstanceDeletions)
	require.Zero(t, result.Counts.LongUnregistered)
}

func TestScaleDownDeallocatesDownToTheMinimumOfRunningNodes(t *testing.T) {
	s := New(t)
	g := deallocating(s).Sized(2, 9)
	withStopped(g, 3)
	g.Nodes(3)
	s.Decide()
	deletions := s.After(11 * time.Minute).NodeDeletions
	require.Len(t, deletions, 1)
	require.True(t, deletions[0].Deallocate)

	g.Deallocates = false
	_, stop := s.Decider.Recheck(s.Observe(), s.Now, deletions[0], nil)
	require.Contains(t, stop.Message, "scale-down mode")
}

func TestARequestedNodeIsDeletedEvenIfItIsDeallocated(t *testing.T) {
	s := New(t)
	g := deallocating(s).Sized(1, 9)
	g.Node("running")
	s.Input.Requested = map[string]bool{cloud.Key(withStopped(g, 1)[0].Spec.ProviderID): true}
	deletions := s.Decide().NodeDeletions
	require.Len(t, deletions, 1)
	require.False(t, deletions[0].Deallocate)
	_, stop := s.Decider.Recheck(s.Observe(), s.Now, deletions[0], nil)
	require.Nil(t, stop)
}

func TestADeallocatedNodeLosesItsTaintOnceTheSchedulerKnowsThatItIsDown(t *testing.T) {
	s := New(t)
	g := deallocating(s)
	node := g.Node("n", drainedAt(s.Now))
	g.Target = 0
	for _, state := range []cloud.InstanceState{cloud.Deallocating, cloud.Deallocated} {
		g.Instances[0].State = state
		require.False(t, s.After(time.Second).HasActions(), state)
	}
	s.Change(node, shutDown)
	result := s.After(time.Second)
	require.Equal(t, []string{"n"}, result.Untaint)
	require.Empty(t, result.NodeDeletions)
}

func TestAStartedVMIsUpcomingAlthoughItsNodeIsOld(t *testing.T) {
	for name, stillTainted := range map[string]bool{"untainted": false, "still tainted": true} {
		t.Run(name, func(t *testing.T) {
			s := New(t, "--ok-total-unready-count=0")
			g := deallocating(s)
			nodes := withStopped(g, 5, lo.Ternary(stillTainted, drainedAt(s.Now.Add(-time.Minute)), Untainted))
			s.Pods("web", 2, CPU("6"))
			require.Equal(t, Added{"a": 2}, s.Decide().Added())
			start(g, 2)
			for _, state := range []cloud.InstanceState{cloud.Creating, cloud.Running} {
				g.Instances[0].State, g.Instances[1].State = state, state
				s.Restart(true)
				result := s.After(time.Minute)
				require.Nil(t, result.NotSafeToAutoscale)
				require.Empty(t, result.ScaleUp)
				require.Empty(t, result.NodeDeletions)
				require.Equal(t, plan.FitsUpcoming, result.Pod("web-1").Status)
				require.Equal(t, stillTainted, slices.Contains(result.Untaint, nodes[0].Name))
			}

			result := s.After(15 * time.Minute)
			require.Equal(t, why.ScaleUpTimedOut, result.FailedScaleUps[0].Event)
			require.Equal(t, 2, result.Counts.Unready)
		})
	}
}

func TestAFailedStartBacksTheGroupOffAndDeletesNothing(t *testing.T) {
	s := New(t)
	g := deallocating(s)
	withStopped(g, 1)
	s.Pod("web")
	s.Decide()
	start(g, 1)
	s.After(time.Second)
	g.Instances[0].State, g.Instances[0].Err, g.Target = cloud.Deallocated, &cloud.Error{Class: cloud.NoCapacity, Code: "start-deallocated-failed"}, 0
	result := s.After(time.Minute)
	require.Equal(t, "start-deallocated-failed", result.FailedScaleUps[0].Metric)
	require.Equal(t, why.Backoff, result.NodeGroup("a").Blocked.Code)
	require.False(t, result.HasActions())
	require.Equal(t, Added{"a": 1}, s.After(6*time.Minute).Added())
}

func TestStartingVMsThatAWorkloadCannotUseHasALimit(t *testing.T) {
	s := New(t)
	g := deallocating(s)
	// The configuration promises a label that the nodes do not have.
	nodes := withStopped(g, 10, Label("group", ""))
	s.Pod("web", Selects("group", "a"))
	started := 0
	for range 8 {
		s.Now = s.Now.Add(2 * time.Minute)
		added := s.Decide().Added()["a"]
		start(g, added)
		s.After(time.Second)
		for ; added > 0; added, started = added-1, started+1 {
			g.Instances[started].State = cloud.Running
			s.Change(nodes[started], Untainted, func(n *corev1.Node) {
				n.Status.Conditions[0].Status, n.Status.Conditions[0].LastTransitionTime.Time = corev1.ConditionTrue, s.Now
			})
		}
	}
	require.Equal(t, 2, started)
}

func TestTheBoundsApplyToTheVMsThatRun(t *testing.T) {
	s := New(t, "--max-nodes-total=3")
	g := s.Group("a").Sized(2, 3)
	g.Spot = true
	evicted := withStopped(g, 2)
	s.Queue.Remove(evicted[0])
	g.Node("running")
	s.Pods("web", 4, CPU("6"))
	result := s.Decide()
	require.Equal(t, Added{"a": 2}, result.Added())
	require.Len(t, result.InstanceDeletions, 1, "an evicted VM goes whatever the minimum")
	require.Equal(t, []string{evicted[1].Name}, result.UnneededNodes)
}

func TestStoppedVMsNeitherMakeUpAMinimumNorAreDeletedBelowIt(t *testing.T) {
	for running, unneeded := range map[int]int{1: 0, 2: 2, 3: 3} {
		s := New(t)
		g := s.Group("a").Sized(2, 9)
		withStopped(g, 2)
		g.Nodes(running)
		require.Len(t, s.Decide().UnneededNodes, unneeded, "%d running", running)
	}
}

func TestACordonedNodeIsNotStarted(t *testing.T) {
	s := New(t)
	g := deallocating(s)
	byHand := withStopped(g, 1, Cordoned)[0]
	withStopped(g, 1, drainedAt(s.Now.Add(-time.Minute)))
	s.Pod("web")
	require.Equal(t, []string{byHand.Spec.ProviderID}, s.Decide().ScaleUp[0].Request().Unusable)
}

func TestANodeThatARestartDoesNotMendIsDeleted(t *testing.T) {
	s := New(t)
	g := deallocating(s)
	g.Node("broken", NotReady)
	s.Decide()
	require.True(t, s.After(21 * time.Minute).NodeDeletions[0].Deallocate)
	for _, state := range []cloud.InstanceState{cloud.Deallocated, cloud.Running} {
		g.Instances[0].State, g.Target = state, lo.Ternary(state.Off(), 0, 1)
		s.After(time.Minute)
	}
	s.After(16 * time.Minute)
	deletion := s.After(21 * time.Minute).NodeDeletions[0]
	require.False(t, deletion.Deallocate, "or it would be started for every scale-up")
	_, stop := s.Decider.Recheck(s.Observe(), s.Now, deletion, nil)
	require.Nil(t, stop)
}

// After a restart, one that never came up looks like one whose start has failed.
func TestAFailedVMWithoutANodeIsDeletedAndNotStarted(t *testing.T) {
	s := New(t)
	g := deallocating(s)
	g.Node("n")
	s.Queue.Remove(withStopped(g, 1)[0])
	failed := &g.Instances[1]
	failed.Err = &cloud.Error{Class: cloud.NoCapacity, Code: "start-deallocated-failed"}
	result := s.Decide()
	require.Len(t, result.InstanceDeletions, 1)
	require.Equal(t, failed.ProviderID, result.InstanceDeletions[0].Instance.ProviderID)

	s.Pods("web", 2, CPU("6"))
	require.Equal(t, []string{failed.ProviderID}, s.After(6 * time.Minute).ScaleUp[0].Request().Unusable)
}

func TestAStartedNodeHasTheRoomOfItsTerminatingPods(t *testing.T) {
	s := New(t)
	g := deallocating(s)
	s.Pod("old", CPU("6"), On(withStopped(g, 2)[0].Name), Terminating(s.Now.Add(-time.Hour)))
	s.Pod("new", CPU("6"))
	require.Equal(t, Added{"a": 1}, s.Decide().Added())
	start(g, 1)
	require.Empty(t, s.After(time.Second).ScaleUp)
}

// A resize can cancel the deallocation.
func TestANodeCountsTowardsTheClustersLimitsUntilItIsDeallocated(t *testing.T) {
	s := New(t, "--max-nodes-total=2")
	g := deallocating(s)
	withStopped(g, 1)
	g.Instances[0].State = cloud.Deallocating
	s.Pods("web", 2, CPU("6"))
	require.Equal(t, Added{"a": 1}, s.Decide().Added())
}

// A stale list can still show a VM as being created. Its kubelet answers, so it was never shut down.
func TestABrokenNodeIsNotTakenForARestartedOne(t *testing.T) {
	s := New(t)
	g := deallocating(s)
	g.Node("broken", NotReady)
	g.Instances[0].State = cloud.Creating
	require.Equal(t, 1, s.Decide().Counts.Unready)
}

// A Spot VM can be evicted and started again between two lists, so that it is never seen deallocated.
func TestAYoungNodeThatIsStartedAgainIsUpcoming(t *testing.T) {
	s := New(t)
	g := deallocating(s)
	withStopped(g, 1, Born(s.Now.Add(-time.Minute)))
	start(g, 1)
	s.Pod("web", CPU("6"))
	result := s.Decide()
	require.Empty(t, result.ScaleUp)
	require.Equal(t, plan.FitsUpcoming, result.Pod("web-0").Status)
}

func TestAFailedVMWithoutANodeCountsTowardsTheMaximumUntilItIsDeleted(t *testing.T) {
	s := New(t)
	g := deallocating(s).Sized(0, 3)
	g.Node("n", Cordoned)
	s.Queue.Remove(withStopped(g, 1)[0])
	g.Instances[1].Err = &cloud.Error{Class: cloud.NoCapacity, Code: "start-deallocated-failed"}
	s.Decide()
	s.Pods("web", 2, CPU("6"))
	require.Equal(t, Added{"a": 1}, s.After(6*time.Minute).Added())
}

func TestANodeThatOnlyOurOwnActionsKeepUnreadyHasNotFailedToRestart(t *testing.T) {
	for name, change := range map[string]func(*Scene, *corev1.Node){
		"the watch still shows our taint": func(s *Scene, n *corev1.Node) { s.Change(n, drainedAt(s.Now.Add(-time.Hour))) },
		"it went down after its deallocation began": func(s *Scene, n *corev1.Node) {
			s.Change(n, drainedAt(s.Now.Add(time.Minute)), NotReady, func(n *corev1.Node) { n.Status.Conditions[0].LastTransitionTime.Time = s.Now.Add(2 * time.Minute) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(t)
			g := deallocating(s)
			node := g.Node("n")
			for _, state := range []cloud.InstanceState{cloud.Deallocated, cloud.Running} {
				g.Instances[0].State, g.Target = state, lo.Ternary(state.Off(), 0, 1)
				s.After(time.Minute)
			}
			change(s, node)
			s.After(16 * time.Minute)
			require.True(t, s.After(21 * time.Minute).NodeDeletions[0].Deallocate)
		})
	}
}
