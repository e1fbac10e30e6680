package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// withoutNodes adds running machines from before our time, for which the cluster has no nodes.
func withoutNodes(s *Scene, g *Group, count int) {
	g.Create(count)
	for i := len(g.Instances) - count; i < len(g.Instances); i++ {
		g.Instances[i].State, g.Instances[i].Created = cloud.Running, s.Now.Add(-24*time.Hour)
	}
}

func TestNoMachineIsDeletedWhileMostOfItsGroupHasNoNode(t *testing.T) {
	for _, c := range []struct{ nodes, missing, deleted int }{{0, 40, 0}, {0, 1, 0}, {19, 21, 0}, {1, 1, 1}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			s := New(t, "--force-delete-unregistered-nodes")
			g := s.Group("a").Sized(0, 50)
			g.Nodes(c.nodes)
			withoutNodes(s, g, c.missing)
			first := s.Decide()
			require.Len(t, s.After(time.Hour).InstanceDeletions, c.deleted)
			if c.deleted == 0 {
				require.Equal(t, why.NodesMissing, first.Notices[0].Reason)
				require.Contains(t, first.Notices[0].Message, fmt.Sprintf("%d of the %d machines of group a", c.missing, c.missing+c.nodes))
			}
		})
	}
}

func TestAMachineThatCameWhileAzureWasUnreadableIsStillKnownToBeNew(t *testing.T) {
	for createdAfter, deleted := range map[time.Duration]int{time.Second: 1, 20 * time.Minute: 0} {
		s := New(t)
		g := s.Group("a")
		pod := s.Pod("web")
		s.Grow()
		s.Remove(pod)
		machine := g.Instances[0]
		machine.State, machine.Created = cloud.Running, s.Now.Add(createdAfter)
		g.Instances, g.Err = nil, &cloud.Error{Class: cloud.Throttled}
		s.After(time.Hour)
		g.Instances, g.Err = []cloud.Instance{machine}, nil
		s.After(time.Second)
		require.Len(t, s.After(16*time.Minute).InstanceDeletions, deleted, "only one that came with our increase is ours")
	}
}

func TestAMachineOfAWriteThatWasGivenUpIsStillKnownToBeNew(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	pod := s.Pod("web")
	asked := s.Now
	s.GrowWith(&cloud.Error{Class: cloud.Unreachable})
	s.Remove(pod)
	s.After(time.Minute)
	s.Now = s.Now.Add(time.Hour)
	g.Create(1)
	g.Instances[0].State, g.Instances[0].Created = cloud.Running, asked.Add(4*time.Second)
	s.Decide()
	require.Len(t, s.After(16*time.Minute).InstanceDeletions, 1)
}

func TestALaterIncreaseDoesNotHideThatAMachineIsOurs(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	first := s.Pod("web", nodeSized)
	s.Grow()
	machine := g.Instances[0]
	machine.State, machine.Created, g.Instances = cloud.Running, s.Now, nil
	s.Now = s.Now.Add(10 * time.Minute)
	second := s.Pod("web", nodeSized)
	require.NotEmpty(t, s.GrowWith(&cloud.Error{Class: cloud.Throttled}).Added())
	s.Remove(first, second)
	g.Instances = []cloud.Instance{machine}
	s.After(6 * time.Minute)
	require.Len(t, s.After(16*time.Minute).InstanceDeletions, 1)
}

func TestTheWrongClusterGetsFewMachinesAndLosesNone(t *testing.T) {
	s := New(t)
	large, empty := s.Group("large").Sized(0, 50), s.Group("empty")
	withoutNodes(s, large, 40)
	s.Pod("web")
	for range 40 {
		s.Now = s.Now.Add(10 * time.Minute)
		require.Empty(t, s.Grow().InstanceDeletions, "what we add joins the other cluster, and gets its pods")
	}
	require.Equal(t, 40, large.Target)
	require.Equal(t, 4, empty.Target)
}

func TestDeletingMachinesThatWeDidNotSeeBeingCreatedHasABudget(t *testing.T) {
	s := New(t)
	a, b := s.Group("a"), s.Group("b")
	for _, g := range []*Group{a, b} {
		g.Nodes(4)
		withoutNodes(s, g, 4)
	}
	b.Create(5)
	s.Decide()
	result := s.After(15 * time.Minute)
	require.Len(t, result.InstanceDeletions, 3+5)
	require.Contains(t, fmt.Sprint(result.Notices), "--max-unregistered-deletions-per-hour=3")
	require.Len(t, s.After(time.Minute).InstanceDeletions, 3+5, "a delete that is repeated counts once")

	a.Instances, a.Target = append(a.Instances[:4], a.Instances[7]), 5
	b.Instances, b.Target = b.Instances[:8], 8
	s.Restart(true)
	require.Empty(t, s.After(58*time.Minute).InstanceDeletions)
	require.Len(t, s.After(time.Minute).InstanceDeletions, 3)
}

func TestMachinesThatHaveLostTheirNodesCountAsNotSeenBeingCreated(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	s.Pods("web", 5, nodeSized)
	s.Grow()
	s.Decide()
	nodes := g.Boot()
	s.After(time.Hour)
	for _, node := range nodes {
		s.Queue.Remove(node)
	}
	s.Decide()
	require.Empty(t, s.After(time.Hour).InstanceDeletions)
}

func TestNoMachineIsDeletedWhileScalingIsHalted(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	g.Nodes(5, NotReady)
	g.Create(1)
	s.Decide()
	result := s.After(time.Hour)
	require.NotNil(t, result.NotSafeToAutoscale)
	require.Empty(t, result.InstanceDeletions)
}

func TestWhichMachinesCountAsSeenBeingCreated(t *testing.T) {
	for name, c := range map[string]struct {
		happen  func(*Scene, *Group)
		deleted int
	}{
		"it came up between two lists": {deleted: 1, happen: func(s *Scene, g *Group) {
			withoutNodes(s, g, 1)
			g.Instances[0].Created = s.Now
		}},
		"its first delete failed": {deleted: 1, happen: func(s *Scene, g *Group) {
			g.Create(1)
			s.Decide()
			g.Instances[0].State = cloud.Deleting
			s.Decide()
			g.Instances[0].State = cloud.Running
		}},
		"it is young, but has had a node": {happen: func(s *Scene, g *Group) {
			node := g.Node("n1")
			g.Instances[0].Created = s.Now
			s.Decide()
			s.Queue.Remove(node)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(t)
			g := s.Group("a")
			s.Decide()
			c.happen(s, g)
			s.Decide()
			require.Len(t, s.After(time.Hour).InstanceDeletions, c.deleted)
		})
	}
}

func TestAnIncreaseInDoubtDoesNotCountTowardsTheMinimum(t *testing.T) {
	s := New(t)
	g := s.Group("a").Sized(1, 5)
	g.Create(1)
	s.Decide()
	s.After(time.Hour)
	s.Pod("web")
	s.Now = s.Now.Add(time.Hour)
	require.Equal(t, Added{"a": 1}, s.GrowWith(&cloud.Error{Class: cloud.Unreachable}).Added())
	require.Empty(t, s.After(time.Second).InstanceDeletions)
}

func TestABootingMachineDoesNotCountTowardsTheMinimum(t *testing.T) {
	s := New(t)
	g := s.Group("a").Sized(2, 5)
	g.Node("n1")
	withoutNodes(s, g, 1)
	s.Decide()
	s.After(time.Hour)
	g.Create(1)
	require.Empty(t, s.Decide().InstanceDeletions)
	g.Boot()
	require.Len(t, s.Decide().InstanceDeletions, 1)
}

// The delete can fail, and the instance is paid for until then.
func TestAnOverdueInstanceCountsTowardsTheClustersLimitsUntilItIsGone(t *testing.T) {
	s := New(t, "--max-nodes-total=2")
	g := s.Group("a")
	s.Group("b")
	s.Pod("running", On(g.Node("n").Name), CPU("6"))
	s.Decide()
	g.Create(1)
	s.After(time.Second)
	require.Len(t, s.After(16*time.Minute).InstanceDeletions, 1)

	g.Instances[1].State, g.Target = cloud.Deleting, 1
	s.Pod("web", CPU("6"))
	require.Empty(t, s.After(time.Minute).ScaleUp)
	g.Instances = g.Instances[:1]
	require.Equal(t, Added{"b": 1}, s.After(time.Second).Added())
}
