// Package actuate carries plans out. It is the only code that taints a node, evicts a pod or
// asks Azure to delete a machine. Every step is safe to repeat after a crash.
package actuate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/options"
	"tideline.internal/cluster-autoscaler/internal/report"
)

// Actuator acts on the cluster and on Azure. It is safe for concurrent use.
type Actuator struct {
	Client kubernetes.Interface
	// Unlimited has no rate limit, which would let the last look at a node grow old. It only reads.
	Unlimited kubernetes.Interface
	Cloud     cloud.Provider
	Drain     options.Drain
	Report    *report.Reporter
	Rechecker Rechecker

	trimmer cluster.Trimmer
	mu      sync.Mutex
	batches map[string]*batcher
}

// Rechecker answers from all that the watch has delivered up to this moment.
type Rechecker interface {
	// Recheck says why a drain must not start, or else returns the pods to evict. pods are the
	// node's, freshly read.
	Recheck(deletion plan.NodeDeletion, pods []*cluster.Pod) ([]*cluster.Pod, *why.Reason)
	// RecheckDrained says, by node, why the machines of drained nodes must not be deleted.
	RecheckDrained(nodes []plan.Drained) map[string]*why.Reason
	// Node returns the node of that name, or nil, and its pods.
	Node(name string) (*corev1.Node, []*cluster.Pod)
	// Nodes returns all nodes.
	Nodes() []*corev1.Node
}

// Aborted is the error of a removal that a recheck stopped before any pod was evicted.
type Aborted struct{ *why.Reason }

func (c Aborted) Error() string { return c.Message }

// ErrUnconfirmed marks a delete that Azure may have accepted. The node then stays closed until a
// later decision has seen what became of its machine.
var ErrUnconfirmed = errors.New("the delete may or may not have been accepted")

// lateDelete is how long Azure may take to show a delete that it did not answer.
const lateDelete = 30 * time.Second

// Begin announces a removal, and returns the function that carries it out. Announcing all of a
// plan's removals first lets one call delete a group's empty nodes together.
func (a *Actuator) Begin(deletion plan.NodeDeletion) func(context.Context) error {
	arrived := a.batcherOf(deletion.Group).expect(deletion.Empty)
	return func(ctx context.Context) error {
		defer arrived()
		start := time.Now()
		err := a.deleteNode(ctx, deletion, arrived)
		// After a lost Lease or a signal the next leader decides, so nothing more is written.
		if err == nil || ctx.Err() != nil || errors.Is(err, ErrUnconfirmed) {
			return err
		}
		if errors.Is(err, errUndone) || errors.Is(err, errGone) {
			return Aborted{why.Because(why.NotManaged, "%v", err)}
		}
		arrived()
		// A delete that got no answer, or that went out just before a crash, can still land. A node
		// that had been opened by then would lose every pod that the scheduler gave it.
		if deletion.Resumed && !sleep(ctx, time.Until(start.Add(lateDelete))) {
			return err
		}
		if _, undoErr := a.Untaint(ctx, deletion.Node); undoErr != nil {
			klog.FromContext(ctx).Error(undoErr, "Could not undo the removal yet", "node", deletion.Node)
		}
		return err
	}
}

func (a *Actuator) deleteNode(ctx context.Context, deletion plan.NodeDeletion, arrived func()) error {
	if err := a.markToBeDeleted(ctx, deletion); err != nil {
		return fmt.Errorf("taint the node: %w", err)
	}
	a.Report.NodeDeletionStarted(ctx, deletion)
	// The scheduler may still bind pods that it placed before it saw the taint.
	if !sleep(ctx, a.Drain.DelayAfterTaint) {
		return ctx.Err()
	}

	pods, err := a.podsOn(ctx, a.Client, deletion.Node)
	if err != nil {
		return err
	}
	evict, stop := a.Rechecker.Recheck(deletion, pods)
	if stop != nil {
		return Aborted{stop}
	}
	if err := a.drain(ctx, deletion, evict, pods); err != nil {
		return err
	}
	if err := a.awaitDeletionDelay(ctx, deletion.Node); err != nil {
		return err
	}
	return a.batcherOf(deletion.Group).delete(ctx, deletion, arrived)
}

// podsOn asks the API server, not the view: a watch can lag, and a pod that it has not shown
// yet would die undrained.
func (a *Actuator) podsOn(ctx context.Context, client kubernetes.Interface, node string) (pods []*cluster.Pod, err error) {
	var list *corev1.PodList
	for attempt := range 4 {
		if attempt > 0 && !sleep(ctx, time.Second) {
			break
		}
		list, err = client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
		})
		if err == nil {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("list the node's pods: %w", err)
	}
	for i := range list.Items {
		if pod := &list.Items[i]; pod.Spec.NodeName == node && !cluster.Finished(pod) {
			pods = append(pods, a.trimmer.Pod(pod))
		}
	}
	return pods, nil
}

// awaitDeletionDelay gives other controllers the time that their annotations ask for.
func (a *Actuator) awaitDeletionDelay(ctx context.Context, name string) error {
	for end := time.Now().Add(a.Drain.DeletionDelayTimeout); time.Now().Before(end); {
		node, err := a.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err == nil && !hasKeyWithPrefix(node.Annotations, wellknown.DelayDeletionPrefix) {
			break
		}
		if !sleep(ctx, min(pollInterval, time.Until(end))) {
			return ctx.Err()
		}
	}
	return nil
}

func hasKeyWithPrefix(m map[string]string, prefix string) bool {
	for key := range m {
		if strings.HasPrefix(key, prefix) {
			return true
		}
	}
	return false
}

// sleep reports whether it slept to the end.
func sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
