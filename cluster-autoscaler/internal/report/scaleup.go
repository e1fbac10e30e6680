package report

import (
	"context"
	"fmt"
	"strings"

	"github.com/samber/lo"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// maxPodEvents keeps one loop iteration from overflowing the recorder's queue of 1,000.
const maxPodEvents = 400

// maxConsumerEvents is for the pods of ProvisioningRequests, whose events have no reason.
const maxConsumerEvents = 50

// NotTriggerScaleUp tells the pods that no node group can help why not. The event repeats while that holds,
// since events expire.
func (r *Reporter) NotTriggerScaleUp(decision *plan.Plan) {
	r.emitted.sweep()
	r.buffersNotTriggered(decision)
	written, consumers := 0, 0
	for _, pod := range decision.Pods {
		if pod.Reason != nil && pod.Reason.Code == why.ConsumesRequest && pod.Unschedulable && consumers < maxConsumerEvents &&
			r.emit(podReference(pod.Source), normal, "", pod.Reason.String) {
			consumers++
		}
		if pod.Status == plan.NotTriggerScaleUp && written < maxPodEvents &&
			r.emit(podReference(pod.Source), normal, why.NotTriggerScaleUp, func() string { return NotTriggerScaleUpMessage(pod) }) {
			written++
		}
	}
}

// NotTriggerScaleUpMessage keeps upstream's counts of groups by cause, which people search for, and then
// names the node groups and what to change.
func NotTriggerScaleUpMessage(pod *plan.PodOutcome) string {
	message := "pod didn't trigger scale-up: "
	var claims string
	if len(pod.Claims) > 0 {
		claims = "; claims: " + strings.Join(pod.Claims, ", ")
	}
	if pod.Reason != nil {
		return message + pod.Reason.String() + claims
	}
	var counts []string
	for _, cause := range lo.PartitionBy(pod.Groups, func(r plan.GroupReason) string { return r.Message }) {
		counts = append(counts, fmt.Sprintf("%d %s", len(cause), cause[0].Message))
	}
	message += strings.Join(counts, ", ") + claims + "; groups: " + byGroups(pod.Groups, func(r plan.GroupReason) string { return r.Fix })
	if detailed := lo.Filter(pod.Groups, func(r plan.GroupReason, _ int) bool { return r.Detail != "" }); len(detailed) > 0 {
		message += "; facts: " + byGroups(detailed, func(r plan.GroupReason) string { return r.Detail })
	}
	return message
}

// byGroups gives each text once, after the node groups that it is about.
func byGroups(reasons []plan.GroupReason, text func(plan.GroupReason) string) string {
	return strings.Join(lo.Map(lo.PartitionBy(reasons, text), func(alike []plan.GroupReason, _ int) string {
		return fmt.Sprintf("[%s: %s]", strings.Join(lo.Map(alike, func(r plan.GroupReason, _ int) string { return r.Group }), ", "), text(alike[0]))
	}), " ")
}

// ScaleUpStarted reports the increases that are about to be sent.
func (r *Reporter) ScaleUpStarted(decision *plan.Plan) {
	for _, increase := range decision.ScaleUp {
		r.statusEvent(normal, why.ScaledUpGroup, fmt.Sprintf("Scale-up: setting group %s size to %d instead of %d (max: %d)", increase.Group, increase.To, increase.From, increase.Max))
	}
}

// ScaleUpEnded reports Azure's answers to the plan's increases.
func (r *Reporter) ScaleUpEnded(ctx context.Context, decision *plan.Plan, outcomes []cloud.Outcome) {
	messages := map[string]string{}
	for i, increase := range decision.ScaleUp {
		outcome, group := outcomes[i], decision.NodeGroup(increase.Group)
		r.Record.increase(ctx, decision, increase, outcome)
		if outcome.Err != nil {
			r.warn(ctx, why.FailedToScaleUpGroup, fmt.Sprintf("Scale-up failed for group %s: %s", increase.Group, outcome.Err))
			r.Metrics.FailedScaleUp(group, "cloudProviderError", increase.To-increase.From-outcome.Added)
			if increase.To = increase.From + outcome.Added; outcome.Added == 0 {
				continue
			}
		}
		klog.FromContext(ctx).Info("Scaled up", "group", increase.Group, "from", increase.From, "to", increase.To, "pods", increase.Pods)
		r.statusEvent(normal, why.ScaledUpGroup, fmt.Sprintf("Scale-up: group %s size set to %d instead of %d (max: %d)", increase.Group, increase.To, increase.From, increase.Max))
		r.Metrics.ScaledUp(group, outcome.Added)
		messages[increase.Group] = fmt.Sprintf("{%s %d->%d (max: %d)}", increase.Group, increase.From, increase.To, increase.Max)
	}
	r.buffersTriggered(decision, messages)
	written := 0
	for _, pod := range decision.Pods {
		if message := messages[pod.Group]; pod.Status == plan.TriggersScaleUp && message != "" && written < maxPodEvents &&
			r.emit(podReference(pod.Source), normal, why.TriggeredScaleUp, text("pod triggered scale-up: ["+message+"]")) {
			written++
		}
	}
}
