package loop

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"tideline.internal/cluster-autoscaler/internal/actuate"
	"tideline.internal/cluster-autoscaler/internal/api/checkpoint"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// sharedState implements actuate.State. It brings the view up to date between iterations.
type sharedState struct{ *Loop }

func (l sharedState) Recheck(deletion plan.NodeDeletion, pods []*cluster.Pod) ([]*cluster.Pod, *why.Reason) {
	l.mu.Lock()
	defer l.mu.Unlock()
	input, _ := l.observe()
	return decide.Recheck(l.Cluster, input, l.checkpoint, time.Now(), deletion, pods)
}

func (l sharedState) RecheckDrained(nodes []plan.Drained) map[string]*why.Reason {
	l.mu.Lock()
	defer l.mu.Unlock()
	input, _ := l.observe()
	return decide.RecheckDrained(l.Cluster, input, l.checkpoint, time.Now(), nodes)
}

func (l sharedState) Node(name string) (*corev1.Node, []*cluster.Pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Cluster.Apply(l.Queue.Take())
	return l.Cluster.Node(name)
}

func (l sharedState) ReadyReplicas(pod *cluster.Pod) (ready []types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Cluster.Apply(l.Queue.Take())
	for _, other := range l.Cluster.View.Pods {
		if other.Namespace == pod.Namespace && other.IsReady() && other.ControllerKey() == pod.ControllerKey() {
			ready = append(ready, other.UID)
		}
	}
	return ready
}

func (l sharedState) Nodes() []*corev1.Node {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Cluster.Apply(l.Queue.Take())
	return slices.Collect(maps.Values(l.Cluster.View.Nodes))
}

func (l sharedState) Update(change func(*checkpoint.Checkpoint)) { l.update(change) }

func (l sharedState) Persist(ctx context.Context) actuate.Write { return l.publish(ctx) }
