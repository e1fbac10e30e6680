package actuate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

const (
	// checkTimeout bounds the reads of a final check, and maxCheckAge the whole of it, which a long
	// decision or a pause of the process can add to.
	checkTimeout = 10 * time.Second
	maxCheckAge  = 15 * time.Second
	// parallelChecks bounds the requests of one final check that are in flight.
	parallelChecks = 16
)

// nodeCheck is the final check of one node.
type nodeCheck struct {
	plan.Drained
	// watched and watchedPods are what the watch showed before the API server was asked.
	watched     *corev1.Node
	watchedPods []*cluster.Pod
	objection   error
}

// finalCheck says which of the drained nodes must stay after all, by the keys of their provider IDs.
// It asks the API server, because the watch can lag, and then the watch, because the answer about
// the first node is no longer new once the last has been read.
func (a *Actuator) finalCheck(ctx context.Context, deletions []plan.NodeDeletion) map[string]error {
	checks, start := make([]nodeCheck, len(deletions)), time.Now()
	for i, deletion := range deletions {
		c := &checks[i]
		c.NodeDeletion, c.objection = deletion, fmt.Errorf("the API server did not answer within %s", checkTimeout)
		c.watched, c.watchedPods = a.State.Node(deletion.Node)
	}
	reading, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	workqueue.ParallelizeUntil(reading, parallelChecks, len(checks), func(i int) {
		checks[i].Pods, checks[i].objection = a.readDrained(reading, checks[i].Node)
	})

	reasons := a.State.RecheckDrained(lo.Map(checks, func(c nodeCheck, _ int) plan.Drained { return c.Drained }))
	for i := range checks {
		c := &checks[i]
		if reason := reasons[c.Node]; c.objection == nil && reason != nil {
			c.objection = errors.New(reason.Message)
		}
		if c.objection == nil {
			c.objection = c.changed(a.State.Node(c.Node))
		}
	}
	objections, took := map[string]error{}, time.Since(start)
	for _, c := range checks {
		if c.objection == nil && took > maxCheckAge {
			c.objection = fmt.Errorf("the final check of the node took %s, and is out of date", took.Round(time.Second))
		}
		if c.objection != nil {
			objections[cloud.Key(c.ProviderID)] = c.objection
		}
	}
	return objections
}

func (a *Actuator) readDrained(ctx context.Context, name string) ([]*cluster.Pod, error) {
	node, err := a.Unlimited.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the node: %w", err)
	}
	if err := abortedByUser(node); err != nil {
		return nil, err
	}
	return a.podsOn(ctx, name)
}

// abortedByUser says what someone has done to the node to call its deletion off, or returns nil.
func abortedByUser(node *corev1.Node) error {
	switch {
	case node.Annotations[wellknown.ScaleDownDisabled] == "true":
		return errors.New("the node has been annotated " + wellknown.ScaleDownDisabled)
	case cluster.FindTaint(node, wellknown.ToBeDeletedTaint) == nil:
		return errors.New("someone has taken the taint off the node")
	}
	return nil
}

// changed says what the watch has delivered during the check that keeps the node. What it showed
// before is older than the API server's answer, and says nothing.
func (c *nodeCheck) changed(node *corev1.Node, pods []*cluster.Pod) error {
	if node != nil && c.watched != nil && abortedByUser(c.watched) == nil {
		if err := abortedByUser(node); err != nil {
			return err
		}
	}
	known := slices.Concat(c.watchedPods, c.Pods)
	for _, pod := range pods {
		if !pod.BelongsToNode() && !slices.ContainsFunc(known, func(other *cluster.Pod) bool { return other.UID == pod.UID }) {
			return fmt.Errorf("pod %s has just landed on the node", pod.Key())
		}
	}
	return nil
}
