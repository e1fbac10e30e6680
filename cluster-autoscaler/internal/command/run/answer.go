package run

import (
	"context"

	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/loop"
)

// runAndAnswer runs the loop, and answers the plugin for as long.
func (a *autoscaler) runAndAnswer(ctx context.Context, config loop.Config) {
	running, record := loop.New(config), config.Report.Record
	a.questions.Lead(running, record)
	defer a.questions.StandBy()
	running.Run(ctx)
	if record.Verdict != nil {
		tally := record.Verdict.Verdict().Tally
		klog.FromContext(ctx).Info("Dry run: final verdict", "agreed", tally.Of(answer.Agreed), "differed", tally.Of(answer.Differed), "open", tally.Of(answer.Open))
	}
}
