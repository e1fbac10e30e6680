package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// topology is a class's PreFilter state for pod affinity and spread. Building that state reads
// the whole cluster, so it is built once, from the nodes that matter, and then follows the undo
// log through the plugins' own AddPod and RemovePod.
type topology struct {
	snapshot *Snapshot
	pod      *Pod
	// seen is how much of the log the state reflects.
	seen  int
	stale bool

	state    *framework.CycleState
	active   []topologyPlugin
	rejected filterResult
	spreads  []*spread
	// concerns has a bit for each of the first kinsSeen kins that can change the verdict.
	concerns   bitSet
	groupsSeen int
	// scratch presents a node to the plugins, which read only its object.
	scratch *framework.NodeInfo
}

// topologyOf returns the class's state, up to date, or nil if no pod elsewhere concerns it.
func (s *Snapshot) topologyOf(pod *Pod) *topology {
	class := pod.Class
	if class.topology == nil {
		if class.groupsSeen == len(s.selectors.all) {
			return nil
		}
		if !class.HasTopologySpread() && len(affinityTerms(&pod.object.Spec)) == 0 && len(slices.Collect(s.selectors.antiAffinityTo(pod.selectorGroup))) == 0 {
			class.groupsSeen = len(s.selectors.all)
			return nil
		}
		class.topology = &topology{snapshot: s, pod: pod, stale: true, scratch: framework.NewNodeInfo()}
		s.tracked = append(s.tracked, class.topology)
	}
	t := class.topology
	for ; !t.stale && t.seen < len(s.log); t.seen++ {
		t.apply(&s.log[t.seen], 1)
	}
	if t.stale {
		t.build()
	}
	for _, spread := range t.spreads {
		if anchor := spread.leastUsed(); anchor != nil {
			t.updatePlugin(s.scheduler.spread, t.pod, anchor, 1)
			t.updatePlugin(s.scheduler.spread, t.pod, anchor, -1)
		}
	}
	return t
}

func (t *topology) rewind(savepoint int) {
	for ; !t.stale && t.seen > savepoint; t.seen-- {
		t.apply(&t.snapshot.log[t.seen-1], -1)
	}
}

func (t *topology) run(node *Node) filterResult {
	if t == nil {
		return filterResult{}
	}
	if !t.rejected.fits() {
		return t.rejected
	}
	for _, plugin := range t.active {
		if status := plugin.Filter(t.snapshot.scheduler.ctx, t.state, t.pod.object, node.info); !status.IsSuccess() {
			return filterResult{status, plugin.Name(), otherNodes}
		}
	}
	return filterResult{}
}

// affects reports whether pods of the kin can change the affinity plugin's verdict.
func (t *topology) affects(g *selectorGroup) bool {
	return g.mayMatch(t.pod.RequiredAffinityTerms) || g.mayMatch(t.pod.RequiredAntiAffinityTerms) || t.pod.selectorGroup.mayMatch(g.antiAffinity)
}

func (t *topology) concernedBy(id int) bool {
	for ; t.groupsSeen <= id; t.groupsSeen++ {
		if g := t.snapshot.selectors.all[t.groupsSeen]; t.affects(g) || slices.ContainsFunc(t.spreads, func(s *spread) bool { return s.selects(g) }) {
			t.concerns.add(g.id)
		}
	}
	return t.concerns.has(id)
}

func (t *topology) build() {
	s := t.snapshot
	t.seen, t.stale, t.groupsSeen = len(s.log), false, len(s.selectors.all)
	t.state, t.active, t.rejected, t.spreads = framework.NewCycleState(), nil, filterResult{}, nil

	if plugin := s.scheduler.spread; plugin != nil && len(t.pod.object.Spec.TopologySpreadConstraints) > 0 {
		nodes := nodeSet{}
		for i := range t.pod.object.Spec.TopologySpreadConstraints {
			t.spreads = append(t.spreads, newSpread(s, t.pod, i, nodes, &t.concerns))
		}
		t.preFilter(plugin, nodes)
	}
	if plugin := s.scheduler.affinity; plugin != nil {
		groups, nodes := slices.Collect(s.selectors.antiAffinityTo(t.pod.selectorGroup)), nodeSet{}
		for _, term := range slices.Concat(t.pod.RequiredAffinityTerms, t.pod.RequiredAntiAffinityTerms) {
			groups = append(groups, s.selectors.candidates(term.Selector)...)
		}
		for _, g := range groups {
			if t.affects(g) {
				t.concerns.add(g.id)
				nodes.addNodesOf(g)
			}
		}
		t.preFilter(plugin, nodes)
	}
}

// preFilter runs a plugin's PreFilter on a cluster of only these nodes.
func (t *topology) preFilter(plugin topologyPlugin, nodes nodeSet) {
	s := t.snapshot
	s.focus = make([]*Node, 0, len(nodes))
	defer func() { s.focus = nil }()
	infos := make([]fwk.NodeInfo, 0, len(nodes))
	for node := range nodes {
		s.focus, infos = append(s.focus, node), append(infos, node.info)
	}
	switch _, status := plugin.PreFilter(s.scheduler.ctx, t.state, t.pod.object, infos); {
	case status.IsSuccess():
		t.active = append(t.active, plugin)
	case !status.IsSkip():
		t.rejected, t.spreads = filterResult{status, plugin.Name(), nodeOnly}, nil
	}
}

// apply applies one step of the log, or takes it back if direction is -1.
func (t *topology) apply(step *step, direction int) {
	scheduler := t.snapshot.scheduler
	if step.pod == nil {
		comes, goes := step.object, step.previous
		if direction < 0 {
			comes, goes = goes, comes
		}
		for _, spread := range t.spreads {
			anchor, kept := spread.replaceNode(goes, comes)
			t.stale = t.stale || !kept || anchor != nil && !spread.selectsOwnPod
			if anchor != nil && !t.stale {
				// The plugin learns of a domain only by a pod that is added to it.
				t.updatePlugin(scheduler.spread, t.pod, anchor, 1)
				t.updatePlugin(scheduler.spread, t.pod, anchor, -1)
			}
		}
		return
	}
	if !t.concernedBy(step.selectorGroup) || !t.rejected.fits() {
		return
	}
	g, sign := step.pod.selectorGroup, step.sign*direction
	if len(t.spreads) > 0 && !g.terminating {
		for _, spread := range t.spreads {
			t.stale = !spread.count(g, step.object, sign) || t.stale
		}
		t.updatePlugin(scheduler.spread, step.pod, step.object, sign)
	}
	if slices.Contains(t.active, scheduler.affinity) {
		t.updatePlugin(scheduler.affinity, step.pod, step.object, sign)
	} else if scheduler.affinity != nil && t.affects(g) {
		// The plugin found nothing to do at first, and so kept no state to update.
		t.stale = true
	}
}

func (t *topology) updatePlugin(plugin topologyPlugin, pod *Pod, node *corev1.Node, sign int) {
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
