package simulation

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/observe/manifest"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// This file plays the scheduler. It shares no code with the product's own idea of what fits.

// admits reports whether the node's labels and taints let a pod of the workload on.
func (n *node) admits(l *workload) bool {
	return (l.group == "" || n.Labels["group"] == l.group) && (!l.spread || n.Labels["zonal"] == "yes") && (l.zone == "" || n.Labels[scene.Zone] == l.zone) &&
		!n.Spec.Unschedulable && !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoSchedule })
}

// holds reports whether the node has room for a pod of the workload beside its agent and those pods.
func (w *world) holds(n *node, l *workload, others []*pod) bool {
	milliCPU, devices := agentMilliCPU+l.milliCPU, l.devices
	for _, p := range others {
		if l.alone && p.workload == l {
			return false
		}
		if p.workload != w.agent {
			milliCPU, devices = milliCPU+p.workload.milliCPU, devices+p.workload.devices
		}
	}
	return milliCPU <= n.milliCPU() && devices <= n.devices()
}

// suits reports whether a pod of the workload could run on the node, were it alone in the cluster.
func (w *world) suits(l *workload, n *node) bool { return n.admits(l) && w.holds(n, l, nil) }

func (w *world) fits(l *workload, n *node, others []*pod) bool {
	if !n.admits(l) || !w.holds(n, l, others) {
		return false
	}
	if !l.spread {
		return true
	}
	inZone := map[string]int{}
	for _, other := range w.nodes {
		if other.Labels["zonal"] == "yes" {
			inZone[other.Labels[scene.Zone]] += count(other.pods, func(p *pod) bool { return p.workload == l && p.DeletionTimestamp == nil })
		}
	}
	for _, pods := range inZone {
		if pods < inZone[n.Labels[scene.Zone]] {
			return false
		}
	}
	return true
}

func count[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}

func (w *world) schedule() {
	pending := slices.DeleteFunc(sorted(w.pods), func(p *pod) bool { return p.Spec.NodeName != "" })
	if len(pending) == 0 {
		return
	}
	slices.SortStableFunc(pending, func(a, b *pod) int { return cmp.Compare(b.workload.priority, a.workload.priority) })
	nodes := sorted(w.nodes)
	for _, p := range pending {
		p.waited = time.Now()
		// Room that was cleared for another pod is kept for it, unless this one outranks it.
		occupants := func(n *node) []*pod {
			pods := slices.Clip(n.pods)
			for _, other := range pending {
				if other != p && other.Status.NominatedNodeName == n.Name && other.workload.priority >= p.workload.priority {
					pods = append(pods, other)
				}
			}
			return pods
		}
		var good, marked []*node
		for _, n := range nodes {
			switch {
			case p.workload.neverScheduled || !w.fits(p.workload, n, occupants(n)):
			case cluster.FindTaint(n.Node, wellknown.DeletionCandidateTaint) != nil:
				marked = append(marked, n)
			default:
				good = append(good, n)
			}
		}
		if len(good) == 0 {
			good = marked
		}
		if len(good) > 0 {
			w.bind(p, pick(w.random, good...))
			continue
		}
		if len(p.Status.Conditions) == 0 {
			w.changePod(p, manifest.MarkUnschedulable)
		}
		if !p.workload.neverScheduled {
			w.preempt(p, nodes, occupants)
		}
	}
}

// preempt nominates a node for the pod, and ends the lesser pods that stand in its way there.
func (w *world) preempt(p *pod, nodes []*node, occupants func(*node) []*pod) {
	lesser := func(other *pod) bool { return other.workload.priority < p.workload.priority }
	// kube-scheduler picks the node whose victims matter least, and there spares the most important.
	isExpendable := func(other *pod) bool { return other.workload.priority == expendable }
	nodes = slices.Concat(lo.FilterReject(nodes, func(n *node, _ int) bool {
		return w.fits(p.workload, n, slices.DeleteFunc(slices.Clone(occupants(n)), isExpendable))
	}))
	if nominated := w.nodes[p.Status.NominatedNodeName]; nominated != nil {
		nodes = append([]*node{nominated}, nodes...)
	}
	var chosen string
	for _, n := range nodes {
		// It does not preempt for the devices of a claim.
		if p.workload.claims && !w.holds(n, &workload{devices: p.workload.devices, milliCPU: -n.milliCPU()}, occupants(n)) {
			continue
		}
		if !slices.ContainsFunc(n.pods, lesser) || !w.fits(p.workload, n, slices.DeleteFunc(slices.Clone(occupants(n)), lesser)) {
			continue
		}
		chosen = n.Name
		for _, victim := range slices.SortedStableFunc(slices.Values(n.pods), func(a, b *pod) int { return cmp.Compare(a.workload.priority, b.workload.priority) }) {
			staying := slices.DeleteFunc(slices.Clone(occupants(n)), func(other *pod) bool { return lesser(other) && other.DeletionTimestamp != nil })
			if lesser(victim) && !w.holds(n, p.workload, staying) {
				w.terminate(victim)
				w.occurred[preempted] = true
			}
		}
		break
	}
	if chosen != p.Status.NominatedNodeName {
		w.changePod(p, func(object *corev1.Pod) { object.Status.NominatedNodeName = chosen })
	}
}
