package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/cluster"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

// fate is what the simulation knows of a machine.
type fate struct {
	// mute machines never register. foreign ones were not bought by the autoscaler.
	mute, foreign bool
}

func (w *world) checkNodeUpdate(n *node, update *corev1.Node) {
	if n.cordonedByHand && !update.Spec.Unschedulable {
		w.violated("someone else's cordon was lifted from %s", n.Name)
	}
	if was, is := cluster.FindTaint(n.Node, cluster.DeletionTaint) != nil, cluster.FindTaint(update, cluster.DeletionTaint) != nil; was != is {
		n.doomed = time.Time{}
		w.note("deletion taint on %s: %v", n.Name, is)
		w.acted = time.Now()
	}
}

// checkWrites judges the writes that Azure has just accepted. before is the machines before them.
func (w *world) checkWrites(before []armsim.Machine) {
	writes := w.azure.Writes()
	after := w.azure.Machines()
	for _, write := range writes[w.writesSeen:] {
		w.note("azure %s %s: %d to %d %v", write.Route, write.Group, write.From, write.To, len(write.Deleted))
		w.acted = time.Now()
		g := w.group(write.Group)
		if len(write.Deleted) > 0 {
			w.checkDelete(g, write.Deleted, after)
			continue
		}
		bought := 0
		for _, m := range after {
			if m.Group == g.id && !slices.ContainsFunc(before, func(old armsim.Machine) bool { return old.VMID == m.VMID }) {
				w.fates[m.VMID] = fate{mute: w.muteNext > 0}
				w.muteNext = max(w.muteNext-1, 0)
				bought++
			}
		}
		if bought > 0 {
			w.checkPurchase(g, bought, before, after)
		}
	}
	w.writesSeen = len(writes)
}

func (w *world) group(id string) *group {
	return w.groups[slices.IndexFunc(w.groups, func(g *group) bool { return g.id == id })]
}

func count(machines []armsim.Machine, match func(armsim.Machine) bool) (n int) {
	for _, m := range machines {
		if !m.Deleting && match(m) {
			n++
		}
	}
	return n
}

func (w *world) checkDelete(g *group, ids []string, after []armsim.Machine) {
	if left := count(after, func(m armsim.Machine) bool { return m.Group == g.id }); left < g.min {
		w.violated("%s was taken to %d, below its minimum of %d", g.id, left, g.min)
	}
	for _, id := range ids {
		n := w.nodeOf(id)
		if n == nil {
			continue
		}
		if n.Annotations[cluster.ScaleDownDisabled] == "true" {
			w.violated("%s was deleted, although it is annotated not to be", n.Name)
		}
		if cluster.FindTaint(n.Node, cluster.DeletionTaint) == nil {
			w.violated("%s was deleted without a drain", n.Name)
		}
		if n.doomed.IsZero() {
			n.doomed = time.Now()
		}
		for _, p := range w.pods {
			// Nothing can guard against a pod that names its node just after the last look.
			unseeable := p.bound >= n.listed && n.listed > 0 && n.doomed.Sub(p.boundAt) < 30*time.Second
			if p.Spec.NodeName == n.Name && p.workload != w.agent && !unseeable {
				w.violated("%s was deleted under pod %s", n.Name, p.Name)
			}
		}
	}
}

// checkPurchase holds each new node to a pod of its own. A machine on its way would have taken
// any of the pods that suit it, so it needs one too.
func (w *world) checkPurchase(g *group, bought int, before, after []armsim.Machine) {
	if size := count(after, func(m armsim.Machine) bool { return m.Group == g.id }); size > g.max {
		w.violated("%s was taken to %d, above its maximum of %d", g.id, size, g.max)
	}
	if limit := w.options.Policy.Limits.MaxNodes; limit > 0 {
		if total := count(after, func(m armsim.Machine) bool { return !m.Failed && !m.Deallocated }); total > limit {
			w.violated("the cluster was taken to %d, above its limit of %d", total, limit)
		}
	}
	// A decision is as old as its watch, and as the wait for Azure.
	const staleness = 30 * time.Second
	// Capacity is absolute, so a write also replaces an evicted machine that a stale read still shows.
	if time.Since(w.stalledUntil) < staleness || time.Since(g.evicted) <= w.azure.Options().Timing.Stale {
		return
	}
	waiting := slices.DeleteFunc(slices.Concat(sorted(w.pods), w.gone), func(p *pod) bool { return time.Since(p.waited) >= staleness })
	// These groups' machines would do for every pod that g's would.
	asGood := slices.DeleteFunc(slices.Clone(w.groups), func(other *group) bool {
		return other != g && slices.ContainsFunc(waiting, func(p *pod) bool {
			return p.workload.suits(g.sample) && (!p.workload.suits(other.sample) || p.workload.spread)
		})
	})
	waiting = slices.DeleteFunc(waiting, func(p *pod) bool {
		return !slices.ContainsFunc(asGood, func(other *group) bool { return p.workload.suits(other.sample) })
	})
	coming := count(before, func(m armsim.Machine) bool {
		return !m.Booted && !m.Failed && !m.Deallocated && !w.fates[m.VMID].foreign &&
			slices.ContainsFunc(asGood, func(other *group) bool { return other.id == m.Group })
	})
	if coming+bought > len(waiting) {
		w.violated("%s bought %d nodes with %d on their way, for %d pods", g.id, bought, coming, len(waiting))
	}
}

// checkSettled judges the cluster once it has been left in peace.
func (w *world) checkSettled() {
	if lost := w.azure.Lost(); len(lost) > 0 {
		w.violated("a capacity write destroyed %s", lost[0].Hostname)
	}
	machines := w.azure.Machines()
	size := func(id string) int { return count(machines, func(m armsim.Machine) bool { return m.Group == id }) }
	limit := w.options.Policy.Limits.MaxNodes
	room := limit == 0 || len(machines) < limit
	for _, g := range w.groups {
		for _, m := range machines {
			if m.Group == g.id && w.nodes[m.Hostname] == nil && size(g.id) > g.min {
				w.violated("machine %s has no node and is still paid for", m.Hostname)
			}
		}
		for _, p := range sorted(w.pods) {
			if p.Spec.NodeName == "" && room && size(g.id) < g.max && w.fits(p.workload, g.sample) {
				w.violated("pod %s is pending, and %s could grow for it", p.Name, g.id)
			}
		}
		var nodes []*node
		for _, n := range sorted(w.nodes) {
			if n.machine.Group == g.id {
				nodes = append(nodes, n)
			}
		}
		for _, n := range nodes {
			w.checkSettledNode(n, len(nodes) > g.min)
		}
	}
}

func (w *world) checkSettledNode(n *node, spare bool) {
	if len(n.Spec.Taints) > 0 || n.Spec.Unschedulable != n.cordonedByHand || n.Annotations[cluster.RemovalAnnotation] != "" {
		w.violated("%s is left with taints %v, cordoned: %v", n.Name, n.Spec.Taints, n.Spec.Unschedulable)
	}
	used := slices.ContainsFunc(sorted(w.pods), func(p *pod) bool { return p.Spec.NodeName == n.Name && p.workload != w.agent })
	if spare && !used && n.Annotations[cluster.ScaleDownDisabled] == "" {
		w.violated("%s is empty and still paid for", n.Name)
	}
}
