package verdict

import (
	"context"
	"fmt"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/report/render"
)

// compareScaleUps counts nodes and not steps, since the other side may reach a size in several.
func (c *Comparer) compareScaleUps(ctx context.Context, decision *plan.Plan, now time.Time) {
	before := lo.KeyBy(c.last.NodeGroups, func(group plan.NodeGroupStatus) string { return group.ID })
	increases := lo.KeyBy(decision.ScaleUp, func(increase plan.Increase) string { return increase.Group })
	for _, group := range decision.NodeGroups {
		grown := 0
		if earlier, known := before[group.ID]; known && earlier.Err == nil && group.Err == nil {
			grown = max(group.Target-earlier.Target, 0)
		}
		increase, wanted := increases[group.ID]
		current := c.scaleUps[group.ID]
		if !wanted && grown == 0 {
			continue
		}
		// A wish that comes after a pause is for other pods.
		if current == nil || current.Result == answer.Differed && (current.Theirs >= current.Ours && grown > 0 || wanted && now.Sub(current.wanted) > c.patience) {
			current = c.open(answer.ScaleUp, group.ID, "", now)
			c.scaleUps[group.ID] = current
		}
		if grown > 0 {
			current.Theirs, current.moved = current.Theirs+grown, now
			if current.Ours < current.Theirs {
				c.judgeGrowth(current, decision, group)
			}
		}
		if wanted {
			if ours := current.Theirs + increase.To - increase.From; ours > current.Ours {
				current.Ours, current.moved, current.Reason = ours, now, render.IncreaseCause(decision, increase)
			}
			current.wanted = now
		}
	}
	for id, current := range c.scaleUps {
		switch quiet := now.Sub(current.moved); {
		case current.Ours == current.Theirs:
			c.settle(ctx, current, answer.Agreed)
			delete(c.scaleUps, id)
		case quiet > c.patience:
			if c.settle(ctx, current, answer.Differed); min(quiet, now.Sub(current.wanted)) > lateness {
				delete(c.scaleUps, id)
			}
		}
	}
}

// judgeGrowth deals with nodes that the dry run has not asked for. The other side may just have seen the pods first.
func (c *Comparer) judgeGrowth(current *comparison, decision *plan.Plan, group plan.NodeGroupStatus) {
	if current.Ours > 0 {
		return
	}
	if other, chosen := lo.Find(c.last.ScaleUp, func(increase plan.Increase) bool { return c.stillOwed(increase.Group) }); chosen {
		current.Reason = fmt.Sprintf("it would have grown %s from %d to %d, by the expander %s: %s", other.Group, other.From, other.To, c.expanders, render.IncreaseCause(c.last, other))
	} else {
		current.Reason = whyNotGrown(c.last, group.ID)
	}
	// Pods that were pending before have had their answer, which was not this group.
	known := lo.SliceToMap(c.last.Pods, func(pod *plan.PodOutcome) (string, bool) {
		return pod.Namespace + "/" + pod.Name, pod.Status == plan.TriggersScaleUp || pod.Status == plan.NotTriggerScaleUp
	})
	waiting := lo.Filter(decision.Pods, func(pod *plan.PodOutcome, _ int) bool {
		return pod.Status == plan.FitsUpcoming && pod.Group == group.ID && !known[pod.Namespace+"/"+pod.Name]
	})
	if len(waiting) > 0 {
		current.Ours, current.Reason = min(len(waiting), current.Theirs), "the other was first, and its new nodes are for "+render.Count(len(waiting), "pending pod")
	}
}

func (c *Comparer) stillOwed(group string) bool {
	current := c.scaleUps[group]
	return current != nil && current.Theirs < current.Ours
}

func whyNotGrown(decision *plan.Plan, id string) string {
	if decision.NotSafeToAutoscale != nil {
		return "nothing is scaled: " + render.Facts(decision.NotSafeToAutoscale)
	}
	for _, pods := range render.Pending(decision) {
		pod := pods[0]
		if group, found := lo.Find(pod.Groups, func(r plan.GroupReason) bool { return r.Group == id }); found {
			return fmt.Sprintf("the group does not help %s: %s", pod.Workload, render.Facts(group.Reason))
		}
	}
	if len(decision.Pods) == 0 {
		return "no pod was pending"
	}
	pods := render.Pending(decision)[0]
	text := fmt.Sprintf("%s has %s %s", pods[0].Workload, render.Count(len(pods), "pod"), pods.Outcome())
	if pods[0].Reason != nil {
		text += ": " + render.Facts(pods[0].Reason)
	}
	return text
}
