package decide_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	. "tideline.internal/cluster-autoscaler/test/scene"
)

// manyPods is enough for five node groups to be ranked by a sample of them.
const manyPods = 10_200

func TestASampleOfThePodsFindsAGroupThatWastesAlmostTheLeast(t *testing.T) {
	const replicas = 400
	for seed := range uint64(12) {
		// waste adds the groups of those numbers, and returns what the nodes that are bought leave idle.
		waste := func(numbers ...int) float64 {
			s, random := New(t, "--max-nodes-per-scaleup=10000"), rand.New(rand.NewPCG(seed, 1))
			var milliCPU, memory, cores, gib float64
			for i := range 9 {
				app, cpu, mebibytes := fmt.Sprint("app", i), 50*(1+random.IntN(10<<(seed%3))), 128*(1+random.IntN(12<<(seed%3)))
				s.Pods(app, replicas, append(onlyIf(seed%4 == 3, Avoids(app, Host)), CPU(fmt.Sprint(cpu, "m")), Request("memory", fmt.Sprint(mebibytes, "Mi")))...)
				milliCPU, memory = milliCPU+float64(cpu*replicas), memory+float64(mebibytes*replicas)
			}
			size := func(number int) (int, int) { return 4 << (number / 3), 4 << (number / 3) * 2 << (number % 3) }
			for _, number := range numbers {
				cpus, gibibytes := size(number)
				s.Group(fmt.Sprint(number), Cores(cpus), Has("memory", fmt.Sprint(gibibytes, "Gi"))).Sized(0, 10_000)
			}
			s.Put(NewDaemonSet("agent", CPU("900m")))
			for id, nodes := range s.Decide().Added() {
				cpus, gibibytes := size(number(id))
				cores, gib = cores+float64(nodes*cpus), gib+float64(nodes*gibibytes)
			}
			return 2 - milliCPU/1000/cores - memory/1024/gib
		}
		least := slices.Min(lo.Times(15, func(number int) float64 { return waste(number) }))
		require.InDelta(t, least, waste(lo.Range(15)...), 0.05, "seed %d", seed)
	}
}

func TestASampleDoesNotHideTheMostImportantPod(t *testing.T) {
	s := New(t, "--max-nodes-total=1")
	for i := range 6 {
		s.Group(fmt.Sprint("g", i), Has("memory", fmt.Sprint(32+i, "Gi"))).Sized(0, 1000)
	}
	s.Pods("batch", manyPods, CPU("2"), Request("memory", "1Gi"))
	s.Pod("urgent", CPU("8"), Priority(100), Selects("group", "g5"))
	require.Equal(t, Added{"g5": 1}, s.Decide().Added())
}

func TestASampleFromOneZoneDoesNotSpeakForAZoneThatThePodsAvoid(t *testing.T) {
	for open := range 6 {
		s := New(t, "--max-nodes-per-scaleup=10000")
		for i, g := range zonalGroups(s, 6) {
			if g.Sized(0, 10_000); i != open {
				s.Pod("db", On(g.Node(fmt.Sprint("n", i)).Name))
			}
		}
		s.Pods("web", manyPods, CPU("2"), Avoids("db", Zone))
		require.Equal(t, Added{string(rune('a' + open)): manyPods / 4}, s.Decide().Added())
	}
}

func TestASampleThatEndsOnAnAlmostEmptyNodeDoesNotSpeakAgainstItsSize(t *testing.T) {
	s := New(t, "--max-nodes-per-scaleup=10000")
	for _, cores := range []int{4, 5, 6, 7, 64} {
		s.Group(fmt.Sprint(cores), Cores(cores), Has("pods", "250")).Sized(0, 10_000)
	}
	s.Put(NewDaemonSet("agent", CPU("1")))
	s.Pods("web", manyPods, CPU("350m"))
	require.Equal(t, Added{"64": 57}, s.Decide().Added())
}

func TestSamplesWasteLittleMoreThanFullEstimatesWhenGroupsFillUp(t *testing.T) {
	const seeds = 12
	// With this expander in the chain there is no sample. It gets no answer, and so changes nothing else.
	withoutSamples := []string{"--expander=least-waste,grpc", "--grpc-expander-url=localhost:1", "--grpc-expander-cert=unread.pem"}
	var mean [2]float64
	for seed := range uint64(seeds) {
		for i, flags := range [][]string{nil, withoutSamples} {
			s, random := New(t, flags...), rand.New(rand.NewPCG(seed, 2))
			sizes, asked, bought := map[string][2]int{}, [2]float64{}, [2]float64{}
			for number := range 30 {
				id, size := fmt.Sprint(number), [2]int{4 << (number % 5), 8 << (number%5 + number/5%3)}
				sizes[id] = size
				s.Group(id, Cores(size[0]), Has("memory", fmt.Sprint(size[1], "Gi"))).Sized(0, []int{10, 25, 100}[random.IntN(3)])
			}
			for app := range 60 {
				replicas, cores, gib := []int{5, 30, 120}[random.IntN(3)], []float64{0.1, 0.3, 1.1, 2.1}[random.IntN(4)], []float64{0.25, 1, 2.5, 6}[random.IntN(4)]
				s.Pods(fmt.Sprint("app", app), replicas, asks(cores, gib))
				asked[0], asked[1] = asked[0]+float64(replicas)*cores, asked[1]+float64(replicas)*gib
			}
			for id, nodes := range s.Decide().Added() {
				bought[0], bought[1] = bought[0]+float64(nodes*sizes[id][0]), bought[1]+float64(nodes*sizes[id][1])
			}
			mean[i] += (2 - asked[0]/bought[0] - asked[1]/bought[1]) / seeds
		}
	}
	require.Less(t, mean[0], mean[1]+0.02)
}
