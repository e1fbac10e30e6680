// Package report tells people what was decided and done. It words the logs and events, and passes
// the same facts to the metrics and the status ConfigMap.
package report

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report/metrics"
	"tideline.internal/cluster-autoscaler/internal/report/status"
)

// Reporter reports. What concerns a whole plan is for the loop alone to call; the rest is safe
// for concurrent use.
type Reporter struct {
	Metrics *metrics.Metrics
	Record  *Record

	options *options.Options
	events  EventSink
	status  *status.Writer
	// emitted and logged hold back repeats of the same event, and of the same warning in the log.
	emitted, logged repeats
	// intended is what the last plan of a dry run would have done.
	intended map[string]bool
}

// New returns a reporter. In a dry run it writes nothing.
func New(opts *options.Options, metrics *metrics.Metrics, events EventSink, client kubernetes.Interface) *Reporter {
	if opts.Loop.DryRun {
		events = nil
	}
	record := newRecord(opts)
	return &Reporter{Metrics: metrics, Record: record, options: opts, events: events, status: status.NewWriter(client, opts, &record.History)}
}

const (
	normal  = corev1.EventTypeNormal
	warning = corev1.EventTypeWarning
)

func (r *Reporter) warn(ctx context.Context, reason, message string) {
	if r.logged.isNew(repeatKey{reason: reason, text: message}) {
		klog.FromContext(ctx).Error(nil, message, "reason", reason)
	}
	r.statusEvent(warning, reason, message)
}

// Decided reports what a fresh plan has found.
func (r *Reporter) Decided(ctx context.Context, decision *plan.Plan, priorityConfig *corev1.ConfigMap) {
	logger := klog.FromContext(ctx)
	r.Metrics.Observe(decision)
	r.logged.sweep()
	r.Record.decided(ctx, decision)
	for _, panicked := range decision.Panics {
		if r.logged.isNew(repeatKey{reason: "panic", text: panicked.Value}) {
			logger.Error(errors.New(panicked.Value), "Skipped after a panic", "subject", panicked.Subject, "stack", panicked.Stack)
		}
	}
	for _, flag := range decision.TimeLimitsReached {
		r.warn(ctx, why.TimeLimitReached, "A decision was cut short by --"+flag+", and the next carries on from there")
	}
	for _, notice := range decision.Notices {
		r.warn(ctx, notice.Reason, notice.Message)
	}
	for _, notice := range decision.PriorityNotices {
		r.configMapEvent(priorityConfig.Name, priorityConfig.UID, warning, notice.Reason, notice.Message)
	}
	for _, difference := range decision.Dissimilar {
		if r.logged.isNew(repeatKey{text: difference}) {
			logger.V(1).Info("Node groups are not balanced with each other", "why", difference)
		}
	}
	for _, failure := range decision.FailedScaleUps {
		r.warn(ctx, failure.Event, fmt.Sprintf("Scale-up of group %s failed with %s: %s", failure.Group, failure.Code, failure.Message))
		r.Metrics.FailedScaleUp(decision.NodeGroup(failure.Group), failure.Metric, failure.Nodes)
	}
	for _, group := range decision.NodeGroups {
		if group.Err != nil && r.logged.isNew(repeatKey{reason: group.ID, text: group.Err.Code}) {
			logger.Error(group.Err, "Node group is not scaled", "group", group.ID)
		}
	}
	for _, event := range decision.ReplacementEvents {
		r.replacement(ctx, event, decision.Cost)
	}
	if decision.NotSafeToAutoscale != nil {
		r.warn(ctx, why.ClusterUnhealthy, decision.NotSafeToAutoscale.String())
	}
	if decision.Limits[why.MaxNodesTotal] {
		r.statusEvent(warning, why.MaxNodesTotalReached, fmt.Sprintf("Max total nodes in cluster reached: %d", r.options.Policy.Limits.MaxNodes))
	}
	logger.V(4).Info("Decided", "pendingPods", len(decision.Pods), "nodes", len(decision.Nodes), "unneeded", len(decision.UnneededNodes))
}

// DryRun reports what a dry run would do. A decision that stands from one loop iteration to the next is
// reported once.
func (r *Reporter) DryRun(ctx context.Context, decision *plan.Plan) {
	now := map[string]bool{}
	would := func(action, message string, details ...any) {
		key := fmt.Sprint(action, details)
		if now[key] = true; !r.intended[key] {
			klog.FromContext(ctx).Info("Dry run: would "+message, details...)
			r.Metrics.DryRun(action)
		}
	}
	for _, increase := range decision.ScaleUp {
		would("scale_up", "scale up", "group", increase.Group, "from", increase.From, "to", increase.To)
	}
	for _, deletion := range decision.NodeDeletions {
		if !deletion.Resumed {
			would("scale_down", "remove node", "node", deletion.Node, "group", deletion.Group)
		}
	}
	for _, deletion := range decision.InstanceDeletions {
		would("delete_machine", "delete an instance without a node", "group", deletion.Group, "instance", deletion.Instance.Name)
	}
	for _, replacement := range decision.Replacements {
		if replacement.WaitsFor == nil {
			would("replace", "replace nodes", "nodes", replacement.Remove, "with", replacement.Add, "savesPerHour", replacement.SavesPerHour.String())
		}
	}
	r.intended = now
	r.Record.Verdict.Observe(ctx, decision, time.Now())
}

// WriteStatus publishes the plan, and stores the checkpoint. Before the first decision both are
// nil, and the stored checkpoint stays.
func (r *Reporter) WriteStatus(ctx context.Context, decision *plan.Plan, saved *checkpoint.Checkpoint) error {
	if !r.options.Report.WriteStatus || r.options.Loop.DryRun {
		return nil
	}
	tooLarge, err := r.status.Write(ctx, decision, saved)
	if tooLarge {
		r.warn(ctx, why.MemoryTooLarge, "Timers do not fit the status ConfigMap, and will start over after a restart")
	}
	return err
}
