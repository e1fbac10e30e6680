package verdict

import (
	"context"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/report/render"
)

func tainted(node *plan.NodeOutcome) bool {
	return node != nil && node.Object != nil && cluster.FindTaint(node.Object, wellknown.ToBeDeletedTaint) != nil
}

func leaving(node *plan.NodeOutcome) bool {
	return node == nil || node.State == plan.Deleting || node.State == plan.Suspended || tainted(node)
}

func (c *Comparer) compareRemovals(ctx context.Context, decision *plan.Plan, now time.Time) {
	nodes := lo.KeyBy(decision.Nodes, func(node *plan.NodeOutcome) string { return node.Name })
	for _, before := range c.last.Nodes {
		if before.Group != "" && !leaving(before) && leaving(nodes[before.Name]) {
			c.judgeRemoval(ctx, before, tainted(nodes[before.Name]), now)
		}
	}
	want := func(name string, cause func() string) {
		if node := nodes[name]; !leaving(node) && c.removals[name] == nil {
			c.removals[name] = c.open(answer.RemoveNode, node.Group, name, now)
			c.removals[name].Ours, c.removals[name].Reason = 1, cause()
		}
	}
	for _, deletion := range decision.NodeDeletions {
		want(deletion.Node, func() string { return render.DeletionCause(decision, deletion) })
	}
	for _, replacement := range decision.Replacements {
		for _, name := range lo.Ternary(replacement.WaitsFor == nil, replacement.Remove, nil) {
			want(name, func() string { return "consolidation would replace it with " + render.Added(replacement.Add) })
		}
	}
	for name, current := range c.removals {
		if now.Sub(current.moved) > c.patience || nodes[name] == nil {
			c.settle(ctx, current, answer.Differed)
		}
		if nodes[name] == nil {
			delete(c.removals, name)
		}
	}
}

// judgeRemoval goes by the last plan in which the node was still in use.
func (c *Comparer) judgeRemoval(ctx context.Context, node *plan.NodeOutcome, sawTaint bool, now time.Time) {
	current := c.removals[node.Name]
	delete(c.removals, node.Name)
	if current == nil {
		current = c.open(answer.RemoveNode, node.Group, node.Name, now)
		switch reason := lo.FromPtr(render.Keeping(node)); {
		case node.Unneeded():
			// The timers of the two started at different times.
			current.Ours, current.Reason = 1, "it was unneeded, and would have gone later: "+render.Facts(&reason)
		case sawTaint:
			current.Reason = render.Facts(&reason)
		default:
			current.Reason = render.Facts(&reason) + " (no autoscaler's taint was seen, so a person or Azure may have removed it)"
		}
	}
	current.Theirs = 1
	c.settle(ctx, current, lo.Ternary(current.Ours == 1, answer.Agreed, answer.Differed))
}
