package decide

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tideline.internal/cluster-autoscaler/internal/api/policy"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Config configures a Cluster.
type Config struct {
	Policy  policy.Policy
	Profile *fit.Profile
	// Plain uses no shortcut in checking what fits. It gives the same plans, far more slowly.
	Plain bool
	// Stopwatch reads the real time, for the policy's time limits. Without it a decision takes as long as it needs, and the same
	// input always gives the same plan.
	Stopwatch func() time.Time
}

// Cluster is the view of one cluster together with the scheduler's snapshot of it. It lasts from one
// decision to the next, so that each pays only for what has changed. A decision leaves it as it
// found it. It is not safe for concurrent use.
type Cluster struct {
	View    *cluster.View
	Policy  policy.Policy
	Profile *fit.Profile

	stopwatch func() time.Time
	snapshot  *fit.Snapshot
	// generation moves with every change.
	generation int
}

// NewCluster returns a cluster that is still empty.
func NewCluster(ctx context.Context, config Config) (*Cluster, error) {
	view := &cluster.View{}
	snapshot, err := fit.New(ctx, view, fit.Config{
		Profile: config.Profile, ExpendableCutoff: config.Policy.Pods.ExpendableCutoff, DynamicResources: config.Policy.Pods.DynamicResources, Plain: config.Plain,
	})
	return &Cluster{View: view, Policy: config.Policy, Profile: config.Profile, stopwatch: config.Stopwatch, snapshot: snapshot}, err
}

// Apply brings the cluster up to date.
func (c *Cluster) Apply(changes cluster.Changes) {
	c.generation += len(changes.Relisted) + len(changes.Unreadable)
	c.View.Apply(changes, func(before, after metav1.Object) {
		c.generation++
		c.snapshot.Update(before, after)
	})
	if c.View.Compact() {
		c.snapshot.Rebuild()
	}
}

// Node returns the node of that name, or nil, and its pods.
func (c *Cluster) Node(name string) (*corev1.Node, []*cluster.Pod) {
	node := c.snapshot.Node(name)
	if node == nil {
		return nil, nil
	}
	return node.Object, node.BoundPods()
}
