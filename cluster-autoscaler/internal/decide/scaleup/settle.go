package scaleup

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Settle places the pods without a node on the nodes that exist or are on their way.
func (p *Planner) Settle() {
	p.collect()
	p.forgetAttempts()
	p.indexAttempts()
	p.adoptZoneAttempts()
	p.restrict()
	if len(p.waiting) == 0 {
		return
	}
	for _, node := range p.NodesByPreference() {
		if node.Upcoming == nil && !node.ToBeDeleted && !node.Object.Spec.Unschedulable && node.Running() && node.State != plan.Deleting && node.State != plan.Suspended {
			p.existing.Add(node.Fit)
		}
	}
	for _, g := range p.groups {
		mark := p.Snapshot.Savepoint()
		if reason := p.Journal.Guard("group", g.ID, func() { p.expect(g) }); reason != nil {
			p.Snapshot.Rollback(mark)
			g.Blocked, g.Template, g.coming = reason, nil, nil
		}
		for _, b := range g.coming {
			p.register(b)
			if b.node.Object != b.live {
				p.existing.Add(b.node)
			}
		}
	}
	p.honourReservations()
	p.placeAnywhere(p.waiting)
}

// expect puts the group's upcoming nodes into the snapshot, and its young ones as they will be.
func (p *Planner) expect(g *group) {
	if g.Template == nil {
		return
	}
	p.survey(g)
	for _, node := range slices.Backward(g.Nodes) {
		site := g.siteIn(node.Object.Labels[corev1.LabelTopologyZone])
		switch {
		case node.Object.Spec.Unschedulable:
		case node.Upcoming != nil:
			p.completeYoungNode(node, site)
			g.coming = append(g.coming, &bin{node: node.Fit, site: site, name: node.Object.Name})
		case node.Schedulable() && p.Clock.Now.Sub(node.Object.CreationTimestamp.Time) < p.Policy.Nodes.MaxStartupTime && node.Fit.Empty():
			// The scheduler has yet to bring the pods that this node was bought for.
			g.coming = append(g.coming, &bin{node: node.Fit, site: site, name: node.Object.Name, live: node.Object})
		}
	}
	hoped := p.reservedZones(g)
	for _, zone := range g.Upcoming {
		site := g.siteIn(zone)
		if zone == "" {
			if site = g.emptiestSites()[0]; len(hoped) > 0 {
				site, hoped = g.siteIn(hoped[len(hoped)-1]), hoped[:len(hoped)-1]
			}
			site.machines++
		}
		g.coming = append(g.coming, &bin{node: p.simulate(site), site: site})
	}
}

func (p *Planner) completeYoungNode(node *clusterstate.Node, site *site) {
	present := map[cluster.Key]bool{}
	for _, pod := range p.Snapshot.RemovePods(node.Fit, node.Upcoming) {
		p.Snapshot.Restore(pod, node.Fit)
		if set, ok := template.DaemonSetOf(pod.Source); ok {
			present[set] = true
		}
	}
	if node.State != plan.Starting {
		return
	}
	for _, daemon := range site.daemons {
		if set, ok := template.DaemonSetOf(daemon.Source); ok && !present[set] {
			p.Snapshot.Place(daemon, node.Fit)
		}
	}
}

// placeAnywhere gives each pod the first node with room. It goes round again while that helps,
// since one pod can be what another's affinity or spread was waiting for.
func (p *Planner) placeAnywhere(waiters []*waiter) {
	for again := true; again; {
		progress, retry := false, false
		refused := map[batchKey]bool{}
		for _, w := range waiters {
			if w.placed || refused[w.batchKey()] {
				continue
			}
			var node *fit.Node
			if reason := p.Journal.Guard("pod", w.Source.Name, func() { node = p.firstFit(w, &p.existing) }); reason != nil {
				w.placed, w.outcome.Reason = true, reason
				continue
			}
			switch {
			case node == nil:
				refused[w.batchKey()], retry = true, retry || w.Class.DependsOnOtherPods()
			case w.Source.IsDaemonSetPod() && p.bins[node] != nil && p.bins[node].live == nil:
				// A starting node has already been charged for its DaemonSets.
				w.placed = true
			default:
				p.settle(w, node)
				progress = true
			}
		}
		again = progress && retry
	}
}

func (p *Planner) settle(w *waiter, node *fit.Node) {
	p.Snapshot.Place(w.Pod, node)
	p.record(w, node)
}

// record notes in the plan that the pod has found its place.
func (p *Planner) record(w *waiter, node *fit.Node) {
	w.placed = true
	outcome, b := w.outcome, p.bins[node]
	outcome.Status, outcome.Reason = plan.FitsExisting, nil
	if b == nil {
		outcome.Node = node.Name()
		return
	}
	b.pods = append(b.pods, w)
	outcome.Node, outcome.Group = b.name, b.site.group.ID
	if b.isNew {
		outcome.Status, outcome.NewNode = plan.TriggersScaleUp, b.number
	} else if b.live == nil {
		outcome.Status = plan.FitsUpcoming
	}
}
