package scene

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/api/plan"
	"tideline.internal/cluster-autoscaler/internal/api/why"
)

// Result is a plan, with ways to look into it.
type Result struct {
	*plan.Plan
	t testing.TB

	// These repeat fields of the plan under the names that the first release gave them.
	Halted             *why.Reason
	Groups             []plan.NodeGroupStatus
	Removals           []plan.NodeDeletion
	Strays             []plan.InstanceDeletion
	Failures           []plan.FailedScaleUp
	Undo, Mark, Unmark []string
}

func resultOf(t testing.TB, p *plan.Plan) Result {
	return Result{
		Plan: p, t: t, Halted: p.NotSafeToAutoscale, Groups: p.NodeGroups, Removals: p.NodeDeletions, Strays: p.InstanceDeletions,
		Failures: p.FailedScaleUps, Undo: p.Untaint, Mark: p.AddSoftTaint, Unmark: p.RemoveSoftTaint,
	}
}

// Group is the plan's NodeGroup, under the name that the first release gave it.
func (r Result) Group(id string) *plan.NodeGroupStatus { return r.NodeGroup(id) }

// Added maps each node group that scales up to its new nodes.
type Added = map[string]int

// Added returns how many nodes each node group gains.
func (r Result) Added() Added {
	added := Added{}
	for _, increase := range r.ScaleUp {
		added[increase.Group] = increase.To - increase.From
	}
	return added
}

// Pod returns the outcome of a pod without a node.
func (r Result) Pod(name string) *plan.PodOutcome {
	r.t.Helper()
	i := slices.IndexFunc(r.Pods, func(p *plan.PodOutcome) bool { return p.Name == name })
	require.GreaterOrEqual(r.t, i, 0, "pod %s is not in the plan", name)
	return r.Pods[i]
}

// Node returns the outcome of a node.
func (r Result) Node(name string) *plan.NodeOutcome {
	r.t.Helper()
	i := slices.IndexFunc(r.Nodes, func(n *plan.NodeOutcome) bool { return n.Name == name })
	require.GreaterOrEqual(r.t, i, 0, "node %s is not in the plan", name)
	return r.Nodes[i]
}

// Removed returns the nodes whose deletion starts.
func (r Result) Removed() (names []string) {
	for _, deletion := range r.NodeDeletions {
		names = append(names, deletion.Node)
	}
	return names
}
