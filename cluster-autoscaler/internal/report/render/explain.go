package render

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/duration"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
)

// Pod explains what the plan does for a pod, and why.
func Pod(decision *plan.Plan, pod *plan.PodOutcome) string {
	p, key := &page{plan: decision}, pod.Namespace+"/"+pod.Name
	switch pod.Status {
	case plan.TriggersScaleUp:
		up := p.plan.ScaleUp[slices.IndexFunc(p.plan.ScaleUp, func(up plan.Increase) bool { return up.Group == pod.Group })]
		p.line("Pod %s gets a new node: group %s grows from %d to %d.", key, up.Group, up.From, up.To)
	case plan.FitsUpcoming:
		p.line("Pod %s waits for a node of group %s that is starting.", key, pod.Group)
	case plan.FitsExisting:
		p.line("Pod %s fits node %s, and needs no new one.", key, pod.Node)
	case plan.NotTriggerScaleUp:
		p.line("Pod %s asks for a node, and no group can help.", key)
	case plan.Scheduled:
		p.line("Pod %s is not pending: it is on node %s.", key, pod.Node)
	default:
		p.line("Pod %s does not ask for a node.", key)
	}
	p.table("  ", p.podReasons(pod, len(pod.Groups)))
	if len(pod.Claims) > 0 {
		p.line("  Its claims: %s", strings.Join(pod.Claims, ", "))
	}
	return p.String()
}

// Node explains whether a node is unneeded, and what keeps it.
func Node(decision *plan.Plan, node *plan.NodeOutcome) string {
	p := &page{plan: decision}
	replacement, replaced := lo.Find(decision.Replacements, func(r plan.Replacement) bool { return slices.Contains(r.Remove, node.Name) })
	reason := node.Reason
	switch {
	case replaced:
		p.line("Node %s is to be replaced, which saves %s a month: %s with %s.", node.Name,
			Monthly(replacement.SavesPerHour, lo.FromPtr(decision.Cost).Currency), strings.Join(replacement.Remove, ", "), Added(replacement.Add))
		reason = lo.Ternary(replacement.Phase == checkpoint.Planned, replacement.WaitsFor, reason)
	case node.Reason == nil:
		p.line("Node %s is unneeded, and its removal starts now.", node.Name)
	case node.Unneeded():
		p.line("Node %s has been unneeded for %s.", node.Name, duration.HumanDuration(p.plan.Time.Sub(node.UnneededSince)))
	default:
		p.line("Node %s stays.", node.Name)
	}
	if reason != nil {
		p.table("  ", p.reasonRows(reason))
	}
	if node.NotReplaced != nil && node.NotReplaced.Message != lo.FromPtr(reason).Message {
		p.table("  ", p.reasonRows(node.NotReplaced, "It is not replaced:"))
	}
	if group := decision.NodeGroup(node.Group); group != nil {
		p.line("  It is %s and %s used. Group %s has size %d, within %d to %d.", node.State, percent(node.Utilization), group.ID, group.Target, group.Min, group.Max)
	}
	return p.String()
}
