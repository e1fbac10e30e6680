package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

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
	p.replacements()
	p.pendingPods()
	p.provisioningRequests()
	p.capacityBuffers()
	p.capacityQuotas()
	p.unremovableNodes()
	p.cost()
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
	p.blockedGroups()
}

func (p *page) blockedGroups() {
	blocked := lo.FilterMap(p.plan.NodeGroups, func(group plan.NodeGroupStatus, _ int) (plan.GroupReason, bool) {
		return plan.GroupReason{Group: group.ID, Reason: group.Blocked}, group.Blocked != nil
	})
	p.section("Groups that cannot grow", p.groupRows(blocked, len(blocked)))
}

func (p *page) when(reason *why.Reason) string {
	switch {
	case reason == nil:
		return "now"
	case reason.Until.IsZero():
		return "later: " + Facts(reason)
	default:
		return "in " + p.remaining(reason.Until) + ": " + Facts(reason)
	}
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func (p *page) unneededNodes() {
	rows := [][]string{{"NODE", "GROUP", "USED", "DRAIN", "WHEN"}}
	var fixes []string
	for _, node := range p.plan.Nodes {
		if node.Unneeded() {
			rows = append(rows, []string{node.Name, node.Group, percent(node.Utilization), lo.Ternary(node.Empty, "no", "yes"), p.when(node.Reason)})
			fixes = append(fixes, lo.FromPtr(node.Reason).Fix)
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
	p.fixes(fixes)
}

func (p *page) fixes(fixes []string) {
	for _, fix := range lo.Uniq(lo.Compact(fixes)) {
		p.line("  > %s", fix)
	}
}

// Keeping is what keeps a node. It prefers what consolidation has found to a utilization, which keeps no node from it.
func Keeping(node *plan.NodeOutcome) *why.Reason {
	if node.NotReplaced != nil && node.Reason != nil && (node.Reason.Code == why.UtilizationTooHigh || node.Reason.Code == why.NoPlaceForPod) {
		return node.NotReplaced
	}
	return node.Reason
}

// maxListed is how many nodes that are kept for one and the same reason are named.
const maxListed = 10

func (p *page) unremovableNodes() {
	nodes := slices.DeleteFunc(slices.Clone(p.plan.Nodes), func(node *plan.NodeOutcome) bool { return node.Unneeded() || p.isReplaced(node) })
	if len(nodes) == 0 {
		return
	}
	p.heading("Nodes that stay")
	rows := [][]string{{"NODE", "GROUP", "USED", "WHY"}}
	for _, sameReason := range lo.PartitionBy(nodes, func(node *plan.NodeOutcome) cause { return causeOf(Keeping(node)) }) {
		reason := Keeping(sameReason[0])
		for _, node := range sameReason[:min(len(sameReason), maxListed)] {
			used := percent(node.Utilization)
			if node.Group == "" || reason.Code == why.BeingRemoved {
				used = "-"
			}
			rows = append(rows, []string{node.Name, cmp.Or(node.Group, "-"), used, p.message(Keeping(node))})
		}
		if more := len(sameReason) - maxListed; more > 0 {
			rows = append(rows, []string{fmt.Sprintf("(%d more)", more), "", "", "the same; -o json lists them all"})
		}
		rows = append(rows, p.reasonRows(reason, "", "", "")[1:]...)
	}
	p.table("  ", rows)
}
