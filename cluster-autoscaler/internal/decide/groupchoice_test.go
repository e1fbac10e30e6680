package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	. "tideline.internal/cluster-autoscaler/test/scene"
)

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
