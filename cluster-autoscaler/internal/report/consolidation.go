package report

import (
	"context"
	"fmt"
	"strings"

	"github.com/samber/lo"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/report/render"
)

// replacement reports the start or the end of one.
func (r *Reporter) replacement(ctx context.Context, event plan.ReplacementEvent, cost *plan.Cost) {
	if r.options.Loop.DryRun {
		return
	}
	what := fmt.Sprintf("%s with %s", strings.Join(event.Remove, ", "), render.Added(event.Add))
	saving := render.Money(event.SavesPerHour, lo.FromPtr(cost).Currency)
	kind, message := normal, "Replacing "+what+", to save "+saving+" an hour"
	switch event.Reason {
	case why.ReplacementFinished:
		message = "Replaced " + what + ", which saves " + saving + " an hour"
	case why.ReplacementFailed:
		kind, message = warning, "Gave up replacing "+what+": "+event.Cause
	}
	klog.FromContext(ctx).Info(message, "reason", event.Reason)
	r.statusEvent(kind, event.Reason, message)
	for _, node := range lo.Ternary(event.Reason == why.ReplacementFinished, nil, event.Remove) {
		r.nodeEvent(node, kind, event.Reason, message)
	}
	r.Metrics.Replacement(event.Reason)
}
