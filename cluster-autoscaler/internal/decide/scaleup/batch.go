package scaleup

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
)

// batchKey is equal for pods that can use the same nodes.
type batchKey struct {
	class        *fit.EquivalenceClass
	restrictions *restrictions
}

func (w *waiter) batchKey() batchKey { return batchKey{w.Class, w.restrictions} }

// batch is the like pods that need new nodes, oldest first.
type batch struct {
	batchKey
	id   int
	pods []*waiter
	// next is the first pod that the plan has not placed.
	next int
	// keys are the node labels, such as the zone, that the pods' constraints compare.
	keys []string
	// resources are those that the pods request, sorted.
	resources []corev1.ResourceName

	// suits holds the sites of which a new node can hold one pod. unsuited says why not, for
	// each group that has none.
	suits    map[*site]bool
	unsuited map[*group]*why.Reason
	// broken is set after a panic.
	broken *why.Reason
}

func (b *batch) done() bool        { return b.next == len(b.pods) || b.broken != nil }
func (b *batch) oldest() time.Time { return b.pods[0].Source.CreationTimestamp.Time }

// leftovers returns the pods that ask for a node now, by class.
func (p *Planner) leftovers(immediate bool) (batches []*batch) {
	var asking []*waiter
	for _, w := range p.waiting {
		switch {
		case w.placed || !w.asks:
		case p.NotSafeToAutoscale != nil:
			w.outcome.Reason = p.NotSafeToAutoscale
		case w.LocalVolumes != nil && w.LocalVolumes.NoScaleUp != nil:
			w.outcome.Status, w.outcome.Reason, w.outcome.Claims = plan.NotTriggerScaleUp, w.LocalVolumes.NoScaleUp, w.LocalVolumes.Claims()
		default:
			asking = append(asking, w)
		}
	}
	if len(asking) == 0 {
		return nil
	}
	if until := p.gatherUntil(asking); !until.IsZero() && !immediate {
		p.plan.Gathering = true
		reason := why.Because(why.Gathering, "it waits a moment for pods that may follow it").WithUntil(until)
		for _, w := range asking {
			w.outcome.Reason = reason
		}
		return nil
	}
	byKey := map[batchKey]*batch{}
	for _, w := range asking {
		b := byKey[w.batchKey()]
		if b == nil {
			b = &batch{id: len(batches), batchKey: w.batchKey(), keys: w.Class.TopologyKeys(), suits: map[*site]bool{}, unsuited: map[*group]*why.Reason{}}
			b.resources = slices.Sorted(maps.Keys(w.Source.Shape.Requests))
			byKey[w.batchKey()], batches = b, append(batches, b)
		}
		b.pods = append(b.pods, w)
	}
	for _, b := range batches {
		slices.SortStableFunc(b.pods, func(x, y *waiter) int { return x.Source.CreationTimestamp.Compare(y.Source.CreationTimestamp.Time) })
	}
	return batches
}

// matchGroups tries one pod of each batch on one new node of each site. Groups that cannot grow
// are tried too, so that the explanation can say which of them would have helped.
func (p *Planner) matchGroups() {
	reasons := map[string]*why.Reason{}
	for _, g := range p.groups {
		if g.Template == nil {
			continue
		}
		p.guardGroup(g, func() {
			for _, s := range g.sites {
				mark := p.Snapshot.Savepoint()
				node := p.simulate(s)
				for _, b := range p.batches {
					p.guardBatch(b, func() { p.matchSite(b, s, node, reasons) })
				}
				p.Snapshot.Rollback(mark)
			}
			for _, b := range p.batches {
				if reason := p.heldBack(b, g); reason != nil {
					b.unsuited[g] = reason
					maps.DeleteFunc(b.suits, func(s *site, _ bool) bool { return s.group == g })
				} else if slices.ContainsFunc(g.sites, func(s *site) bool { return b.suits[s] }) {
					delete(b.unsuited, g)
					g.batches = append(g.batches, b)
				}
			}
			g.sortBatches()
		})
	}
}

func (p *Planner) guardBatch(b *batch, work func()) {
	if b.broken == nil {
		b.broken = p.Journal.Guard("pod", b.pods[0].Source.Name, work)
	}
}

func (p *Planner) matchSite(b *batch, s *site, node *fit.Node, reasons map[string]*why.Reason) {
	pod, g := b.pods[0].Pod, s.group
	refusal := p.Snapshot.CheckAlone(pod, node)
	var reason *why.Reason
	if refusal == nil || refusal.ByLocalStorage() {
		reason = p.Ledger.CheckTemplate(pod.LocalVolumes, g.LocalStorage, node.Object, len(g.Upcoming) > 0)
	}
	if reason == nil && refusal != nil {
		text := refusal.String() + refusal.Fix()
		if reasons[text] == nil {
			reasons[text] = reasonOf(refusal)
		}
		reason = reasons[text]
	}
	if reason == nil {
		b.suits[s] = true
	} else if b.unsuited[g] == nil {
		b.unsuited[g] = reason
	}
}

func reasonOf(refusal *fit.FilterStatus) *why.Reason {
	return &why.Reason{Code: refusal.Plugin, Message: refusal.String(), Fix: refusal.Fix()}
}

// sortBatches puts large pods first, which packs best, and pods that follow others last.
func (g *group) sortBatches() {
	allocatable := g.sites[0].template.Status.Allocatable
	sizes := make(map[*batch]float64, len(g.batches))
	for _, b := range g.batches {
		size := g.LocalStorage.Share(b.pods[0].LocalVolumes)
		requests := b.pods[0].Source.Shape.Requests
		for _, name := range b.resources {
			if amount, all := requests[name], allocatable[name]; !all.IsZero() && name != corev1.ResourcePods {
				size += amount.AsApproximateFloat64() / all.AsApproximateFloat64()
			}
		}
		if b.class.HasPodAffinity() {
			size -= 100
		}
		sizes[b] = size
	}
	slices.SortStableFunc(g.batches, func(a, b *batch) int { return cmp.Compare(sizes[b], sizes[a]) })
}

// explainUnhelped says, for each pod that the plan has no node for, what stops each group.
func (p *Planner) explainUnhelped() {
	for _, b := range p.batches {
		if b.next == len(b.pods) {
			continue
		}
		var groups []plan.GroupReason
		for _, g := range p.groups {
			p.guardBatch(b, func() { groups = append(groups, p.explain(b, g)) })
		}
		status, reason := plan.NotTriggerScaleUp, b.broken
		if len(p.groups) == 0 {
			reason = why.Because(why.NoGroups, "there are no node groups").WithFix("check --nodes and --node-group-auto-discovery")
		}
		if i := slices.IndexFunc(groups, func(r plan.GroupReason) bool { return r.Code == why.MaxNodesPerScaleUp }); i >= 0 {
			status, reason = plan.NotConsidered, groups[i].Reason
		}
		for _, w := range b.pods[b.next:] {
			w.outcome.Status, w.outcome.Reason, w.outcome.Groups, w.outcome.Claims = status, reason, groups, w.LocalVolumes.Claims()
		}
	}
}

func (p *Planner) explain(b *batch, g *group) plan.GroupReason {
	if g.Template == nil {
		return plan.GroupReason{Group: g.ID, Reason: g.Blocked}
	}
	if reason := b.unsuited[g]; reason != nil {
		return plan.GroupReason{Group: g.ID, Reason: reason}
	}
	pod := b.pods[b.next].Pod
	var refusal *fit.FilterStatus
	for _, s := range g.sites {
		if !b.suits[s] {
			continue
		}
		mark := p.Snapshot.Savepoint()
		refusal = p.Snapshot.Check(pod, p.simulate(s))
		p.Snapshot.Rollback(mark)
		if refusal == nil {
			break
		}
	}
	switch {
	case refusal != nil:
		return plan.GroupReason{Group: g.ID, Reason: reasonOf(refusal)}
	case p.room(g) > 0 && p.awaitsProbe(b, g) != nil:
		return plan.GroupReason{Group: g.ID, Suits: true, Reason: p.awaitsProbe(b, g)}
	case p.room(g) > 0 && g.LocalStorage.OneNodeAtATime(pod.LocalVolumes):
		return plan.GroupReason{Group: g.ID, Suits: true, Reason: p.Ledger.CheckTemplate(pod.LocalVolumes, g.LocalStorage, g.sites[0].template, true)}
	}
	return plan.GroupReason{Group: g.ID, Suits: true, Reason: p.full(g)}
}
