package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// futile is a group whose nodes never take the pod that they are added for.
type futile struct {
	// setUp returns what the pod asks for.
	setUp func(*Scene, *Group) []PodOption
	// boot is how the nodes come, and later what happens to each once it has been seen.
	boot  []NodeOption
	later func(*Scene, *corev1.Node)
	most  int
	cause string
}

func promisesFourGPUs(_ *Scene, g *Group) []PodOption {
	g.Configure(Has(gpu, "4")).Template.Declared = []corev1.ResourceName{gpu}
	return []PodOption{Request(gpu, "2")}
}

func wholeNode(*Scene, *Group) []PodOption { return []PodOption{nodeSized} }

var futiles = map[string]futile{
	"a tag promises more GPUs": {setUp: promisesFourGPUs, boot: []NodeOption{Has(gpu, "1")}, most: 2,
		cause: "it has 1 nvidia.com/gpu, and the tag k8s.io_cluster-autoscaler_node-template_resources_nvidia.com_gpu promises 4"},
	"its nodes also lack a label for a while": {boot: []NodeOption{Has(gpu, "1"), Label("plugin", "")}, most: 2, cause: "it has 1 nvidia.com/gpu",
		setUp: func(s *Scene, g *Group) []PodOption { return promisesFourGPUs(s, g.Configure(Label("plugin", "up"))) }},
	"a controller taints each node": {setUp: wholeNode, most: 2, cause: "it has the taint owner=audit:NoSchedule, which the group does not declare",
		later: func(s *Scene, n *corev1.Node) { s.Change(n, Taint("owner", "audit")) }},
	"a controller takes a label off": {most: 2, cause: "it lacks the label group=a, which the group declares",
		setUp: func(*Scene, *Group) []PodOption { return []PodOption{Selects("group", "a")} },
		later: func(s *Scene, n *corev1.Node) { s.Change(n, Label("group", "")) }},
	"a webhook enlarges a DaemonSet's pods": {most: 2, cause: "its DaemonSet and static pods leave 5 cpu, and the pod asks for 7",
		setUp: func(s *Scene, _ *Group) []PodOption { s.Put(NewDaemonSet("agent")); return []PodOption{nodeSized} },
		later: func(s *Scene, n *corev1.Node) { s.Pod("agent", On(n.Name), OwnedBy("DaemonSet"), CPU("3")) }},
	"an operator puts a pod on each node": {setUp: wholeNode, most: 2, cause: "pods that were created after the node, such as default/sidekick-",
		later: func(s *Scene, n *corev1.Node) { s.Pod("sidekick", On(n.Name), CPU("3"), Created(s.Now)) }},
	"Azure never picks the zone": {boot: []NodeOption{Label(Zone, "z1")}, most: 3, cause: "Azure chose another zone",
		setUp: func(_ *Scene, g *Group) []PodOption {
			g.Zones("z1", "z2", "z3")
			return []PodOption{Selects(Zone, "z3")}
		}},
	"the scheduler does not use the node": {setUp: wholeNode, most: 1, cause: "scheduler default-scheduler has not put the pod there"},
}

// play lets half-minutes pass in which the pod is made anew, nodes boot and the autoscaler restarts.
// It returns the last plan, and the notices of all.
func (f futile) play(s *Scene, g *Group, newPod func(round int) *corev1.Pod, d time.Duration) (last Result, notices string) {
	for round := range int(d / (30 * time.Second)) {
		pod := newPod(round)
		s.Put(pod)
		s.Now = s.Now.Add(10 * time.Second)
		last = s.Grow()
		s.Now = s.Now.Add(20 * time.Second)
		booted := g.Boot(f.boot...)
		if f.later != nil {
			s.Remove(pod)
			s.Decide()
			for _, node := range booted {
				f.later(s, node)
			}
		}
		notices += fmt.Sprint(last.Notices)
		s.Remove(pod)
		s.Restart(true)
	}
	return last, notices
}

func TestBuyingStopsWhenNewNodesDoNotHelp(t *testing.T) {
	owners := map[string]func(round int) PodOption{
		"ReplicaSet": func(int) PodOption { return OwnedBy("ReplicaSet") },
		"no owner":   func(int) PodOption { return OwnedBy("") },
		"a new Job each time": func(round int) PodOption {
			return func(p *corev1.Pod) {
				p.OwnerReferences[0].Kind, p.OwnerReferences[0].Name = "Job", fmt.Sprint("run-", round)
			}
		},
		"a new ReplicaSet each time": func(round int) PodOption {
			return func(p *corev1.Pod) {
				p.Labels["pod-template-hash"], p.OwnerReferences[0].Name = fmt.Sprint(round), fmt.Sprint("web-", round)
			}
		},
	}
	for name, f := range futiles {
		for kind, owner := range owners {
			t.Run(name+"/"+kind, func(t *testing.T) {
				s := New(t)
				g := s.Group("a")
				asks := f.setUp(s, g)
				last, notices := f.play(s, g, func(round int) *corev1.Pod {
					return NewPod("web", fmt.Sprint("web-", round), s.Now, append(asks, owner(round))...)
				}, 10*time.Minute)
				require.Positive(t, g.Target)
				require.LessOrEqual(t, g.Target, f.most)
				require.Contains(t, notices, f.cause)
				require.Equal(t, plan.NotTriggerScaleUp, last.Pods[0].Status)
			})
		}
	}
}

func TestPodsThatAllDifferStillBuyLittle(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	f := futiles["an operator puts a pod on each node"]
	f.play(s, g, func(round int) *corev1.Pod {
		return NewPod("web", fmt.Sprint("web-", round), s.Now, nodeSized, Tolerates(fmt.Sprint("run-", round)))
	}, 10*time.Minute)
	require.Equal(t, 3, g.Target)
}

// backedOff returns a scene in which two nodes with one GPU have failed the pod web-0.
func backedOff(t *testing.T) (s *Scene, g *Group, pod *corev1.Pod, nodes []*corev1.Node) {
	s = New(t)
	g = s.Group("a")
	pod = s.Pod("web", promisesFourGPUs(s, g)...)
	for range 2 {
		require.Equal(t, Added{"a": 1}, s.Grow().Added())
		s.Now = s.Now.Add(time.Minute)
		nodes = append(nodes, g.Boot(Has(gpu, "1"))...)
	}
	result := s.Grow()
	require.Empty(t, result.Added())
	require.Equal(t, why.NodesUnused, codeOf(result.Pod("web-0")))
	return s, g, pod, nodes
}

func TestAWorkloadsBackoffDoublesAndEndsWithOneNode(t *testing.T) {
	s, g, _, nodes := backedOff(t)
	s.Pods("web", 5, Request(gpu, "2"))
	for _, minutes := range []time.Duration{30, 60, 120, 240, 480, 480} {
		for _, node := range nodes {
			g.Drop(node)
		}
		s.Restart(true)
		require.Empty(t, s.After((minutes-1)*time.Minute).Added())
		s.Now = s.Now.Add(time.Minute)
		require.Equal(t, Added{"a": 1}, s.Grow().Added())
		require.Equal(t, why.OneNodeAtATime, codeOf(s.After(time.Minute).Pod("web-5")))
		nodes = g.Boot(Has(gpu, "1"))
		require.Empty(t, s.Decide().Added())
	}

	s.After(480 * time.Minute)
	s.Grow()
	good := g.Boot()[0]
	s.Put(NewPod("web", "web-0", s.Now, Request(gpu, "2"), On(good.Name)))
	require.Equal(t, Added{"a": 2}, s.After(time.Minute).Added(), "a node that works ends the caution")
}

func TestWhatEndsAWorkloadsBackoffEarly(t *testing.T) {
	for name, change := range map[string]func(*Scene, *Group, *corev1.Pod, []*corev1.Node){
		"the group is reconfigured": func(_ *Scene, g *Group, _ *corev1.Pod, _ []*corev1.Node) { g.Configure(Has(gpu, "8")) },
		"a DaemonSet changes":       func(s *Scene, _ *Group, _ *corev1.Pod, _ []*corev1.Node) { s.Put(NewDaemonSet("device-plugin")) },
		"the pod is edited": func(s *Scene, _ *Group, pod *corev1.Pod, _ []*corev1.Node) {
			s.Remove(pod)
			s.Pods("web", 3, Request(gpu, "1"))
		},
		"the nodes get their GPUs": func(s *Scene, _ *Group, pod *corev1.Pod, nodes []*corev1.Node) {
			On(s.Change(nodes[0], Has(gpu, "4")).Name)(pod)
			s.Put(pod)
			s.Pods("web", 2, Request(gpu, "2"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, g, pod, nodes := backedOff(t)
			require.Empty(t, s.After(2*time.Minute).Added())
			change(s, g, pod, nodes)
			s.Decide()
			require.Equal(t, Added{"a": 1}, s.After(time.Second).Added())
		})
	}
}

func TestWhatUnusedNodesShowedIsLearnedForAllWorkloads(t *testing.T) {
	s, g, _, nodes := backedOff(t)
	g.Drop(nodes[0])
	g.Drop(nodes[1])
	s.Restart(true)
	s.Pod("large", Request(gpu, "3"))
	s.Pods("small", 3, Request(gpu, "1"))
	result := s.After(time.Second)
	require.Equal(t, Added{"a": 3}, result.Added())
	require.Equal(t, plan.NotTriggerScaleUp, result.Pod("large-0").Status)
}

func TestABackedOffWorkloadGoesToAnotherGroup(t *testing.T) {
	s, _, _, _ := backedOff(t)
	s.Group("b", Has(gpu, "2"))
	s.Pods("web", 2, Request(gpu, "2"))
	require.Equal(t, Added{"b": 3}, s.After(time.Second).Added())
}

func TestNodesThatASchedulerLeavesEmpty(t *testing.T) {
	s := New(t)
	a := s.Group("a")
	pods := s.Pods("web", 3, nodeSized)
	s.Grow()
	s.Now = s.Now.Add(time.Minute)
	a.Boot()
	s.Decide()
	b := s.Group("b")
	s.After(time.Minute)
	s.Pod("web", nodeSized)
	require.Empty(t, s.After(time.Minute).Added(), "more pods get no more nodes")

	s.Now = s.Now.Add(3 * time.Minute)
	result := s.Grow()
	require.Len(t, result.UnneededNodes, 3)
	require.Equal(t, Added{"b": 1}, result.Added(), "the scheduler may refuse these too")
	require.Empty(t, s.After(time.Minute).Added())
	On(b.Boot()[0].Name)(pods[0])
	s.Put(pods[0])
	require.Equal(t, Added{"b": 3}, s.After(time.Second).Added())
}

func TestNodesThatServeOtherPodsOrServedOnceCountAgainstNobody(t *testing.T) {
	for name, use := range map[string]func(*Scene, *corev1.Node){
		"an older pod gets there first": func(s *Scene, n *corev1.Node) { s.Pod("urgent", nodeSized, On(n.Name)) },
		"the node is drained later": func(s *Scene, n *corev1.Node) {
			s.Put(NewPod("web", "web-0", s.Now, nodeSized, On(n.Name)))
			s.Decide()
			s.After(time.Minute)
			s.Change(n, Taint("maintenance", "true"))
			s.Put(NewPod("web", "web-0", s.Now, nodeSized))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(t)
			g := s.Group("a")
			s.Pod("web", nodeSized)
			for range 6 {
				s.Now = s.Now.Add(2 * time.Minute)
				result := s.Grow()
				require.Equal(t, Added{"a": 1}, result.Added())
				require.Empty(t, result.Notices)
				use(s, g.Boot()[0])
			}
		})
	}
}

func TestZoneAttemptsOfAnEarlierReleaseStillCount(t *testing.T) {
	s := New(t)
	s.Group("a").Zones("z1", "z2", "z3")
	s.Pod("web", Selects(Zone, "z3"), func(p *corev1.Pod) { p.UID = types.UID("1234") })
	stored := fmt.Sprintf(`{"version":1,"scaleUp":{"zoneAttempts":{"a 1234":{"count":3,"last":%q}}}}`, s.Now.Format(time.RFC3339))
	memory, err := checkpoint.Decode([]byte(stored), time.Minute)
	require.NoError(t, err)
	s.Observe()
	s.Decider.Remember(func(m *checkpoint.Checkpoint) { *m = *memory })
	require.Equal(t, why.ZoneAttemptsSpent, codeOf(s.After(time.Minute).Pod("web-0")))
	require.Empty(t, s.After(28*time.Minute).Added())
	require.Equal(t, Added{"a": 1}, s.After(time.Minute).Added())
}

func TestMachinesInTheWrongZoneCountBeforeTheyAreNodes(t *testing.T) {
	for name, needsZ3 := range map[string]PodOption{"a selector": Selects(Zone, "z3"), "anti-affinity": Avoids("db", Zone)} {
		t.Run(name, func(t *testing.T) {
			s := New(t)
			g := s.Group("a").Zones("z1", "z3", "z4")
			s.Pod("db", On(g.Node("n1").Name))
			s.Pod("web", needsZ3)
			for range 10 {
				s.Now = s.Now.Add(time.Second)
				s.Grow()
				g.Instances[len(g.Instances)-1].Zone = "z1"
			}
			require.Equal(t, 1+3, g.Target)
		})
	}
}

func TestAPodThatIsPushedOffEachNewNodeHasNotBeenHelped(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	s.Put(NewDaemonSet("agent"))
	pod := s.Pod("web", nodeSized)
	for range 6 {
		s.Grow()
		s.Now = s.Now.Add(5 * time.Second)
		for _, node := range g.Boot() {
			s.Put(NewPod("web", pod.Name, s.Now, nodeSized, On(node.Name)))
			s.After(time.Second)
			s.Pod("agent", On(node.Name), OwnedBy("DaemonSet"), CPU("3"))
			s.Put(pod)
		}
	}
	require.Equal(t, 2, g.Target)
}

func TestATrialNodeCountsEvenIfItsWriteWasGivenUp(t *testing.T) {
	s := New(t)
	g := s.Group("a")
	s.Pod("web", promisesFourGPUs(s, g)...)
	s.Grow()
	s.Now = s.Now.Add(time.Minute)
	g.Boot(Has(gpu, "1"))
	require.Equal(t, Added{"a": 1}, s.GrowWith(&cloud.Error{Class: cloud.Conflict}).Added())
	g.Create(1)
	g.Boot(Has(gpu, "1"))
	require.Empty(t, s.After(time.Minute).Added())
}

func TestANodeInTheWrongZoneCountsAlthoughAnotherWorkloadIsExpectedOnIt(t *testing.T) {
	s := New(t)
	g := s.Group("a").Zones("z1", "z2", "z3")
	s.Pod("db", On(g.Node("n1", Cordoned).Name))
	s.Pod("web", Avoids("db", Zone))
	for range 10 {
		s.Grow()
		s.Now = s.Now.Add(10 * time.Second)
		for _, node := range g.Boot(Label(Zone, "z1")) {
			s.Pod("other", Selects(Host, node.Name))
		}
	}
	require.Equal(t, 1+3, g.Target)
}
