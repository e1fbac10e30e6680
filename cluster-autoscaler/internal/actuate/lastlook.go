package actuate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"tideline.internal/cluster-autoscaler/internal/api/wellknown"
	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/decide/scaledown"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

const (
	// lookTimeout bounds the reads of a last look, and maxLookAge the whole of it, which a long
	// decision or a pause of the process can add to.
	lookTimeout = 10 * time.Second
	maxLookAge  = 15 * time.Second
	// parallelLooks bounds the requests of one last look that are in flight.
	parallelLooks = 16
)

// look is the last look at one node.
type look struct {
	scaledown.Drained
	// watched and watchedPods are what the watch showed before the API server was asked.
	watched     *corev1.Node
	watchedPods []*cluster.Pod
	objection   error
}

// lastLook says which of the drained nodes must stay after all, by the keys of their provider IDs.
// It asks the API server, because the watch can lag, and then the watch, because the answer about
// the first node is no longer new once the last has been read.
func (a *Actuator) lastLook(ctx context.Context, removals []scaledown.Removal) map[string]error {
	looks, start := make([]look, len(removals)), time.Now()
	for i, removal := range removals {
		l := &looks[i]
		l.Removal, l.objection = removal, fmt.Errorf("the API server did not answer within %s", lookTimeout)
		l.watched, l.watchedPods = a.Latest.Node(removal.Node)
	}
	reading, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	workqueue.ParallelizeUntil(reading, parallelLooks, len(looks), func(i int) {
		looks[i].Pods, looks[i].objection = a.readDrained(reading, looks[i].Node)
	})

	var drained []scaledown.Drained
	for _, l := range looks {
		drained = append(drained, l.Drained)
	}
	reasons := a.Latest.RecheckDrained(drained)
	for i := range looks {
		l := &looks[i]
		if reason := reasons[l.Node]; l.objection == nil && reason != nil {
			l.objection = errors.New(reason.Message)
		}
		if l.objection == nil {
			l.objection = l.changed(a.Latest.Node(l.Node))
		}
	}
	objections, took := map[string]error{}, time.Since(start)
	for _, l := range looks {
		if l.objection == nil && took > maxLookAge {
			l.objection = fmt.Errorf("the last look at the node took %s, and is out of date", took.Round(time.Second))
		}
		if l.objection != nil {
			objections[cloud.Key(l.ProviderID)] = l.objection
		}
	}
	return objections
}

func (a *Actuator) readDrained(ctx context.Context, name string) ([]*cluster.Pod, error) {
	node, err := a.Unlimited.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the node: %w", err)
	}
	if err := reprieve(node); err != nil {
		return nil, err
	}
	return a.podsOn(ctx, a.Unlimited, name)
}

// reprieve says what someone has done to the node to call its removal off, or returns nil.
func reprieve(node *corev1.Node) error {
	switch {
	case node.Annotations[wellknown.ScaleDownDisabled] == "true":
		return errors.New("the node has been annotated " + wellknown.ScaleDownDisabled)
	case cluster.FindTaint(node, wellknown.ToBeDeletedTaint) == nil:
		return errors.New("someone has taken the taint off the node")
	}
	return nil
}

// changed says what the watch has delivered during the look that keeps the node. What it showed
// before is older than the API server's answer, and says nothing.
func (l *look) changed(node *corev1.Node, pods []*cluster.Pod) error {
	if node != nil && l.watched != nil && reprieve(l.watched) == nil {
		if err := reprieve(node); err != nil {
			return err
		}
	}
	known := slices.Concat(l.watchedPods, l.Pods)
	for _, pod := range pods {
		if !pod.IsDaemon() && !pod.IsStatic() && !slices.ContainsFunc(known, func(other *cluster.Pod) bool { return other.UID == pod.UID }) {
			return fmt.Errorf("pod %s has just landed on the node", pod.Key())
		}
	}
	return nil
}
