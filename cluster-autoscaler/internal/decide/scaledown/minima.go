package scaledown

import (
	"maps"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/decide/clusterstate"
	"tideline.internal/cluster-autoscaler/internal/decide/quota"
)

// Minima keeps the nodes that one decision lets go above the minimum of each node group, and of the cluster.
type Minima struct {
	// spare is how many more nodes each node group can lose, and remaining what the cluster would keep.
	spare     map[*clusterstate.NodeGroup]int
	remaining *quota.Usage
}

// NewMinima counts only the deletions that are under way.
func NewMinima(state *clusterstate.State) *Minima {
	m := &Minima{spare: map[*clusterstate.NodeGroup]int{}, remaining: state.UsageAfterDeletions()}
	for _, g := range state.NodeGroups {
		m.spare[g] = g.AboveMinimum()
	}
	return m
}

// Remaining returns the cores and the memory that the cluster would keep.
func (m *Minima) Remaining() (cores, memory int64) { return m.remaining.Cores, m.remaining.Memory }

// Clone returns a copy to try changes on.
func (m *Minima) Clone() *Minima { return &Minima{maps.Clone(m.spare), m.remaining.Clone()} }

// Check says which minimum keeps the node, or returns nil.
func (m *Minima) Check(node *clusterstate.Node) *why.Reason {
	if isAtMinimum(node, m.spare[node.Group]) {
		return atMinimum(node.Group)
	}
	return m.remaining.CheckMinimum(node.Size())
}

// Remove counts the node as gone.
func (m *Minima) Remove(node *clusterstate.Node) {
	m.spare[node.Group] -= lo.Ternary(node.Off(), 0, 1)
	m.remaining.Add(node.Size(), -1)
}

// Add counts a node that is yet to come.
func (m *Minima) Add(size quota.Size) { m.remaining.Add(size, 1) }
