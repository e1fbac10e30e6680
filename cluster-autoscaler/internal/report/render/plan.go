package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// Plan describes the scale-ups, the unneeded nodes, the pending pods and the nodes that stay.
func Plan(decision *plan.Plan) string {
	p := &page{plan: decision}
	if decision.NotSafeToAutoscale != nil {
		p.heading("Nothing is scaled: " + decision.NotSafeToAutoscale.String())
	}
	p.scaleUps()
	p.unneededNodes()
	p.pendingPods()
	p.unremovableNodes()
	return p.String()
}

func (p *page) scaleUps() {
	if len(p.plan.ScaleUp) == 0 {
		p.heading("No group grows.")
	} else {
		p.heading("Groups to grow")
		rows := [][]string{{"GROUP", "SIZE", "FROM", "TO", "MAX", "PODS"}}
		for _, up := range p.plan.ScaleUp {
			rows = append(rows, []string{up.Group, p.plan.NodeGroup(up.Group).VMSize, strconv.Itoa(up.From), strconv.Itoa(up.To), strconv.Itoa(up.Max), strconv.Itoa(up.Pods)})
		}
		p.table("  ", rows)
	}
	var blocked [][]string
	for _, group := range p.plan.NodeGroups {
		if group.Blocked != nil {
			blocked = append(blocked, p.reasonRows(group.Blocked, group.ID)...)
		}
	}
	if len(blocked) > 0 {
		p.heading("Groups that cannot grow")
		p.table("  ", blocked)
	}
}

func (p *page) when(node *plan.NodeOutcome) string {
	switch reason := node.Reason; {
	case reason == nil:
		return "now"
	case reason.Until.IsZero():
		return "later: " + reason.Message
	default:
		return "in " + p.remaining(reason.Until) + ": " + reason.Message
	}
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func (p *page) unneededNodes() {
	rows := [][]string{{"NODE", "GROUP", "USED", "DRAIN", "WHEN"}}
	var fixes []string
	for _, node := range p.plan.Nodes {
		if node.Unneeded() {
			rows = append(rows, []string{node.Name, node.Group, percent(node.Utilization), map[bool]string{true: "no", false: "yes"}[node.Empty], p.when(node)})
			if node.Reason != nil && node.Reason.Fix != "" && !slices.Contains(fixes, node.Reason.Fix) {
				fixes = append(fixes, node.Reason.Fix)
			}
		}
	}
	for _, deletion := range p.plan.InstanceDeletions {
		rows = append(rows, []string{"(machine " + deletion.Instance.Name + ")", deletion.Group, "-", "no", "now: " + strings.ToLower(string(deletion.Cause))})
	}
	if len(rows) == 1 {
		p.heading("No node is unneeded.")
		return
	}
	p.heading("Nodes to remove")
	p.table("  ", rows)
	for _, fix := range fixes {
		p.line("  > %s", fix)
	}
}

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

func (p *page) podReasons(pod *plan.PodOutcome) (rows [][]string) {
	if pod.Reason != nil {
		rows = p.reasonRows(pod.Reason)
	}
	if pod.Status != plan.NotTriggerScaleUp || pod.Reason != nil {
		return rows
	}
	// Groups that would hold the pod come first: they are what to change.
	for _, suits := range []bool{true, false} {
		for _, group := range pod.Groups {
			if group.Suits == suits {
				rows = append(rows, p.reasonRows(group.Reason, group.Group)...)
			}
		}
	}
	return rows
}

func (p *page) pendingPods() {
	type key struct {
		workload, summary, reason string
		groups                    *plan.GroupReason
	}
	var firsts []*plan.PodOutcome
	var counts []int
	index := map[key]int{}
	for _, pod := range p.plan.Pods {
		k := key{workload: pod.Workload, summary: summary(pod)}
		if pod.Reason != nil {
			k.reason = pod.Reason.Message
		}
		if len(pod.Groups) > 0 {
			k.groups = &pod.Groups[0]
		}
		if _, ok := index[k]; !ok {
			index[k], firsts, counts = len(firsts), append(firsts, pod), append(counts, 0)
		}
		counts[index[k]]++
	}
	if len(firsts) > 0 {
		p.heading("Pending pods")
	}
	for i, pod := range firsts {
		p.line("  %s: %d %s", pod.Workload, counts[i], summary(pod))
		p.table("    ", p.podReasons(pod))
	}
}

// maxListed is how many nodes that are kept for one and the same reason are named.
const maxListed = 10

func (p *page) unremovableNodes() {
	var reasons []*why.Reason
	nodes := map[why.Reason][]*plan.NodeOutcome{}
	for _, node := range p.plan.Nodes {
		if !node.Unneeded() {
			if nodes[*node.Reason] == nil {
				reasons = append(reasons, node.Reason)
			}
			nodes[*node.Reason] = append(nodes[*node.Reason], node)
		}
	}
	if len(reasons) == 0 {
		return
	}
	p.heading("Nodes that stay")
	rows := [][]string{{"NODE", "GROUP", "USED", "WHY"}}
	for _, reason := range reasons {
		sameReason := nodes[*reason]
		for _, node := range sameReason[:min(len(sameReason), maxListed)] {
			used := percent(node.Utilization)
			if node.Group == "" || reason.Code == why.BeingRemoved {
				used = "-"
			}
			rows = append(rows, []string{node.Name, cmp.Or(node.Group, "-"), used, p.message(reason)})
		}
		if more := len(sameReason) - maxListed; more > 0 {
			rows = append(rows, []string{fmt.Sprintf("(%d more)", more), "", "", "the same; -o json lists them all"})
		}
		rows = append(rows, p.reasonRows(reason, "", "", "")[1:]...)
	}
	p.table("  ", rows)
}
