package actuate

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

var errGone = errors.New("the node is gone, or is another instance's now")

func isGone(err error) bool { return errors.Is(err, errGone) }

// updateNode changes a node by get and update, since upstream's RBAC allows no patch. change
// reports whether there is anything to write.
func (a *Actuator) updateNode(ctx context.Context, writer kubernetes.Interface, name string, change func(*corev1.Node) (bool, error)) error {
	return retry(ctx, wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 8}, func() (final bool, err error) {
		node, err := a.Unlimited.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			var changed bool
			if changed, err = change(node); err != nil || !changed {
				return true, err
			}
			_, err = writer.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
		}
		if apierrors.IsNotFound(err) {
			return true, errGone
		}
		return err == nil || apierrors.IsForbidden(err), err
	})
}

func (a *Actuator) updateForDeletion(ctx context.Context, name string, change func(*corev1.Node) (bool, error)) error {
	if err := a.tainting.Acquire(ctx, 1); err != nil {
		return err
	}
	defer a.tainting.Release(1)
	return a.updateNode(ctx, a.Client, name, change)
}

func addTaint(node *corev1.Node, key string, effect corev1.TaintEffect) bool {
	if cluster.FindTaint(node, key) != nil {
		return false
	}
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: strconv.FormatInt(time.Now().Unix(), 10), Effect: effect})
	return true
}

func dropTaint(node *corev1.Node, key string) bool {
	had := cluster.FindTaint(node, key) != nil
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
	return had
}

// markToBeDeleted keeps new pods off the node. One update sets the taint, the cordon and the note of
// whose cordon it is, so a crash cannot leave one without the others.
func (a *Actuator) markToBeDeleted(ctx context.Context, deletion plan.NodeDeletion) error {
	return a.updateForDeletion(ctx, deletion.Node, func(node *corev1.Node) (bool, error) {
		if id := node.Spec.ProviderID; id != "" && cloud.Key(id) != cloud.Key(deletion.ProviderID) {
			return false, errGone
		}
		if deletion.Resumed && cluster.FindTaint(node, wellknown.ToBeDeletedTaint) == nil {
			return false, errUndone
		}
		// The watch can lag, and a ready node has other timers and keeps its disk.
		if deletion.NotReady && !deletion.Resumed && !deletion.Requested && cluster.FindCondition(node, corev1.NodeReady).Status == corev1.ConditionTrue {
			return false, aborted{why.Because(why.UnneededTimer, "the node is ready again")}
		}
		if !addTaint(node, wellknown.ToBeDeletedTaint, corev1.TaintEffectNoSchedule) {
			return false, nil
		}
		note := wellknown.DeletionWithoutCordon
		if a.Drain.Cordon && !node.Spec.Unschedulable {
			note, node.Spec.Unschedulable = wellknown.DeletionWithCordon, true
		}
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, wellknown.DeletionAnnotation, note)
		return true, nil
	})
}

var errUndone = errors.New("the deletion has been undone")

// untaint undoes the start of a deletion, and reports whether there was one. Someone else's cordon
// stays. A taint without our note is upstream's, which cordons under the same flag as we do.
func (a *Actuator) untaint(ctx context.Context, name string) (untainted bool, err error) {
	err = a.updateForDeletion(ctx, name, func(node *corev1.Node) (bool, error) {
		if untainted = dropTaint(node, wellknown.ToBeDeletedTaint); !untainted {
			return false, nil
		}
		if note := node.Annotations[wellknown.DeletionAnnotation]; note == wellknown.DeletionWithCordon || note == "" && a.Drain.Cordon {
			node.Spec.Unschedulable = false
		}
		delete(node.Annotations, wellknown.DeletionAnnotation)
		dropTaint(node, wellknown.DeletionCandidateTaint)
		return true, nil
	})
	return untainted && !isGone(err), utilerrors.FilterOut(err, isGone)
}

// startSoftTainting leaves its work to a later plan if the last one's is not done.
func (a *Actuator) startSoftTainting(ctx context.Context, decision *plan.Plan) {
	nodes := slices.Concat(decision.RemoveSoftTaint, decision.AddSoftTaint)
	if len(nodes) == 0 || !a.softTainting.TryLock() {
		return
	}
	a.background.Go(func() {
		defer a.softTainting.Unlock()
		start := time.Now()
		for i, node := range nodes {
			if err := a.setSoftTaint(ctx, node, i >= len(decision.RemoveSoftTaint)); err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Could not change the deletion candidate taint", "node", node)
			}
		}
		a.Report.Metrics.Took("scaleDown:softTaintUnneeded", time.Since(start))
	})
}

// setSoftTaint adds or removes the taint that steers new pods away from an unneeded node.
func (a *Actuator) setSoftTaint(ctx context.Context, name string, unneeded bool) error {
	err := a.updateNode(ctx, a.SoftTaints, name, func(node *corev1.Node) (bool, error) {
		if unneeded {
			return addTaint(node, wellknown.DeletionCandidateTaint, corev1.TaintEffectPreferNoSchedule), nil
		}
		return dropTaint(node, wellknown.DeletionCandidateTaint), nil
	})
	return utilerrors.FilterOut(err, isGone)
}
