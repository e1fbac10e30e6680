package scaleup

import (
	"slices"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
)

// schedulerFlush is the longest that kube-scheduler leaves a pending pod untried. A node that the
// scheduler leaves empty is kept for the pod that long, since its drivers may only be late.
const schedulerFlush = 5 * time.Minute

// backOff stops the attempt's group from growing for its workload.
func (p *Planner) backOff(a *checkpoint.Attempt) {
	initial := p.Policy.ScaleUp.WorkloadBackoff
	if p.Clock.Passed(a.Until) {
		a.Backoff = min(max(2*a.Backoff, initial), maxBackoffFactor*initial)
	}
	a.Until = p.Clock.Now.Add(max(a.Backoff, initial))
}

// restrictions are what earlier attempts mean for the pods of one class of one workload. Pods that
// no node has failed have none, which is nil.
type restrictions struct {
	// backedOff holds why a group may not grow for the pods, and probing why it may by one node only.
	backedOff, probing map[*group]*why.Reason
	// refused holds the nodes that their scheduler has left empty.
	refused map[*fit.Node]bool
	// awaiting is set while one of the pods is expected on a node of a probing group.
	awaiting bool
}

func (p *Planner) indexAttempts() {
	p.attempts = map[checkpoint.Workload][]*checkpoint.Attempt{}
	for _, a := range p.memory.Attempts {
		p.attempts[a.Workload] = append(p.attempts[a.Workload], a)
	}
}

// restrict gives each pod its restrictions.
func (p *Planner) restrict() {
	type key struct {
		workload checkpoint.Workload
		class    *fit.EquivalenceClass
	}
	known := map[key]*restrictions{}
	for _, w := range p.waiting {
		attempts := p.attempts[w.workload]
		if w.restrictions = nil; !slices.ContainsFunc(attempts, func(a *checkpoint.Attempt) bool { return len(a.Classes) > 0 }) {
			continue
		}
		r, ok := known[key{w.workload, w.Class}]
		if !ok {
			r = p.restrictionsOf(attempts, w.Class.ID())
			known[key{w.workload, w.Class}] = r
		}
		if w.restrictions = r; r != nil && w.placed && r.probing[p.groupNamed(w.outcome.Group)] != nil {
			r.awaiting = true
		}
	}
}

func (p *Planner) restrictionsOf(attempts []*checkpoint.Attempt, class string) *restrictions {
	r := &restrictions{backedOff: map[*group]*why.Reason{}, probing: map[*group]*why.Reason{}, refused: map[*fit.Node]bool{}}
	for _, a := range attempts {
		g := p.groupNamed(a.Group)
		if g == nil || !failed(a, class) {
			continue
		}
		oneNode := why.Because(why.OneNodeAtATime, "one node at a time is added for this workload").WithFix("in group %s, %s", g.ID, a.Cause)
		switch backedOff := !p.Clock.Passed(a.Until); {
		case backedOff:
			r.backedOff[g] = backoffReason(a)
			if a.Code == why.NotScheduled {
				p.refuseNodes(r, g, a.Workload, oneNode)
			}
		// A scheduler that places a gang of pods all at once would leave a single node empty again.
		case a.Code != why.NotScheduled:
			r.probing[g] = oneNode
		}
	}
	if len(r.backedOff)+len(r.probing) == 0 {
		return nil
	}
	return r
}

// refuseNodes lets the group's nodes go, and the other groups be tried. The scheduler may refuse
// theirs as well, so they get one node to show that it does not.
func (p *Planner) refuseNodes(r *restrictions, g *group, workload checkpoint.Workload, oneNode *why.Reason) {
	for _, node := range g.Nodes {
		if p.Clock.Elapsed(node.Object.CreationTimestamp.Time, min(schedulerFlush, p.Policy.Nodes.MaxStartupTime)) && node.Upcoming == nil {
			r.refused[node.Fit] = true
		}
	}
	for _, other := range p.groups {
		if !slices.ContainsFunc(other.Nodes, func(node *clusterstate.Node) bool { return other != g && p.runs(node, workload) }) {
			r.probing[other] = oneNode
		}
	}
}

func backoffReason(a *checkpoint.Attempt) *why.Reason {
	reason, fix := why.Because(a.Code, "in backoff for this workload, which its new nodes could not run"), "correct the group or the pod"
	switch a.Code {
	case why.ZoneAttemptsSpent:
		reason, fix = zoneAttemptsSpent(len(a.Unused)), oneSetPerZone
	case why.NotScheduled:
		reason, fix = why.Because(a.Code, "in backoff for this workload, which was not scheduled on its new nodes"), "see that scheduler's events"
	}
	return reason.WithUntil(a.Until).WithFix("%s; %s", a.Cause, fix)
}

// heldBack says why the group must not grow for the batch, however well its template suits.
func (p *Planner) heldBack(b *batch, g *group) *why.Reason {
	if r := b.restrictions; r != nil && r.backedOff[g] != nil {
		return r.backedOff[g]
	}
	a := p.findAttempt(g, b.pods[0].workload)
	if a == nil || len(g.sites) == 1 || !slices.ContainsFunc(g.sites, func(s *site) bool { return b.suits[s] }) {
		return nil
	}
	// Azure shows a machine's zone long before its node comes and can be judged.
	misplaced := 0
	for _, coming := range g.coming {
		if coming.live == nil && (len(coming.pods) == 0 || !b.suits[coming.site]) {
			misplaced++
		}
	}
	if spent := min(len(a.Unused)+misplaced, a.Nodes); misplaced > 0 && spent >= p.zoneAttempts(g) {
		return zoneAttemptsSpent(spent).WithFix(oneSetPerZone)
	}
	return nil
}

// zoneAttempts allows one node per zone, within which a balanced set visits them all.
func (p *Planner) zoneAttempts(g *group) int {
	return max(p.Policy.ScaleUp.MaxUnusedNodes, len(g.sites))
}

const oneSetPerZone = "use one scale set per zone"

func zoneAttemptsSpent(count int) *why.Reason {
	return why.Because(why.ZoneAttemptsSpent, "Azure chose another zone in %d attempts", count)
}

func (r *restrictions) avoids(node *fit.Node) bool { return r != nil && r.refused[node] }

// firstFit is the snapshot's, less the nodes that the pod's scheduler has left empty.
func (p *Planner) firstFit(w *waiter, pool *fit.NodeList) *fit.Node {
	node := p.Snapshot.FirstFit(w.Pod, pool)
	if !w.restrictions.avoids(node) {
		return node
	}
	for _, node := range pool.Nodes() {
		if !w.restrictions.avoids(node) && p.Snapshot.Check(w.Pod, node) == nil {
			return node
		}
	}
	return nil
}

// awaitsProbe says why the batch gets no further node of the group until another has been judged.
func (p *Planner) awaitsProbe(b *batch, g *group) *why.Reason {
	r := b.restrictions
	if r == nil || r.probing[g] == nil {
		return nil
	}
	if r.awaiting || slices.ContainsFunc(p.placements, func(placed placement) bool {
		return placed.batch == b && slices.ContainsFunc(p.bought, func(n *bin) bool { return n.node == placed.node && r.probing[n.site.group] != nil })
	}) {
		return r.probing[g]
	}
	return nil
}
