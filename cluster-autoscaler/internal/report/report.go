// Package report tells people what was decided and done: logs, events, metrics, the status
// ConfigMap and the health check.
package report

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// Reporter reports. What concerns a whole plan is for the loop alone to call; the rest is safe
// for concurrent use.
type Reporter struct {
	Metrics *Metrics

	options *options.Options
	events  EventSink
	client  kubernetes.Interface
	repeats repeats
	// logged holds back repeats of the same warning in the log.
	logged    repeats
	statusUID atomic.Value
	status    statusWriter
	// intended is what the last plan of a dry run would have done.
	intended map[string]bool
}

// New returns a reporter. In a dry run it writes nothing, and uses client only to read.
func New(opts *options.Options, metrics *Metrics, events EventSink, client kubernetes.Interface) *Reporter {
	if opts.Loop.DryRun {
		events = nil
	}
	return &Reporter{Metrics: metrics, options: opts, events: events, client: client}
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
	r.Metrics.observe(decision)
	for _, panicked := range decision.Panics {
		if r.logged.isNew(repeatKey{reason: "panic", text: panicked.Value}) {
			logger.Error(errors.New(panicked.Value), "Set aside after a panic", "subject", panicked.Subject, "stack", panicked.Stack)
		}
	}
	for _, notice := range decision.Notices {
		r.warn(ctx, notice.Reason, notice.Message)
	}
	for _, notice := range decision.PriorityNotices {
		r.configMapEvent(priorityConfig.Name, priorityConfig.UID, warning, notice.Reason, notice.Message)
	}
	for _, difference := range decision.Dissimilar {
		if r.logged.isNew(repeatKey{text: difference}) {
			logger.V(1).Info("Groups are not balanced with each other", "why", difference)
		}
	}
	for _, failure := range decision.FailedScaleUps {
		r.warn(ctx, failure.Event, fmt.Sprintf("Scale-up of group %s failed with %s: %s", failure.Group, failure.Code, failure.Message))
		r.Metrics.failedScaleUp(decision.NodeGroup(failure.Group), failure.Metric, failure.Nodes)
	}
	for _, group := range decision.NodeGroups {
		if group.Err != nil && r.logged.isNew(repeatKey{reason: group.ID, text: group.Err.Code}) {
			logger.Error(group.Err, "Group is set aside", "group", group.ID)
		}
	}
	if decision.NotSafeToAutoscale != nil {
		r.warn(ctx, why.ClusterUnhealthy, decision.NotSafeToAutoscale.String())
	}
	if decision.Limits[why.MaxNodesTotal] {
		r.statusEvent(warning, why.MaxNodesTotalReached, fmt.Sprintf("Max total nodes in cluster reached: %d", r.options.Policy.Limits.MaxNodes))
	}
	logger.V(4).Info("Decided", "pendingPods", len(decision.Pods), "nodes", len(decision.Nodes), "unneeded", len(decision.UnneededNodes))
}

// maxPodEvents keeps one pass from overflowing the recorder's queue of 1,000.
const maxPodEvents = 400

// NotTriggerScaleUp tells the pods that no group can help why not. The event repeats while that holds,
// since events expire.
func (r *Reporter) NotTriggerScaleUp(decision *plan.Plan) {
	written := 0
	for _, pod := range decision.Pods {
		if pod.Status == plan.NotTriggerScaleUp && written < maxPodEvents &&
			r.emit(podReference(pod.Source), normal, why.NotTriggerScaleUp, func() string { return NotTriggerScaleUpMessage(pod) }) {
			written++
		}
	}
}

// NotTriggerScaleUpMessage keeps upstream's counts of groups by cause, which people search for, and then
// names the groups and what to change.
func NotTriggerScaleUpMessage(pod *plan.PodOutcome) string {
	message := "pod didn't trigger scale-up: "
	var claims string
	if len(pod.Claims) > 0 {
		claims = "; claims: " + strings.Join(pod.Claims, ", ")
	}
	if pod.Reason != nil {
		return message + pod.Reason.String() + claims
	}
	var counts, details []string
	for _, cause := range groupsBy(pod.Groups, func(r plan.GroupReason) string { return r.Message }) {
		counts = append(counts, fmt.Sprintf("%d %s", len(cause.groups), cause.text))
	}
	for _, fix := range groupsBy(pod.Groups, func(r plan.GroupReason) string { return r.Fix }) {
		details = append(details, fmt.Sprintf("[%s: %s]", strings.Join(fix.groups, ", "), fix.text))
	}
	return message + strings.Join(counts, ", ") + claims + "; groups: " + strings.Join(details, " ")
}

type alike struct {
	text   string
	groups []string
}

func groupsBy(reasons []plan.GroupReason, textOf func(plan.GroupReason) string) (list []alike) {
	for _, reason := range reasons {
		i := slices.IndexFunc(list, func(a alike) bool { return a.text == textOf(reason) })
		if i < 0 {
			i, list = len(list), append(list, alike{text: textOf(reason)})
		}
		list[i].groups = append(list[i].groups, reason.Group)
	}
	return list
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
		if outcome.Err != nil {
			r.warn(ctx, why.FailedToScaleUpGroup, fmt.Sprintf("Scale-up failed for group %s: %s", increase.Group, outcome.Err))
			r.Metrics.failedScaleUp(group, "cloudProviderError", increase.To-increase.From-outcome.Added)
			if increase.To = increase.From + outcome.Added; outcome.Added == 0 {
				continue
			}
		}
		klog.FromContext(ctx).Info("Scaled up", "group", increase.Group, "from", increase.From, "to", increase.To, "pods", increase.Pods)
		r.statusEvent(normal, why.ScaledUpGroup, fmt.Sprintf("Scale-up: group %s size set to %d instead of %d (max: %d)", increase.Group, increase.To, increase.From, increase.Max))
		r.Metrics.scaledUp(group, outcome.Added)
		messages[increase.Group] = fmt.Sprintf("pod triggered scale-up: [{%s %d->%d (max: %d)}]", increase.Group, increase.From, increase.To, increase.Max)
	}
	written := 0
	for _, pod := range decision.Pods {
		if message := messages[pod.Group]; pod.Status == plan.TriggersScaleUp && message != "" && written < maxPodEvents &&
			r.emit(podReference(pod.Source), normal, why.TriggeredScaleUp, text(message)) {
			written++
		}
	}
}

func deletionReason(deletion plan.NodeDeletion) string {
	if deletion.Empty {
		return why.ScaleDownEmpty
	}
	return why.ScaleDown
}

// NodeDeletionStarted reports that a node has been tainted for deletion.
func (r *Reporter) NodeDeletionStarted(ctx context.Context, deletion plan.NodeDeletion) {
	klog.FromContext(ctx).Info("Removing node", "node", deletion.Node, "group", deletion.Group, "empty", deletion.Empty, "resumed", deletion.Resumed)
	r.nodeEvent(deletion.Node, normal, why.ScaleDown, "the node is tainted, and is about to be removed")
	r.statusEvent(normal, deletionReason(deletion), "Scale-down: removing node "+deletion.Node)
}

// NodeDeletionEnded reports that Azure has accepted a node's deletion, or why it did not come to that.
func (r *Reporter) NodeDeletionEnded(ctx context.Context, deletion plan.NodeDeletion, node *corev1.Node, took time.Duration, err error) {
	if err != nil {
		klog.FromContext(ctx).Error(err, "Node was not removed", "node", deletion.Node, "group", deletion.Group)
		r.nodeEvent(deletion.Node, warning, why.ScaleDownFailed, "the node was not removed: "+err.Error())
		return
	}
	klog.FromContext(ctx).Info("Removed node", "node", deletion.Node, "group", deletion.Group)
	r.nodeEvent(deletion.Node, normal, why.ScaleDown, "the node's machine is being deleted")
	r.statusEvent(normal, deletionReason(deletion), "Scale-down: removed node "+deletion.Node)
	r.Metrics.scaledDown(deletion, node)
	r.Metrics.Took("scaleDown:nodeDeletion", took)
}

// Untainted reports the undoing of a removal that was left behind.
func (r *Reporter) Untainted(ctx context.Context, node string, err error) {
	if err != nil {
		klog.FromContext(ctx).Error(err, "Could not remove a leftover taint", "node", node)
		r.nodeEvent(node, warning, why.ClusterAutoscalerCleanup, "could not remove the taint "+wellknown.ToBeDeletedTaint+": "+err.Error())
		return
	}
	klog.FromContext(ctx).Info("Removed a leftover taint", "node", node)
	r.nodeEvent(node, normal, why.ClusterAutoscalerCleanup, "removed the leftover taint "+wellknown.ToBeDeletedTaint)
}

// Evicting reports that a pod's eviction starts.
func (r *Reporter) Evicting(pod *cluster.Pod) {
	r.emit(podReference(pod), normal, why.ScaleDown, text("the pod is evicted, because its node is being removed"))
}

// Evicted reports how a pod's eviction ended.
func (r *Reporter) Evicted(pod *cluster.Pod, err error) {
	if err == nil {
		r.Metrics.evictions.WithLabelValues("succeeded").Inc()
		return
	}
	r.Metrics.evictions.WithLabelValues("failed").Inc()
	r.emit(podReference(pod), warning, why.ScaleDownFailed, text("the pod could not be evicted: "+err.Error()))
}

// InstanceDeleted reports the deletion of a machine that has no node.
func (r *Reporter) InstanceDeleted(ctx context.Context, deletion plan.InstanceDeletion, err error) {
	instance := fmt.Sprintf("machine %s of group %s (%s)", deletion.Instance.Name, deletion.Group, deletion.Cause)
	if err != nil {
		r.warn(ctx, why.DeleteUnregisteredFailed, fmt.Sprintf("Could not delete %s: %v", instance, err))
		return
	}
	klog.FromContext(ctx).Info("Deleted a machine without a node", "group", deletion.Group, "machine", deletion.Instance.Name, "cause", deletion.Cause)
	r.statusEvent(normal, why.DeleteUnregistered, "Deleted "+instance)
	if deletion.Cause == plan.Unregistered {
		r.Metrics.unregisteredRemoved.WithLabelValues().Inc()
	}
}

// DryRun reports what a dry run would do. A decision that stands from one pass to the next is
// reported once.
func (r *Reporter) DryRun(ctx context.Context, decision *plan.Plan) {
	now := map[string]bool{}
	would := func(action, message string, details ...any) {
		key := fmt.Sprint(action, details)
		if now[key] = true; !r.intended[key] {
			klog.FromContext(ctx).Info("Dry run: would "+message, details...)
			r.Metrics.dryRun.WithLabelValues(action).Inc()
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
		would("delete_machine", "delete a machine without a node", "group", deletion.Group, "machine", deletion.Instance.Name)
	}
	r.intended = now
}

func truncate(message string, limit int) string {
	const mark = "<truncated>"
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit-len(mark)], "") + mark
}
