package report

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

func deletionReason(deletion plan.NodeDeletion) string {
	return lo.Ternary(deletion.Empty, why.ScaleDownEmpty, why.ScaleDown)
}

// NodeDeletionStarted reports that a node has been tainted for deletion.
func (r *Reporter) NodeDeletionStarted(ctx context.Context, deletion plan.NodeDeletion) {
	klog.FromContext(ctx).Info("Removing node", "node", deletion.Node, "group", deletion.Group, "empty", deletion.Empty, "resumed", deletion.Resumed)
	r.Record.History.Begin(r.Record.removal(deletion), deletion.Resumed)
	r.nodeEvent(deletion.Node, normal, why.ScaleDown, "the node is tainted, and is about to be removed")
	r.statusEvent(normal, deletionReason(deletion), "Scale-down: removing node "+deletion.Node)
}

// NodeDeletionEnded reports that Azure has accepted a node's deletion, or why it did not come to that.
func (r *Reporter) NodeDeletionEnded(ctx context.Context, deletion plan.NodeDeletion, node *corev1.Node, took time.Duration, err error) {
	r.Record.History.End(ctx, r.Record.removal(deletion), err)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Node was not removed", "node", deletion.Node, "group", deletion.Group)
		r.nodeEvent(deletion.Node, warning, why.ScaleDownFailed, "the node was not removed: "+err.Error())
		return
	}
	klog.FromContext(ctx).Info(lo.Ternary(deletion.Deallocate, "Deallocated node", "Removed node"), "node", deletion.Node, "group", deletion.Group)
	r.nodeEvent(deletion.Node, normal, why.ScaleDown, "the node's machine is being "+lo.Ternary(deletion.Deallocate, "deallocated", "deleted"))
	r.statusEvent(normal, deletionReason(deletion), "Scale-down: removed node "+deletion.Node)
	r.Metrics.ScaledDown(deletion, node)
	r.Metrics.Took("scaleDown:nodeDeletion", took)
}

// Untainted reports the removal of a ToBeDeleted taint that a deallocation or an interrupted deletion left behind.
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
	if !pod.BelongsToNode() {
		r.Record.History.Evicting(pod.Spec.NodeName, pod.Workload())
	}
	r.emit(podReference(pod), normal, why.ScaleDown, text("the pod is evicted, because its node is being removed"))
}

// Evicted reports how a pod's eviction ended.
func (r *Reporter) Evicted(pod *cluster.Pod, err error) {
	if err == nil {
		r.Metrics.Evicted("succeeded")
		return
	}
	r.Metrics.Evicted("failed")
	r.emit(podReference(pod), warning, why.ScaleDownFailed, text("the pod could not be evicted: "+err.Error()))
}

// InstanceDeleted reports the deletion of an instance that has no node.
func (r *Reporter) InstanceDeleted(ctx context.Context, deletion plan.InstanceDeletion, err error) {
	r.Record.instanceDeletion(ctx, deletion, err)
	instance := fmt.Sprintf("machine %s of group %s (%s)", deletion.Instance.Name, deletion.Group, deletion.Cause)
	if err != nil {
		r.warn(ctx, why.DeleteUnregisteredFailed, fmt.Sprintf("Could not delete %s: %v", instance, err))
		return
	}
	klog.FromContext(ctx).Info("Deleted an instance without a node", "group", deletion.Group, "instance", deletion.Instance.Name, "cause", deletion.Cause)
	r.statusEvent(normal, why.DeleteUnregistered, "Deleted "+instance)
	if deletion.Cause == plan.Unregistered {
		r.Metrics.DeletedUnregistered()
	}
}
