package loop

import (
	"time"

	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/report/debugsnapshot"
)

// Snapshot returns the input that a decision would have now. It copies only references, so it holds the loop up briefly.
func (l *Loop) Snapshot() *debugsnapshot.Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	input, _ := l.observe()
	return debugsnapshot.Of(l.Cluster, input, l.checkpoint, time.Now())
}

// Find returns the pod of that key, or nil, and whether there is a node of that name.
func (l *Loop) Find(key cluster.Key) (pod *cluster.Pod, isNode bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Cluster.Apply(l.Queue.Take())
	return l.Cluster.View.Pods[key], l.Cluster.View.Nodes[key] != nil
}
