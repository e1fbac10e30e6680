package fit

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// topologyState is an equivalence class's PreFilter state for InterPodAffinity and PodTopologySpread. PreFilter
// reads the whole cluster, so it runs once, on the relevant nodes only. After that the undo log is replayed
// through the plugins' AddPod and RemovePod.
type topologyState struct {
	snapshot *Snapshot
	pod      *Pod
	// applied is how many entries of the undo log the state reflects.
	applied int
	stale   bool

	state    *framework.CycleState
	active   []topologyPlugin
	rejected filterResult
	spreads  []*spreadCounts
	// relevantGroups has a bit for each of the first groupsSeen selector groups that can change the result.
	relevantGroups bitSet
	groupsSeen     int
	// scratch presents a node to the plugins, which read only its object.
	scratch *framework.NodeInfo
}

// topologyStateOf returns the up-to-date state of the pod's class, or nil if other pods cannot affect it.
func (s *Snapshot) topologyStateOf(pod *Pod) *topologyState {
	class := pod.Class
	if class.topology == nil {
		if class.groupsSeen == len(s.selectors.all) {
			return nil
		}
		if !class.HasTopologySpread() && len(affinityTerms(&pod.object.Spec)) == 0 && len(s.selectors.antiAffinityTo(pod.selectorGroup)) == 0 {
			class.groupsSeen = len(s.selectors.all)
			return nil
		}
		class.topology = &topologyState{snapshot: s, pod: pod, stale: true, scratch: framework.NewNodeInfo()}
		s.topologyStates = append(s.topologyStates, class.topology)
	}
	t := class.topology
	for ; !t.stale && t.applied < len(s.undoLog); t.applied++ {
		t.apply(&s.undoLog[t.applied], 1)
	}
	if t.stale {
		t.build()
	}
	for _, spread := range t.spreads {
		if sampleNode := spread.leastUsed(); sampleNode != nil {
			t.touchDomain(sampleNode)
		}
	}
	return t
}

func (t *topologyState) rollBack(savepoint int) {
	for ; !t.stale && t.applied > savepoint; t.applied-- {
		t.apply(&t.snapshot.undoLog[t.applied-1], -1)
	}
}

func (t *topologyState) run(node *Node) filterResult {
	if t == nil {
		return filterResult{}
	}
	if !t.rejected.fits() {
		return t.rejected
	}
	for _, plugin := range t.active {
		if status := plugin.Filter(t.snapshot.scheduler.ctx, t.state, t.pod.object, node.info); !status.IsSuccess() {
			return filterResult{status, plugin.Name(), clusterScope}
		}
	}
	return filterResult{}
}

// affects reports whether pods of the group can change the result of InterPodAffinity.
func (t *topologyState) affects(g *selectorGroup) bool {
	return g.mayMatch(t.pod.RequiredAffinityTerms) || g.mayMatch(t.pod.RequiredAntiAffinityTerms) || t.pod.selectorGroup.mayMatch(g.antiAffinity)
}

func (t *topologyState) isRelevant(id int) bool {
	for ; t.groupsSeen <= id; t.groupsSeen++ {
		if g := t.snapshot.selectors.all[t.groupsSeen]; t.affects(g) || slices.ContainsFunc(t.spreads, func(s *spreadCounts) bool { return s.selects(g) }) {
			t.relevantGroups.add(g.id)
		}
	}
	return t.relevantGroups.has(id)
}

func (t *topologyState) build() {
	s := t.snapshot
	t.applied, t.stale, t.groupsSeen = len(s.undoLog), false, len(s.selectors.all)
	t.state, t.active, t.rejected, t.spreads = framework.NewCycleState(), nil, filterResult{}, nil

	if plugin := s.scheduler.spread; plugin != nil && len(t.pod.object.Spec.TopologySpreadConstraints) > 0 {
		nodes := nodeSet{}
		for i := range t.pod.object.Spec.TopologySpreadConstraints {
			t.spreads = append(t.spreads, newSpreadCounts(s, t.pod, i, nodes, &t.relevantGroups))
		}
		t.preFilter(plugin, nodes)
	}
	if plugin := s.scheduler.affinity; plugin != nil {
		groups, nodes := s.selectors.antiAffinityTo(t.pod.selectorGroup), nodeSet{}
		for _, term := range slices.Concat(t.pod.RequiredAffinityTerms, t.pod.RequiredAntiAffinityTerms) {
			groups = append(groups, s.selectors.candidates(term.Selector)...)
		}
		for _, g := range groups {
			if t.affects(g) {
				t.relevantGroups.add(g.id)
				nodes.addNodesOf(g)
			}
		}
		t.preFilter(plugin, nodes)
	}
}

// preFilter runs a plugin's PreFilter on a cluster of only these nodes.
func (t *topologyState) preFilter(plugin topologyPlugin, nodes nodeSet) {
	s := t.snapshot
	s.focus = lo.Keys(nodes)
	defer func() { s.focus = nil }()
	infos := lo.Map(s.focus, func(node *Node, _ int) fwk.NodeInfo { return node.info })
	switch _, status := plugin.PreFilter(s.scheduler.ctx, t.state, t.pod.object, infos); {
	case status.IsSuccess():
		t.active = append(t.active, plugin)
	case !status.IsSkip():
		t.rejected, t.spreads = filterResult{status, plugin.Name(), nodeObjectScope}, nil
	}
}

// apply applies one entry of the undo log, or reverts it if direction is -1.
func (t *topologyState) apply(entry *undoEntry, direction int) {
	scheduler := t.snapshot.scheduler
	if entry.pod == nil {
		added, removed := entry.object, entry.previous
		if direction < 0 {
			added, removed = removed, added
		}
		for _, spread := range t.spreads {
			sampleNode, kept := spread.replaceNode(removed, added)
			t.stale = t.stale || !kept || sampleNode != nil && !spread.selectsOwnPod
			if sampleNode != nil && !t.stale {
				t.touchDomain(sampleNode)
			}
		}
		return
	}
	if !t.isRelevant(entry.selectorGroup) || !t.rejected.fits() {
		return
	}
	g, sign := entry.pod.selectorGroup, entry.sign*direction
	if len(t.spreads) > 0 && !g.terminating {
		for _, spread := range t.spreads {
			t.stale = !spread.count(g, entry.object, sign) || t.stale
		}
		t.updatePlugin(scheduler.spread, entry.pod, entry.object, sign)
	}
	if slices.Contains(t.active, scheduler.affinity) {
		t.updatePlugin(scheduler.affinity, entry.pod, entry.object, sign)
	} else if scheduler.affinity != nil && t.affects(g) {
		// The plugin found nothing to do at first, and so kept no state to update.
		t.stale = true
	}
}

// touchDomain makes PodTopologySpread look at the node's domain, which it does only when a pod is added or removed.
func (t *topologyState) touchDomain(node *corev1.Node) {
	t.updatePlugin(t.snapshot.scheduler.spread, t.pod, node, 1)
	t.updatePlugin(t.snapshot.scheduler.spread, t.pod, node, -1)
}

func (t *topologyState) updatePlugin(plugin topologyPlugin, pod *Pod, node *corev1.Node, sign int) {
	if t.scratch.Node() != node {
		t.scratch.SetNode(node)
	}
	update := plugin.PreFilterExtensions().AddPod
	if sign < 0 {
		update = plugin.PreFilterExtensions().RemovePod
	}
	if !update(t.snapshot.scheduler.ctx, t.state, t.pod.object, pod, t.scratch).IsSuccess() {
		t.stale = true
	}
}

type nodeSet map[*Node]struct{}

func (set nodeSet) addNodesOf(g *selectorGroup) {
	for node := range g.nodes {
		if node.Object != nil {
			set[node] = struct{}{}
		}
	}
}
