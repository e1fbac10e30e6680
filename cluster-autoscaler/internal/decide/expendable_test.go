package decide_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "tideline.internal/cluster-autoscaler/test/scene"
)

// lowDaemon adds a full node, on which a DaemonSet of very low priority takes one CPU.
func lowDaemon(s *Scene) *Group {
	g := s.Group("a")
	g.Node("n1")
	s.Put(NewDaemonSet("agent", CPU("1")))
	s.Pod("agent", On("n1"), OwnedBy("DaemonSet"), CPU("1"), Priority(-1000))
	s.Pod("busy", On("n1"), CPU("7"))
	return g
}

func TestExpendablePodsAreStillThere(t *testing.T) {
	pods := func(count int, options ...PodOption) func(*Scene) {
		return func(s *Scene) { lowDaemon(s); s.Pods("web", count, options...) }
	}
	follows := Follows("agent", Host)
	runGrowth(t, []growthCase{
		{name: "a pod follows the DaemonSet", build: pods(1, nodeSized, follows), want: Added{"a": 1}},
		{name: "and so cannot take its room", build: pods(1, CPU("8"), follows), want: Added{}},
		{name: "any other pod can", build: pods(1, CPU("8")), want: Added{"a": 1}},
		{name: "unless it never preempts", build: pods(2, CPU("4"), NeverPreempts), want: Added{"a": 2}},
		{name: "a pod that avoids it pushes it out", build: pods(1, nodeSized, Avoids("agent", Host)), want: Added{"a": 1}},
		{name: "a pod follows an expendable pod into its zone", want: Added{"b": 1}, build: func(s *Scene) {
			s.Group("a")
			busyNode(s, s.Group("b", Label(Zone, "z2")), "n1")
			s.Pod("cache", On("n1"), Priority(-1000))
			s.Pod("web", Follows("cache", Zone))
		}},
	})
}

func TestAPodThatFollowsAnExpendableDaemonSetBuysOnce(t *testing.T) {
	s := New(t)
	g := lowDaemon(s)
	web := s.Pod("web", CPU("2"), Follows("agent", Host))
	require.Equal(t, Added{"a": 1}, s.Grow().Added())
	node := g.Boot()[0].Name
	agent := s.Pod("agent", OwnedBy("DaemonSet"), CPU("1"), Priority(-1000), Selects(Host, node))
	require.Empty(t, s.After(2*time.Minute).Added())
	On(node)(agent)
	s.Put(agent)
	require.Equal(t, node, s.After(time.Minute).Pod("web-0").Node)

	s.Remove(web)
	s.Pod("large", CPU("8"))
	require.Equal(t, node, s.After(time.Minute).Pod("large-0").Node, "its room is free again once nothing follows it")
}
