package workloadbackoff

import (
	"slices"
	"time"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/demand"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/decide/placement"
)

// schedulerFlush is the longest that kube-scheduler leaves a pending pod untried. A node that the
// scheduler leaves empty is kept for the pod that long, since its drivers may only be late.
const schedulerFlush = 5 * time.Minute

// backOff stops the attempt's group from scaling up for its workload.
func (t *Tracker) backOff(a *checkpoint.Attempt) {
	initial := t.state.Policy.ScaleUp.WorkloadBackoff
	if t.state.Clock.Passed(a.Until) {
		a.Backoff = min(max(2*a.Backoff, initial), maxBackoffFactor*initial)
	}
	a.Until = t.state.Clock.Now.Add(max(a.Backoff, initial))
}

// restrict gives each pod its restrictions.
func (t *Tracker) restrict() {
	type key struct {
		workload checkpoint.Workload
		class    *fit.EquivalenceClass
	}
	known := map[key]*demand.Restrictions{}
	for _, pod := range t.pods {
		attempts := t.attempts[pod.Workload]
		if pod.Restrictions = nil; !slices.ContainsFunc(attempts, func(a *checkpoint.Attempt) bool { return len(a.Classes) > 0 }) {
			continue
		}
		r, ok := known[key{pod.Workload, pod.Class}]
		if !ok {
			r = t.restrictionsOf(attempts, pod.Class.ID())
			known[key{pod.Workload, pod.Class}] = r
		}
		if pod.Restrictions = r; r != nil && pod.Placed && r.OneNodeAtATime[pod.Outcome.Group] != nil {
			r.AwaitingNode = true
		}
	}
}

func (t *Tracker) restrictionsOf(attempts []*checkpoint.Attempt, class string) *demand.Restrictions {
	r := &demand.Restrictions{BackedOff: map[string]*why.Reason{}, OneNodeAtATime: map[string]*why.Reason{}, LeftEmpty: map[*fit.Node]bool{}}
	for _, a := range attempts {
		g := t.groupOf(a)
		if g == nil || !failed(a, class) {
			continue
		}
		oneNode := why.Because(why.OneNodeAtATime, "one node at a time is added for this workload").WithFix("in group %s, %s; wait for the one node that is being tried", g.ID, a.Cause)
		switch backedOff := !t.state.Clock.Passed(a.Until); {
		case backedOff:
			r.BackedOff[g.ID] = backoffReason(a)
			if a.Code == why.NotScheduled {
				t.excludeNodes(r, g, a.Workload, oneNode)
			}
		// A scheduler that places a gang of pods all at once would leave a single node empty again.
		case a.Code != why.NotScheduled:
			r.OneNodeAtATime[g.ID] = oneNode
		}
	}
	if len(r.BackedOff)+len(r.OneNodeAtATime) == 0 {
		return nil
	}
	return r
}

// excludeNodes lets the node group's nodes go, and the other groups be tried. The scheduler may refuse
// theirs as well, so they get one node to show that it does not.
func (t *Tracker) excludeNodes(r *demand.Restrictions, g *placement.NodeGroup, workload checkpoint.Workload, oneNode *why.Reason) {
	for _, node := range g.Nodes {
		if t.state.Clock.Elapsed(node.Arrived, min(schedulerFlush, t.state.Policy.Nodes.MaxStartupTime)) && node.Upcoming == nil {
			r.LeftEmpty[node.Fit] = true
		}
	}
	for _, other := range t.placement.NodeGroups {
		if !slices.ContainsFunc(other.Nodes, func(node *clusterstate.Node) bool { return other != g && t.workloadsOn(node)[workload] }) {
			r.OneNodeAtATime[other.ID] = oneNode
		}
	}
}

func backoffReason(a *checkpoint.Attempt) *why.Reason {
	reason, fix := why.Because(a.Code, "in backoff for this workload, which its new nodes could not run"), "correct the group, or correct the pod"
	switch a.Code {
	case why.ZoneAttemptsSpent:
		reason, fix = zoneAttemptsSpent(len(a.Unused)), oneSetPerZone
	case why.NotScheduled:
		reason, fix = why.Because(a.Code, "in backoff for this workload, which was not scheduled on its new nodes"), "mend what the pod's events object to"
	}
	return reason.WithUntil(a.Until).WithFix("%s; %s", a.Cause, fix)
}

// CheckZones says why the node group must add no node for the workload while upcoming ones are in the
// wrong zone, or returns nil. Azure shows an instance's zone long before its node can be reviewed.
// suitable holds the zones that the workload's pods can use.
func (t *Tracker) CheckZones(g *placement.NodeGroup, workload checkpoint.Workload, suitable map[*placement.Zone]bool) *why.Reason {
	a := t.findAttempt(g, workload)
	if a == nil || len(g.Zones) == 1 {
		return nil
	}
	misplaced := 0
	for _, node := range g.Upcoming {
		if !node.Ready && (len(node.Pods) == 0 || !suitable[node.Zone]) {
			misplaced++
		}
	}
	if spent := min(len(a.Unused)+misplaced, a.Nodes); misplaced > 0 && spent >= t.zoneAttempts(g) {
		return zoneAttemptsSpent(spent).WithFix(oneSetPerZone)
	}
	return nil
}

// zoneAttempts allows one node per zone, within which a balanced set visits them all.
func (t *Tracker) zoneAttempts(g *placement.NodeGroup) int {
	return max(t.state.Policy.ScaleUp.MaxUnusedNodes, len(g.Zones))
}

const oneSetPerZone = "use one scale set per zone"

func zoneAttemptsSpent(count int) *why.Reason {
	return why.Because(why.ZoneAttemptsSpent, "Azure chose another zone in %d attempts", count)
}
