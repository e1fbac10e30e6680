package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// summary gives a pod's outcome in words that its replicas share.
func summary(pod *plan.PodOutcome) string {
	switch pod.Status {
	case plan.TriggersScaleUp:
		return "on new nodes of " + pod.Group
	case plan.FitsUpcoming:
		return "on nodes of " + pod.Group + " that are starting"
	case plan.FitsExisting:
		return "on nodes that exist"
	case plan.NotTriggerScaleUp:
		return "with no group that can help"
	}
	return "not asking for a node"
}

// Replicas are the pending pods of one workload that have the same outcome.
type Replicas []*plan.PodOutcome

// Outcome words what becomes of them.
func (r Replicas) Outcome() string { return summary(r[0]) }

// Obstacle is the reason that is most worth changing, if they have any. It may name a node group.
func (r Replicas) Obstacle() plan.GroupReason {
	if pod := r[0]; pod.Reason == nil && pod.Status == plan.NotTriggerScaleUp {
		return lo.MinBy(pod.Groups, func(a, b plan.GroupReason) bool { return distance(a) < distance(b) })
	}
	return plan.GroupReason{Reason: r[0].Reason}
}

// distance is least for a node group that would hold the pod, since that is what to change, and most for one that the pod is not meant for.
func distance(group plan.GroupReason) int {
	switch {
	case group.Suits:
		return 0
	case group.Code == "TaintToleration":
		return 2
	case group.Code == "NodeAffinity":
		return 3
	}
	return 1
}

// Pending sorts the pending pods into replicas.
func Pending(decision *plan.Plan) []Replicas {
	type key struct {
		workload, summary, reason string
		groups                    *plan.GroupReason
	}
	return lo.PartitionBy(Replicas(decision.Pods), func(pod *plan.PodOutcome) key {
		k := key{workload: pod.Workload, summary: summary(pod), reason: lo.FromPtr(pod.Reason).Message}
		if len(pod.Groups) > 0 {
			k.groups = &pod.Groups[0]
		}
		return k
	})
}

const (
	// maxRows is how many different reasons a plan gives for one workload.
	maxRows = 6
	// maxNamed is how many of the node groups with one reason are named.
	maxNamed = 3
)

func (p *page) pendingPods() {
	if len(p.plan.Pods) > 0 {
		p.heading("Pending pods")
	}
	for _, pods := range Pending(p.plan) {
		p.line("  %s: %d %s", pods[0].Workload, len(pods), pods.Outcome())
		p.table("    ", p.podReasons(pods[0], maxRows))
	}
	if injected := p.plan.InjectedPods; injected != (plan.InjectedPods{}) {
		p.line("  Yet to be created: %d ask for nodes, and %d are beyond --pod-injection-limit", injected.Kept, injected.Skipped)
	}
}

func (p *page) podReasons(pod *plan.PodOutcome, limit int) [][]string {
	if pod.Reason != nil {
		return p.reasonRows(pod.Reason)
	} else if pod.Status != plan.NotTriggerScaleUp {
		return nil
	}
	byDistance := lo.GroupBy(pod.Groups, distance)
	return p.groupRows(slices.Concat(byDistance[0], byDistance[1], byDistance[2], byDistance[3]), limit)
}

// cause is a reason without its facts.
type cause struct{ code, message, fix string }

func causeOf(reason *why.Reason) cause { return cause{reason.Code, reason.Message, reason.Fix} }

// groupRows gives one row to the node groups that have the same facts, and one fix to those that have the same cause.
func (p *page) groupRows(groups []plan.GroupReason, limit int) (rows [][]string) {
	type facts struct {
		detail string
		until  time.Time
	}
	left := len(groups)
	for _, sameCause := range lo.PartitionBy(groups, func(r plan.GroupReason) cause { return causeOf(r.Reason) }) {
		if limit == 0 {
			break
		}
		for _, same := range lo.Slice(lo.PartitionBy(sameCause, func(r plan.GroupReason) facts { return facts{r.Detail, r.Until} }), 0, limit) {
			names := lo.Map(same, func(r plan.GroupReason, _ int) string { return r.Group })
			rows, left, limit = append(rows, []string{Some(names), p.message(same[0].Reason)}), left-len(same), limit-1
		}
		rows = append(rows, p.reasonRows(sameCause[0].Reason, "")[1:]...)
	}
	if left > 0 {
		rows = append(rows, []string{fmt.Sprintf("(%d more groups)", left), "ask about one of the pods to see them all"})
	}
	return rows
}

// Some lists the first few names, and counts the rest.
func Some(names []string) string {
	if len(names) <= maxNamed+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
}
