package loop

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// latest implements actuate.Latest. It brings the view up to date between passes.
type latest struct{ *Loop }

func (l latest) Recheck(removal plan.NodeDeletion, pods []*cluster.Pod) ([]*cluster.Pod, *why.Reason) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return decide.Recheck(l.Cluster, l.observe(l.Cloud.NodeGroups()), l.checkpoint, time.Now(), removal, pods)
}

func (l latest) RecheckDrained(nodes []plan.Drained) map[string]*why.Reason {
	l.mu.Lock()
	defer l.mu.Unlock()
	return decide.RecheckDrained(l.Cluster, l.observe(l.Cloud.NodeGroups()), l.checkpoint, time.Now(), nodes)
}

func (l latest) Node(name string) (*corev1.Node, []*cluster.Pod) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Cluster.Apply(l.Queue.Take())
	return l.Cluster.Node(name)
}

func (l latest) Nodes() []*corev1.Node {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Cluster.Apply(l.Queue.Take())
	return slices.Collect(maps.Values(l.Cluster.View.Nodes))
}
