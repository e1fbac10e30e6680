package decide_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	. "tideline.internal/cluster-autoscaler/test/scene"
)

// closedLoop carries the plans of a scene out. Its scheduler gives a pod the emptiest node, away from its replicas.
type closedLoop struct {
	*Scene
	groups map[string]*Group
	nodes  map[string]*corev1.Node
	// pods are in order of creation.
	pods []*livePod
	last Result
	// bootFails holds the node groups whose VMs never register.
	bootFails map[string]bool

	began time.Time
	// log has each scale-up and removal, with the time since the start.
	log       []string
	evictions int
}

type livePod struct {
	*corev1.Pod
	app     string
	options []PodOption
	// evicted counts how often it and its predecessors have been.
	evicted int
}

const tick = 30 * time.Second

func newClosedLoop(t testing.TB, flags string, sizes ...string) *closedLoop {
	s := New(t, append([]string{"--consolidate"}, lo.Compact([]string{flags})...)...)
	return &closedLoop{Scene: s, groups: priced(s, sizes...), nodes: map[string]*corev1.Node{}, bootFails: map[string]bool{}, began: s.Now}
}

// node adds a node with pods of the app.
func (l *closedLoop) node(group, name, app string, pods int, options ...PodOption) {
	l.nodes[name] = l.groups[group].Node(name, Label("owner", group))
	for range pods {
		l.pods = append(l.pods, &livePod{Pod: l.Pod(app, append(slices.Clip(options), On(name))...), app: app, options: options})
	}
}

func (l *closedLoop) create(app string, evicted int, options ...PodOption) {
	l.pods = append(l.pods, &livePod{Pod: l.Pod(app, append(slices.Clip(options), Created(l.Now))...), app: app, options: options, evicted: evicted})
}

func (l *closedLoop) remove(pod *livePod) {
	l.Remove(pod.Pod)
	l.pods = lo.Without(l.pods, pod)
}

// drop takes the node away, and lets the controllers make its pods anew, the largest first.
func (l *closedLoop) drop(name string) {
	node := l.nodes[name]
	delete(l.nodes, name)
	l.groups[node.Labels["owner"]].Drop(node)
	pods := lo.Filter(l.pods, func(pod *livePod, _ int) bool { return pod.Spec.NodeName == name })
	slices.SortStableFunc(pods, func(a, b *livePod) int { return slices.Compare(requestsOf(b), requestsOf(a)) })
	for _, pod := range pods {
		l.remove(pod)
		l.create(pod.app, pod.evicted+1, pod.options...)
		l.evictions++
	}
}

func requestsOf(pod *livePod) []float64 {
	requests := pod.Spec.Containers[0].Resources.Requests
	return []float64{requests.Cpu().AsApproximateFloat64(), requests.Memory().AsApproximateFloat64()}
}

func (l *closedLoop) schedule() {
	names := slices.Sorted(maps.Keys(l.nodes))
	for _, pod := range l.pods {
		if pod.Spec.NodeName != "" {
			continue
		}
		best, bestScore := "", math.Inf(-1)
		for _, name := range names {
			node, used, replicas := l.nodes[name], requestsOf(pod), 0.0
			for _, other := range l.pods {
				if other.Spec.NodeName == name {
					used[0], used[1], replicas = used[0]+requestsOf(other)[0], used[1]+requestsOf(other)[1], replicas+lo.Ternary(other.app == pod.app, 1.0, 0)
				}
			}
			cpu, memory := used[0]/node.Status.Allocatable.Cpu().AsApproximateFloat64(), used[1]/node.Status.Allocatable.Memory().AsApproximateFloat64()
			score := 2/(1+replicas) - (cpu+memory)/2 - lo.Ternary(cluster.FindTaint(node, wellknown.DeletionCandidateTaint) != nil, 3.0, 0)
			if max(cpu, memory) <= 1+1e-9 && cluster.FindTaint(node, wellknown.ToBeDeletedTaint) == nil && score > bestScore {
				best, bestScore = name, score
			}
		}
		if best != "" {
			pod.Pod = pod.DeepCopy()
			On(best)(pod.Pod)
			l.Put(pod.Pod)
		}
	}
}

func (l *closedLoop) note(format string, args ...any) {
	l.log = append(l.log, fmt.Sprint(l.Now.Sub(l.began), " ")+fmt.Sprintf(format, args...))
}

func softTaint(n *corev1.Node) {
	n.Spec.Taints = []corev1.Taint{{Key: wellknown.DeletionCandidateTaint, Effect: corev1.TaintEffectPreferNoSchedule}}
}

// step decides and acts, and lets a tick pass. VMs boot in the same time.
func (l *closedLoop) step() {
	l.Helper()
	l.last = l.Grow()
	for _, increase := range l.last.ScaleUp {
		l.note("add %d %s", increase.To-increase.From, increase.Group)
	}
	for _, name := range l.last.AddSoftTaint {
		l.nodes[name] = l.Change(l.nodes[name], softTaint)
	}
	for _, name := range l.last.RemoveSoftTaint {
		l.nodes[name] = l.Change(l.nodes[name], Untainted)
	}
	for _, deletion := range l.last.InstanceDeletions {
		l.note("delete a VM of %s", deletion.Group)
		l.groups[deletion.Group].Drop(&corev1.Node{Spec: corev1.NodeSpec{ProviderID: deletion.Instance.ProviderID}})
	}
	for _, deletion := range l.last.NodeDeletions {
		l.nodes[deletion.Node] = l.Change(l.nodes[deletion.Node], Taint(wellknown.ToBeDeletedTaint, ""))
	}
	for _, deletion := range l.last.NodeDeletions {
		l.drain(deletion)
	}
	l.Now = l.Now.Add(tick)
	for id, g := range l.groups {
		if !l.bootFails[id] {
			for _, node := range g.Boot(Label("owner", id)) {
				l.nodes[node.Name] = node
			}
		}
	}
	l.schedule()
}

func (l *closedLoop) drain(deletion plan.NodeDeletion) {
	input := l.Observe()
	_, pods := l.Decider.Node(deletion.Node)
	if _, stop := l.Decider.Recheck(input, l.Now, deletion, pods); stop != nil {
		l.note("keep %s: %s", deletion.Node, stop.Code)
		l.nodes[deletion.Node] = l.Change(l.nodes[deletion.Node], Untainted)
		return
	}
	l.note("remove %s", deletion.Node)
	l.drop(deletion.Node)
	l.schedule()
}

func (l *closedLoop) run(d time.Duration) {
	l.Helper()
	for end := l.Now.Add(d); l.Now.Before(end); {
		l.step()
		// As the loop does, it decides on an unchanged cluster only when the plan runs out.
		if !l.last.HasActions() && !slices.ContainsFunc(l.last.Groups, func(g plan.NodeGroupStatus) bool { return g.Upcoming > 0 }) && len(l.last.Pods) == 0 {
			for l.Now.Before(end) && (l.last.ValidUntil.IsZero() || l.Now.Before(l.last.ValidUntil)) {
				l.Now = l.Now.Add(tick)
			}
		}
	}
}

// requireAtRest demands that every pod runs, and that no node is left with a taint of ours.
func (l *closedLoop) requireAtRest() {
	l.Helper()
	require.Empty(l, lo.Filter(l.pods, func(pod *livePod, _ int) bool { return pod.Spec.NodeName == "" }))
	require.Empty(l, lo.FlatMap(lo.Values(l.nodes), func(node *corev1.Node, _ int) []corev1.Taint { return node.Spec.Taints }))
	require.Empty(l, l.Decider.Memory().Consolidation.Started)
}

func (l *closedLoop) bill() float64 {
	return lo.SumBy(lo.Values(l.groups), func(g *Group) cloud.Money { return cloud.Money(g.Target) * lo.FromPtr(g.Price).PerHour }).Units()
}

// scale removes pods first from the nodes that have the most of them, as a ReplicaSet does.
func (l *closedLoop) scale(app string, replicas int, options ...PodOption) {
	for {
		pods := lo.Filter(l.pods, func(pod *livePod, _ int) bool { return pod.app == app })
		onNode := lo.CountValuesBy(pods, func(pod *livePod) string { return pod.Spec.NodeName })
		switch {
		case len(pods) < replicas:
			l.create(app, 0, options...)
		case len(pods) > replicas:
			slices.Reverse(pods)
			l.remove(slices.MaxFunc(pods, func(a, b *livePod) int { return cmp.Compare(onNode[a.Spec.NodeName], onNode[b.Spec.NodeName]) }))
		default:
			return
		}
	}
}
