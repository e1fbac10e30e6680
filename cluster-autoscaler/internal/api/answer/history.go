package answer

import (
	"slices"
	"strings"
	"time"
)

// History is the latest actions, oldest first. The status ConfigMap stores it in this form too.
type History struct {
	Version int      `json:"version"`
	Actions []Action `json:"actions"`
}

// ActionKind is what was done.
type ActionKind string

// The kinds of action.
const (
	ScaleUp        ActionKind = "ScaleUp"
	RemoveNode     ActionKind = "RemoveNode"
	DeallocateNode ActionKind = "DeallocateNode"
	DeleteInstance ActionKind = "DeleteInstance"
	ReplaceNodes   ActionKind = "ReplaceNodes"
)

// Outcome is what came of an action.
type Outcome string

// The outcomes. An action is Done once Azure has accepted it. A later failure is an action of its own.
const (
	UnderWay Outcome = "UnderWay"
	Done     Outcome = "Done"
	Failed   Outcome = "Failed"
	// Interrupted is an action whose leader ended first.
	Interrupted Outcome = "Interrupted"
)

// Action is one thing that the autoscaler did, or tried to.
type Action struct {
	Time  time.Time  `json:"time"`
	Ended time.Time  `json:"ended,omitzero"`
	Kind  ActionKind `json:"kind"`
	Group string     `json:"group,omitempty"`
	// Nodes are the nodes or the instance that it removes.
	Nodes []string `json:"nodes,omitempty"`
	// From and To are the sizes of a scale-up.
	From    int     `json:"from,omitempty"`
	To      int     `json:"to,omitempty"`
	Cause   string  `json:"cause"`
	Outcome Outcome `json:"outcome"`
	Error   string  `json:"error,omitempty"`
	// Evicted names the first few workloads whose pods it has evicted.
	Evicted []string `json:"evicted,omitempty"`
	// Repeats counts the later tries that failed in the same way, the last of them at Ended.
	Repeats int `json:"repeats,omitempty"`
}

// Concerns reports whether the action removes that node.
func (a Action) Concerns(node string) bool {
	return slices.ContainsFunc(a.Nodes, func(name string) bool { return strings.EqualFold(name, node) })
}
