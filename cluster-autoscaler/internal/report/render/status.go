package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

const (
	maxWorkloads = 200
	maxRecent    = 20
	// maxInStatus is how many workloads and actions Status prints.
	maxInStatus = 10
)

// Summarize cuts a plan and the history down to what status and watch show.
func Summarize(decision *plan.Plan, actions []answer.Action, withNodes bool) answer.Status {
	status := answer.Status{
		Version: answer.Version, Time: decision.Time, Halted: decision.NotSafeToAutoscale, Counts: decision.Counts, Groups: decision.NodeGroups,
		PendingPods: len(decision.Pods), Cost: decision.Cost, Replacements: decision.Replacements,
		Actions: lo.Filter(actions, func(action answer.Action, i int) bool {
			return action.Outcome == answer.UnderWay || i >= len(actions)-maxRecent
		}),
	}
	pending := Pending(decision)
	stuck := func(pods Replicas) int { return lo.Ternary(pods[0].Status == plan.NotTriggerScaleUp, 1, 0) }
	slices.SortStableFunc(pending, func(a, b Replicas) int { return cmp.Or(stuck(b)-stuck(a), len(b)-len(a)) })
	status.Pending = lo.Map(lo.Slice(pending, 0, maxWorkloads), func(pods Replicas, _ int) answer.Workload {
		pod, obstacle := pods[0], pods.Obstacle()
		return answer.Workload{
			Name: pod.Workload, Pods: len(pods), Status: pod.Status, Outcome: pods.Outcome(), Example: pod.Namespace + "/" + pod.Name, Reason: obstacle.Reason, Group: obstacle.Group,
		}
	})
	groups := lo.KeyBy(decision.NodeGroups, func(group plan.NodeGroupStatus) string { return group.ID })
	for _, node := range lo.Ternary(withNodes, decision.Nodes, nil) {
		brief := answer.Node{Name: node.Name, Group: node.Group, State: node.State, Utilization: node.Utilization, Unneeded: node.Unneeded()}
		if price := groups[node.Group].Price; price != nil && node.State != plan.Suspended {
			brief.CostPerHour = price.Of(lo.FromPtr(node.Object).Labels[corev1.LabelInstanceTypeStable])
		}
		if reason := Keeping(node); reason != nil {
			brief.Code, brief.Why = reason.Code, (&page{plan: decision}).message(reason)
		}
		status.Nodes = append(status.Nodes, brief)
	}
	return status
}

// Headline counts the nodes and the pending pods, and gives the cost if it is known.
func Headline(status *answer.Status) string {
	text := fmt.Sprintf("%s (%d ready), %s", Count(status.Counts.Registered, "node"), status.Counts.Ready, Count(status.PendingPods, "pending pod"))
	if cost := status.Cost; cost != nil {
		text += ", " + Money(cost.Before, cost.Currency) + " an hour"
	}
	return text
}

// Activity says what is going on in a node group. It is empty if nothing is.
func Activity(group plan.NodeGroupStatus) string {
	var parts []string
	for _, count := range []lo.Entry[string, int]{
		{Key: "starting", Value: group.Upcoming}, {Key: "leaving", Value: group.Counts.Deleting}, {Key: "unneeded", Value: group.Unneeded}, {Key: "unready", Value: group.Counts.Unready},
	} {
		if count.Value > 0 {
			parts = append(parts, fmt.Sprint(count.Value, " ", count.Key))
		}
	}
	if group.Blocked != nil {
		parts = append(parts, "cannot grow")
	}
	return strings.Join(parts, ", ")
}

// Obstacle words a workload's reason, with the node group that has it.
func Obstacle(workload answer.Workload) string {
	if workload.Reason == nil {
		return ""
	}
	return strings.TrimPrefix(workload.Group+": "+Facts(workload.Reason), ": ")
}

func pageOf(status *answer.Status) *page {
	return &page{plan: &plan.Plan{Time: status.Time, NodeGroups: status.Groups, Cost: status.Cost, Replacements: status.Replacements}}
}

// Status describes the node groups, the pending pods and the latest actions.
func Status(status *answer.Status) string {
	p := pageOf(status)
	p.line("%s", status.Source.Build)
	p.line("%s", Headline(status))
	if status.Tally != nil {
		p.line("%s; see kubectl tideline verdict", Tally(*status.Tally))
	}
	if status.Halted != nil {
		p.heading("Nothing is scaled")
		p.table("  ", p.reasonRows(status.Halted))
	}
	rows := [][]string{{"GROUP", "VM SIZE", "MIN", "TARGET", "MAX", "READY", "NOW"}}
	for _, g := range status.Groups {
		rows = append(rows, []string{g.ID, g.VMSize, strconv.Itoa(g.Min), strconv.Itoa(g.Target), strconv.Itoa(g.Max), strconv.Itoa(g.Counts.Ready), Activity(g)})
	}
	p.section("Node groups", rows)
	p.blockedGroups()
	if len(status.Pending) > 0 {
		p.heading("Pending pods")
	}
	listed := 0
	for _, workload := range lo.Slice(status.Pending, 0, maxInStatus) {
		p.line("  %s: %d %s", workload.Name, workload.Pods, workload.Outcome)
		if listed += workload.Pods; workload.Reason != nil {
			namespace, name, _ := strings.Cut(workload.Example, "/")
			p.line("    %s", Obstacle(workload))
			p.line("    > kubectl tideline why -n %s pod/%s", namespace, name)
		}
	}
	if more := status.PendingPods - listed; more > 0 {
		p.line("  and %d more; kubectl tideline plan lists them all", more)
	}
	if len(status.Actions) > 0 {
		p.heading("Latest actions")
		p.table("  ", actionRows(lo.Subset(status.Actions, -maxInStatus, maxInStatus)))
	}
	return p.String()
}

// Cost describes what each node group costs, and what would cost less.
func Cost(status *answer.Status) string {
	p, rows := pageOf(status), [][]string{{"GROUP", "VM SIZE", "VMS", "A VM AN HOUR", "AN HOUR", "A MONTH"}}
	for _, g := range slices.SortedStableFunc(slices.Values(status.Groups), func(a, b plan.NodeGroupStatus) int { return cmp.Compare(b.CostPerHour, a.CostPerHour) }) {
		money := []string{"-", "-", "-"}
		if price := g.Price; price != nil {
			money = []string{Money(price.PerHour, price.Currency), Money(g.CostPerHour, price.Currency), Monthly(g.CostPerHour, price.Currency)}
		}
		rows = append(rows, append([]string{g.ID, g.VMSize, strconv.Itoa(g.Target)}, money...))
	}
	p.section("Node groups", rows)
	if status.Cost == nil {
		p.heading("The autoscaler has no prices.")
		p.line("  > start it with --report-cost, which reads Azure's list prices and changes no decision")
	}
	p.cost()
	p.replacements()
	return p.String()
}
