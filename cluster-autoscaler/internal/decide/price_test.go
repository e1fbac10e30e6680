package decide_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/test/costbound"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

const byPrice = "--expander=price"

var vmSizes = map[string]costbound.Size{
	"F4": {Cores: 4, GiB: 8, Price: 0.169}, "D4": {Cores: 4, GiB: 16, Price: 0.192}, "E4": {Cores: 4, GiB: 32, Price: 0.252},
	"D8": {Cores: 8, GiB: 32, Price: 0.384}, "F16": {Cores: 16, GiB: 32, Price: 0.677}, "D16": {Cores: 16, GiB: 64, Price: 0.768},
}

func dollars(perHour float64) *cloud.Price {
	return &cloud.Price{PerHour: cloud.MoneyOf(perHour), Currency: "USD", Source: cloud.FromFile}
}

// roomOf is the size less what the kubelet keeps.
func roomOf(size costbound.Size) costbound.Node {
	return costbound.Node{Cores: float64(size.Cores) - 0.2, GiB: float64(size.GiB) - 1.5, Price: size.Price}
}

func groupOfSize(s *Scene, id string, size costbound.Size, options ...NodeOption) *Group {
	g := s.Group(id, append([]NodeOption{Cores(size.Cores), Has(corev1.ResourceMemory, fmt.Sprint(size.GiB, "Gi")), Label("group", ""), func(n *corev1.Node) {
		n.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse(fmt.Sprint(1000*size.Cores-200, "m"))
		n.Status.Allocatable[corev1.ResourceMemory] = resource.MustParse(fmt.Sprint(1024*size.GiB-1536, "Mi"))
	}}, options...)...).Sized(0, 1000)
	g.Price = dollars(size.Price)
	return g
}

// priced adds a node group for each of vmSizes that is named.
func priced(s *Scene, names ...string) map[string]*Group {
	return lo.SliceToMap(names, func(name string) (string, *Group) { return name, groupOfSize(s, name, vmSizes[name]) })
}

func asks(cores, gib float64) PodOption {
	return func(p *corev1.Pod) {
		CPU(fmt.Sprint(int(1000*cores), "m"))(p)
		Request(corev1.ResourceMemory, fmt.Sprint(int(1024*gib), "Mi"))(p)
	}
}

func prefer(s *Scene, priorities string) {
	s.Put(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: wellknown.PriorityConfigMap}, Data: map[string]string{"priorities": priorities}})
}

func bought(r Result) float64 { return (r.Cost.After - r.Cost.Before).Units() }

func withStatus(r Result, status plan.PodStatus) []*plan.PodOutcome {
	return lo.Filter(r.Pods, func(pod *plan.PodOutcome, _ int) bool { return pod.Status == status })
}

func TestThePriceExpanderMixesGroups(t *testing.T) {
	s := New(t, byPrice)
	priced(s, "F4", "D4", "E4")
	s.Pods("cpu", 4, asks(3, 2))
	s.Pods("memory", 2, asks(0.5, 24))
	result := s.Grow()
	require.Equal(t, Added{"E4": 2, "F4": 2}, result.Added())
	require.Equal(t, 0.842, bought(result))
	require.Empty(t, s.After(time.Second).ScaleUp, "the next decision keeps to the same packing")
}

func TestThePriceExpanderChainsWithPriority(t *testing.T) {
	for _, c := range []struct {
		expander string
		maxF4    int
		want     Added
	}{
		{"price", 20, Added{"F16": 1, "F4": 1}},
		{"priority,price", 20, Added{"F4": 6}},
		{"priority,price", 2, Added{"F4": 2, "F16": 1}},
		{"price,priority", 20, Added{"F16": 1, "F4": 1}},
		{"least-nodes,price", 20, Added{"F16": 2}},
	} {
		s := New(t, "--expander="+c.expander)
		priced(s, "F4", "F16")["F4"].Sized(0, c.maxF4)
		prefer(s, "{10: [F4], 1: [F16]}")
		s.Pods("web", 6, asks(3, 4))
		require.Equal(t, c.want, s.Decide().Added(), c)
	}
}

func TestEqualPricesGoToTheNextExpanderAndThenToFewerNodes(t *testing.T) {
	for expander, want := range map[string]Added{"price": {"D8": 1}, "price,priority": {"twin": 2}} {
		s := New(t, "--expander="+expander)
		priced(s, "D4", "D8")
		groupOfSize(s, "twin", vmSizes["D4"])
		prefer(s, "{10: [twin], 1: [D.*]}")
		s.Pods("web", 2, asks(3, 4))
		require.Equal(t, want, s.Decide().Added(), expander)
	}
}

func TestBalancingDoesNotRaiseThePrice(t *testing.T) {
	s := New(t, byPrice, balance)
	for id, price := range map[string]float64{"a": 0.192, "b": 0.192, "dear": 0.2} {
		groupOfSize(s, id, vmSizes["D4"]).Price = dollars(price)
	}
	s.Pods("web", 6, asks(3, 4))
	require.Equal(t, Added{"a": 3, "b": 3}, s.Decide().Added())
}

func TestAScaleUpKeepsWithinTheCoreQuotas(t *testing.T) {
	s := New(t, byPrice)
	groups, cores := priced(s, "F4", "D4"), cloud.CoreQuota{Name: "cores", Limit: 100, Free: 32, PerNode: 4}
	s.Pods("web", 10, asks(3, 4))
	require.Equal(t, Added{"F4": 10}, s.Decide().Added(), "without a reading")

	groups["F4"].Quotas, groups["D4"].Quotas = []cloud.CoreQuota{{Name: "standardFSv2Family", Limit: 20, Free: 12, PerNode: 4}, cores}, []cloud.CoreQuota{cores}
	result := s.Decide()
	require.Equal(t, Added{"F4": 3, "D4": 5}, result.Added())
	waiting := withStatus(result, plan.NotTriggerScaleUp)
	require.Len(t, waiting, 2)
	require.Equal(t, why.CoreQuota, waiting[0].Groups[0].Code)
	require.Contains(t, waiting[0].Groups[0].Message, "quota cores")
	require.True(t, result.Limits[why.CoreQuota])
}

func TestADeallocatedVMNeedsNoQuota(t *testing.T) {
	s := New(t)
	g := priced(s, "D4")["D4"]
	g.Deallocates, g.Quotas = true, []cloud.CoreQuota{{Name: "cores", Limit: 12, Free: 4, PerNode: 4}}
	g.Instances = []cloud.Instance{{ProviderID: "azure:///0", Name: "0", State: cloud.Deallocated}, {ProviderID: "azure:///1", Name: "1", State: cloud.Deallocated}}
	s.Pods("web", 5, asks(3, 4))
	require.Equal(t, Added{"D4": 3}, s.Decide().Added())
}

func TestAGroupWithoutAPriceGetsOnlyThePodsThatNeedIt(t *testing.T) {
	s := New(t, byPrice)
	priced(s, "D4", "E4")["E4"].Price = nil
	s.Pod("small", asks(3, 4))
	s.Pod("large", asks(3, 20))
	result := s.Decide()
	require.Equal(t, Added{"D4": 1, "E4": 1}, result.Added())
	require.Equal(t, []string{"E4"}, result.Cost.Unpriced)
}

func TestWithoutAnyPriceLeastWasteChooses(t *testing.T) {
	s := New(t, byPrice)
	for _, g := range priced(s, "D16", "F4") {
		g.Price = nil
	}
	s.Pods("web", 2, asks(3, 4))
	require.Equal(t, Added{"F4": 2}, s.Decide().Added())
}

func TestPricesOutlastARestartUntilTheyAreReadAgain(t *testing.T) {
	s := New(t, byPrice)
	groups := priced(s, "D4", "E4")
	groups["E4"].Price = dollars(0.1)
	s.Decide()
	s.Restart(true)
	for _, g := range groups {
		g.Price, g.PricePending = nil, true
	}
	s.Pod("web", asks(3, 4))
	require.Equal(t, Added{"E4": 1}, s.Decide().Added())
}

func TestNoPodIsLeftOutToSaveMoney(t *testing.T) {
	t.Run("few nodes are allowed", func(t *testing.T) {
		s := New(t, byPrice, "--max-nodes-total=2")
		priced(s, "F4", "D16")["F4"].Price = dollars(0.01)
		s.Pods("web", 6, asks(3, 4))
		require.Equal(t, Added{"D16": 1, "F4": 1}, s.Decide().Added())
	})
	t.Run("the cheap group is the only one for some pods", func(t *testing.T) {
		s := New(t, byPrice)
		priced(s, "F4", "D4")["F4"].Sized(0, 2).Configure(Label("kind", "f"))
		s.Pods("any", 2, asks(3.5, 4))
		s.Pods("picky", 2, asks(3, 4), Selects("kind", "f"))
		require.Equal(t, Added{"D4": 2, "F4": 2}, s.Decide().Added())
	})
	t.Run("important pods get the limit first", func(t *testing.T) {
		s := New(t, byPrice, "--cores-total=0:8")
		priced(s, "F4", "D8")
		s.Pods("batch", 6, asks(1, 1))
		s.Pod("urgent", asks(7, 4), Priority(100))
		result := s.Decide()
		require.Equal(t, Added{"D8": 1}, result.Added())
		require.Equal(t, plan.TriggersScaleUp, result.Pod("urgent-0").Status)
	})
}

func TestAGroupThatHasFailedComesLastWhateverItsPrice(t *testing.T) {
	s := New(t, byPrice)
	priced(s, "F4", "D4")
	s.Pod("web", asks(3, 4))
	require.Equal(t, Added{"F4": 1}, s.GrowWith(&cloud.Error{Class: cloud.NoCapacity, Code: "AllocationFailed"}).Added())
	require.Equal(t, Added{"D4": 1}, s.After(time.Second).Added())
	require.Equal(t, Added{"D4": 1}, s.After(6*time.Minute).Added(), "also after its backoff")
}

func TestTheMixHonoursConstraints(t *testing.T) {
	zonal := func(s *Scene) {
		for _, zone := range []string{"z1", "z2", "z3"} {
			for _, size := range []string{"F4", "F16", "E4"} {
				groupOfSize(s, size+zone, vmSizes[size], Label(Zone, zone))
			}
		}
	}
	for name, c := range map[string]struct {
		arrange func(*Scene)
		want    float64
	}{
		"one pod on each node": {func(s *Scene) {
			priced(s, "F4", "F16")
			s.Pods("apart", 4, asks(1, 1), Avoids("apart", Host))
			s.Pods("web", 4, asks(2.5, 1))
		}, 4 * 0.169},
		"a host port": {func(s *Scene) {
			priced(s, "F4", "F16")
			s.Pods("proxy", 5, asks(3, 1), HostPort(80))
		}, 5 * 0.169},
		"a spread over zones": {func(s *Scene) {
			zonal(s)
			s.Pods("web", 18, asks(3, 4), Spreads(Zone))
		}, 3 * (0.677 + 0.169)},
		"a spread beside other pods": {func(s *Scene) {
			zonal(s)
			s.Pods("web", 3, asks(3, 2), Spreads(Zone))
			s.Pods("memory", 2, asks(0.5, 24))
		}, 2*0.252 + 0.169},
		"a spread over the zones of one group": {func(s *Scene) {
			for _, g := range priced(s, "F4", "F16", "E4") {
				g.Zones("z1", "z2", "z3")
			}
			s.Pods("web", 3, asks(3, 2), Spreads(Zone))
			s.Pods("more", 5, asks(3, 2))
		}, 3*0.169 + 0.677},
		"pods that avoid other pods": {func(s *Scene) {
			priced(s, "F4", "F16")
			s.Pods("db", 2, asks(3, 1))
			s.Pods("web", 3, asks(3, 1), Avoids("db", Host))
		}, 5 * 0.169},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(t, byPrice)
			c.arrange(s)
			result := s.Grow()
			require.Len(t, withStatus(result, plan.TriggersScaleUp), len(result.Pods))
			require.InDelta(t, c.want, bought(result), 1e-9, "%v", result.Added())
			require.Empty(t, s.After(time.Second).ScaleUp)
		})
	}
}

// randomMix has pending pods of random workloads, and eight empty node groups.
func randomMix(t testing.TB, seed uint64, flags ...string) (*Scene, []costbound.Workload) {
	s, workloads := New(t, flags...), costbound.RandomWorkloads(rand.New(rand.NewPCG(seed, 0)))
	for _, size := range costbound.Sizes() {
		groupOfSize(s, size.Name, size)
	}
	for _, w := range workloads {
		s.Pods(w.Name, w.Replicas, asks(w.Cores, w.GiB))
	}
	return s, workloads
}

func lowerBound(t testing.TB, workloads []costbound.Workload) float64 {
	bound, err := costbound.Lower(workloads, lo.Map(costbound.Sizes(), func(size costbound.Size, _ int) costbound.Node { return roomOf(size) }))
	require.NoError(t, err)
	return bound
}

func TestTheMixIsRepeatableAndNeverDearerThanLeastWaste(t *testing.T) {
	for seed := range uint64(8) {
		var results []Result
		for _, expander := range []string{byPrice, byPrice, "--expander=least-waste"} {
			s, _ := randomMix(t, seed, expander)
			results = append(results, s.Decide())
		}
		require.Len(t, withStatus(results[0], plan.TriggersScaleUp), len(results[0].Pods))
		require.Equal(t, results[0].ScaleUp, results[1].ScaleUp)
		require.LessOrEqual(t, bought(results[0]), bought(results[2]), "seed %d", seed)
	}
}

// BenchmarkPurchase divides the price of a scale-up by a lower bound, on 48 random mixes. With the price expander, the mean
// should be at most 1.03 and the worst at most 1.08.
func BenchmarkPurchase(b *testing.B) {
	for b.Loop() {
		ratios, took := map[string][]float64{}, map[string]time.Duration{}
		for seed := range uint64(48) {
			var bound float64
			for _, expander := range []string{"price", "least-waste"} {
				s, workloads := randomMix(b, seed, "--expander="+expander)
				if s.Observe(); bound == 0 {
					bound = lowerBound(b, workloads)
				}
				start := time.Now()
				result := s.Decide()
				took[expander] += time.Since(start)
				require.Len(b, withStatus(result, plan.TriggersScaleUp), len(result.Pods))
				ratios[expander] = append(ratios[expander], bought(result)/bound)
			}
		}
		for expander, all := range ratios {
			b.ReportMetric(lo.Mean(all), expander+"-mean")
			b.ReportMetric(slices.Max(all), expander+"-worst")
			b.ReportMetric(milliseconds(took[expander])/float64(len(all)), "ms/"+expander)
		}
	}
}

// BenchmarkPriceAtScale has 10,000 pending pods in 200 classes, and 100 node groups of different sizes. The ratio should be at most 5.
func BenchmarkPriceAtScale(b *testing.B) {
	large := func(expander string) *cost {
		return load(func() *Scene {
			s, random := New(b, "--expander="+expander, "--max-nodes-per-scaleup=10000"), rand.New(rand.NewPCG(1, 0))
			for i := range 100 {
				cores := []int{4, 8, 16, 20, 32, 48, 64, 72, 96, 128}[i%10]
				gib := cores * (2 + i/10)
				groupOfSize(s, fmt.Sprintf("g%03d", i), costbound.Size{Cores: cores, GiB: gib, Price: (0.035*float64(cores) + 0.0035*float64(gib)) * (1 + random.Float64()/10)})
			}
			for i := range 200 {
				cores := 0.25 + 0.03*float64(i)
				s.Pods(fmt.Sprint("app", i), 50, asks(cores, cores*(0.5+11.5*random.Float64())))
			}
			return s
		})
	}
	for b.Loop() {
		price, waste := large("price"), large("least-waste")
		measure(1, price, waste)
		require.Len(b, withStatus(price.result, plan.TriggersScaleUp), 10_000)
		b.ReportMetric(milliseconds(price.decide), "ms/price")
		b.ReportMetric(milliseconds(waste.decide), "ms/least-waste")
		b.ReportMetric(float64(price.decide)/float64(waste.decide), "ratio")
		b.ReportMetric(bought(price.result)/bought(waste.result), "cost-ratio")
	}
}
