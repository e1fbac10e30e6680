// Package drain simulates emptying a node: which of its pods must be evicted, whether their rules
// and PodDisruptionBudgets allow that, and where their replacements would run.
package drain

import (
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Simulator simulates the drains of one decision. Each takes room in the snapshot, and disruptions
// from the budgets, that later ones then lack.
type Simulator struct {
	state    *clusterstate.State
	snapshot *fit.Snapshot
	// budgets is by namespace. It is filled when it is first needed.
	budgets map[string][]*budget
	// draining holds the nodes being deleted that still have pods to evict.
	draining map[*clusterstate.Node]bool
}

// NewSimulator returns a simulator that has drained nothing yet.
func NewSimulator(state *clusterstate.State, snapshot *fit.Snapshot) *Simulator {
	return &Simulator{state: state, snapshot: snapshot, draining: map[*clusterstate.Node]bool{}}
}

// IsDraining reports whether ReserveOngoing has found pods left to evict on the node.
func (s *Simulator) IsDraining(node *clusterstate.Node) bool { return s.draining[node] }

// Pods is what emptying a node takes.
type Pods struct {
	// Evict are the pods to evict or to wait for, and Move those that need another place.
	Evict, Move []*cluster.Pod
	// Finishing is a pod that must be left to end by itself.
	Finishing *cluster.Pod
}

// Empty reports whether the node can go as it is.
func (p *Pods) Empty() bool { return len(p.Evict) == 0 && p.Finishing == nil }
