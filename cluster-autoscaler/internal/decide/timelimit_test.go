package decide_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// slowScene has a stopwatch on which a minute goes by each time that it is read.
func slowScene(t testing.TB, flags ...string) *Scene {
	s, now := New(t, flags...), time.Time{}
	s.Config.Stopwatch = func() time.Time {
		now = now.Add(time.Minute)
		return now
	}
	return s
}

func TestEveryWorkloadGetsItsNodesHoweverShortTheTime(t *testing.T) {
	for _, flags := range [][]string{
		{"--max-binpacking-time=1s", "--max-nodegroup-binpacking-duration=0"},
		{"--max-binpacking-time=1s", "--max-nodegroup-binpacking-duration=0", "--expander=price"},
		{"--max-binpacking-time=0", "--max-nodegroup-binpacking-duration=1s"},
		{"--max-binpacking-time=12m", "--max-nodegroup-binpacking-duration=0"},
	} {
		t.Run(fmt.Sprint(flags), func(t *testing.T) {
			s := slowScene(t, flags...)
			a, b := s.Group("a").Sized(0, 1000), s.Group("b").Sized(0, 1000)
			// These come first in any order by priority or size, and never run out.
			s.Pods("endless", 500, CPU("7"), Priority(100), Selects("group", "a"))
			s.Pods("hopeless", 1, CPU("100"), Priority(200))
			s.Pods("small", 2, CPU("5"), Selects("group", "b"))

			first := s.Grow()
			require.NotEmpty(t, first.TimeLimitsReached)
			require.Equal(t, s.Now, first.ValidUntil, "the next decision must follow at once")
			require.Equal(t, why.TimeLimit, first.Pod("endless-99").Reason.Code)
			explained := first.Pod("hopeless-0").Status == plan.NotTriggerScaleUp
			for range 8 {
				s.Now = s.Now.Add(time.Second)
				explained = s.Grow().Pod("hopeless-0").Status == plan.NotTriggerScaleUp || explained
			}
			assert.True(t, explained)
			assert.Equal(t, 2, b.Target)
			assert.Greater(t, a.Target, 1)
		})
	}
}

func TestShortDecisionsAddNoMoreNodesThanALongOne(t *testing.T) {
	for seed := range uint64(50) {
		var added [2]int
		for i, s := range []*Scene{New(t), slowScene(t, "--max-binpacking-time=7m")} {
			random, g := rand.New(rand.NewPCG(seed, 3)), s.Group("a").Sized(0, 1000)
			for app := range 1 + random.IntN(6) {
				s.Pods(fmt.Sprint("app", app), 1+random.IntN(8), CPU("2"), Request("memory", fmt.Sprint(1+app, "Mi")))
			}
			for range 60 {
				s.Grow()
			}
			added[i] = g.Target
		}
		require.Equal(t, added[0], added[1], "seed %d", seed)
	}
}

func TestEveryNodeIsExaminedHoweverShortTheTime(t *testing.T) {
	s := slowScene(t, "--scale-down-simulation-timeout=1s")
	g := s.Group("a")
	s.Pod("large", On(g.Node("full").Name), CPU("5"))
	for i := range 3 {
		// These are the least used, and so come first, but cannot go.
		name := g.Node(fmt.Sprint("stuck", i)).Name
		s.Pod("pinned", On(name), Selects(Host, name))
	}
	s.Pod("web", On(g.Node("spare").Name), CPU("1"))
	g.Node("empty")

	first := s.Decide()
	require.Equal(t, []string{"scale-down-simulation-timeout"}, first.TimeLimitsReached)
	require.Equal(t, []string{"empty"}, first.UnneededNodes, "an empty node takes no time")
	require.Equal(t, why.TimeLimit, first.Node("spare").Reason.Code)
	var removed []string
	for range 20 {
		removed = append(removed, s.After(time.Minute).Removed()...)
	}
	assert.ElementsMatch(t, []string{"empty", "spare"}, lo.Uniq(removed))
}

func TestWithoutAStopwatchThereIsNoTimeLimit(t *testing.T) {
	s := New(t, "--max-binpacking-time=1ns", "--max-nodegroup-binpacking-duration=1ns")
	s.Group("a")
	s.Pods("web", 5, CPU("7"))
	result := s.Decide()
	assert.Equal(t, Added{"a": 5}, result.Added())
	assert.Empty(t, result.TimeLimitsReached)
}
