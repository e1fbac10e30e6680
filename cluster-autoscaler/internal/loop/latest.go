package loop

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// latest implements actuate.Latest. It brings the view up to date between passes.
type latest struct{ *Loop }

func (l latest) Recheck(removal plan.NodeDeletion, pods []*cluster.Pod) ([]*cluster.Pod, *why.Reason) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Decider.Recheck(l.observe(l.Cloud.NodeGroups()), time.Now(), removal, pods)
}

func (l latest) RecheckDrained(nodes []plan.Drained) map[string]*why.Reason {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Decider.RecheckDrained(l.observe(l.Cloud.NodeGroups()), time.Now(), nodes)
}

func (l latest) Node(name string) (*corev1.Node, []*cluster.Pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Decider.Apply(l.Queue.Take())
	return l.Decider.Node(name)
}

func (l latest) Nodes() []*corev1.Node {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Decider.Apply(l.Queue.Take())
	return slices.Collect(maps.Values(l.Decider.View.Nodes))
}
