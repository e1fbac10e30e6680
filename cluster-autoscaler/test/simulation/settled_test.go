package simulation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

// checkSettled judges the cluster once it has been left in peace.
func (w *world) checkSettled() {
	if lost := w.azure.Lost(); len(lost) > 0 {
		w.violated("a capacity write destroyed %s", lost[0].Hostname)
	}
	if name := w.helpable(); name != "" {
		w.violated("%s has no room, and a group could grow for it", name)
	}
	machines := w.azure.Machines()
	for _, g := range w.groups {
		nodes := slices.DeleteFunc(sorted(w.nodes), func(n *node) bool { return n.machine.Group != g.id })
		on := count(nodes, func(n *node) bool { return n.off.IsZero() })
		for _, n := range nodes {
			w.checkSettledNode(n, on > g.min && n.off.IsZero())
		}
		w.occurred[keptElsewhere] = w.occurred[keptElsewhere] || g.flaw == elsewhere
		if on < g.size(machines) && g.size(machines) > g.min && !w.mayKeepMachines(g, machines) {
			w.violated("%s has a machine without a node, which is still paid for", g.id)
		}
	}
}

// unexplained counts the group's machines without a node that the autoscaler did not buy, or that
// once had one or seemed to.
func (w *world) unexplained(g *group, machines []armsim.Machine) int {
	return count(machines, func(m armsim.Machine) bool {
		f := w.fates[m.VMID]
		return m.Group == g.id && w.nodeOf(m) == nil && (!g.deallocates || !isOff(m)) && (f.lost || f.mistaken || !f.ours)
	})
}

func (w *world) mostlyMissing(g *group, machines []armsim.Machine) bool {
	return w.unexplained(g, machines) > count(sorted(w.nodes), func(n *node) bool { return n.machine.Group == g.id })
}

// keptWithoutNode counts the machines that stay without a node. In a group that is mostly missing, that is all of them.
func (w *world) keptWithoutNode(g *group, machines []armsim.Machine) int {
	if w.mostlyMissing(g, machines) {
		return count(machines, func(m armsim.Machine) bool { return m.Group == g.id && w.nodeOf(m) == nil && !isOff(m) })
	}
	return w.unexplained(g, machines)
}

// mayKeepMachines reports whether the limits on deleting machines without a node apply to the group.
func (w *world) mayKeepMachines(g *group, machines []armsim.Machine) bool {
	lost := 0
	for _, f := range w.fates {
		if f.lost || f.mute && (f.mistaken || !f.ours) {
			lost++
		}
	}
	return w.mostlyMissing(g, machines) || w.unexplained(g, machines) > 0 && lost > w.options.Policy.Nodes.MaxUnregisteredDeletions ||
		len(w.nodes) == 0 && slices.ContainsFunc(w.groups, func(other *group) bool { return w.mostlyMissing(other, machines) })
}

// helpable names a pending pod, a buffer or a request for which a group could grow, or returns "".
func (w *world) helpable() string {
	machines := w.azure.Machines()
	for _, p := range sorted(w.pods) {
		if p.Spec.NodeName == "" && !p.workload.neverScheduled && p.workload.priority != expendable &&
			slices.ContainsFunc(w.groups, func(g *group) bool { return w.canGrow(g, 1, machines) && w.fits(p.workload, g.sample, nil) }) {
			return p.Name
		}
	}
	if s := w.unmetSpare(machines); s != nil {
		return s.name
	}
	return ""
}

func (w *world) canGrow(g *group, by int, machines []armsim.Machine) bool {
	limit, size := w.options.Policy.Limits.MaxNodes, g.size(machines)+by
	return (limit == 0 || len(machines)-count(machines, isOff)+by <= limit) && g.flaw != elsewhere && size <= g.max && (g.quota == 0 || size <= g.quota) &&
		w.keptWithoutNode(g, machines) <= w.options.Policy.Nodes.OKUnreadyCount
}

func (w *world) checkSettledNode(n *node, spare bool) {
	ours := func(t corev1.Taint) bool {
		return t.Key == wellknown.ToBeDeletedTaint || t.Key == wellknown.DeletionCandidateTaint
	}
	if slices.ContainsFunc(n.Spec.Taints, ours) || n.Spec.Unschedulable != n.cordonedByHand || n.Annotations[wellknown.DeletionAnnotation] != "" {
		w.violated("%s is left with taints %v, cordoned: %v", n.Name, n.Spec.Taints, n.Spec.Unschedulable)
	}
	pods := slices.DeleteFunc(slices.Clone(n.pods), func(p *pod) bool {
		return p.workload == w.agent || p.workload.priority == expendable || p.DeletionTimestamp != nil
	})
	// Room is kept for a pod that fits, until a node that was added for it has shown that to be useless.
	awaited := slices.ContainsFunc(sorted(w.pods), func(p *pod) bool { return p.workload.neverScheduled })
	switch {
	case !spare || n.protected > 0:
	case n.hasVolume:
		w.occurred[keptForVolume] = w.occurred[keptForVolume] || len(pods) == 0
	case len(w.buffered()) > 0 && n.admits(w.buffered()[0].workload):
		// Which of the nodes hold the buffer is the autoscaler's choice.
		if !awaited && w.drainable(n, append(pods, w.buffered()...), nil) {
			w.violated("%s is still paid for, although its pods and the whole buffer fit on another node", n.Name)
		}
	case len(pods) == 0 && !(awaited && slices.ContainsFunc(w.workloads, func(l *workload) bool { return l.neverScheduled && w.suits(l, n) })):
		w.violated("%s is empty and still paid for", n.Name)
	case len(pods) > 0 && !awaited && w.drainable(n, pods, w.buffered()):
		w.violated("%s is still paid for, although it is underused and its pods fit on another node", n.Name)
	}
}

// drainable reports whether the node is used no more than the threshold, and one other node could take all of its
// pods, even if it holds the placeholders. They then find room in whatever order they are placed.
func (w *world) drainable(n *node, pods, placeholders []*pod) bool {
	milliCPU := int64(agentMilliCPU)
	for _, p := range pods {
		if l := p.workload; l.undrainable || l.spread || l.budgeted && l.allowed == 0 {
			return false
		}
		milliCPU += p.workload.milliCPU
	}
	return float64(milliCPU) <= w.options.Policy.ScaleDown.UtilizationThreshold*float64(n.milliCPU()) && slices.ContainsFunc(sorted(w.nodes), func(other *node) bool {
		there := slices.Concat(other.pods, placeholders)
		for _, p := range pods {
			if other == n || !w.fits(p.workload, other, there) {
				return false
			}
			there = append(there, p)
		}
		return true
	})
}
