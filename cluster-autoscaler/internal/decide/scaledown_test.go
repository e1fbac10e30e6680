package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

var (
	evictable = Annotated(wellknown.SafeToEvict, "true")
	pinned    = Annotated(wellknown.SafeToEvict, "false")
	emptyDir  = Mounts(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
)

// twoNodes has an empty node n1, and a node n2 that stays and has 3 CPUs free.
func twoNodes(s *Scene, options ...NodeOption) (*Group, *corev1.Node) {
	g := s.Group("a")
	g.Node("n2")
	s.Pod("busy", On("n2"), CPU("5"))
	return g, g.Node("n1", options...)
}

func TestWhatKeepsANode(t *testing.T) {
	const goes = why.UnneededTimer
	pod := func(options ...PodOption) func(*Scene) {
		return func(s *Scene) { twoNodes(s); s.Pod("web", append(options, On("n1"))...) }
	}
	budget := func(allowed int32, options ...PodOption) func(*Scene) {
		return func(s *Scene) { pod(options...)(s); s.Put(NewBudget("pdb", "web", allowed)) }
	}
	node := func(options ...NodeOption) func(*Scene) { return func(s *Scene) { twoNodes(s, options...) } }
	daemon := func(options ...PodOption) func(*Scene) {
		return func(s *Scene) { pod(append(options, OwnedBy("DaemonSet"))...)(s); s.Put(NewDaemonSet("web")) }
	}
	gpus := func(used string) func(*Scene) {
		return func(s *Scene) {
			twoNodes(s, Has(gpu, "2"))
			s.Put(NewDaemonSet("web"))
			s.Pod("web", On("n1"), OwnedBy("DaemonSet"), CPU("8"), Request(gpu, used))
		}
	}
	young := Created(time.Date(2026, 6, 1, 11, 30, 0, 0, time.UTC))
	for _, c := range []struct {
		name, flag string
		build      func(*Scene)
		want       string
		empty      bool
	}{
		{name: "nothing", build: node(), want: goes, empty: true},
		{name: "a movable pod", build: pod(), want: goes},
		{name: "switched off", flag: "--scale-down-enabled=false", build: node(), want: why.ScaleDownOff},
		{name: "its annotation", build: node(Annotation(wellknown.ScaleDownDisabled, "true")), want: why.ScaleDownDisabled},
		{name: "the minimum", build: func(s *Scene) { g, _ := twoNodes(s); g.Min = 2 }, want: why.MinSize},
		{name: "a booting machine is no part of the minimum", build: func(s *Scene) { g, _ := twoNodes(s); g.Sized(2, 5).Create(1) }, want: why.MinSize},
		{name: "the cluster's cores", flag: "--cores-total=9:100", build: node(), want: "MinCoresTotal"},
		{name: "the cluster's memory", flag: "--memory-total=33:100", build: node(), want: "MinMemoryTotal"},
		{name: "the cluster's GPUs", flag: "--gpu-total=nvidia:1:9", build: node(Has(gpu, "1"), Label(wellknown.GPULabel, "nvidia")), want: "MinGPUsTotal"},
		{name: "unready", build: node(NotReady), want: why.UnreadyTimer, empty: true},
		{name: "unready, and such are kept", flag: "--scale-down-unready-enabled=false", build: node(NotReady), want: why.UnreadyScaleDownOff},
		{name: "starting", build: func(s *Scene) { twoNodes(s, Born(s.Now), NotReady) }, want: why.Starting},
		{name: "no group", build: func(s *Scene) { g, _ := twoNodes(s); g.Instances, g.Target = g.Instances[:1], 1 }, want: why.NotManaged},

		{name: "at the threshold", build: daemon(CPU("4")), want: goes, empty: true},
		{name: "above it by CPU", build: daemon(CPU("4001m")), want: why.UtilizationTooHigh},
		{name: "above it by memory", build: pod(Request("memory", "17Gi")), want: why.UtilizationTooHigh},
		{name: "DaemonSets ignored", flag: "--ignore-daemonsets-utilization", build: daemon(CPU("7")), want: goes, empty: true},
		{name: "mirror pods ignored", flag: "--ignore-mirror-pods-utilization", build: pod(CPU("7"), Annotated(corev1.MirrorPodAnnotationKey, "")), want: goes, empty: true},
		{name: "the group's own threshold", want: why.UtilizationTooHigh, build: func(s *Scene) {
			g, _ := twoNodes(s)
			g.Overrides.UtilizationThreshold = new(0.0)
			s.Pod("web", On("n1"))
		}},
		{name: "only GPUs count", build: gpus("1"), want: goes, empty: true},
		{name: "GPUs in use", build: gpus("2"), want: why.UtilizationTooHigh},

		{name: "no room elsewhere", build: pod(CPU("3500m")), want: why.NoPlaceForPod},
		{name: "a constraint elsewhere", build: pod(Avoids("busy", Host)), want: why.NoPlaceForPod},
		{name: "upcoming nodes are no place", want: why.NoPlaceForPod, build: func(s *Scene) {
			g, _ := twoNodes(s)
			g.Create(1)
			s.Pod("web", On("n1"), CPU("3500m"))
			s.Pod("pending", CPU("8"), Selects("group", "none"))
		}},
		{name: "a pending pod takes the room first", want: why.NoPlaceForPod, build: func(s *Scene) {
			pod(CPU("2"))(s)
			s.Pod("pending", CPU("2"), Selects(Host, "n2"))
		}},
		{name: "a pending pod needs the node", build: func(s *Scene) { twoNodes(s); s.Pod("pending", CPU("3500m")) }, want: why.PodArriving},
		{name: "so does one that the scheduler has yet to see", want: why.PodArriving, build: func(s *Scene) {
			twoNodes(s)
			s.Pod("pending", CPU("3500m"), Created(s.Now), func(p *corev1.Pod) { p.Status.Conditions = nil })
		}},
		{name: "and an old one whose binding failed", want: why.PodArriving, build: func(s *Scene) {
			twoNodes(s)
			s.Pod("pending", CPU("3500m"), func(p *corev1.Pod) { p.Status.Conditions[0].Reason = corev1.PodReasonSchedulerError })
		}},
		{name: "expendable pods elsewhere make no way for it", want: why.NoPlaceForPod, build: func(s *Scene) {
			pod(NeverPreempts)(s)
			s.Pod("filler", On("n2"), CPU("3"), Priority(-100))
		}},

		{name: "safe-to-evict false", build: pod(pinned), want: why.BlockedByPod},
		{name: "false, on an old system pod", build: pod(pinned, In("kube-system")), want: why.BlockedByPod},
		{name: "false, on an expendable pod", build: pod(pinned, Priority(-100)), want: why.BlockedByPod},
		{name: "false, on a DaemonSet's pod", build: daemon(pinned), want: goes, empty: true},
		{name: "False is not false", build: pod(Annotated(wellknown.SafeToEvict, "False")), want: goes},
		{name: "an expendable pod", build: pod(Priority(-100), OwnedBy(""), CPU("8")), want: goes, empty: true},
		{name: "no controller", build: pod(OwnedBy("")), want: why.BlockedByPod},
		{name: "no controller, but safe", build: pod(OwnedBy(""), evictable), want: goes},
		{name: "a Job", build: pod(OwnedBy("Job")), want: goes},
		{name: "a StatefulSet", build: pod(OwnedBy("StatefulSet")), want: goes},
		{name: "a custom controller", build: pod(OwnedBy("Rollout")), want: why.BlockedByPod},
		{name: "custom controllers allowed", flag: "--skip-nodes-with-custom-controller-pods=false", build: pod(OwnedBy("Rollout")), want: goes},
		{name: "a controller that is gone", want: why.BlockedByPod, build: func(s *Scene) {
			pod(evictable)(s)
			s.Queue.Remove(&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}})
		}},
		{name: "too few replicas", flag: "--min-replica-count=3", build: pod(evictable), want: why.BlockedByPod},
		{name: "a young system pod", build: pod(In("kube-system"), young), want: why.BlockedByPod},
		{name: "an old system pod", build: pod(In("kube-system")), want: goes},
		{name: "system pods allowed", flag: "--skip-nodes-with-system-pods=false", build: pod(In("kube-system"), young), want: goes},
		{name: "an emptyDir", build: pod(emptyDir), want: why.BlockedByPod},
		{name: "a hostPath", build: pod(Mounts(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}})), want: why.BlockedByPod},
		{name: "an emptyDir in memory", build: pod(Mounts(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: "Memory"}})), want: goes},
		{name: "all volumes listed", build: pod(emptyDir, emptyDir, Annotated(wellknown.SafeToEvictVolumes, "v0,v1")), want: goes},
		{name: "a space in the list", build: pod(emptyDir, emptyDir, Annotated(wellknown.SafeToEvictVolumes, "v0, v1")), want: why.BlockedByPod},
		{name: "local storage allowed", flag: "--skip-nodes-with-local-storage=false", build: pod(emptyDir), want: goes},
		{name: "resource claims", want: why.BlockedByPod,
			build: pod(evictable, func(p *corev1.Pod) { p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} })},
		{name: "a terminating pod needs no place", build: func(s *Scene) { pod(CPU("4"), Terminating(s.Now))(s) }, want: goes},
		{name: "unless it is a StatefulSet's", build: func(s *Scene) { pod(CPU("4"), OwnedBy("StatefulSet"), Terminating(s.Now))(s) }, want: why.NoPlaceForPod},
		{name: "a pod stuck terminating", build: func(s *Scene) { pod(CPU("8"), pinned, Terminating(s.Now.Add(-time.Minute)))(s) }, want: goes, empty: true},

		{name: "a budget with a disruption", build: budget(1), want: goes},
		{name: "a budget with none", build: budget(0), want: why.BlockedByDisruptionBudget},
		{name: "a budget outranks safe-to-evict", build: budget(0, evictable), want: why.BlockedByDisruptionBudget},
		{name: "and a low priority", build: budget(0, Priority(-100)), want: why.BlockedByDisruptionBudget},
		{name: "two budgets", build: func(s *Scene) { budget(1)(s); s.Put(NewBudget("second", "web", 1)) }, want: why.BlockedByDisruptionBudget},
		{name: "more pods than disruptions", build: func(s *Scene) { budget(1)(s); s.Pod("web", On("n1")) }, want: goes},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := New(t, c.flag)
			c.build(s)
			node := s.Decide().Node("n1")
			require.Equal(t, c.want, node.Reason.Code, node.Reason)
			require.Equal(t, c.empty, node.Empty)
			require.True(t, node.Reason.Fix != "" || !node.Reason.Until.IsZero(), "a reason says what to change, or when it ends")
		})
	}
}

func TestNodesGoTogetherOnlyIfTheyAllCan(t *testing.T) {
	for name, c := range map[string]struct {
		build func(*Scene, *Group)
		want  int
	}{
		"room":      {func(*Scene, *Group) {}, 3},
		"a budget":  {func(s *Scene, _ *Group) { s.Put(NewBudget("pdb", "web", 2)) }, 2},
		"a minimum": {func(_ *Scene, g *Group) { g.Min = 5 }, 1},
		"a drain under way": {func(s *Scene, g *Group) {
			g.Node("leaving", Taint(wellknown.ToBeDeletedTaint, "1"))
			s.Pods("old", 2, On("leaving"), CPU("4"))
		}, 2},
	} {
		s := New(t)
		g := s.Group("a")
		for _, node := range g.Nodes(6) {
			s.Pod("web", On(node), CPU("3"))
		}
		c.build(s, g)
		require.Len(t, s.Decide().UnneededNodes, c.want, name)
	}
}

func TestTimers(t *testing.T) {
	s := New(t)
	g, _ := twoNodes(s)
	g.Node("unready", NotReady)
	first := s.Decide()
	require.Equal(t, []string{"n1", "unready"}, first.AddSoftTaint)
	require.Empty(t, s.After(9*time.Minute).Removed())

	// One decision in which the node is needed starts its timer again.
	visitor := s.Pod("web", On("n1"), pinned)
	s.Decide()
	s.Remove(visitor)
	s.Decide()
	require.Empty(t, s.After(9*time.Minute).Removed())
	require.Equal(t, []string{"n1"}, s.After(time.Minute).Removed())
	require.Equal(t, []string{"unready", "n1"}, s.After(time.Minute).Removed())

	g.Overrides.UnneededTime = new(time.Hour)
	require.Equal(t, []string{"unready"}, s.Decide().Removed())
}

func TestAPassingPodDoesNotRestartATimer(t *testing.T) {
	s := New(t)
	twoNodes(s)
	s.Decide()
	s.Pod("web")
	require.Equal(t, []string{"n1"}, s.After(10*time.Minute).Removed())
}

func TestDelays(t *testing.T) {
	for name, c := range map[string]struct {
		event func(*checkpoint.ScaleDown, time.Time)
		delay time.Duration
	}{
		"add":    {func(m *checkpoint.ScaleDown, now time.Time) { m.RecordScaleUp("b", now) }, 10 * time.Minute},
		"delete": {func(m *checkpoint.ScaleDown, now time.Time) { m.RecordDeletionStarted("b", now) }, time.Minute},
		"failure": {func(m *checkpoint.ScaleDown, now time.Time) {
			m.RecordDeletionFailed("", "b", false, now)
		}, 3 * time.Minute},
	} {
		s := New(t, "--scale-down-unneeded-time=0s", "--scale-down-delay-after-delete=1m")
		twoNodes(s)
		s.Observe()
		s.Decider.Remember(func(m *checkpoint.Checkpoint) { c.event(&m.ScaleDown, s.Now) })
		require.Equal(t, why.Cooldown, s.After(c.delay-time.Second).Node("n1").Reason.Code, name)
		require.Equal(t, []string{"n1"}, s.After(time.Second).Removed(), name)
	}
}

func TestANodeWhoseRemovalFailedIsLeftAloneForAWhile(t *testing.T) {
	s := New(t, "--scale-down-unneeded-time=0s")
	twoNodes(s)
	removal := s.Decide().NodeDeletions[0]
	s.Decider.Remember(func(m *checkpoint.Checkpoint) {
		m.ScaleDown.RecordDeletionFailed(removal.Node, removal.Group, false, s.Now)
	})
	require.Equal(t, why.RemovalFailedRecently, s.After(4*time.Minute).Node("n1").Reason.Code)
	require.Equal(t, []string{"n1"}, s.After(time.Minute).Removed())
}

func TestParallelism(t *testing.T) {
	s := New(t, "--scale-down-unneeded-time=0s", "--max-scale-down-parallelism=4", "--max-drain-parallelism=2")
	g, _ := twoNodes(s)
	for _, node := range g.Nodes(3) {
		s.Pod("web", On(node))
	}
	result := s.Decide()
	require.Equal(t, []string{"n1", "a-2", "a-3"}, result.Removed())

	s.Input.Deleting = map[string]plan.NodeDeletion{}
	for _, removal := range result.NodeDeletions {
		s.Input.Deleting[removal.Node] = removal
	}
	g.Nodes(3)
	result = s.Decide()
	require.Equal(t, []string{"a-5"}, result.Removed())
	require.Equal(t, why.Parallelism, result.Node("a-4").Reason.Code)
}

func TestAPodThatMustCompleteHoldsTheRemovalButNotTheTimer(t *testing.T) {
	s := New(t)
	twoNodes(s)
	job := s.Pod("job", On("n1"), CPU("4"), OwnedBy(""), Annotated(wellknown.SafeToEvict, "on-completion"))
	s.Decide()
	require.Equal(t, why.PodToComplete, s.After(time.Hour).Node("n1").Reason.Code)
	s.Remove(job)
	require.Equal(t, []string{"n1"}, s.Decide().Removed())
}

func TestSoftTaints(t *testing.T) {
	build := func(flags ...string) *Scene {
		s := New(t, flags...)
		g := s.Group("a")
		marked := Taint(wellknown.DeletionCandidateTaint, fmt.Sprint(s.Now.Add(-11*time.Minute).Unix()))
		busyNode(s, g, "needed", marked)
		g.Node("marked", marked)
		g.Nodes(3)
		return s
	}
	limited := build("--max-bulk-soft-taint-count=2").Decide()
	require.Equal(t, [][]string{{"needed"}, {"a-2"}, nil}, [][]string{limited.RemoveSoftTaint, limited.AddSoftTaint, limited.Removed()})
	off := build("--max-bulk-soft-taint-count=0").Decide()
	require.Equal(t, [][]string{{"marked", "needed"}, nil}, [][]string{off.RemoveSoftTaint, off.AddSoftTaint})
	require.Equal(t, []string{"marked"}, build("--node-deletion-candidate-ttl=1h").Decide().Removed())
	require.Empty(t, build("--node-deletion-candidate-ttl=5m").Decide().Removed())
}

func TestARequestedRemovalSkipsOnlyTheThresholdAndTheTimer(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	g.Node("spare", Annotation(wellknown.ScaleDownDisabled, "true"))
	s.Input.Requested = map[string]bool{cloud.Key(g.Node("n1").Spec.ProviderID): true}
	s.Pod("web", On("n1"), CPU("8"))
	require.Equal(t, []string{"n1"}, s.Decide().Removed())
	s.Put(NewBudget("pdb", "web", 0))
	require.Contains(t, s.Decide().Node("n1").Reason.Message, "PodDisruptionBudget pdb")
}

func TestRecheckKnowsHowThePlanHasPackedThePods(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	// The plan tries b first, which stays in any case. Tried on a first, the large pod takes the only room for the picky one.
	s.Pod("apart", CPU("4"), On(g.Node("a", Label("disk", "yes"), Label("only", "a")).Name), Selects("only", "a"))
	s.Pod("db", CPU("5"), On(g.Node("b").Name))
	s.Pod("large", CPU("2"), On(g.Node("old", Label("disk", "yes")).Name))
	s.Pod("picky", CPU("1"), On("old"), Selects("disk", "yes"), Avoids("large", Host))
	s.Decide()
	deletions := s.After(10 * time.Minute).NodeDeletions
	require.Len(t, deletions, 1)
	s.Input.Deleting = map[string]plan.NodeDeletion{"old": deletions[0]}
	_, pods := s.Decider.Node("old")
	evict, stop := s.Decider.Recheck(s.Observe(), s.Now, deletions[0], pods)
	require.Nil(t, stop)
	require.Len(t, evict, 2)
}

func TestRecheck(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*Scene, *Group, *corev1.Node)
		drained bool
		want    string
	}{
		"nothing has changed":    {change: func(*Scene, *Group, *corev1.Node) {}},
		"the room has gone":      {change: func(s *Scene, _ *Group, _ *corev1.Node) { s.Pod("new", On("n2"), CPU("2")) }, want: why.NoPlaceForPod},
		"a pending pod wants it": {change: func(s *Scene, _ *Group, _ *corev1.Node) { s.Pod("new", CPU("2")) }, want: why.NoPlaceForPod},
		"the budget has run out": {change: func(s *Scene, _ *Group, _ *corev1.Node) { s.Put(NewBudget("pdb", "web", 0)) }, want: why.BlockedByDisruptionBudget},
		"the minimum has risen":  {change: func(_ *Scene, g *Group, _ *corev1.Node) { g.Min = 2 }, want: why.MinSize},
		"the ID is reused":       {change: func(_ *Scene, g *Group, _ *corev1.Node) { g.Instances[1].VMID = "new" }, want: why.NotManaged},
		"the pod is still there": {change: func(*Scene, *Group, *corev1.Node) {}, drained: true, want: why.BlockedByPod},
		"the pod is there when a delete is sent again": {drained: true, want: why.BlockedByPod,
			change: func(_ *Scene, g *Group, _ *corev1.Node) { g.Instances[1].State = cloud.Deleting }},
		"someone deletes the Node": {want: why.BeingRemoved,
			change: func(s *Scene, _ *Group, n *corev1.Node) {
				s.Change(n, func(n *corev1.Node) { n.DeletionTimestamp = &n.CreationTimestamp })
			}},
		"someone objects": {want: why.ScaleDownDisabled,
			change: func(s *Scene, _ *Group, n *corev1.Node) { s.Change(n, Annotation(wellknown.ScaleDownDisabled, "true")) }},
		"a local volume has come": {want: "LocalPersistentVolume",
			change: func(s *Scene, _ *Group, _ *corev1.Node) {
				s.Bind(NewClaim("data", "lvm", "1Gi"), "topolvm.io", TopoLVMNode, "n1")
			}},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(t, "--scale-down-unneeded-time=0s")
			g, node := twoNodes(s)
			pods := []*cluster.Pod{s.Queue.Pod(s.Pod("web", On("n1"), CPU("2")))}
			removal := s.Decide().NodeDeletions[0]
			s.Input.Deleting = map[string]plan.NodeDeletion{"n1": removal}
			c.change(s, g, node)
			evict, stop := s.Decider.Recheck(s.Observe(), s.Now, removal, pods)
			if c.drained {
				stop = s.Decider.RecheckDrained(s.Observe(), s.Now, []plan.Drained{{NodeDeletion: removal, Pods: pods}})["n1"]
			}
			if c.want == "" {
				require.Nil(t, stop)
				require.Equal(t, pods, evict)
			} else {
				require.Equal(t, c.want, stop.Code)
			}
		})
	}
}
