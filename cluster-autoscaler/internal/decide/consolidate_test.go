package decide_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/test/costbound"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// oversized has three small replicas on a large node, which one F4 would hold.
func oversized(t *testing.T, flags string, options ...PodOption) *closedLoop {
	l := newClosedLoop(t, flags, "F4", "D4", "D16")
	l.node("D16", "big", "web", 3, append(options, asks(1, 2))...)
	return l
}

func TestAnOversizedNodeIsReplaced(t *testing.T) {
	l := oversized(t, "")
	l.step()
	require.Equal(t, []plan.Replacement{{
		Remove: []string{"big"}, Add: Added{"F4": 1}, SavesPerHour: cloud.MoneyOf(0.599), Phase: checkpoint.Planned, WaitsFor: l.last.Replacements[0].WaitsFor,
	}}, l.last.Replacements)
	require.Equal(t, []cloud.Money{cloud.MoneyOf(0.768), cloud.MoneyOf(0.169)}, []cloud.Money{l.last.Cost.Before, l.last.Cost.After})
	require.Empty(t, l.last.AddSoftTaint)

	l.run(10 * time.Minute)
	require.Equal(t, []string{"big"}, l.last.AddSoftTaint)
	require.Equal(t, 1, l.last.ScaleUp[0].IfStored)
	require.Equal(t, cloud.MoneyOf(0.169), l.last.Cost.After)
	l.run(3 * time.Hour)
	require.Equal(t, []string{"10m0s add 1 F4", "10m30s remove big"}, l.log)
	l.requireAtRest()
}

func TestNothingIsReplacedWithoutTheFlag(t *testing.T) {
	for _, flag := range []string{"--consolidate=false", "--scale-down-enabled=false", "--consolidate-budget=0"} {
		l := oversized(t, flag)
		l.run(time.Hour)
		require.Empty(t, l.log, flag)
	}
}

func TestSeveralNodesAreReplacedByOneAndDrainedInTurn(t *testing.T) {
	l := newClosedLoop(t, "--max-drain-parallelism=3", "D4", "D8")
	for _, name := range []string{"a", "b", "c"} {
		l.node("D4", name, "web", 1, asks(2.1, 4))
	}
	l.run(21 * time.Minute)
	require.Equal(t, [][]string{{}, {"a"}, {"a", "b"}}, lo.Map(l.last.NodeDeletions, func(d plan.NodeDeletion, _ int) []string { return d.After }))
	require.Equal(t, cloud.MoneyOf(0.192), l.last.Replacements[0].SavesPerHour)
	l.run(time.Hour)
	require.Equal(t, []string{"20m0s add 1 D8", "20m30s remove a", "20m30s remove b", "20m30s remove c"}, l.log)
	require.Equal(t, 3, l.evictions)
	l.requireAtRest()
}

func TestOneNodeIsReplacedByAMix(t *testing.T) {
	l := newClosedLoop(t, "", "F4", "E4", "D16")
	l.node("D16", "big", "memory", 2, asks(2, 24))
	l.create("cpu", 0, asks(1.9, 2), Annotated(wellknown.SafeToEvict, "true"))
	l.schedule()
	require.Equal(t, Added{"E4": 2, "F4": 1}, l.Decide().Replacements[0].Add)
}

func TestANodeAboveTheThresholdGoesIfItsPodsFitElsewhere(t *testing.T) {
	l := newClosedLoop(t, "", "D8")
	for _, name := range []string{"a", "b", "c"} {
		l.node("D8", name, "web", 4, asks(1.1, 1))
	}
	l.run(time.Hour)
	require.Equal(t, []string{"10m0s remove a"}, l.log)
	l.requireAtRest()
}

func TestASmallSavingWaitsLongerAndATinyOneForEver(t *testing.T) {
	l := newClosedLoop(t, "", "F4", "F16")
	l.node("F16", "full", "web", 4, asks(3.5, 4))
	result := l.Decide()
	require.Empty(t, result.Replacements)
	require.Equal(t, why.SavingTooSmall, result.Node("full").NotReplaced.Code)
	require.Contains(t, result.Node("full").NotReplaced.Message, "the least is 0.0677")

	l = newClosedLoop(t, "", "F4", "D4")
	l.node("D4", "dear", "web", 2, asks(1.5, 2))
	l.run(3 * time.Hour)
	require.Equal(t, []string{"1h13m30s add 1 F4", "1h14m0s remove dear"}, l.log)
}

func TestAGoodReplacementDoesNotCarryAWorthlessOne(t *testing.T) {
	l := oversized(t, "")
	l.groups["F16"] = groupOfSize(l.Scene, "F16", vmSizes["F16"], Label("kind", "f"))
	l.groups["F4"].Configure(Label("kind", "f"))
	l.node("F16", "full", "batch", 4, asks(3.7, 6), Selects("kind", "f"))
	replacements := l.Decide().Replacements
	require.Len(t, replacements, 1)
	require.Equal(t, []string{"big"}, replacements[0].Remove)
}

func TestNoTwoReplacementsShareTheirRoom(t *testing.T) {
	l := newClosedLoop(t, "--scale-down-utilization-threshold=0", "D4", "D8")
	l.groups["D8"].Sized(1, 1)
	l.node("D8", "roomy", "db", 2, asks(2, 1))
	l.node("D4", "a", "web", 1, asks(3, 1))
	l.node("D4", "b", "web", 1, asks(3, 1))
	require.Len(t, l.Decide().Replacements, 1)
}

func TestPodsThatFitInOnlyOneArrangementStay(t *testing.T) {
	l := newClosedLoop(t, "--scale-down-utilization-threshold=0", "D8")
	keep := Annotated(wellknown.DoNotDisrupt, "true")
	// The scheduler would give the pod of 3 cores the emptier node, and leave no room for the second of 2.5.
	l.node("D8", "a", "x", 2, asks(2.4, 1), keep)
	l.node("D8", "b", "y", 2, asks(1.4, 1), keep)
	l.node("D8", "c", "small", 2, asks(2.5, 1))
	l.pods = append(l.pods, &livePod{Pod: l.Pod("large", asks(2.7, 1), On("c"), Annotated(wellknown.SafeToEvict, "true"))})
	result := l.Decide()
	require.Empty(t, result.Replacements)
	require.Equal(t, why.NoPlaceForPod, result.Node("c").NotReplaced.Code)
}

func TestWhatKeepsANodeFromBeingReplaced(t *testing.T) {
	started := func(p *corev1.Pod) { p.Status.StartTime = &p.CreationTimestamp }
	for name, c := range map[string]struct {
		flag    string
		options []PodOption
		change  func(*closedLoop)
		want    string
	}{
		"the cluster's maximum": {flag: "--max-nodes-total=1", want: why.MaxNodesTotal},
		"the group's minimum":   {change: func(l *closedLoop) { l.groups["D16"].Sized(1, 5) }, want: why.MinSize},
		"the cluster's minimum": {flag: "--cores-total=8:100", want: why.MinCoresTotal},
		"a core quota": {want: why.CoreQuota, change: func(l *closedLoop) {
			for _, g := range l.groups {
				g.Quotas = []cloud.CoreQuota{{Name: "cores", Limit: 16, PerNode: 4}}
			}
		}},
		"a single replica":          {change: func(l *closedLoop) { l.scale("web", 1) }, want: why.BlockedByPod},
		"a Job":                     {options: []PodOption{OwnedBy("Job")}, want: why.BlockedByPod},
		"a Job that may be evicted": {options: []PodOption{OwnedBy("Job"), Annotated(wellknown.SafeToEvict, "true")}},
		"safe-to-evict":             {options: []PodOption{Annotated(wellknown.SafeToEvict, "false")}, want: why.BlockedByPod},
		"on-completion":             {change: func(l *closedLoop) { l.Pod("task", On("big"), Annotated(wellknown.SafeToEvict, "on-completion")) }, want: why.PodToComplete},
		"do-not-disrupt":            {options: []PodOption{Annotated(wellknown.DoNotDisrupt, "true")}, want: why.BlockedByPod},
		"do-not-disrupt for long":   {options: []PodOption{Annotated(wellknown.DoNotDisrupt, "2h"), started}, want: why.BlockedByPod},
		"do-not-disrupt for a time": {options: []PodOption{Annotated(wellknown.DoNotDisrupt, "30m"), started}},
		"do-not-disrupt on the node": {
			change: func(l *closedLoop) { l.Change(l.nodes["big"], Annotation(wellknown.DoNotDisrupt, "true")) }, want: why.ScaleDownDisabled,
		},
		"scale-down-disabled": {change: func(l *closedLoop) { l.Change(l.nodes["big"], Annotation(wellknown.ScaleDownDisabled, "true")) }, want: why.ScaleDownDisabled},
		"a budget":            {change: func(l *closedLoop) { l.Put(NewBudget("web", "web", 0)) }, want: why.BlockedByDisruptionBudget},
		"no price":            {change: func(l *closedLoop) { l.groups["D16"].Price = nil }, want: why.NoPrice},
		"no priced target":    {change: func(l *closedLoop) { l.groups["F4"].Price, l.groups["D4"].Price = nil, nil }, want: why.NoPlaceForPod},
		"a lower priority":    {flag: "--expander=priority", change: func(l *closedLoop) { prefer(l.Scene, "{10: [D16], 1: [.4]}") }, want: why.NoPlaceForPod},
		"an instance mix": {want: why.NoPlaceForPod, change: func(l *closedLoop) {
			l.groups["F4"].Template.Largest, l.groups["D4"].Template.Largest = corev1.ResourceList{}, corev1.ResourceList{}
		}},
		"Spot to Spot": {want: why.SavingTooSmall, change: func(l *closedLoop) {
			for _, g := range l.groups {
				g.Spot, g.Price = true, dollars(lo.Ternary(g.ID == "D16", 0.2, 0.15))
			}
		}},
		"a zone that Azure may not pick": {options: []PodOption{Selects(Zone, "z1")}, want: why.NoPlaceForPod, change: func(l *closedLoop) {
			l.groups["F4"].Zones("z1", "z2")
			l.groups["D4"].Zones("z1", "z2")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			l := oversized(t, c.flag, c.options...)
			if c.change != nil {
				c.change(l)
			}
			result := l.Decide()
			require.Equal(t, c.want, lo.FromPtr(result.Node("big").NotReplaced).Code)
			require.Equal(t, c.want == "", len(result.Replacements) == 1)
		})
	}
}

func TestPreferencesThatAreMetStayMet(t *testing.T) {
	softly := func(c *corev1.TopologySpreadConstraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway }
	likes := func(value string) PodOption {
		return func(p *corev1.Pod) {
			p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
				Weight: 1, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "series", Operator: corev1.NodeSelectorOpIn, Values: []string{value}}}},
			}}}}
		}
	}
	for value, want := range map[string]Added{"D": {"D4": 1}, "one that it does not have": {"F4": 1}} {
		l := newClosedLoop(t, "", "F4", "D4", "D16")
		for id, g := range l.groups {
			g.Configure(Label("series", id[:1]))
		}
		l.node("D16", "big", "web", 3, asks(1, 2), likes(strings.ReplaceAll(value, " ", "-")))
		require.Equal(t, want, l.Decide().Replacements[0].Add, value)
	}
	for zones, want := range map[string]int{"z1 z1": 0, "z1 z1 z1": 1, "z1 z2 z3": 0} {
		l := newClosedLoop(t, "--scale-down-utilization-threshold=0", "D4")
		for i, zone := range strings.Fields(zones) {
			name := fmt.Sprint("n", i)
			l.node("D4", name, "web", 1, asks(1, 1), Spreads(Zone, softly))
			l.Change(l.nodes[name], Label(Zone, zone))
		}
		require.Len(t, l.Decide().Replacements, want, zones)
	}
}

func TestANewNodeThatDoesNotComeCostsNoEviction(t *testing.T) {
	t.Run("it does not register", func(t *testing.T) {
		l := oversized(t, "")
		l.bootFails["F4"] = true
		l.run(40 * time.Minute)
		require.Equal(t, why.ReplacementFailedRecently, l.last.Replacements[0].WaitsFor.Code)
		l.requireAtRest()
		l.run(time.Hour)
		require.Equal(t, []string{"10m0s add 1 F4", "25m30s delete a VM of F4", "55m30s add 1 D4", "56m0s remove big"}, l.log)
	})
	t.Run("Azure has no room", func(t *testing.T) {
		l := oversized(t, "")
		l.run(10 * time.Minute)
		require.Equal(t, Added{"F4": 1}, l.GrowWith(&cloud.Error{Class: cloud.NoCapacity, Code: "AllocationFailed"}).Added())
		l.step()
		require.Contains(t, l.last.ReplacementEvents[0].Cause, "AllocationFailed")
		l.run(time.Hour)
		require.Equal(t, []string{"40m0s add 1 D4", "40m30s remove big"}, l.log)
	})
}

func TestEachFailureDoublesTheBackoff(t *testing.T) {
	l := oversized(t, "")
	l.bootFails["F4"], l.bootFails["D4"] = true, true
	l.run(5 * time.Hour)
	purchases := lo.Filter(l.log, func(entry string, _ int) bool { return strings.Contains(entry, "add") })
	require.Equal(t, []string{"10m0s add 1 F4", "55m30s add 1 D4", "2h11m0s add 1 F4", "4h26m30s add 1 F4"}, purchases)
}

func TestABlockerThatComesWhileTheNewNodeBootsUndoesTheReplacement(t *testing.T) {
	l := oversized(t, "")
	l.bootFails["F4"] = true
	l.run(11 * time.Minute)
	Annotated(wellknown.SafeToEvict, "false")(l.pods[0].Pod)
	l.Put(l.pods[0].Pod)
	l.run(time.Minute)
	l.bootFails["F4"] = false
	l.run(time.Hour)
	require.Equal(t, []string{"10m0s add 1 F4", "12m30s remove F4-0"}, l.log)
	l.requireAtRest()
}

func TestTheDrainWaitsForTheNewNodesDaemonSets(t *testing.T) {
	l := oversized(t, "")
	l.Put(NewDaemonSet("agent"))
	l.run(11 * time.Minute)
	agent := l.Pod("agent", OwnedBy("DaemonSet"), On("F4-0"), func(p *corev1.Pod) { p.Status.Phase = corev1.PodPending })
	l.run(5 * time.Minute)
	require.Equal(t, []string{"10m0s add 1 F4"}, l.log)
	require.Equal(t, why.BeingReplaced, l.last.Node("F4-0").Reason.Code)
	On("F4-0")(agent)
	l.Put(agent)
	l.step()
	require.Equal(t, []string{"big"}, l.last.Removed())
}

func TestAReplacementSurvivesACrash(t *testing.T) {
	t.Run("before the write", func(t *testing.T) {
		l := oversized(t, "")
		l.run(10 * time.Minute)
		l.Decider.Asking(l.Decide().Plan)
		l.Restart(true)
		l.run(time.Hour)
		require.Equal(t, []string{"21m0s add 1 F4", "21m30s remove big"}, l.log)
		l.requireAtRest()
	})
	t.Run("after the write", func(t *testing.T) {
		l := oversized(t, "")
		l.run(10 * time.Minute)
		l.Decider.Asking(l.Decide().Plan)
		l.groups["F4"].Create(1)
		l.Restart(true)
		l.run(time.Hour)
		require.Equal(t, []string{"10m30s remove big"}, l.log)
		l.requireAtRest()
	})
	t.Run("during the drain", func(t *testing.T) {
		l := oversized(t, "")
		l.run(10*time.Minute + tick)
		started := l.Decide().NodeDeletions[0]
		l.nodes["big"] = l.Change(l.nodes["big"], Taint(wellknown.ToBeDeletedTaint, fmt.Sprint(l.Now.Unix())), Annotation(wellknown.DeletionAnnotation, wellknown.DeletionWithoutCordon))
		l.Restart(true)
		l.step()
		require.True(t, l.last.NodeDeletions[0].Resumed)
		require.Equal(t, started.Replacement, l.last.NodeDeletions[0].Replacement)
		l.run(time.Hour)
		require.Equal(t, []string{"10m0s add 1 F4", "10m30s remove big"}, l.log)
		l.requireAtRest()
	})
}

func TestAReplacementWhosePodsNeedANewNodeStopsDraining(t *testing.T) {
	l := newClosedLoop(t, "", "D4", "D8")
	for _, name := range []string{"a", "b", "c"} {
		l.node("D4", name, "web", 1, asks(2.1, 4))
	}
	l.run(20*time.Minute + tick)
	deletions := l.Decide().NodeDeletions
	l.Input.Deleting = lo.KeyBy(deletions[1:], func(d plan.NodeDeletion) string { return d.Node })
	l.Pod("intruder", asks(7, 1), On("D8-0"))
	l.drop("a")
	result := l.After(10 * time.Second)
	require.Equal(t, why.ReplacementFailed, result.ReplacementEvents[0].Reason)
	_, pods := l.Decider.Node("b")
	_, stop := l.Decider.Recheck(l.Observe(), l.Now, deletions[1], pods)
	require.Equal(t, why.ReplacementFailedRecently, stop.Code)
}

func TestNoReplacementStartsInQuietHours(t *testing.T) {
	l := oversized(t, "--consolidate-quiet-hours=0 9 * * 1-5 8h")
	require.Equal(t, "Monday 12:00", l.Now.Format("Monday 15:04"))
	l.run(6 * time.Hour)
	require.Equal(t, []string{"5h0m0s add 1 F4", "5h0m30s remove big"}, l.log)
}

func TestTheBudgetBoundsHowManyAreReplacedAtOnce(t *testing.T) {
	l := newClosedLoop(t, "--scale-down-delay-after-add=0s", "F4", "E4")
	for i := range 11 {
		l.node("E4", fmt.Sprint("n", i), "web", 1, asks(3, 1))
	}
	l.bootFails["F4"] = true
	l.run(30 * time.Minute)
	require.Equal(t, []string{"20m30s add 2 F4"}, l.log)
}

func TestEvictedSpotVMsAreNotBoughtAgainForAnHour(t *testing.T) {
	l := newClosedLoop(t, byPrice, "D4")
	spot := groupOfSize(l.Scene, "spot", vmSizes["D4"])
	l.groups["spot"], spot.Spot, spot.Price = spot, true, dollars(0.04)
	for _, name := range []string{"a", "b", "c", "d"} {
		l.node("spot", name, "web", 1, asks(3, 4))
	}
	l.Decide()
	l.drop("a")
	l.drop("b")
	l.Input.Immediate = true
	l.run(75 * time.Minute)
	require.Equal(t, []string{"0s add 2 D4", "1h10m0s add 1 spot", "1h10m30s remove D4-0"}, l.log)
}

func TestOurOwnDeletionsAreNoEvictions(t *testing.T) {
	l := newClosedLoop(t, byPrice, "D4")
	l.groups["D4"].Spot = true
	for _, name := range []string{"a", "b", "c"} {
		l.node("D4", name, "", 0)
	}
	l.run(15 * time.Minute)
	require.Len(t, l.log, 3)
	require.Nil(t, l.last.Group("D4").Unstable)
}

func TestANewNodeIsLeftAloneUntilSomethingChanges(t *testing.T) {
	for name, change := range map[string]func(*closedLoop){
		"its requests fall": func(l *closedLoop) { l.scale("web", 2) },
		"a price changes":   func(l *closedLoop) { l.groups["D16"].Price = dollars(1) },
	} {
		l := oversized(t, "")
		l.groups["F4"].Sized(0, 0)
		l.run(30 * time.Minute)
		l.groups["F4"].Sized(0, 5)
		l.run(3 * time.Hour)
		require.Equal(t, []string{"10m0s add 1 D4", "10m30s remove big"}, l.log, name)
		change(l)
		l.run(2 * time.Minute)
		require.Len(t, l.last.Replacements, 1, name)
	}
}

// wave is a cluster of random workloads, which its levels scale together.
type wave struct {
	*closedLoop
	workloads []costbound.Workload
}

func newWave(t testing.TB, seed uint64, flags ...string) *wave {
	s := New(t, flags...)
	l := &closedLoop{Scene: s, groups: map[string]*Group{}, nodes: map[string]*corev1.Node{}, began: s.Now}
	for _, size := range costbound.Sizes() {
		l.groups[size.Name] = groupOfSize(s, size.Name, size)
	}
	return &wave{l, costbound.RandomWorkloads(rand.New(rand.NewPCG(seed, 0)))}
}

func (w *wave) level(share float64) []costbound.Workload {
	scaled := slices.Clone(w.workloads)
	for i, load := range scaled {
		scaled[i].Replicas = max(int(share*float64(load.Replicas)), 2)
		w.scale(load.Name, scaled[i].Replicas, asks(load.Cores, load.GiB))
	}
	w.schedule()
	return scaled
}

func TestConsolidationStopsUnderSteadyDemand(t *testing.T) {
	for seed := range uint64(6) {
		w := newWave(t, seed, "--consolidate")
		w.level(1)
		w.run(5 * time.Minute)
		w.level(0.5)
		before := w.bill()
		w.run(8 * time.Hour)
		settled := slices.Clone(w.log)
		w.run(4 * time.Hour)
		require.Equal(t, settled, w.log, "seed %d", seed)
		require.Less(t, w.bill(), 0.8*before, "seed %d", seed)
		require.LessOrEqual(t, lo.Max(lo.Map(w.pods, func(pod *livePod, _ int) int { return pod.evicted })), 2, "seed %d: %v", seed, w.log)
		w.requireAtRest()
	}
}

func TestBlockersAreListedByWhatTheyCost(t *testing.T) {
	s := New(t)
	groups := priced(s, "D4", "D16")
	s.Pods("db", 2, asks(5, 1), On(groups["D16"].Node("busy").Name))
	for _, name := range groups["D16"].Nodes(3) {
		s.Pod("web", asks(1, 1), On(name))
	}
	s.Put(NewBudget("web", "web", 0))
	s.Pod("debug", OwnedBy(""), On(groups["D4"].Node("bare").Name))
	groups["D4"].Node("stuck", Label("only", "here"))
	s.Pod("pinned", Selects("only", "here"), Annotated(wellknown.SafeToEvict, "false"), On("stuck"))
	got := lo.Map(s.Decide().Cost.Blockers, func(b plan.Blocker, _ int) string { return fmt.Sprint(b.Name, ": ", len(b.Nodes), " for ", b.PerHour) })
	require.Equal(t, []string{"PodDisruptionBudget default/web: 3 for 2.304", "Pod default/debug-0 that has no controller to recreate it: 1 for 0.192"}, got)
}

func TestANodeIsNotAvoidedWhileUnreadyNodesUseUpTheBudget(t *testing.T) {
	l := newClosedLoop(t, "", "F4", "D16")
	l.node("D16", "old", "web", 3, asks(1, 2))
	l.groups["D16"].Node("broken", NotReady, Annotation(wellknown.ScaleDownDisabled, "true"))
	l.run(30 * time.Minute)
	require.Equal(t, why.ConsolidationBudget, l.last.Replacements[0].WaitsFor.Code)
	l.requireAtRest()
}

func TestPodsWithVolumesWaitUntilTheNewNodeHasHadTimeToPublishItsStorage(t *testing.T) {
	l := newClosedLoop(t, "--local-storage-publish-timeout=40m", "F4", "D16")
	l.groups["F4"].Zones("z1")
	l.groups["D16"].Zones("z1")
	l.Bind(NewClaim("data", "disk", "1Gi"), DiskDriver, Zone, "z1")
	l.node("D16", "big", "web", 3, asks(1, 2), Uses("data"))
	l.run(time.Hour)
	require.Equal(t, []string{"10m0s add 1 F4", "50m30s remove big"}, l.log)
}
