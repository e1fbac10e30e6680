package scaleup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// schedulerPatience is how long a pod may stay pending beside a new node that it fits.
const schedulerPatience = time.Minute

// reviewAttempts judges each attempt by the nodes that have come. It looks at what happened to the
// pods and not for a cause, so it also stops the causes that nobody has thought of.
func (p *Planner) reviewAttempts() {
	pending := map[checkpoint.Workload][]*waiter{}
	for _, w := range p.waiting {
		if w.asks && len(p.attempts[w.workload]) > 0 {
			pending[w.workload] = append(pending[w.workload], w)
		}
	}
	p.memory.Attempts = slices.DeleteFunc(p.memory.Attempts, func(a *checkpoint.Attempt) (helped bool) {
		if g := p.groupNamed(a.Group); g != nil && g.Template != nil {
			mark := p.Snapshot.Savepoint()
			p.Journal.Guard("group", g.ID, func() { helped = p.review(a, g, pending[a.Workload]) })
			p.Snapshot.Rollback(mark)
		}
		return helped
	})
	p.indexAttempts()
}

// review reports whether the group's new nodes have turned out to suit the workload.
func (p *Planner) review(a *checkpoint.Attempt, g *group, pending []*waiter) (helped bool) {
	var arrived []*clusterstate.Node
	for _, node := range g.Nodes {
		if !node.Object.CreationTimestamp.After(a.After) {
			break
		}
		if node.State == plan.Ready && !node.ToBeDeleted {
			arrived = append(arrived, node)
		}
	}
	running := slices.ContainsFunc(arrived, func(node *clusterstate.Node) bool { return p.runs(node, a.Workload) })
	if running {
		a.FitsSince, a.FirstScheduled = time.Time{}, cmp.Or(a.FirstScheduled, p.Clock.Now)
	} else {
		p.reviewPlaced(a, g, arrived, pending)
	}

	stuck := false
	judged := map[*fit.EquivalenceClass]bool{}
	for _, w := range pending {
		if w.placed || judged[w.Class] {
			continue
		}
		judged[w.Class] = true
		// Pods that the workload has had since an edit cannot speak for those that were failed.
		wasFailed := failed(a, w.Class.ID())
		suits := p.reviewUnplaced(a, g, arrived, w)
		helped = helped || suits && (wasFailed || len(a.Classes) == 0)
		stuck = stuck || !suits && failed(a, w.Class.ID())
	}
	if stuck {
		a.FirstScheduled = time.Time{}
		return false
	}
	return helped && (running || a.Code != why.NotScheduled) || !a.FirstScheduled.IsZero() && p.Clock.Elapsed(a.FirstScheduled, template.SettleTime)
}

// runs reports whether the scheduler has put a pod of the workload on the node.
func (p *Planner) runs(node *clusterstate.Node, workload checkpoint.Workload) bool {
	if p.running[node] == nil {
		p.running[node] = map[checkpoint.Workload]bool{}
		for pod := range node.Fit.Pods {
			if pod.Source.Spec.NodeName != "" && !belongsToNode(pod) {
				p.running[node][workloadOf(pod.Source)] = true
			}
		}
	}
	return p.running[node][workload]
}

func belongsToNode(pod *fit.Pod) bool { return pod.Source.IsDaemonSetPod() || pod.Source.IsMirror() }

// reviewPlaced finds pods that fit a new node by every filter that we know, and stay pending.
func (p *Planner) reviewPlaced(a *checkpoint.Attempt, g *group, arrived []*clusterstate.Node, pending []*waiter) {
	ready := make(map[string]*clusterstate.Node, len(arrived))
	for _, node := range arrived {
		if node.Upcoming == nil {
			ready[node.Object.Name] = node
		}
	}
	i := slices.IndexFunc(pending, func(w *waiter) bool { return w.placed && ready[w.outcome.Node] != nil })
	if i < 0 {
		a.FitsSince = time.Time{}
		return
	}
	w, patience := pending[i], schedulerPatience
	if w.Class.DependsOnOtherPods() && slices.ContainsFunc(p.binOrder, func(b *bin) bool { return b.live == nil }) {
		// It may fit only once other pods have their nodes.
		patience = max(patience, p.Policy.Nodes.MaxProvisionTime)
	}
	if slices.ContainsFunc(w.Source.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }) {
		// We count on a young node's storage drivers, and the scheduler waits for them.
		patience += p.Policy.LocalStorage.PublishTimeout
	}
	if a.FitsSince.IsZero() {
		a.FitsSince = p.Clock.Now
	}
	class := w.Class.ID()
	if !p.Clock.Elapsed(a.FitsSince, patience) || a.Code == why.NotScheduled && failed(a, class) && !p.Clock.Passed(a.Until) {
		return
	}
	cause := fmt.Sprintf("node %s is as its template says and has room, but scheduler %s has not put the pod there in %s",
		w.outcome.Node, cmp.Or(w.Source.Spec.SchedulerName, corev1.DefaultSchedulerName), patience)
	p.noteUnused(a, g, w, why.NotScheduled, cause)
	p.backOff(a)
}

// reviewUnplaced counts the new nodes that are of no use to a pod that found no room. It reports
// whether one of them would do, had other pods that were waiting not been put there first.
func (p *Planner) reviewUnplaced(a *checkpoint.Attempt, g *group, arrived []*clusterstate.Node, w *waiter) (suits bool) {
	var unused []*clusterstate.Node
	var causes []string
	for _, node := range arrived {
		counted := len(a.Unused) >= a.Nodes || slices.Contains(a.Unused, idOf(node))
		if w.restrictions.avoids(node.Fit) || counted && node.Fit.Empty() {
			continue
		}
		switch cause, use := p.whyUnused(g, node, w); {
		case use != vacant:
			return use == taken
		case cause != "" && !counted:
			unused, causes = append(unused, node), append(causes, cause)
		}
	}
	if len(unused) == 0 {
		return false
	}
	// Any more were added for other workloads.
	for _, node := range unused[:min(len(unused), a.Nodes-len(a.Unused))] {
		a.Unused = append(a.Unused, idOf(node))
	}
	newest, limit := unused[0], p.Policy.ScaleUp.MaxUnusedNodes
	code, cause := why.NodesUnused, fmt.Sprintf("node %s cannot run the pod: %s", newest.Object.Name, causes[0])
	if p.inOtherZone(g, newest, w) {
		limit = p.zoneAttempts(g)
		code, cause = why.ZoneAttemptsSpent, fmt.Sprintf("Azure chose another zone: node %s is in %s", newest.Object.Name, zoneOf(newest.Object))
	}
	p.noteUnused(a, g, w, code, cause)
	if len(a.Unused) >= limit {
		p.backOff(a)
		p.correctTemplate(a, g, newest, arrived, w)
	}
	return false
}

// idOf tells a node from an earlier one, whose name Azure may have given to it.
func idOf(node *clusterstate.Node) string {
	return fmt.Sprint(node.Object.Name, " ", node.Object.CreationTimestamp.Unix())
}

// use is what has become of a new node that could have run a pod.
type use int

const (
	vacant use = iota
	// planned is a node that this decision expects pods on.
	planned
	// taken is one that has gone to the pod's replicas, or to other pods that were waiting too.
	taken
)

// whyUnused says what keeps the pod off the node, unless that is nothing that the next node would
// repeat, or else who has the node.
func (p *Planner) whyUnused(g *group, node *clusterstate.Node, w *waiter) (cause string, u use) {
	// A young node stands in the snapshot as it is going to be, which gives it the benefit of the doubt.
	mark := p.Snapshot.Savepoint()
	var newcomer *fit.Pod
	for _, pod := range p.Snapshot.RemovePods(node.Fit, node.Fit.Object) {
		switch source := pod.Source; {
		case belongsToNode(pod):
			p.Snapshot.Restore(pod, node.Fit)
		case source.Spec.NodeName == "":
			u = max(u, planned)
		case workloadOf(source) == w.workload, source.CreationTimestamp.Before(&node.Object.CreationTimestamp):
			u = taken
		default:
			newcomer = pod
		}
	}
	alone := p.Snapshot.CheckAlone(w.Pod, node.Fit)
	refusal := cmp.Or(alone, p.Snapshot.Check(w.Pod, node.Fit))
	if alone != nil {
		cause = p.describe(g, node, w.Source, alone)
	}
	p.Snapshot.Rollback(mark)

	switch {
	case alone != nil && !alone.ByLocalStorage():
		return cause, vacant
	case u != vacant:
		// Taking their pods off the node has not given back the space of their volumes.
		return "", u
	case alone != nil && (g.LocalStorage.OneNodeAtATime(w.LocalVolumes) || !p.fitsNewNode(w, g.siteIn(zoneOf(node.Object)))):
		// The ledger has learned from this node, and has its own way of trying again.
		return "", vacant
	case refusal == nil && newcomer != nil:
		return fmt.Sprintf("pods that were created after the node, such as %s, have taken its room", newcomer.Source.Key()), vacant
	case refusal != nil && slices.ContainsFunc(g.sites, func(s *site) bool { return p.fitsNewNode(w, s) }):
		return refusal.String(), vacant
	}
	return "", vacant
}

// describe says how the node, which holds only its own pods, differs from what the pod needs.
func (p *Planner) describe(g *group, node *clusterstate.Node, pod *cluster.Pod, refusal *fit.FilterStatus) string {
	var parts []string
	for _, difference := range g.Template.Differences(&g.NodeGroup.NodeGroup, node.Fit.Object, pod) {
		parts = append(parts, template.Describe(difference, &g.NodeGroup.NodeGroup, node.Object))
	}
	if len(parts) > 0 {
		return strings.Join(parts, "; ")
	}
	for _, name := range slices.Sorted(maps.Keys(pod.Shape.Requests)) {
		free := node.Object.Status.Allocatable[name].DeepCopy()
		for own := range node.Fit.Pods {
			free.Sub(own.Source.Shape.Requests[name])
		}
		if asked := pod.Shape.Requests[name]; free.Cmp(asked) < 0 {
			parts = append(parts, fmt.Sprintf("its DaemonSet and static pods leave %s %s, and the pod asks for %s", &free, name, &asked))
		}
	}
	return cmp.Or(strings.Join(parts, "; "), refusal.String())
}

func (p *Planner) fitsNewNode(w *waiter, s *site) bool {
	defer p.Snapshot.Rollback(p.Snapshot.Savepoint())
	return p.Snapshot.Check(w.Pod, p.simulate(s)) == nil
}

// inOtherZone reports whether the pod needs a zone of the group that Azure did not pick for the
// node. A capacity change cannot ask for one.
func (p *Planner) inOtherZone(g *group, node *clusterstate.Node, w *waiter) bool {
	return !p.fitsNewNode(w, g.siteIn(zoneOf(node.Object))) && slices.ContainsFunc(g.sites, func(s *site) bool { return p.fitsNewNode(w, s) })
}

func zoneOf(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }

func (p *Planner) noteUnused(a *checkpoint.Attempt, g *group, w *waiter, code, cause string) {
	if class := w.Class.ID(); !failed(a, class) {
		a.Classes = append(a.Classes, class)
	}
	a.Config, a.Code, a.Cause = p.configOf(g), code, cause
	p.Journal.Warn(why.ScaleUpDidNotHelp, "Group %s grew for %s, whose pods are still pending: %s", g.ID, w.outcome.Workload, cause)
}

// correctTemplate teaches the group what the unused node has in common with all that have come.
func (p *Planner) correctTemplate(a *checkpoint.Attempt, g *group, unused *clusterstate.Node, arrived []*clusterstate.Node, w *waiter) {
	memory := &g.Memory.Template
	for _, difference := range g.Template.Differences(&g.NodeGroup.NodeGroup, unused.Fit.Object, w.Source) {
		if !slices.ContainsFunc(arrived, func(node *clusterstate.Node) bool {
			labels, taints := cluster.ManualEdits(node.Object)
			return !template.ShownBy(difference, node.Object) || taints && difference.Taint != nil || slices.Contains(labels, difference.Label)
		}) {
			memory.Corrections = append(memory.Corrections, checkpoint.Correction{Difference: difference, After: a.After, Until: a.Until})
		}
	}
	// This plan still has the old template, so it must not be given again.
	p.Clock.Passed(p.Clock.Now.Add(time.Second))
}
