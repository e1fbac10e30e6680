package simulation

import (
	"cmp"
	"path"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/test/armsim"
)

// checkWrites judges the writes that Azure has accepted since it was last called.
func (w *world) checkWrites() {
	// The machines come first: the call can let a late write land.
	machines, writes := w.azure.Machines(), w.azure.Writes()
	for _, write := range writes[w.writesSeen:] {
		w.note("azure %s %s: %d to %d %v", write.Route, write.Group, write.From, write.To, lo.Map(slices.Concat(write.Deleted, write.Deallocated, write.Started), func(id string, _ int) string { return path.Base(id) }))
		w.acted = time.Now()
		g := w.group(write.Group)
		isNew := func(m armsim.Machine) bool {
			return m.Group == g.id && (w.fates[m.VMID] == nil || m.Started.After(w.fates[m.VMID].started))
		}
		if gone := slices.Concat(write.Deleted, write.Deallocated); len(gone) > 0 {
			w.checkDelete(g, gone, machines)
		} else if bought := count(machines, isNew); bought > 0 {
			w.occurred[restarted] = w.occurred[restarted] || len(write.Started) > 0
			w.checkLimits(g, machines)
			if bought -= w.boughtToReplace(g, bought); bought > 0 {
				w.checkPurchase(g, bought, slices.DeleteFunc(slices.Clone(machines), isNew))
			}
			w.checkNothingToStart(g, write)
		}
	}
	if len(writes) > w.writesSeen {
		w.writesSeen = len(writes)
		w.meetMachines(true)
	}
}

// checkNothingToStart demands that no VM is created while one has long stood ready to be started.
func (w *world) checkNothingToStart(g *group, write armsim.Write) {
	for _, n := range sorted(w.nodes) {
		m := w.machineOf(n)
		if write.To > write.From && m.Group == g.id && g.deallocates && isOff(m) && !n.Spec.Unschedulable && !n.off.IsZero() && time.Since(lo.Latest(n.off, m.Started)) > longestStaleness {
			w.violated("%s created a VM, although %s could have been started", g.id, n.Name)
		}
	}
}

// unknowable reports whether the leader has no way to know of the machine: it has no node, the
// status does not mention it, and its group cannot be read.
func (w *world) unknowable(m armsim.Machine) bool {
	f := w.fates[m.VMID]
	return f != nil && f.knownOnlyTo != "" && f.knownOnlyTo != w.lease.HolderIdentity && w.nodeOf(m) == nil && w.plan.NodeGroup(m.Group).Err != nil
}

func (w *world) checkLimits(g *group, machines []armsim.Machine) {
	if size := g.size(machines); size > g.max {
		w.violated("%s was taken to %d, above its maximum of %d", g.id, size, g.max)
	}
	if limit := w.options.Policy.Limits.MaxNodes; limit > 0 {
		if total := count(machines, w.isPaidFor); total > limit {
			w.violated("the cluster was taken to %d, above its limit of %d", total, limit)
		}
	}
	w.checkQuota(g, machines)
}

// isPaidFor reports whether the machine counts towards the cluster's limits and quotas.
func (w *world) isPaidFor(m armsim.Machine) bool {
	f := w.fates[m.VMID]
	return !m.Deleting && !m.Failed && !isOff(m) && (f == nil || !f.lost) && !w.unknowable(m)
}

const (
	// A decision is as old as its watch and as the wait for Azure, which a hang or a pause adds to.
	staleness        = 30 * time.Second
	longestStaleness = 2 * time.Minute
	// packingSlack is how many nodes a group may have on their way beyond what first-fit-decreasing
	// needs. Pods come one after another, and the nodes that were bought for the first stay bought.
	packingSlack = 1
)

// waiting returns the pods that a purchase made now can be for.
func (w *world) waiting() (pods []*pod) {
	age := staleness
	if time.Since(w.disturbed) < staleness {
		age = longestStaleness
	}
	for _, p := range slices.Concat(sorted(w.pods), w.gone) {
		if time.Since(p.waited) < age && p.workload.priority != expendable && !p.replaced {
			pods = append(pods, p)
		}
	}
	return append(pods, w.placeholders()...)
}

// promises reports whether the group's configuration says that a new node can run the pod.
func (w *world) promises(g *group, l *workload) bool {
	if g.flaw == oneZone {
		anywhere := *l
		anywhere.zone, l = "", &anywhere
	}
	return w.suits(l, g.promised)
}

func (w *world) checkPurchase(g *group, bought int, machines []armsim.Machine) {
	// Capacity is absolute, so a write also replaces an evicted machine that a stale read still shows.
	if time.Since(w.stalledUntil) < staleness || time.Since(g.evicted) <= w.azure.Options().Timing.Stale+staleness/3 {
		return
	}
	waiting := w.waiting()
	coming := func(groups ...*group) int {
		return count(machines, func(m armsim.Machine) bool {
			// A VM that was evicted or shut down under its pods comes back for those.
			if n := w.nodeOf(m); n != nil && slices.ContainsFunc(n.pods, func(p *pod) bool { return p.workload != w.agent && p.DeletionTimestamp == nil }) {
				return false
			}
			// The Node of a VM that was started again at once has never stopped looking ready, and shows what it can run.
			if n := w.nodeOf(m); n != nil && n.ready && !n.closed() && !slices.ContainsFunc(waiting, func(p *pod) bool { return w.suits(p.workload, n) }) {
				return false
			}
			f := w.fates[m.VMID]
			return f != nil && f.ours && !w.unknowable(m) && (!m.Booted || m.Starting) && !m.Deleting && !m.Failed && !isOff(m) && slices.Contains(groups, w.group(m.Group))
		})
	}
	own := slices.DeleteFunc(slices.Clone(waiting), func(p *pod) bool { return !w.promises(g, p.workload) })
	// Azure picks the zone, so a pod that needs one gets an attempt for each.
	attempts := 1
	if g.flaw == oneZone {
		attempts = 3
	}
	if needed := w.pack(g, own); coming(g)+bought > attempts*needed+packingSlack {
		w.violated("%s bought %d nodes with %d on their way, for pods that fit on %d", g.id, bought, coming(g), needed)
	}

	// A machine that is on its way in one of these groups would do for every pod that g's would.
	asGood := slices.DeleteFunc(slices.Clone(w.groups), func(other *group) bool {
		return other != g && slices.ContainsFunc(own, func(p *pod) bool {
			return other.flaw != sound || !w.suits(p.workload, other.sample) || p.workload.spread || p.workload.neverScheduled
		})
	})
	pods := count(waiting, func(p *pod) bool {
		return slices.ContainsFunc(asGood, func(other *group) bool { return w.promises(other, p.workload) })
	})
	if coming(asGood...)+bought > attempts*pods {
		w.violated("%s bought %d nodes with %d on their way, for %d pods", g.id, bought, coming(asGood...), pods)
	}

	if slices.ContainsFunc(own, func(p *pod) bool { return p.workload.zone != "" }) {
		w.occurred[boughtForVolume] = true
	}
	if slices.ContainsFunc(own, func(p *pod) bool { return p.workload.claims }) {
		w.occurred[boughtForClaim] = true
	}
	// A scheduler has minutes to show that it refuses a node. If that were ignored, there would be no rest.
	if !slices.ContainsFunc(own, func(p *pod) bool { return w.suits(p.workload, g.sample) }) {
		w.checkPurchaseInVain(g)
	}
}

// pack returns how many of the group's nodes the pods need by first fit, largest first.
func (w *world) pack(g *group, pods []*pod) int {
	slices.SortStableFunc(pods, func(a, b *pod) int { return cmp.Compare(b.workload.milliCPU, a.workload.milliCPU) })
	var nodes [][]*pod
	for _, p := range pods {
		i := slices.IndexFunc(nodes, func(others []*pod) bool { return w.holds(g.sample, p.workload, others) })
		// A pod that is bound to a zone cannot share a node that was bought for another.
		if i < 0 || g.flaw == oneZone && (p.workload.spread || p.workload.zone != "") {
			i, nodes = len(nodes), append(nodes, nil)
		}
		nodes[i] = append(nodes[i], p)
	}
	return len(nodes)
}

// checkPurchaseInVain bounds how often a group grows again for pods that its nodes have failed.
func (w *world) checkPurchaseInVain(g *group) {
	w.occurred[boughtInVain] = true
	if !g.boughtInVain.IsZero() && slices.ContainsFunc(sorted(w.nodes), func(n *node) bool {
		return n.machine.Group == g.id && !lo.Latest(n.machine.Created, n.machine.Started).Before(g.boughtInVain) && n.ready && !n.closed()
	}) {
		g.rounds++
	}
	g.boughtInVain = time.Now()
	// Each workload gets one attempt per zone, and one more after each backoff.
	attempts := 2
	for since, backoff := time.Since(w.began), workloadBackoff; since > backoff; since, backoff = since-backoff, 2*backoff {
		attempts++
	}
	workloads := slices.Concat(w.workloads, lo.Map(w.spares, func(s *spare, _ int) *workload { return s.workload }))
	failed := count(workloads, func(l *workload) bool { return w.promises(g, l) && !w.suits(l, g.sample) })
	if g.rounds > attempts*failed+failed-1 && failed > 0 {
		w.violated("%s has grown %d more times for %d workloads that its nodes cannot run", g.id, g.rounds, failed)
	}
}
