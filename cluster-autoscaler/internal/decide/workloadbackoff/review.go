package workloadbackoff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
	"tideline.internal/cluster-autoscaler/internal/decide/template"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// schedulerPatience is how long a pod may stay pending beside a new node that it fits.
const schedulerPatience = time.Minute

// Review judges each attempt by the nodes that have come, once the pods that fit have been placed.
// It then gives the pods their restrictions anew.
func (t *Tracker) Review() {
	pending := map[checkpoint.Workload][]*demand.Pod{}
	for _, pod := range t.pods {
		if pod.MayScaleUp && len(t.attempts[pod.Workload]) > 0 {
			pending[pod.Workload] = append(pending[pod.Workload], pod)
		}
	}
	t.deleteAttempts(func(a *checkpoint.Attempt) (helped bool) {
		if g := t.groupOf(a); g != nil && len(g.Zones) > 0 {
			savepoint := t.placement.Snapshot.Savepoint()
			t.placement.Journal.Guard("group", g.ID, func() { helped = t.review(a, g, pending[a.Workload]) })
			t.placement.Snapshot.Rollback(savepoint)
		}
		return helped
	})
	t.restrict()
}

// review reports whether the node group's new nodes have turned out to suit the workload.
func (t *Tracker) review(a *checkpoint.Attempt, g *placement.NodeGroup, pending []*demand.Pod) (helped bool) {
	arrived := t.arrivalsAfter(g, a.After)
	running := arrived.running[a.Workload]
	if running {
		a.FitsSince, a.FirstScheduled = time.Time{}, cmp.Or(a.FirstScheduled, t.state.Clock.Now)
	} else {
		t.reviewPlaced(a, g, arrived.asPromised, pending)
	}

	stuck := false
	judged := map[*fit.EquivalenceClass]bool{}
	for _, pod := range pending {
		if pod.Placed || judged[pod.Class] {
			continue
		}
		judged[pod.Class] = true
		// Pods that the workload has had since an edit cannot speak for those that were failed.
		wasFailed := failed(a, pod.Class.ID())
		suits := t.reviewUnplaced(a, g, arrived.nodes, pod)
		helped = helped || suits && (wasFailed || len(a.Classes) == 0)
		stuck = stuck || !suits && failed(a, pod.Class.ID())
	}
	if stuck {
		a.FirstScheduled = time.Time{}
		return false
	}
	return helped && (running || a.Code != why.NotScheduled) || !a.FirstScheduled.IsZero() && t.state.Clock.Elapsed(a.FirstScheduled, template.SettleTime)
}

// arrivals are the ready nodes that a node group has got since some time. All attempts of one scale-up share them.
type arrivals struct {
	nodes []*clusterstate.Node
	// asPromised holds the names of those that are already like their template, and running the workloads that run on any.
	asPromised map[string]bool
	running    map[checkpoint.Workload]bool
}

type arrivalsKey struct {
	group *placement.NodeGroup
	after time.Time
}

func (t *Tracker) arrivalsAfter(g *placement.NodeGroup, after time.Time) *arrivals {
	key := arrivalsKey{g, after}
	if t.arrivals[key] == nil {
		found := &arrivals{asPromised: map[string]bool{}, running: map[checkpoint.Workload]bool{}}
		for _, node := range g.Nodes {
			if node.Arrived.After(after) && node.State == plan.Ready && !node.ToBeDeleted {
				found.nodes, found.asPromised[node.Object.Name] = append(found.nodes, node), node.Upcoming == nil
				maps.Copy(found.running, t.workloadsOn(node))
			}
		}
		t.arrivals[key] = found
	}
	return t.arrivals[key]
}

// workloadsOn returns those of which the scheduler has put a pod on the node.
func (t *Tracker) workloadsOn(node *clusterstate.Node) map[checkpoint.Workload]bool {
	if t.running[node] == nil {
		t.running[node] = map[checkpoint.Workload]bool{}
		for pod := range node.Fit.Pods {
			// A buffer wants no more than room.
			if of := demand.WorkloadOf(pod.Source); pod.Source.Spec.NodeName != "" && !pod.Source.BelongsToNode() || of.Kind == demand.BufferKind && node.Upcoming == nil {
				t.running[node][of] = true
			}
		}
	}
	return t.running[node]
}

// reviewPlaced finds pods that fit a new node by every filter that we know, and stay pending.
func (t *Tracker) reviewPlaced(a *checkpoint.Attempt, g *placement.NodeGroup, ready map[string]bool, pending []*demand.Pod) {
	i := slices.IndexFunc(pending, func(pod *demand.Pod) bool { return pod.Placed && !pod.Placeholder && ready[pod.Outcome.Node] })
	if i < 0 {
		a.FitsSince = time.Time{}
		return
	}
	pod, patience := pending[i], schedulerPatience
	if pod.Class.DependsOnOtherPods() && slices.ContainsFunc(t.placement.Upcoming, func(node *placement.Node) bool { return !node.Ready }) {
		// It may fit only once other pods have their nodes.
		patience = max(patience, t.state.Policy.Nodes.MaxProvisionTime)
	}
	if fit.HasClaims(&pod.Source.Pod) {
		// We count on a young node's storage drivers, and the scheduler waits for them.
		patience += t.state.Policy.LocalStorage.PublishTimeout
	}
	a.FitsSince = cmp.Or(a.FitsSince, t.state.Clock.Now)
	class := pod.Class.ID()
	if !t.state.Clock.Elapsed(a.FitsSince, patience) || a.Code == why.NotScheduled && failed(a, class) && !t.state.Clock.Passed(a.Until) {
		return
	}
	cause := fmt.Sprintf("node %s is as its template says and has room, but scheduler %s has not put the pod there in %s",
		pod.Outcome.Node, cmp.Or(pod.Source.Spec.SchedulerName, corev1.DefaultSchedulerName), patience)
	t.noteUnused(a, g, pod, why.NotScheduled, cause)
	t.backOff(a)
}

// reviewUnplaced counts the new nodes that are of no use to a pod that found no room. It reports
// whether one of them would do, had other pods that were waiting not been put there first.
func (t *Tracker) reviewUnplaced(a *checkpoint.Attempt, g *placement.NodeGroup, arrived []*clusterstate.Node, pod *demand.Pod) (suits bool) {
	var unused []*clusterstate.Node
	var causes []string
	for _, node := range arrived {
		counted := len(a.Unused) >= a.Nodes || slices.Contains(a.Unused, idOf(node))
		if pod.Restrictions.Excludes(node.Fit) || counted && node.Fit.Empty() {
			continue
		}
		switch cause, use := t.whyUnused(g, node, pod); {
		case use != empty:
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
	newest, limit := unused[0], t.state.Policy.ScaleUp.MaxUnusedNodes
	code, cause := why.NodesUnused, fmt.Sprintf("node %s cannot run the pod: %s", newest.Object.Name, causes[0])
	if t.inOtherZone(g, newest, pod) {
		limit = t.zoneAttempts(g)
		code, cause = why.ZoneAttemptsSpent, fmt.Sprintf("Azure chose another zone: node %s is in %s", newest.Object.Name, cluster.ZoneOf(newest.Object))
	}
	t.noteUnused(a, g, pod, code, cause)
	if len(a.Unused) >= limit {
		t.backOff(a)
		t.correctTemplate(a, g, newest, arrived, pod)
	}
	return false
}

// idOf tells a node from an earlier one, whose name Azure may have given to it.
func idOf(node *clusterstate.Node) string {
	return fmt.Sprint(node.Object.Name, " ", node.Arrived.Unix())
}

func (t *Tracker) noteUnused(a *checkpoint.Attempt, g *placement.NodeGroup, pod *demand.Pod, code, cause string) {
	if class := pod.Class.ID(); !failed(a, class) {
		a.Classes = append(a.Classes, class)
	}
	a.Config, a.Code, a.Cause = t.configOf(g), code, cause
	t.placement.Journal.Warn(why.ScaleUpDidNotHelp, "Group %s grew for %s, whose pods are still pending: %s", g.ID, pod.Outcome.Workload, cause)
}
