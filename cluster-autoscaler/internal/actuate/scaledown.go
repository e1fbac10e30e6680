package actuate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// aborted is the error of a deletion that a recheck stopped before any pod was evicted.
type aborted struct{ *why.Reason }

func (a aborted) Error() string { return a.Message }

// errUnconfirmed marks a delete that Azure may have accepted. The node then stays tainted until a
// later decision has seen what became of its instance.
var errUnconfirmed = errors.New("the delete may or may not have been accepted")

// startNodeDeletions announces all deletions before it starts any, which lets one call delete a node
// group's empty nodes together.
func (a *Actuator) startNodeDeletions(ctx context.Context, deletions []plan.NodeDeletion) {
	if len(deletions) == 0 {
		return
	}
	// A next leader must know that these are drained in turn. If it cannot, they are not started, and their replacement fails.
	starts := func(d plan.NodeDeletion) bool { return d.Replacement != "" && !d.Resumed }
	var write Write
	if slices.ContainsFunc(deletions, starts) {
		write = a.State.Persist(ctx)
	}
	start, arrivals := time.Now(), make([]func(), len(deletions))
	a.State.Update(func(c *checkpoint.Checkpoint) {
		for i, deletion := range deletions {
			arrivals[i] = a.batcherOf(deletion).expect(deletion.Empty && len(deletion.After) == 0)
			c.ScaleDown.RecordDeletionStarted(deletion.Group, start)
			a.setDeleting(deletion, true)
		}
	})
	for i, deletion := range deletions {
		node, _ := a.State.Node(deletion.Node)
		a.background.Go(func() {
			var err error = aborted{why.Because(why.ReplacementFailedRecently, "its replacement could not be recorded in the status ConfigMap")}
			if !starts(deletion) || write.Stored(ctx) {
				err = a.deleteOrUntaint(ctx, deletion, arrivals[i])
			}
			if arrivals[i](); ctx.Err() == nil {
				a.Report.NodeDeletionEnded(ctx, deletion, node, time.Since(start), err)
				a.endNodeDeletion(deletion, err)
			}
		})
	}
}

func (a *Actuator) endNodeDeletion(deletion plan.NodeDeletion, err error) {
	if errors.Is(err, errUnconfirmed) {
		a.setUnconfirmed(deletion.Node)
	}
	if err == nil || errors.Is(err, errUnconfirmed) {
		a.setDeleting(deletion, false)
	} else {
		a.State.Update(func(c *checkpoint.Checkpoint) {
			_, byRecheck := errors.AsType[aborted](err)
			c.ScaleDown.RecordDeletionFailed(deletion.Node, deletion.Group, byRecheck, time.Now())
			a.setDeleting(deletion, false)
		})
	}
	// The next decision resumes an unconfirmed deletion, but need not hurry to a server that did not
	// answer. It would also resume a failed one for as long as a lagging watch shows the taint.
	if err == nil || !errors.Is(err, errUnconfirmed) && !deletion.Resumed {
		a.signalChange()
	}
}

func (a *Actuator) setDeleting(deletion plan.NodeDeletion, underWay bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if underWay {
		a.deleting[deletion.Node] = deletion
	} else {
		delete(a.deleting, deletion.Node)
	}
	a.Report.Metrics.SetPendingDeletions(len(a.deleting))
}

func (a *Actuator) setUnconfirmed(node string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.unconfirmed, func(_ string, until time.Time) bool { return time.Now().After(until) })
	a.unconfirmed[node] = time.Now().Add(cloud.LateDelete)
}

// untilConfirmed is how long the node must stay tainted, because a delete of its instance can still land.
func (a *Actuator) untilConfirmed(node string) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return time.Until(a.unconfirmed[node])
}

// deleteOrUntaint deletes the node, or else gives it back to the scheduler. arrived tells the
// batcher to wait for this node no longer.
func (a *Actuator) deleteOrUntaint(ctx context.Context, deletion plan.NodeDeletion, arrived func()) error {
	start := time.Now()
	err := a.deleteNode(ctx, deletion, arrived)
	arrived()
	// After a lost Lease or a signal the next leader decides, so nothing more is written.
	if err == nil || ctx.Err() != nil || errors.Is(err, errUnconfirmed) {
		return err
	}
	if errors.Is(err, errUndone) || isGone(err) {
		return aborted{why.Because(why.NotManaged, "%v", err)}
	}
	// A delete that got no answer, or that went out just before a crash, can still land. A node
	// that had been untainted by then would lose every pod that the scheduler gave it.
	if !sleep(ctx, lo.Ternary(deletion.Resumed, time.Until(start.Add(cloud.LateDelete)), a.untilConfirmed(deletion.Node))) {
		return err
	}
	if _, untaintErr := a.untaint(ctx, deletion.Node); untaintErr != nil {
		klog.FromContext(ctx).Error(untaintErr, "Could not untaint the node yet", "node", deletion.Node)
	}
	return err
}

func (a *Actuator) deleteNode(ctx context.Context, deletion plan.NodeDeletion, arrived func()) error {
	if err := a.markToBeDeleted(ctx, deletion); err != nil {
		return fmt.Errorf("taint the node: %w", err)
	}
	a.Report.NodeDeletionStarted(ctx, deletion)
	// The scheduler may still bind pods that it placed before it saw the taint.
	if !sleep(ctx, a.Drain.DelayAfterTaint) || !a.awaitTurn(ctx, deletion) {
		return ctx.Err()
	}

	if err := a.awaitWatch(ctx, deletion.Node); err != nil {
		return err
	}
	pods, evict, err := a.recheck(ctx, deletion)
	if err != nil {
		return err
	}
	if err := a.drain(ctx, deletion, evict, pods); err != nil {
		return err
	}
	if a.awaitDeletionDelay(ctx, deletion.Node); ctx.Err() != nil {
		return ctx.Err()
	}
	return a.batcherOf(deletion).delete(ctx, deletion, arrived)
}

// maxWatchLag is how long a deletion waits for the watch to show its taint.
const maxWatchLag = 30 * time.Second

// awaitWatch makes sure that the watch has come as far as the taint. Volumes and PodDisruptionBudgets are known only from it.
func (a *Actuator) awaitWatch(ctx context.Context, name string) error {
	err := wait.PollUntilContextTimeout(ctx, time.Second/4, maxWatchLag, true, func(context.Context) (bool, error) {
		node, _ := a.State.Node(name)
		return node == nil || cluster.FindTaint(node, wellknown.ToBeDeletedTaint) != nil, nil
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("the watch has not shown the node's taint within %s, so what it shows is out of date", maxWatchLag)
	}
	return err
}

// awaitDeletionDelay gives other controllers the time that their annotations ask for, up to a limit.
func (a *Actuator) awaitDeletionDelay(ctx context.Context, name string) {
	if a.Drain.DeletionDelayTimeout <= 0 {
		return
	}
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, a.Drain.DeletionDelayTimeout, true, func(ctx context.Context) (bool, error) {
		node, err := a.Unlimited.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		return err == nil && !lo.SomeBy(lo.Keys(node.Annotations), func(key string) bool { return strings.HasPrefix(key, wellknown.DelayDeletionPrefix) }), nil
	})
}
