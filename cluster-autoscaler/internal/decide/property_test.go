package decide_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

func randomScene(t *testing.T, seed uint64) *Scene {
	s := New(t, fmt.Sprint(balance, "=", seed%2 == 0))
	s.Random(rand.New(rand.NewPCG(seed, 1)))
	return s
}

func requireSameDecision(t *testing.T, plain, fast Result, where ...any) {
	placements := func(r Result) (all []string) {
		for _, pod := range r.Pods {
			all = append(all, fmt.Sprint(pod.Name, pod.Status, pod.Node, pod.Group, pod.NewNode))
		}
		return all
	}
	require.Equal(t, plain.Added(), fast.Added(), where...)
	require.Equal(t, placements(plain), placements(fast), where...)
	require.Equal(t, plain.UnneededNodes, fast.UnneededNodes, where...)
}

func TestFastAndPlainPathsMakeTheSamePlan(t *testing.T) {
	for seed := range uint64(400) {
		plain, fast := randomScene(t, seed), randomScene(t, seed)
		if plain.Config.Plain = true; seed >= 300 {
			spreadingByDefault(plain)
			spreadingByDefault(fast)
		}
		requireSameDecision(t, plain.Decide(), fast.Decide(), "seed %d", seed)
	}
}

func TestTheSameInputGivesTheSamePlan(t *testing.T) {
	for seed := range uint64(100) {
		var plans [2][]byte
		for i := range plans {
			var err error
			plans[i], err = json.Marshal(randomScene(t, seed).Decide().Plan)
			require.NoError(t, err)
		}
		require.Equal(t, string(plans[0]), string(plans[1]), "seed %d", seed)
	}
}

// scheduledScene is a random scene in which the scheduler has bound the pods that it could.
func scheduledScene(t *testing.T, seed uint64) *Scene {
	s := randomScene(t, seed)
	s.Observe()
	s.Decider.Policy.Limits.Cores.Max = 0
	for _, pod := range s.Decide().Pods {
		if pod.Status == plan.FitsExisting {
			bound := pod.Source.Pod
			On(pod.Node)(&bound)
			s.Put(&bound)
		}
	}
	s.Restart(false)
	return s
}

func TestNoPodIsBoughtASecondNodeWhileItsFirstBoots(t *testing.T) {
	const seeds = 500
	grown := 0
	for seed := range uint64(seeds) {
		s := scheduledScene(t, seed)
		first := s.Grow()
		grown += min(len(first.ScaleUp), 1)
		s.Restart(true)
		second := s.After(time.Minute)
		for i, pod := range first.Pods {
			// Where a pod fits that spreads by another app's pods depends on which is scheduled first.
			byOthers := slices.ContainsFunc(pod.Source.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
				return c.LabelSelector.MatchLabels["app"] != pod.Source.Labels["app"]
			})
			if pod.Status == plan.TriggersScaleUp && !byOthers {
				require.NotEqual(t, plan.TriggersScaleUp, second.Pods[i].Status, "seed %d, pod %s", seed, pod.Name)
			}
		}
	}
	require.Greater(t, grown, seeds/2, "too few seeds scale up to show anything")
}

func TestNoPlanOverfillsAPoolOrBuysAnIdleNode(t *testing.T) {
	const seeds = 300
	grown := 0
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 2))
		s := New(t, fmt.Sprint(balance, "=", seed%2 == 0))
		// Sizes are in GiB, by group or node and then by device class.
		room := map[string][2]int{}
		groups := []*Group{storage(s), s.Group("b"), s.Group("c")}
		for _, g := range groups {
			sizes := [2]int{50 + random.IntN(100), 200 + random.IntN(300)}
			room[g.ID] = sizes
			g.Sized(0, 1+random.IntN(15)).Tagged(topoLVM+"/ssd", fmt.Sprint(sizes[0], "Gi")).Tagged(topoLVM+"/hdd", fmt.Sprint(sizes[1], "Gi"))
			if free := [2]int{random.IntN(sizes[0]), random.IntN(sizes[1])}; random.IntN(2) == 0 {
				room[g.Nodes(1, Publishes("ssd", fmt.Sprint(free[0], "Gi")), Publishes("hdd", fmt.Sprint(free[1], "Gi")))[0]] = free
			}
		}
		demands := map[string][2]int{}
		for i := range 1 + random.IntN(6) {
			var demand [2]int
			options := []PodOption{CPU(fmt.Sprint(1+random.IntN(3000), "m"))}
			for range 1 + random.IntN(3) {
				class := random.IntN(2)
				size := 1 + random.IntN(60+100*class)
				demand[class] += size
				options = append(options, Ephemeral([]string{"ssd", "hdd"}[class], fmt.Sprint(size, "Gi")))
			}
			for _, pod := range s.Pods(fmt.Sprint("app", i), 1+random.IntN(10), options...) {
				demands[pod.Name] = demand
			}
		}

		result, used := s.Decide(), Added{}
		for _, pod := range result.Pods {
			node := pod.Node
			if pod.Status == plan.TriggersScaleUp {
				node = fmt.Sprint("new ", pod.NewNode)
				if _, seen := room[node]; !seen {
					room[node] = room[pod.Group]
					used[pod.Group]++
				}
			}
			if node != "" {
				room[node] = [2]int{room[node][0] - demands[pod.Name][0], room[node][1] - demands[pod.Name][1]}
				require.GreaterOrEqual(t, min(room[node][0], room[node][1]), 0, "seed %d, node %s", seed, node)
			}
		}
		require.Equal(t, used, result.Added(), "seed %d", seed)
		grown += min(len(used), 1)
	}
	require.Greater(t, grown, seeds*3/4, "too few seeds scale up to show anything")
}
