package checkpoint

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

// Consolidation is the replacements of nodes, and what keeps them from going in circles.
type Consolidation struct {
	// Planned is what the search at Searched has found. The next one begins after the node SearchAfter, if this one was cut short.
	Planned     []*Replacement `json:"planned,omitempty"`
	Searched    time.Time      `json:"searched,omitzero"`
	SearchAfter string         `json:"searchAfter,omitempty"`
	// Started are the replacements under way.
	Started []*Replacement `json:"started,omitempty"`

	// Nodes is by name, and has only those with a history.
	Nodes map[string]*NodeHistory `json:"nodes,omitempty"`
	// Evicted are the pods whose successors have no node yet.
	Evicted []EvictedPod `json:"evicted,omitempty"`
	// Prices, by node group, are those that the histories go back to.
	Prices map[string]cloud.Money `json:"prices,omitempty"`
}

// ReplacementPhase is how far a replacement has come.
type ReplacementPhase string

// The phases, in order.
const (
	Planned ReplacementPhase = "Planned"
	// ScalingUp lasts until the new nodes are ready.
	ScalingUp ReplacementPhase = "ScalingUp"
	Draining  ReplacementPhase = "Draining"
	// RollingBack lasts until the old nodes are untainted, and the new ones that are empty are being deleted.
	RollingBack ReplacementPhase = "RollingBack"
)

// Replacement removes some nodes, and adds none, one or several that cost less.
type Replacement struct {
	// ID is empty until it starts.
	ID    string           `json:"id,omitempty"`
	Phase ReplacementPhase `json:"phase"`
	// Remove is in the order of their drains.
	Remove []string    `json:"remove"`
	Add    []Purchase  `json:"add,omitempty"`
	Saving cloud.Money `json:"saving"`
	// Since is when it became possible, Due when it has been so for long enough, and Began when it started.
	Since time.Time `json:"since"`
	Due   time.Time `json:"due"`
	Began time.Time `json:"began,omitzero"`
	// Ready is when its new nodes were first all ready.
	Ready time.Time `json:"ready,omitzero"`
	// Parallelism is how many of its nodes are drained at a time.
	Parallelism int `json:"parallelism,omitempty"`
}

// Purchase is the nodes that one node group adds for a replacement.
type Purchase struct {
	RequestIncrease
	// To is the target size that was asked for, and Accepted is set once Azure has shown it.
	To       int  `json:"to,omitempty"`
	Accepted bool `json:"accepted,omitempty"`
	// Arrived names the nodes that have come.
	Arrived []string `json:"arrived,omitempty"`
}

// NodeHistory is what consolidation has done to one node.
type NodeHistory struct {
	// Arrived tells it from a later node of the same name.
	Arrived time.Time `json:"arrived"`
	// Added is set if a replacement has added it. Moved counts, by the end of their UIDs, how often its pods have been moved.
	Added bool           `json:"added,omitempty"`
	Moved map[string]int `json:"moved,omitempty"`
	// MilliCPU and Memory are the most that its pods have requested since.
	MilliCPU int64 `json:"milliCPU,omitempty"`
	Memory   int64 `json:"memory,omitempty"`

	// Backoff follows a failed replacement, and FailedGroups are those that did not give their nodes.
	Backoff      Backoff  `json:"backoff,omitzero"`
	FailedGroups []string `json:"failedGroups,omitempty"`
}

// EvictedPod is a pod on a node whose drain began At. Its successor will have been moved Moves times.
type EvictedPod struct {
	Workload    string    `json:"workload"`
	Node        string    `json:"node"`
	At          time.Time `json:"at"`
	Moves       int       `json:"moves"`
	Replacement string    `json:"replacement,omitempty"`
}

// Node returns the history of that node, which it adds if there is none.
func (c *Consolidation) Node(name string, arrived time.Time) *NodeHistory {
	history := entryOf(&c.Nodes, name)
	history.Arrived = arrived
	return history
}

// Replacing returns the started replacement that removes the node, or nil.
func (c *Consolidation) Replacing(node string) *Replacement {
	return lo.FindOrElse(c.Started, nil, func(r *Replacement) bool { return slices.Contains(r.Remove, node) })
}

func (c Consolidation) clone() Consolidation {
	cloneAll := func(replacements []*Replacement) (clones []*Replacement) {
		for _, r := range lo.Compact(replacements) {
			clone := *r
			clone.Add = slices.Clone(r.Add)
			clones = append(clones, &clone)
		}
		return clones
	}
	nodes := c.Nodes
	c.Planned, c.Started, c.Evicted, c.Nodes = cloneAll(c.Planned), cloneAll(c.Started), slices.Clone(c.Evicted), nil
	for name, history := range nodes {
		if history != nil {
			clone := c.Node(name, history.Arrived)
			*clone = *history
			clone.Moved = maps.Clone(history.Moved)
		}
	}
	return c
}
